//! Warns of criteria that no device could meet.

use std::collections::BTreeMap;

use super::criteria::Sent;
use crate::program::{
    Destination, Direction, Dut, Expr, Metric, Operator, PortId, ResultRef, Statistic, Subject, Value,
};
use crate::source::Problem;
use crate::trial::{Peak, Stream, Trial};
use crate::units::{BitRate, Exact, Quantity, Time, Unit};

/// The deepest buffers in routers hold about this many milliseconds of a port's traffic.
const DEEPEST_BUFFER: u64 = 250;

/// A result that must be at most, or at least, a constant.
struct Demand<'a> {
    result: &'a ResultRef,
    at_most: bool,
    limit: Exact,
}

pub(super) fn check(dut: &Dut, condition: &Expr, trials: &[Option<Sent>]) -> Vec<Problem> {
    let warn = |Demand { result, at_most, limit }| {
        let sent = trials.get(result.step)?.as_ref()?;
        let port = if let Subject::Port(port) = result.subject { Some(port) } else { result.at };
        let mut streams = sent.streams(&result.subject);
        streams.retain(|stream| stream.to.ports().iter().any(|&to| port.is_none_or(|port| port == to)));
        // A capture's own timing has no one rate to reason from.
        if streams.iter().any(|stream| stream.replay.is_some()) {
            return None;
        }
        let asked = Asked { trial: &sent.trial, result, streams, port, limit };
        let (label, help) = match (result.metric, at_most) {
            _ if asked.streams.is_empty() => None,
            (Metric::Lost | Metric::Loss, true) => asked.loss(dut),
            (Metric::Latency(statistic), true) => asked.latency(statistic),
            (Metric::Pps(Direction::Rx) | Metric::Bps(Direction::Rx) | Metric::L2Bps(Direction::Rx), false) => {
                asked.rate()
            }
            _ => None,
        }?;
        let message = format!("no device can meet this criterion on `{}`", result.text);
        Some(Problem::warning(message).at(result.span, label).help(help))
    };
    demands(condition).into_iter().filter_map(warn).collect()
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

/// A demand on the streams that its result is about. Each method gives a label and the arithmetic, if it must fail.
struct Asked<'a> {
    trial: &'a Trial,
    result: &'a ResultRef,
    streams: Vec<&'a Stream>,
    port: Option<PortId>,
    limit: Exact,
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
    fn loss(&self, dut: &Dut) -> Option<(String, String)> {
        let mut by_port: BTreeMap<PortId, Vec<&Stream>> = BTreeMap::new();
        for &stream in self.streams.iter().filter(|s| matches!(s.to, Destination::Each(_)) && self.is_whole(s)) {
            self.ports(stream).for_each(|port| by_port.entry(port).or_default().push(stream));
        }
        let sent: Exact = self.streams.iter().map(|stream| self.copies(stream) * stream.count.into()).sum();
        let allowed = if self.result.metric == Metric::Loss { self.limit * sent } else { self.limit };
        by_port.into_iter().find_map(|(port, streams)| {
            let (name, speed) = (&self.trial.port(port).name, self.trial.port(port).speed);
            // With the preambles and gaps of the smallest frames, stored bytes stand for 84/64 as many.
            let declared = Exact::from(dut.buffer) * dut.queues.len().into() * Exact::ratio(8 * 84, 64);
            let buffer = Time::millis(DEEPEST_BUFFER).max(Time(declared / speed.0));
            let loads = streams.iter().map(|s| (s.start, s.end(), s.bit_rate().0.floor()));
            let backlog = Time(greatest_backlog(loads, speed.0) / speed.0);
            let largest = streams.iter().map(|stream| stream.sizes.max()).max()?;
            let lost = ((backlog - buffer).0 / speed.wire_time(largest).0).floor();
            let offered = Peak::load(streams).bit_rate();
            (lost.is_positive() && lost > allowed).then(|| {
                let help = format!(
                    "the excess adds up to {backlog} of the port's time; even a buffer of {buffer} loses {} frames. \
                     Lower the rates, or allow for the loss",
                    Quantity::number(lost)
                );
                (format!("port `{name}` is offered {offered} and carries {speed}"), help)
            })
        })
    }

    /// Even a cut-through device needs the frame's time on the slower of its two links.
    fn latency(&self, statistic: Statistic) -> Option<(String, String)> {
        let floors = self.streams.iter().filter_map(|stream| {
            let out = self.ports(stream).map(|port| self.trial.port(port).speed).max()?;
            let speed = out.min(self.trial.port(stream.from).speed);
            let (least, mean) = (stream.sizes.min().into(), stream.mean_size().floor());
            let size = if statistic == Statistic::Max && self.is_whole(stream) { mean } else { least };
            Some((speed.wire_time(size), size, speed))
        });
        let (time, size, speed) = if statistic == Statistic::Max { floors.max() } else { floors.min() }?;
        (self.limit < time.0).then(|| {
            let help = format!(
                "latency runs from the first bit out to the last bit in, and ({size}B + 20B) * 8 / {speed} = {time}; \
                 raise the bound"
            );
            (format!("{} is less than the frame's time on the wire", Time(self.limit)), help)
        })
    }

    fn rate(&self) -> Option<(String, String)> {
        let metric = self.result.metric;
        let amount = |frames: Exact, bytes: Exact| match metric {
            Metric::Pps(_) => frames,
            Metric::Bps(_) => (bytes + frames * trafspec_wire::FRAME_OVERHEAD.into()) * 8.into(),
            _ => bytes * 8.into(),
        };
        let sent = Peak::of(self.streams.iter().map(|stream| {
            let total = amount(stream.count.into(), stream.sizes.total(stream.count).into()) * self.copies(stream);
            (stream.start, stream.end(), total / stream.window.0)
        }));
        let ports: BTreeMap<_, _> =
            self.streams.iter().flat_map(|s| self.ports(s)).map(|port| (port, self.trial.port(port).speed)).collect();
        let speed: BitRate = ports.into_values().sum();
        let full = |size: u32| amount(Exact::ONE, size.into()) * speed.line_rate(size).0;
        let carried = self.streams.iter().flat_map(|s| [s.sizes.min(), s.sizes.max()]).map(full).max()?;
        let show = |value| Quantity::new(value, metric.unit());
        // The peak is rounded down.
        let (most, why) = match sent.value * Exact::ratio(1_000_000_001, 1_000_000_000) {
            most if most <= carried => (most, format!("at most {} is sent", show(sent.value))),
            _ => (carried, format!("a speed of {speed} carries at most {}", show(carried))),
        };
        (self.limit > most)
            .then(|| (why, format!("{} is {} more than that; ask for less", show(self.limit), show(self.limit - most))))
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
