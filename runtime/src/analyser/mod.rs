//! Turns arriving frames into results, for every back end.
//!
//! A frame goes through three stages:
//!
//! 1. `identify` finds which frame of which stream it is: by its signature, its TCP sequence numbers or its content.
//! 2. `inspect` decides whether it is intact, and whether its headers are as `arrives` asks.
//! 3. `count` adds it to its stream's counters.
//!
//! A frame that cannot be identified goes to `salvage`, which looks for ours among the cut, fragmented and damaged.
//! What is left may be the device's own, and `listeners` counts it.
//! A step of a flow with `reply = reflect` must also suit the host that it reached, which `reflected` plays.
//! If a stream asks for it, `reassembly` first puts fragments together.
//! If a stream has an `answer`, `answers` takes the place of the first two stages for it.

mod answers;
mod arrival;
mod count;
mod finish;
mod identify;
mod inspect;
mod listeners;
mod offline;
mod reassembly;
mod reflected;
mod salvage;
mod tap_filter;
mod tap_inbox;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use trafspec_ir::frames::{SendLog, SentFrame};
use trafspec_ir::program::{Destination, PortId, Side};
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::{Signature, TIME_BITS, TrialTag};
use trafspec_wire::vectors::Vectors;

use self::answers::AnswerMatcher;
pub(crate) use self::answers::damage_of_answer;
pub use self::arrival::{Arrival, Flaw, Flawed};
pub(crate) use self::arrival::{Identity, SendTime, vlan_of};
use self::count::tracker::{Counted, Tracker};
use self::identify::by_content::ContentMatcher;
use self::identify::by_signature::signatures;
use self::identify::copies::CopyDetector;
pub(crate) use self::identify::copies::Timing;
use self::identify::empty_tcp::EmptyTcpMatcher;
pub(crate) use self::inspect::expected_headers::{ExpectedHeaders, Part};
pub(crate) use self::inspect::named_fields::has_unasked_options;
use self::inspect::step_macs::StepMacs;
use self::listeners::Listeners;
pub(crate) use self::listeners::Standing;
pub(crate) use self::reassembly::{Reassembly, Released};
use self::reflected::Hosts;
use self::salvage::Salvager;
pub(crate) use self::tap_filter::TapFilter;
pub(crate) use self::tap_inbox::TapInbox;
use crate::results::Timeline;

/// Counts the frames that arrive in one trial.
pub struct Analyser<'a> {
    pub(crate) trial: &'a Trial,
    tag: TrialTag,
    vectors: Vectors,
    /// There is one tracker for each stream.
    pub(crate) trackers: Vec<Tracker<'a>>,
    log: SendLog,
    /// Entries pass through here from the log. It is empty between frames, and is kept to save allocations.
    inbox: VecDeque<SentFrame>,
    empty_tcp: EmptyTcpMatcher<'a>,
    by_content: ContentMatcher,
    /// This is `None` if the device is known to make no copies.
    copies: Option<CopyDetector>,
    salvager: Salvager,
    /// This is `None` in a trial without a `listen`.
    pub(crate) listeners: Option<Box<Listeners>>,
    /// This is `None` unless a stream has `reassemble = true`.
    reassembly: Option<Box<Reassembly<'a>>>,
    /// This is `None` unless a stream has an `answer`.
    answers: Option<Box<AnswerMatcher<'a>>>,
    /// This is `None` unless a port of the lab has a tap.
    tap_inbox: Option<Arc<TapInbox>>,
    /// This is `None` unless a flow reflects.
    hosts: Option<Box<Hosts<'a>>>,
    pub(crate) recognised: u64,
    pub(crate) foreign: u64,
    /// These are the stream and the index of the last frame that was counted.
    pub(crate) last: (StreamId, Option<u64>),
}

/// Returns, for each stream that is a step of a flow, the first step that the flow's other side sends.
fn opposite_steps(trial: &Trial) -> impl Iterator<Item = Option<&Stream>> {
    let mut first_steps = HashMap::new();
    for stream in &trial.streams {
        if let Some(step) = &stream.step {
            first_steps.entry((stream.traffic, step.side == Side::Server)).or_insert(stream);
        }
    }
    trial.streams.iter().map(move |stream| {
        let is_client = stream.step.as_ref()?.side == Side::Client;
        first_steps.get(&(stream.traffic, is_client)).copied()
    })
}

impl<'a> Analyser<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let timeline = Timeline::new(trial);
        let mut trackers = Vec::new();
        for (stream, opposite) in trial.streams.iter().zip(opposite_steps(trial)) {
            trackers.push(Tracker::new(stream, opposite, timeline.clone()));
        }
        Self {
            trial,
            tag,
            vectors: Vectors::detect(),
            trackers,
            log: SendLog::default(),
            inbox: VecDeque::new(),
            empty_tcp: EmptyTcpMatcher::new(trial, tag),
            by_content: ContentMatcher::new(trial),
            copies: Some(CopyDetector::new(trial)),
            salvager: Salvager::new(trial),
            listeners: Listeners::new(trial),
            reassembly: Reassembly::of(trial),
            answers: AnswerMatcher::of(trial, tag),
            tap_inbox: None,
            hosts: None,
            recognised: 0,
            foreign: 0,
            last: (StreamId(0), None),
        }
    }

    /// Says that the device never repeats a frame, as a simulated one does not. Identical frames that arrive close
    /// together then raise no doubt.
    pub(crate) fn assume_no_copies(&mut self) {
        self.copies = None;
    }

    /// Says that the device is real and knows the ports by the trial's MACs, so a flow's hosts get only what is for them.
    pub(crate) fn hold_steps_to_macs(&mut self) {
        for (at, opposite) in opposite_steps(self.trial).enumerate() {
            let macs = opposite.and_then(|opposite| StepMacs::of(self.trial, &self.trial.streams[at], opposite));
            self.trackers[at].hold_to_macs(macs);
        }
    }

    /// Returns the log in which each of the trial's senders must record its unsigned frames.
    pub fn send_log(&self) -> SendLog {
        self.log.clone()
    }

    /// Returns how many frames of this trial have arrived so far, whatever their state.
    pub fn recognised(&self) -> u64 {
        self.recognised
    }

    /// Returns what was wrong with the last frame. A caller must ask after every frame, or never.
    pub fn take_flaw(&mut self) -> Option<Flawed> {
        let (stream, index) = self.last;
        let flaw = self.trackers.get_mut(stream.index())?.flaw.take()?;
        Some(Flawed { stream, index, flaw })
    }

    /// Counts one frame, and returns whether it belongs to the trial.
    #[inline]
    pub fn frame(&mut self, arrival: Arrival<'_>) -> bool {
        if self.reassembly.is_some() {
            return self.frame_or_fragment(arrival);
        }
        let found = self.identify(arrival);
        self.count_arrival(arrival, found)
    }

    #[inline(always)]
    fn count_arrival(&mut self, arrival: Arrival<'_>, found: Option<(StreamId, Identity)>) -> bool {
        let is_ours = match found {
            Some((stream, identity)) => {
                if let SendTime::Logged(left) = identity.left {
                    let timing = Timing { left: left.0 as i64, arrived: arrival.time.0 as i64 };
                    self.note_timing(stream, identity, arrival.port, timing);
                }
                self.count(stream, arrival, identity)
            }
            None => self.salvage(arrival),
        };
        if self.listeners.is_some() {
            self.offer_to_listeners(arrival, is_ours);
        }
        if is_ours {
            self.recognised += 1;
        } else {
            self.foreign += 1;
        }
        is_ours
    }

    /// Counts frame `index` of a stream, which left at `left` and has reached a destination as it was sent. The stream's
    /// tracker must not need bytes, so the arrival may hold any of the right length.
    #[inline(always)]
    pub(crate) fn unchanged_frame(&mut self, stream: StreamId, index: u64, left: Nanos, arrival: Arrival<'_>) {
        let identity = Identity::signed(index, left.0 % (1 << TIME_BITS), arrival.bytes.len());
        self.trackers[stream.index()].count_unchanged(arrival, identity);
        self.recognised += 1;
    }

    /// Counts `count` frames that arrived on one port, in order. This is quicker than one at a time.
    #[inline]
    pub fn frames<'f>(&mut self, count: usize, arrival: impl Fn(usize) -> Arrival<'f>) {
        if count > 0 {
            self.vectors.run(
                self,
                #[inline(always)]
                move |analyser| analyser.count_burst(count, arrival),
            );
        }
    }

    #[inline(always)]
    fn count_burst<'f>(&mut self, count: usize, arrival: impl Fn(usize) -> Arrival<'f>) {
        let mut done = 0;
        while done < count {
            let first = arrival(done);
            // Frames mostly come in runs of one stream, so the last frame's stream is tried first.
            let (stream, _) = self.last;
            if Signature::names(first.bytes, stream.0)
                && let Some(tracker) = self.trackers.get_mut(stream.index())
                && let Some(frames) = tracker.count_steady(self.tag, stream, count - done, |at| arrival(done + at))
            {
                self.recognised += frames as u64;
                done += frames;
            } else {
                self.frame(first);
                done += 1;
            }
        }
    }

    /// Finds which frame an arrival is, and counts nothing.
    #[inline(always)]
    pub(crate) fn identify(&mut self, arrival: Arrival<'_>) -> Option<(StreamId, Identity)> {
        if let Some(signature) = Signature::at_end(arrival.bytes)
            && let Some(found) = self.identify_signed(arrival, signature, arrival.bytes.len())
        {
            return Some(found);
        }
        self.identify_slowly(arrival)
    }

    /// Counts an identified frame. Returns false if it turns out not to be the stream's after all.
    #[inline(always)]
    pub(crate) fn count(&mut self, stream: StreamId, arrival: Arrival<'_>, identity: Identity) -> bool {
        self.last = (stream, Some(identity.index));
        let tracker = &mut self.trackers[stream.index()];
        let counted = match &mut self.answers {
            Some(answers) if answers.is_for(stream) => {
                answers.note_counted(stream, identity, tracker);
                tracker.count_answer(arrival, identity)
            }
            _ if self.hosts.is_some() => self.count_reflected(stream, arrival, identity),
            _ => tracker.count(arrival, identity),
        };
        match counted {
            Counted::Undamaged => true,
            Counted::Flawed => {
                self.note_counted(arrival);
                true
            }
            Counted::NotOurs => {
                self.note_icmp_error(arrival, Some(stream));
                false
            }
        }
    }

    /// Takes the times of an unsigned frame that is about to be counted, by which a copy may be told from a new frame.
    #[inline]
    pub(crate) fn note_timing(&mut self, stream: StreamId, identity: Identity, port: PortId, timing: Timing) {
        if let Some(copies) = &mut self.copies
            && self.trial.stream(stream).answer.is_none()
            && self.trackers[stream.index()].awaits(identity.index, port)
        {
            // With `to = any(…)`, a copy on one port can stand in for a frame that was lost on another.
            let port = match &self.trial.stream(stream).to {
                Destination::Any(ports) => ports[0],
                _ => port,
            };
            copies.note(stream, port, identity.content, timing);
        }
    }

    /// Identifies a frame by a signature that ends at `end`, if that names a frame of this trial.
    #[inline]
    fn identify_signed(&self, arrival: Arrival<'_>, signature: Signature, end: usize) -> Option<(StreamId, Identity)> {
        if signature.trial != self.tag {
            return None;
        }
        let tracker = self.trackers.get(usize::from(signature.stream))?;
        let index = tracker.index_of(signature.index, arrival.time)?;
        Some((StreamId(signature.stream), Identity::signed(index, signature.departure, end)))
    }

    /// Identifies a frame that does not end in a signature of this trial.
    #[inline(never)]
    fn identify_slowly(&mut self, arrival: Arrival<'_>) -> Option<(StreamId, Identity)> {
        self.read_send_log();
        self.salvager.now = arrival.time;
        let conversations = self.hosts.as_ref().map(|hosts| &*hosts.conversations);
        if let Some(found) = self.empty_tcp.identify(arrival, &mut self.trackers, conversations) {
            return Some(found);
        }
        if let Some(found) = self.by_content.identify(arrival, &mut self.trackers) {
            return Some(found);
        }
        if let Some(found) = self.answers.as_mut().and_then(|answers| answers.identify(arrival, &mut self.trackers)) {
            return Some(found);
        }
        signatures(arrival.bytes).find_map(|(signature, end)| self.identify_signed(arrival, signature, end))
    }

    /// Tells the matchers of the unsigned frames that have left since the last call.
    fn read_send_log(&mut self) {
        self.log.take(&mut self.inbox);
        for sent in self.inbox.drain(..) {
            if self.trial.stream(sent.stream).is_empty_tcp() {
                self.empty_tcp.note_sent(sent, &self.trackers[sent.stream.index()]);
            } else if let Some(answers) = self.answers.as_mut().filter(|answers| answers.is_for(sent.stream)) {
                answers.note_sent(sent);
            } else {
                self.by_content.note_sent(sent);
            }
        }
    }
}
