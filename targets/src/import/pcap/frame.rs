//! One captured frame, reduced to what a stream could say of it.

use std::hash::{DefaultHasher, Hasher};

use trafspec_wire::capture::Ethernet;
use trafspec_wire::coverage::Coverage;
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::signature::{self, Signature};
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, FieldLayout, MAX_FRAME, MIN_FRAME, Protocol, bits, checksum};

/// Deeper headers count as payload.
const MOST_HEADERS: usize = 16;
/// The most payload bytes that are written into a spec.
const MOST_SPELLED: usize = 64;
const MACS_LEN: usize = 12;

const GRE_WITH_KEY: [u8; 8] = [0x20, 0, 0, 0, 0, 0, 0, 0];

/// A header as a spec would send it: without options.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub protocol: Protocol,
    /// Within [`Frame::head`].
    pub start: usize,
    pub keyed: bool,
}

impl Part {
    pub fn blank(&self) -> &'static [u8] {
        if self.keyed { &GRE_WITH_KEY } else { self.protocol.blank() }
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
            let before_tag = stack.get(header + 1).is_some_and(|next| next.protocol == Protocol::Vlan);
            // The type before a tag is the same two bytes as the tag's `tpid`.
            let fields = part.protocol.all_fields().filter(|field| field.name != "type" || !before_tag);
            slots.extend(fields.filter_map(|field| {
                let offset = (part.start * 8).saturating_add_signed(field.locate(part.blank())? as isize);
                Some(Self { header, field, offset })
            }));
        }
        slots
    }

    pub fn read(&self, frame: &Frame) -> u128 {
        bits::read(&frame.head, self.offset, self.field.width)
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.field.name, "length" | "checksum")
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
        let signature = Signature::at_end(whole).filter(|_| !ethernet.is_cut() && whole.len() >= MIN_FRAME - FCS_LEN);
        let signature = signature.filter(|_| ends_in_payload(whole));
        let content = &whole[..whole.len() - signature.map_or(0, |_| signature::LEN)];
        let found = headers(content);
        let payload = &content[found.last()?.end()..];
        let (mut head, mut marks) = (Vec::new(), Marks::default());
        stack.clear();
        for (at, header) in found.iter().enumerate() {
            let protocol = header.protocol;
            let key = protocol.field("key").and_then(|key| header.read(content, key));
            let part = Part { protocol, start: head.len(), keyed: key.is_some() };
            head.extend(&content[header.start..][..protocol.blank().len()]);
            head.extend(key.iter().flat_map(|&key| (key as u32).to_be_bytes()));
            if header.len > part.blank().len() {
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
            digest: if thorough { frame_digest(content, ethernet.made_header) } else { 0 },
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
fn ends_in_payload(frame: &[u8]) -> bool {
    // These leave their content to be guessed, so a signature can look like one more header.
    let open = |outer: &HeaderSpan| {
        matches!(outer.protocol, Protocol::Mpls | Protocol::Gtpu | Protocol::Udp | Protocol::Vxlan)
    };
    let found = headers(frame);
    let overlap = found.windows(2).find(|pair| pair[1].end() > frame.len() - signature::LEN);
    overlap.is_none_or(|pair| open(&pair[0]) && pair[1].protocol != Protocol::Vxlan)
}

fn headers(content: &[u8]) -> Vec<HeaderSpan> {
    let mut found: Vec<HeaderSpan> = dissect::headers(content).take(MOST_HEADERS).collect();
    let doubtful = |at: usize| match (found[at - 1].protocol, found[at].protocol) {
        // A counter of UDP ports passes through those of the tunnels.
        (Protocol::Udp, Protocol::Vxlan) => content[found[at].start] & 0x08 == 0,
        (Protocol::Udp, Protocol::VxlanGpe) => content[found[at].start] != Protocol::VxlanGpe.blank()[0],
        (Protocol::Udp, Protocol::Geneve | Protocol::Gre) => found[at].next.is_none(),
        (Protocol::Udp, Protocol::Mpls) => !found[at..].iter().any(|header| header.protocol.is_ip()),
        (Protocol::Geneve | Protocol::Gre, Protocol::Vlan) => true,
        _ => false,
    };
    found.truncate((1..found.len()).find(|&at| doubtful(at)).unwrap_or(found.len()));
    found
}

/// The sum over what a stream's checksum would cover, for the last of `found`. `None` if it has none or is cut.
fn checksum_total(ethernet: &Ethernet, found: &[HeaderSpan]) -> Option<u16> {
    let frame = ethernet.bytes;
    let header = found.last().filter(|header| header.protocol.fields().iter().any(|field| field.name == "checksum"))?;
    let coverage = Coverage::among(frame, found, found.len() - 1)?;
    if header.protocol == Protocol::Ipv4 {
        Some(checksum::fold(coverage.total(frame)))
    } else if coverage.is_absent(frame) {
        Some(0)
    } else if ethernet.is_cut() {
        None
    } else {
        Some(checksum::fold(coverage.ending_at(frame.len()).total(frame)))
    }
}

/// Of a frame without its signature.
pub(super) fn frame_digest(content: &[u8], made_header: bool) -> u64 {
    digest(&content[if made_header { MACS_LEN } else { 0 }..])
}

fn digest(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
