//! Where the headers of a stream's frames lie on arrival, kept so that the next frame need not be dissected.
//!
//! A frame is dissected only when the bits that decide its structure differ from the last frame's. In
//! `eth / ipv4 / udp` those are the EtherType, and the IP version, header length, fragment fields and protocol.
//! Addresses and ports are not among them, and the lengths need only agree with the length of the frame.

use std::ops::Range;

use trafspec_ir::program::{Expected, Header, Packet};
use trafspec_wire::dissect::HeaderSpan;
use trafspec_wire::{Protocol, bits};

use super::ether_type;
use super::expected_headers::{ExpectedHeaders, Part};
use super::tuple::TuplePlace;

const WORD: usize = 8;

#[derive(Debug, Default)]
pub(super) struct HeaderMask {
    /// This many bytes come before the payload.
    head_len: usize,
    /// This many bytes follow the signature.
    trailer: usize,
    structure: Vec<StructureWord>,
    lengths: Vec<LengthField>,
    /// These are the IPv4 headers whose checksums must be right.
    pub ipv4_headers: Vec<Range<usize>>,
    pub transports: Vec<Transport>,
    /// This is where the innermost TCP or UDP header has its ports, and its IP header the addresses.
    pub tuple: Option<TuplePlace>,
    /// Some headers could not be read.
    pub is_wrapped: bool,
    /// This is `None` if the stream has no `arrives`, or if the headers are not the ones that it asks for.
    pub named_fields: Option<NamedFields>,
}

/// Eight bytes of which some bits decide the structure.
#[derive(Debug)]
struct StructureWord {
    at: usize,
    mask: u64,
    value: u64,
}

#[derive(Debug)]
struct LengthField {
    at: usize,
    /// The field's value plus this is the end of the signature.
    to_end: isize,
}

/// A header whose checksum covers the payload.
#[derive(Debug)]
pub(super) struct Transport {
    pub protocol: Protocol,
    pub start: usize,
    pub checksum_at: usize,
    /// These are the addresses of its pseudo-header.
    pub addresses: Range<usize>,
    /// The checksum covers this many bytes beyond the signature.
    pub trailer: usize,
    pub is_outermost: bool,
    /// A checksum of 0 means that there is none.
    pub may_be_zero: bool,
}

/// Where the things that `arrives` names lie in the frame.
#[derive(Debug, Default)]
pub(super) struct NamedFields {
    /// These are the bit offset and the width of each field, in the order of `arrives`.
    pub places: Vec<(usize, u32)>,
    /// These are the start and the expected bytes of each `raw` header.
    pub raw: Vec<(usize, Vec<u8>)>,
}

#[inline]
fn word(frame: &[u8], at: usize) -> Option<u64> {
    let bytes = frame.get(at..)?.first_chunk()?;
    Some(u64::from_ne_bytes(*bytes))
}

/// Returns the byte of the frame at which a field of this header starts.
fn field_start(found: &HeaderSpan, name: &str) -> Option<usize> {
    found.protocol.field(name).map(|field| found.start + field.offset as usize / 8)
}

fn addresses_of(ip: &HeaderSpan) -> Range<usize> {
    let within_header = ip.protocol.addresses();
    ip.start + within_header.start..ip.start + within_header.end
}

impl HeaderMask {
    /// Dissects a frame whose payload starts at `head_len` and whose signature ends at `end`.
    /// Returns `None` if its headers are broken, or disagree with its length.
    #[cold]
    pub fn new(expected: &ExpectedHeaders<'_>, frame: &[u8], head_len: usize, end: usize) -> Option<Self> {
        let head = &frame[..head_len];
        let parts = expected.walk(head)?;
        let known: Vec<HeaderSpan> = parts.iter().filter_map(Part::known).collect();
        if !expected.allows(&parts) || known.iter().any(|found| ether_type::is_garbled(expected.stream, head, found)) {
            return None;
        }
        // The last header announces only the payload. A port there may vary, but a constant EtherType may not.
        let last_selector_may_vary = !ether_type::ends_in_constant_type(&expected.stream.packet);
        let inner_ip = known.iter().rposition(|found| found.protocol.is_ip()).unwrap_or(0);
        let mut mask = Self {
            head_len,
            trailer: frame.len() - end,
            is_wrapped: parts.iter().any(|part| matches!(part, Part::Unknown)),
            named_fields: expected.stream.arrives.as_ref().and_then(|arrives| NamedFields::find(arrives, &parts, head)),
            ..Self::default()
        };
        let mut structure_bits = vec![0; frame.len()];
        let mut last_ip = None;
        let mut covered_trailer = 0;
        for (number, found) in known.iter().enumerate() {
            let is_tunnel = number < inner_ip;
            mark_structure(&mut structure_bits, found, found.end() == head_len && last_selector_may_vary);
            if !expected.sets_length
                && let Some(declared_end) = found.declared_end
                && let Some(at) = field_start(found, "length")
            {
                // Only a tunnel's headers may take in padding that was added to the frame inside.
                let furthest_end = if is_tunnel { frame.len() } else { end };
                if !(end..=furthest_end).contains(&declared_end) {
                    return None;
                }
                covered_trailer = declared_end - end;
                mask.lengths.push(LengthField { at, to_end: end as isize - bits::read(head, at * 8, 16) as isize });
            }
            if found.protocol.is_ip() {
                last_ip = Some(found);
            }
            if let (Protocol::Tcp | Protocol::Udp, Some(ip)) = (found.protocol, last_ip) {
                mask.tuple = Some(TuplePlace { addresses: addresses_of(ip), ports: found.start });
            }
            if !expected.sets_checksum(found, head_len) {
                mask.add_checksum(found, last_ip, covered_trailer, is_tunnel);
            }
        }
        for at in (0..head_len).step_by(WORD) {
            // The last word moves back if it would run past the end of the frame.
            let at = at.min(frame.len().saturating_sub(WORD));
            let bits = word(&structure_bits, at)?;
            if bits != 0 {
                mask.structure.push(StructureWord { at, mask: bits, value: word(frame, at)? & bits });
            }
        }
        Some(mask)
    }

    /// Notes a header's checksum, if it has one that can be checked. `ip` is the last IP header up to this one.
    fn add_checksum(&mut self, found: &HeaderSpan, ip: Option<&HeaderSpan>, trailer: usize, is_tunnel: bool) {
        let Some(checksum_at) = field_start(found, "checksum") else { return };
        if found.protocol == Protocol::Ipv4 {
            self.ipv4_headers.push(found.start..found.end());
            return;
        }
        // With a routing header, the destination in the pseudo-header is not the one in the IP header.
        let Some(ip) = ip.filter(|ip| !ip.source_routed) else { return };
        self.transports.push(Transport {
            protocol: found.protocol,
            start: found.start,
            checksum_at,
            addresses: addresses_of(ip),
            trailer,
            is_outermost: self.transports.is_empty(),
            // RFC 768 allows this over IPv4, and RFC 6935 for tunnels over IPv6.
            may_be_zero: found.protocol == Protocol::Udp && (ip.protocol == Protocol::Ipv4 || is_tunnel),
        });
    }

    /// Returns whether dissecting this frame would give this mask again.
    #[inline]
    pub fn fits(&self, frame: &[u8], head_len: usize, end: usize) -> bool {
        let is_same = |it: &StructureWord| word(frame, it.at).is_some_and(|word| word & it.mask == it.value);
        let is_right = |field: &LengthField| {
            let length = u16::from_be_bytes([frame[field.at], frame[field.at + 1]]);
            length as isize + field.to_end == end as isize
        };
        self.head_len == head_len
            && self.trailer == frame.len() - end
            && self.structure.iter().all(is_same)
            && self.lengths.iter().all(is_right)
    }

    /// Returns the bits that are the same in every frame that fits this mask and is `len` bytes long.
    pub fn fixed_bits(&self, len: usize) -> Vec<u8> {
        let mut fixed = vec![0; len];
        for word in &self.structure {
            for (bits, more) in fixed[word.at..].iter_mut().zip(word.mask.to_ne_bytes()) {
                *bits |= more;
            }
        }
        for field in &self.lengths {
            fixed[field.at..field.at + 2].fill(0xff);
        }
        fixed
    }
}

impl NamedFields {
    /// Returns `None` if the headers that arrived are not the ones that `arrives` asks for.
    fn find(arrives: &Packet<Expected>, parts: &[Part<'_>], head: &[u8]) -> Option<Self> {
        let left_out = parts.get(arrives.layers.len()..)?;
        if !left_out.iter().all(Part::may_be_left_out) {
            return None;
        }
        let mut named = Self::default();
        for (layer, part) in arrives.layers.iter().zip(parts) {
            match (part, &layer.header) {
                (Part::Known(found), Header::Standard(protocol)) if found.protocol == *protocol => {}
                (Part::Opaque(Header::Raw(_), start), Header::Raw(bytes)) => named.raw.push((*start, bytes.clone())),
                (Part::Opaque(found, _), wanted) if *found == wanted => {}
                _ => return None,
            }
            for field in &layer.fields {
                let place = layer.header.place(&field.name)?;
                let offset = match part {
                    Part::Known(found) => found.locate(head, found.protocol.field(&field.name)?)?,
                    Part::Opaque(_, start) => place.within(*start),
                    Part::Unknown => return None,
                };
                named.places.push((offset, place.width));
            }
        }
        Some(named)
    }
}

/// Marks the bits of a header that dissection depends on, which are all but its ordinary fields.
fn mark_structure(mask: &mut [u8], found: &HeaderSpan, selector_may_vary: bool) {
    mask[found.start..found.end()].fill(0xff);
    for field in found.protocol.fields() {
        let selects_next_header = Some(field.name) == found.protocol.selector() && !selector_may_vary;
        let marks_fragment = matches!(field.name, "mf" | "offset");
        let is_inside = field.offset >= 0 && field.offset as usize + field.width as usize <= found.len * 8;
        if is_inside && !selects_next_header && !marks_fragment {
            bits::write(mask, found.start * 8 + field.offset as usize, field.width, 0);
        }
    }
}
