//! One captured frame, reduced to what a stream could say of it.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};

use trafspec_ir::program::{Generator, Header, Layer, Packet, Trailer};
use trafspec_ir::source::Span;
use trafspec_wire::capture::Ethernet;
use trafspec_wire::coverage::{Algorithm, Coverage, State};
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::signature::{self, Signature};
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, FieldKind, FieldLayout, MAX_FRAME, MIN_FRAME, Protocol, bits, checksum};

use crate::import::spec_text::blank_like;

/// Deeper headers count as payload.
const MOST_HEADERS: usize = 16;
/// The most payload bytes that are written into a spec.
const MOST_SPELLED: usize = 64;
const MACS_LEN: usize = 12;

/// A header as a spec would lay it out.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub protocol: Protocol,
    /// Within [`Frame::head`].
    pub start: usize,
    /// This has the header's optional parts, and no field set.
    pub blank: Cow<'static, [u8]>,
}

impl Part {
    /// Adds to `head` the header that has this layout, and the fields of the `captured` one.
    fn append(&self, captured: &[u8], head: &mut Vec<u8>) {
        if let Cow::Borrowed(blank) = self.blank {
            return head.extend(&captured[..blank.len()]);
        }
        head.extend(&*self.blank);
        for field in self.protocol.all_fields() {
            if let (Some(from), Some(to)) = (field.locate(captured), field.locate(&self.blank)) {
                let value = bits::read(captured, from as usize, field.width);
                bits::write(&mut head[self.start..], to as usize, field.width, value);
            }
        }
    }

    /// Reads one of the fields that every such header has.
    pub fn read(&self, frame: &Frame, name: &str) -> Option<u128> {
        let field = self.protocol.field(name)?;
        Some(bits::read(&frame.head[self.start..], field.locate(&self.blank)?.try_into().ok()?, field.width))
    }
}

/// A field of one of a stack's headers.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub header: usize,
    pub field: &'static FieldLayout,
    offset: usize,
}

impl Slot {
    pub fn all(stack: &[Part]) -> Vec<Self> {
        let mut slots = Vec::new();
        for (header, part) in stack.iter().enumerate() {
            // The type before a tag is the same two bytes as the tag's `tpid`, and so it is with SNAP's `length`.
            let reaches_back = |next: &Part| next.protocol.fields().iter().any(|field| field.offset < 0);
            let lends_type = stack.get(header + 1).is_some_and(reaches_back);
            let fields = part.protocol.all_fields().filter(|field| field.name != "type" || !lends_type);
            slots.extend(fields.filter_map(|field| {
                let offset = (part.start * 8).saturating_add_signed(field.locate(&part.blank)? as isize);
                Some(Self { header, field, offset })
            }));
        }
        slots
    }

    pub fn read(&self, frame: &Frame) -> u128 {
        bits::read(&frame.head, self.offset, self.field.width)
    }

    pub fn is_computed(&self) -> bool {
        self.field.name == "length" || self.field.kind == FieldKind::Checksum
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Fill {
    #[default]
    Zeros,
    Incrementing,
    Repeat(Box<[u8]>),
    /// These bytes, then zeros.
    Prefix(Box<[u8]>),
    /// The digest of bytes that are too long to spell out.
    Other(u64),
}

impl Fill {
    fn of(bytes: &[u8]) -> Self {
        let Some(last) = bytes.iter().rposition(|&byte| byte != 0) else { return Self::Zeros };
        let repeats = |&period: &usize| bytes[period..] == bytes[..bytes.len() - period];
        if bytes.iter().enumerate().all(|(at, &byte)| byte == at as u8) {
            Self::Incrementing
        } else if let Some(period) = (1..=MOST_SPELLED.min(bytes.len() / 2)).find(repeats) {
            Self::Repeat(bytes[..period].into())
        } else if last < MOST_SPELLED {
            Self::Prefix(bytes[..=last].into())
        } else {
            Self::Other(digest(bytes))
        }
    }

    fn byte(&self, at: usize) -> Option<u8> {
        match self {
            Self::Zeros => Some(0),
            Self::Incrementing => Some(at as u8),
            Self::Repeat(bytes) => Some(bytes[at % bytes.len()]),
            Self::Prefix(bytes) => Some(bytes.get(at).copied().unwrap_or(0)),
            Self::Other(_) => None,
        }
    }

    /// Whether this, cut to its length, is the payload of `frame`.
    pub fn gives(&self, frame: &Frame) -> bool {
        *self == frame.fill
            || (0..frame.payload_len).all(|at| self.byte(at) == frame.fill.byte(at) && self.byte(at).is_some())
    }

    pub fn digest(&self) -> u64 {
        match self {
            Self::Zeros => 0,
            Self::Incrementing => 1,
            Self::Repeat(bytes) | Self::Prefix(bytes) => digest(bytes),
            Self::Other(digest) => *digest,
        }
    }
}

/// Sets of headers, one bit each.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    pub options: u16,
    /// The length does not reach to the frame's end, or reaches past it.
    pub odd_length: u16,
    /// The checksum is not the one that a stream would compute.
    pub odd_checksum: u16,
    /// It is the one that `checksum = bad` gives.
    pub bad_checksum: u16,
}

#[derive(Default)]
pub(super) struct Frame {
    /// Its place in the sample, counted from 0.
    pub number: usize,
    /// Nanoseconds from the capture's first frame.
    pub time: f64,
    /// How long the link had been busy with other frames: the most by which they can have delayed this one.
    pub wait: f64,
    pub head: Box<[u8]>,
    /// With the FCS, and within what a stream may send.
    pub size: u32,
    /// The stream that its signature names.
    pub signed: Option<u16>,
    pub fill: Fill,
    pub payload_len: usize,
    pub marks: Marks,
    pub digest: u64,
}

impl Frame {
    /// Fills `stack`. `None` if there is no whole Ethernet header. Only a `thorough` reading looks past the headers.
    pub fn read(ethernet: &Ethernet, stack: &mut Vec<Part>, thorough: bool) -> Option<Self> {
        let whole = ethernet.bytes;
        let mut found = headers(whole);
        let before_trailer = payload_end(&found, whole.len()).filter(|_| !ethernet.is_cut());
        if before_trailer.is_none() {
            found.pop_if(|last| has_trailer(last));
        }
        let body = &whole[..before_trailer.unwrap_or(whole.len())];
        let signature = Signature::at_end(body).filter(|_| !ethernet.is_cut() && whole.len() >= MIN_FRAME - FCS_LEN);
        let signature = signature.filter(|_| ends_in_payload(&found, body.len()));
        let content = &body[..body.len() - signature.map_or(0, |_| signature::LEN)];
        if signature.is_some() && before_trailer.is_none() {
            found = headers(content);
            found.pop_if(|last| has_trailer(last));
        }
        let payload = &content[found.last()?.end()..];
        let (mut head, mut marks) = (Vec::new(), Marks::default());
        stack.clear();
        for (at, header) in found.iter().enumerate() {
            let protocol = header.protocol;
            let captured = &content[header.start..header.end()];
            let part = Part { protocol, start: head.len(), blank: blank_like(protocol, captured) };
            part.append(captured, &mut head);
            if header.len != part.blank.len() {
                marks.options |= 1 << at;
                if let Some(field) = protocol.field("next_header") {
                    let next = protocol.selector_for(found.get(at + 1).map(|next| next.protocol));
                    bits::write(&mut head[part.start..], field.offset as usize, field.width, next.into());
                }
            }
            marks.odd_length |= u16::from(header.declared_end.is_some_and(|end| end != ethernet.len)) << at;
            let total = thorough.then(|| checksum_total(ethernet, &found[..=at])).flatten();
            marks.odd_checksum |= u16::from(total.is_some_and(|total| total != 0xffff)) << at;
            marks.bad_checksum |= u16::from(total == Some(0xfffe)) << at;
            stack.push(part);
        }
        Some(Self {
            head: head.into(),
            size: (ethernet.len + FCS_LEN).clamp(MIN_FRAME, MAX_FRAME) as u32,
            signed: signature.map(|signature| signature.stream),
            fill: if thorough { Fill::of(payload) } else { Fill::Zeros },
            payload_len: payload.len(),
            marks,
            digest: if thorough { frame_digest(whole, signature.is_some(), ethernet.made_header) } else { 0 },
            ..Self::default()
        })
    }

    pub fn wire_bits(&self) -> f64 {
        f64::from(self.size + FRAME_OVERHEAD as u32) * 8.0
    }

    /// Who sends it to whom. Without MACs that differ, IP addresses and ports have to tell.
    pub fn ends(&self, stack: &[Part]) -> [u64; 2] {
        let macs = [&self.head[6..MACS_LEN], &self.head[..6]];
        if macs[0] != macs[1] {
            return macs.map(digest);
        }
        let pair = |part: &Part| {
            let range = match part.protocol {
                Protocol::Udp | Protocol::Tcp => 0..4,
                other => other.addresses(),
            };
            let bytes = &self.head[part.start..][range];
            let (source, destination) = bytes.split_at(bytes.len() / 2);
            (source != destination).then(|| [digest(source), digest(destination)])
        };
        stack.iter().find_map(pair).unwrap_or_default()
    }
}

/// Whether a signature would lie clear of the headers, whose counters pass its check now and then.
fn ends_in_payload(found: &[HeaderSpan], len: usize) -> bool {
    // These leave their content to be guessed, so a signature can look like one more header.
    let open = |outer: &HeaderSpan| {
        matches!(outer.protocol, Protocol::Mpls | Protocol::Gtpu | Protocol::Udp | Protocol::Vxlan)
    };
    let overlap = found.windows(2).find(|pair| pair[1].end() + signature::LEN > len);
    overlap.is_none_or(|pair| open(&pair[0]) && pair[1].protocol != Protocol::Vxlan && !has_trailer(&pair[1]))
}

fn has_trailer(header: &HeaderSpan) -> bool {
    matches!(header.protocol, Protocol::Esp | Protocol::Sctp | Protocol::Bth)
}

/// Returns where a stream of these headers ends its payload, if the last has a trailer and `len` has room for that.
fn payload_end(found: &[HeaderSpan], len: usize) -> Option<usize> {
    let last = found.last().filter(|last| has_trailer(last))?;
    // Optional parts come in whole words, so they move no trailer.
    let layer = |header: &HeaderSpan| Layer::<Generator>::new(Header::Standard(header.protocol), Span::default());
    let ending = Packet { layers: found.iter().map(layer).collect() }.ending();
    let end = ending.packet_end(len).checked_sub(ending.trailers_len())?;
    // A DATA chunk may not be empty.
    (end >= last.end() + usize::from(last.protocol == Protocol::Sctp)).then_some(end)
}

/// Returns whether this is an IGMP or MLD message that a spec can write, with only padding after it.
fn is_plain_message(frame: &[u8], message: &HeaderSpan) -> bool {
    let (header, rest) = frame[message.start..].split_at(message.len);
    blank_like(message.protocol, header).len() == header.len() && rest.iter().all(|&byte| byte == 0)
}

fn headers(content: &[u8]) -> Vec<HeaderSpan> {
    let mut found = Vec::new();
    for header in dissect::headers(content).take(MOST_HEADERS) {
        // If a spec cannot name one of the extension headers, they all stay inside the IPv6 header's span.
        let extensions: Vec<HeaderSpan> = header.extensions(content).collect::<Option<_>>().unwrap_or_default();
        let len = extensions.first().map_or(header.len, |first| first.start - header.start);
        found.push(HeaderSpan { len, ..header });
        found.extend(extensions);
    }
    found.truncate(MOST_HEADERS);
    // A spec puts a hop-by-hop header before any MLD message that has none.
    if let [.., outer, last] = &mut found[..]
        && outer.protocol == Protocol::HopByHop
        && let Some(mld) = last.read_as(content, Protocol::Mld).filter(|mld| is_plain_message(content, mld))
    {
        *last = mld;
    }
    let doubtful = |at: usize| match (found[at - 1].protocol, found[at].protocol) {
        // A counter of UDP ports passes through those of the tunnels.
        (Protocol::Udp, Protocol::Vxlan) => content[found[at].start] & 0x08 == 0,
        (Protocol::Udp, Protocol::VxlanGpe) => content[found[at].start] != Protocol::VxlanGpe.blank()[0],
        (Protocol::Udp, Protocol::Geneve | Protocol::Gre) => found[at].next.is_none(),
        (Protocol::Udp, Protocol::Mpls) => !found[at..].iter().any(|header| header.protocol.is_ip()),
        (Protocol::Geneve | Protocol::Gre, Protocol::Vlan) => true,
        (outer, Protocol::Igmp) => outer != Protocol::Ipv4 || !is_plain_message(content, &found[at]),
        (_, Protocol::Sctp) => found[at].len < Protocol::Sctp.blank().len(),
        _ => false,
    };
    found.truncate((1..found.len()).find(|&at| doubtful(at)).unwrap_or(found.len()));
    found
}

/// The sum over what a stream's checksum would cover, for the last of `found`. `None` if it has none or is cut.
fn checksum_total(ethernet: &Ethernet, found: &[HeaderSpan]) -> Option<u16> {
    let frame = ethernet.bytes;
    let header = found.last()?;
    let coverage = Coverage::among(frame, found, found.len() - 1)?;
    if header.protocol == Protocol::Ipv4 {
        Some(checksum::fold(coverage.total(frame)))
    } else if coverage.is_absent(frame) {
        Some(0)
    } else if ethernet.is_cut() {
        None
    } else if coverage.algorithm != Algorithm::Internet {
        Some(if coverage.state(frame) == State::Right { 0xffff } else { 0 })
    } else {
        Some(checksum::fold(coverage.ending_at(frame.len()).total(frame)))
    }
}

/// Of a frame without its signature.
pub(super) fn frame_digest(frame: &[u8], is_signed: bool, made_header: bool) -> u64 {
    let start = if made_header { MACS_LEN } else { 0 };
    if !is_signed {
        return digest(&frame[start..]);
    }
    let found = headers(frame);
    let Some(end) = payload_end(&found, frame.len()) else {
        return digest(&frame[start..frame.len() - signature::LEN]);
    };
    // A CRC changes with the signature, so all that counts is whether it is right.
    let mut unsigned = frame.to_vec();
    unsigned[end - signature::LEN..end].fill(0);
    for coverage in Coverage::all(frame).iter().filter(|coverage| coverage.state(frame) == State::Right) {
        unsigned[coverage.field..][..coverage.algorithm.width()].fill(1);
    }
    if let Some(esp) = found.last().filter(|last| last.protocol == Protocol::Esp) {
        let packet_end = found.iter().rev().find_map(|header| header.declared_end).unwrap_or(0);
        if let Some(packet) = frame.get(esp.start..packet_end).filter(|packet| packet.len() > signature::LEN) {
            let (at, value) = Trailer::esp_check(packet);
            if packet[at..] == value {
                unsigned[esp.start + at..packet_end].fill(1);
            }
        }
    }
    digest(&unsigned[start..])
}

fn digest(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
