//! Recognises frames that have no signature, by building what was sent and comparing fingerprints.
//!
//! Frames with the same bytes are twins, as in the loops of a replay. Order and time tell them apart.

use std::collections::VecDeque;

use hashbrown::HashTable;
use trafspec_ir::frames::{FrameBuilder, SLACK, SentFrame};
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::MAX_FRAME;
use trafspec_wire::signature::{Stamp, TrialTag};

use super::fingerprint::{EXACT, Fingerprint, ROUTED};
use crate::analyser::Arrival;
use crate::analyser::count::tracker::{Identity, SendTime, Tracker};

/// How many of the most recent frames are remembered.
const REMEMBERED: usize = 1 << 18;
/// Ports take turns to log, so an earlier departure may stand behind this many later ones.
const DISORDER: usize = 256;
/// A damaged frame is looked for this far either side of the next that should arrive.
const NEARBY: u64 = 64;

pub(crate) struct ContentMatcher {
    /// By stream.
    lanes: Vec<Option<Box<Lane>>>,
    replays: Vec<StreamId>,
    is_needed: bool,
    /// Logged, but not yet built.
    pending: VecDeque<SentFrame>,
    /// When the frames left that were built ahead of the last arrival.
    ahead: VecDeque<Nanos>,
    /// The stream of each remembered frame, oldest first.
    remembered: VecDeque<StreamId>,
    /// For each kind of key: each stream's latest frame that has it.
    latest: [HashTable<Latest>; 2],
    buffer: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
struct Latest {
    key: u64,
    stream: StreamId,
    index: u64,
}

struct Lane {
    builder: FrameBuilder,
    sent: VecDeque<Sent>,
}

struct Sent {
    index: u64,
    at: Nanos,
    print: Fingerprint,
    /// For each kind of key: the twin before, or this frame's own index, and when the twin after left.
    earlier: [u64; 2],
    later_at: [Nanos; 2],
}

impl Lane {
    fn place(&self, index: u64) -> Option<usize> {
        let guess = index.checked_sub(self.sent.front()?.index)? as usize;
        match self.sent.get(guess) {
            Some(sent) if sent.index == index => Some(guess),
            _ => self.sent.binary_search_by_key(&index, |sent| sent.index).ok(),
        }
    }

    fn get(&self, index: u64) -> Option<&Sent> {
        self.place(index).map(|place| &self.sent[place])
    }

    /// Which of the twins that end with `latest` an arrival is.
    fn choose(&self, latest: Latest, kind: usize, arrival: Arrival<'_>, tracker: &Tracker<'_>) -> Option<&Sent> {
        let (next, last_latency) = tracker.progress(arrival.port);
        let has_left = |sent: &&Sent| sent.at <= arrival.time;
        if let Some(in_turn) = self.get(next).filter(|sent| sent.print.keys[kind] == latest.key).filter(has_left) {
            return Some(in_turn);
        }
        let earlier =
            |sent: &&Sent| Some(sent.earlier[kind]).filter(|&at| at != sent.index).and_then(|at| self.get(at));
        let mut identical_frames =
            std::iter::successors(self.get(latest.index), earlier).skip_while(|sent| !has_left(sent));
        let Some(newest) = identical_frames.next() else { return self.get(latest.index) };
        let mut identical_frames = identical_frames.peekable();
        let mut chosen = newest;
        // A duplicate or a late frame is the twin that makes its latency most like the last one.
        let misfit = |sent: &Sent| last_latency.map(|last| arrival.time.0.abs_diff(sent.at.0 + last));
        let is_awaited = |sent: &Sent| tracker.awaits(sent.index, arrival.port);
        let is_before = |identical: &Sent, chosen: &Sent| {
            (misfit(identical), !is_awaited(identical)) < (misfit(chosen), !is_awaited(chosen))
        };
        // After a loss it is the first that is still to come, which keeps the count exact and no latency too low.
        let is_to_come = |identical: &Sent| identical.index >= next && tracker.expects(arrival.port);
        while let Some(identical) =
            identical_frames.next_if(|identical| is_to_come(identical) || is_before(identical, chosen))
        {
            chosen = identical;
        }
        Some(chosen)
    }
}

impl ContentMatcher {
    pub fn new(trial: &Trial) -> Self {
        let lanes = trial.numbered().map(|(id, stream)| {
            let lane = || Box::new(Lane { builder: FrameBuilder::new(id, stream), sent: VecDeque::new() });
            (!stream.signed && !stream.is_empty_tcp()).then(lane)
        });
        let lanes: Vec<_> = lanes.collect();
        let counts =
            trial.streams.iter().zip(&lanes).filter(|(_, lane)| lane.is_some()).map(|(stream, _)| stream.count);
        let frames = counts.fold(0, u64::saturating_add);
        Self {
            is_needed: frames > 0,
            lanes,
            replays: trial.numbered().filter(|(_, stream)| stream.replay.is_some()).map(|(id, _)| id).collect(),
            pending: VecDeque::new(),
            ahead: VecDeque::new(),
            remembered: VecDeque::new(),
            // A table that is over half full grows as keys come and go, so it starts at its final size.
            latest: [(); 2].map(|()| HashTable::with_capacity(2 * frames.min(REMEMBERED as u64) as usize)),
            buffer: vec![0; MAX_FRAME + SLACK],
        }
    }

    pub fn sent_frame(&mut self, frames: impl Iterator<Item = SentFrame>) {
        self.pending.extend(frames);
        // While only other frames arrive, nothing is taken from here.
        self.pending.drain(..self.pending.len().saturating_sub(4 * REMEMBERED));
    }

    fn remember(&mut self, SentFrame { stream, index, at }: SentFrame) {
        if self.remembered.len() == REMEMBERED {
            self.forget_oldest();
        }
        let is_in_order = |lane: &&mut Box<Lane>| lane.sent.back().is_none_or(|last| last.index < index);
        let Some(lane) = self.lanes[stream.index()].as_mut().filter(is_in_order) else { return };
        let len = lane.builder.len(index);
        lane.builder.write(index, len, Stamp::new(TrialTag::default(), 0), &mut self.buffer);
        let (print, _) = Fingerprint::of(&self.buffer[..len]);
        let earlier = [EXACT, ROUTED].map(|kind| {
            let key = print.keys[kind];
            let is_identical = |latest: &Latest| latest.key == key && latest.stream == stream;
            let entry = self.latest[kind].entry(key, is_identical, |latest| latest.key);
            let identical =
                std::mem::replace(&mut entry.or_insert(Latest { key, stream, index }).get_mut().index, index);
            if identical != index
                && let Some(place) = lane.place(identical)
            {
                lane.sent[place].later_at[kind] = at;
            }
            identical
        });
        lane.sent.push_back(Sent { index, at, print, earlier, later_at: [Nanos(u64::MAX); 2] });
        self.remembered.push_back(stream);
    }

    fn forget_oldest(&mut self) -> Option<()> {
        let stream = self.remembered.pop_front()?;
        let oldest = self.lanes[stream.index()].as_mut()?.sent.pop_front()?;
        for kind in [EXACT, ROUTED].into_iter().filter(|&kind| oldest.later_at[kind] == Nanos(u64::MAX)) {
            let it = Latest { key: oldest.print.keys[kind], stream, index: oldest.index };
            self.latest[kind].find_entry(it.key, |latest| *latest == it).ok()?.remove();
        }
        Some(())
    }

    /// Remembers the frames that had left by this time.
    fn catch_up(&mut self, time: Nanos) {
        loop {
            while self.ahead.pop_front_if(|at| *at <= time).is_some() {}
            let Some(sent_frame) = self.pending.pop_front_if(|_| self.ahead.len() < DISORDER) else { break };
            self.ahead.push_back(sent_frame.at);
            self.remember(sent_frame);
        }
    }

    pub fn identify(&mut self, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) -> Option<(StreamId, Identity)> {
        if !self.is_needed {
            return None;
        }
        self.catch_up(arrival.time);
        let (print, routed_end) = Fingerprint::of(arrival.bytes);
        let by_key = |kind: usize| {
            let streams = self.latest[kind].iter_hash(print.keys[kind]).filter(|latest| latest.key == print.keys[kind]);
            let found = streams.filter_map(|&latest| {
                let (lane, tracker) = (self.lanes[latest.stream.index()].as_ref()?, &trackers[latest.stream.index()]);
                Some((latest.stream, lane.choose(latest, kind, arrival, tracker)?, kind))
            });
            found.min_by_key(|&(stream, sent, _)| {
                let tracker = &trackers[stream.index()];
                let is_awaited = tracker.awaits(sent.index, arrival.port);
                (sent.at > arrival.time, !is_awaited, !tracker.expects(arrival.port), sent.at, stream)
            })
        };
        let (stream, sent, end, is_damaged) = match by_key(EXACT).or_else(|| by_key(ROUTED)) {
            Some((stream, sent, kind)) => {
                self.mark_rivals(kind, print.keys[kind], arrival, trackers);
                trackers[stream.index()].ambiguous |= sent.later_at[kind] <= arrival.time;
                let end = if kind == EXACT { arrival.bytes.len() } else { routed_end };
                (stream, sent, end, sent.print.is_sound && !print.is_sound)
            }
            None => {
                let (stream, sent) = self.damaged(print.headers?, arrival, trackers)?;
                (stream, sent, routed_end, true)
            }
        };
        Some((stream, Identity { index: sent.index, left: SendTime::Logged(sent.at), end, is_damaged }))
    }

    /// Marks the streams that sent a frame with this key, if more than one of them could claim the arrival.
    fn mark_rivals(&self, kind: usize, key: u64, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) {
        let senders = || self.latest[kind].iter_hash(key).filter(|it| it.key == key).map(|it| it.stream.index());
        if senders().filter(|&at| trackers[at].may_claim(arrival.port)).nth(1).is_some() {
            senders().for_each(|at| trackers[at].has_rival |= trackers[at].may_claim(arrival.port));
        }
    }

    /// The replayed frame that should be arriving about now and has these headers.
    fn damaged(&self, headers: u64, arrival: Arrival<'_>, trackers: &[Tracker<'_>]) -> Option<(StreamId, &Sent)> {
        self.replays.iter().find_map(|&stream| {
            let (lane, tracker) = (self.lanes[stream.index()].as_ref()?, &trackers[stream.index()]);
            let (next, _) = tracker.progress(arrival.port);
            let near =
                (next..next + NEARBY).chain(next.saturating_sub(NEARBY)..next).filter_map(|index| lane.get(index));
            let mut candidates = near.chain(lane.sent.iter().rev().take(NEARBY as usize));
            let is_it = |sent: &&Sent| sent.print.headers == Some(headers) && tracker.awaits(sent.index, arrival.port);
            Some((stream, candidates.find(is_it)?))
        })
    }
}
