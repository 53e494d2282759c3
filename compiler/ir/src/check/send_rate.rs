//! Checks of what the rate of a `send … at` reads.

use crate::program::{Program, ResultRef, Step, Test, TrialSpec};
use crate::source::Problem;

/// `step` is the trial's own index in the test.
pub(super) fn check(program: &Program, test: &Test, step: usize, trial: &TrialSpec) -> Vec<Problem> {
    let check_result = |result: &ResultRef| match test.steps[..step].get(result.step) {
        _ if result.baseline => Some(
            Problem::error("a rate cannot depend on a baseline")
                .at(result.span, "a first run would have no rate to send at")
                .help("give the rate as a `param`, or read a measure of this run"),
        ),
        Some(Step::Measure(measure)) if !result.is_of_part() => super::measure::check_result(program, measure, result),
        Some(Step::Search(search)) => super::search::check_result(search, result),
        _ => Some(
            Problem::error(format!("a rate cannot depend on `{}`", result.text))
                .at(result.span, "this is no result of a measure above the trial")
                .help("find the rate first, as in `measure t = throughput(name)`, and then send `at 50% * t.pps`"),
        ),
    };
    trial.rates.iter().flat_map(|rate| rate.total.results()).filter_map(check_result).collect()
}
