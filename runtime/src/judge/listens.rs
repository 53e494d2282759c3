//! Reads the results of a `listen`, with how far the frames in doubt and those unseen could move them.

use trafspec_ir::program::{ListenQuery, Metric, PortId, ResultRef};
use trafspec_ir::units::{Exact, Quantity};

use super::estimate::{Estimate, Strays};
use super::margins::why_event_was_missed;
use super::observations::Observation;
use super::part_observations::{allow_for_tester_delay, strays};
use crate::procedures::UNBOUNDED;
use crate::results::{Heard, ListenResults, TrialResults};

const MORE_VALUES: &str = "more different values came than are kept; narrow the `match`, or send for less long";
const BETWEEN_SENDS: &str = "frames may have come while nothing was sent, so the rate depends on whether that time counts; \
                             send without pauses, lower `settle`, or set a limit on `received`";
const POLLED: &str = "the port is polled, so a frame may have come a little before the time that it was given";

pub(super) fn observe_listen(result: &ResultRef, results: &TrialResults) -> Observation {
    let query = ListenQuery::of(result);
    let Some(listen) = results.listens.iter().find(|listen| Some(&listen.query) == query.as_ref()) else {
        return Observation::Unmeasured("the trial did not listen for it".to_owned());
    };
    let heard = listen.heard(result.at);
    if let Some(why) = heard.unmeasured {
        return Observation::Unmeasured(why.to_owned());
    }
    let ports: Vec<PortId> = result.at.map_or_else(|| listen.by_port.keys().copied().collect(), |port| vec![port]);
    let mut unseen = results.why_arrivals_may_be_unseen(&ports);
    if results.frames_late_for_event(result).is_some() {
        unseen.get_or_insert_with(|| why_event_was_missed(results));
    }
    if let Some(action) = &results.events.outlasting_action {
        unseen.get_or_insert(format!("the action `{action}` was still running when the trial ended; raise `settle`"));
    }
    let unseen = unseen.as_deref();
    match result.metric {
        Metric::FirstArrival => observe_time(true, &heard, unseen, results),
        Metric::LastArrival => observe_time(false, &heard, unseen, results),
        Metric::Distinct => observe_distinct(&heard, unseen),
        metric => observe_amount(metric, listen, &heard, unseen),
    }
}

/// `received` or a rate. Here and below, `unseen` says why more frames may have come than the tester saw.
fn observe_amount(metric: Metric, listen: &ListenResults, heard: &Heard, unseen: Option<&str>) -> Observation {
    let amounts = [&heard.received, &heard.damaged, &heard.in_doubt].map(|frames| listen.amount(metric, frames));
    let [Some(measured), Some(damaged), Some(in_doubt)] = amounts else {
        return Observation::Unmeasured("the trial's traffic took no time".to_owned());
    };
    let mut estimate = at_least(measured, in_doubt.value, heard, unseen);
    estimate.strays = damaged_strays(measured, measured.value + damaged.value, heard);
    // Frames such as hellos also come while nothing is sent, and must not make up a rate that the device never had.
    if metric != Metric::Received {
        let least = match heard.untimed {
            None => listen.amount(metric, &heard.during_traffic).map_or(Exact::ZERO, |rate| rate.value),
            Some(_) => measured.value * (listen.window.0 / listen.span.0),
        };
        if least < measured.value {
            estimate.widen(least, measured.value, BETWEEN_SENDS);
        }
    }
    Observation::Known(Box::new(estimate))
}

/// What a result would be if the damaged frames counted too, if that differs.
fn damaged_strays(measured: Quantity, if_counted: Exact, heard: &Heard) -> Option<Strays> {
    let why = format!("{} more frames matched, which were cut or had a wrong checksum", heard.damaged.frames);
    strays(measured, if_counted, Some(why))
}

fn observe_distinct(heard: &Heard, unseen: Option<&str>) -> Observation {
    let unseen = unseen.or(heard.has_more_values.then_some(MORE_VALUES));
    let measured = Quantity::number(heard.values.len());
    let mut estimate = at_least(measured, heard.in_doubt.frames.into(), heard, unseen);
    estimate.strays = damaged_strays(measured, heard.values.union(&heard.damaged_values).count().into(), heard);
    Observation::Known(Box::new(estimate))
}

/// A result that can only rise with more frames. Those in doubt would add at most `in_doubt` to it.
fn at_least(measured: Quantity, in_doubt: Exact, heard: &Heard, unseen: Option<&str>) -> Estimate {
    let mut estimate = Estimate::exact(measured);
    estimate.is_of_no_arrivals = heard.received.frames == 0;
    if let Some(why) = unseen {
        estimate.widen(measured.value, UNBOUNDED, why);
    }
    if let Some(why) = heard.doubt {
        estimate.widen(measured.value, measured.value + in_doubt, why);
    }
    estimate
}

/// The first arrival, or else the last.
fn observe_time(is_first: bool, heard: &Heard, unseen: Option<&str>, results: &TrialResults) -> Observation {
    if let Some(why) = heard.untimed {
        return Observation::Unmeasured(why.to_owned());
    }
    let Some((first, last)) = heard.received.times else {
        return match unseen.or(heard.doubt) {
            Some(why) => Observation::Unmeasured(why.to_owned()),
            None => Observation::NothingArrived("no sound frame matched".to_owned()),
        };
    };
    let time = if is_first { first.time() } else { last.time() };
    let mut estimate = Estimate::exact(time.into());
    let mut reach = |earliest: Exact, latest: Exact, why| {
        if is_first { estimate.widen(earliest, time.0, why) } else { estimate.widen(time.0, latest, why) }
    };
    if let Some(why) = unseen {
        reach(Exact::ZERO, UNBOUNDED, why);
    }
    if let (Some(why), Some((earliest, latest))) = (heard.doubt, heard.in_doubt.times) {
        reach(earliest.time().0, latest.time().0, why);
    }
    if let Some((earliest, latest)) = heard.damaged.times {
        let if_counted = if is_first { first.min(earliest) } else { last.max(latest) };
        estimate.strays = damaged_strays(estimate.measured, if_counted.time().0, heard);
    }
    allow_for_tester_delay(&mut estimate, None, results);
    if let Some(gap) = results.tester.longest_poll_gap {
        estimate.widen((estimate.least().value - gap.time().0).max(Exact::ZERO), time.0, POLLED);
    }
    Observation::Known(Box::new(estimate))
}
