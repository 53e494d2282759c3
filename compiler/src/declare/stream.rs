//! Streams, and the attributes that flows share with them.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::rc::Rc;

use trafspec_grammar::tree::{BlockKind, ExprKind};
use trafspec_ir::program::{Destination, FieldRef, Generator, Order, Payload, PortId, RateSpec, Traffic};
use trafspec_ir::source::{Span, Spanned};
use trafspec_ir::units::{BitRate, FrameRate, Quantity, Unit};

use super::flow;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::packet::membership::with_router_alert;
use crate::packet::patterns::arrival_pattern;
use crate::packet::{self, scalar_bits};
use crate::value::{Element, Given, Member, Value};

pub(super) fn spanned<T>(given: &Given, value: T) -> Spanned<T> {
    Spanned { value, span: given.span }
}

impl Compiler<'_> {
    /// Adds the stream, flow or replay to the program, or reports why not.
    pub(super) fn lower_traffic(&mut self, stream: &Rc<Member>) {
        if let Ok(traffic) = if stream.kind == BlockKind::Replay { self.replay(stream) } else { self.stream(stream) } {
            stream.lowered.set(Some(self.traffic.len()));
            self.traffic.push(traffic);
        }
    }

    fn stream(&mut self, stream: &Rc<Member>) -> Outcome<Traffic> {
        let frames = |what| move |_: &mut Self, given: &Given| Ok(spanned(given, given.whole(what, 1, u64::MAX)?));
        let from = self.required(stream, ("from", "a"), Self::port);
        let to = self.required(stream, ("to", "b"), |this, given| Ok(spanned(given, this.destination(given)?)));
        let packet = self.required(stream, ("packet", "eth() / ipv4() / udp()"), |_, given| {
            Ok(spanned(given, packet::to_send(given)?))
        });
        let is_flow = stream.kind == BlockKind::Flow;
        let rate = match is_flow {
            true => self.required(stream, ("rate", "10kcps"), |_, given| Ok(spanned(given, flow::rate(given)?))),
            false => self.rate_or_gap(stream),
        };
        let size = self.optional(stream, "size", |_, given| Ok(spanned(given, size(given)?)));
        let count = self.optional(stream, "count", frames("`count`"));
        let burst = self.optional(stream, "burst", frames("`burst`"));
        let burst_rate = self.optional(stream, "burst_rate", |_, given| Ok(spanned(given, self::rate(given)?)));
        let bad_fcs = self.optional(stream, "fcs", |_, given| is_bad_fcs(given));
        let runt = self.optional(stream, "runt", |_, given| given.truth());
        let fragment = self.optional(stream, "fragment", |_, given| Ok(spanned(given, fragment_size(given)?)));
        let payload = self.optional(stream, "payload", |_, given| payload(given));
        let signature = self.optional(stream, "signature", |_, given| given.truth());
        let order = self.optional(stream, "order", |_, given| order(given));
        let arrives = self.optional(stream, "arrives", |_, given| {
            Ok(spanned(given, with_router_alert(given.packet()?).into_owned()))
        });
        let answer = self.optional(stream, "answer", |_, given| Ok(spanned(given, arrival_pattern(given)?)));
        let has_answer = matches!(answer, Ok(Some(_)));
        let has_membership = packet.as_ref().is_ok_and(|packet| packet.value.has_membership());
        let track = self.track(stream);
        let track = self.report.recover(track);
        let reassemble = self.optional(stream, "reassemble", |_, given| given.truth());
        let flow = is_flow.then(|| self.flow(stream, packet.as_ref().ok().map(|packet| &packet.value))).transpose();
        self.check_sound(stream)?;
        Ok(Traffic {
            name: stream.name.clone(),
            span: stream.span,
            from: from?,
            to: to?,
            packet: packet?,
            size: size?,
            rate: rate?,
            count: count?,
            burst: burst?,
            burst_rate: burst_rate?,
            bad_fcs: bad_fcs?.unwrap_or(false),
            runt: runt?.unwrap_or(false),
            fragment: fragment?,
            payload: payload?.unwrap_or(Payload::Zeros),
            signature: signature?.unwrap_or(!has_answer && !has_membership),
            order: order?.unwrap_or(Order::Sequential),
            arrives: arrives?,
            answer: answer?,
            track: track?,
            reassemble: reassemble?.unwrap_or(false),
            flow: flow?,
            replay: None,
        })
    }

    /// Either of the two replaces the other of a stream that this one is `like`.
    fn rate_or_gap(&mut self, stream: &Rc<Member>) -> Outcome<Spanned<RateSpec>> {
        let as_rate = |_: &mut Self, given: &Given| Ok(spanned(given, rate(given)?));
        let gap = self.optional(stream, "burst_gap", |_, given| Ok(spanned(given, RateSpec::BurstGap(given.time()?))));
        let Some(gap) = gap? else { return self.required(stream, ("rate", "10%"), as_rate) };
        let Some(rate) = self.optional(stream, "rate", as_rate)? else { return Ok(gap) };
        match self.inheritance_depth(stream, "burst_gap").cmp(&self.inheritance_depth(stream, "rate")) {
            Ordering::Less => Ok(gap),
            Ordering::Greater => Ok(rate),
            Ordering::Equal => {
                let problem =
                    error(gap.span, "a stream takes `rate` or `burst_gap`, not both").at(rate.span, "the rate");
                self.report.recover(problem.help("each follows from the other; remove one").fail())
            }
        }
    }

    /// `track` lists fields, which are not values, so it is read as it is written.
    fn track(&mut self, stream: &Rc<Member>) -> Outcome<Option<Spanned<Vec<FieldRef>>>> {
        let Some((expr, scope)) = self.written_attribute(stream, "track")? else { return Ok(None) };
        let span = scope.span(expr.span);
        let fields: Vec<_> = match &expr.kind {
            ExprKind::List(items) => items.iter().collect(),
            _ => vec![expr],
        };
        // An empty list undoes the `track` of a stream that this one is `like`.
        if fields.is_empty() {
            return Ok(None);
        }
        Ok(Some(Spanned { value: self.field_refs(&fields, &scope, span)?, span }))
    }

    pub(crate) fn port(&mut self, given: &Given) -> Outcome<PortId> {
        let port = given.member(BlockKind::Port)?;
        self.port_id(&port, given.span)
    }

    pub(super) fn destination(&mut self, given: &Given) -> Outcome<Destination> {
        let ports = match &given.value {
            Value::Word("none") => return Ok(Destination::None),
            Value::Any(ports) => ports.to_vec(),
            _ => self.flatten(given)?.iter().map(|port| port.member(BlockKind::Port)).collect::<Outcome<_>>()?,
        };
        if ports.is_empty() {
            return error(given.span, "this names no port")
                .help("if the device must drop the frames, write `to = none`")
                .fail();
        }
        let mut seen = HashSet::new();
        if let Some(repeated) = ports.iter().find(|port| !seen.insert(port.state)) {
            return error(given.span, format!("`{}` is named twice", repeated.name)).fail();
        }
        let ids = ports.iter().map(|port| self.port_id(port, given.span)).collect::<Outcome<_>>()?;
        Ok(if let Value::Any(_) = given.value { Destination::Any(ids) } else { Destination::Each(ids) })
    }

    pub(super) fn stream_attribute(
        &mut self,
        stream: &Rc<Member>,
        name: &str,
        written: Option<Value>,
        span: Span,
    ) -> Outcome<Option<Value>> {
        Ok(match (name, written) {
            ("size", Some(Value::Quantity(bytes))) if bytes.unit == Unit::Number => {
                Some(Value::Quantity(Quantity::new(bytes.value, Unit::Size)))
            }
            ("size", None) => {
                let signed = Given { value: self.read_attribute(stream, "signature", span)?, span }.truth()?;
                let packet = Given { value: self.read_attribute(stream, "packet", span)?, span };
                Some(Value::size(with_router_alert(packet.packet()?).default_size(signed)))
            }
            ("payload", None) => Some(Value::Word("zeros")),
            ("signature", None) => {
                let packet = Given { value: self.read_attribute(stream, "packet", span)?, span };
                let has_answer = self.written_attribute(stream, "answer")?.is_some();
                Some(Value::Bool(!has_answer && !packet.packet()?.has_membership()))
            }
            ("fcs", None) => Some(Value::Word("good")),
            ("reassemble" | "runt", None) => Some(Value::Bool(false)),
            ("order", None) => Some(Value::Word("sequential")),
            (_, written) => written,
        })
    }
}

pub(super) fn rate(given: &Given) -> Outcome<RateSpec> {
    let wrong = || given.lacks_unit("a ratio of the port's speed, a bit rate or a frame rate", &["%", "Mbps", "pps"]);
    match given.value {
        Value::Fill(load) => Ok(RateSpec::Fill(load)),
        Value::Quantity(Quantity { value, unit }) => match unit {
            Unit::Ratio => Ok(RateSpec::Load(value)),
            Unit::BitRate => Ok(RateSpec::Bits(BitRate(value))),
            Unit::L2BitRate => Ok(RateSpec::L2Bits(BitRate(value))),
            Unit::Rate | Unit::FrameRate => Ok(RateSpec::Frames(FrameRate(value))),
            _ => wrong().fail(),
        },
        _ => wrong().fail(),
    }
}

pub(crate) fn size(given: &Given) -> Outcome<Generator> {
    match &given.value {
        Value::Generator(sizes) if matches!(sizes.element, Element::Size | Element::Number) => {
            Ok(sizes.generator.clone())
        }
        Value::Quantity(size) if matches!(size.unit, Unit::Size | Unit::Number) => {
            Ok(Generator::Constant(scalar_bits(given)?.1))
        }
        Value::List(_) => given.mismatch("one size").help("to use each in turn, write `cycle(…)` around it").fail(),
        _ => given.mismatch("a size such as 64B, or a generator of sizes").fail(),
    }
}

fn payload(given: &Given) -> Outcome<Payload> {
    match given.value {
        Value::Word("zeros") => Ok(Payload::Zeros),
        Value::Word("incrementing") => Ok(Payload::Incrementing),
        Value::Word("random") => Ok(Payload::Random),
        Value::Text(_) => given.hex().map(Payload::Repeat),
        _ => given.mismatch("`zeros`, `incrementing`, `random` or hex text").fail(),
    }
}

fn fragment_size(given: &Given) -> Outcome<u32> {
    match given.value {
        Value::Quantity(size) if size.unit == Unit::Size => {
            let bytes = size.value.to_whole().filter(|&bytes: &u32| bytes as usize <= trafspec_wire::MAX_FRAME);
            bytes.ok_or_else(|| given.mismatch("a whole number of bytes, up to 16KiB").into())
        }
        _ => given.lacks_unit("a size", &["B"]).fail(),
    }
}

fn is_bad_fcs(given: &Given) -> Outcome<bool> {
    match given.value {
        Value::Word("good") => Ok(false),
        Value::Word("bad") => Ok(true),
        _ => given.mismatch("`good` or `bad`").fail(),
    }
}

fn order(given: &Given) -> Outcome<Order> {
    match given.value {
        Value::Word("sequential") => Ok(Order::Sequential),
        Value::Word("shuffled") => Ok(Order::Shuffled),
        _ => given.mismatch("`sequential` or `shuffled`").fail(),
    }
}
