//! Reads the results of a `listen`, with how far the frames in doubt and those unseen could move them.

use trafspec_ir::program::{ListenQuery, Metric, PortId, ResultRef};
use trafspec_ir::units::{Exact, Nanos, Quantity};

use super::estimate::{Estimate, Strays};
use super::observations::Observation;
use crate::procedures::UNBOUNDED;
use crate::results::{Heard, ListenResults, TrialResults};

const MORE_VALUES: &str = "more different values came than are kept; narrow the `match`, or send for less long";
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
    let unseen = results.why_arrivals_may_be_unseen(&ports);
    let unseen = unseen.as_deref();
    match result.metric {
        Metric::FirstArrival => observe_time(true, &heard, unseen, results.tester.longest_poll_gap),
        Metric::LastArrival => observe_time(false, &heard, unseen, results.tester.longest_poll_gap),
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
    if heard.damaged.frames > 0 {
        let if_counted = Quantity { value: measured.value + damaged.value, ..measured };
        estimate.strays = Some(Strays {
            if_counted,
            if_nothing_arrived: Quantity { value: Exact::ZERO, ..measured },
            range: [measured, if_counted],
            forbids_extras: true,
            is_loss: false,
            why: format!("{} more frames matched, which were cut or had a wrong checksum", heard.damaged.frames),
        });
    }
    Observation::Known(Box::new(estimate))
}

fn observe_distinct(heard: &Heard, unseen: Option<&str>) -> Observation {
    let unseen = unseen.or(heard.has_more_values.then_some(MORE_VALUES));
    let estimate = at_least(Quantity::number(heard.values.len()), heard.in_doubt.frames.into(), heard, unseen);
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

/// The first arrival, or else the last. `poll_gap` is set if the frames had no timestamps.
fn observe_time(is_first: bool, heard: &Heard, unseen: Option<&str>, poll_gap: Option<Nanos>) -> Observation {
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
    if let Some(gap) = poll_gap {
        estimate.widen((estimate.least().value - gap.time().0).max(Exact::ZERO), time.0, POLLED);
    }
    Observation::Known(Box::new(estimate))
}
