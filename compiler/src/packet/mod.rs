//! Headers, their fields, and stacks of them.

mod fields;
mod generators;
pub(crate) mod membership;
mod options;
pub(crate) mod patterns;
mod weights;

use std::rc::Rc;

pub(crate) use fields::scalar_bits;
pub(crate) use generators::GENERATORS;
pub(crate) use options::FUNCTIONS as OPTIONS;
use trafspec_ir::limits;
use trafspec_ir::program::{Expected, Field, Header, Layer, Packet};
use trafspec_ir::source::Span;
use trafspec_wire::Protocol;

use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error};
use crate::value::{Given, Value};

pub(crate) const FUNCTIONS: Builtins = &[
    ("raw", raw),
    ("min_size", |_, a| Ok(Value::size(membership::with_router_alert(a.exactly(["packet"])?[0].packet()?).min_size()))),
    ("reverse", reverse),
];

fn single(layer: Layer<Expected>) -> Value {
    Value::Packet(Rc::new(Packet { layers: vec![layer] }))
}

fn raw(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let [hex] = arguments.exactly(["hex"])?;
    compiler.charge(hex.value.weight(), hex.span)?;
    Ok(single(Layer::new(Header::Raw(hex.hex()?), arguments.span)))
}

fn reverse(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let [given] = arguments.exactly(["packet"])?;
    compiler.charge(given.value.weight(), given.span)?;
    let mut packet = given.packet()?.clone();
    packet.reverse();
    Ok(Value::Packet(Rc::new(packet)))
}

impl Compiler<'_> {
    /// A header with the fields that a call sets.
    pub(crate) fn layer(&mut self, header: Header, arguments: &Arguments) -> Outcome<Value> {
        self.fill(header, arguments).map(single)
    }

    pub(crate) fn stack(&mut self, outer: &Given, inner: &Given, span: Span) -> Outcome<Value> {
        let layers = outer.packet()?.layers.iter().chain(&inner.packet()?.layers);
        if layers.clone().count() > limits::HEADERS {
            return error(span, format!("a frame is limited to {} headers", limits::HEADERS)).fail();
        }
        self.charge(outer.value.weight() + inner.value.weight(), span)?;
        Ok(Value::Packet(Rc::new(Packet { layers: layers.cloned().collect() })))
    }
}

/// A TCP header with only these options, for one step of a flow.
pub(crate) fn tcp_options(given: &Given) -> Outcome<Layer> {
    let list = options::list(Protocol::Tcp, given)?;
    let mut tcp = Layer::new(Header::Standard(Protocol::Tcp), given.span);
    tcp.fields = list.fields;
    tcp.layout.options = Some(list.bytes);
    Ok(to_send(&given.with(&single(tcp)))?.layers.remove(0))
}

/// The packet as it is sent: every field has one value for each frame.
pub(crate) fn to_send(given: &Given) -> Outcome<Packet> {
    let completed = membership::completed(given.packet()?)?;
    with_one_value_each(&completed)
}

/// The same for headers to which nothing may be added, such as a rewrite's.
pub(crate) fn with_one_value_each(packet: &Packet<Expected>) -> Outcome<Packet> {
    let field = |Field { name, value, span }: &Field<Expected>| match value {
        Expected::Value(generator) => Ok(Field { name: name.clone(), value: generator.clone(), span: *span }),
        Expected::AnyOf(_) => error(*span, format!("`{name}` needs one value in each frame that is sent"))
            .help("to vary it, use `cycle(list)` or `inc(start, count)`; a list or a prefix is for `arrives`")
            .fail(),
    };
    let layer = |layer: &Layer<Expected>| {
        let fields = layer.fields.iter().map(field).collect::<Outcome<_>>()?;
        Ok(Layer { header: layer.header.clone(), fields, layout: layer.layout.clone(), span: layer.span })
    };
    Ok(Packet { layers: packet.layers.iter().map(layer).collect::<Outcome<_>>()? })
}
