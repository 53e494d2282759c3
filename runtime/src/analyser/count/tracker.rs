//! Counts the arrivals of one stream.

mod answers;
mod clues;
mod finish;
mod fragments;
mod merge;
mod reflected;
mod steady;
mod unchanged;
mod wrapping;

use trafspec_ir::program::PortId;
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Nanos;
use trafspec_wire::size_on_link;

use self::wrapping::{CLOCK_NOISE, LongStream};
use super::classes::Classes;
use super::parts::{PartCounters, Received, Stray};
use super::window::{Admission, Window};
use crate::analyser::inspect::inspector::{Condition, Inspector};
use crate::analyser::{Arrival, Flaw, Identity};
use crate::results::{HarmedFrames, Missing, Tally, Timeline};

pub(crate) struct Tracker<'a> {
    stream: &'a Stream,
    inspector: Inspector<'a>,
    /// The stream's destinations come first, and then any other port on which it was seen.
    paths: Vec<Path>,
    /// This many of the paths are destinations.
    destinations: usize,
    /// Each destination that must get a copy has its own window. With `to = any(…)` they all share one.
    windows: Vec<Window>,
    classes: Classes,
    /// This is set if the stream has more frames than a signature can number.
    long: Option<LongStream>,
    /// These arrivals were too far behind the rest to tell a duplicate from a late frame.
    beyond_window: u64,
    /// A frame arrived before it left, by more than the noise of the clocks.
    arrived_early: bool,
    /// An arrival could have been any of several identical frames.
    pub ambiguous: bool,
    /// This is set with `ambiguous` for frames that are known by their content, and no caller clears it.
    pub was_ever_ambiguous: bool,
    /// A frame was taken for one with another DSCP, which has a twin that it may have been.
    pub may_be_other_class: bool,
    /// An arrival could have been this stream's or another's.
    pub has_lookalike: bool,
    /// A frame arrived that may as well be that of a stream with other destinations.
    pub may_be_swapped: bool,
    /// This is what was wrong with the last arrival, until a caller takes it.
    pub flaw: Option<Flaw>,
    /// These are the latencies of the frame that `Stream::tagged` names, and of the next.
    tagged: [Option<Nanos>; 2],
    timeline: Timeline,
    /// A step of a flow keeps which of its conversations have not arrived.
    missing: Option<Missing>,
    /// This is set only if a criterion, or `track`, asks for parts of the stream.
    parts: Option<Box<PartCounters>>,
    harmed: Option<Box<HarmedFrames>>,
    /// Each frame must be shown to the host that it reached, so none is counted in a run.
    is_reflected: bool,
}

/// What [`Tracker::count`] made of a frame.
pub(crate) enum Counted {
    /// The frame was received, or was a duplicate.
    Undamaged,
    /// The frame was corrupted or misdirected.
    Flawed,
    /// The frame is only an ICMP error that quotes one of ours.
    NotOurs,
}

/// What has arrived of the stream on one port.
struct Path {
    port: PortId,
    /// There is one tally for each class.
    tallies: Vec<Tally>,
    /// This is NextExp of RFC 4737: one more than the highest index that was received.
    next_expected: u64,
    last_arrival: u64,
    last_latency: Option<u64>,
}

impl<'a> Tracker<'a> {
    /// If the stream is a step of a flow, `opposite` is a step that the flow's other side sends.
    pub fn new(stream: &'a Stream, opposite: Option<&Stream>, timeline: Timeline) -> Self {
        let mut tracker = Self {
            stream,
            inspector: Inspector::new(stream, opposite),
            paths: Vec::new(),
            destinations: stream.to.ports().len(),
            windows: vec![Window::new(stream.count); stream.to.copies() as usize],
            classes: Classes::new(stream),
            long: LongStream::of(stream),
            beyond_window: 0,
            arrived_early: false,
            ambiguous: false,
            was_ever_ambiguous: false,
            may_be_other_class: false,
            has_lookalike: false,
            may_be_swapped: false,
            flaw: None,
            tagged: [None; 2],
            timeline,
            missing: stream.step.is_some().then(Missing::default),
            parts: PartCounters::new(stream),
            harmed: None,
            is_reflected: false,
        };
        for &port in stream.to.ports() {
            tracker.add_path(port);
        }
        tracker
    }

    fn add_path(&mut self, port: PortId) {
        let tallies = vec![Tally::default(); self.classes.all.len()];
        self.paths.push(Path { port, tallies, next_expected: 0, last_arrival: 0, last_latency: None });
    }

    /// Returns the position of a port in `paths`, and adds the port if it is new.
    #[inline]
    fn path_number(&mut self, port: PortId) -> usize {
        if let Some(number) = self.paths.iter().position(|path| path.port == port) {
            return number;
        }
        self.add_path(port);
        self.paths.len() - 1
    }

    /// Returns the position in `windows` of a destination's window.
    #[inline]
    fn window_number(&self, path_number: usize) -> usize {
        path_number.min(self.windows.len() - 1)
    }

    /// Returns whether the stream's `to` names this port.
    pub fn expects(&self, port: PortId) -> bool {
        self.stream.to.ports().contains(&port)
    }

    /// Returns whether the stream's frames are due on this port, or on none.
    pub fn may_claim(&self, port: PortId) -> bool {
        self.destinations == 0 || self.expects(port)
    }

    /// Returns whether this frame should still arrive on this port.
    pub fn awaits(&self, index: u64, port: PortId) -> bool {
        let Some(number) = self.stream.to.ports().iter().position(|&to| to == port) else { return false };
        self.windows[self.window_number(number)].status(index) == Admission::First
    }

    /// Returns whether this frame should still arrive on any port.
    pub fn awaits_anywhere(&self, index: u64) -> bool {
        self.windows.iter().any(|window| window.status(index) == Admission::First)
    }

    /// Returns whether any frame has ever been missing after a later one had arrived.
    pub fn has_skipped_frames(&self) -> bool {
        self.windows.iter().any(Window::has_skipped_frames)
    }

    /// Returns the index that should arrive next on this port, and the latency of the last frame that did.
    pub fn progress(&self, port: PortId) -> (u64, Option<u64>) {
        let Some(number) = self.paths[..self.destinations].iter().position(|path| path.port == port) else {
            return (0, None);
        };
        // With `to = any(…)`, the frames that came on the other ports will not come here.
        (self.windows[self.window_number(number)].next(), self.paths[number].last_latency)
    }

    /// Counts an identified frame.
    #[inline(always)]
    pub fn count(&mut self, arrival: Arrival<'_>, identity: Identity) -> Counted {
        let number = self.path_number(arrival.port);
        let class = self.classes.of(identity.index);
        if number >= self.destinations {
            return self.count_not_intact(arrival, identity, Some(Flaw::Misdirected));
        }
        let flaw = match self.inspector.inspect(arrival, identity) {
            Condition::Intact => {
                self.receive(arrival, identity, number, class, false);
                return Counted::Undamaged;
            }
            Condition::Wrapped => None,
            Condition::Altered => Some(Flaw::Altered),
            Condition::Corrupted => Some(Flaw::Corrupted),
        };
        self.count_not_intact(arrival, identity, flaw)
    }

    /// Counts a frame that has a flaw or, if `flaw` is `None`, is inside headers that are not known.
    #[inline(never)]
    fn count_not_intact(&mut self, arrival: Arrival<'_>, identity: Identity, flaw: Option<Flaw>) -> Counted {
        if self.is_quoted_in(arrival.bytes, identity) {
            return Counted::NotOurs;
        }
        let number = self.path_number(arrival.port);
        let class = self.classes.of(identity.index);
        self.flaw = flaw;
        if flaw == Some(Flaw::Altered) && self.awaits(identity.index, arrival.port) {
            self.note_flawed(Flaw::Altered, Some(identity.index), arrival);
        }
        match flaw {
            Some(Flaw::Misdirected) => self.paths[number].tallies[class].misdirected += 1,
            Some(Flaw::Corrupted) => self.paths[number].tallies[class].corrupted += 1,
            Some(Flaw::Altered) => self.receive(arrival, identity, number, class, true),
            None => self.receive(arrival, identity, number, class, false),
        }
        if !matches!(flaw, Some(Flaw::Misdirected | Flaw::Corrupted)) {
            return Counted::Undamaged;
        }
        let is_fragment = flaw == Some(Flaw::Corrupted) && arrival.is_fragment();
        if is_fragment {
            self.count_fragmented(identity.index, arrival.port);
        }
        self.note_damaged(Some(identity.index), arrival, is_fragment);
        self.count_stray_in_parts(Stray::Flawed(identity.index, arrival), arrival.port);
        Counted::Flawed
    }

    #[inline]
    fn count_stray_in_parts(&mut self, stray: Stray<'_>, port: PortId) {
        if let Some(parts) = &mut self.parts {
            parts.count_stray(stray, port);
        }
    }

    /// Counts an undamaged frame at one of its destinations, as received or as a duplicate.
    #[inline(always)]
    fn receive(&mut self, arrival: Arrival<'_>, identity: Identity, number: usize, class: usize, altered: bool) {
        let window = self.window_number(number);
        match self.windows[window].admit(identity.index) {
            Admission::First => {}
            Admission::Duplicate => {
                self.paths[number].tallies[class].duplicates += 1;
                self.paths[number].tallies[class].altered_copies += u64::from(altered);
                self.count_stray_in_parts(Stray::Duplicate(identity.index, arrival), arrival.port);
                self.note_duplicate(identity.index);
                return;
            }
            Admission::BeyondWindow => {
                self.beyond_window += 1;
                return;
            }
        }
        if let Some(missing) = &mut self.missing {
            missing.arrived(identity.index);
        }
        if self.timeline.has_moved_on(arrival.time) {
            self.advance_timeline(arrival.time);
        }
        let latency = self.latency(&self.paths[number], arrival.time.0, identity);
        if latency < 0 {
            self.arrived_early |= latency.unsigned_abs() > CLOCK_NOISE;
        }
        let latency = latency.max(0) as u64;

        if identity.index < self.paths[number].next_expected {
            self.note_reordered(identity.index, self.paths[number].next_expected - 1);
        }
        let path = &mut self.paths[number];
        let tally = &mut path.tallies[class];
        tally.bytes += size_on_link(arrival.bytes.len()) as u64;
        tally.altered += u64::from(altered);
        tally.reordered += u64::from(identity.index < path.next_expected);
        tally.latency.record(Nanos(latency));
        if let Some(last) = path.last_latency.replace(latency) {
            tally.jitter.record(Nanos(latency.abs_diff(last)));
        }
        path.next_expected = path.next_expected.max(identity.index + 1);
        path.last_arrival = arrival.time.0;

        if let Some(parts) = &mut self.parts {
            let run = Received {
                first: identity.index,
                latencies: &[latency],
                destination: number,
                copy: window,
                size: size_on_link(arrival.bytes.len()) as u64,
                class: if self.classes.all.len() > 1 { self.classes.all[class] } else { None },
                are_altered: altered,
            };
            parts.receive(&run, |_| arrival);
        }
        if let Some(first_tagged) = self.stream.tagged {
            let offset = identity.index.wrapping_sub(first_tagged);
            if offset < 2 {
                self.tagged[offset as usize].get_or_insert(Nanos(latency));
            }
        }
    }

    #[cold]
    fn advance_timeline(&mut self, now: Nanos) {
        self.timeline.advance(now, self.received());
    }

    /// Returns the frames and the bytes that have been received on all ports.
    fn received(&self) -> (u64, u64) {
        let mut frames = 0;
        let mut bytes = 0;
        for tally in self.paths.iter().flat_map(|path| &path.tallies) {
            frames += tally.received();
            bytes += tally.bytes;
        }
        (frames, bytes)
    }

    /// Returns whether a frame that was identified as this stream's is only an ICMP error that quotes it.
    pub fn is_quoted_in(&self, frame: &[u8], identity: Identity) -> bool {
        self.inspector.is_quoted_in(frame, identity)
    }

    /// Returns whether a frame that ends in a signature, whole or not, is built like this stream's.
    pub fn resembles(&self, frame: &[u8]) -> bool {
        self.stream.signed && self.inspector.resembles(frame)
    }

    pub fn has_several_classes(&self) -> bool {
        self.classes.all.len() > 1
    }

    /// Counts a damaged frame: as corrupted at a destination, and as misdirected on any other port.
    pub fn count_corrupted(&mut self, index: u64, port: PortId) {
        self.count_damaged(self.classes.of(index), port);
        self.count_stray_in_parts(Stray::Salvaged(Some(index)), port);
    }

    /// Counts a damaged frame whose index is not known, in the class of the DSCP that it arrived with if the stream
    /// has that class. Returns the class in which it was counted.
    pub fn count_unnumbered(&mut self, dscp: Option<u8>, port: PortId, was_fragmented: bool) -> Option<u8> {
        let class = self.classes.all.binary_search(&dscp).unwrap_or(0);
        self.count_damaged(class, port);
        self.count_stray_in_parts(Stray::Salvaged(None), port);
        if was_fragmented {
            self.count_fragmented_in(class, None, port);
        }
        self.classes.all[class]
    }

    fn count_damaged(&mut self, class: usize, port: PortId) {
        let number = self.path_number(port);
        let tally = &mut self.paths[number].tallies[class];
        if number < self.destinations {
            tally.corrupted += 1;
            self.flaw = Some(Flaw::Corrupted);
        } else {
            tally.misdirected += 1;
            self.flaw = Some(Flaw::Misdirected);
        }
    }

    /// Returns whether the frame could be counted as this one and not be corrupted. It counts nothing.
    pub fn is_sound(&mut self, arrival: Arrival<'_>, identity: Identity) -> bool {
        !self.inspector.is_corrupted(arrival, identity) && !self.is_quoted_in(arrival.bytes, identity)
    }

    /// Returns whether a frame was received whose index the sender never reached.
    pub fn saw_beyond(&self, frames_sent: u64) -> bool {
        self.windows.iter().any(|window| window.next() > frames_sent)
    }

    pub fn saw_time_run_backwards(&self) -> bool {
        self.arrived_early
    }
}
