//! Stands in for the senders' log, by which frames without a signature are known.
//!
//! A capture's clock may say nothing of the trial's, so the plan is logged some way ahead of the last frame seen.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use trafspec_ir::frames::{Schedule, SendLog, SentFrame};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Picos};

/// Well below the number of frames that the analyser remembers.
pub(super) const AHEAD: usize = 1 << 16;
/// This many signed frames count as one, so that a slow unsigned stream does not have the whole plan walked at once.
const SIGNED_IN_A_PLACE: u64 = 256;

pub(super) struct Lookahead<'a> {
    trial: &'a Trial,
    log: SendLog,
    /// Of the ports that send unsigned frames.
    schedules: Vec<Schedule>,
    turns: BinaryHeap<Reverse<(Picos, usize)>>,
    /// The planned times that are logged and not reached yet.
    ahead: VecDeque<u64>,
    horizon: u64,
    /// The furthest frame known: its time in the capture, and in the trial.
    anchor: Option<(i64, u64)>,
}

impl<'a> Lookahead<'a> {
    pub fn new(trial: &'a Trial, log: SendLog) -> Self {
        let ports = trial.sending_ports().into_iter();
        let ports = ports.filter(|&port| trial.streams_from(port).any(|(_, stream)| !stream.signed));
        let schedules: Vec<_> = ports.map(|port| Schedule::new(trial, port)).collect();
        let turns = schedules.iter().enumerate().map(|(at, schedule)| Reverse((schedule.next_start(), at))).collect();
        Self { trial, log, schedules, turns, ahead: VecDeque::new(), horizon: 0, anchor: None }
    }

    #[inline]
    pub fn saw(&mut self, time: i64, planned: u64) {
        if self.anchor.is_none_or(|(_, furthest)| planned >= furthest) {
            self.anchor = Some((time, planned));
        }
    }

    /// About when a frame that is captured at this time was planned to leave.
    #[inline]
    pub fn estimate(&self, time: i64) -> u64 {
        self.anchor.map_or(0, |(then, planned)| planned.saturating_add_signed((time - then).max(0)))
    }

    /// Logs what a frame captured at this time may be. Returns a time on the trial's clock by which all that has left.
    #[inline]
    pub fn advance(&mut self, time: i64) -> Nanos {
        let reached = self.estimate(time);
        if !self.turns.is_empty() {
            self.log_beyond(reached);
        }
        Nanos(self.horizon.max(reached))
    }

    fn log_beyond(&mut self, reached: u64) {
        while self.ahead.pop_front_if(|&mut planned| planned < reached).is_some() {}
        let next = std::iter::from_fn(|| {
            while self.ahead.len() < AHEAD {
                let mut turn = self.turns.peek_mut()?;
                let schedule = &mut self.schedules[turn.0.1];
                let Some(frame) = schedule.next() else {
                    PeekMut::pop(turn);
                    continue;
                };
                turn.0.0 = schedule.next_start();
                let (at, signed) = (frame.start.nanos(), self.trial.stream(frame.stream).signed);
                self.horizon = at.0;
                if at.0 >= reached && (!signed || frame.index.is_multiple_of(SIGNED_IN_A_PLACE)) {
                    self.ahead.push_back(at.0);
                }
                if !signed {
                    return Some(SentFrame { stream: frame.stream, index: frame.index, at });
                }
            }
            None
        });
        // In parts, since the log sheds its oldest entries only after each.
        let mut next = next.peekable();
        while next.peek().is_some() {
            self.log.record(next.by_ref().take(AHEAD));
        }
    }
}
