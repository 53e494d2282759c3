//! Runs a test's steps on a back end, and gives its verdict.

mod search;

use std::collections::{BTreeSet, HashMap};

use trafspec_ir::parts::results_of_parts;
use trafspec_ir::program::{
    Measure, Metric, PlannedLinkChange, Program, ResultRef, Step, Subject, Test, TrafficId, TrialSpec,
};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Stream, Trial};

use crate::actions::Commands;
use crate::backend::{Backend, Control, run_trial};
use crate::judge::{Baseline, Judge, TestOutcome, TrialOutcome, UnsentTrial};
use crate::procedures;
use crate::why::{self, Effort};

const NO_LISTENING: &str = "this back end sees no frames of the device's own; a `listen` needs the `linux`, `xdp` or \
                            `dpdk` driver, or `verify`";

/// As [`run_test_against`], with no baseline.
pub fn run_test(program: &Program, test: &Test, backend: &mut dyn Backend, control: &mut Control<'_>) -> TestOutcome {
    run_test_against(&Baseline::default(), program, test, backend, control)
}

/// Runs the steps in order, and stops sending at the first problem.
///
/// Whatever goes wrong, the outcome holds what was measured until then, and a verdict for every criterion.
pub fn run_test_against(
    baseline: &Baseline,
    program: &Program,
    test: &Test,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
) -> TestOutcome {
    let mut outcome = TestOutcome::new(test);
    outcome.problems = reasons_not_to_run(program, test, backend, control.commands);
    outcome.notes.extend(control.commands.skipped(test));
    outcome.notes.extend(skipped_probes(control.commands, test, backend));
    backend.begin_test(test);
    run_steps(baseline, program, test, 0, backend, control, &mut outcome);
    outcome
}

/// Runs a test, or a round of a search, from the step with this index to the end of its `finally`.
fn run_steps(
    baseline: &Baseline,
    program: &Program,
    test: &Test,
    first: usize,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
    outcome: &mut TestOutcome,
) {
    let has_begun = outcome.problems.is_empty() && !control.stopped();
    let mut judge = Judge::new(program, test, backend.ports(), baseline);
    let parts_by_step = results_of_parts(test);
    for (index, step) in test.steps.iter().enumerate().skip(first) {
        if let Step::Expect(criterion) = step {
            outcome.checks.push(judge.judge(criterion, outcome));
        } else if !outcome.problems.is_empty() {
            continue;
        } else if control.stopped() {
            outcome.problems.push(Problem::error("interrupted"));
        } else if let Err(problems) = run_step(program, test, index, &parts_by_step, backend, control, outcome) {
            outcome.problems = problems;
        }
    }
    outcome.for_baseline = judge.for_baseline(test, outcome);
    outcome.problems.extend(backend.end_test());
    // `finally` undoes what the test did to the device, so it is not run for a test that did nothing.
    if has_begun {
        for action in &test.finally {
            outcome.problems.extend(control.perform(action, backend).err());
        }
    }
}

fn run_step(
    program: &Program,
    test: &Test,
    index: usize,
    parts_by_step: &HashMap<usize, Vec<&ResultRef>>,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
    outcome: &mut TestOutcome,
) -> Result<(), Vec<Problem>> {
    match &test.steps[index] {
        Step::Trial(spec) => {
            let label = test.label_of(index);
            let mut trial = match trial_to_send(program, test, spec, backend, outcome) {
                Ok(trial) => trial,
                Err(problems) if spec.has_measured_rate() => return leave_unsent(index, spec, problems, outcome),
                Err(problems) => return Err(problems),
            };
            let parts = parts_by_step.get(&index).map_or(&[][..], Vec::as_slice);
            trial.count_parts(program, parts).map_err(|problem| vec![problem])?;
            let mut results = run_trial(&label, &trial, backend, control)?;
            results.allow_for_untested_denials(program, &trial);
            if trial.first_steps().next().is_some() && asks_for_cps(test, index) {
                results.repeated_tuples = repeated_tuples(program, test, &trial);
            }
            results.why = why::explain(program, &trial, &mut results, Effort::Full);
            let has_actions = !spec.actions.is_empty() || !spec.links.changes.is_empty();
            let in_doubt = has_actions && results.tester.has_faults();
            outcome.trials.push(TrialOutcome { step: index, name: spec.name.clone(), results });
            // An action that may not have been done would have later trials blame the device.
            if in_doubt && test.steps[index + 1..].iter().any(|step| !matches!(step, Step::Expect(_))) {
                let message = "the rest of the test was not run, since a trial with actions was invalid";
                return Err(vec![Problem::error(message).at(spec.span, "this trial")]);
            }
        }
        Step::Measure(measure) => {
            let basis = measure.at.and_then(|step| outcome.measure(step));
            let (found, problems) = procedures::run(program, test, (index, measure), basis, backend, control);
            outcome.measures.push(found);
            if !problems.is_empty() {
                return Err(problems);
            }
        }
        Step::Search(search) => search::run(program, test, (index, search), backend, control, outcome)?,
        Step::Do(action) => control.perform(action, backend).map_err(|problem| vec![problem])?,
        Step::Wait(time) => backend.wait(*time, control),
        Step::Expect(_) => {}
    }
    Ok(())
}

/// The trial, at the rates that the measures above it come to.
fn trial_to_send(
    program: &Program,
    test: &Test,
    spec: &TrialSpec,
    backend: &dyn Backend,
    outcome: &TestOutcome,
) -> Result<Trial, Vec<Problem>> {
    if !spec.has_measured_rate() {
        return Trial::new(program, backend.ports(), spec);
    }
    let no_baseline = Baseline::default();
    let mut judge = Judge::new(program, test, backend.ports(), &no_baseline);
    let mut with_rates = spec.clone();
    for (rate, written) in with_rates.rates.iter_mut().zip(&spec.rates) {
        let total = judge.quantity(&written.total, outcome);
        rate.set(total.map_err(|why| vec![Problem::error(why).at(written.span, "this rate")])?);
    }
    let trial = Trial::new(program, backend.ports(), &with_rates)?;
    let refusals = backend.refusals(&trial);
    if refusals.is_empty() { Ok(trial) } else { Err(refusals) }
}

/// Records a trial that cannot be sent at the rate that a measure gave it. Its criteria are then invalid.
fn leave_unsent(
    step: usize,
    spec: &TrialSpec,
    problems: Vec<Problem>,
    outcome: &mut TestOutcome,
) -> Result<(), Vec<Problem>> {
    let name = spec.name.as_ref().map_or_else(|| "the trial".to_owned(), |name| format!("trial {name}"));
    let rates: Vec<&str> = spec.measured_rates().map(|rate| rate.source.as_str()).collect();
    let cause = problems.first().map_or("", |problem| &problem.message);
    let why = format!("{name} was not sent at `{}`: {cause}", rates.join("` and `"));
    outcome.unsent.push(UnsentTrial { step, why });
    if spec.actions.is_empty() && spec.links.changes.is_empty() {
        return Ok(());
    }
    // Later trials may count on what this one was to do to the device.
    let message = "the rest of the test was not run, since a trial with actions was not sent";
    Err(vec![Problem::error(message).at(spec.span, "this trial")])
}

fn asks_for_cps(test: &Test, step: usize) -> bool {
    test.results().any(|result| result.step == step && result.metric == Metric::Cps)
}

/// For each flow of a trial, how many conversations begin on a tuple that is still open.
fn repeated_tuples(program: &Program, test: &Test, trial: &Trial) -> HashMap<TrafficId, u64> {
    // Unless the spec says how long an idle entry lasts, a conversation is taken to end with its last step.
    let aging = test.dut.connections.and_then(|table| table.aging).unwrap_or_default();
    let mut flows = Vec::new();
    for stream in trial.first_steps() {
        if let Some(flow) = &program.traffic(stream.traffic).flow {
            flows.push((stream, procedures::lifetime(flow, Some(aging))));
        }
    }
    let mut repeated = HashMap::new();
    for ((stream, _), repeats) in flows.iter().zip(Stream::repeated_tuples(&flows)) {
        *repeated.entry(stream.traffic).or_default() += repeats;
    }
    repeated
}

/// Everything that would stop the test, found before any of it is sent.
pub fn reasons_not_to_run(program: &Program, test: &Test, backend: &dyn Backend, commands: &Commands) -> Vec<Problem> {
    let mut problems = Vec::new();
    test.visit_with_rounds(&mut |test| {
        // The rounds of a search would mostly repeat each other's refusals.
        if problems.is_empty() {
            problems.extend(refusals(program, test, backend));
            problems.extend(command_refusals(commands, test, backend));
            problems.extend(link_refusals(test, backend));
        }
    });
    problems
}

/// The test's trials that could not be sent on this back end, and its results that could not be measured.
fn refusals(program: &Program, test: &Test, backend: &dyn Backend) -> Vec<Problem> {
    let written = test.trials().map(|(step, spec)| (step, Trial::planned(program, backend.ports(), spec)));
    let searched = test.measures().map(|(step, measure)| (step, heaviest_trial(program, measure, backend)));
    let mut problems = Vec::new();
    let mut provided_by_step = HashMap::new();
    for (step, trial) in written.chain(searched) {
        match trial {
            Ok(trial) => {
                problems.extend(backend.refusals(&trial));
                provided_by_step.insert(step, backend.provides(&trial));
            }
            Err(found) => problems.extend(found),
        }
    }
    let why_unmeasured = |step: usize, metric: Metric| provided_by_step.get(&step)?.why_unmeasured(metric);

    // A search that cannot count conversations would find that none was lost.
    for (step, measure) in test.measures() {
        if measure.procedure.is_of_flows()
            && let Some(why) = why_unmeasured(step, Metric::Completed)
        {
            let message = format!("`{}` cannot be run: {why}", measure.procedure.name());
            problems.push(Problem::error(message).at(measure.span, "here"));
        }
    }
    for result in test.results() {
        if matches!(result.subject, Subject::Listen(_)) && !backend.listens() {
            let message = format!("`{}` cannot be measured: {NO_LISTENING}", result.text);
            problems.push(Problem::error(message).at(result.span, "here"));
        } else if let Some(why) = provided_by_step.get(&result.step).and_then(|it| it.why_lacking(&result.needs())) {
            let message = format!("`{}` cannot be measured: {why}", result.text);
            problems.push(Problem::error(message).at(result.span, "here"));
        }
    }
    problems
}

/// The test's `link` statements, if this back end cannot carry them out.
fn link_refusals(test: &Test, backend: &dyn Backend) -> Vec<Problem> {
    if backend.changes_links() {
        return Vec::new();
    }
    let changes = test.trials().flat_map(|(_, trial)| &trial.links.changes);
    let refusal = |change: &PlannedLinkChange| {
        Problem::error(format!("the `{}` driver cannot carry out `link … {}`", backend.name(), change.state()))
            .at(change.span, "here")
            .help("use the `linux`, `xdp` or `dpdk` driver, or have an action change the device's port")
    };
    changes.map(refusal).collect()
}

/// The trial of a measure that asks the most of the back end.
fn heaviest_trial(program: &Program, measure: &Measure, backend: &dyn Backend) -> Result<Trial, Vec<Problem>> {
    let traffic = MeasureTraffic::new(program, backend.ports(), measure)?;
    traffic.tagged_trial(&traffic.first_rates())
}

/// The test's actions and probes that could not be run on this back end.
fn command_refusals(commands: &Commands, test: &Test, backend: &dyn Backend) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !commands.skip_actions {
        for action in test.own_actions().filter(|action| !backend.has_action(test, action)) {
            problems.extend(commands.bindings.action(action).err());
        }
    }
    if !commands.skip_actions && !backend.runs_commands() {
        for timed in test.trials().flat_map(|(_, trial)| &trial.actions) {
            problems.push(
                Problem::error(format!("the {} cannot run `{}` during a trial", backend.name(), timed.action.name))
                    .at(timed.action.span, "this needs real time")
                    .help("use a lab file with ports, or run with `--skip-actions`"),
            );
        }
    }
    for watch in test.trials().flat_map(|(_, trial)| &trial.watches) {
        if backend.has_probe(&watch.probe) {
            continue;
        }
        if backend.runs_commands() {
            problems.extend(commands.bindings.probe(watch).err());
        } else if !commands.skip_actions {
            problems.push(
                Problem::error(format!("the {} has no probe `{}`", backend.name(), watch.probe))
                    .at(watch.span, "here")
                    .help("use a lab file that has ports, and a command for it under [probes], or run with `--skip-actions`"),
            );
        }
    }
    problems
}

/// What a report must say if `--skip-actions` leaves out probes that this back end cannot read.
fn skipped_probes(commands: &Commands, test: &Test, backend: &dyn Backend) -> Option<String> {
    if !commands.skip_actions || backend.runs_commands() {
        return None;
    }
    let mut skipped = BTreeSet::new();
    test.visit_with_rounds(&mut |test| {
        let watched = test.trials().flat_map(|(_, trial)| &trial.watches).map(|watch| watch.probe.clone());
        skipped.extend(watched.filter(|probe| !backend.has_probe(probe)));
    });
    if skipped.is_empty() {
        return None;
    }
    let names = Vec::from_iter(skipped).join(", ");
    Some(format!("these probes were skipped (--skip-actions), so criteria on them are invalid: {names}"))
}
