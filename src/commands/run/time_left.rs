//! Which test of a run is under way, and about how long the rest will take.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use trafspec_ir::units::Time;
use trafspec_runtime::plan::{rounded, test_duration};
use trafspec_runtime::report::Report;

use crate::input::Loaded;

/// The tests that a run has to send.
pub struct TimeLeft {
    /// Of each one. They are 0 on the simulator, which keeps no real time, and where no terminal would show them.
    durations: Vec<Duration>,
    begun: usize,
    left: Duration,
}

pub struct TestUnderWay {
    /// From 1.
    number: usize,
    tests: usize,
    started: Instant,
    duration: Duration,
    later_tests: Duration,
}

impl TimeLeft {
    pub fn new(specs: &[Loaded], report: &Report) -> Self {
        let mut durations = Vec::new();
        for spec in specs {
            let (program, ports) = (&spec.program, spec.ports());
            let is_timed = spec.live_lab().is_some() && io::stderr().is_terminal();
            for test in program.tests.iter().filter(|test| !report.has_result(program, test)) {
                // A test that cannot be planned is refused before it sends.
                let duration = is_timed.then(|| test_duration(program, &ports, test).ok()).flatten();
                durations.push(duration.unwrap_or_default().duration());
            }
        }
        Self { left: durations.iter().copied().fold(Duration::ZERO, Duration::saturating_add), durations, begun: 0 }
    }

    pub fn next_test(&mut self) -> TestUnderWay {
        let duration = self.durations.get(self.begun).copied().unwrap_or_default();
        self.begun += 1;
        self.left = self.left.saturating_sub(duration);
        let tests = self.durations.len();
        TestUnderWay { number: self.begun, tests, started: Instant::now(), duration, later_tests: self.left }
    }
}

impl TestUnderWay {
    /// Such as `test 3/12, 25min left in all`. It is empty for a run of one test that keeps no time.
    pub fn status(&self) -> String {
        let left = self.duration.saturating_sub(self.started.elapsed()).saturating_add(self.later_tests);
        let place = (self.tests > 1).then(|| format!("test {}/{}", self.number, self.tests));
        let left = (!left.is_zero()).then(|| format!("{} left in all", rounded(Time(left.as_secs().into()))));
        place.into_iter().chain(left).collect::<Vec<_>>().join(", ")
    }
}
