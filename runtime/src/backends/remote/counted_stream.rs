//! One stream that a remote tester counts: what its counters say of the tester, and of the device.

use std::collections::BTreeMap;

use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Generator, Need, PortId};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{Exact, Nanos, Quantity, Time};
use trafspec_wire::{FRAME_OVERHEAD, MIN_FRAME};

use super::pace::{PaceCheck, tolerated_head_start};
use super::recovery::Recovery;
use super::{Counters, Moment, PortCounters};
use crate::results::{Cadence, ClassResults, Histogram, Remark, StreamResults, Tally, TesterReport, Timeline};

const RATES_UNSEEN: &str = "the tester answered too slowly to show its rate within the tolerances; \
    send for longer, or raise `tolerance.lateness` in the lab file";

pub(crate) struct CountedStream<'a> {
    stream: &'a Stream,
    pub pace: PaceCheck<'a>,
    latest: Counters,
    /// The latest value of each figure that any poll gave.
    known: Counters,
    read_at: Moment,
    /// When the latest counters were read, in the plan's time.
    plan_time: Nanos,
    timeline: Timeline,
    recovery: Recovery<'a>,
    /// The first thing in its counters that cannot be so.
    impossible: Option<&'static str>,
}

impl<'a> CountedStream<'a> {
    /// One for each of the trial's streams, in their order.
    pub fn all(trial: &'a Trial, tolerance: Tolerance) -> Vec<Self> {
        let timeline = Timeline::new(trial);
        let counted = |stream| Self {
            stream,
            pace: PaceCheck::new(stream, tolerance),
            latest: Counters::default(),
            known: Counters::default(),
            read_at: Moment::default(),
            plan_time: Nanos(0),
            timeline: timeline.clone(),
            recovery: Recovery::new(stream),
            impossible: None,
        };
        trial.streams.iter().map(counted).collect()
    }

    pub fn sent(&self) -> u64 {
        self.latest.sent
    }

    /// The frames, and their bytes, that arrived where they should.
    pub fn received(&self) -> (u64, u64) {
        let due = || self.latest.arrivals.iter().filter(|on| self.stream.to.ports().contains(&on.port));
        (due().map(|on| on.frames).sum(), due().map(|on| self.bytes(on)).fold(0, u64::saturating_add))
    }

    /// The frames that the tester counted on this port, whether or not they were sent to it.
    pub fn arrived_on(&self, port: PortId) -> u64 {
        self.latest.arrivals.iter().filter(|on| on.port == port).map(|on| on.frames).sum()
    }

    fn bytes(&self, on: &PortCounters) -> u64 {
        on.bytes.unwrap_or_else(|| self.stream.sizes.total(on.frames))
    }

    /// Whether the trial is already invalid, so that there is no reason to go on.
    pub fn has_failed(&self) -> bool {
        self.pace.has_failed() || self.impossible.is_some()
    }

    /// How long to wait for the next poll. An early one shows how many frames are on their way before any is lost.
    pub fn pause(&self, now: Time) -> Time {
        if self.recovery.has_seen_arrivals() { self.pace.pause(now) } else { self.pace.pause_around_start(now) }
    }

    /// Takes in one poll. The first should follow the start at once, and the last should follow the stop.
    pub fn observe(&mut self, counters: Counters, at: Moment) {
        self.pace.observe(counters.sent, at);
        self.impossible = self.impossible.or_else(|| self.contradiction(&counters, at));
        let before = (self.plan_time, self.received());
        self.known = counters.or(&self.known);
        self.latest = counters;
        self.read_at = at;
        self.plan_time = self.plan_time.max(self.time_in_plan(at).nanos());
        self.timeline.interpolate(before, (self.plan_time, self.received()));
        self.recovery.observe(self.sent(), self.received().0);
    }

    /// The count of frames sent tells this better than our clock does, by which a slow answer would look like a loss.
    fn time_in_plan(&self, at: Moment) -> Time {
        let sent = self.sent().min(self.stream.count);
        let mut time = at.trial_time();
        if sent > 0 {
            time = time.max(self.stream.due(sent - 1));
        }
        if sent < self.stream.count {
            time = time.min(self.stream.due(sent));
        }
        time
    }

    /// In seconds, if the tester timed the stream on every port that it is sent to.
    fn longest_latency(&self) -> Option<f64> {
        let mut due = self.latest.arrivals.iter().filter(|on| self.stream.to.ports().contains(&on.port));
        due.try_fold(0.0, |longest: f64, on| Some(longest.max(on.latency.ok()?.max / 1e9)))
    }

    fn contradiction(&self, counters: &Counters, at: Moment) -> Option<&'static str> {
        let elapsed = at.answered.nanos().0 as f64;
        for on in &counters.arrivals {
            // Frames left over from an earlier trial would stand in for lost ones.
            if on.frames > counters.sent && !self.pace.could_have_sent(on.frames, at) {
                return Some("more frames had arrived than could have been sent by then, so its loss is unknown");
            }
            if let Some(why) = on.latency.ok().and_then(|latency| latency.impossible(elapsed)) {
                return Some(why);
            }
        }
        counters.contradict(&self.known)
    }

    fn report(&self, tester: &mut TesterReport) {
        let stream = self.stream;
        let name = || stream.name.clone();
        let sent = Quantity::number(self.sent());
        self.pace.report(tester);
        let on_ports = || self.latest.arrivals.iter();
        if let Some(why) = self.impossible.or_else(|| on_ports().find_map(|on| on.impossible_bytes(stream))) {
            tester.add(Remark::ImpossibleFigures { stream: name(), why });
        } else if self.sent() != stream.count {
            tester.add(Remark::StreamMiscounted { sent, planned: Quantity::number(stream.count), stream: name() });
        }
        // One port's duplicates must not make up for another's loss.
        let (received, _) = self.received();
        let on_one_port = on_ports().filter(|on| stream.to.ports().contains(&on.port)).map(|on| on.frames).max();
        let arrived = if stream.to.copies() == 1 { received } else { on_one_port.unwrap_or(0) };
        if arrived > self.sent() {
            tester.add(Remark::MoreArrivedThanSent { arrived: Quantity::number(arrived), sent, stream: name() });
        }
    }

    /// Adds to `unmeasured` what the tester did not give.
    fn tally(&self, on: &PortCounters, unmeasured: &mut Vec<(Need, &'static str)>) -> Tally {
        if on.frames == 0 {
            return Tally::default();
        }
        if !self.stream.to.ports().contains(&on.port) {
            return Tally { misdirected: on.frames, ..Tally::default() };
        }
        if on.bytes.is_none() {
            unmeasured.push((Need::Sizes, "the tester did not count the bytes that arrived"));
        }
        let nanos = |time: f64| Nanos(time.round() as u64);
        let latency = match on.latency {
            Ok(latency) => Histogram::of_totals(on.frames, nanos(latency.min), latency.mean, nanos(latency.max)),
            Err(why) => {
                unmeasured.push((Need::SharedClock, why));
                Histogram::of_totals(on.frames, Nanos(0), 0.0, Nanos(0))
            }
        };
        Tally { bytes: self.bytes(on), latency, ..Tally::default() }
    }

    pub fn finish(mut self, tester: &mut TesterReport) -> StreamResults {
        self.report(tester);
        let stream = self.stream;
        let sent = self.sent();
        let mut unmeasured = Vec::new();
        if !self.pace.shows_rates() {
            unmeasured.push((Need::Duration, RATES_UNSEEN));
        }
        let arrivals = self.latest.arrivals.iter().map(|on| (on.port, self.tally(on, &mut unmeasured))).collect();
        self.timeline.finish(self.received());
        self.timeline.polled_losses_at_end =
            self.recovery.losses_at_end(sent, self.received().0, self.longest_latency());
        let dscps = stream.dscp().and_then(Generator::bounds).map(|(least, most)| least as u8..=most as u8);
        StreamResults {
            dead_times: Vec::new(),
            was_sent_on_dead_link: false,
            traffic: stream.traffic,
            to: stream.to.clone(),
            start: stream.start,
            window: if sent == stream.count { stream.window } else { stream.slots(sent) },
            classes: vec![ClassResults {
                dscp: dscps.as_ref().map(|dscps| *dscps.start()),
                frames: sent,
                bytes: stream.sizes.total(sent),
                arrivals,
            }],
            pooled_classes: dscps.filter(|dscps| dscps.len() > 1),
            unmeasured,
            checks_arrival: false,
            signed: true,
            beyond_window: 0,
            ambiguous: false,
            tagged: [None; 2],
            cadence: Cadence { pps: stream.frame_rate().0.to_f64(), burst: stream.burst },
            timeline: self.timeline,
            step: stream.step.clone(),
            completed: None,
            transactions: None,
            parts: Vec::new(),
        }
    }
}

/// After a poll: the fault of a port that has received more than its link can have carried by then.
pub(crate) fn check_port_speeds(trial: &Trial, streams: &[CountedStream<'_>], tolerance: Tolerance) -> Option<Remark> {
    let elapsed = streams.first()?.read_at.answered;
    let allowed = elapsed + elapsed * tolerance.rate + tolerance.lateness;
    let mut wire_bytes: BTreeMap<PortId, Exact> = BTreeMap::new();
    for on in streams.iter().flat_map(|stream| &stream.latest.arrivals) {
        let bytes = on.bytes.unwrap_or(on.frames * MIN_FRAME as u64);
        let total = wire_bytes.entry(on.port).or_insert(Exact::ZERO);
        *total = *total + Exact::from(bytes) + Exact::from(on.frames) * FRAME_OVERHEAD.into();
    }
    let (&port, _) = wire_bytes.iter().find(|&(&port, &bytes)| trial.port(port).speed.byte_time() * bytes > allowed)?;
    Some(Remark::BeyondPortSpeed { name: trial.port(port).name.clone() })
}

/// Actions are timed from the answer to the start. If that came long after the traffic began, they may have missed it.
pub(crate) fn check_actions(trial: &Trial, streams: &[CountedStream<'_>], tolerance: Tolerance) -> Option<Remark> {
    let by = streams.iter().map(|stream| stream.pace.head_start()).min().unwrap_or(Time::ZERO);
    let may_have_missed = !trial.actions.is_empty() && by > tolerated_head_start(tolerance);
    may_have_missed.then_some(Remark::ActionsUntimed { by })
}
