//! Checks of a `dut`.

use std::collections::HashMap;

use crate::limits;
use crate::program::{Dut, Translation};
use crate::source::{Problem, Span};
use crate::units::{BitRate, Exact, Time};

/// A `dut` with no errors here can be simulated and predicted from without a panic.
pub(crate) fn check(dut: &Dut) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut require = |holds: bool, span: Span, message: &str, help: &str| {
        if !holds {
            problems.push(Problem::error(message).at(span, "here").help(help));
        }
    };
    let usable = |rate: Option<BitRate>| rate.is_none_or(|rate| rate >= limits::LEAST_SPEED);
    let unlimited = "raise it, or leave it out for no limit";
    let (latency, span) = (dut.latency, dut.span);
    require(dut.ports != Some(0), span, "`ports` must be at least 1", "leave it out to count the ports declared");
    let is_time = !latency.0.is_negative() && latency <= limits::TRIAL_TIME;
    require(is_time, span, "`latency` must be between 0s and 30 days", "write one such as `2us`");
    let fails_over = dut.failover.is_none_or(|time| !time.0.is_negative() && time <= limits::TRIAL_TIME);
    require(fails_over, span, "`failover` must be between 0s and 30 days", "write one such as `30ms`");
    require(usable(dut.fabric), span, "`fabric` must be at least 1bps", unlimited);
    let forwards = dut.forwarding.is_none_or(|rate| rate.0 >= Exact::ONE);
    require(forwards, span, "`forwarding` must be at least 1pps", unlimited);
    let is_frame = (trafspec_wire::MIN_FRAME..=trafspec_wire::MAX_FRAME).contains(&(dut.max_frame as usize));
    require(is_frame, span, "`max_frame` must be between 64B and 16KiB", "leave it out for 1518B");
    require(
        dut.buffer <= limits::BUFFER,
        span,
        "`buffer` is over the limit of 2^40 bytes",
        "give the size of one queue",
    );
    require(dut.queues.len() <= 65, span, "there are more queues than DSCPs", "give each DSCP one queue");
    let rests = dut.queues.iter().filter(|queue| queue.classes.is_none()).count();
    require(rests == 1, span, "exactly one queue must take the `rest`", "write `queue(rest)` once");
    if let Some(table) = dut.connections {
        require(table.size != Some(0), table.span, "a table's `size` must be at least 1", unlimited);
        let opens = table.rate.is_none_or(|rate| rate.0 >= Exact::ONE);
        require(opens, table.span, "a table's `rate` must be at least 1cps", unlimited);
        let ages = table.aging.is_none_or(|aging| aging.0.is_positive() && aging <= limits::TRIAL_TIME);
        require(ages, table.span, "`aging` must be above 0s and at most 30 days", "leave it out to keep idle entries");
    }
    let is_delay = |time: Time| !time.0.is_negative() && time <= limits::TRIAL_TIME;
    if let Some(table) = dut.switching.addresses {
        let learns = table.rate.is_none_or(|rate| rate.0 >= Exact::ONE);
        require(learns, table.span, "a table's `rate` must be at least 1pps", unlimited);
        let ages = table.aging.is_none_or(|aging| aging.0.is_positive() && is_delay(aging));
        require(ages, table.span, "`aging` must be above 0s and at most 30 days", "leave it out to keep idle entries");
    }
    if let Some(groups) = dut.switching.groups {
        let are_delays = is_delay(groups.join_delay) && is_delay(groups.leave_delay);
        require(are_delays, groups.span, "a delay must be between 0s and 30 days", "write one such as `2ms`");
    }
    if let Some(nat) = dut.translation {
        let has_pool = (1..=Translation::MOST_PORTS).contains(&nat.ports);
        require(has_pool, nat.span, "`ports` must be between 1 and 64,512", "leave it out for all of them");
        let is_mixed = nat.address.zip(nat.server).is_some_and(|(one, other)| one.is_ipv4() != other.is_ipv4());
        require(!is_mixed, nat.span, "`address` and `server` must have one IP version", "change one, or leave it out");
    }

    let mut owners = HashMap::new();
    for (at, queue) in dut.queues.iter().enumerate() {
        require(queue.weight > 0, queue.span, "`weight` must be at least 1", "to serve it last, lower its `priority`");
        require(usable(queue.limit), queue.span, "`limit` must be at least 1bps", unlimited);
        for (rate, burst) in queue.meter.iter().flat_map(|meter| [(meter.cir, meter.cbs), (meter.eir, meter.ebs)]) {
            let is_rate = rate.0.is_zero() || (limits::LEAST_SPEED..=limits::SPEED).contains(&rate);
            require(is_rate, queue.span, "`cir` and `eir` must be 0, or a rate that a port can have", "check the unit");
            let fills = rate.0.is_zero() || rate.byte_time() * burst.into() <= limits::TRIAL_TIME;
            require(fills, queue.span, "`cbs` and `ebs` must fill within 30 days", "lower the size, or raise its rate");
        }
        for &code in queue.classes.iter().flatten() {
            require(code < 64, queue.span, "a DSCP is between 0 and 63", "use a name such as `ef`");
            let only = *owners.entry(code).or_insert(at) == at;
            require(only, queue.span, &format!("DSCP {code} is in two queues"), "take it out of one");
        }
    }
    problems
}
