//! What running a test gives.

use serde::{Deserialize, Serialize};
use trafspec_ir::program::{ResultRef, Test, Value};
use trafspec_ir::source::{Problem, Span};

use super::{BaselineResult, SearchOutcome};
use crate::procedures::MeasureOutcome;
use crate::results::{Reading, TrialResults};

/// In rising order of weight: the verdict of a whole is the greatest of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// There were no criteria.
    Measured,
    Pass,
    /// The tester is at fault, or the test gave no evidence, so there is no verdict on the device.
    Invalid,
    Fail,
}

impl Verdict {
    /// As JSON has it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Pass => "pass",
            Self::Invalid => "invalid",
            Self::Fail => "fail",
        }
    }
}

#[derive(Clone, Debug)]
pub struct TestOutcome {
    pub name: String,
    pub trials: Vec<TrialOutcome>,
    pub unsent: Vec<UnsentTrial>,
    pub measures: Vec<MeasureOutcome>,
    pub searches: Vec<SearchOutcome>,
    pub checks: Vec<Check>,
    /// What this run found of each result that a criterion asks of a baseline, for when it is the baseline itself.
    pub for_baseline: Vec<(ResultRef, BaselineResult)>,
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

/// A trial whose rate reads a measure, and came to nothing that can be sent.
#[derive(Clone, Debug)]
pub struct UnsentTrial {
    /// Its index in `Test::steps`.
    pub step: usize,
    pub why: String,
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
    /// That value in words, with enough digits to tell it from the bound.
    pub observed_text: Option<String>,
    /// The other side, with its operator: `< 200us`.
    pub bound: Option<String>,
    /// It is false for a criterion that is true or false whatever the device does.
    pub reads_results: bool,
    /// Each result that it reads, by name.
    pub readings: Vec<(String, Reading)>,
    /// Why it is invalid, or why it failed without a value.
    pub reason: Option<String>,
    /// This is set if it was judged for each part of an `.each`. The fields above are then those of the worst part.
    pub parts: Option<PartVerdicts>,
}

/// How the parts of an `.each` fared.
#[derive(Clone, Debug)]
pub struct PartVerdicts {
    /// The fields that divide the parts: `ipv4.dst`.
    pub fields: Vec<String>,
    pub count: u64,
    pub failed: u64,
    pub invalid: u64,
    /// A few parts, the worst first. Those that passed are the nearest to failing.
    pub worst: Vec<PartVerdict>,
}

#[derive(Clone, Debug)]
pub struct PartVerdict {
    /// The values of its fields: `198.19.7.1`.
    pub values: Vec<String>,
    pub verdict: Verdict,
    /// These three are as in a [`Check`].
    pub observed: Option<Value>,
    pub observed_text: Option<String>,
    pub reason: Option<String>,
}

impl TestOutcome {
    pub fn new(test: &Test) -> Self {
        Self {
            name: test.name.clone(),
            trials: Vec::new(),
            unsent: Vec::new(),
            measures: Vec::new(),
            searches: Vec::new(),
            checks: Vec::new(),
            for_baseline: Vec::new(),
            problems: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// The trial with this index in `Test::steps`, if it was run.
    pub(crate) fn trial(&self, step: usize) -> Option<&TrialOutcome> {
        let place = self.trials.binary_search_by_key(&step, |trial| trial.step).ok()?;
        Some(&self.trials[place])
    }

    /// The measure with this index in `Test::steps`, if it was run.
    pub(crate) fn measure(&self, step: usize) -> Option<&MeasureOutcome> {
        let place = self.measures.binary_search_by_key(&step, |measure| measure.step).ok()?;
        Some(&self.measures[place])
    }

    /// The search with this index in `Test::steps`, if it was run.
    pub(crate) fn search(&self, step: usize) -> Option<&SearchOutcome> {
        let place = self.searches.binary_search_by_key(&step, |search| search.step).ok()?;
        Some(&self.searches[place])
    }

    /// Moves the results of the steps before this index to another outcome, which has none.
    pub(crate) fn hand_over_steps_before(&mut self, step: usize, other: &mut Self) {
        other.trials = self.trials.extract_if(.., |trial| trial.step < step).collect();
        other.unsent = self.unsent.extract_if(.., |trial| trial.step < step).collect();
        other.measures = self.measures.extract_if(.., |measure| measure.step < step).collect();
        other.searches = self.searches.extract_if(.., |search| search.step < step).collect();
    }

    /// The worst verdict of its criteria. A test in which anything went wrong on the tester's side cannot pass, even if
    /// no criterion reads that step. A criterion that reads no result can fail a test, but is no evidence for a pass.
    pub fn verdict(&self) -> Verdict {
        let of_the_run = if self.first_fault().is_none() { Verdict::Measured } else { Verdict::Invalid };
        let deciding = self.checks.iter().filter(|check| check.reads_results || check.verdict != Verdict::Pass);
        deciding.map(|check| check.verdict).fold(of_the_run, Verdict::max)
    }

    /// The first thing that went wrong on the tester's side.
    pub(crate) fn first_fault(&self) -> Option<String> {
        let mut of_trials = self.trials.iter().flat_map(|trial| trial.results.tester.faults());
        let of_trial = of_trials.next().map(ToString::to_string);
        of_trial
            .or_else(|| Some(self.problems.first()?.message.clone()))
            .or_else(|| Some(self.unsent.first()?.why.clone()))
            .or_else(|| self.measures.iter().find_map(|measure| measure.invalid.clone()))
            .or_else(|| self.searches.iter().find_map(|search| search.invalid().map(str::to_owned)))
    }
}
