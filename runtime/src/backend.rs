//! What the judge needs of anything that can send a trial.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use trafspec_ir::program::{Action, Port, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{BitRate, Time};

use crate::actions::Commands;
use crate::evidence::Evidence;
use crate::results::{Provided, TrialResults};

pub trait Backend {
    /// For reports: `simulator`, `linux`, `xdp`, `dpdk`.
    fn name(&self) -> String;

    fn simulated(&self) -> bool {
        false
    }

    /// The program's ports, with what the lab replaces.
    fn ports(&self) -> &[Port];

    /// What it observes of this trial. A result that needs anything else is not measured, and a test with a criterion
    /// on such a result is refused before anything is sent.
    fn provides(&self, trial: &Trial) -> Provided;

    /// Whether it runs the lab's timed actions and probes beside a trial, which takes a clock that keeps real time.
    fn runs_commands(&self) -> bool {
        false
    }

    /// Whether it carries out `link` statements.
    fn changes_links(&self) -> bool {
        false
    }

    /// Whether it sees the frames that the device itself sends, as a `listen` needs.
    fn listens(&self) -> bool {
        false
    }

    /// Whether it has this probe itself, and puts the samples of a `watch` of it in a trial's results.
    fn has_probe(&self, _name: &str) -> bool {
        false
    }

    /// Whether it carries out this action of the test itself between trials, so that the lab needs no command for it.
    fn has_action(&self, _test: &Test, _action: &Action) -> bool {
        false
    }

    /// Carries out an action if it has that itself, and returns whether it did.
    fn perform(&mut self, _action: &Action) -> bool {
        false
    }

    /// Why this trial cannot be sent here. Asked of all a test's trials before any is sent.
    fn refusals(&self, _trial: &Trial) -> Vec<Problem> {
        Vec::new()
    }

    /// Waits for the link of each port, and describes it. It is empty if the ports are not this host's.
    fn links(&mut self, _stop: &AtomicBool) -> Result<Vec<Link>, BackendError> {
        Ok(Vec::new())
    }

    /// Before a test's first step. The device keeps its state from here to the test's end.
    fn begin_test(&mut self, _test: &Test) {}

    /// After the last step of a test, or of a round of a search, however it ended, and before its `finally`. Returns
    /// what it could not put back.
    fn end_test(&mut self) -> Vec<Problem> {
        Vec::new()
    }

    /// Lets time pass between trials; less of it if the run is stopped.
    fn wait(&mut self, time: Time, control: &mut Control<'_>) {
        let end = Instant::now() + time.duration();
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !control.stopped()) {
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
    }

    /// Sends, receives until the trial has settled, and accounts for itself in the results.
    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError>;

    /// Gives back what it has taken on other machines, after the last test. Returns what it could not give back.
    fn close(&mut self) -> Vec<Problem> {
        Vec::new()
    }
}

/// The link of one of this host's ports.
pub struct Link {
    /// The interface or DPDK device.
    pub device: String,
    /// A virtual link has none.
    pub speed: Option<BitRate>,
    pub mtu: usize,
}

/// Runs a trial in the observer's sight, and marks what the back end cannot measure.
pub(crate) fn run_trial(
    label: &str,
    trial: &Trial,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
) -> Result<TrialResults, Vec<Problem>> {
    control.observer.trial_started(label, trial);
    let results = backend.run(trial, control);
    control.observer.trial_ended();
    let mut results = results.map_err(|error| vec![error.problem().clone()])?;
    // The trial itself may have shown that something went unobserved.
    let observed = std::mem::replace(&mut results.provided, backend.provides(trial));
    results.provided.intersect(&observed);
    results.allow_for_links_down(trial);
    results.allow_for_early_answers(trial);
    results.allow_for_resets(trial);
    results.settle = trial.settle;
    Ok(results)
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
    pub commands: &'a Commands,
}

impl Control<'_> {
    pub fn stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Runs an action between trials.
    pub(crate) fn perform(&mut self, action: &Action, backend: &mut dyn Backend) -> Result<(), Problem> {
        if !self.commands.skip_actions && backend.perform(action) {
            return Ok(());
        }
        self.commands.perform(action)
    }
}

/// Hears how a run is going. `()` ignores everything.
pub trait Observer {
    fn trial_started(&mut self, _label: &str, _trial: &Trial) {}

    /// A few times a second.
    fn progress(&mut self, _progress: &Progress) {}

    /// The most bytes of a trial's arrivals that it wants, if it wants any.
    fn capture_limit(&self) -> Option<usize> {
        None
    }

    /// Before `trial_ended`, from a back end that sees frames. Live ports do not answer until this returns.
    fn captured(&mut self, _evidence: Evidence) {}

    fn trial_ended(&mut self) {}

    /// Before each trial of a procedure: how many are done, and about how many there will be.
    fn procedure_progress(&mut self, _label: &str, _done: u32, _expected: u32) {}

    fn procedure_ended(&mut self) {}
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
