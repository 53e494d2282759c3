//! A port's schedule and its streams' builders together: frames written straight into a driver's or a file's buffers.

use trafspec_wire::FRAME_OVERHEAD;
use trafspec_wire::signature::{Stamp, TrialTag};

use super::writer::Writer;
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

impl Filled {
    #[inline]
    fn add(&mut self, frames: u64, size: u32) {
        self.frames += frames as usize;
        self.wire_bytes += frames * u64::from(size + FRAME_OVERHEAD as u32);
    }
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
    lanes: Box<[Lane]>,
    tag: TrialTag,
    log: Option<DepartureLog>,
    unsigned: Vec<Departed>,
    /// The last burst, as first index, lane and count.
    burst: Vec<(u64, u32, u32)>,
    /// The lane of each frame that was written and never sent.
    given_up: Vec<usize>,
}

#[repr(align(64))]
struct Lane {
    writer: Writer,
    /// When its last frame was planned to start, and when it left.
    last: (Picos, Nanos),
}

impl Sender {
    /// `log` hears of frames that have no signature; an export needs none.
    pub fn new(trial: &Trial, port: PortId, tag: TrialTag, log: Option<DepartureLog>) -> Self {
        Self::of_streams(trial, &Vec::from_iter(trial.streams_from(port).map(|(id, _)| id)), tag, log)
    }

    /// Of some streams of one port, in the order of `send`.
    pub fn of_streams(trial: &Trial, streams: &[StreamId], tag: TrialTag, log: Option<DepartureLog>) -> Self {
        let writer = |&id| Writer::new(FrameBuilder::in_trial(id, trial.stream(id), tag));
        let lanes = streams.iter().map(writer).map(|writer| Lane { writer, last: Default::default() }).collect();
        let (unsigned, burst, given_up) = Default::default();
        Self { schedule: Schedule::of_streams(trial, streams), lanes, tag, log, unsigned, burst, given_up }
    }

    /// When the next frame is planned to start; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        self.schedule.next_start()
    }

    /// Writes, in order, up to `most` frames that are planned to start no later than `until`, and counts them as sent.
    #[inline]
    pub fn fill(&mut self, until: Picos, most: usize, burst: &mut impl Burst) -> Filled {
        let (mut filled, until) = (Filled::default(), Picos(until.0.min(Picos::NEVER.0 - 1)));
        self.burst.clear();
        while filled.frames < most && self.schedule.next_start() <= until {
            if self.schedule.is_on_a_run() {
                self.fill_run(until, most, burst, &mut filled);
                continue;
            }
            let (number, frame) = self.schedule.take_one();
            let lane = &mut self.lanes[number];
            lane.writer.write_one(frame, self.tag, burst);
            lane.last = (frame.start, burst.departure_time(frame.start));
            if lane.writer.template.signer.is_none() && self.log.is_some() {
                self.unsigned.push(Departed { stream: frame.stream, index: frame.index, at: lane.last.1 });
            }
            self.burst.push((frame.index, number as u32, 1));
            filled.add(1, frame.size);
        }
        if let (Some(log), false) = (&self.log, self.unsigned.is_empty()) {
            log.record(self.unsigned.drain(..));
        }
        filled
    }

    #[inline(never)]
    fn fill_run(&mut self, until: Picos, most: usize, burst: &mut impl Burst, filled: &mut Filled) {
        let run = self.schedule.take_run(until, (most - filled.frames).min(u32::MAX as usize) as u64);
        let (lane, last) = (&mut self.lanes[run.lane], run.departure(run.count - 1).start);
        lane.writer.write_run(&run, self.tag, burst);
        lane.last = (last, burst.departure_time(last));
        if lane.writer.template.signer.is_none() && self.log.is_some() {
            self.unsigned.extend((0..run.count).map(|offset| run.departure(offset)).map(|frame| Departed {
                stream: frame.stream,
                index: frame.index,
                at: burst.departure_time(frame.start),
            }));
        }
        self.burst.push((run.first, run.lane as u32, run.count as u32));
        filled.add(run.count, run.size);
    }

    fn last_burst(&self) -> impl Iterator<Item = (usize, u64)> {
        let frames = |&(first, lane, count): &(u64, u32, u32)| {
            (first..).take(count as usize).map(move |index| (lane as usize, index))
        };
        self.burst.iter().flat_map(frames)
    }

    /// Signs the frames of the last burst from number `first` on with a new time, because the device did not take them.
    pub fn restamp<'a>(&self, first: usize, frames: impl Iterator<Item = &'a mut [u8]>, departure: Nanos) {
        let stamp = Stamp::new(self.tag, departure.0);
        for ((lane, index), frame) in self.last_burst().skip(first).zip(frames) {
            self.lanes[lane].writer.template.sign(index, stamp, frame);
        }
    }

    /// Counts only the first `taken` frames of the last burst as sent. Do not call [`Self::fill`] afterwards.
    pub fn give_up(&mut self, taken: usize) {
        self.given_up = self.last_burst().skip(taken).map(|(lane, _)| lane).collect();
    }

    pub fn offered(&self) -> impl Iterator<Item = Offered> {
        self.schedule.taken().zip(&self.lanes).enumerate().map(|(number, ((stream, taken), lane))| Offered {
            stream,
            frames: taken - self.given_up.iter().filter(|&&lane| lane == number).count() as u64,
            lateness: Nanos(lane.last.1.0.saturating_sub(lane.last.0.nanos().0)),
        })
    }
}
