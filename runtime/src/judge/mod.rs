//! From criteria and results to verdicts.
//!
//! `observations` reads each result that a criterion names, with how far it can be trusted. `evaluate` decides the
//! condition from those, with the arithmetic of `estimate`. `explain` picks the comparison that a report shows.
//! `each` does all that for every part of an `.each`.

mod baseline;
mod each;
mod estimate;
mod evaluate;
mod events;
mod explain;
mod listens;
mod margins;
mod observations;
mod outcome;
mod part_observations;
mod predictions;
mod search;

pub(crate) use baseline::may_be_worsened;
pub use baseline::{Baseline, BaselineResult};
pub use outcome::{Check, PartVerdict, PartVerdicts, TestOutcome, TrialOutcome, UnsentTrial, Verdict};
pub use search::{RoundOutcome, SearchEnd, SearchOutcome};
use trafspec_ir::program::{Criterion, Expr, Figure, Metric, Port, Program, ResultRef, Test};
use trafspec_ir::units::{Exact, Quantity};

use self::each::Judged;
use self::evaluate::{Evaluated, Evaluator};
use self::observations::{Observation, Observations};
use crate::results::Remark;

/// Judges the criteria of one test.
pub(crate) struct Judge<'a> {
    observations: Observations<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(program: &'a Program, test: &Test, ports: &[Port], baseline: &'a Baseline) -> Self {
        Self { observations: Observations::new(program, test, ports, baseline) }
    }

    /// What this run found of each result that the test asks of a baseline.
    pub fn for_baseline(&self, test: &Test, outcome: &TestOutcome) -> Vec<(ResultRef, BaselineResult)> {
        let found =
            |result| BaselineResult::of(result, &self.observations.observe_in_this_run(result, outcome), outcome);
        test.baseline_results().map(|result| (result.clone(), found(result))).collect()
    }

    /// The value of a rate that reads the results so far. The error says why no trial can be sent at it.
    pub fn quantity(&mut self, expr: &'a Expr, outcome: &TestOutcome) -> Result<Quantity, String> {
        for result in expr.results() {
            self.observations.read(result, outcome);
            // A trial at the figure of an unfinished search would not load the device as the spec means it to.
            if outcome.measure(result.step).is_some()
                && let Observation::Known(estimate) = self.observations.get(result)
                && let Some(limits) = estimate.limits.as_ref().filter(|limits| !limits.is_line_rate)
                && limits.most.value > estimate.measured.value * Exact::ratio(11, 10)
            {
                return Err(format!("`{}` may be over a tenth too low: {}", result.text, limits.why));
            }
        }
        let value = Evaluator::new(&self.observations).evaluate(expr);
        value.map_err(|undecided| undecided.reason)?.measured().quantity()
    }

    /// `outcome` holds every step that the criterion reads, as far as the test was run.
    pub fn judge(&mut self, criterion: &'a Criterion, outcome: &TestOutcome) -> Check {
        let results = criterion.condition.results();
        for result in &results {
            self.observations.read(result, outcome);
        }
        let condition = &criterion.condition;
        let mut reduced = Vec::new();
        each::reduce(condition, &self.observations, outcome, &mut reduced);
        let evaluator = Evaluator::new(&self.observations).with_parts(&[], &reduced);
        let is_by_part = !condition.results_by_part().is_empty();
        let Judged { mut verdict, mut reason, mut comparison, mut readings, parts } = if is_by_part {
            each::judge_each_part(condition, &self.observations, outcome, &reduced)
        } else {
            let (verdict, reason) = decide(evaluator, condition);
            Judged { verdict, reason, ..Judged::invalid() }
        };
        if let Some(objection) = objection(&results, outcome, verdict) {
            verdict = Verdict::Invalid;
            reason = Some(objection);
        }
        if verdict == Verdict::Pass
            && let Some(doubt) =
                self.observations.baseline.doubt_of_pass(&results).or_else(|| each::why_untested(condition, outcome))
        {
            verdict = Verdict::Invalid;
            reason = Some(doubt);
        }

        if !is_by_part {
            comparison = explain::deciding_comparison(&evaluator, condition, verdict).unwrap_or_default();
        }
        readings.extend(reduced.iter().filter_map(|function| function.reading.clone()));
        for result in results.iter().filter(|result| result.selectors.each.is_empty()) {
            readings.push((result.text.clone(), self.observations.get(result).reading()));
        }
        readings.dedup_by(|one, other| one.0 == other.0);
        Check {
            source: criterion.source.clone(),
            binding: criterion.binding.clone(),
            span: criterion.span,
            verdict,
            observed: comparison.observed,
            observed_text: comparison.observed_text,
            bound: comparison.bound,
            reads_results: !results.is_empty(),
            readings,
            reason,
            parts,
        }
    }
}

/// Returns the verdict that the results give a condition, and the reason if it has no plain value.
fn decide<'a>(evaluator: Evaluator<'a>, condition: &'a Expr) -> (Verdict, Option<String>) {
    match evaluator.evaluate(condition) {
        Ok(Evaluated::Truth(true)) => match evaluator.doubt_of_pass(condition) {
            None => (Verdict::Pass, None),
            Some(why) => (Verdict::Invalid, Some(why)),
        },
        Ok(_) => (Verdict::Fail, None),
        Err(undecided) => (undecided.verdict, Some(undecided.reason)),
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
            if verdict == Verdict::Pass
                && let Some(why) = trial.results.why_action_unmet(result)
            {
                return Some(why);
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
