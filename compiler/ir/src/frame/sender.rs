//! A port's schedule and its streams' builders together: frames written straight into a driver's or a file's buffers.

use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD};

use super::schedule::Run;
use super::{Departed, Departure, DepartureLog, FrameBuilder, Schedule};
use crate::{Nanos, Picos, PortId, StreamId, Trial};

/// Where frames go.
pub trait Burst {
    /// The departure time to sign, for a frame that is planned to start at `planned`. A driver gives its clock reading.
    fn departure_time(&self, planned: Picos) -> Nanos;

    /// Adds a frame of `len` bytes, and gives the buffer for it, which must be at least `len + SLACK` long.
    /// The frame is complete by the next call, or when `fill` returns.
    fn push(&mut self, departure: Departure, len: usize) -> &mut [u8];
}

/// What one call of [`Sender::fill`] wrote.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filled {
    pub frames: usize,
    /// With FCS, preamble and gap.
    pub wire_bytes: u64,
}

/// What a port has sent of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offered {
    pub stream: StreamId,
    /// Always the first so many.
    pub frames: u64,
    /// How long after its planned start the last of them left.
    pub lateness: Nanos,
}

pub struct Sender {
    schedule: Schedule,
    lanes: Vec<Lane>,
    tag: TrialTag,
    log: Option<DepartureLog>,
    unsigned: Vec<Departed>,
    /// The last burst, as lane, first index and count.
    burst: Vec<(usize, u64, u64)>,
}

struct Lane {
    builder: FrameBuilder,
    offered: Offered,
    logged: bool,
}

impl Sender {
    /// `log` hears of frames that have no signature; an export needs none.
    pub fn new(trial: &Trial, port: PortId, tag: TrialTag, log: Option<DepartureLog>) -> Self {
        let lanes = trial.streams_from(port).map(|(id, stream)| Lane {
            builder: FrameBuilder::in_trial(id, stream, tag),
            offered: Offered { stream: id, frames: 0, lateness: Nanos(0) },
            logged: !stream.signed && log.is_some(),
        });
        let lanes = lanes.collect();
        Self { schedule: Schedule::new(trial, port), lanes, tag, log, unsigned: Vec::new(), burst: Vec::new() }
    }

    /// When the next frame is planned to start; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        self.schedule.next_start()
    }

    /// Writes, in order, up to `most` frames that are planned to start no later than `until`, and counts them as sent.
    #[inline]
    pub fn fill(&mut self, until: Picos, most: usize, burst: &mut impl Burst) -> Filled {
        let mut filled = Filled::default();
        self.burst.clear();
        while filled.frames < most
            && let Some(run) = self.schedule.take_run(until, (most - filled.frames) as u64)
        {
            let lane = &mut self.lanes[run.lane];
            let mut last = run.departure(0);
            if run.count == 1 {
                write_one(&lane.builder, last, self.tag, burst);
            } else {
                write_run(&lane.builder, &run, self.tag, burst);
                last = run.departure(run.count - 1);
            }
            lane.offered.frames += run.count;
            lane.offered.lateness = Nanos(burst.departure_time(last.start).0.saturating_sub(last.start.nanos().0));
            if lane.logged {
                self.unsigned.extend((0..run.count).map(|offset| run.departure(offset)).map(|frame| Departed {
                    stream: frame.stream,
                    index: frame.index,
                    at: burst.departure_time(frame.start),
                }));
            }
            self.burst.push((run.lane, run.first, run.count));
            filled.frames += run.count as usize;
            filled.wire_bytes += run.count * u64::from(run.size + FRAME_OVERHEAD as u32);
        }
        if let (Some(log), false) = (&self.log, self.unsigned.is_empty()) {
            log.record(self.unsigned.drain(..));
        }
        filled
    }

    fn last_burst(&self) -> impl Iterator<Item = (usize, u64)> {
        self.burst.iter().flat_map(|&(lane, first, count)| (first..first + count).map(move |index| (lane, index)))
    }

    /// Signs frame number `position` of the last burst with a new time, because the device did not take it at first.
    pub fn restamp(&self, position: usize, frame: &mut [u8], departure: Nanos) {
        if let Some((lane, index)) = self.last_burst().nth(position) {
            self.lanes[lane].builder.sign(index, Stamp::new(self.tag, departure.0), frame);
        }
    }

    /// Counts only the first `taken` frames of the last burst as sent. Do not call [`Self::fill`] afterwards.
    pub fn give_up(&mut self, taken: usize) {
        for (lane, _) in self.last_burst().skip(taken).collect::<Vec<_>>() {
            self.lanes[lane].offered.frames -= 1;
        }
        self.burst.clear();
    }

    pub fn offered(&self) -> impl Iterator<Item = Offered> {
        self.lanes.iter().map(|lane| lane.offered)
    }
}

#[inline]
fn write_one(builder: &FrameBuilder, frame: Departure, tag: TrialTag, burst: &mut impl Burst) {
    let (len, stamp) = (builder.len_of(frame), Stamp::new(tag, burst.departure_time(frame.start).0));
    builder.write(frame.index, len, stamp, burst.push(frame, len));
}

#[inline(never)]
fn write_run(builder: &FrameBuilder, run: &Run, tag: TrialTag, burst: &mut impl Burst) {
    let mut done = 0;
    while done < run.count {
        done += write_stride::<2>(builder, run, done, tag, burst)
            .or_else(|| write_stride::<4>(builder, run, done, tag, burst))
            .unwrap_or_else(|| {
                write_one(builder, run.departure(done), tag, burst);
                1
            });
    }
}

#[inline]
fn write_stride<const N: usize>(
    builder: &FrameBuilder,
    run: &Run,
    done: u64,
    tag: TrialTag,
    burst: &mut impl Burst,
) -> Option<u64> {
    let (mut stride, frames) = builder.stride::<N>(run.first + done)?;
    let frames = frames.min(run.count - done);
    for frame in (done..done + frames).map(|offset| run.departure(offset)) {
        let stamp = Stamp::new(tag, burst.departure_time(frame.start).0);
        stride.write_next(stamp, burst.push(frame, frame.size as usize - FCS_LEN));
    }
    Some(frames)
}
