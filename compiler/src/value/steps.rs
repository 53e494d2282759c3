//! The items of a flow's `steps`, as values.

use std::fmt;
use std::rc::Rc;

use trafspec_ir::program::{Generator, Layer, Side};
use trafspec_ir::source::{Span, Spanned};
use trafspec_ir::units::{Quantity, Time, Unit};
use trafspec_wire::TCP_FLAGS;
use trafspec_wire::tcp_flags::{ACK, FIN, SYN};

use super::{Value, generator_weight, join};

/// The built-in lists of steps.
pub(crate) const EXCHANGES: [(&str, [(Side, u8); 3]); 2] = [
    ("handshake", [(Side::Client, SYN), (Side::Server, SYN | ACK), (Side::Client, ACK)]),
    ("teardown", [(Side::Client, FIN | ACK), (Side::Server, FIN | ACK), (Side::Client, ACK)]),
];

/// An item of `steps`. A `repeat` stays folded until the flow's `step_delay` is known.
pub(crate) struct Part {
    pub kind: Kind,
    pub span: Span,
    /// The frames that it unfolds to.
    pub frames: usize,
    pub depth: usize,
    pub weight: usize,
}

pub(crate) enum Kind {
    Frame { side: Side, flags: u8, size: Option<Spanned<Generator>>, options: Option<Box<Layer>> },
    Wait(Time),
    Repeat { rounds: usize, body: Vec<Rc<Part>>, every: Option<Spanned<Time>> },
}

impl Part {
    pub(crate) fn new(kind: Kind, span: Span) -> Self {
        let (frames, depth, weight) = match &kind {
            Kind::Frame { size, options, .. } => {
                let of_options = options.iter().flat_map(|tcp| &tcp.fields).map(|field| &field.value);
                let generators = size.iter().map(|size| &size.value).chain(of_options);
                let option_bytes = options.as_ref().map_or(0, |tcp| tcp.size());
                (1, 0, generators.map(generator_weight).sum::<usize>() + option_bytes / 8)
            }
            Kind::Wait(_) => (0, 0, 0),
            Kind::Repeat { rounds, body, .. } => (
                rounds.saturating_mul(body.iter().map(|part| part.frames).sum()),
                1 + body.iter().map(|part| part.depth).max().unwrap_or(0),
                body.iter().map(|part| part.weight).fold(0, usize::saturating_add),
            ),
        };
        Self { kind, span, frames, depth, weight: weight.saturating_add(1) }
    }
}

impl From<Part> for Value {
    fn from(part: Part) -> Self {
        Self::Step(Rc::new(part))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Frame { side, flags, size, options } => {
                let flags = TCP_FLAGS.iter().filter(|(_, bit)| flags & bit != 0).map(|(name, _)| (*name).to_owned());
                let size = size.as_ref().map(|size| match size.value.constant() {
                    Some(bytes) => format!("size = {bytes}B"),
                    None => "size = …".to_owned(),
                });
                let options = options.as_ref().map(|_| "options = …".to_owned());
                let function = if *side == Side::Client { "client" } else { "server" };
                write!(out, "{function}({})", flags.chain(size).chain(options).collect::<Vec<_>>().join(", "))
            }
            Kind::Wait(time) => write!(out, "wait({})", shown(*time)),
            Kind::Repeat { rounds, body, every } => {
                let every = every.as_ref().map_or(String::new(), |every| format!(", every = {}", shown(every.value)));
                write!(out, "repeat({rounds}, [{}]{every})", join(body, ", ", |part| part.to_string()))
            }
        }
    }
}

pub(crate) fn shown(time: Time) -> Quantity {
    Quantity::new(time.0, Unit::Time)
}

fn empty_steps(frames: &[(Side, u8)], span: Span) -> Value {
    let step =
        |&(side, flags): &(Side, u8)| Part::new(Kind::Frame { side, flags, size: None, options: None }, span).into();
    Value::list(frames.iter().map(step).collect())
}

/// `handshake` or `teardown`, as named at `span`.
pub(crate) fn exchange(name: &str, span: Span) -> Option<Value> {
    EXCHANGES.iter().find(|(known, _)| *known == name).map(|(_, frames)| empty_steps(frames, span))
}

pub(crate) fn default_steps(is_tcp: bool, span: Span) -> Value {
    match is_tcp {
        true => Value::list(EXCHANGES.iter().map(|(_, frames)| empty_steps(frames, span)).collect()),
        false => empty_steps(&[(Side::Client, 0), (Side::Server, 0)], span),
    }
}
