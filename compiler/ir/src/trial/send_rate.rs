//! Scales the traffic of a `send … at` to its total.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Stream, Trial};
use crate::limits;
use crate::program::{Port, PortId, Program, RateSpec, Send, SendRate, Traffic, TrialSpec};
use crate::source::{Problem, Spanned};
use crate::units::{Exact, Quantity, Time, Unit};
use crate::validate::damaged;

/// How often the load that stands in for a measured rate is halved, to make room for the trial's other traffic.
const STAND_IN_HALVINGS: u32 = 10;

/// Long enough for even a very slow stream to have a frame.
const HOUR: Time = Time(Exact::whole(3600));

impl Trial {
    /// The trial as far as it is known before its test runs, for checks and plans.
    ///
    /// A rate that reads a measure is taken as a full port. If the trial cannot be sent so, it is taken as half a port,
    /// a quarter, and so on.
    pub fn planned(program: &Program, ports: &[Port], spec: &TrialSpec) -> Result<Self, Vec<Problem>> {
        Self::planned_sharing(program, &ports.into(), spec)
    }

    pub(crate) fn planned_sharing(
        program: &Program,
        ports: &Arc<[Port]>,
        spec: &TrialSpec,
    ) -> Result<Self, Vec<Problem>> {
        if !spec.has_measured_rate() {
            return Self::sharing(program, ports, spec);
        }
        let mut first_problems = None;
        for halvings in 0..=STAND_IN_HALVINGS {
            let load = Quantity::new(Exact::ratio(1, 1 << halvings), Unit::Ratio);
            let mut stand_in = spec.clone();
            for rate in stand_in.rates.iter_mut().filter(|rate| rate.known().is_none()) {
                rate.set(load);
            }
            match Self::sharing(program, ports, &stand_in) {
                Ok(trial) => return Ok(trial),
                Err(problems) => first_problems = first_problems.or(Some(problems)),
            }
        }
        Err(first_problems.unwrap_or_default())
    }
}

/// The traffic of each of a trial's sends, at the rate that its `at` gives it.
pub(super) fn traffic_of_sends<'a>(
    program: &'a Program,
    ports: &Arc<[Port]>,
    spec: &TrialSpec,
) -> Result<Vec<Cow<'a, Traffic>>, Vec<Problem>> {
    let mut traffic: Vec<_> = spec.sends.iter().map(|send| Cow::Borrowed(program.traffic(send.traffic))).collect();
    let mut first_free = 0;
    for rate in &spec.rates {
        let Some(sends) = spec.sends.get(rate.sends.clone()).filter(|_| rate.sends.start >= first_free) else {
            return Err(vec![damaged("the rate of a `send` is not for traffic of its own")]);
        };
        first_free = rate.sends.end;
        let members = sends.iter().map(|send| DeclaredTraffic::new(program.traffic(send.traffic), send, ports));
        let members = members.collect::<Result<Vec<_>, _>>()?;
        let factor = factor(rate, &members, ports).map_err(|problem| vec![problem])?;
        for (scaled, member) in traffic[rate.sends.clone()].iter_mut().zip(&members) {
            scaled.to_mut().rate = Spanned { value: member.scaled_rate(factor, ports), span: rate.span };
        }
    }
    Ok(traffic)
}

/// A stream, flow or replay at the rate that it was declared with.
struct DeclaredTraffic<'a> {
    traffic: &'a Traffic,
    /// A flow has one for each step, and a split replay one for each side.
    streams: Vec<Stream>,
}

impl<'a> DeclaredTraffic<'a> {
    fn new(traffic: &'a Traffic, send: &Send, ports: &Arc<[Port]>) -> Result<Self, Vec<Problem>> {
        let duration = send.duration.map_or(HOUR, |duration| duration.clamp(HOUR, limits::TRIAL_TIME));
        let alone = Send { after: Time::ZERO, duration: Some(duration), ..send.clone() };
        let (trial, problems) = Trial::lowered(ports, &[(&alone, traffic)], Time::ZERO, send.span);
        if problems.is_empty() { Ok(Self { traffic, streams: trial.streams }) } else { Err(problems) }
    }

    /// Its own rate in this unit, which is not a ratio.
    fn rate_in(&self, unit: Unit) -> Exact {
        let total = |rate: fn(&Stream) -> Exact| self.streams.iter().map(rate).sum();
        match (unit, self.traffic.rate.value) {
            (Unit::BitRate, _) => total(|stream| stream.bit_rate().0),
            (Unit::L2BitRate, _) => total(|stream| stream.l2_bit_rate().0),
            (Unit::ConnectionRate | Unit::Rate, RateSpec::Frames(rate)) => rate.0,
            _ => total(|stream| stream.frame_rate().0),
        }
    }

    fn scaled_rate(&self, factor: Exact, ports: &[Port]) -> RateSpec {
        match self.traffic.rate.value {
            RateSpec::Frames(rate) => RateSpec::Frames(rate * factor),
            RateSpec::L2Bits(rate) => RateSpec::L2Bits(rate * factor),
            RateSpec::Captured(speed) => RateSpec::Captured(speed * factor),
            RateSpec::Bits(rate) => RateSpec::Bits(rate * factor),
            RateSpec::Load(load) | RateSpec::Fill(load) => RateSpec::Load(load * factor),
            RateSpec::BurstGap(_) => RateSpec::Load(busiest_load(std::slice::from_ref(self), ports) * factor),
        }
    }
}

/// What the members' own rates must be multiplied by to come to the total.
fn factor(rate: &SendRate, members: &[DeclaredTraffic<'_>], ports: &[Port]) -> Result<Exact, Problem> {
    let refuse = |message: String, help: &str| Err(Problem::error(message).at(rate.span, "this rate").help(help));
    let Some(total) = rate.known() else {
        let message = format!("`{}` is known only while the test runs", rate.source);
        return refuse(message, "use `run`, or choose another test or trial, or write the rate as a figure");
    };
    if !SendRate::takes(total.unit) {
        return Err(damaged("the rate of a `send` is not a rate"));
    }
    if !total.value.is_positive() {
        return refuse(format!("nothing can be sent at {total}"), "a rate must be more than 0");
    }
    if total.unit == Unit::ConnectionRate
        && let Some(stream) = members.iter().find(|member| member.traffic.flow.is_none())
    {
        let message = format!("`{}` is not a flow, so it cannot be sent at {total}", stream.traffic.name);
        return refuse(message, "give a ratio, a bit rate or a frame rate");
    }
    let declared = match total.unit {
        Unit::Ratio => busiest_load(members, ports),
        unit => members.iter().map(|member| member.rate_in(unit)).sum(),
    };
    Ok(total.value / declared)
}

fn busiest_load(members: &[DeclaredTraffic<'_>], ports: &[Port]) -> Exact {
    let mut loads: BTreeMap<PortId, Exact> = BTreeMap::new();
    for stream in members.iter().flat_map(|member| &member.streams) {
        *loads.entry(stream.from).or_default() += stream.bit_rate().0 / ports[stream.from.0].speed.0;
    }
    loads.into_values().max().unwrap_or_default()
}
