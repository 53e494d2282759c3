//! Counts the parts that one chain of selectors makes of one stream.

use std::ops::Range;

use trafspec_ir::matching::{FieldReader, PatternMatcher};
use trafspec_ir::parts::{NO_PART, Partition, PlanClock, SentFields, SentPart};
use trafspec_ir::program::{Direction, Generator, Metric, PortId};
use trafspec_ir::trial::{PartRequest, Stream};
use trafspec_ir::units::{Nanos, Time};
use trafspec_wire::Protocol;

use super::outages::{find_outages, first_and_last_lost};
use crate::analyser::Arrival;
use crate::analyser::inspect::encapsulations::is_in_unknown_encapsulation;
use crate::results::{Missing, PortCounters, SelectionResults};

const TOO_LONG: &str = "far more frames were planned than arrived, and their fields never repeat, so their parts were \
                        not worked out; send for a shorter time";
const UNREADABLE: &str = "frames arrived in a tag or tunnel that hides their IP header from `.arrived` and `distinct`; \
                          name their headers in `arrives`, and ask for `altered`";

/// Frames with successive indices that were received on one port, and have one size and one class.
pub(in crate::analyser::count) struct Received<'a> {
    /// This is the index of the first.
    pub first: u64,
    pub latencies: &'a [u64],
    /// This is the port's position among the stream's destinations.
    pub destination: usize,
    /// This is which of the copies that must arrive they are.
    pub copy: usize,
    /// This is the size of each, with the FCS.
    pub size: u64,
    /// This is their DSCP, if the stream has several classes.
    pub class: Option<u8>,
    pub are_altered: bool,
}

/// A frame of the stream that arrived and was not received.
#[derive(Clone, Copy)]
pub(in crate::analyser::count) enum Stray<'a> {
    Duplicate(u64, Arrival<'a>),
    /// The frame with this index was corrupted or misdirected.
    Flawed(u64, Arrival<'a>),
    /// The frame came in pieces or without its signature, so its bytes say nothing, and its index may not be known.
    Salvaged(Option<u64>),
}

/// Which counters are kept, beside those that every result needs.
struct Wanted {
    bytes: bool,
    latency: bool,
    latency_percentiles: bool,
    jitter: bool,
    jitter_percentiles: bool,
    order: bool,
    times: bool,
    outages: bool,
    /// A step of a flow may show the end of another's outage.
    received_indices: bool,
}

impl Wanted {
    fn new(stream: &Stream, request: &PartRequest) -> Self {
        let any = |is_it: fn(Metric) -> bool| request.metrics.iter().copied().any(is_it);
        Self {
            bytes: any(|metric| matches!(metric, Metric::Bps(Direction::Rx) | Metric::L2Bps(Direction::Rx))),
            latency: any(|metric| matches!(metric, Metric::Latency(_))),
            latency_percentiles: request.wants_latency_percentiles(),
            jitter: any(|metric| matches!(metric, Metric::Jitter(_))),
            jitter_percentiles: request.wants_jitter_percentiles(),
            order: any(|metric| metric == Metric::Reordered),
            times: any(|metric| matches!(metric, Metric::FirstArrival | Metric::LastArrival)),
            outages: any(|metric| matches!(metric, Metric::Outage | Metric::LongestOutage)),
            received_indices: stream.step.is_some() && any(|metric| metric == Metric::LongestOutage),
        }
    }
}

pub(super) struct SelectionCounter {
    request: PartRequest,
    partition: Partition,
    wanted: Wanted,
    patterns: Vec<PatternMatcher>,
    /// This is empty unless `distinct` is wanted and the stream's frames can have all its fields.
    distinct_fields: Vec<FieldReader>,
    /// The stream is of IP, and a pattern or a field of `distinct` lies beyond Ethernet and its tags.
    reads_ip: bool,
    /// A frame was received in which that cannot be read.
    has_unreadable: bool,
    /// Every frame that the stream sends is in its one part.
    takes_every_frame: bool,
    /// A damaged or misdirected frame may have been taken for another with the same bytes.
    guesses_strays: bool,
    /// The stream's destinations come first, and then any other port on which it was seen.
    ports: Vec<PortCounters>,
}

impl SelectionCounter {
    pub fn new(stream: &Stream, fields: &mut SentFields<'_>, request: &PartRequest) -> Option<Self> {
        let selectors = &request.selectors;
        let partition = Partition::new(fields, selectors)?;
        let readers = selectors.distinct.iter().map(|field| FieldReader::for_packet(field, &stream.packet));
        let in_patterns = selectors.arrived.iter().flat_map(|pattern| &pattern.headers).map(|it| &it.header);
        let mut read = in_patterns.chain(selectors.distinct.iter().map(|field| &field.header));
        let sends_ip = stream.packet.layers.iter().any(|layer| layer.protocol().is_some_and(Protocol::is_ip));
        Some(Self {
            reads_ip: sends_ip && read.any(|it| !matches!(it.protocol(), Some(Protocol::Eth | Protocol::Vlan))),
            has_unreadable: false,
            request: request.clone(),
            wanted: Wanted::new(stream, request),
            patterns: selectors.arrived.iter().map(PatternMatcher::new).collect(),
            distinct_fields: readers.collect::<Option<_>>().unwrap_or_default(),
            takes_every_frame: partition.is_undivided() && partition.range() == (0..stream.count),
            guesses_strays: may_send_identical_frames(stream),
            ports: stream.to.ports().iter().map(|&port| PortCounters::new(port)).collect(),
            partition,
        })
    }

    pub fn range(&self) -> Range<u64> {
        self.partition.range()
    }

    pub fn wants_lost_frames(&self) -> bool {
        self.wanted.outages || self.wanted.times
    }

    /// `numbers` is room for the part of each frame. Each counter has a loop of its own, so that no frame pays for
    /// deciding which counters are wanted.
    #[inline]
    pub fn receive<'f>(&mut self, run: &Received<'_>, numbers: &mut [u32], arrival: &impl Fn(usize) -> Arrival<'f>) {
        let parts = self.partition.parts();
        let counters = &mut self.ports[run.destination];
        self.partition.fill(run.first, numbers);
        if let Some(dscp) = run.class {
            for (_, part) in selected(numbers) {
                counters.classes.all(parts)[part] |= 1 << dscp;
            }
        }
        if self.reads_ip {
            self.has_unreadable |= selected(numbers).any(|(at, _)| is_in_unknown_encapsulation(arrival(at).bytes));
        }
        if !self.patterns.is_empty() {
            for (at, number) in numbers.iter_mut().enumerate().filter(|(_, number)| **number != NO_PART) {
                if !self.patterns.iter().all(|pattern| pattern.matches(arrival(at).bytes)) {
                    counters.unmatched.all(parts)[*number as usize] += 1;
                    *number = NO_PART;
                }
            }
        }

        let wanted = &self.wanted;
        if wanted.jitter {
            for (at, part) in selected(numbers) {
                // The last latency is kept one too high, so that 0 can mean that there was none.
                let latency = run.latencies[at];
                let last = std::mem::replace(&mut counters.last_latency.all(parts)[part], latency + 1);
                if last > 0 {
                    counters.jitter.record(parts, part, latency.abs_diff(last - 1), wanted.jitter_percentiles);
                }
            }
        }
        add_to_each(counters.received.all(parts), numbers, 1);
        if wanted.bytes {
            add_to_each(counters.bytes.all(parts), numbers, run.size);
        }
        if run.are_altered {
            add_to_each(counters.altered.all(parts), numbers, 1);
        }
        if wanted.latency {
            for (at, part) in selected(numbers) {
                counters.latency.record(parts, part, run.latencies[at], wanted.latency_percentiles);
            }
        }
        if wanted.order {
            let next_expected = counters.next_expected.all(parts);
            for (at, part) in selected(numbers) {
                let index = run.first + at as u64;
                if index < next_expected[part] {
                    counters.reordered.all(parts)[part] += 1;
                } else {
                    next_expected[part] = index + 1;
                }
            }
        }
        if wanted.times {
            for (at, part) in selected(numbers) {
                counters.arrival_times.record(parts, part, arrival(at).time.0);
            }
        }
        if wanted.received_indices {
            for (at, part) in selected(numbers) {
                counters.received_indices.record(parts, part, run.first + at as u64);
            }
        }
        if !self.distinct_fields.is_empty() {
            for (at, part) in selected(numbers) {
                counters.distinct.record(part as u32, &self.distinct_fields, arrival(at).bytes);
            }
        }
    }

    /// Returns the position of a port in `ports`, and adds the port if it is new.
    fn port_number(&mut self, port: PortId) -> usize {
        if let Some(number) = self.ports.iter().position(|counters| counters.port == port) {
            return number;
        }
        self.ports.push(PortCounters::new(port));
        self.ports.len() - 1
    }

    pub fn count_stray(&mut self, stray: Stray<'_>, port: PortId) {
        let (index, arrival) = match stray {
            Stray::Duplicate(index, arrival) | Stray::Flawed(index, arrival) => (Some(index), Some(arrival)),
            Stray::Salvaged(index) => (index, None),
        };
        let is_guess = self.guesses_strays && !matches!(stray, Stray::Duplicate(..));
        let part = match index {
            Some(index) if !is_guess => Some(self.partition.part_of(index)),
            _ => self.takes_every_frame.then_some(0),
        };
        let fails_pattern = |arrival: Arrival<'_>| !self.patterns.iter().all(|pattern| pattern.matches(arrival.bytes));
        if part == Some(NO_PART) || arrival.is_some_and(fails_pattern) {
            return;
        }
        let parts = self.partition.parts();
        let number = self.port_number(port);
        let counters = &mut self.ports[number];
        counters.untimed += u64::from(arrival.is_none() || part.is_none());
        let can_be_matched = arrival.is_some() || self.patterns.is_empty();
        let (Some(part), true) = (part, can_be_matched) else {
            counters.unplaced += 1;
            return;
        };
        let column = if let Stray::Duplicate(..) = stray { &mut counters.duplicates } else { &mut counters.damaged };
        column.all(parts)[part as usize] += 1;
        if self.wanted.times
            && let Some(arrival) = arrival
        {
            counters.stray_times.record(parts, part as usize, arrival.time.0);
        }
        if !self.distinct_fields.is_empty()
            && let Some(arrival) = arrival
        {
            counters.stray_values.record(part, &self.distinct_fields, arrival.bytes);
        }
    }

    /// Notes that a frame which has been counted came in fragments. If it fits no one part, it is already unplaced.
    pub fn count_fragmented(&mut self, index: Option<u64>, port: PortId) {
        let part = match index {
            Some(index) => self.partition.part_of(index),
            None if self.takes_every_frame => 0,
            None => NO_PART,
        };
        if part != NO_PART {
            let number = self.port_number(port);
            self.ports[number].fragmented.all(self.partition.parts())[part as usize] += 1;
        }
    }

    pub fn add_damaged(&mut self, other: &Self) {
        for theirs in &other.ports {
            let number = self.port_number(theirs.port);
            self.ports[number].add_damaged(theirs);
        }
    }

    /// `missing` has the frames that did not arrive, for each copy.
    pub fn finish(
        mut self,
        stream: &Stream,
        frames: u64,
        window: Time,
        most_visits: u64,
        missing: &[Missing],
    ) -> SelectionResults {
        let clock = PlanClock::new(stream);
        let first_frame_due = stream.due(0).nanos();
        let due = |index| Nanos(first_frame_due.0 + clock.between(0, index).0);
        let parts = self.partition.parts();
        for counters in &mut self.ports {
            counters.distinct.finish();
            counters.stray_values.finish();
            if self.wanted.received_indices {
                for part in 0..parts {
                    for Nanos(index) in counters.received_indices.get(part).into_iter().flatten() {
                        counters.received_due.record(parts, part, due(index).0);
                    }
                }
            }
        }
        let sent = self.partition.totals(stream, frames, most_visits).ok_or(TOO_LONG);
        let sent = if self.has_unreadable { Err(UNREADABLE) } else { sent };
        let mut outages = Vec::new();
        if self.wanted.outages && sent.is_ok() {
            outages.extend(missing.iter().map(|copy| find_outages(&self.partition, stream, frames, copy)));
        }
        let mut first_due = Vec::new();
        let mut lost_times = None;
        if self.wanted.times
            && let Ok(sent) = &sent
        {
            first_due.extend(sent.iter().map(|part: &SentPart| due(part.first)));
            let range = self.partition.range();
            let of_copies =
                missing.iter().filter_map(|copy| first_and_last_lost(range.start..range.end.min(frames), copy));
            let lost = of_copies.reduce(|one, other| [one[0].min(other[0]), one[1].max(other[1])]);
            lost_times = lost.map(|indices| indices.map(due));
        }

        // Whatever the tester took beyond the plan may have fallen within `.during`, so its rates allow for all of it.
        let overrun = (window - stream.window).max(Time::ZERO);
        let (from, to) = self.request.selectors.during.unwrap_or((stream.start, stream.end()));
        let start = from.max(stream.start);
        let planned = to.min(stream.end()) - start;
        SelectionResults {
            keys: self.partition.keys(),
            lasts_to_end: self.partition.range().end == stream.count,
            request: self.request,
            sent,
            start,
            window: (planned + overrun).min(window),
            first_due,
            lost_times,
            ports: self.ports,
            outages,
        }
    }
}

/// Whether two of a stream's frames may look alike to the analyser. They cannot if they are numbered: by a signature, by
/// TCP, or by a counter that never repeats in a field that a router leaves alone.
fn may_send_identical_frames(stream: &Stream) -> bool {
    if stream.signed || stream.is_empty_tcp() {
        return false;
    }
    let layers = &stream.packet.layers;
    let innermost_ip = layers.iter().rposition(|layer| layer.protocol().is_some_and(Protocol::is_ip));
    let Some(innermost_ip) = innermost_ip.filter(|_| stream.replay.is_none() && stream.shuffle.is_none()) else {
        return true;
    };
    let mut fields = layers[innermost_ip..].iter().flat_map(|layer| &layer.fields);
    !fields.any(|field| {
        let never_repeats =
            matches!(field.value, Generator::Counter { step: 1.., count, every: 1, .. } if count >= stream.count);
        never_repeats && matches!(&*field.name, "src" | "dst" | "id" | "seq")
    })
}

/// Gives the place in its run and the part of each frame that has one.
#[inline]
fn selected(numbers: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    numbers.iter().enumerate().filter(|&(_, &part)| part != NO_PART).map(|(at, &part)| (at, part as usize))
}

#[inline]
fn add_to_each(counters: &mut [u64], numbers: &[u32], amount: u64) {
    for &part in numbers {
        // No part has the number `NO_PART`, so the check of the bounds also leaves those frames out.
        if let Some(counter) = counters.get_mut(part as usize) {
            *counter += amount;
        }
    }
}
