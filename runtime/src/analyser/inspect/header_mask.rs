//! Where the headers of a stream's frames lie on arrival, kept so that the next frame need not be dissected.
//!
//! A frame is dissected only when the bits that decide its structure differ from the last frame's. In
//! `eth / ipv4 / udp` those are the EtherType, and the IP version, header length, fragment fields and protocol.
//! Addresses and ports are not among them, and the lengths need only agree with the length of the frame.

use std::ops::Range;

use trafspec_ir::program::{Generator, Header, Layer, Packet};
use trafspec_wire::coverage::{Algorithm, Coverage, PseudoHeader, Zero};
use trafspec_wire::dissect::HeaderSpan;
use trafspec_wire::{Protocol, bits, tcp_flags};

use super::expected_headers::{ExpectedHeaders, Part};
use super::named_fields::NamedFields;
use super::tuple::TuplePlace;
use super::unusual_headers::{Excused, UnusualHeaders, announces_content, has_checked_number};
use super::{encapsulations, ether_type};

const WORD: usize = 8;
/// These flags say which step of a conversation a segment is. A device may change the others.
const STEP_FLAGS: u8 = tcp_flags::SYN | tcp_flags::ACK | tcp_flags::FIN | tcp_flags::RST;
const TCP_FLAGS_AT: usize = 13;
/// Beside the field that selects the next header, these decide how the rest of the frame is read.
const STRUCTURE_FIELDS: [&str; 5] = ["mf", "offset", "left", "last_entry", "oui"];

#[derive(Default)]
pub(super) struct HeaderMask {
    /// This many bytes come before the payload.
    head_len: usize,
    /// This many bytes follow the signature.
    trailer: usize,
    structure: Vec<StructureWord>,
    lengths: Vec<LengthField>,
    /// The spec varies these fields, and each frame must have the values that it left with.
    pub varying: Vec<Excused>,
    /// These are the IPv4 headers whose checksums must be right.
    pub ipv4_headers: Vec<Range<usize>>,
    pub transports: Vec<Transport>,
    /// This is where the innermost TCP or UDP header has its ports, and its IP header the addresses.
    pub tuple: Option<TuplePlace>,
    /// Some headers could not be read, or lie inside an ICMP message that may be an error which quotes them.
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
    is_gre: bool,
    pub start: usize,
    pub checksum_at: usize,
    pub pseudo_header: Option<PseudoHeader>,
    /// The checksum covers this many bytes beyond the signature.
    pub trailer: usize,
    /// The checksum is not final if the kernel has left one for hardware to finish.
    pub may_be_pending: bool,
    /// A checksum of 0 means that there is none.
    pub may_be_zero: bool,
    /// A checksum of 0 is wrong, though it has the same sum as a right one of all ones.
    pub forbids_zero: bool,
}

impl Transport {
    /// `end` is where the signature ends.
    #[inline]
    pub fn pseudo_header_sum(&self, frame: &[u8], end: usize) -> Option<u64> {
        let pseudo_header = self.pseudo_header.as_ref()?;
        let length = match pseudo_header.length_field {
            Some(at) => u16::from_be_bytes([frame[at], frame[at + 1]]).into(),
            None => end + self.trailer - self.start,
        };
        Some(pseudo_header.sum_with_length(frame, length))
    }

    /// A NIC finishes a checksum rightly only if its field holds the sum of the pseudo-header.
    #[cold]
    pub fn can_be_finished(&self, frame: &[u8], end: usize) -> bool {
        let field = u16::from_be_bytes([frame[self.checksum_at], frame[self.checksum_at + 1]]);
        self.pseudo_header_sum(frame, end).is_none_or(|sum| sum % 0xffff == u64::from(field) % 0xffff)
    }
}

#[inline]
fn word(frame: &[u8], at: usize) -> Option<u64> {
    let bytes = frame.get(at..)?.first_chunk()?;
    Some(u64::from_ne_bytes(*bytes))
}

/// Returns the byte of the frame at which a field of this header starts.
fn field_start(head: &[u8], found: &HeaderSpan, name: &str) -> Option<usize> {
    Some(found.locate(head, found.protocol.field(name)?)? / 8)
}

/// Returns where the DATA chunk of an SCTP header says that it ends.
fn chunk_end(head: &[u8], found: &HeaderSpan) -> Option<usize> {
    if found.protocol != Protocol::Sctp {
        return None;
    }
    let length = found.read(head, found.protocol.field("length")?)?;
    Some(found.start + found.protocol.length_excludes()? + length as usize)
}

fn addresses_of(ip: &HeaderSpan) -> Range<usize> {
    let within_header = ip.protocol.addresses();
    ip.start + within_header.start..ip.start + within_header.end
}

/// Returns whether the last header before the payload has a number for its content that the spec varies.
fn ends_in_varying_protocol(packet: &Packet) -> bool {
    let number = |last: &Layer| last.get(last.protocol()?.selector()?).map(Generator::constant);
    packet.layers.last().and_then(number) == Some(None)
}

/// Returns whether any EtherType or protocol number among these headers no longer says what follows it.
fn has_garbled_type(expected: &ExpectedHeaders<'_>, head: &[u8], parts: &[Part<'_>]) -> bool {
    parts.iter().enumerate().any(|(number, part)| {
        let Some(found) = part.known() else { return false };
        let precedes_unknown = matches!(parts.get(number + 1), Some(Part::Unknown));
        ether_type::is_garbled(expected.stream, head, &found)
            || (precedes_unknown && !encapsulations::may_announce_unknown(expected.stream, head, &found))
    })
}

impl HeaderMask {
    /// Dissects frame `index`, whose payload starts at `head_len` and whose signature ends at `end`.
    /// Returns `None` if its headers are broken, or disagree with its length.
    #[cold]
    pub fn new(expected: &ExpectedHeaders<'_>, frame: &[u8], index: u64, head_len: usize, end: usize) -> Option<Self> {
        let head = &frame[..head_len];
        let parts = expected.walk(head)?;
        let known: Vec<HeaderSpan> = parts.iter().filter_map(Part::known).collect();
        let mut unusual = UnusualHeaders::new(expected, head, index);
        if !expected.allows(&parts) || has_garbled_type(expected, head, &parts) || !unusual.are_all_meant(&parts) {
            return None;
        }
        // The last header announces only the payload. A port there may vary, but a constant protocol number may not.
        let last_selector_may_vary = match known.last() {
            Some(last) if announces_content(last.protocol) => ends_in_varying_protocol(&expected.stream.packet),
            Some(last) if has_checked_number(last.protocol) => false,
            _ => !ether_type::ends_in_constant_type(&expected.stream.packet),
        };
        let is_added_icmp = |found: &HeaderSpan| {
            matches!(found.protocol, Protocol::Icmp | Protocol::Icmpv6)
                && found.end() < head_len
                && expected.sent_as(found, head_len).is_none()
        };
        let inner_ip = known.iter().rposition(|found| found.protocol.is_ip()).unwrap_or(0);
        let mut mask = Self {
            head_len,
            trailer: frame.len() - end,
            is_wrapped: parts.iter().any(|part| matches!(part, Part::Unknown)) || known.iter().any(is_added_icmp),
            named_fields: NamedFields::find(expected, &parts, head),
            ..Self::default()
        };
        let mut structure_bits = vec![0; frame.len()];
        let mut last_ip = None;
        let mut covered_trailer = 0;
        for (number, found) in known.iter().enumerate() {
            let is_tunnel = number < inner_ip;
            mark_structure(&mut structure_bits, head, found, found.end() == head_len && last_selector_may_vary);
            for extension in found.extensions(head).flatten() {
                mark_structure(&mut structure_bits, head, &extension, false);
            }
            if let Some(declared_end) = found.declared_end.or_else(|| chunk_end(head, found))
                && let Some(at) = field_start(head, found, "length")
                && !unusual.excuses(found, "length")
            {
                // Only a tunnel's headers may take in padding that was added to the frame inside.
                let own_end = end + expected.trailers_within(head_len - found.start);
                let furthest_end = if is_tunnel { frame.len() } else { own_end };
                if !(own_end..=furthest_end).contains(&declared_end) {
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
            // A checksum that the spec sets may be wrong on purpose, and a device may update it. A UDP checksum of 0 is
            // not wrong but absent, so one that the device puts in its place must be right.
            let set_checksum = expected.sent_as(found, head_len).and_then(|sent| sent.get("checksum"));
            let was_absent = found.protocol == Protocol::Udp && set_checksum.and_then(Generator::constant) == Some(0);
            if set_checksum.is_none() || was_absent || mask.needs_good_checksum(found.start) {
                // A translator from IPv4 must add the checksum that IPv6 needs (RFC 7915, 4.5).
                let sends_ipv6 = expected.stream.packet.layers.iter().any(|it| it.protocol() == Some(Protocol::Ipv6));
                let carries_ethernet = known[number..].iter().any(|later| later.protocol == Protocol::Eth);
                let needs_none = is_tunnel || carries_ethernet || (was_absent && sends_ipv6);
                mask.add_checksum(head, found, last_ip, covered_trailer, needs_none);
            }
        }
        for part in &parts {
            if let Part::Opaque(header, start) = *part {
                mask.add_computed_fields(expected, head, header, start, end)?;
            }
        }
        if let Some(step) = &expected.stream.step
            && let Some(tcp) = known.last().filter(|last| last.protocol == Protocol::Tcp)
        {
            if (head[tcp.start + TCP_FLAGS_AT] ^ step.flags) & STEP_FLAGS != 0 {
                return None;
            }
            structure_bits[tcp.start + TCP_FLAGS_AT] |= STEP_FLAGS;
        }
        for field in unusual.excused {
            if field.is_constant() {
                bits::write(&mut structure_bits, field.offset, field.width, (1 << field.width) - 1);
            } else {
                mask.varying.push(field);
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
    /// With `needs_none`, a UDP header may do without a checksum even over IPv6.
    fn add_checksum(
        &mut self,
        head: &[u8],
        found: &HeaderSpan,
        ip: Option<&HeaderSpan>,
        trailer: usize,
        needs_none: bool,
    ) {
        let Some(coverage) = Coverage::of(head, found, ip) else { return };
        if found.protocol == Protocol::Ipv4 {
            self.ipv4_headers.push(coverage.bytes);
            return;
        }
        if coverage.has_unknown_destination() || coverage.algorithm != Algorithm::Internet {
            return;
        }
        let is_over_ipv4 = ip.is_some_and(|ip| ip.protocol == Protocol::Ipv4);
        let is_required = self.needs_good_checksum(found.start);
        let is_outermost = self.transports.iter().all(|outer| outer.is_gre);
        // RFC 768 allows this over IPv4, and RFC 6935 for tunnels over IPv6.
        let may_be_zero = coverage.zero == Zero::MeansNone && (is_over_ipv4 || needs_none) && !is_required;
        self.transports.push(Transport {
            is_gre: found.protocol == Protocol::Gre,
            start: found.start,
            checksum_at: coverage.field,
            pseudo_header: coverage.pseudo_header,
            trailer,
            // GRE's covers the checksum of the packet inside, which may be the one that is unfinished.
            may_be_pending: is_outermost || found.protocol == Protocol::Gre,
            may_be_zero,
            forbids_zero: coverage.zero != Zero::Ordinary && !may_be_zero,
        });
    }

    fn needs_good_checksum(&self, start: usize) -> bool {
        self.named_fields.as_ref().is_some_and(|named| named.good_checksums.contains(&start))
    }

    /// Notes the computed length and checksum of a user's header at `start`. Returns `None` if the length is wrong.
    fn add_computed_fields(
        &mut self,
        expected: &ExpectedHeaders<'_>,
        head: &[u8],
        header: &Header,
        start: usize,
        end: usize,
    ) -> Option<()> {
        // A field that the spec sets may be wrong on purpose.
        let sent = expected.sent_at(head.len() - start).filter(|sent| sent.header == *header);
        let is_set = |name: &str| sent.is_some_and(|sent| sent.get(name).is_some());
        let start_of = |name: &str| Some(header.fixed_place(name)?.within(start) / 8).filter(|at| at + 2 <= head.len());
        let trailer = expected.trailers_within(head.len() - start);
        if let Some((name, _)) = header.length_field().filter(|(name, _)| !is_set(name)) {
            let at = start_of(name)?;
            if bits::read(head, at * 8, 16) as usize != end + trailer - start {
                return None;
            }
            self.lengths.push(LengthField { at, to_end: start as isize - trailer as isize });
        }
        if let Some(name) = header.checksum_name().filter(|name| !is_set(name) || self.needs_good_checksum(start)) {
            self.transports.push(Transport {
                is_gre: false,
                start,
                checksum_at: start_of(name)?,
                pseudo_header: None,
                trailer,
                may_be_pending: false,
                may_be_zero: false,
                forbids_zero: false,
            });
        }
        Some(())
    }

    /// Returns whether the odd fields that the spec varies are as they were when the frame with this index left.
    #[inline]
    pub fn varies_as_sent(&self, frame: &[u8], index: u64) -> bool {
        self.varying.iter().all(|field| field.holds(frame, index))
    }

    /// Returns whether dissecting this frame would give this mask again.
    #[inline]
    pub fn fits(&self, frame: &[u8], index: u64, head_len: usize, end: usize) -> bool {
        let is_same = |it: &StructureWord| word(frame, it.at).is_some_and(|word| word & it.mask == it.value);
        let is_right = |field: &LengthField| {
            let length = u16::from_be_bytes([frame[field.at], frame[field.at + 1]]);
            length as isize + field.to_end == end as isize
        };
        self.head_len == head_len
            && self.trailer == frame.len() - end
            && self.structure.iter().all(is_same)
            && self.lengths.iter().all(is_right)
            && self.varies_as_sent(frame, index)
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

/// Marks the bits of a header that dissection depends on, which are all but its ordinary fields.
fn mark_structure(mask: &mut [u8], head: &[u8], found: &HeaderSpan, selector_may_vary: bool) {
    mask[found.start..found.end()].fill(0xff);
    for field in found.protocol.all_fields() {
        let selects_next_header = Some(field.name) == found.protocol.selector() && !selector_may_vary;
        if let Some(offset) = found.locate(head, field)
            && field.name != "tpid"
            && !selects_next_header
            && !STRUCTURE_FIELDS.contains(&field.name)
        {
            bits::write(mask, offset, field.width, 0);
        }
    }
}
