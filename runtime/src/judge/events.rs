//! Reads the times of actions and link changes.

use trafspec_ir::program::{Figure, Metric, PortId};

use super::estimate::Estimate;
use super::observations::Observation;
use crate::results::Events;

pub(super) fn observe_action(name: &str, metric: Metric, events: &Events) -> Observation {
    let Some(run) = events.actions.iter().find(|run| run.name == name) else {
        return Observation::Unmeasured(
            "the action was skipped or not observed; only `run` on a lab with ports times it".to_owned(),
        );
    };
    let time = if metric == Metric::Figure(Figure::Start) { run.start } else { run.end };
    Observation::Known(Box::new(Estimate::exact(time.into())))
}

pub(super) fn observe_link(port: PortId, metric: Metric, events: &Events) -> Observation {
    let Some(link) = events.link(port) else {
        return Observation::Unmeasured(
            "the link was not watched; only the simulator and the drivers of this host do that".to_owned(),
        );
    };
    let up = metric == Metric::Figure(Figure::Up);
    let state = metric.name();
    let changes: Vec<_> = link.changes.iter().filter(|change| change.up == up).collect();
    let change = match changes[..] {
        [only] => only,
        [] => return Observation::Unmeasured(format!("the link was not seen to go {state} in this trial")),
        _ => return Observation::Unmeasured(format!("the link went {state} {} times in this trial", changes.len())),
    };
    let mut estimate = Estimate::exact(change.at.into());
    if change.earliest < change.latest {
        let why = format!(
            "the link changed between {} and {}, which is too coarse for this bound",
            change.earliest, change.latest
        );
        estimate.widen(change.earliest.0, change.latest.0, &why);
    }
    Observation::Known(Box::new(estimate))
}
