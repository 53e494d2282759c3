//! Generators as values, and what they and the packets that hold them cost to copy.

use std::rc::Rc;

use trafspec_ir::program::{Expected, Field, Generator, Packet};

use super::{AddressKind, Value};

/// A generator, and what it gives.
pub(crate) struct Sequence {
    pub generator: Generator,
    pub element: Element,
    /// The function that made it, or `imix`.
    pub name: &'static str,
}

/// What a value, or each value of a generator, is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Element {
    Number,
    Size,
    Bool,
    /// A list of TCP flags, joined into one number.
    Flags,
    Address(AddressKind),
}

impl Element {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::Size => "a size",
            Self::Bool => "true or false",
            Self::Flags => "a list of TCP flags",
            Self::Address(kind) => kind.describe(),
        }
    }

    /// What a generator of both is. A bare number may stand among sizes or flags.
    pub(crate) fn unify(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Number, both @ (Self::Size | Self::Flags)) | (both @ (Self::Size | Self::Flags), Self::Number) => {
                Some(both)
            }
            _ => (self == other).then_some(self),
        }
    }
}

pub(crate) fn sequence(name: &'static str, element: Element, generator: Generator) -> Value {
    Value::Generator(Rc::new(Sequence { generator, element, name }))
}

impl Sequence {
    pub(crate) fn imix() -> Value {
        sequence("imix", Element::Size, Generator::Mix { values: vec![64, 594, 1518], weights: vec![7, 4, 1] })
    }
}

pub(crate) fn generator_weight(generator: &Generator) -> usize {
    match generator {
        Generator::Cycle { values, .. } | Generator::Mix { values, .. } => 1 + values.len() / 4,
        _ => 1,
    }
}

pub(crate) fn field_weight(field: &Field<Expected>) -> usize {
    match &field.value {
        Expected::Value(generator) => generator_weight(generator),
        Expected::AnyOf(ranges) => 1 + ranges.len() / 2,
    }
}

pub(crate) fn packet_weight(packet: &Packet<Expected>) -> usize {
    packet.layers.iter().map(|layer| 1 + layer.size() / 64 + layer.fields.iter().map(field_weight).sum::<usize>()).sum()
}
