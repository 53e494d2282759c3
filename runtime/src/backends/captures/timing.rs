//! When frames left by a transmit capture, and how the times of their arrivals compare.

use trafspec_ir::frames::Schedule;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamId, Trial};

use super::source::Frame;

/// Departure times kept for each stream, and at most for all of them.
const REMEMBERED: u64 = 1 << 18;
const REMEMBERED_IN_ALL: u64 = 1 << 23;
/// Added to the changes in delay of a stream whose latency is not known, to keep them above 0.
const BIAS: i64 = 1 << 40;

/// The differences between two series of times, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets {
    pub first: i64,
    pub last: i64,
    pub least: i64,
}

impl Offsets {
    #[inline]
    fn add(known: &mut Option<Self>, offset: i64) -> Self {
        let all = known.get_or_insert(Self { first: offset, last: offset, least: offset });
        (all.last, all.least) = (offset, all.least.min(offset));
        *all
    }
}

/// What the transmit captures show of one port.
pub(super) struct Sending {
    schedule: Schedule,
    /// From the plan to the capture.
    pub offsets: Option<Offsets>,
    /// The furthest that a frame fell behind those before it.
    pub lateness: u64,
    pub coarseness: u64,
    pub untimed: bool,
}

/// What they show of one stream.
#[derive(Clone, Default)]
pub(super) struct Sent {
    pub frames: u64,
    /// How many the plan has by the same place in the port's order, and the most by which it has had more.
    planned: u64,
    pub most_ahead: u64,
    /// One more than the highest index seen.
    next: u64,
    /// Index and time, at the index modulo `mask + 1`.
    times: Vec<Option<(u64, i64)>>,
    mask: u64,
}

pub(super) struct SendTimes {
    /// By port; `None` for a port without a transmit capture.
    pub ports: Vec<Option<Sending>>,
    pub streams: Vec<Sent>,
}

impl SendTimes {
    pub fn new(trial: &Trial, is_captured: impl Fn(PortId) -> bool) -> Self {
        let ports = (0..trial.ports.len()).map(PortId).map(|port| {
            (is_captured(port) && trial.streams_from(port).next().is_some()).then(|| Sending {
                schedule: Schedule::new(trial, port),
                offsets: None,
                lateness: 0,
                coarseness: 0,
                untimed: false,
            })
        });
        let each = (REMEMBERED_IN_ALL / trial.streams.len().max(1) as u64).clamp(1, REMEMBERED);
        let sent = Sent { mask: (1 << each.ilog2()) - 1, ..Sent::default() };
        Self { ports: ports.collect(), streams: vec![sent; trial.streams.len()] }
    }

    #[inline]
    pub fn record(&mut self, port: PortId, stream: StreamId, index: u64, frame: &Frame) {
        let Some(sending) = &mut self.ports[port.0] else { return };
        let planned = sending.schedule.next();
        planned.iter().for_each(|planned| self.streams[planned.stream.index()].planned += 1);
        let sent = &mut self.streams[stream.index()];
        (sent.frames, sent.next) = (sent.frames + 1, sent.next.max(index + 1));
        sent.most_ahead = sent.most_ahead.max(sent.frames.saturating_sub(sent.planned));
        sending.untimed |= !frame.timed;
        let Some(planned) = planned.filter(|_| frame.timed) else { return };
        let offsets = Offsets::add(&mut sending.offsets, frame.time - planned.start.nanos().0 as i64);
        sending.lateness = sending.lateness.max(offsets.last.abs_diff(offsets.least));
        sending.coarseness = sending.coarseness.max(frame.coarseness);
        let at = (index & sent.mask) as usize;
        sent.times.resize(sent.times.len().max(at + 1), None);
        sent.times[at] = Some((index, frame.time));
    }

    /// Whether the captures have been read as far as this frame.
    #[inline]
    pub fn have_passed(&self, stream: StreamId, index: u64) -> bool {
        index < self.streams[stream.index()].next
    }

    #[inline]
    pub fn time(&self, stream: StreamId, index: u64) -> Option<i64> {
        let sent = &self.streams[stream.index()];
        let (kept, time) = (*sent.times.get((index & sent.mask) as usize)?)?;
        (kept == index).then_some(time)
    }
}

/// The times of one stream's frames at one port.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DelayStats {
    /// From departure to arrival, each by its own clock.
    pub offsets: Option<Offsets>,
    /// The first offset could be a latency.
    pub clocks_agree: bool,
    pub untimed: bool,
    /// Some frame's departure was not known when it arrived.
    pub unmatched: bool,
    pub coarseness: u64,
    pub longest_gap: u64,
    last_arrival: Option<i64>,
}

impl DelayStats {
    /// Returns the frame's delay, and the latency to record. Where the clocks disagree, the delay is beyond that of
    /// the first frame, and only differences of the latencies mean anything.
    #[inline]
    pub fn add(&mut self, frame: &Frame, left: Option<i64>, is_latency: impl FnOnce(i64) -> bool) -> (i64, u64) {
        self.untimed |= !frame.timed;
        self.unmatched |= left.is_none();
        let Some(offset) = left.filter(|_| frame.timed).map(|left| frame.time - left) else { return (0, 0) };
        if self.offsets.is_none() {
            self.clocks_agree = is_latency(offset);
        }
        let first = Offsets::add(&mut self.offsets, offset).first;
        let before = self.last_arrival.replace(frame.time).unwrap_or(frame.time);
        self.longest_gap = self.longest_gap.max(frame.time.abs_diff(before));
        self.coarseness = self.coarseness.max(frame.coarseness);
        let (delay, bias) = if self.clocks_agree { (offset, 0) } else { (offset.saturating_sub(first), BIAS) };
        (delay, delay.saturating_add(bias).max(0) as u64)
    }
}
