//! Replays.

use std::rc::Rc;

use trafspec_ir::limits;
use trafspec_ir::program::{
    Cut, Expected, Generator, Header, KeptBits, Layer, Order, Packet, Pattern, Payload, Prefix, RateSpec, Replay,
    Split, Traffic,
};
use trafspec_ir::source::{Span, Spanned};
use trafspec_ir::units::Exact;
use trafspec_wire::{FieldKind, Protocol};

use super::stream::{rate, spanned};
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::packet;
use crate::packet::patterns::{arrival_pattern, sent_pattern};
use crate::value::{Given, Member, Value};

pub(super) fn default_attribute(name: &str) -> Option<Value> {
    match name {
        "speed" | "loops" => Some(Value::number(1)),
        "rewrite" | "skip" | "push" | "pop" => Some(Value::list(Vec::new())),
        "split" | "readdress" => Some(Value::Bool(false)),
        "cut" => Some(Value::Word("pad")),
        _ => None,
    }
}

impl Compiler<'_> {
    pub(super) fn replay(&mut self, replay: &Rc<Member>) -> Outcome<Traffic> {
        let span = replay.span;
        let from = self.required(replay, ("from", "a"), Self::port);
        let to = self.required(replay, ("to", "b"), |this, given| Ok(spanned(given, this.destination(given)?)));
        let file = self.required(replay, ("file", "\"call.pcapng\""), |this, given| {
            let Value::Text(path) = &given.value else { return given.mismatch("a path in quotes").fail() };
            Ok(spanned(given, this.files.beside(span.file as usize, path)))
        });
        let speed = self.optional(replay, "speed", |_, given| Ok(spanned(given, RateSpec::Captured(speed(given)?))));
        let rate = self.optional(replay, "rate", |_, given| Ok(spanned(given, rate(given)?)));
        let loops =
            self.optional(replay, "loops", |_, given| Ok(spanned(given, given.whole("`loops`", 1, limits::FRAMES)?)));
        let mut kept_bits = Vec::new();
        let rewrite = self.optional(replay, "rewrite", |this, given| this.rewrite(given, false, &mut kept_bits));
        let reply_rewrite =
            self.optional(replay, "reply_rewrite", |this, given| this.rewrite(given, true, &mut kept_bits));
        let only = self.optional(replay, "only", |this, given| match this.patterns(given)? {
            patterns if patterns.is_empty() => {
                error(given.span, "this list is empty, so no frame would be sent").fail()
            }
            patterns => Ok(patterns),
        });
        let skip = self.optional(replay, "skip", Self::patterns);
        let max_gap = self.optional(replay, "max_gap", |_, given| Ok(spanned(given, given.time()?)));
        let mtu = self.optional(replay, "mtu", |_, given| {
            Ok(spanned(given, super::dut::bytes(given, "`mtu`", trafspec_wire::MAX_FRAME as u64)? as u32))
        });
        let push = self.optional(replay, "push", Self::pushed);
        let pop = self.optional(replay, "pop", Self::popped);
        let split = self.optional(replay, "split", Self::split);
        let readdress = self.optional(replay, "readdress", |_, given| given.truth());
        let cut = self.optional(replay, "cut", |_, given| match given.value {
            Value::Word("pad") => Ok(Cut::Pad),
            Value::Word("skip") => Ok(Cut::Skip),
            _ => given.mismatch("`pad` or `skip`").fail(),
        });
        self.check_sound(replay)?;
        let file = file?;
        let rate = match (speed?, rate?) {
            (Some(speed), Some(rate)) => {
                let problem = error(speed.span, "a replay takes `speed` or `rate`, not both").at(rate.span, "the rate");
                return self.report.recover(problem.help("`rate` replaces the timing that `speed` scales").fail());
            }
            (speed, rate) => {
                speed.or(rate).unwrap_or(Spanned { value: RateSpec::Captured(Exact::ONE), span: file.span })
            }
        };
        let mut max_gap = max_gap?;
        if let (Some(gap), RateSpec::Captured(speed)) = (&mut max_gap, rate.value) {
            gap.value = gap.value.min(limits::TRIAL_TIME) * speed;
        }
        Ok(Traffic {
            name: replay.name.clone(),
            span,
            from: from?,
            to: to?,
            packet: ethernet(file.span),
            size: None,
            rate,
            count: None,
            burst: None,
            burst_rate: None,
            bad_fcs: false,
            runt: false,
            fragment: None,
            payload: Payload::Zeros,
            signature: false,
            order: Order::Sequential,
            arrives: None,
            track: None,
            reassemble: false,
            answer: None,
            flow: None,
            replay: Some(Replay {
                file,
                loops: loops?.unwrap_or(Spanned { value: 1, span }),
                rewrite: rewrite?.unwrap_or_default(),
                reply_rewrite: reply_rewrite?,
                split: split?.flatten(),
                readdress: readdress?.unwrap_or(false),
                cut: cut?.unwrap_or(Cut::Pad),
                kept_bits,
                only: only?.unwrap_or_default(),
                skip: skip?.unwrap_or_default(),
                max_gap,
                mtu: mtu?,
                pop: pop?.flatten(),
                push: push?.unwrap_or_default(),
            }),
        })
    }

    /// A prefix becomes its first address in the layers, and an entry in `kept_bits`.
    fn rewrite(&mut self, given: &Given, of_reply: bool, kept_bits: &mut Vec<KeptBits>) -> Outcome<Vec<Layer>> {
        let mut layers = Vec::new();
        for given in self.flatten(given)? {
            let mut packet = given.packet()?.clone();
            for (number, layer) in (layers.len()..).zip(&mut packet.layers) {
                for field in &mut layer.fields {
                    let kind = layer.header.field_type(&field.name).map(|field_type| field_type.kind);
                    if let Expected::AnyOf(ranges) = &field.value
                        && let (&[(first, last)], Some(FieldKind::Ipv4 | FieldKind::Ipv6)) = (&ranges[..], kind)
                    {
                        let bits = (first ^ last).count_ones();
                        kept_bits.push(KeptBits { of_reply, layer: number, field: field.name.clone(), bits });
                        field.value = Expected::Value(Generator::Constant(first));
                    }
                }
            }
            layers.extend(packet::with_one_value_each(&packet)?.layers);
        }
        Ok(layers)
    }

    fn patterns(&mut self, given: &Given) -> Outcome<Vec<Spanned<Pattern>>> {
        let pattern = |given: &Given| {
            let pattern = arrival_pattern(given)?;
            Ok(Spanned { value: pattern, span: given.packet()?.layers.first().map_or(given.span, |it| it.span) })
        };
        self.flatten(given)?.iter().map(pattern).collect()
    }

    fn pushed(&mut self, given: &Given) -> Outcome<Vec<Layer>> {
        let packets: Vec<Packet> = self.flatten(given)?.iter().map(packet::to_send).collect::<Outcome<_>>()?;
        Ok(packets.into_iter().flat_map(|packet| packet.layers).collect())
    }

    fn popped(&mut self, given: &Given) -> Outcome<Option<Spanned<Pattern>>> {
        let patterns: Vec<Pattern> = self.flatten(given)?.iter().map(sent_pattern).collect::<Outcome<_>>()?;
        let headers: Vec<_> = patterns.into_iter().flat_map(|pattern| pattern.headers).collect();
        if headers.len() > limits::HEADERS {
            return error(given.span, format!("a frame is limited to {} headers", limits::HEADERS)).fail();
        }
        Ok((!headers.is_empty()).then(|| spanned(given, Pattern { headers })))
    }

    fn split(&mut self, given: &Given) -> Outcome<Option<Spanned<Split>>> {
        if let Value::Bool(split) = given.value {
            return Ok(split.then(|| spanned(given, Split::Initiators)));
        }
        let prefix = |client: &Given| match client.value {
            Value::Prefix(prefix) => Some(prefix),
            Value::Address(address) => address.ip().map(Prefix::host),
            _ => None,
        };
        match self.flatten(given)?.iter().map(prefix).collect() {
            Some(clients) => Ok(Some(spanned(given, Split::Clients(clients)))),
            None => given.mismatch("`true`, or the IP addresses or prefixes of the clients").fail(),
        }
    }
}

/// The header whose MACs a frame gets if it needs them.
fn ethernet(span: Span) -> Spanned<Packet> {
    let eth = Layer::new(Header::Standard(Protocol::Eth), span);
    Spanned { value: Packet { layers: vec![eth] }, span }
}

fn speed(given: &Given) -> Outcome<Exact> {
    let allowed = Exact::ratio(1, 1_000_000)..=Exact::whole(1_000_000_000);
    match given.value {
        Value::Quantity(factor) if factor.unit.is_scalar() && allowed.contains(&factor.value) => Ok(factor.value),
        _ => (given.mismatch("a factor between 0.000001 and 1G, such as 2 or 50%"))
            .help("`speed` scales the capture's own timing; for a frame or bit rate, use `rate`")
            .fail(),
    }
}
