//! A port's schedule and its streams' builders together: frames written straight into a driver's or a file's buffers.

use trafspec_wire::FRAME_OVERHEAD;
use trafspec_wire::signature::{Stamp, TrialTag};

use super::schedule::Turn;
use super::writer::Writer;
use super::{FrameBuilder, Schedule, ScheduledFrame, SendLog, SentFrame};
use crate::program::PortId;
use crate::trial::{StreamId, Trial};
use crate::units::{Nanos, Picos};

/// Frames of several streams are scheduled so many at a time, and then written.
const TURNS: usize = 64;
/// How many turns ahead a stream is fetched from memory.
const LOOKAHEAD: usize = 4;
/// Looking for a run costs more than a turn, and pays only for so many frames.
const SHORTEST_RUN: usize = 4;

/// Where frames go.
pub trait Burst {
    /// The departure time to sign, for a frame that is planned to start at `planned`. A driver gives its clock reading.
    fn departure_time(&self, planned: Picos) -> Nanos;

    /// Adds a frame of `len` bytes, and gives the buffer for it, which must be at least `len + SLACK` long.
    /// The frame is complete by the next call, or when `fill` returns.
    fn push(&mut self, departure: ScheduledFrame, len: usize) -> &mut [u8];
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
    fn add(&mut self, frames: u64, sizes: u64) {
        self.frames += frames as usize;
        self.wire_bytes += sizes + frames * FRAME_OVERHEAD as u64;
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
    writers: Box<[Writer]>,
    /// For each lane: when its last frame was planned to start, and when it left.
    last: Box<[(Picos, Nanos)]>,
    tag: TrialTag,
    log: Option<SendLog>,
    unsigned: Vec<SentFrame>,
    /// The last burst, as first index, lane and count.
    burst: Vec<(u64, u32, u32)>,
    turns: Box<[Turn; TURNS]>,
    /// One stream has had the last few turns, so its next frames are likely to follow each other.
    is_on_a_run: bool,
    /// The lane of each frame that was written and never sent.
    given_up: Vec<usize>,
}

impl Sender {
    /// `log` hears of frames that have no signature; an export needs none.
    pub fn new(trial: &Trial, port: PortId, tag: TrialTag, log: Option<SendLog>) -> Self {
        Self::of_streams(trial, &Vec::from_iter(trial.streams_from(port).map(|(id, _)| id)), tag, log)
    }

    /// Of some streams of one port, in the order of `send`.
    pub fn of_streams(trial: &Trial, streams: &[StreamId], tag: TrialTag, log: Option<SendLog>) -> Self {
        let writer = |&id| Writer::new(FrameBuilder::in_trial(id, trial.stream(id), tag));
        let (writers, last) = (streams.iter().map(writer).collect(), vec![Default::default(); streams.len()].into());
        let (unsigned, burst, given_up) = Default::default();
        let (schedule, turns) = (Schedule::of_streams(trial, streams), Box::new([Turn::default(); TURNS]));
        Self { schedule, writers, last, tag, log, unsigned, burst, turns, is_on_a_run: false, given_up }
    }

    /// When the next frame is planned to start; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        self.schedule.next_start()
    }

    /// Writes, in order, up to `most` frames that are planned to start no later than `until`, and counts them as sent.
    #[inline]
    pub fn fill(&mut self, until: Picos, most: usize, burst: &mut impl Burst) -> Filled {
        let (mut filled, until) = (Filled::default(), until.min(Picos::LAST));
        self.burst.clear();
        while filled.frames < most && self.schedule.next_start() <= until {
            match self.is_on_a_run {
                true => self.fill_run(until, most, burst, &mut filled),
                false => self.fill_turns(until, most, burst, &mut filled),
            }
        }
        if let (Some(log), false) = (&self.log, self.unsigned.is_empty()) {
            log.record(self.unsigned.drain(..));
        }
        filled
    }

    #[inline(never)]
    fn fill_turns(&mut self, until: Picos, most: usize, burst: &mut impl Burst, filled: &mut Filled) {
        let taken = self.schedule.take_turns(until, &mut self.turns[..TURNS.min(most - filled.frames)]);
        let (turns, tag, is_logged) = (&self.turns[..taken], self.tag, self.log.is_some());
        let is_crowded = self.writers.len() > TURNS;
        self.burst.extend(turns.iter().map(|turn| (turn.frame.index, turn.lane, 1)));
        filled.add(taken as u64, turns.iter().map(|turn| u64::from(turn.frame.size)).sum());
        for (at, &Turn { frame, lane }) in turns.iter().enumerate() {
            if is_crowded && let Some(soon) = self.writers.get(self.turns[(at + LOOKAHEAD) % TURNS].lane as usize) {
                soon.prefetch();
            }
            let (writer, left) = (&mut self.writers[lane as usize], burst.departure_time(frame.start));
            self.last[lane as usize] = (frame.start, left);
            if !writer.head.is_signed && is_logged {
                self.unsigned.push(SentFrame { stream: frame.stream, index: frame.index, at: left });
            }
            writer.write_one(frame, tag, burst);
        }
        self.is_on_a_run =
            taken >= SHORTEST_RUN && turns[taken / 2..].windows(2).all(|pair| pair[0].lane == pair[1].lane);
    }

    #[inline(never)]
    fn fill_run(&mut self, until: Picos, most: usize, burst: &mut impl Burst, filled: &mut Filled) {
        let run = self.schedule.take_run(until, (most - filled.frames).min(u32::MAX as usize) as u64);
        let (writer, last) = (&mut self.writers[run.lane], run.departure(run.count - 1).start);
        writer.write_run(&run, self.tag, burst);
        self.last[run.lane] = (last, burst.departure_time(last));
        if !writer.head.is_signed && self.log.is_some() {
            self.unsigned.extend(run.departures().map(|frame| SentFrame {
                stream: frame.stream,
                index: frame.index,
                at: burst.departure_time(frame.start),
            }));
        }
        self.burst.push((run.first, run.lane as u32, run.count as u32));
        filled.add(run.count, run.count * u64::from(run.size));
        self.is_on_a_run = run.count >= SHORTEST_RUN as u64 || filled.frames == most;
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
            self.writers[lane].head.sign(index, stamp, frame);
        }
    }

    /// Counts only the first `taken` frames of the last burst as sent. Do not call [`Self::fill`] afterwards.
    pub fn give_up(&mut self, taken: usize) {
        self.given_up = self.last_burst().skip(taken).map(|(lane, _)| lane).collect();
    }

    pub fn offered(&self) -> impl Iterator<Item = Offered> {
        self.schedule.taken().zip(&self.last).enumerate().map(|(number, ((stream, taken), (planned, left)))| Offered {
            stream,
            frames: taken - self.given_up.iter().filter(|&&lane| lane == number).count() as u64,
            lateness: Nanos(left.0.saturating_sub(planned.nanos().0)),
        })
    }
}
