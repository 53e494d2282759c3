//! What a flow has beyond the attributes that it shares with a stream.

use std::rc::Rc;

use trafspec_ir::program::{Flow, Packet, RateSpec};
use trafspec_ir::source::{Span, Spanned};
use trafspec_ir::units::{FrameRate, Quantity, Time, Unit};
use trafspec_wire::{Protocol, tcp_flags};

use super::stream::spanned;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome};
use crate::packet;
use crate::value::{Given, Member, Value, default_steps};

fn default_step_delay() -> Time {
    Time::millis(1)
}

fn is_tcp<V>(packet: &Packet<V>) -> bool {
    packet.innermost() == Some(Protocol::Tcp)
}

/// Returns the server's own headers, if they are given, and whether it reflects.
fn reply(given: &Given) -> Outcome<(Option<Spanned<Packet>>, bool)> {
    let (headers, reflects) = match &given.value {
        Value::Word("reflect") => return Ok((None, true)),
        Value::Reflect(headers) => (given.with(&Value::Packet(headers.clone())), true),
        _ => (given.clone(), false),
    };
    Ok((Some(spanned(given, packet::to_send(&headers)?)), reflects))
}

impl Compiler<'_> {
    /// `packet` is `None` if it failed to compile.
    pub(super) fn flow(&mut self, flow: &Rc<Member>, packet: Option<&Packet>) -> Outcome<Flow> {
        let reply = self.optional(flow, "reply", |_, given| reply(given));
        let arrives = self.optional(flow, "reply_arrives", |_, given| Ok(spanned(given, given.packet()?.clone())));
        let delay = self.optional(flow, "step_delay", |_, given| given.time());
        let steps = self.optional(flow, "steps", |_, given| Ok(given.clone()))?;
        let (step_delay, is_tcp) = (delay?.unwrap_or(default_step_delay()), packet.is_some_and(is_tcp));
        let steps = steps.unwrap_or_else(|| Given { value: default_steps(is_tcp, flow.span), span: flow.span });
        let steps = self.flow_steps(&steps, step_delay, if is_tcp { tcp_flags::ACK } else { 0 });
        let steps = self.report.recover(steps)?;
        let (reply, reflect) = reply?.unwrap_or_default();
        Ok(Flow { steps, step_delay, reply, reflect, reply_arrives: arrives? })
    }

    pub(super) fn flow_attribute(
        &mut self,
        flow: &Rc<Member>,
        name: &str,
        written: Option<Value>,
        span: Span,
    ) -> Outcome<Option<Value>> {
        let mut packet = || self.read_attribute(flow, "packet", span).map(|value| Given { value, span });
        Ok(Some(match (name, written) {
            ("step_delay", None) => Value::Quantity(Quantity::new(default_step_delay().0, Unit::Time)),
            ("steps", None) => default_steps(is_tcp(packet()?.packet()?), span),
            ("reply", None) => {
                let mut reply = packet()?.packet()?.clone();
                reply.reverse();
                let reply = Value::Packet(Rc::new(reply));
                self.charge(reply.weight(), span)?;
                reply
            }
            (_, written) => return self.stream_attribute(flow, name, written, span),
        }))
    }
}

pub(super) fn rate(given: &Given) -> Outcome<RateSpec> {
    connection_rate(given).map(RateSpec::Frames)
}

pub(super) fn connection_rate(given: &Given) -> Outcome<FrameRate> {
    let wanted = "a rate of connections";
    match given.value {
        Value::Quantity(rate) if matches!(rate.unit, Unit::ConnectionRate | Unit::Rate) => Ok(FrameRate(rate.value)),
        Value::Quantity(rate) if rate.unit == Unit::Number => given.lacks_unit(wanted, &["cps"]).fail(),
        _ => given.mismatch(wanted).help("write it as in `10kcps`, or as a number over a time: `15M / 5s`").fail(),
    }
}
