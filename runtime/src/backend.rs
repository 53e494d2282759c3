//! What the judge needs of anything that can send a trial.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use trafspec_ir::{Metric, Port, PortId, Problem, Trial};

use crate::TrialResults;

pub trait Backend {
    /// For reports: `simulator`, `linux`, `dpdk`.
    fn name(&self) -> String;

    fn simulated(&self) -> bool {
        false
    }

    /// The program's ports, with what the lab replaces.
    fn ports(&self) -> &[Port];

    /// Whether frames that arrive on this port are seen.
    fn listens(&self, _port: PortId) -> bool {
        true
    }

    /// Why this result can never be measured here, if it cannot.
    fn cannot_measure(&self, _metric: Metric) -> Option<String> {
        None
    }

    /// Why this trial cannot be sent here. Asked of all a test's trials before any is sent.
    fn refusals(&self, _trial: &Trial) -> Vec<Problem> {
        Vec::new()
    }

    /// Sends, receives until the trial has settled, and accounts for itself in the results.
    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError>;
}

#[derive(Debug, thiserror::Error)]
pub enum BackendError {
    /// The lab file does not fit the spec or this build: exit code 2.
    #[error("{0}")]
    Refused(Problem),
    /// The tester or the lab failed: exit code 3.
    #[error("{0}")]
    Failed(Problem),
}

impl BackendError {
    pub fn problem(&self) -> &Problem {
        match self {
            Self::Refused(problem) | Self::Failed(problem) => problem,
        }
    }
}

/// The user's side of a run.
pub struct Control<'a> {
    /// Set on Ctrl-C.
    pub stop: &'a AtomicBool,
    pub observer: &'a mut dyn Observer,
}

impl Control<'_> {
    pub fn stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

/// Hears how a run is going. `()` ignores everything.
pub trait Observer {
    fn trial_started(&mut self, _label: &str, _trial: &Trial) {}

    /// A few times a second.
    fn progress(&mut self, _progress: &Progress) {}

    fn trial_ended(&mut self) {}
}

impl Observer for () {}

/// Totals since the trial started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// On the trial's clock, which is virtual in the simulator.
    pub elapsed: Duration,
    pub sent: u64,
    pub received: u64,
}
