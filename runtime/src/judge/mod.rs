//! From criteria and results to verdicts.
//!
//! `observations` reads each result that a criterion names, with how far it can be trusted. `evaluate` decides the
//! condition from those, with the arithmetic of `estimate`. `explain` picks the comparison that a report shows.

mod estimate;
mod evaluate;
mod events;
mod explain;
mod observations;
mod outcome;
mod predictions;

pub use outcome::{Check, TestOutcome, TrialOutcome, Verdict};
use trafspec_ir::program::{Criterion, Figure, Metric, Port, Program, ResultRef, Test};

use self::evaluate::{Evaluated, Evaluator};
use self::observations::Observations;
use crate::results::{Reading, Remark};

/// Judges the criteria of one test.
pub(crate) struct Judge<'a> {
    observations: Observations<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(program: &'a Program, test: &Test, ports: &[Port]) -> Self {
        Self { observations: Observations::new(program, test, ports) }
    }

    /// `outcome` holds every step that the criterion reads, as far as the test was run.
    pub fn judge(&mut self, criterion: &'a Criterion, outcome: &TestOutcome) -> Check {
        let results = criterion.condition.results();
        for result in &results {
            self.observations.read(result, outcome);
        }
        let evaluator = Evaluator::new(&self.observations);
        let (mut verdict, mut reason) = match evaluator.evaluate(&criterion.condition) {
            Ok(Evaluated::Truth(true)) => match evaluator.doubt_of_pass(&criterion.condition) {
                None => (Verdict::Pass, None),
                Some(why) => (Verdict::Invalid, Some(why)),
            },
            Ok(_) => (Verdict::Fail, None),
            Err(undecided) => (undecided.verdict, Some(undecided.reason)),
        };
        if let Some(objection) = objection(&results, outcome, verdict) {
            verdict = Verdict::Invalid;
            reason = Some(objection);
        }

        let comparison = explain::deciding_comparison(&evaluator, &criterion.condition, verdict).unwrap_or_default();
        let mut readings: Vec<(String, Reading)> =
            results.iter().map(|result| (result.text.clone(), self.observations.get(result).reading())).collect();
        readings.dedup_by(|one, other| one.0 == other.0);
        Check {
            source: criterion.source.clone(),
            binding: criterion.binding.clone(),
            span: criterion.span,
            verdict,
            observed: comparison.observed,
            observed_text: comparison.observed_text,
            bound: comparison.bound,
            readings,
            reason,
        }
    }
}

/// Why the tester's own work does not support this verdict on these results, if it does not.
///
/// A fault voids any verdict. A doubt voids only a failure, because it can only make the device look worse.
fn objection(results: &[&ResultRef], outcome: &TestOutcome, verdict: Verdict) -> Option<String> {
    let mut first_doubt = None;
    for result in results {
        // A prediction owes nothing to the tester.
        if result.metric == Metric::Figure(Figure::WorstLatency) {
            continue;
        }
        if let Some(trial) = outcome.trial(result.step) {
            let tester = &trial.results.tester;
            if let Some(fault) = tester.faults().next() {
                return Some(fault.to_string());
            }
            first_doubt = first_doubt.or_else(|| tester.doubts().next().map(Remark::to_string));
        } else if let Some(measure) = outcome.measure(result.step) {
            if let Some(why) = &measure.invalid {
                return Some(why.clone());
            }
            first_doubt = first_doubt.or_else(|| measure.doubts.first().cloned());
        }
    }
    if verdict == Verdict::Fail { first_doubt } else { None }
}
