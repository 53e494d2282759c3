//! Warns of criteria that no device could meet, or that the traffic is too sparse to decide.

use std::collections::BTreeMap;
use std::rc::Rc;

use trafspec_wire::{FRAME_OVERHEAD, MIN_FRAME, Protocol};

use super::criteria::{Sent, key_of};
use crate::program::{
    Destination, Direction, Dut, Expr, Metric, Operator, PortId, ResultRef, Statistic, Subject, Value,
};
use crate::source::Problem;
use crate::trial::{Peak, Stream, Trial};
use crate::units::{BitRate, Exact, Quantity, Time, Unit};

/// The deepest buffers in routers hold about this many milliseconds of a port's traffic.
const DEEPEST_BUFFER: u64 = 250;

/// A device may add tags, labels or a tunnel to a frame. This many bytes are allowed for, or more if `arrives` says so.
const ADDED_HEADERS: u32 = 128;
const ETHERNET_HEADER: usize = 14;

/// The best value that any device could give for a result, which is the least loss or latency or the most rate.
pub(super) struct Best {
    value: Exact,
    /// What stands in the way of better.
    cause: String,
    /// How the value follows from that, if the cause does not show it.
    arithmetic: String,
}

/// A result that must be at most, or at least, a constant.
struct Demand<'a> {
    result: &'a ResultRef,
    at_most: bool,
    limit: Exact,
}

pub(super) fn check(dut: &Dut, condition: &Expr, trials: &[Option<Rc<Sent>>]) -> Vec<Problem> {
    let warn = |demand: Demand<'_>| warning(dut, &demand, trials.get(demand.result.step)?.as_ref()?);
    demands(condition).into_iter().filter_map(warn).collect()
}

fn warning(dut: &Dut, demand: &Demand<'_>, sent: &Sent) -> Option<Problem> {
    let Demand { result, at_most, limit } = *demand;
    let less_is_better = match result.metric {
        Metric::Lost | Metric::Loss | Metric::Latency(_) => true,
        Metric::Pps(Direction::Rx) | Metric::Bps(Direction::Rx) | Metric::L2Bps(Direction::Rx) => false,
        Metric::Outage => return outage_between_frames(demand, sent),
        _ => return None,
    };
    // What the whole stream asks of a port says little about a part of it.
    if at_most != less_is_better || result.is_of_part() || result.baseline || sent.has_unknown_rate {
        return None;
    }
    let mut known = sent.best.borrow_mut();
    let best = known.entry(key_of(result)).or_insert_with(|| best_possible(dut, result, sent)).as_ref()?;
    let can_be_met = if at_most { best.value <= limit } else { best.value >= limit };
    if can_be_met {
        return None;
    }
    let show = |value| Quantity::new(value, result.metric.unit());
    let problem = Problem::warning(format!("no device can meet this criterion on `{}`", result.text));
    Some(match result.metric {
        Metric::Lost | Metric::Loss => problem.at(result.span, &best.cause).help(&best.arithmetic),
        Metric::Latency(_) => {
            problem.at(result.span, format!("{} is less than {}", show(limit), best.cause)).help(&best.arithmetic)
        }
        _ => {
            let help = format!("{} is {} more than that; ask for less", show(limit), show(limit - best.value));
            problem.at(result.span, &best.cause).help(help)
        }
    })
}

/// `outage` comes from the frames that were lost, so one that falls between two frames reads as 0s.
fn outage_between_frames(demand: &Demand<'_>, sent: &Sent) -> Option<Problem> {
    if !demand.at_most || !demand.limit.is_positive() || sent.has_unknown_rate {
        return None;
    }
    let gap_of = |stream: &Stream| Time(stream.window.0 / stream.count.max(1).into());
    let gap = sent.streams(&demand.result.subject).into_iter().map(gap_of).min()?;
    if gap.0 <= demand.limit {
        return None;
    }
    let problem = Problem::warning(format!("an outage of {} can fall between two frames", Time(demand.limit)));
    let problem = problem.at(demand.result.span, format!("its frames are {gap} apart, so this only asks for no loss"));
    Some(problem.help("raise the rate, or ask for `longest_outage`, which allows for the gap"))
}

fn best_possible(dut: &Dut, result: &ResultRef, sent: &Sent) -> Option<Best> {
    let port = if let Subject::Port(port) = result.subject { Some(port) } else { result.at };
    let mut streams = sent.streams(&result.subject);
    streams.retain(|stream| stream.to.ports().iter().any(|&to| port.is_none_or(|port| port == to)));
    // A capture's own timing has no one rate to reason from, and the size of an answer is not known.
    if streams.is_empty() || streams.iter().any(|stream| stream.replay.is_some() || stream.answer.is_some()) {
        return None;
    }
    let asked = Asked { trial: &sent.trial, result, streams, port };
    match result.metric {
        Metric::Lost | Metric::Loss => asked.loss(dut),
        Metric::Latency(statistic) => asked.latency(statistic),
        _ => asked.rate(),
    }
}

/// The least that a frame of this size can be when it leaves a device that takes off its tags, labels and tunnels.
fn smallest_on_arrival(stream: &Stream, size: Exact) -> Exact {
    let ip_headers = stream.packet.placed().filter(|(_, layer)| layer.protocol().is_some_and(Protocol::is_ip));
    let kept_from = ip_headers.last().map_or(stream.packet.header_len(), |(start, _)| start);
    (size - kept_from.saturating_sub(ETHERNET_HEADER).into()).max(MIN_FRAME.into())
}

/// The most bytes that a device is taken to add to each frame.
fn added_bytes(stream: &Stream) -> u32 {
    let declared = stream.arrives.as_ref().map_or(0, |arrives| arrives.header_len());
    ADDED_HEADERS.max(declared as u32)
}

/// What must hold for the condition to hold, as far as it is plain to see.
fn demands(condition: &Expr) -> Vec<Demand<'_>> {
    let Expr::Apply(operator, operands) = condition else { return Vec::new() };
    let (result, value, flipped) = match &operands[..] {
        _ if *operator == Operator::And => return operands.iter().flat_map(demands).collect(),
        [Expr::Result(result), Expr::Value(Value::Quantity(value)), ..] => (result, value.value, false),
        [Expr::Value(Value::Quantity(value)), Expr::Result(result)] => (result, value.value, true),
        _ => return Vec::new(),
    };
    let demand = |at_most, limit| Demand { result, at_most, limit };
    match (operator, operands.get(2)) {
        (Operator::Less | Operator::LessOrEqual, _) => vec![demand(!flipped, value)],
        (Operator::Greater | Operator::GreaterOrEqual, _) => vec![demand(flipped, value)],
        (Operator::Equal, _) => vec![demand(true, value), demand(false, value)],
        (Operator::Near, Some(Expr::Value(Value::Quantity(within)))) => {
            let slack = if within.unit == Unit::Ratio { within.value * value.abs() } else { within.value };
            vec![demand(true, value + slack), demand(false, value - slack)]
        }
        _ => Vec::new(),
    }
}

/// A result, and the streams that it is about.
struct Asked<'a> {
    trial: &'a Trial,
    result: &'a ResultRef,
    streams: Vec<&'a Stream>,
    port: Option<PortId>,
}

impl Asked<'_> {
    fn ports<'s>(&self, stream: &'s Stream) -> impl Iterator<Item = PortId> + use<'s> {
        let only = self.port;
        stream.to.ports().iter().copied().filter(move |&port| only.is_none_or(|only| only == port))
    }

    fn copies(&self, stream: &Stream) -> Exact {
        if self.port.is_some() { Exact::ONE } else { stream.to.copies().into() }
    }

    /// Of a stream whose DSCP varies, a class has only some frames.
    fn is_whole(&self, stream: &Stream) -> bool {
        !matches!(self.result.subject, Subject::Class(_)) || stream.dscp().is_some_and(|d| d.constant().is_some())
    }

    /// Other traffic is left out, since a device may favour this.
    fn loss(&self, dut: &Dut) -> Option<Best> {
        let mut by_port: BTreeMap<PortId, Vec<&Stream>> = BTreeMap::new();
        for &stream in self.streams.iter().filter(|s| matches!(s.to, Destination::Each(_)) && self.is_whole(s)) {
            self.ports(stream).for_each(|port| by_port.entry(port).or_default().push(stream));
        }
        let sent: Exact = self.streams.iter().map(|stream| self.copies(stream) * stream.count.into()).sum();
        let losses = by_port.into_iter().filter_map(|(port, streams)| {
            let (name, speed) = (&self.trial.port(port).name, self.trial.port(port).speed);
            // With the preambles and gaps of the smallest frames, stored bytes stand for 84/64 as many.
            let declared = Exact::from(dut.buffer) * dut.queues.len().into() * Exact::ratio(8 * 84, 64);
            let buffer = Time::millis(DEEPEST_BUFFER).max(Time(declared / speed.0));
            let loads = streams.iter().map(|stream| {
                let on_wire = smallest_on_arrival(stream, stream.mean_size()) + FRAME_OVERHEAD.into();
                (stream.start, stream.end(), (stream.frame_rate().0 * on_wire * 8.into()).floor())
            });
            let backlog = Time(greatest_backlog(loads, speed.0) / speed.0);
            let largest = streams.iter().map(|stream| stream.sizes.max()).max()?;
            let lost = ((backlog - buffer).0 / speed.wire_time(largest).0).floor();
            let offered = Peak::load(streams).bit_rate();
            lost.is_positive().then(|| {
                let arithmetic = format!(
                    "the excess adds up to {backlog} of the port's time; even a buffer of {buffer} loses {} frames. \
                     Lower the rates, or allow for the loss",
                    Quantity::number(lost)
                );
                let value = if self.result.metric == Metric::Loss { lost / sent } else { lost };
                Best { value, cause: format!("port `{name}` is offered {offered} and carries {speed}"), arithmetic }
            })
        });
        losses.max_by_key(|best| best.value)
    }

    /// Even a cut-through device needs the frame's time on the slower of its two links.
    fn latency(&self, statistic: Statistic) -> Option<Best> {
        let floors = self.streams.iter().filter_map(|stream| {
            let out = self.ports(stream).map(|port| self.trial.port(port).speed).max()?;
            let is_of_largest = statistic == Statistic::Max && self.is_whole(stream);
            let size = if is_of_largest { stream.mean_size().floor() } else { stream.sizes.min().into() };
            let on_link = |size, speed: BitRate| (speed.wire_time(size), size, speed);
            let inward = on_link(size, self.trial.port(stream.from).speed);
            Some(inward.max(on_link(smallest_on_arrival(stream, size), out)))
        });
        let (time, size, speed) = if statistic == Statistic::Max { floors.max() } else { floors.min() }?;
        let arithmetic = format!(
            "latency runs from the first bit out to the last bit in, and ({size}B + 20B) * 8 / {speed} = {time}; \
             raise the bound"
        );
        Some(Best { value: time.0, cause: "the frame's time on the wire".to_owned(), arithmetic })
    }

    fn rate(&self) -> Option<Best> {
        let metric = self.result.metric;
        let amount = |frames: Exact, bytes: Exact| match metric {
            Metric::Pps(_) => frames,
            Metric::Bps(_) => (bytes + frames * FRAME_OVERHEAD.into()) * 8.into(),
            _ => bytes * 8.into(),
        };
        let sent = Peak::of(self.streams.iter().map(|stream| {
            let frames = Exact::from(stream.count);
            let bytes = Exact::from(stream.sizes.total(stream.count)) + frames * added_bytes(stream).into();
            let total = amount(frames, bytes) * self.copies(stream);
            (stream.start, stream.end(), total / stream.window.0)
        }));
        let ports: BTreeMap<_, _> =
            self.streams.iter().flat_map(|s| self.ports(s)).map(|port| (port, self.trial.port(port).speed)).collect();
        let speed: BitRate = ports.into_values().sum();
        let full = |size: Exact| amount(Exact::ONE, size) * speed.line_rate(size).0;
        let extreme_sizes = |stream: &&Stream| {
            [smallest_on_arrival(stream, stream.sizes.min().into()), (stream.sizes.max() + added_bytes(stream)).into()]
        };
        let carried = self.streams.iter().flat_map(extreme_sizes).map(full).max()?;
        let show = |value| Quantity::new(value, metric.unit());
        // The peak is rounded down.
        let most_sent = sent.value * Exact::ratio(1_000_000_001, 1_000_000_000);
        let cause = if most_sent > carried {
            format!("a speed of {speed} carries at most {}", show(carried))
        } else if matches!(metric, Metric::Pps(_)) {
            format!("at most {} is sent", show(sent.value))
        } else {
            format!("what is sent comes to at most {}, even if the device adds a tunnel", show(sent.value))
        };
        Some(Best { value: most_sent.min(carried), cause, arithmetic: String::new() })
    }
}

/// The most that would wait for a server with an endless buffer. Each rate holds from a start until an end.
pub(super) fn greatest_backlog(rates: impl Iterator<Item = (Time, Time, Exact)>, served: Exact) -> Exact {
    let mut changes: Vec<_> = rates.flat_map(|(start, end, rate)| [(start, rate), (end, -rate)]).collect();
    changes.sort_unstable();
    let (mut growth, mut now, mut backlog, mut greatest) = (-served, Time::ZERO, Exact::ZERO, Exact::ZERO);
    for (at, change) in changes {
        backlog = (backlog + growth * (at - now).0).max(Exact::ZERO);
        (growth, now, greatest) = (growth + change, at, greatest.max(backlog));
    }
    greatest
}
