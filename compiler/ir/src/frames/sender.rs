//! A port's schedule and its streams' builders together: frames written straight into a driver's or a file's buffers.

use trafspec_wire::FRAME_OVERHEAD;
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::vectors::Vectors;

use super::fragmenting::FragmentingSender;
use super::run::Run;
use super::schedule::{Taken, Turn};
use super::send_log::BurstLog;
use super::writer::Writer;
use super::{Schedule, ScheduledFrame, SendLog};
use crate::program::PortId;
use crate::replay::Share;
use crate::trial::{StreamId, Trial};
use crate::units::{Nanos, Picos};

/// So many streams do not fit in the nearest cache.
const CROWD: usize = 128;

/// Where frames go.
pub trait Burst {
    /// The departure time to sign, for a frame that is planned to start at `planned`. A driver gives its clock reading.
    /// It never goes back as `planned` goes on.
    fn departure_time(&self, planned: Picos) -> Nanos;

    /// Adds a frame of `len` bytes, and gives the buffer for it, which must be at least [`super::buffer_len`] long.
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
    fn new(frames: u64, sizes: u64) -> Self {
        Self { frames: frames as usize, wire_bytes: sizes + frames * FRAME_OVERHEAD as u64 }
    }
}

/// What a port has sent of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offered {
    pub stream: StreamId,
    /// Always the first so many, or of a replay that queues share, the first so many of one share.
    pub frames: u64,
    /// How long after its planned start the last of them left.
    pub lateness: Nanos,
}

pub struct Sender {
    schedule: Schedule,
    writers: Box<[Writer]>,
    /// Such streams get a loop of their own, which has more registers to spare.
    all_have_strides: bool,
    tag: TrialTag,
    vectors: Vectors,
    /// This is set only if a stream is unsigned, and somebody listens.
    log: Option<BurstLog>,
    last_burst: LastBurst,
    /// The lane of each frame that was written and never sent.
    given_up: Vec<u16>,
    /// This is set if a stream has `fragment`. It then sends all the streams, and the schedule here is empty.
    fragmenting: Option<Box<FragmentingSender>>,
}

enum LastBurst {
    Run {
        lane: u16,
        first: u64,
        count: u64,
    },
    /// These are the last so many turns that the schedule gave.
    Batch(usize),
}

impl Sender {
    /// `log` hears of frames that have no signature; an export needs none.
    pub fn new(trial: &Trial, port: PortId, tag: TrialTag, log: Option<SendLog>) -> Self {
        let streams = Vec::from_iter(trial.streams_from(port).map(|(id, _)| id));
        Self::of_streams(trial, &streams, Share::ALL, tag, log, Vectors::detect())
    }

    /// Sends some streams of one port, given in the order of `send`, and one share of the
    /// [shareable replays](crate::trial::Stream::is_shareable_replay) among them.
    pub fn of_streams(
        trial: &Trial,
        streams: &[StreamId],
        share: Share,
        tag: TrialTag,
        log: Option<SendLog>,
        vectors: Vectors,
    ) -> Self {
        if streams.iter().any(|&id| trial.stream(id).fragmentation.is_some()) {
            let fragmenting = Some(Box::new(FragmentingSender::new(trial, streams, share, tag, log)));
            return Self { fragmenting, ..Self::of_streams(trial, &[], share, tag, None, vectors) };
        }
        let writers: Box<[_]> = streams.iter().map(|&id| Writer::new(id, trial.stream(id), tag, vectors)).collect();
        let mut sender = Self {
            schedule: Schedule::of_streams(trial, streams, share, vectors),
            all_have_strides: writers.iter().all(Writer::has_stride),
            writers,
            tag,
            vectors,
            log: log.and_then(|log| BurstLog::new(log, trial, streams)),
            last_burst: LastBurst::Batch(0),
            given_up: Vec::new(),
            fragmenting: None,
        };
        sender.plan_ahead(Picos(0));
        sender
    }

    /// When the next frame is planned to start; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        match &self.fragmenting {
            None => self.schedule.next_start(),
            Some(sender) => sender.next_start(),
        }
    }

    /// Plans the next batch of frames, if the last is used up, and returns whether it did. This ends the last burst.
    ///
    /// [`Self::fill`] does so too. But a driver calls this before it reads the clock, or planning would pass for latency.
    #[inline]
    pub fn plan_ahead(&mut self, now: Picos) -> bool {
        let is_needed = self.schedule.needs_planning();
        if is_needed {
            self.last_burst = LastBurst::Batch(0);
            self.schedule.plan(now);
        }
        is_needed
    }

    /// Writes, in order, up to `most` frames that are planned to start no later than `until`, and counts them as sent.
    /// It stops at the end of a batch, but writes at least one frame if one is due.
    #[inline]
    pub fn fill(&mut self, until: Picos, most: usize, burst: &mut impl Burst) -> Filled {
        let until = until.min(Picos::LAST);
        if let Some(sender) = &mut self.fragmenting {
            return sender.fill(until, most, burst);
        }
        if most == 0 || self.schedule.next_start() > until {
            self.last_burst = LastBurst::Batch(0);
            return Filled::default();
        }
        self.plan_ahead(until);
        let Self { writers, tag, vectors, .. } = self;
        let filled = match self.schedule.take_due(until, most) {
            Taken::Run(run) => {
                self.last_burst = LastBurst::Run { lane: run.lane, first: run.first, count: run.count };
                let writer = &mut writers[usize::from(run.lane)];
                vectors.run(
                    burst,
                    #[inline(always)]
                    |burst| write_run(writer, run, *tag, burst),
                );
                if let Some(log) = self.log.as_mut().filter(|log| log.wants(run.lane)) {
                    run.frames().for_each(|frame| log.note(run.lane, frame.index, burst.departure_time(frame.start)));
                }
                Filled::new(run.count, run.count * u64::from(run.size))
            }
            Taken::Batch(turns) => {
                self.last_burst = LastBurst::Batch(turns.len());
                let sizes = if let [only] = &mut writers[..]
                    && only.is_replay()
                {
                    only.lateness = lateness(turns[turns.len() - 1].start, burst);
                    vectors.run(
                        burst,
                        #[inline(always)]
                        |burst| only.write_replay(turns, burst),
                    )
                } else if self.all_have_strides {
                    write_turns::<true>(writers, turns, *tag, *vectors, burst)
                } else {
                    write_turns::<false>(writers, turns, *tag, *vectors, burst)
                };
                if let Some(log) = &mut self.log {
                    log_turns(log, turns, burst);
                }
                Filled::new(turns.len() as u64, sizes)
            }
        };
        if let Some(log) = &mut self.log {
            log.finish_burst();
        }
        filled
    }

    /// The lane and the index of each frame of the last burst.
    fn last_frames(&self) -> impl Iterator<Item = (u16, u64)> {
        let (lane, indices, turns) = match self.last_burst {
            LastBurst::Run { lane, first, count } => (lane, first..first + count, 0),
            LastBurst::Batch(count) => (0, 0..0, count),
        };
        let turns = self.schedule.last_turns(turns).iter().map(|turn| (turn.lane, turn.index));
        indices.map(move |index| (lane, index)).chain(turns)
    }

    /// Signs the frames of the last burst from number `first` on with a new time, because the device did not take them.
    pub fn restamp<'a>(&self, first: usize, frames: impl Iterator<Item = &'a mut [u8]>, departure: Nanos) {
        if let Some(sender) = &self.fragmenting {
            return sender.restamp(first, frames, departure);
        }
        let stamp = Stamp::new(self.tag, departure.0);
        for ((lane, index), frame) in self.last_frames().skip(first).zip(frames) {
            self.writers[usize::from(lane)].restamp(index, stamp, frame);
        }
    }

    /// Counts only the first `taken` frames of the last burst as sent. Do not call [`Self::fill`] afterwards.
    pub fn give_up(&mut self, taken: usize) {
        if let Some(sender) = &mut self.fragmenting {
            return sender.give_up(taken);
        }
        self.given_up = self.last_frames().skip(taken).map(|(lane, _)| lane).collect();
    }

    pub fn offered(&self) -> impl Iterator<Item = Offered> {
        let mut taken = self.schedule.taken();
        for &lane in &self.given_up {
            taken[usize::from(lane)].1 -= 1;
        }
        let offered = taken.into_iter().zip(&self.writers).map(|((stream, frames), writer)| Offered {
            stream,
            frames,
            // The clock reads whole nanoseconds, so the planned start is rounded down.
            lateness: Picos(writer.lateness.saturating_add(999)).nanos(),
        });
        offered.chain(self.fragmenting.iter().flat_map(|sender| sender.offered()))
    }
}

#[inline(always)]
fn lateness(planned: Picos, burst: &impl Burst) -> u64 {
    burst.departure_time(planned).picos().0.saturating_sub(planned.0)
}

#[inline(always)]
fn write_run(writer: &mut Writer, run: Run, tag: TrialTag, burst: &mut impl Burst) {
    writer.write_run(run, tag, burst);
    writer.lateness = lateness(run.start_of(run.count - 1), burst);
}

/// Returns the sum of the frames' sizes.
#[inline(always)]
fn write_turns<const ALL_HAVE_STRIDES: bool>(
    writers: &mut [Writer],
    turns: &[Turn],
    tag: TrialTag,
    vectors: Vectors,
    burst: &mut impl Burst,
) -> u64 {
    vectors.run(
        burst,
        #[inline(always)]
        move |burst| {
            let mut sizes = 0;
            if ALL_HAVE_STRIDES && writers.len() > CROWD {
                turns.iter().for_each(|turn| writers[usize::from(turn.lane)].prefetch());
            }
            for &turn in turns {
                let writer = &mut writers[usize::from(turn.lane)];
                writer.lateness = lateness(turn.start, burst);
                if ALL_HAVE_STRIDES {
                    writer.write_by_stride(turn.frame(), tag, burst);
                } else {
                    writer.write_one(turn.frame(), tag, burst);
                }
                sizes += u64::from(turn.size);
            }
            sizes
        },
    )
}

#[inline(never)]
fn log_turns(log: &mut BurstLog, turns: &[Turn], burst: &impl Burst) {
    let (Some(first), Some(last)) = (turns.first(), turns.last()) else { return };
    let at = burst.departure_time(first.start);
    if at == burst.departure_time(last.start) {
        return log.note_together(turns.iter().map(|turn| (turn.lane, turn.index)), at);
    }
    for turn in turns {
        log.note(turn.lane, turn.index, burst.departure_time(turn.start));
    }
}
