//! When streams start. A port has one delay and a stream has none, so streams that start apart take turns in burst mode.

use std::collections::{BTreeMap, BTreeSet};

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{Exact, Time};
use trafspec_wire::FRAME_OVERHEAD;

use super::MOST;
use super::header::Head;
use crate::export::tester::Findings;

/// A port's delay is counted in this many microseconds.
const TICK: u64 = 64;
const MOST_TICKS: u64 = 31_250;
const SECOND: u64 = 1_000_000;
/// How often the period of batches is doubled in search of one that holds a whole conversation.
const DOUBLINGS: u32 = 32;
const BURST_MODE: &str = "in burst mode, streams take turns in the order of their indices, keep their place once \
    they have ended, and have gaps that include the preamble";

#[derive(Default)]
pub(super) struct Plan {
    /// In ticks.
    pub delay: u64,
    /// In microseconds, in burst mode.
    pub period: Option<u64>,
    pub turns: Vec<Turn>,
}

pub(super) struct Turn {
    /// An index into the trial's streams.
    pub stream: usize,
    pub burst: u64,
    /// In burst mode: the bytes between its frames, and after its last.
    pub gaps: [u64; 2],
}

/// A burst's place in the first period. Times are in microseconds.
#[derive(Clone, Copy)]
struct Slot {
    stream: usize,
    frames: u64,
    start: f64,
    spacing: f64,
    /// Of one frame.
    wire_time: f64,
}

impl Slot {
    fn last(&self) -> f64 {
        self.start + self.spacing * (self.frames - 1) as f64
    }

    fn end(&self) -> f64 {
        self.last() + self.wire_time
    }
}

pub(super) fn micros(time: Time) -> Exact {
    time.0 * SECOND.into()
}

struct Planner<'a> {
    trial: &'a Trial,
    heads: &'a [Head],
}

pub(super) fn plan(trial: &Trial, heads: &[Head], findings: &mut Findings) -> BTreeMap<PortId, Plan> {
    let planner = Planner { trial, heads };
    let mut plans: BTreeMap<_, _> =
        trial.sending_ports().into_iter().filter_map(|port| Some((port, planner.exact(port)?))).collect();
    // A flow's two ports keep in step, so if one is approximated, all are.
    let steps = || trial.streams.iter().filter(|stream| stream.step.is_some());
    if let Some(step) = steps().find(|step| !plans.contains_key(&step.from)) {
        plans.extend(planner.batches(&steps().map(|step| step.from).collect(), step, findings));
    }
    for port in trial.sending_ports() {
        let plan = plans.entry(port).or_insert_with(|| planner.together(port, findings));
        if plan.period.is_some() {
            findings.assume(trial.port(port).span, BURST_MODE);
        }
    }
    plans
}

impl Planner<'_> {
    fn own(&self, port: PortId) -> impl Iterator<Item = (usize, &Stream)> {
        self.trial.streams_from(port).map(|(id, stream)| (id.index(), stream))
    }

    fn first_start(&self, port: PortId) -> Time {
        self.own(port).map(|(_, stream)| stream.start).min().unwrap_or_default()
    }

    fn interleaved(&self, port: PortId, delay: u64) -> Plan {
        let turn =
            |(number, stream): (_, &Stream)| Turn { stream: number, burst: stream.burst.min(MOST), gaps: [0; 2] };
        Plan { delay, period: None, turns: self.own(port).map(turn).collect() }
    }

    fn slot(&self, stream: usize, frames: u64) -> Slot {
        let speed = self.trial.port(self.trial.streams[stream].from).speed;
        let wire_time = micros(speed.wire_time(self.heads[stream].least_size)).to_f64();
        Slot { stream, frames, start: 0.0, spacing: wire_time, wire_time }
    }

    fn exact(&self, port: PortId) -> Option<Plan> {
        let first = self.first_start(port);
        let delay = (micros(first) / TICK.into()).to_whole().filter(|&ticks| ticks <= MOST_TICKS)?;
        if let Some((number, stream)) = self.own(port).find(|(_, stream)| stream.burst_pace.is_some()) {
            return self.spaced_bursts(port, number, stream);
        }
        if self.own(port).all(|(_, stream)| stream.start == first && stream.burst <= MOST) {
            return Some(self.interleaved(port, delay));
        }
        let mut streams: Vec<_> = self.own(port).collect();
        streams.sort_by_key(|(_, stream)| stream.start);
        let round = |stream: &Stream| stream.slots(stream.burst);
        let period = round(streams.first()?.1);
        let mut slots: Vec<Slot> = Vec::new();
        for (number, stream) in streams {
            stream.sizes.fixed().filter(|_| round(stream) == period)?;
            let start = micros(stream.start).to_f64().max(slots.last().map_or(0.0, Slot::end));
            slots.push(Slot { start, ..self.slot(number, stream.burst) });
        }
        self.in_turns(port, &slots, micros(period).to_whole()?)
    }

    /// Only burst mode has a gap within a burst, in whole bytes, and no other stream can send in that gap.
    fn spaced_bursts(&self, port: PortId, number: usize, stream: &Stream) -> Option<Plan> {
        let speed = self.trial.port(port).speed;
        let spacing = stream.spacing_within_bursts(speed);
        let is_in_whole_bytes = (spacing.0 / speed.byte_time().0).denominator() == 1;
        if self.own(port).count() > 1 || stream.sizes.fixed().is_none() || !is_in_whole_bytes {
            return None;
        }
        let start = micros(stream.start).to_f64();
        let slot = Slot { start, spacing: micros(spacing).to_f64(), ..self.slot(number, stream.burst) };
        self.in_turns(port, &[slot], micros(stream.slots(stream.burst)).to_whole()?)
    }

    /// `None` unless the slots, which are in order, fit in one period and in the commands' numbers.
    fn in_turns(&self, port: PortId, slots: &[Slot], period: u64) -> Option<Plan> {
        let first = slots.first()?.start;
        let next_round = first + period as f64;
        let byte = micros(self.trial.port(port).speed.byte_time()).to_f64();
        let gap = |idle: f64| {
            let bytes = (idle / byte).round();
            Some(bytes as u64 + FRAME_OVERHEAD as u64).filter(|&gap| bytes >= 0.0 && gap <= MOST)
        };
        let turn = |(at, slot): (usize, &Slot)| {
            // The period supplies the pause after the last burst.
            let after = slots.get(at + 1).map_or(0.0, |next| next.start - slot.end());
            let gaps = [gap(slot.spacing - slot.wire_time)?, gap(after)?];
            (slot.frames <= MOST).then_some(Turn { stream: slot.stream, burst: slot.frames, gaps })
        };
        let delay = (first / TICK as f64).round() as u64;
        (slots.last()?.end() <= next_round + byte / 2.0 && delay <= MOST_TICKS).then_some(())?;
        Some(Plan { delay, period: Some(period), turns: slots.iter().enumerate().map(turn).collect::<Option<_>>()? })
    }

    fn together(&self, port: PortId, findings: &mut Findings) -> Plan {
        let delay = (micros(self.first_start(port)) / TICK.into()).round().floor_u64().min(MOST_TICKS);
        let start = Time(Exact::from(delay * TICK) / SECOND.into());
        for (_, stream) in self.own(port) {
            if stream.start != start {
                let limit = format!("has one start for a port's streams, a multiple of {TICK}us up to 2s");
                findings.differ(stream.spans.send, limit, format!("this starts at {start}"));
            }
            if stream.burst_pace.is_some() {
                let limit = "has a `burst_rate` only for a port's one stream, of one size, with whole bytes between \
                             frames and whole microseconds from burst to burst";
                findings.differ(stream.spans.burst, limit, "bursts leave at line rate");
            }
            if stream.burst > MOST {
                findings.refuse(stream.spans.burst, format!("has bursts of at most {MOST} frames"), "shorten them");
            }
        }
        self.interleaved(port, delay)
    }

    /// In each period, a batch of conversations goes through all its steps.
    fn batches(&self, ports: &BTreeSet<PortId>, step: &Stream, findings: &mut Findings) -> BTreeMap<PortId, Plan> {
        let streams: Vec<_> = ports.iter().flat_map(|&port| self.own(port)).collect();
        if let Some((_, stream)) = streams.iter().find(|(_, stream)| stream.sizes.fixed().is_none()) {
            findings.refuse(stream.spans.size, "keeps a flow's steps in order only among fixed sizes", "use one size");
        }
        let intervals: Vec<Exact> = streams.iter().map(|(_, it)| Exact::from(SECOND) / it.frame_rate().0).collect();
        let slowest = intervals.iter().max().map_or(1, |interval| interval.ceil().floor_u64());
        // The least period in which every stream has a whole number of frames.
        let is_whole = |period: u64| intervals.iter().all(|&it| (Exact::from(period) / it).denominator() == 1);
        let unit = intervals.iter().map(|interval| interval.numerator() as u64).max().unwrap_or(1).max(1);
        let whole = (1..=1000).map(|times| unit.saturating_mul(times)).find(|&period| is_whole(period));
        let least = whole.filter(|&period| period <= slowest.max(SECOND)).unwrap_or(slowest.max(SECOND));
        let found = (0..DOUBLINGS).filter_map(|doublings| least.checked_mul(1 << doublings)).find_map(|period| {
            let tight = self.lay_out(ports, period, 1.0)?;
            // Frames are spread as far as the period allows, which is kinder to the device.
            let looser = (1..16).map_while(|power| self.lay_out(ports, period, f64::from(1 << power)));
            Some((period, looser.last().unwrap_or(tight)))
        });
        let limit = format!("delays only whole ports, in steps of {TICK}us");
        let Some((period, plans)) = found else {
            let limit = format!("{limit}, and these steps do not fit in the turns of its burst mode");
            findings.refuse(step.spans.send, limit, "lower the rates, or shorten the waits");
            return BTreeMap::new();
        };
        let rounded = if is_whole(period) { "" } else { ", rounded to whole frames" };
        findings.differ(
            step.spans.send,
            limit,
            format!(
                "all traffic on the flows' ports starts together and leaves in one batch every {}{rounded}; a \
                 conversation's steps keep their order and at least their delays",
                Time(Exact::from(period) / SECOND.into())
            ),
        );
        plans
    }

    fn lay_out(&self, ports: &BTreeSet<PortId>, period: u64, stretch: f64) -> Option<BTreeMap<PortId, Plan>> {
        let streams = &self.trial.streams;
        let number_of = |at: usize| streams[at].step.as_ref().map_or(0, |step| step.number);
        let mut order: Vec<usize> = (0..streams.len()).filter(|&at| ports.contains(&streams[at].from)).collect();
        let origin = order.iter().map(|&at| streams[at].start).min()?;
        order.sort_by_key(|&at| (streams[at].start - streams[at - number_of(at)].start, at));
        let (mut placed, mut by_port) = (BTreeMap::<usize, Slot>::new(), BTreeMap::<PortId, Vec<Slot>>::new());
        for at in order {
            let stream = &streams[at];
            let frames = (stream.frame_rate().0.to_f64() * period as f64 / SECOND as f64).round() as u64;
            let mut slot = self.slot(at, frames.clamp(1, stream.count));
            slot.spacing *= stretch;
            let earliest = if number_of(at) == 0 {
                micros(origin).to_f64()
            } else {
                // If the first and the last conversation of a batch keep the delay, all do.
                let before = placed.get(&(at - 1))?;
                before.start.max(before.last() - slot.last()) + micros(stream.start - streams[at - 1].start).to_f64()
            };
            let own = by_port.entry(stream.from).or_default();
            let on_tick = (earliest / TICK as f64).ceil() * TICK as f64;
            slot.start = own.last().map_or(on_tick, |last| earliest.max(last.end()));
            own.push(slot);
            placed.insert(at, slot);
        }
        by_port.into_iter().map(|(port, slots)| Some((port, self.in_turns(port, &slots, period)?))).collect()
    }
}
