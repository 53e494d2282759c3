//! Runs the rounds of a `search`, by bisection.

use std::time::Instant;

use trafspec_ir::program::{Program, Search, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;

use super::run_steps;
use crate::backend::{Backend, Control, Observer, Progress};
use crate::evidence::Evidence;
use crate::judge::{Baseline, RoundOutcome, SearchEnd, SearchOutcome, TestOutcome, Verdict};
use crate::procedures::ATTEMPTS;

/// Adds what the search found to the test's outcome. The error is what keeps the test from going on.
pub(super) fn run(
    program: &Program,
    test: &Test,
    (step, search): (usize, &Search),
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
    outcome: &mut TestOutcome,
) -> Result<(), Vec<Problem>> {
    let mut rounds: Vec<RoundOutcome> = Vec::new();
    let mut problems = Vec::new();
    // Every value before this range is taken to pass, and every value after it to fail.
    let mut untried = 0..search.rounds.len();
    let mut attempts = 0;
    let end = loop {
        if untried.is_empty() {
            break untried.start.checked_sub(1).map_or(SearchEnd::NonePassed, SearchEnd::Found);
        }
        let position = untried.start + untried.len() / 2;
        let mut observer = InSearch {
            outer: control.observer,
            label: format!("{}.{}", test.name, search.name),
            done: rounds.len() as u32,
            expected: rounds.len() as u32 + untried.len().ilog2() + 1,
        };
        let mut control = Control { observer: &mut observer, ..*control };
        let round = run_round(program, test, (step, search), position, backend, &mut control, outcome);

        problems.clone_from(&round.outcome.problems);
        let verdict = round.verdict;
        let reason = round.reason.clone().unwrap_or_default();
        rounds.push(round);
        attempts = if verdict == Verdict::Invalid { attempts + 1 } else { 0 };
        let label = &search.rounds[position].label;
        match verdict {
            _ if !problems.is_empty() => break SearchEnd::Invalid(format!("the round at {label} was not finished")),
            Verdict::Invalid if attempts == ATTEMPTS => {
                break SearchEnd::Invalid(format!("the round at {label} was invalid {ATTEMPTS} times: {reason}"));
            }
            Verdict::Invalid => {}
            Verdict::Pass => untried.start = position + 1,
            Verdict::Fail | Verdict::Measured => untried.end = position,
        }
    };
    control.observer.procedure_ended();
    let values = search.rounds.iter().map(|round| (round.label.clone(), round.value)).collect();
    outcome.searches.push(SearchOutcome { step, name: search.name.clone(), values, rounds, end });
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// `above` holds the results of the steps above the search.
fn run_round(
    program: &Program,
    test: &Test,
    (step, search): (usize, &Search),
    position: usize,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
    above: &mut TestOutcome,
) -> RoundOutcome {
    let started = Instant::now();
    let round = &search.rounds[position];
    let as_test = test.round((step, search), round);
    let mut outcome = TestOutcome::new(&as_test);
    // The device keeps its state from round to round, unless each round models a device of its own.
    if round.dut.is_some() {
        backend.begin_test(&as_test);
    }
    above.hand_over_steps_before(step, &mut outcome);
    run_steps(&Baseline::default(), program, &as_test, step, backend, control, &mut outcome);
    outcome.hand_over_steps_before(step, above);
    if round.dut.is_some() {
        backend.begin_test(test);
    }
    RoundOutcome::new(position, outcome, started.elapsed())
}

/// Shows a whole search to an observer as one procedure, whatever measures and searches its block holds.
struct InSearch<'a> {
    outer: &'a mut dyn Observer,
    label: String,
    done: u32,
    expected: u32,
}

impl Observer for InSearch<'_> {
    fn trial_started(&mut self, label: &str, trial: &Trial) {
        self.outer.procedure_progress(&self.label, self.done, self.expected);
        self.outer.trial_started(label, trial);
    }

    fn progress(&mut self, progress: &Progress) {
        self.outer.progress(progress);
    }

    fn capture_limit(&self) -> Option<usize> {
        self.outer.capture_limit()
    }

    fn captured(&mut self, evidence: Evidence) {
        self.outer.captured(evidence);
    }

    fn trial_ended(&mut self) {
        self.outer.trial_ended();
    }
}
