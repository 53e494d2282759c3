//! Stacks of headers, with the fields that a spec sets.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::coverage::Coverage;
use trafspec_wire::{FCS_LEN, FieldKind, MIN_FRAME, Protocol, bits, signature};

use super::Generator;
use crate::source::Span;

/// Outermost header first. `V` is [`Generator`] for what is sent, and [`Expected`] for `arrives`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Packet<V = Generator> {
    pub layers: Vec<Layer<V>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{V}Layer")]
pub struct Layer<V = Generator> {
    pub header: Header,
    /// Only those that are set; the rest are defaults or are computed.
    pub fields: Vec<Field<V>>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Header {
    Standard(Protocol),
    Custom(Arc<CustomHeader>),
    Raw(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct CustomHeader {
    pub name: String,
    pub fields: Vec<CustomField>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct CustomField {
    pub name: String,
    /// 1 to 128.
    #[schemars(range(min = 1, max = 128))]
    pub bits: u32,
    pub default: u128,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{V}Field")]
pub struct Field<V = Generator> {
    /// As in the header's layout.
    pub name: String,
    pub value: V,
    /// Of the value.
    pub span: Span,
}

/// What a field must hold on arrival.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    /// Taken at the frame's own index.
    Value(Generator),
    /// Any value in these ranges, both ends included: a prefix or a list.
    AnyOf(Vec<(u128, u128)>),
}

/// Where a field lies in its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// In bits; see `FieldLayout::offset`.
    pub offset: i32,
    pub width: u32,
    pub kind: FieldKind,
}

impl Place {
    /// The bit offset in the frame, for a header that starts at byte `start`.
    pub fn within(self, start: usize) -> usize {
        (start * 8).saturating_add_signed(self.offset as isize)
    }
}

impl Header {
    pub fn name(&self) -> &str {
        match self {
            Self::Standard(protocol) => protocol.name(),
            Self::Custom(custom) => &custom.name,
            Self::Raw(_) => "raw",
        }
    }

    pub fn protocol(&self) -> Option<Protocol> {
        match self {
            Self::Standard(protocol) => Some(*protocol),
            _ => None,
        }
    }

    /// Every field with its name, in wire order.
    pub fn places(&self) -> impl Iterator<Item = (&str, Place)> {
        let standard = self.protocol().map_or(&[][..], Protocol::fields);
        let custom = if let Self::Custom(custom) = self { &custom.fields[..] } else { &[] };
        let standard = standard.iter().map(|f| (f.name, Place { offset: f.offset, width: f.width, kind: f.kind }));
        standard.chain(custom.iter().scan(0i32, |next, field| {
            let offset = std::mem::replace(next, next.saturating_add_unsigned(field.bits));
            Some((field.name.as_str(), Place { offset, width: field.bits, kind: FieldKind::Number }))
        }))
    }

    pub fn place(&self, field: &str) -> Option<Place> {
        self.places().find(|(name, _)| *name == field).map(|(_, place)| place)
    }
}

impl<V> Layer<V> {
    pub fn protocol(&self) -> Option<Protocol> {
        self.header.protocol()
    }

    pub fn field(&self, name: &str) -> Option<&Field<V>> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&V> {
        self.field(name).map(|field| &field.value)
    }

    /// Sets a field that the spec did not write, or replaces one.
    pub fn set(&mut self, name: &str, value: V) {
        self.fields.retain(|field| field.name != name);
        self.fields.push(Field { name: name.to_owned(), value, span: self.span });
    }

    /// The header's bytes with nothing set and nothing computed.
    pub fn blank(&self) -> Vec<u8> {
        match &self.header {
            Header::Standard(Protocol::Gre) if self.get("key").is_some() => Protocol::GRE_WITH_KEY.to_vec(),
            Header::Standard(protocol) => protocol.blank().to_vec(),
            Header::Raw(bytes) => bytes.clone(),
            Header::Custom(custom) => {
                let mut bytes = vec![0; self.size()];
                for (field, (_, place)) in custom.fields.iter().zip(self.header.places()) {
                    bits::write(&mut bytes, place.within(0), place.width, field.default);
                }
                bytes
            }
        }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        match &self.header {
            Header::Standard(Protocol::Gre) if self.get("key").is_some() => Protocol::GRE_WITH_KEY.len(),
            Header::Standard(protocol) => protocol.blank().len(),
            Header::Raw(bytes) => bytes.len(),
            Header::Custom(custom) => custom.fields.iter().map(|field| field.bits as usize).sum::<usize>().div_ceil(8),
        }
    }
}

impl<V> Packet<V> {
    /// The bytes that the headers take.
    pub fn header_len(&self) -> usize {
        self.layers.iter().map(Layer::size).sum()
    }

    /// Each header with the byte at which it starts.
    pub fn placed(&self) -> impl Iterator<Item = (usize, &Layer<V>)> {
        self.layers.iter().scan(0, |next, layer| Some((std::mem::replace(next, *next + layer.size()), layer)))
    }

    /// Each checksum of the stack with the number of its layer, outermost first. `head` is the bytes of the headers.
    pub fn checksums(&self, head: &[u8]) -> Vec<(usize, Coverage)> {
        let mut checksums = Vec::new();
        let mut ip = None;
        for (number, (start, layer)) in self.placed().enumerate() {
            let Some(protocol) = layer.protocol() else { continue };
            let coverage = Coverage::planned(head, protocol, start..start + layer.size(), ip);
            checksums.extend(coverage.map(|coverage| (number, coverage)));
            if protocol.is_ip() {
                ip = Some((start, protocol));
            }
        }
        checksums
    }

    /// The VLAN tags and MPLS labels that follow the outer Ethernet header.
    pub fn outer_tags(&self) -> impl Iterator<Item = &Layer<V>> {
        self.layers.iter().skip(1).take_while(|layer| matches!(layer.protocol(), Some(Protocol::Vlan | Protocol::Mpls)))
    }

    /// The innermost header that is not `raw` or a user's.
    pub fn innermost(&self) -> Option<Protocol> {
        self.layers.iter().rev().find_map(Layer::protocol)
    }

    pub fn outer_ip(&self) -> Option<&Layer<V>> {
        self.layers.iter().find(|layer| layer.protocol().is_some_and(Protocol::is_ip))
    }

    /// The language's `min_size`.
    pub fn min_size(&self) -> usize {
        (MIN_FRAME + 4 * self.outer_tags().count()).max(self.header_len() + FCS_LEN)
    }

    /// The size of a stream that gives none. It is still a legal frame once a device has taken its tags off.
    pub fn default_size(&self, signed: bool) -> usize {
        self.min_size().max(self.least_size(signed))
    }

    /// The least size that a stream of this packet may have. 802.1Q lets a tagged frame be as short as any other.
    pub fn least_size(&self, signed: bool) -> usize {
        MIN_FRAME.max(self.unpadded_size(signed))
    }

    /// The size of a frame that holds only the headers, any signature and the FCS.
    pub fn unpadded_size(&self, signed: bool) -> usize {
        let signature_len = if signed { signature::LEN } else { 0 };
        self.header_len() + signature_len + FCS_LEN
    }

    /// As in `eth / ipv4 / udp`.
    pub fn stack(&self) -> String {
        self.layers.iter().map(|layer| layer.header.name()).collect::<Vec<_>>().join(" / ")
    }

    /// Swaps the sources and destinations that are set, at every layer but a tunnel's own UDP ports.
    pub fn reverse(&mut self) {
        const PAIRS: [(&str, &str); 3] = [("src", "dst"), ("sender_mac", "target_mac"), ("sender_ip", "target_ip")];
        let mut carries_a_header = false;
        for layer in self.layers.iter_mut().rev() {
            let protocol = layer.protocol();
            if protocol.is_some() && !(protocol == Some(Protocol::Udp) && carries_a_header) {
                for field in &mut layer.fields {
                    let mut both_ways = PAIRS.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
                    if let Some((_, other)) = both_ways.find(|(name, _)| *name == field.name) {
                        other.clone_into(&mut field.name);
                    }
                }
            }
            carries_a_header |= protocol.is_some();
        }
    }

    /// Visits each set field with a name for it that stays the same when outer headers come and go.
    fn name_fields(&mut self, mut visit: impl FnMut(&mut V, [&str; 2])) {
        for (depth, layer) in self.layers.iter_mut().rev().enumerate() {
            for field in &mut layer.fields {
                visit(&mut field.value, [&depth.to_string(), &field.name]);
            }
        }
    }
}

impl Packet {
    /// Gives each unseeded `random` a seed of its own, which depends on the traffic's name.
    pub(crate) fn seed_randoms(&mut self, traffic: &str) {
        self.name_fields(|value, [depth, field]| value.seed_from(&[traffic, depth, field]));
    }

    /// Whether the spec gives a field a value that can make the packet an IP fragment.
    pub fn names_fragments(&self) -> bool {
        // A fragment header may follow any of these.
        const EXTENSION_HEADERS: [u128; 4] = [0, 43, 44, 60];

        let ip_layers = self.layers.iter().filter(|layer| layer.protocol().is_some_and(Protocol::is_ip));
        ip_layers.flat_map(|layer| &layer.fields).any(|field| {
            let (least, most) = field.value.bounds().unwrap_or((0, u128::MAX));
            match &*field.name {
                "mf" | "offset" => most > 0,
                "next_header" => EXTENSION_HEADERS.iter().any(|number| (least..=most).contains(number)),
                _ => false,
            }
        })
    }

    /// Gives each IPv4 header that sets no `id` a random one, so that the fragments of two frames can be told apart.
    pub(crate) fn vary_ipv4_ids(&mut self) {
        for layer in &mut self.layers {
            if layer.protocol() == Some(Protocol::Ipv4) && layer.get("id").is_none() {
                layer.set("id", Generator::Random { min: 0, max: u16::MAX.into(), seed: None });
            }
        }
    }

    pub fn generators(&self) -> impl Iterator<Item = &Generator> {
        self.layers.iter().flat_map(|layer| &layer.fields).map(|field| &field.value)
    }
}

impl Packet<Expected> {
    /// Seeds as the sent packet is seeded, so that the same `random` in the same place expects what was sent.
    pub(crate) fn seed_randoms(&mut self, traffic: &str) {
        self.name_fields(|expected, [depth, field]| {
            if let Expected::Value(value) = expected {
                value.seed_from(&[traffic, depth, field]);
            }
        });
    }
}
