//! Counts the arrivals of one stream.

mod merge;

mod steady;

use trafspec_ir::program::{Destination, PortId};
use trafspec_ir::trial::{Dscps, Stream};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::TIME_BITS;
use trafspec_wire::{FCS_LEN, Protocol, size_on_link};

use super::window::{Admission, Window};
use crate::analyser::inspect::inspector::{Condition, Inspector};
use crate::analyser::{Arrival, Flaw, is_icmp_error};
use crate::results::{Cadence, ClassResults, Missing, StreamResults, Tally, Timeline};

const TIME_WRAP: u64 = 1 << TIME_BITS;
/// Two conversions between clocks may disagree by this much.
const CLOCK_NOISE: u64 = 100_000;

/// Which frame an arrival is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub index: u64,
    pub left: SendTime,
    /// Where its payload, or signature, ends. Padding may follow.
    pub end: usize,
    /// It was known by its bytes, and they are not all as sent.
    pub is_damaged: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SendTime {
    /// Nanoseconds modulo 2^36.
    Signed(u64),
    Logged(Nanos),
}

pub(crate) struct Tracker<'a> {
    stream: &'a Stream,
    inspector: Inspector<'a>,
    /// The stream's destinations, then any other port on which it was seen.
    paths: Vec<Path>,
    destinations: usize,
    /// One for each destination that must get a copy; with `any`, one for all.
    windows: Vec<Window>,
    classes: Classes,
    /// For a stream of more than 2^32 frames: its start in nanoseconds, and frames for each nanosecond.
    long: Option<(f64, f64)>,
    beyond_window: u64,
    arrived_early: bool,
    pub ambiguous: bool,
    /// An arrival could have been this stream's or another's.
    pub has_rival: bool,
    /// What was wrong with the last arrival, until it is taken.
    pub flaw: Option<Flaw>,
    tagged: [Option<Nanos>; 2],
    timeline: Timeline,
    /// For a step of a flow.
    missing: Option<Missing>,
}

struct Path {
    port: PortId,
    /// One for each class.
    tallies: Vec<Tally>,
    /// NextExp of RFC 4737.
    next_expected: u64,
    last_arrival: u64,
    last_latency: Option<u64>,
}

/// The outer DSCPs of a stream.
struct Classes {
    all: Vec<Option<u8>>,
    dscps: Dscps,
}

impl Classes {
    fn new(stream: &Stream) -> Self {
        Self { all: stream.classes(), dscps: Dscps::new(stream) }
    }

    /// An index into `all`.
    #[inline]
    fn of(&self, index: u64) -> usize {
        if self.all.len() == 1 { 0 } else { self.all.binary_search(&self.dscps.at(index)).unwrap_or(0) }
    }
}

impl<'a> Tracker<'a> {
    pub fn new(stream: &'a Stream, timeline: Timeline) -> Self {
        let mut tracker = Self {
            stream,
            inspector: Inspector::new(stream),
            paths: Vec::new(),
            destinations: stream.to.ports().len(),
            windows: vec![Window::new(stream.count); stream.to.copies() as usize],
            classes: Classes::new(stream),
            long: (stream.count > 1 << 32)
                .then(|| (stream.start.nanos().0 as f64, stream.frame_rate().0.to_f64() / 1e9)),
            beyond_window: 0,
            arrived_early: false,
            ambiguous: false,
            has_rival: false,
            flaw: None,
            tagged: [None; 2],
            timeline,
            missing: stream.step.as_ref().map(|_| Missing::default()),
        };
        stream.to.ports().iter().for_each(|&port| tracker.add_path(port));
        tracker
    }

    fn add_path(&mut self, port: PortId) {
        let tallies = vec![Tally::default(); self.classes.all.len()];
        self.paths.push(Path { port, tallies, next_expected: 0, last_arrival: 0, last_latency: None });
    }

    #[inline]
    fn path(&mut self, port: PortId) -> usize {
        self.paths.iter().position(|path| path.port == port).unwrap_or_else(|| {
            self.add_path(port);
            self.paths.len() - 1
        })
    }

    /// The whole index behind a signature's 32 bits: the one nearest to what was due when the frame arrived.
    #[inline]
    pub fn index_of(&self, low: u32, time: Nanos) -> Option<u64> {
        let index = self.long.map_or(low.into(), |(start, rate)| {
            let due = (((time.0 as f64 - start) * rate) as u64).clamp(1 << 31, self.stream.count - (1 << 31));
            due.saturating_add_signed(i64::from(low.wrapping_sub(due as u32) as i32))
        });
        (self.stream.signed && index < self.stream.count).then_some(index)
    }

    pub fn expects(&self, port: PortId) -> bool {
        self.stream.to.ports().contains(&port)
    }

    /// Whether its frames are due on this port, or on none.
    pub fn may_claim(&self, port: PortId) -> bool {
        self.destinations == 0 || self.expects(port)
    }

    /// Whether this frame should still arrive on this port.
    pub fn awaits(&self, index: u64, port: PortId) -> bool {
        let path = self.stream.to.ports().iter().position(|&to| to == port);
        path.is_some_and(|path| self.windows[path.min(self.windows.len() - 1)].status(index) == Admission::First)
    }

    /// The index that should arrive next on this port, and the latency of the last frame that did.
    pub fn progress(&self, port: PortId) -> (u64, Option<u64>) {
        self.paths
            .iter()
            .find(|path| path.port == port)
            .map_or((0, None), |path| (path.next_expected, path.last_latency))
    }

    #[cold]
    fn is_quoted_in(&self, frame: &[u8]) -> bool {
        let sent_icmp =
            |layer: &trafspec_ir::program::Layer| matches!(layer.protocol(), Some(Protocol::Icmp | Protocol::Icmpv6));
        let quote_fits = frame.len() >= self.stream.sizes.min() as usize - FCS_LEN + 28;
        // A replayed frame is known by all its bytes, and may be such an error itself.
        self.stream.replay.is_none()
            && is_icmp_error(frame)
            && (quote_fits || !self.stream.packet.layers.iter().any(sent_icmp))
    }

    /// Returns false if the frame turns out not to be this stream's after all.
    #[inline(always)]
    pub fn count(&mut self, arrival: Arrival<'_>, identity: Identity) -> bool {
        let (number, class) = (self.path(arrival.port), self.classes.of(identity.index));
        let condition = (number < self.destinations).then(|| self.inspector.inspect(arrival, identity));
        if condition != Some(Condition::Intact) {
            if self.is_quoted_in(arrival.bytes) {
                return false;
            }
            self.flaw = match condition {
                None => Some(Flaw::Misdirected),
                Some(Condition::Corrupted) => Some(Flaw::Corrupted),
                Some(Condition::Altered) => Some(Flaw::Altered),
                Some(_) => None,
            };
            let tally = &mut self.paths[number].tallies[class];
            match condition {
                None => tally.misdirected += 1,
                Some(Condition::Corrupted) => tally.corrupted += 1,
                Some(_) => self.receive(arrival, identity, number, class, condition == Some(Condition::Altered)),
            }
            return true;
        }
        self.receive(arrival, identity, number, class, false);
        true
    }

    #[inline(always)]
    fn receive(&mut self, arrival: Arrival<'_>, identity: Identity, number: usize, class: usize, altered: bool) {
        let window = number.min(self.windows.len() - 1);
        match self.windows[window].admit(identity.index) {
            Admission::First => {}
            Admission::Duplicate => return self.paths[number].tallies[class].duplicates += 1,
            Admission::BeyondWindow => return self.beyond_window += 1,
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
        let (latency, path) = (latency.max(0) as u64, &mut self.paths[number]);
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
        if let Some(offset @ 0..2) = self.stream.tagged.map(|first| identity.index.wrapping_sub(first)) {
            self.tagged[offset as usize].get_or_insert(Nanos(latency));
        }
    }

    #[cold]
    fn advance_timeline(&mut self, now: Nanos) {
        self.timeline.advance(now, self.received());
    }

    /// Frames and bytes.
    fn received(&self) -> (u64, u64) {
        let tallies = self.paths.iter().flat_map(|path| &path.tallies);
        tallies.fold((0, 0), |(frames, bytes), tally| (frames + tally.received(), bytes + tally.bytes))
    }

    #[inline]
    fn latency(&self, path: &Path, now: u64, identity: Identity) -> i64 {
        let departure = match identity.left {
            SendTime::Logged(Nanos(departure)) => departure,
            SendTime::Signed(low) => {
                // A frame that left after the last one cannot have taken longer than that one's whole journey until now.
                let in_order = identity.index >= path.next_expected;
                let since =
                    path.last_latency.filter(|_| in_order).map_or(0, |last| path.last_arrival.saturating_sub(last));
                let earliest = if now.saturating_sub(since) < TIME_WRAP / 2 {
                    now.wrapping_sub(TIME_WRAP / 2)
                } else {
                    self.stream.due(identity.index).nanos().0.wrapping_sub(CLOCK_NOISE)
                };
                earliest.wrapping_add(low.wrapping_sub(earliest) % TIME_WRAP)
            }
        };
        now.wrapping_sub(departure) as i64
    }

    /// Counts a frame whose signature is damaged, if the rest of it looks like this stream's.
    pub fn count_damaged(&mut self, arrival: Arrival<'_>) -> bool {
        let resembles =
            self.stream.signed && !self.is_quoted_in(arrival.bytes) && self.inspector.resembles(arrival.bytes);
        if resembles {
            self.count_corrupted(0, arrival.port);
        }
        resembles
    }

    pub fn count_corrupted(&mut self, index: u64, port: PortId) {
        let number = self.path(port);
        let tally = &mut self.paths[number].tallies[self.classes.of(index)];
        *(if number < self.destinations { &mut tally.corrupted } else { &mut tally.misdirected }) += 1;
        self.flaw = Some(if number < self.destinations { Flaw::Corrupted } else { Flaw::Misdirected });
    }

    /// Whether the frame could be counted as this one and not be corrupted. Counts nothing.
    pub fn is_sound(&mut self, arrival: Arrival<'_>, identity: Identity) -> bool {
        self.inspector.inspect(arrival, identity) != Condition::Corrupted && !self.is_quoted_in(arrival.bytes)
    }

    pub fn saw_beyond(&self, frames_sent: u64) -> bool {
        self.windows.iter().any(|window| window.next() > frames_sent)
    }

    pub fn saw_time_run_backwards(&self) -> bool {
        self.arrived_early
    }

    pub fn finish(mut self, frames: u64, lateness: Nanos, late: bool) -> (StreamResults, Missing) {
        let stream = self.stream;
        let mut sent = vec![(frames, stream.sizes.total(frames))];
        if self.classes.all.len() > 1 {
            sent = vec![(0, 0); self.classes.all.len()];
            for index in 0..frames {
                let (frames, bytes) = &mut sent[self.classes.of(index)];
                (*frames, *bytes) = (*frames + 1, *bytes + u64::from(stream.sizes.at(index)));
            }
        }
        let totals @ (received, _) = self.received();
        self.timeline.finish(totals);
        if received == frames * stream.to.copies() && stream.to != Destination::None && self.classes.all.len() == 1 {
            // With nothing missing, whatever came too late to look up was a duplicate.
            if let [only] = &mut self.paths[..self.destinations] {
                only.tallies[0].duplicates += std::mem::take(&mut self.beyond_window);
            }
        }
        let classes = sent.into_iter().enumerate().filter(|&(class, (frames, _))| frames > 0 || class == 0);
        let classes = classes.map(|(class, (frames, bytes))| ClassResults {
            dscp: self.classes.all[class],
            frames,
            bytes,
            arrivals: self.paths.iter_mut().map(|path| (path.port, std::mem::take(&mut path.tallies[class]))).collect(),
        });
        let results = StreamResults {
            traffic: stream.traffic,
            to: stream.to.clone(),
            start: stream.start,
            // Lateness within the tolerance must not make a device look slow.
            window: match (frames == stream.count, late) {
                (true, false) => stream.window,
                (true, true) => stream.window + lateness.time(),
                (false, _) => stream.slots(frames) + lateness.time(),
            },
            classes: classes.collect(),
            pooled_classes: None,
            unmeasured: Vec::new(),
            checks_arrival: stream.arrives.is_some(),
            signed: stream.signed || stream.is_empty_tcp(),
            beyond_window: self.beyond_window,
            ambiguous: self.ambiguous,
            tagged: self.tagged,
            cadence: Cadence { pps: stream.frame_rate().0.to_f64(), burst: stream.burst },
            timeline: self.timeline,
            step: stream.step.clone(),
            completed: None,
            transactions: None,
        };
        (results, self.missing.unwrap_or_default())
    }
}
