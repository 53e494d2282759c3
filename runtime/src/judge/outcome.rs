//! What running a test gives.

use serde::Serialize;
use trafspec_ir::program::{Test, Value};
use trafspec_ir::source::{Problem, Span};

use crate::procedures::MeasureOutcome;
use crate::results::{Reading, TrialResults};

/// In rising order of weight: the verdict of a whole is the greatest of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// There were no criteria.
    Measured,
    Pass,
    /// The tester is at fault, so there is no verdict on the device.
    Invalid,
    Fail,
}

#[derive(Clone, Debug)]
pub struct TestOutcome {
    pub name: String,
    pub trials: Vec<TrialOutcome>,
    pub measures: Vec<MeasureOutcome>,
    pub checks: Vec<Check>,
    /// What kept the test from running to its end.
    pub problems: Vec<Problem>,
    /// How the run differed from the test as written, such as actions that were skipped.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct TrialOutcome {
    /// Its index in `Test::steps`.
    pub step: usize,
    pub name: Option<String>,
    pub results: TrialResults,
}

/// One criterion, judged.
#[derive(Clone, Debug)]
pub struct Check {
    pub source: String,
    pub binding: Option<String>,
    pub span: Span,
    pub verdict: Verdict,
    /// The measured side of the comparison that decided it.
    pub observed: Option<Value>,
    /// The other side, with its operator: `< 200us`.
    pub bound: Option<String>,
    /// Each result that it reads, by name.
    pub readings: Vec<(String, Reading)>,
    /// Why it is invalid, or why it failed without a value.
    pub reason: Option<String>,
}

impl TestOutcome {
    pub fn new(test: &Test) -> Self {
        Self {
            name: test.name.clone(),
            trials: Vec::new(),
            measures: Vec::new(),
            checks: Vec::new(),
            problems: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        let sound = self.problems.is_empty() && self.trials.iter().all(|trial| !trial.results.tester.has_faults());
        let sound = sound && self.measures.iter().all(|measure| measure.invalid.is_none());
        let run = if sound { Verdict::Measured } else { Verdict::Invalid };
        self.checks.iter().map(|check| check.verdict).fold(run, Verdict::max)
    }
}
