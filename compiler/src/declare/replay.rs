//! Replays.

use std::rc::Rc;

use trafspec_ir::limits;
use trafspec_ir::program::{Cut, Header, Layer, Order, Packet, Payload, Prefix, RateSpec, Replay, Split, Traffic};
use trafspec_ir::source::{Span, Spanned};
use trafspec_ir::units::Exact;
use trafspec_wire::Protocol;

use super::stream::{rate, spanned};
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::packet;
use crate::value::{Given, Member, Value};

pub(super) fn default_attribute(name: &str) -> Option<Value> {
    match name {
        "speed" | "loops" => Some(Value::number(1)),
        "rewrite" => Some(Value::list(Vec::new())),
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
        let rewrite = self.optional(replay, "rewrite", Self::rewrite);
        let reply_rewrite = self.optional(replay, "reply_rewrite", Self::rewrite);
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
            }),
        })
    }

    fn rewrite(&mut self, given: &Given) -> Outcome<Vec<Layer>> {
        let packets: Vec<Packet> = self.flatten(given)?.iter().map(packet::to_send).collect::<Outcome<_>>()?;
        Ok(packets.into_iter().flat_map(|packet| packet.layers).collect())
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
