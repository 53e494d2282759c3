//! Stacks of headers, with the fields that a spec sets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::coverage::Coverage;
use trafspec_wire::{Arguments, FCS_LEN, Holder, MIN_FRAME, Protocol, bits, signature};

use super::{Generator, Header, Place};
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
    #[serde(default, skip_serializing_if = "LayoutArguments::is_empty")]
    pub layout: LayoutArguments,
    pub span: Span,
}

/// The arguments of a header that shape it, and are no field's value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct LayoutArguments {
    /// The bytes of `options = […]`, without padding. The values of named options are fields, and are 0 here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<u8>>,
    /// The length of `segments = […]`, whose items are fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segments: Option<usize>,
    /// `checksum = good`: the header has a computed checksum, even if it may go without.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub good_checksum: bool,
}

impl LayoutArguments {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a spec can give a field.
pub trait FieldValue {
    /// The value, if it is the same in every frame.
    fn constant(&self) -> Option<u128>;
}

impl FieldValue for Generator {
    fn constant(&self) -> Option<u128> {
        Generator::constant(self)
    }
}

impl FieldValue for Expected {
    fn constant(&self) -> Option<u128> {
        match self {
            Self::Value(generator) => generator.constant(),
            Self::AnyOf(_) => None,
        }
    }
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

impl<V: FieldValue> Arguments for Layer<V> {
    fn has(&self, field: &str) -> bool {
        self.field(field).is_some() || (field == "checksum" && self.layout.good_checksum)
    }

    fn constant(&self, field: &str) -> Option<u128> {
        self.get(field)?.constant()
    }

    fn options(&self) -> &[u8] {
        self.layout.options.as_deref().unwrap_or_default()
    }
}

impl<V> Layer<V> {
    /// A header with nothing set.
    pub fn new(header: Header, span: Span) -> Self {
        Self { header, fields: Vec::new(), layout: LayoutArguments::default(), span }
    }

    pub fn protocol(&self) -> Option<Protocol> {
        self.header.protocol()
    }

    pub fn is_ipv6_extension(&self) -> bool {
        self.protocol().is_some_and(Protocol::is_ipv6_extension)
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
}

impl<V: FieldValue> Layer<V> {
    /// Every field that this header has with its arguments. The optional ones come last.
    pub fn places(&self) -> Vec<(&str, Place)> {
        let mut places: Vec<_> = self.header.fixed_places().collect();
        let optional = self.protocol().map_or(&[][..], Protocol::optional_fields);
        places.extend(optional.iter().filter_map(|field| Some((field.name, self.place(field.name)?))));
        places
    }

    /// Returns `None` if this header, with its arguments, has no such field.
    pub fn place(&self, name: &str) -> Option<Place> {
        let optional = self.protocol().and_then(|protocol| protocol.field(name));
        match optional.filter(|field| field.holder != Holder::Header) {
            Some(field) => Some(Place { offset: field.locate(&self.blank())?, width: field.width, kind: field.kind }),
            None => self.header.fixed_place(name),
        }
    }

    /// The header's bytes with nothing set and nothing computed.
    pub fn blank(&self) -> Vec<u8> {
        match &self.header {
            Header::Standard(protocol) => protocol.blank_for(self),
            Header::Raw(bytes) => bytes.clone(),
            Header::Custom(custom) => {
                let mut bytes = vec![0; self.size()];
                for (field, (_, place)) in custom.fields.iter().zip(self.header.fixed_places()) {
                    bits::write(&mut bytes, place.within(0), place.width, field.default);
                }
                bytes
            }
        }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        match &self.header {
            Header::Standard(protocol) => protocol.len_for(self),
            Header::Raw(bytes) => bytes.len(),
            Header::Custom(custom) => custom.fields.iter().map(|field| field.bits as usize).sum::<usize>().div_ceil(8),
        }
    }
}

impl<V: FieldValue> Packet<V> {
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
        let mut head = head.to_vec();
        for (number, (start, layer)) in self.placed().enumerate() {
            let Some(protocol) = layer.protocol() else {
                let field = layer.header.checksum_name().and_then(|name| layer.place(name));
                checksums
                    .extend(field.map(|field| (number, Coverage::to_payloads_end(start, field.within(start) / 8))));
                continue;
            };
            // The last segment is the final destination in every frame, however many are left in this one.
            if let Some(place) = layer.place("left")
                && layer.get("left").is_some_and(|left| left.constant().is_none())
            {
                bits::write(&mut head, place.within(start), place.width, 1);
            }
            let coverage = Coverage::planned(&head, protocol, start..start + layer.size(), ip);
            checksums.extend(coverage.map(|coverage| (number, coverage)));
            if protocol.is_ip() {
                ip = Some((start, protocol));
            }
        }
        checksums
    }

    /// The language's `min_size`.
    pub fn min_size(&self) -> usize {
        (MIN_FRAME + 4 * self.outer_tags().count()).max(self.unpadded_size(false))
    }

    /// The size of a stream that gives none. It is still a legal frame once a device has taken its tags off.
    pub fn default_size(&self, signed: bool) -> usize {
        self.ending().round_up(self.min_size().max(self.least_size(signed)) - FCS_LEN) + FCS_LEN
    }

    /// The least size that a stream of this packet may have. 802.1Q lets a tagged frame be as short as any other.
    pub fn least_size(&self, signed: bool) -> usize {
        MIN_FRAME.max(self.unpadded_size(signed))
    }

    /// The size of a frame that holds only the headers, any signature and trailers, and the FCS.
    pub fn unpadded_size(&self, signed: bool) -> usize {
        let signature_len = if signed { signature::LEN } else { 0 };
        // A DATA chunk may not be empty.
        let least_payload = usize::from(self.layers.last().and_then(Layer::protocol) == Some(Protocol::Sctp));
        let ending = self.ending();
        ending.round_up(self.header_len() + signature_len.max(least_payload) + ending.trailers_len()) + FCS_LEN
    }
}

impl<V> Packet<V> {
    /// The VLAN tags and MPLS labels that follow the outer Ethernet header.
    pub fn outer_tags(&self) -> impl Iterator<Item = &Layer<V>> {
        self.layers.iter().skip(1).take_while(|layer| matches!(layer.protocol(), Some(Protocol::Vlan | Protocol::Mpls)))
    }

    /// The innermost header that is not `raw` or a user's.
    pub fn innermost(&self) -> Option<Protocol> {
        self.layers.iter().rev().find_map(Layer::protocol)
    }

    /// The position of the nearest standard header outside layer `number`, other than an IPv6 extension header.
    pub fn enclosing(&self, number: usize) -> Option<usize> {
        self.layers[..number].iter().rposition(|layer| layer.protocol().is_some() && !layer.is_ipv6_extension())
    }

    /// Whether a segment routing header belongs to the innermost IP header, whose `dst` is then not the final one.
    pub fn routes_innermost_packet(&self) -> bool {
        let mut innermost = self.layers.iter().rev().filter_map(Layer::protocol).take_while(|it| !it.is_ip());
        innermost.any(|protocol| protocol == Protocol::Srh)
    }

    pub fn has(&self, protocol: Protocol) -> bool {
        self.layers.iter().any(|layer| layer.protocol() == Some(protocol))
    }

    pub fn outer_ip(&self) -> Option<&Layer<V>> {
        self.layers.iter().find(|layer| layer.protocol().is_some_and(Protocol::is_ip))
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

        let is_of_ip = |protocol: Protocol| protocol.is_ip() || protocol.is_ipv6_extension();
        let ip_layers = self.layers.iter().filter(|layer| layer.protocol().is_some_and(is_of_ip));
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
