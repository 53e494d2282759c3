//! The sender of a queue that has steps of a flow with `reply = reflect`.
//!
//! What such a frame holds, and whether it leaves at all, depends on what has arrived. So this sender asks about each
//! frame in turn, and [`Sender`](super::Sender) keeps its batches for every other queue.

use trafspec_wire::FRAME_OVERHEAD;
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::vectors::Vectors;

use super::send_log::BurstLog;
use super::{Burst, Filled, FrameBuilder, Offered, Rewrite, Rewriter, Schedule, ScheduledFrame, SendLog};
use crate::replay::Share;
use crate::trial::{StreamId, Trial};
use crate::units::{Nanos, Picos};

/// What becomes of a frame that is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Send(Rewrite),
    /// Its request has not arrived. It counts as sent, and does not leave.
    Withhold,
    /// It is too soon to say, so it and the frames behind it wait.
    Wait,
}

struct Lane {
    builder: FrameBuilder,
    /// This is set if the stream is a reflected step.
    rewriter: Option<Rewriter>,
    offered: Offered,
}

pub struct ReflectingSender {
    schedule: Schedule,
    lanes: Vec<Lane>,
    /// This gives the position in `lanes` by a stream's number.
    lane_numbers: Vec<u16>,
    tag: TrialTag,
    log: Option<BurstLog>,
    /// This is `None` at the end of a batch, until the next has been planned.
    next: Option<ScheduledFrame>,
    /// No frame that is left starts before this.
    next_start: Picos,
    /// These are the lane and the index of each frame of the last burst, with those that were withheld.
    taken: Vec<(u16, u64)>,
    /// These are the positions in `taken` of the frames that were written.
    written: Vec<usize>,
}

impl ReflectingSender {
    /// The arguments are those of [`Sender::of_streams`](super::Sender::of_streams).
    pub fn new(trial: &Trial, streams: &[StreamId], share: Share, tag: TrialTag, log: SendLog) -> Self {
        let mut lanes = Vec::new();
        let mut lane_numbers = vec![0; trial.streams.len()];
        for (number, &id) in (0..=u16::MAX).zip(streams) {
            let stream = trial.stream(id);
            lane_numbers[id.index()] = number;
            lanes.push(Lane {
                builder: FrameBuilder::in_trial(id, stream, tag),
                rewriter: if stream.is_reflected() { Rewriter::new(stream) } else { None },
                offered: Offered { stream: id, frames: 0, lateness: Nanos(0) },
            });
        }
        let mut sender = Self {
            schedule: Schedule::of_streams(trial, streams, share, Vectors::detect()),
            lanes,
            lane_numbers,
            tag,
            log: BurstLog::new(log, trial, streams),
            next: None,
            next_start: Picos(0),
            taken: Vec::new(),
            written: Vec::new(),
        };
        sender.plan_ahead();
        sender
    }

    /// When the next frame is planned to start; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        self.next_start
    }

    /// Plans the next batch of frames, if the last is used up, and returns whether it did.
    #[inline]
    pub fn plan_ahead(&mut self) -> bool {
        let is_needed = self.next.is_none() && self.next_start != Picos::NEVER;
        if is_needed {
            self.advance();
        }
        is_needed
    }

    #[inline]
    fn advance(&mut self) {
        self.next = self.schedule.next();
        self.next_start = self.next.map_or(Picos::NEVER, |frame| frame.start);
    }

    /// Takes up to `most` frames that are planned to start no later than `until`, and writes those that may leave.
    /// `decide` is asked about each reflected step. All frames of the burst leave at `now`.
    #[inline]
    pub fn fill(
        &mut self,
        now: Nanos,
        until: Picos,
        most: usize,
        burst: &mut impl Burst,
        mut decide: impl FnMut(ScheduledFrame) -> Decision,
    ) -> Filled {
        self.taken.clear();
        self.written.clear();
        let stamp = Stamp::new(self.tag, now.0);
        let mut filled = Filled::default();
        while let Some(frame) = self.next
            && frame.start <= until
            && self.taken.len() < most
        {
            let number = self.lane_numbers[frame.stream.index()];
            let lane = &mut self.lanes[usize::from(number)];
            let decision = if lane.rewriter.is_some() { decide(frame) } else { Decision::Send(Rewrite::default()) };
            match decision {
                Decision::Wait => break,
                Decision::Withhold => {}
                Decision::Send(rewrite) => {
                    let len = lane.builder.len_of(frame);
                    let buffer = burst.push(frame, len);
                    lane.builder.write(frame.index, len, stamp, buffer);
                    if let Some(rewriter) = &lane.rewriter
                        && rewrite != Rewrite::default()
                    {
                        rewriter.apply(&rewrite, buffer);
                    }
                    self.written.push(self.taken.len());
                    filled.frames += 1;
                    filled.wire_bytes += u64::from(frame.size) + FRAME_OVERHEAD as u64;
                }
            }
            lane.offered.frames += 1;
            lane.offered.lateness = Nanos(now.0.saturating_sub(frame.start.nanos().0));
            self.taken.push((number, frame.index));
            self.next = None;
            if !self.schedule.needs_planning() {
                self.advance();
            }
        }
        if let Some(log) = &mut self.log {
            log.note_together(self.taken.iter().copied(), now);
            log.finish_burst();
        }
        filled
    }

    /// Signs the frames of the last burst from number `first` on with a new time, because the device did not take them.
    pub fn restamp<'a>(&self, first: usize, frames: impl Iterator<Item = &'a mut [u8]>, departure: Nanos) {
        let stamp = Stamp::new(self.tag, departure.0);
        for (&position, frame) in self.written[first..].iter().zip(frames) {
            let (lane, index) = self.taken[position];
            self.lanes[usize::from(lane)].builder.restamp(index, stamp, frame);
        }
    }

    /// Counts only the first `taken` frames that the last burst wrote as sent. Do not call [`Self::fill`] afterwards.
    pub fn give_up(&mut self, taken: usize) {
        let Some(&first) = self.written.get(taken) else { return };
        for &(lane, _) in &self.taken[first..] {
            self.lanes[usize::from(lane)].offered.frames -= 1;
        }
    }

    pub fn offered(&self) -> impl Iterator<Item = Offered> {
        self.lanes.iter().map(|lane| lane.offered)
    }
}
