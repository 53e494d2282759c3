//! Fills the analyser's send log from the plan, since `verify` has no senders to fill it.
//!
//! The analyser knows a frame without a signature only if the log says that it was sent. A capture's clock may say
//! nothing about the trial's, so the log is kept a fixed number of frames ahead of the furthest frame seen.
//!
//! For example, the frame that was planned for 2.000s is captured at 10:15:07.500. That pair is the anchor. When the
//! next frame is captured at 10:15:07.750, after an outage, the plan is taken to have reached 2.250s, and the log is
//! filled until it holds [`FRAMES_AHEAD`] frames that are planned for that time or later.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use trafspec_ir::frames::{Schedule, SendLog, SentFrame};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Picos};

/// This must stay well below the number of frames that the analyser remembers.
pub(super) const FRAMES_AHEAD: usize = 1 << 16;
/// This many signed frames count as one frame ahead. If they did not count at all, a slow unsigned stream beside a
/// fast signed one would have the whole plan walked at once.
const SIGNED_FRAMES_AS_ONE: u64 = 256;

/// The plan is walked for at most this many frames, and [`WALK_FOR_A_FRAME`] more for each frame that is captured.
/// Otherwise one timestamp that jumps an hour ahead would cost as much time as an hour's frames.
const LONGEST_WALK: u64 = 1 << 25;
const WALK_FOR_A_FRAME: u64 = 1 << 12;

pub(super) struct Lookahead<'a> {
    log: SendLog,
    plan: PlanWalk<'a>,
    anchor: Option<Anchor>,
}

/// The frame furthest into the plan that has been seen. It ties the capture's clock to the trial's.
#[derive(Clone, Copy)]
struct Anchor {
    captured_at: i64,
    planned_at: u64,
}

/// Walks the planned frames of all ports that send unsigned frames, in order of time.
struct PlanWalk<'a> {
    trial: &'a Trial,
    schedules: Vec<Schedule>,
    /// For each schedule that has not ended: when its next frame starts, and its place in `schedules`.
    next_starts: BinaryHeap<Reverse<(Picos, usize)>>,
    /// The planned times of the frames that have been walked, and that the capture has not reached yet.
    ahead: VecDeque<u64>,
    /// The planned time of the last frame that was walked.
    horizon: u64,
    /// How many more frames may be walked.
    budget: u64,
    /// The walk has stopped short for want of budget.
    fell_behind: bool,
}

impl<'a> Lookahead<'a> {
    pub fn new(trial: &'a Trial, log: SendLog) -> Self {
        Self { log, plan: PlanWalk::new(trial), anchor: None }
    }

    /// Notes that a frame with this planned time was captured at this time.
    #[inline]
    pub fn saw(&mut self, captured_at: i64, planned_at: u64) {
        if self.anchor.is_none_or(|anchor| planned_at >= anchor.planned_at) {
            self.anchor = Some(Anchor { captured_at, planned_at });
        }
    }

    /// Estimates when a frame that is captured at this time was planned to leave.
    #[inline]
    pub fn estimate(&self, captured_at: i64) -> u64 {
        let Some(anchor) = self.anchor else { return 0 };
        let elapsed = (captured_at - anchor.captured_at).max(0);
        anchor.planned_at.saturating_add_signed(elapsed)
    }

    /// Logs every frame that one captured at this time may be.
    ///
    /// Returns a time on the trial's clock by which all the logged frames have left.
    #[inline]
    pub fn advance(&mut self, captured_at: i64) -> Nanos {
        let reached = self.estimate(captured_at);
        if !self.plan.next_starts.is_empty() {
            self.log_beyond(reached);
        }
        Nanos(self.plan.horizon.max(reached))
    }

    /// Whether some frame was captured too far into the plan for the log to reach it.
    pub fn fell_behind(&self) -> bool {
        self.plan.fell_behind
    }

    fn log_beyond(&mut self, reached: u64) {
        self.plan.budget = self.plan.budget.saturating_add(WALK_FOR_A_FRAME);
        while self.plan.ahead.front().is_some_and(|&planned_at| planned_at < reached) {
            self.plan.ahead.pop_front();
        }
        // The frames are logged in batches, because the log sheds its oldest entries only after each batch.
        let mut frames = std::iter::from_fn(|| self.plan.next_unsigned(reached)).peekable();
        while frames.peek().is_some() {
            self.log.record(frames.by_ref().take(FRAMES_AHEAD));
        }
    }
}

impl<'a> PlanWalk<'a> {
    fn new(trial: &'a Trial) -> Self {
        let mut schedules = Vec::new();
        let mut next_starts = BinaryHeap::new();
        for port in trial.sending_ports() {
            if trial.streams_from(port).any(|(_, stream)| !stream.signed) {
                let schedule = Schedule::new(trial, port);
                next_starts.push(Reverse((schedule.next_start(), schedules.len())));
                schedules.push(schedule);
            }
        }
        Self {
            trial,
            schedules,
            next_starts,
            ahead: VecDeque::new(),
            horizon: 0,
            budget: LONGEST_WALK,
            fell_behind: false,
        }
    }

    /// The next unsigned frame of the plan, unless the walk is already far enough ahead of the time `reached`.
    fn next_unsigned(&mut self, reached: u64) -> Option<SentFrame> {
        while self.ahead.len() < FRAMES_AHEAD {
            let mut earliest = self.next_starts.peek_mut()?;
            if self.budget == 0 {
                self.fell_behind = true;
                return None;
            }
            self.budget -= 1;
            let Reverse((_, place)) = *earliest;
            let schedule = &mut self.schedules[place];
            let Some(frame) = schedule.next() else {
                PeekMut::pop(earliest);
                continue;
            };
            *earliest = Reverse((schedule.next_start(), place));

            let at = frame.start.nanos();
            let signed = self.trial.stream(frame.stream).signed;
            let counts_as_ahead = !signed || frame.index.is_multiple_of(SIGNED_FRAMES_AS_ONE);
            self.horizon = at.0;
            if at.0 >= reached && counts_as_ahead {
                self.ahead.push_back(at.0);
            }
            if !signed {
                return Some(SentFrame { stream: frame.stream, index: frame.index, at });
            }
        }
        None
    }
}
