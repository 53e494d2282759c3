//! How a measure differs from its standard, which a report must say.

use trafspec_ir::program::{Dut, Measure, Procedure, TrialSpec};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};

pub(super) fn of(measure: &Measure, dut: &Dut, simulated: bool) -> Vec<String> {
    let mut deviations = Vec::new();
    let asks = if measure.procedure.is_of_flows() { "the default is" } else { "RFC 2544 asks for" };
    let mut shortened = |what: &str, used: Time, standard: Time| {
        if used < standard {
            deviations.push(format!("{what} {used}, where {asks} {standard}"));
        }
    };
    match measure.procedure {
        Procedure::BackToBack { .. } => {
            shortened("a burst could last at most", measure.duration(), Time::millis(2_000))
        }
        Procedure::ConnectionCapacity | Procedure::MlrSearch(_) => {}
        _ => shortened("each trial lasted", measure.duration(), measure.procedure.standard_duration()),
    }
    shortened("the wait for late frames was", measure.settle(), TrialSpec::default_settle());
    shortened("the pause between trials was", measure.rest(), Time::millis(5_000));

    let percent = |ratio| Quantity::new(ratio, Unit::Ratio);
    let repeated = |trials: u32, standard: u32| match trials {
        2.. if simulated => Some(format!("it was run once, not {trials} times, because the simulator never varies")),
        _ => (trials < standard).then(|| format!("repeats: {trials}, where RFC 2544 asks for {standard}")),
    };
    deviations.extend(match measure.procedure {
        Procedure::ConnectionCapacity => Some(
            "the count was bisected at the flow's own rate, where RFC 9693 searches the rate again for each count"
                .to_owned(),
        ),
        Procedure::ConnectionRate { loss } | Procedure::Throughput { loss } | Procedure::ClassThroughput { loss } => {
            loss.is_positive()
                .then(|| format!("a loss of {} was allowed, where the standard allows none", percent(loss)))
        }
        Procedure::MlrSearch(ref goals) => (simulated && goals.duration_sum > measure.duration()).then(|| {
            format!("each load was tried once, not for {}, because the simulator never varies", goals.duration_sum)
        }),
        Procedure::Latency { trials, .. } => repeated(trials, Procedure::LATENCY_TRIALS),
        Procedure::BackToBack { trials } => repeated(trials, Procedure::BACK_TO_BACK_TRIALS),
        Procedure::FrameLoss { step } => (step > Exact::ratio(1, 10))
            .then(|| format!("the load fell in steps of {}, where RFC 2544 allows at most 10%", percent(step))),
    });
    if matches!(measure.procedure, Procedure::Latency { .. }) && measure.at.is_none() {
        deviations.push("latency was measured at the spec's own rates, not at a throughput found first".to_owned());
    }
    let ages = dut.connections.is_some_and(|table| table.aging.is_some());
    if measure.procedure.is_of_flows() && !(simulated || ages || measure.has_action_before()) {
        let how = "name a flush action in `before`, or give the `dut` its `aging`";
        deviations.push(format!("the table was not emptied between trials, as RFC 9693 asks; {how}"));
    }
    deviations
}
