//! Runs a test's steps on a back end, and gives its verdict.

mod check;
mod outcome;

use trafspec_ir::{Metric, Problem, Program, Step, Subject, Test, Trial};

pub use outcome::{Check, TestOutcome, TrialOutcome, Verdict};

use crate::{Backend, Control};

/// Whatever goes wrong, the outcome holds what was measured until then.
pub fn run_test(program: &Program, test: &Test, backend: &mut dyn Backend, control: &mut Control<'_>) -> TestOutcome {
    let mut outcome = TestOutcome::new(test);
    outcome.problems = refusals(program, test, backend);
    for (at, step) in test.steps.iter().enumerate() {
        if control.stopped() && outcome.problems.is_empty() && !matches!(step, Step::Expect(_)) {
            outcome.problems.push(Problem::error("interrupted"));
        }
        match step {
            Step::Expect(criterion) => outcome.checks.push(check::judge(criterion, &outcome)),
            Step::Trial(_) if !outcome.problems.is_empty() => {}
            Step::Trial(spec) => {
                let label =
                    spec.name.as_ref().map_or_else(|| test.name.clone(), |name| format!("{}.{name}", test.name));
                let trial = Trial::new(program, backend.ports(), spec);
                match trial.and_then(|trial| run_trial(&label, &trial, backend, control)) {
                    Ok(results) => outcome.trials.push(TrialOutcome { step: at, name: spec.name.clone(), results }),
                    Err(problems) => outcome.problems = problems,
                }
            }
        }
    }
    outcome
}

fn run_trial(
    label: &str,
    trial: &Trial,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
) -> Result<crate::TrialResults, Vec<Problem>> {
    control.observer.trial_started(label, trial);
    let results = backend.run(trial, control);
    control.observer.trial_ended();
    let mut results = results.map_err(|error| vec![error.problem().clone()])?;
    let unmeasurable = Metric::ALL.iter().filter_map(|&(_, metric)| Some((metric, backend.cannot_measure(metric)?)));
    results.unmeasurable.extend(unmeasurable);
    Ok(results)
}

/// Everything that would stop the test, found before any of it is sent.
fn refusals(program: &Program, test: &Test, backend: &dyn Backend) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (_, spec) in test.trials() {
        problems
            .extend(Trial::new(program, backend.ports(), spec).map_or_else(|found| found, |t| backend.refusals(&t)));
    }
    for result in test.criteria().flat_map(|criterion| criterion.condition.results()) {
        let port = if let Subject::Port(port) = result.subject { Some(port) } else { result.at };
        let deaf = port.filter(|&port| !backend.listens(port));
        let deaf = deaf.map(|port| format!("port `{}` is not in the lab file", program.ports[port.0].name));
        if let Some(why) = deaf.or_else(|| backend.cannot_measure(result.metric)) {
            problems
                .push(Problem::error(format!("`{}` cannot be measured: {why}", result.text)).at(result.span, "here"));
        }
    }
    problems
}
