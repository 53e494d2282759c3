//! When a remote tester started, and when it read its counters. Both calls take time, so both are known only roughly.

use std::time::Instant;

use trafspec_ir::units::{Nanos, Time};

/// Counts from the moment at which the tester was asked to start.
#[derive(Clone, Copy)]
pub(crate) struct TrialClock {
    origin: Instant,
    started: Time,
}

/// One poll, on a [`TrialClock`]. The counters were read between `asked` and `answered`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    /// When the start was answered. The traffic began between 0 and this.
    pub started: Time,
    pub asked: Time,
    pub answered: Time,
}

impl TrialClock {
    /// Makes the call that starts the traffic.
    pub fn start<T>(call: impl FnOnce() -> T) -> (Self, T) {
        let mut clock = Self { origin: Instant::now(), started: Time::ZERO };
        let answer = call();
        clock.started = clock.now();
        (clock, answer)
    }

    /// Makes the call, or the calls, that read the counters.
    pub fn poll<T>(&self, call: impl FnOnce() -> T) -> (Moment, T) {
        let asked = self.now();
        let answer = call();
        (Moment { started: self.started, asked, answered: self.now() }, answer)
    }

    pub fn now(&self) -> Time {
        Nanos(self.origin.elapsed().as_nanos() as u64).time()
    }

    /// The time since the start was answered, by which actions and probes are run.
    pub fn trial_time(&self) -> Time {
        self.now() - self.started
    }
}

impl Moment {
    /// The least that the trial's own clock showed when the counters were read.
    pub fn trial_time(self) -> Time {
        self.asked - self.started
    }
}
