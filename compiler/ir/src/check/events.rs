//! Checks of `allow` and `link`, and of criteria on the times of actions and link changes.

use std::collections::BTreeMap;

use crate::program::{Figure, Metric, PlannedLinkChange, PortId, Program, ResultRef, Step, Subject, TrialSpec};
use crate::source::{Problem, Span};
use crate::trial::Trial;
use crate::validate::damaged;

/// Follows the links that the tester takes down through a test, since one may stay down from trial to trial.
pub(super) fn check_links(program: &Program, steps: &[Step]) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut taken_down: BTreeMap<PortId, Span> = BTreeMap::new();
    for step in steps {
        let (span, may_be_down) = match step {
            Step::Trial(trial) => (trial.span, trial.links.ports()),
            Step::Measure(measure) => (measure.span, Default::default()),
            Step::Search(search) => (search.span, Default::default()),
            _ => continue,
        };
        if may_be_down.iter().any(|port| port.0 >= program.ports.len()) {
            return vec![damaged("a trial names the link of a port that does not exist")];
        }
        if let Some((port, &since)) = taken_down.iter().find(|(port, _)| !may_be_down.contains(port)) {
            let name = &program.ports[port.0].name;
            let problem = Problem::error(format!("the link of port `{name}` is still down here"))
                .at(span, "this needs every link")
                .at(since, "taken down here");
            problems.push(problem.help(format!(
                "bring it back first with `link {name} up after T`, or give a trial `allow {name} down`"
            )));
        }
        let Step::Trial(trial) = step else { continue };
        if !trial.links.changes.is_sorted_by_key(|change| change.after) {
            return vec![damaged("the link changes of a trial are not in order of time")];
        }
        for change in &trial.links.changes {
            problems.extend(follow(&program.ports[change.port.0].name, change, &mut taken_down));
        }
    }
    problems
}

fn follow(name: &str, change: &PlannedLinkChange, taken_down: &mut BTreeMap<PortId, Span>) -> Option<Problem> {
    if change.up {
        return taken_down.remove(&change.port).is_none().then(|| {
            Problem::error(format!("the tester has not taken the link of port `{name}` down"))
                .at(change.span, "so it cannot bring it up")
                .help(format!(
                    "write `link {name} down after T` first; if the device takes it down, `allow {name} down`"
                ))
        });
    }
    let first = taken_down.insert(change.port, change.span)?;
    let problem = Problem::error(format!("the link of port `{name}` is already down")).at(change.span, "here");
    Some(problem.at(first, "taken down here").help(format!("put `link {name} up after T` between the two")))
}

/// A link that goes down when no frame can meet it would pass any device.
pub(super) fn check_link_times(spec: &TrialSpec, trial: &Trial) -> Vec<Problem> {
    let mut problems = Vec::new();
    if spec.links.changes.is_empty() {
        return problems;
    }
    let end = trial.end();
    for change in &spec.links.changes {
        let (last, what) = if change.up { (end + spec.settle, "trial") } else { (end, "traffic") };
        if change.after.0.is_negative() || change.after >= last {
            let problem = Problem::error(format!("this link would not go {} during the {what}", change.state()))
                .at(change.span, format!("the {what} runs from 0s to {last}"));
            problems.push(problem.help("change the link sooner, or send for longer"));
        }
    }
    problems
}

/// An action after the traffic may well collect something. But if none comes sooner, a `for` has probably been cut short.
pub(super) fn check_action_times(spec: &TrialSpec, trial: &Trial) -> Option<Problem> {
    let first = spec.actions.iter().min_by_key(|timed| timed.after)?;
    let end = trial.end();
    if first.after < end || trial.streams.is_empty() || !spec.links.changes.is_empty() {
        return None;
    }
    let problem = Problem::warning(format!("no frame will meet the action `{}`", first.action.name));
    let problem = problem.at(first.action.span, format!("it is due at {}, and the traffic ends at {end}", first.after));
    Some(problem.help("run it sooner, or send for longer; to run it after the trial, leave out `after`"))
}

/// The time of an action or of a link change must name one event of its trial.
pub(super) fn check_result(program: &Program, trial: &TrialSpec, result: &ResultRef) -> Option<Problem> {
    let refuse = |why: &str, help: String| {
        Some(Problem::error(format!("`{}` cannot be measured", result.text)).at(result.span, why).help(help))
    };
    match &result.subject {
        Subject::Action(name) if Metric::OF_ACTIONS.contains(&result.metric) => {
            let uses: Vec<_> = trial.actions.iter().filter(|timed| timed.action.name == *name).collect();
            match uses[..] {
                [] => refuse("this trial does not run it", format!("add `do {name} after 1s` to the trial")),
                [only] if only.every.is_none() => None,
                _ => refuse(
                    "it can run more than once in this trial",
                    "run it once, or bind the same command to a second name".to_owned(),
                ),
            }
        }
        Subject::Link(port) if Metric::OF_LINKS.contains(&result.metric) && port.0 < program.ports.len() => {
            let name = &program.ports[port.0].name;
            let up = result.metric == Metric::Figure(Figure::Up);
            let is_allowed = trial.links.allowed.iter().any(|allowed| allowed.port == *port);
            match trial.links.changes.iter().filter(|change| change.port == *port && change.up == up).count() {
                0 if !is_allowed => refuse(
                    "nothing in this trial makes that change, or allows it",
                    format!("add `allow {name} down`, or `link {name} {} after 1s`", result.metric.name()),
                ),
                0 | 1 => None,
                _ => {
                    refuse("it happens more than once in this trial", "give each change a trial of its own".to_owned())
                }
            }
        }
        _ => Some(damaged("a criterion reads a time that no action or link has")),
    }
}
