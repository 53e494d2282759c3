//! Where the headers of a stream's frames lie on arrival.
//!
//! A frame is dissected only when the bits that decide its structure differ from the last frame's. The payload's
//! length is known, so each header that was sent is recognised by its distance from the payload, however the device has
//! changed the headers outside it.

use std::ops::Range;

use trafspec_ir::program::{Header, Layer, Packet};
use trafspec_ir::trial::Stream;
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{Protocol, bits};

#[derive(Debug, Default)]
pub(crate) struct HeaderMask {
    head_len: usize,
    trailer: usize,
    /// Place, mask and value of each eight bytes that hold structure.
    structure: Vec<(usize, u64, u64)>,
    /// Each length field's place, and what it lacks of the end of the signature.
    lengths: Vec<(usize, isize)>,
    pub ipv4_headers: Vec<Range<usize>>,
    pub transports: Vec<Transport>,
    /// Some headers could not be read.
    pub wrapped: bool,
    /// The bit offset and width of each field that `arrives` names. `None` if the stack is not the one it asks for.
    pub named_fields: Option<Vec<(usize, u32)>>,
    /// The `raw` bytes that `arrives` asks for.
    pub raw: Vec<(usize, Vec<u8>)>,
}

/// A header whose checksum covers the payload.
#[derive(Debug)]
pub(crate) struct Transport {
    pub protocol: Protocol,
    pub start: usize,
    pub checksum_at: usize,
    pub addresses: Range<usize>,
    /// Bytes that it covers beyond the signature.
    pub trailer: usize,
    pub outermost: bool,
    pub may_be_zero: bool,
}

#[inline]
fn word(frame: &[u8], at: usize) -> Option<u64> {
    frame.get(at..)?.first_chunk().map(|bytes| u64::from_ne_bytes(*bytes))
}

impl HeaderMask {
    #[inline]
    pub fn fits(&self, frame: &[u8], head_len: usize, end: usize) -> bool {
        let length = |at: usize| isize::from(frame[at]) << 8 | isize::from(frame[at + 1]);
        self.head_len == head_len
            && self.trailer == frame.len() - end
            && self.structure.iter().all(|&(at, mask, value)| word(frame, at).is_some_and(|word| word & mask == value))
            && self.lengths.iter().all(|&(at, lacks)| length(at) + lacks == end as isize)
    }

    /// The bits that are the same in every frame of this shape and length.
    pub fn fixed_bits(&self, len: usize) -> Vec<u8> {
        let mut fixed = vec![0; len];
        for &(at, mask, _) in &self.structure {
            fixed[at..].iter_mut().zip(mask.to_ne_bytes()).for_each(|(bits, more)| *bits |= more);
        }
        self.lengths.iter().for_each(|&(at, _)| fixed[at..at + 2].fill(0xff));
        fixed
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Known(HeaderSpan),
    /// A `raw` or user's header, and where it starts.
    Opaque(&'a Header, usize),
    Unknown,
}

impl Part<'_> {
    pub fn known(&self) -> Option<HeaderSpan> {
        if let Self::Known(found) = self { Some(*found) } else { None }
    }

    /// `arrives` may stop short of the transport header, but not of a tunnel or a tag.
    pub fn may_be_left_out(&self) -> bool {
        match self {
            Self::Known(found) => found.protocol != Protocol::Ipv4 && found.protocol.field("checksum").is_some(),
            Self::Opaque(..) => true,
            Self::Unknown => false,
        }
    }
}

/// What the spec says about a stream's headers, by distance from the payload.
pub(crate) struct ExpectedHeaders<'a> {
    stream: &'a Stream,
    /// Headers that the one before does not announce, with their sizes.
    hints: Vec<(usize, &'a Header, usize)>,
    /// The spec sets a length, so lengths prove nothing.
    odd_lengths: bool,
}

fn by_distance<V>(packet: &Packet<V>) -> impl Iterator<Item = (usize, &Layer<V>)> {
    let head_len = packet.header_len();
    packet.placed().map(move |(start, layer)| (head_len - start, layer))
}

fn hints<V>(packet: &Packet<V>, sent: bool) -> impl Iterator<Item = (usize, &Header, usize)> {
    let previous = std::iter::once(None).chain(packet.layers.iter().map(Some));
    by_distance(packet).zip(previous).filter_map(move |((distance, layer), previous)| {
        let next_protocol = match (previous.map(|previous| (previous, previous.protocol())), layer.protocol()) {
            (_, None) | (Some((_, None)), _) => false,
            (None, _) => true,
            (Some((previous, Some(outer))), Some(inner)) => {
                let overridden =
                    outer.selector().into_iter().chain(["offset"]).any(|name| previous.get(name).is_some());
                let implied = match outer {
                    Protocol::Vxlan => inner == Protocol::Eth,
                    Protocol::Mpls if inner == Protocol::Mpls => true,
                    Protocol::Mpls | Protocol::Gtpu => inner.is_ip(),
                    _ => outer.next_protocol(outer.selector_for(Some(inner))) == Some(inner) || inner == Protocol::Pfc,
                };
                implied && !((sent || outer == Protocol::Udp) && (overridden || layer.get("tpid").is_some()))
            }
        };
        (!next_protocol && layer.size() > 0).then(|| (distance, &layer.header, layer.size()))
    })
}

impl<'a> ExpectedHeaders<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        let expected = stream.arrives.iter().flat_map(|arrives| hints(arrives, false));
        let sets_length = |layer: &Layer| layer.protocol().is_some() && layer.get("length").is_some();
        let odd_lengths = stream.packet.layers.iter().any(sets_length);
        Self { stream, hints: expected.chain(hints(&stream.packet, true)).collect(), odd_lengths }
    }

    fn hint(&self, distance: usize) -> Option<(&'a Header, usize)> {
        self.hints.iter().find(|hint| hint.0 == distance).map(|&(_, header, size)| (header, size))
    }

    /// `None` if the headers are broken.
    pub fn walk(&self, head: &[u8]) -> Option<Vec<Part<'a>>> {
        let (mut parts, mut at, mut next) = (Vec::new(), 0, Some(Protocol::Eth));
        let mut inner_ip = by_distance(&self.stream.packet)
            .filter_map(|(distance, layer)| Some((distance, layer.protocol().filter(|protocol| protocol.is_ip())?)))
            .last();
        let has_ip = inner_ip.is_some();
        while at < head.len() {
            match self.hint(head.len() - at) {
                Some((Header::Standard(protocol), _)) if at > 0 => next = Some(*protocol),
                Some((header, size)) if header.protocol().is_none() => {
                    parts.push(Part::Opaque(header, at));
                    (at, next) = (at + size, None);
                    continue;
                }
                _ => {}
            }
            if let Some(mut found) = next.and_then(|protocol| dissect::header(head, at, protocol)) {
                if found.protocol == Protocol::Ipv6 && self.hint(head.len() - at - 40).is_some() {
                    found.len = 40;
                }
                parts.push(Part::Known(found));
                (at, next) = (found.end(), found.next);
                continue;
            }
            // The device may have wrapped the frame in something unknown; the IP header that was sent must still be there.
            parts.push(Part::Unknown);
            if !has_ip {
                break;
            }
            let (distance, protocol) = inner_ip.take()?;
            (at, next) = (head.len().checked_sub(distance).filter(|&start| start >= at)?, Some(protocol));
        }
        Some(parts)
    }

    fn sets_checksum(&self, found: &HeaderSpan, head_len: usize) -> bool {
        by_distance(&self.stream.packet).any(|(distance, layer)| {
            distance == head_len - found.start
                && layer.protocol() == Some(found.protocol)
                && layer.get("checksum").is_some()
        })
    }

    /// `None` if the headers are broken or disagree with the frame's length.
    #[cold]
    pub(crate) fn dissect(&self, frame: &[u8], head_len: usize, end: usize) -> Option<HeaderMask> {
        let head = &frame[..head_len];
        let parts = self.walk(head)?;
        let known: Vec<HeaderSpan> = parts.iter().filter_map(Part::known).collect();
        let inner_ip = known.iter().rposition(|found| found.protocol.is_ip()).unwrap_or(0);
        let wrapped = parts.iter().any(|part| matches!(part, Part::Unknown));
        let mut shape = HeaderMask { head_len, trailer: frame.len() - end, wrapped, ..HeaderMask::default() };
        let mut structural = vec![0; frame.len()];
        let (mut ip, mut trailer) = (None, 0);
        for (number, found) in known.iter().enumerate() {
            mark_structure(&mut structural, found, found.end() == head_len);
            let byte_of = |name: &str| found.protocol.field(name).map(|field| found.start + field.offset as usize / 8);
            if let Some((declared, at)) = found.declared_end.zip(byte_of("length")).filter(|_| !self.odd_lengths) {
                // Only a tunnel's headers may take in padding that was added to the frame inside.
                trailer = declared
                    .checked_sub(end)
                    .filter(|&more| more == 0 || number < inner_ip && declared <= frame.len())?;
                shape.lengths.push((at, end as isize - bits::read(head, at * 8, 16) as isize));
            }
            if found.protocol.is_ip() {
                ip = Some(found);
            }
            let Some(checksum_at) = byte_of("checksum").filter(|_| !self.sets_checksum(found, head_len)) else {
                continue;
            };
            match ip {
                _ if found.protocol == Protocol::Ipv4 => shape.ipv4_headers.push(found.start..found.end()),
                Some(ip) if !ip.source_routed => shape.transports.push(Transport {
                    protocol: found.protocol,
                    start: found.start,
                    checksum_at,
                    addresses: ip.start + ip.protocol.addresses().start..ip.start + ip.protocol.addresses().end,
                    trailer,
                    outermost: shape.transports.is_empty(),
                    // RFC 768; and for tunnels over IPv6, RFC 6935.
                    may_be_zero: found.protocol == Protocol::Udp
                        && (ip.protocol == Protocol::Ipv4 || number < inner_ip),
                }),
                _ => {}
            }
        }
        let last_word = frame.len().saturating_sub(8);
        for at in (0..head_len).step_by(8).map(|at| at.min(last_word)) {
            let mask = word(&structural, at)?;
            shape.structure.extend((mask != 0).then_some((at, mask, word(frame, at)? & mask)));
        }
        self.locate_expected(&mut shape, &parts, head);
        Some(shape)
    }

    fn locate_expected(&self, shape: &mut HeaderMask, parts: &[Part<'_>], head: &[u8]) -> Option<()> {
        let layers = &self.stream.arrives.as_ref()?.layers;
        parts.get(layers.len()..).filter(|rest| rest.iter().all(Part::may_be_left_out))?;
        let mut places = Vec::new();
        for (layer, part) in layers.iter().zip(parts) {
            for field in &layer.fields {
                let place = layer.header.place(&field.name)?;
                let offset = match part {
                    Part::Known(found) => found.locate(head, found.protocol.field(&field.name)?)?,
                    Part::Opaque(_, start) => place.within(*start),
                    Part::Unknown => return None,
                };
                places.push((offset, place.width));
            }
            match (part, &layer.header) {
                (Part::Known(found), Header::Standard(protocol)) if found.protocol == *protocol => {}
                (Part::Opaque(Header::Raw(_), start), Header::Raw(bytes)) => shape.raw.push((*start, bytes.clone())),
                (Part::Opaque(found, _), wanted) if *found == wanted => {}
                _ => return None,
            }
        }
        shape.named_fields = Some(places);
        Some(())
    }
}

/// Marks the bits of a header that dissection depends on: all but its ordinary fields.
fn mark_structure(mask: &mut [u8], found: &HeaderSpan, innermost: bool) {
    mask[found.start..found.end()].fill(0xff);
    for field in found.protocol.fields() {
        let selects = Some(field.name) == found.protocol.selector() && !innermost;
        let inside = field.offset >= 0 && field.offset as usize + field.width as usize <= found.len * 8;
        if inside && !selects && !matches!(field.name, "mf" | "offset") {
            bits::write(mask, found.start * 8 + field.offset as usize, field.width, 0);
        }
    }
}
