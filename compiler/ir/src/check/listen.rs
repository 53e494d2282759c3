//! Checks of `listen`s, and of the criteria on them.

use std::collections::BTreeSet;

use trafspec_wire::signature::{Stamp, TrialTag};

use crate::frames::FrameBuilder;
use crate::limits;
use crate::matching::PatternMatcher;
use crate::program::{Listen, ListenId, ListenQuery, Metric, Pattern, Program, ResultRef, Selectors, TrialSpec};
use crate::source::Problem;
use crate::trial::Trial;
use crate::validate::damaged;

fn can_match_arrivals(pattern: &Pattern) -> bool {
    pattern.is_well_formed() && pattern.starts_with_standard_header()
}

pub(super) fn check_listen(program: &Program, listen: &Listen) -> Option<Problem> {
    if listen.on.is_empty() {
        let problem = Problem::error(format!("`{}` listens on no port", listen.name)).at(listen.span, "here");
        return Some(problem.help("give `on` a port, or a list of them"));
    }
    let has_ports =
        listen.on.is_sorted_by(|one, next| one < next) && listen.on.iter().all(|port| port.0 < program.ports.len());
    if !has_ports || !can_match_arrivals(&listen.pattern) {
        return Some(damaged("a `listen` has a wrong port or pattern"));
    }
    None
}

pub(super) fn check_queries(program: &Program, trial: &TrialSpec) -> Option<Problem> {
    if trial.listens.len() > limits::LISTEN_QUERIES {
        let message = format!("the `listen`s of a trial can keep at most {} counts", limits::LISTEN_QUERIES);
        let problem = Problem::error(message).at(trial.span, format!("this one needs {}", trial.listens.len()));
        return Some(problem.help("use one pattern with a list of values, and `distinct` to count them"));
    }
    let is_sound = |query: &ListenQuery| {
        query.listen.0 < program.listens.len()
            && query.arrived.iter().all(can_match_arrivals)
            && query.distinct.iter().all(|field| field.field_type().is_some())
    };
    if !trial.listens.iter().all(is_sound) {
        return Some(damaged("a trial asks something of a `listen` that it cannot give"));
    }
    None
}

/// A `listen` never counts a stream's own frames, so one that looks for those hears nothing on any device.
pub(super) fn check_own_frames(program: &Program, spec: &TrialSpec, trial: &Trial) -> Option<Problem> {
    let asked: BTreeSet<usize> = spec.listens.iter().map(|query| query.listen.0).collect();
    let mut listens = Vec::new();
    for listen in asked.into_iter().filter_map(|id| program.listens.get(id)) {
        // A pattern that sets no field is meant for all else of its kind.
        if listen.pattern.headers.iter().any(|header| !header.fields.is_empty()) {
            listens.push((listen, PatternMatcher::new(&listen.pattern)));
        }
    }
    if listens.is_empty() {
        return None;
    }
    let tag = TrialTag::default();
    for (id, stream) in trial.numbered().filter(|(_, stream)| stream.replay.is_none() && stream.answer.is_none()) {
        let frame = FrameBuilder::in_trial(id, stream, tag).frame(0, Stamp::new(tag, 0));
        for (listen, pattern) in &listens {
            if listen.on != [stream.from] && pattern.matches(&frame) {
                let message =
                    format!("`{}` matches `{}`, but never counts a stream's frames", listen.name, stream.name);
                let problem = Problem::warning(message).at(listen.span, "this hears only the device's own");
                return Some(problem.help("to judge the stream's, use its `misdirected` or `.arrived(…).received`"));
            }
        }
    }
    None
}

pub(super) fn check_result(program: &Program, id: ListenId, trial: &TrialSpec, result: &ResultRef) -> Option<Problem> {
    let query = ListenQuery::of(result)?;
    let is_counted = trial.listens.len() > limits::LISTEN_QUERIES || trial.listens.contains(&query);
    let of_arrivals =
        Selectors { arrived: query.arrived.clone(), distinct: query.distinct.clone(), ..Selectors::default() };
    let has_its_selectors =
        result.selectors == of_arrivals && (result.metric == Metric::Distinct) != query.distinct.is_empty();
    let listen = match program.listens.get(id.0) {
        Some(listen) if is_counted && has_its_selectors && Metric::OF_LISTENS.contains(&result.metric) => listen,
        _ => return Some(damaged("a criterion reads a result that no `listen` of its trial has")),
    };
    let refuse = |why: String, help: &str| {
        Some(Problem::error(format!("`{}` cannot be measured", result.text)).at(result.span, why).help(help))
    };
    if let Some(port) = result.at.filter(|port| !listen.on.contains(port)) {
        let why = format!("`{}` does not listen on `{}`", listen.name, program.ports[port.0].name);
        return refuse(why, "add the port to its `on`");
    }
    if let Some(field) = query.distinct.iter().find(|field| field.header.protocol().is_none()) {
        let why = format!("nothing in a frame of the device's own shows where `{field}` is");
        return refuse(why, "count each value with `.arrived(…).received`");
    }
    None
}
