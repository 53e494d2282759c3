//! How far a sender fell behind because its port would not take frames.
//!
//! Pause frames, a full ring and a socket whose frames wait in a software device all slow the tester down to the device's
//! pace. The frames that the device would have lost or delayed then wait in the tester.

use trafspec_ir::units::{Nanos, Picos};

use crate::results::Stalls;

#[derive(Default)]
pub(crate) struct Backlog {
    /// The time spent waiting for the port, less the time that the plan has moved on since.
    now: Nanos,
    /// The planned start of the frames for which it last waited.
    planned: Picos,
    pub longest: Nanos,
}

impl Backlog {
    /// Notes that the port left frames, which were planned for `planned`, and that this attempt `took` so long.
    #[cold]
    pub fn note_refusal(&mut self, planned: Picos, took: Nanos) {
        let progress = Picos(planned.0.saturating_sub(self.planned.0)).nanos();
        self.planned = planned;
        // A longer time is the tester's own stall, which says nothing about the port.
        let waited = took.min(Stalls::SHORTEST);
        self.now = Nanos(self.now.0.saturating_sub(progress.0) + waited.0);
        self.longest = self.longest.max(self.now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The port makes each of 1,000 frames, which are planned 100us apart, wait for so many microseconds.
    fn longest_micros(wait: impl Fn(u64) -> u64) -> u64 {
        let mut backlog = Backlog::default();
        for frame in 0..1000 {
            backlog.note_refusal(Nanos(frame * 100_000).picos(), Nanos(wait(frame) * 1000));
        }
        backlog.longest.0 / 1000
    }

    #[test]
    fn only_a_port_that_is_slower_than_the_plan_builds_one() {
        assert_eq!(longest_micros(|_| 100), 100);
        assert_eq!(longest_micros(|frame| if frame == 500 { 80_000 } else { 100 }), 1000);
        assert_eq!(longest_micros(|_| 200), 100_100);
    }
}
