//! Turns arriving frames into results, for every back end.
//!
//! A frame is identified (by its signature, its sequence numbers or its bytes), inspected, and then counted.

mod count;
mod identify;
mod inspect;
mod offline;

use std::collections::VecDeque;

use trafspec_ir::frames::{Offered, SendLog, SentFrame};
use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::{Nanos, Quantity};
use trafspec_wire::signature::{Signature, TrialTag};
use trafspec_wire::{Protocol, dissect};

use self::count::tracker::Tracker;
pub(crate) use self::count::tracker::{Identity, SendTime};
use self::identify::by_content::ContentMatcher;
use self::identify::doubts::{Leaks, mark_lookalikes_unmeasured};
use self::identify::empty_tcp::EmptyTcpMatcher;
pub(crate) use self::inspect::headers::{ExpectedHeaders, Part};
use crate::results::{Remark, TesterReport, Timeline, TrialResults, count_conversations};

/// How much padding or trailer may follow a signature.
const LONGEST_TRAILER: usize = 64;

/// A frame as a port received it.
#[derive(Clone, Copy, Debug)]
pub struct Arrival<'a> {
    pub port: PortId,
    /// With any stripped VLAN tag put back, and without the FCS.
    pub bytes: &'a [u8],
    /// On the trial's clock.
    pub time: Nanos,
    /// The kernel left the outermost transport checksum for hardware to finish.
    pub checksum_pending: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Corrupted,
    Altered,
    Misdirected,
}

/// An arrival that was not as it should be.
#[derive(Clone, Copy, Debug)]
pub struct Flawed {
    pub stream: StreamId,
    /// `None` if its signature is damaged.
    pub index: Option<u64>,
    pub flaw: Flaw,
}

pub struct Analyser<'a> {
    pub(crate) trial: &'a Trial,
    tag: TrialTag,
    pub(crate) trackers: Vec<Tracker<'a>>,
    log: SendLog,
    /// Empty between frames; kept for its memory.
    inbox: VecDeque<SentFrame>,
    empty_tcp: EmptyTcpMatcher<'a>,
    unsigned: ContentMatcher,
    leaks: Leaks,
    pub(crate) recognised: u64,
    pub(crate) foreign: u64,
    /// The stream and index of the last frame that was counted.
    pub(crate) last: (StreamId, Option<u64>),
}

impl<'a> Analyser<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let timeline = Timeline::new(trial);
        let trackers = trial.streams.iter().map(|stream| Tracker::new(stream, timeline.clone())).collect();
        let (log, inbox, empty_tcp) = (SendLog::default(), VecDeque::new(), EmptyTcpMatcher::new(trial, tag));
        let (unsigned, last) = (ContentMatcher::new(trial), (StreamId(0), None));
        Self {
            trial,
            tag,
            trackers,
            log,
            inbox,
            empty_tcp,
            unsigned,
            leaks: Leaks::new(trial),
            recognised: 0,
            foreign: 0,
            last,
        }
    }

    /// To be given to each of the trial's senders.
    pub fn send_log(&self) -> SendLog {
        self.log.clone()
    }

    /// Frames of this trial seen so far, whatever their state.
    pub fn recognised(&self) -> u64 {
        self.recognised
    }

    /// What was wrong with the last frame. Ask after every frame, or never.
    pub fn take_flaw(&mut self) -> Option<Flawed> {
        let (stream, index) = self.last;
        Some(Flawed { stream, index, flaw: self.trackers.get_mut(stream.index())?.flaw.take()? })
    }

    /// Returns whether the frame belongs to the trial.
    #[inline]
    pub fn frame(&mut self, arrival: Arrival<'_>) -> bool {
        let ours = match self.identify(arrival) {
            Some((stream, identity)) => self.count(stream, arrival, identity),
            None => self.salvage(arrival),
        };
        *(if ours { &mut self.recognised } else { &mut self.foreign }) += 1;
        ours
    }

    /// Takes `count` frames that arrived on one port, in order. This is quicker than one at a time.
    #[inline]
    pub fn frames<'f>(&mut self, count: usize, arrival: impl Fn(usize) -> Arrival<'f>) {
        let mut done = 0;
        while done < count {
            let (first, (stream, _)) = (arrival(done), self.last);
            let steady = Signature::names(first.bytes, stream.0).then(|| {
                self.trackers
                    .get_mut(stream.index())?
                    .count_steady((self.tag, stream), count - done, |at| arrival(done + at))
            });
            if let Some(Some(frames)) = steady {
                self.recognised += frames as u64;
                done += frames;
            } else {
                self.frame(first);
                done += 1;
            }
        }
    }

    /// Counts nothing.
    #[inline(always)]
    pub(crate) fn identify(&mut self, arrival: Arrival<'_>) -> Option<(StreamId, Identity)> {
        let signed =
            Signature::at_end(arrival.bytes).and_then(|found| self.signed(arrival, found, arrival.bytes.len()));
        signed.or_else(|| self.search(arrival))
    }

    /// Returns false if the frame turns out not to be the stream's after all.
    #[inline(always)]
    pub(crate) fn count(&mut self, stream: StreamId, arrival: Arrival<'_>, identity: Identity) -> bool {
        self.last = (stream, Some(identity.index));
        self.trackers[stream.index()].count(arrival, identity)
    }

    #[inline]
    fn signed(&self, arrival: Arrival<'_>, signature: Signature, end: usize) -> Option<(StreamId, Identity)> {
        let tracker = self.trackers.get(usize::from(signature.stream)).filter(|_| signature.trial == self.tag)?;
        let (index, left) = (tracker.index_of(signature.index, arrival.time)?, SendTime::Signed(signature.departure));
        Some((StreamId(signature.stream), Identity { index, left, end, is_damaged: false }))
    }

    /// For a frame that does not end in a signature of this trial.
    #[inline(never)]
    fn search(&mut self, arrival: Arrival<'_>) -> Option<(StreamId, Identity)> {
        self.log.take(&mut self.inbox);
        self.unsigned.sent_frame(self.inbox.drain(..).filter(|&sent_frame| !self.empty_tcp.sent_frame(sent_frame)));
        (self.empty_tcp.identify(arrival, &mut self.trackers))
            .or_else(|| self.unsigned.identify(arrival, &mut self.trackers))
            .or_else(|| signatures(arrival.bytes).find_map(|(signature, end)| self.signed(arrival, signature, end)))
    }

    /// Counts a frame that was not identified, if it is the trial's with a damaged signature.
    #[inline(never)]
    pub(crate) fn salvage(&mut self, arrival: Arrival<'_>) -> bool {
        let is_signed = Signature::at_end(arrival.bytes).is_some();
        if !is_signed {
            self.leaks.unknown(arrival);
        }
        !is_signed
            && Signature::salvage(arrival.bytes, self.tag).any(|stream| {
                self.last = (StreamId(stream), None);
                self.trackers.get_mut(usize::from(stream)).is_some_and(|tracker| tracker.count_damaged(arrival))
            })
    }

    /// `offered` is what the senders report; a stream that it leaves out was not sent at all.
    pub fn finish(self, offered: impl IntoIterator<Item = Offered>, mut tester: TesterReport) -> TrialResults {
        let mut by_stream = vec![(0, Nanos(0)); self.trackers.len()];
        offered.into_iter().for_each(|sent| by_stream[sent.stream.index()] = (sent.frames, sent.lateness));
        let (planned, sent) = (self.trial.frames(), by_stream.iter().map(|&(frames, _)| frames).sum::<u64>());
        if let Some(why) = self.trial.replay_failure() {
            tester.add(Remark::ReplayUnreadable { why: why.to_owned() });
        }
        if sent < planned {
            tester.add(Remark::TooFewSent { sent: Quantity::number(sent), planned: Quantity::number(planned) });
        }
        if tester.late {
            tester.add(Remark::Late { by: tester.max_lateness.time() });
        }
        if self.trackers.iter().zip(&by_stream).any(|(tracker, &(frames, _))| tracker.saw_beyond(frames)) {
            tester.add(Remark::FramesNotSentHere);
        }
        if self.trackers.iter().any(Tracker::saw_time_run_backwards) {
            tester.add(Remark::ClocksDisagree);
        }
        let rivals: Vec<_> = (0..self.trackers.len()).filter(|&at| self.trackers[at].has_rival).collect();
        let streams = self.trackers.into_iter().zip(by_stream);
        let (mut streams, missing): (Vec<_>, Vec<_>) =
            streams.map(|(tracker, (frames, lateness))| tracker.finish(frames, lateness, tester.late)).unzip();
        count_conversations(&self.trial.streams, &missing, &mut streams);
        mark_lookalikes_unmeasured(&rivals, &mut streams);
        let mut results = TrialResults::new(streams, tester, self.foreign);
        results.margins.extend(self.leaks.margin());
        results
    }
}

/// The signature that ends a frame, or else any that a trailer may follow, each with its end.
fn signatures(frame: &[u8]) -> impl Iterator<Item = (Signature, usize)> {
    let trailer = if Signature::at_end(frame).is_some() { 0 } else { LONGEST_TRAILER };
    let ends = (frame.len().saturating_sub(trailer)..=frame.len()).rev();
    ends.filter_map(|end| Some((Signature::at_end(&frame[..end])?, end)))
}

/// An ICMP error carries the start of the frame that caused it, which for a short frame includes the signature.
fn is_icmp_error(frame: &[u8]) -> bool {
    dissect::headers(frame).any(|header| match header.protocol {
        Protocol::Icmp => matches!(frame[header.start], 3..=5 | 11 | 12),
        Protocol::Icmpv6 => matches!(frame[header.start], 1..=127 | 137),
        _ => false,
    })
}
