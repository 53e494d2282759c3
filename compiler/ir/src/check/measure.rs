//! Checks of a `measure`, and of criteria on it.

use std::collections::HashSet;
use std::sync::Arc;

use crate::limits;
use crate::program::{Figure, Measure, Metric, Port, Preparation, Procedure, Program, ResultRef, Step, Subject, Test};
use crate::source::Problem;
use crate::trial::MeasureTraffic;
use crate::units::{Exact, Quantity, Time, Unit};
use crate::validate::damaged;

/// `step` is the measure's own index in the test.
pub(super) fn check(
    program: &Program,
    ports: &Arc<[Port]>,
    test: &Test,
    step: usize,
    measure: &Measure,
) -> Vec<Problem> {
    let learning =
        measure.before.iter().filter_map(|before| if let Preparation::Send(id) = before { Some(id) } else { None });
    let tagged = if let Procedure::Latency { tagged, .. } = &measure.procedure { &tagged[..] } else { &[] };
    if measure
        .traffic
        .iter()
        .chain(&measure.background)
        .chain(learning)
        .chain(tagged)
        .any(|id| id.0 >= program.traffic.len())
    {
        return vec![damaged("a measure uses traffic that does not exist")];
    }
    let refuse = |message: &str| vec![Problem::error(message).at(measure.span, "in this measure")];
    if let Procedure::MlrSearch(goals) = &measure.procedure
        && let Some(mistake) = super::mlrsearch::mistake(goals, measure)
    {
        return refuse(mistake);
    }
    let of_flows = measure.procedure.is_of_flows();
    let is_share = |share: Exact| share.is_positive() && share <= Exact::ONE;
    let is_time = |time: Time| !time.0.is_negative() && time <= limits::TRIAL_TIME;
    let searched = |at: usize| match test.steps[..step].get(at) {
        Some(Step::Measure(earlier)) => {
            matches!(earlier.procedure, Procedure::Throughput { .. } | Procedure::ClassThroughput { .. })
                && earlier.traffic == measure.traffic
        }
        _ => false,
    };
    let measured: HashSet<_> = measure.traffic.iter().collect();
    let mut replays = measure.traffic.iter().chain(tagged).flat_map(|&id| &program.traffic(id).replay);
    match measure.procedure {
        _ if measure.traffic.is_empty() => refuse("there is no traffic to measure"),
        _ if measure.traffic.iter().chain(tagged).any(|&id| program.traffic(id).flow.is_some() != of_flows) => {
            refuse(if of_flows {
                "this procedure measures flows, not streams"
            } else {
                "this procedure measures streams; a flow can only be its `background`"
            })
        }
        _ if measure.traffic.iter().chain(tagged).any(|&id| program.traffic(id).to.value.ports().is_empty()) => {
            refuse("frames with `to = none` are never lost, so any device would pass; send them as `background`")
        }
        _ if replays.any(|replay| replay.split.is_some() || measure.size.is_some()) => {
            refuse("a replay that is measured can be neither split nor given a `size`")
        }
        Procedure::ConnectionCapacity if measure.traffic.len() > 1 => refuse("`connection_capacity` takes one flow"),
        _ if measure.at.is_some_and(|at| !searched(at)) => {
            refuse("`at` must be an earlier `throughput` or `class_throughput` of the same traffic")
        }
        _ if measure.background.iter().any(|id| measured.contains(id)) => {
            refuse("the same traffic cannot be both measured and `background`")
        }
        _ if !is_share(measure.resolution()) || measure.resolution() < Exact::ratio(1, 1_000_000_000) => {
            refuse("`resolution` must be between 0.0000001% and 100%")
        }
        _ if ![measure.duration(), measure.rest(), measure.warmup].into_iter().all(is_time) => {
            refuse("`duration`, `rest` and `warmup` must be between 0s and 30 days")
        }
        Procedure::Throughput { loss } | Procedure::ClassThroughput { loss } | Procedure::ConnectionRate { loss }
            if !is_share(Exact::ONE - loss) =>
        {
            refuse("`loss` must be at least 0% and less than 100%")
        }
        Procedure::FrameLoss { step } if !is_share(step) || step < Exact::ratio(1, 1000) => {
            refuse("`step` must be between 0.1% and 100%")
        }
        Procedure::Latency { trials, .. } | Procedure::BackToBack { trials } if !(1..=10_000).contains(&trials) => {
            refuse("`trials` must be between 1 and 10,000")
        }
        Procedure::Latency { .. } if tagged.len() > 1 && tagged.len() != measure.traffic.len() => {
            refuse("`tagged` takes one stream, or one for each that is measured")
        }
        Procedure::Latency { .. }
            if tagged.iter().any(|id| measured.contains(id) || measure.background.contains(id)) =>
        {
            refuse("`tagged` must be a stream of its own; without it, a frame of each measured stream is tagged")
        }
        _ => MeasureTraffic::sharing(program, ports.clone(), measure)
            .and_then(|traffic| traffic.check())
            .err()
            .unwrap_or_default(),
    }
}

pub(super) fn check_result(program: &Program, measure: &Measure, result: &ResultRef) -> Option<Problem> {
    let refuse = |why: String, help: &str| {
        Some(Problem::error(format!("`{}` cannot be measured", result.text)).at(result.span, why).help(help))
    };
    let name = &measure.name;
    let candidates = match &result.subject {
        Subject::Traffic(ids) => &ids[..],
        Subject::All => &measure.traffic[..],
        _ => &[],
    };
    let members = || candidates.iter().filter(|id| measure.traffic.contains(id));
    match (&measure.procedure, result.load) {
        _ if members().next().is_none() || result.at.is_some() => {
            refuse(format!("`{name}` does not measure this"), "ask for the whole, or for one of its streams")
        }
        (procedure, _) if !procedure.results().contains(&result.metric) => {
            refuse(format!("`{}` has no such result", procedure.name()), "see the table of procedures in the manual")
        }
        (procedure, load) if procedure.has_steps() != load.is_some() => refuse(
            "only `frame_loss` and `mlrsearch` have steps, and they always do".to_owned(),
            "write the step as in `f[90%].loss`",
        ),
        (Procedure::MlrSearch(goals), Some(loss)) if !goals.losses.contains(&loss) => {
            let loss = Quantity::new(loss, Unit::Ratio);
            refuse(format!("`{name}` does not search for a loss of {loss}"), "add that ratio to its `loss`")
        }
        (Procedure::FrameLoss { step }, Some(load))
            if !load.is_positive() || ((Exact::ONE - load) / *step).to_whole::<u32>().is_none() =>
        {
            let why = format!(
                "the steps go down from 100% by {}, so this one is never run",
                Quantity::new(*step, Unit::Ratio)
            );
            Some(Problem::warning(format!("`{}` will be invalid", result.text)).at(result.span, why))
        }
        _ if matches!(result.metric, Metric::Figure(Figure::BufferFrames | Figure::BufferTime))
            && measure.at.is_none() =>
        {
            refuse(
                "the correction of RFC 9004 needs the throughput".to_owned(),
                "measure it first, and pass it as `at`",
            )
        }
        _ if result.metric == Metric::Altered
            && members().all(|id| program.traffic.get(id.0).is_none_or(|t| t.arrives.is_none())) =>
        {
            refuse("there is no `arrives` to compare with".to_owned(), "say in `arrives` what the device must deliver")
        }
        _ => None,
    }
}
