//! The rules for a `search`, whose rounds are each checked as a test.

use std::rc::Rc;
use std::sync::Arc;

use super::criteria::Sent;
use crate::limits;
use crate::program::{Figure, Metric, Port, Program, ResultRef, Search, Step, Subject, Test, TrafficId};
use crate::source::{Problem, Span};
use crate::validate::damaged;

/// `above` has an entry for each step above the search.
pub(super) fn check(
    program: &Program,
    ports: &Arc<[Port]>,
    test: &Test,
    search: &Search,
    above: &[Option<Rc<Sent>>],
) -> Vec<Problem> {
    if !(1..=limits::SEARCH_VALUES).contains(&search.rounds.len()) {
        return vec![damaged("a search has no values, or too many")];
    }
    let mut problems: Vec<Problem> = Vec::new();
    for round in &search.rounds {
        let mut found = Vec::new();
        if !round.steps.iter().any(|step| matches!(step, Step::Expect(_))) {
            let problem = Problem::error(format!("the block of the search `{}` has no criterion", search.name));
            let help = "add an `expect`, so that the search can tell which values the device can take";
            found.push(problem.at(search.span, "every value would pass").help(help));
        }
        let as_test = test.round((above.len(), search), round);
        if let Some(result) = as_test.baseline_results().next() {
            let problem = Problem::error("the block of a search cannot use `baseline`");
            let help = format!("compare what it finds, as in `expect {0} >= baseline({0})`", search.name);
            found.push(problem.at(result.span, "the earlier run may not have tried this value").help(help));
        }
        program.check_steps(&as_test, Some(above), ports, &mut None, &mut found);

        // Later values would mostly repeat what is wrong with this one.
        let has_error = found.iter().any(Problem::is_error);
        for problem in found {
            if problem.is_error() || problems.iter().all(|known| place(known) != place(&problem)) {
                problems.push(problem.at(search.span, format!("when this is {}", round.label)));
            }
        }
        if has_error {
            break;
        }
    }
    problems
}

/// The traffic of each trial and measure of each round.
pub(super) fn traffic_sent(search: &Search) -> impl Iterator<Item = &TrafficId> {
    search.rounds.iter().flat_map(|round| &round.steps).flat_map(|step| match step {
        Step::Trial(trial) => trial.sends.iter().map(|send| &send.traffic).collect(),
        Step::Measure(measure) => measure.traffic.iter().chain(&measure.background).collect(),
        Step::Search(inner) => traffic_sent(inner).collect(),
        Step::Expect(_) | Step::Do(_) | Step::Wait(_) => Vec::new(),
    })
}

fn place(problem: &Problem) -> Option<Span> {
    problem.labels.first().map(|(span, _)| *span)
}

pub(super) fn check_result(search: &Search, result: &ResultRef) -> Option<Problem> {
    if search.rounds.first().is_some_and(|round| round.value.is_none()) {
        let problem = Problem::error(format!("`{}` cannot be compared after its search", search.name));
        let problem = problem.at(result.span, "its values are not numbers of one unit");
        return Some(problem.help("search among positions instead, as in `search i in 0..3`, and use `list[i]`"));
    }
    let is_value = result.metric == Metric::Figure(Figure::Found) && result.subject == Subject::All;
    (!is_value || result.is_of_part()).then(|| damaged("a criterion reads something of a search other than its value"))
}
