//! Runs a test's steps on a back end, and gives its verdict.

use trafspec_ir::program::{Metric, Program, Step, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Trial};

use crate::actions::Commands;
use crate::backend::{Backend, Control, run_trial};
use crate::judge::{self, Bounds, TestOutcome, TrialOutcome};
use crate::procedures;

/// Whatever goes wrong, the outcome holds what was measured until then.
pub fn run_test(program: &Program, test: &Test, backend: &mut dyn Backend, control: &mut Control<'_>) -> TestOutcome {
    let mut outcome = TestOutcome::new(test);
    outcome.problems = refusals(program, test, backend);
    outcome.problems.extend(command_refusals(control.commands, test, backend));
    outcome.notes.extend(control.commands.skipped(test));
    let begun = outcome.problems.is_empty() && !control.stopped();
    let bounds = Bounds::new(program, test, backend.ports());
    backend.begin_test(test);
    for (at, step) in test.steps.iter().enumerate() {
        if let Step::Expect(criterion) = step {
            outcome.checks.push(judge::judge(criterion, &outcome, &bounds));
        } else if outcome.problems.is_empty() {
            outcome.problems = match control.stopped() {
                true => vec![Problem::error("interrupted")],
                false => run_step(program, test, at, backend, control, &mut outcome).err().unwrap_or_default(),
            };
        }
    }
    for action in test.finally.iter().filter(|_| begun) {
        outcome.problems.extend(control.perform(action).err());
    }
    outcome
}

fn run_step(
    program: &Program,
    test: &Test,
    at: usize,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
    outcome: &mut TestOutcome,
) -> Result<(), Vec<Problem>> {
    match &test.steps[at] {
        Step::Trial(spec) => {
            let label = spec.name.as_ref().map_or_else(|| test.name.clone(), |name| format!("{}.{name}", test.name));
            let results = run_trial(&label, &Trial::new(program, backend.ports(), spec)?, backend, control)?;
            let in_doubt = !spec.actions.is_empty() && !results.tester.faults.is_empty();
            outcome.trials.push(TrialOutcome { step: at, name: spec.name.clone(), results });
            // An action that may not have been done would have later trials blame the device.
            if in_doubt && test.steps[at + 1..].iter().any(|step| !matches!(step, Step::Expect(_))) {
                let message = "the rest of the test was not run, since a trial with actions was invalid";
                return Err(vec![Problem::error(message).at(spec.span, "this trial")]);
            }
        }
        Step::Measure(measure) => {
            let basis = outcome.measures.iter().find(|earlier| Some(earlier.step) == measure.at);
            let (measured, problems) = procedures::run(program, test, (at, measure), basis, backend, control);
            outcome.measures.push(measured);
            return if problems.is_empty() { Ok(()) } else { Err(problems) };
        }
        Step::Do(action) => control.perform(action).map_err(|problem| vec![problem])?,
        Step::Wait(time) => backend.wait(*time, control),
        Step::Expect(_) => {}
    }
    Ok(())
}

/// Everything that would stop the test, found before any of it is sent.
fn refusals(program: &Program, test: &Test, backend: &dyn Backend) -> Vec<Problem> {
    let mut problems = Vec::new();
    let written = test.trials().map(|(_, spec)| Trial::new(program, backend.ports(), spec));
    let searched = test.measures().map(|(_, measure)| {
        MeasureTraffic::new(program, backend.ports(), measure)
            .and_then(|measured| measured.tagged_trial(&measured.first_rates()))
    });
    for trial in written.chain(searched) {
        problems.extend(trial.map_or_else(|found| found, |trial| backend.refusals(&trial)));
    }
    // A search that cannot count conversations would find that none was lost.
    for (_, measure) in test.measures().filter(|(_, measure)| measure.procedure.is_of_flows()) {
        problems.extend(backend.cannot_measure(Metric::Completed).map(|why| {
            Problem::error(format!("`{}` cannot be run: {why}", measure.procedure.name())).at(measure.span, "here")
        }));
    }
    for result in test.criteria().flat_map(|criterion| criterion.condition.results()) {
        if let Some(why) = backend.cannot_measure(result.metric) {
            problems
                .push(Problem::error(format!("`{}` cannot be measured: {why}", result.text)).at(result.span, "here"));
        }
    }
    problems
}

/// The test's actions and probes that could not be run on this back end.
fn command_refusals(commands: &Commands, test: &Test, backend: &dyn Backend) -> Vec<Problem> {
    let trials = || test.trials().map(|(_, trial)| trial);
    let mut problems = Vec::new();
    if !commands.skip_actions {
        problems.extend(test.actions().into_iter().filter_map(|action| commands.bindings.action(action).err()));
        let timed = trials().flat_map(|trial| &trial.actions).filter(|_| !backend.runs_commands());
        problems.extend(timed.map(|timed| {
            Problem::error(format!("the {} cannot run `{}` during a trial", backend.name(), timed.action.name))
                .at(timed.action.span, "this needs real time")
                .help("use a lab file with ports, or run with `--skip-actions`")
        }));
    }
    for watch in trials().flat_map(|trial| &trial.watches).filter(|watch| !backend.has_probe(&watch.probe)) {
        problems.extend(match backend.runs_commands() {
            true => commands.bindings.probe(watch).err(),
            false => Some(
                Problem::error(format!("the {} has no probe `{}`", backend.name(), watch.probe))
                    .at(watch.span, "here")
                    .help("use a lab file that has ports, and a command for it under [probes]"),
            ),
        });
    }
    problems
}
