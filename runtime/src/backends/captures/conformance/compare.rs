//! Compares one captured frame with the frame that the spec builds.
//!
//! A departure must be the same byte for byte. An arrival has been through the device, and so it may differ in what
//! any router or switch may change, in headers that were added, and in what `arrives` describes.

use std::fmt;

use trafspec_ir::program::Traffic;
use trafspec_ir::trial::Stream;
use trafspec_wire::coverage::Coverage;
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{FieldKind, FieldLayout, Holder, Protocol, signature};

const MACS_LEN: usize = 12;

/// Says which outer MACs the spec itself sets. The others depend on the lab, and on what its gateway answered.
#[derive(Clone, Copy)]
pub(super) struct SpecMacs {
    destination: bool,
    source: bool,
}

impl SpecMacs {
    pub fn new(traffic: &Traffic) -> Self {
        let outer = traffic.packet.value.layers.first();
        let destination = outer.is_some_and(|eth| eth.get("dst").is_some());
        let source = outer.is_some_and(|eth| eth.get("src").is_some());
        if traffic.flow.is_some() {
            // A flow's replies swap the two.
            return Self { destination: destination && source, source: destination && source };
        }
        Self { destination, source }
    }

    /// Whether this field of the outer Ethernet header may differ from lab to lab.
    fn leaves_to_lab(self, field: &str) -> bool {
        (field == "dst" && !self.destination) || (field == "src" && !self.source)
    }
}

pub(super) enum Difference {
    Field { protocol: Protocol, field: &'static FieldLayout, planned: u128, captured: u128 },
    MissingHeader(Protocol),
    Size { planned: usize, captured: usize },
    Payload,
}

/// It completes a sentence that starts with "frame 7".
impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Field { protocol, field, planned, captured } => {
                let captured = field.kind.show(captured);
                let planned = field.kind.show(planned);
                write!(out, "has {}.{} = {captured}, where the spec sends {planned}", protocol.name(), field.name)
            }
            Self::MissingHeader(protocol) => write!(out, "lacks the `{}` header that the spec sends", protocol.name()),
            Self::Size { planned, captured } => {
                write!(out, "has {captured} bytes after its headers, where the spec sends {planned}")
            }
            Self::Payload => write!(out, "has another payload than the spec sends"),
        }
    }
}

/// The priority marks of a frame: its DSCP, and those of its VLAN tags and MPLS labels.
#[derive(Default)]
pub(super) struct Class {
    /// The marks that the spec sends, packed into one number.
    pub planned: u32,
    /// The first mark that arrived changed.
    pub change: Option<Difference>,
}

pub(super) struct Comparison<'a> {
    pub stream: &'a Stream,
    pub spec_macs: SpecMacs,
    pub planned: &'a [u8],
    pub captured: &'a [u8],
    /// Where the captured frame's signature ends. Padding may follow.
    pub end: usize,
    /// The capture has no Ethernet headers, and so no MACs and perhaps no VLAN tags.
    pub lacks_ethernet: bool,
}

/// A header of the planned frame, and the captured frame's header that stands for it.
type Pair = (HeaderSpan, Option<HeaderSpan>);

impl Comparison<'_> {
    /// Whether the captured frame is the planned one, apart from padding and the MACs that depend on the lab.
    pub fn left_as_planned(&self) -> bool {
        if self.lacks_ethernet {
            let (difference, class) = self.compare_arrival();
            return difference.is_none() && class.change.is_none();
        }
        let Some(captured) = self.captured.get(..self.planned.len()) else { return false };
        let same_destination = !self.spec_macs.destination || captured[..6] == self.planned[..6];
        let same_source = !self.spec_macs.source || captured[6..MACS_LEN] == self.planned[6..MACS_LEN];
        same_destination && same_source && captured[MACS_LEN..] == self.planned[MACS_LEN..]
    }

    /// Where the planned frame's signature ends, or the frame itself if it has none.
    fn planned_end(&self) -> usize {
        let len = self.planned.len();
        if self.stream.signed { self.stream.packet.ending().payload_end(len) } else { len }
    }

    /// Says how a departure that is not as planned differs.
    pub fn describe_departure(&self) -> String {
        let pairs = self.pair_headers();
        if let Some(size) = self.size_difference(&pairs) {
            return size.to_string();
        }
        for (planned, captured) in &pairs {
            let Some(captured) = captured else { return Difference::MissingHeader(planned.protocol).to_string() };
            for field in planned.protocol.all_fields() {
                // A checksum differs whenever anything under it does, so it would not name the cause.
                let is_checksum = field.kind == FieldKind::Checksum;
                let is_labs = planned.start == 0 && self.spec_macs.leaves_to_lab(field.name);
                if !is_checksum
                    && !is_labs
                    && let Some(difference) = self.field_difference(planned, captured, field)
                {
                    return difference.to_string();
                }
            }
        }
        "has other bytes than the spec sends".to_owned()
    }

    /// Whether the frame is broken in itself, as no tester would have sent it. Then it is the device's work.
    pub fn is_damaged(&self) -> bool {
        !is_well_formed(self.captured) && is_well_formed(self.planned)
    }

    /// Finds the first difference that the device is not known to have made, and any change of class beside it.
    pub fn compare_arrival(&self) -> (Option<Difference>, Class) {
        let pairs = self.pair_headers();
        let was_routed = self.was_routed(&pairs);
        let mut first = self.size_difference(&pairs);
        let mut class = Class::default();
        for (planned, captured) in &pairs {
            let Some(captured) = captured else {
                // With `arrives`, it is for `altered` to say whether a header should be there.
                let is_unseen_tag = self.lacks_ethernet && planned.protocol == Protocol::Vlan;
                if self.stream.arrives.is_none() && !is_unseen_tag {
                    first.get_or_insert(Difference::MissingHeader(planned.protocol));
                }
                continue;
            };
            for field in planned.protocol.all_fields() {
                if self.may_change(planned, field, was_routed) {
                    continue;
                }
                let difference = self.field_difference(planned, captured, field);
                if matches!(field.name, "dscp" | "pcp" | "tc") {
                    let mark = planned.read(self.planned, field).unwrap_or(0) as u32;
                    class.planned = class.planned.rotate_left(field.width) ^ mark;
                    class.change = class.change.or(difference);
                } else {
                    first = first.or(difference);
                }
            }
        }
        if first.is_none() && self.payload_differs() {
            first = Some(Difference::Payload);
        }
        (first, class)
    }

    /// Pairs each planned header with a captured one of its protocol. The pairs are returned outermost first.
    ///
    /// A device adds and removes headers on the outside, so they are matched from the inside. For example, the spec
    /// sends `eth / vlan / ipv4 / udp`, and `eth / ipv4 / gre / ipv4 / udp` arrives. The `udp` and the inner `ipv4` are
    /// paired, the `vlan` has no partner, and the `eth` is paired. The tunnel's headers are not looked at.
    fn pair_headers(&self) -> Vec<Pair> {
        let planned: Vec<HeaderSpan> = dissect::headers(self.planned).collect();
        let mut captured = self.captured_headers(&planned);
        let mut pairs = Vec::new();
        for header in planned.into_iter().rev() {
            let place = captured.iter().rposition(|candidate| candidate.protocol == header.protocol);
            pairs.push((header, place.map(|place| captured[place])));
            captured.truncate(place.unwrap_or(captured.len()));
        }
        pairs.reverse();
        pairs
    }

    /// Inside headers that the dissector does not know, the IP header is found by its distance from the signature.
    fn captured_headers(&self, planned: &[HeaderSpan]) -> Vec<HeaderSpan> {
        let mut captured: Vec<HeaderSpan> = dissect::headers(self.captured).collect();
        let known_end = captured.last().map_or(0, HeaderSpan::end);
        if self.stream.signed
            && let Some(ip) = planned.iter().rfind(|header| header.protocol.is_ip())
            && let Some(start) = self.end.checked_sub(self.planned_end() - ip.start)
            && start >= known_end
        {
            let first = dissect::header(self.captured, start, ip.protocol);
            let next = |last: &HeaderSpan| dissect::header(self.captured, last.end(), last.next?);
            captured.extend(std::iter::successors(first, next).take(planned.len()));
        }
        captured
    }

    /// A router lowers the TTL and replaces both MACs.
    fn was_routed(&self, pairs: &[Pair]) -> bool {
        pairs.iter().any(|(planned, captured)| {
            let Some(captured) = captured else { return false };
            let differs = |name| {
                let field = planned.protocol.field(name);
                field.is_some_and(|field| self.field_difference(planned, captured, field).is_some())
            };
            let has_new_macs = planned.protocol == Protocol::Eth && differs("src") && differs("dst");
            has_new_macs || differs("ttl") || differs("hop_limit")
        })
    }

    /// Whether a difference in this field is no sign of another spec.
    fn may_change(&self, header: &HeaderSpan, field: &FieldLayout, was_routed: bool) -> bool {
        let described = self.stream.arrives.iter().flat_map(|arrives| &arrives.layers);
        let mut described = described.filter(|layer| layer.protocol() == Some(header.protocol));
        if described.any(|layer| layer.fields.iter().any(|named| named.name == field.name)) {
            return true;
        }
        match (header.protocol, field.name) {
            // These follow from the rest of the frame.
            (_, "checksum" | "length" | "bos" | "tpid") => true,
            (Protocol::Eth | Protocol::Vlan, "type") => header.next.is_some(),
            // Routers, queues and firewalls change these in the course of their work.
            (_, "ttl" | "hop_limit" | "ecn" | "dei" | "df" | "flow_label") => true,
            (Protocol::Ipv4, "id") | (Protocol::Tcp, "seq" | "ack" | "window") => true,
            // A firewall clamps the MSS, and the end of a segment sends the packet on to the next.
            _ if matches!(field.holder, Holder::Option(_)) => true,
            (Protocol::Ipv6, "dst" | "next_header") => self.stream.packet.has(Protocol::Srh),
            (Protocol::Eth, _) if header.start == 0 => {
                was_routed || self.lacks_ethernet || self.spec_macs.leaves_to_lab(field.name)
            }
            (Protocol::Eth, _) => was_routed,
            _ => false,
        }
    }

    fn field_difference(
        &self,
        planned_header: &HeaderSpan,
        captured_header: &HeaderSpan,
        field: &'static FieldLayout,
    ) -> Option<Difference> {
        let planned = planned_header.read(self.planned, field)?;
        let captured = captured_header.read(self.captured, field)?;
        (planned != captured).then_some(Difference::Field {
            protocol: planned_header.protocol,
            field,
            planned,
            captured,
        })
    }

    /// Compares what follows the innermost headers. A frame without a signature was known by those very bytes.
    fn size_difference(&self, pairs: &[Pair]) -> Option<Difference> {
        let mut described = self.stream.arrives.iter().flat_map(|arrives| &arrives.layers);
        let may_gain_unknown_header = described.any(|layer| layer.protocol().is_none());
        if !self.stream.signed || may_gain_unknown_header {
            return None;
        }
        let &(planned_header, captured_header) = pairs.last()?;
        let mut captured_header = captured_header?;
        // Where the spec's frame has nothing but Ethernet, a tag that the device added comes after the last pair.
        while captured_header.next == Some(Protocol::Vlan) && planned_header.next != Some(Protocol::Vlan) {
            captured_header = dissect::header(self.captured, captured_header.end(), Protocol::Vlan)?;
        }
        let planned = self.planned_end().saturating_sub(planned_header.end());
        let captured = self.end.saturating_sub(captured_header.end());
        (planned != captured).then_some(Difference::Size { planned, captured })
    }

    fn payload_differs(&self) -> bool {
        if !self.stream.signed {
            return false;
        }
        let payload = &self.planned[self.stream.packet.header_len()..self.planned_end() - signature::LEN];
        !self.captured[..self.end.saturating_sub(signature::LEN)].ends_with(payload)
    }
}

/// Whether a frame is whole, is no fragment, and has right checksums.
fn is_well_formed(frame: &[u8]) -> bool {
    let mut ip: Option<HeaderSpan> = None;
    for header in dissect::headers(frame) {
        let has_possible_length = header.declared_end.is_none_or(|end| end >= header.end() && end <= frame.len());
        if header.fragment || !has_possible_length {
            return false;
        }
        let mut coverage = Coverage::of(frame, &header, ip.as_ref());
        if let Some(end) = ip.and_then(|ip| ip.declared_end).filter(|_| header.protocol != Protocol::Ipv4) {
            if coverage.is_some() && end < header.end() {
                return false;
            }
            coverage = coverage.map(|coverage| coverage.ending_at(end));
        }
        if coverage.is_some_and(|coverage| coverage.is_wrong(frame)) {
            return false;
        }
        if header.protocol.is_ip() {
            ip = Some(header);
        }
    }
    true
}
