//! Where each protocol above IP keeps its checksum, and what goes into it.

use super::{Algorithm, Carrier, Coverage, PseudoHeader, Zero};

pub(super) const ICMP: u8 = 1;
const IGMP: u8 = 2;
const TCP: u8 = 6;
pub(super) const UDP: u8 = 17;
const DCCP: u8 = 33;
const RSVP: u8 = 46;
const GRE: u8 = 47;
pub(super) const ICMPV6: u8 = 58;
const EIGRP: u8 = 88;
const OSPF: u8 = 89;
const PIM: u8 = 103;
const VRRP: u8 = 112;
const SCTP: u8 = 132;
const MOBILITY: u8 = 135;
const UDP_LITE: u8 = 136;
const HIP: u8 = 139;

const TCP_CHECKSUM_AT: usize = 16;
const GRE_HAS_CHECKSUM: u8 = 0x80;
const PIM_REGISTER: u8 = 0x21;

/// Returns the checksum of the protocol with this number, whose message starts at `start` in a packet that ends at
/// `end`. Returns `None` if it has none, or if the frame ends before the field does.
///
/// OSPFv2 is left out. Its checksum covers nothing but its own message, which no spec and no rewrite can reach.
#[inline]
pub(super) fn coverage(frame: &[u8], number: u8, start: usize, end: usize, ip: &Carrier) -> Option<Coverage> {
    let message = frame.get(start..)?;
    let first = *message.first()?;
    let version = first >> 4;
    // These are the offset of the field, and whether the sum takes in a pseudo-header.
    let (offset, has_pseudo_header) = match number {
        TCP => (TCP_CHECKSUM_AT, true),
        UDP | UDP_LITE | DCCP => (6, true),
        ICMPV6 => (2, true),
        ICMP | IGMP | RSVP | EIGRP => (2, false),
        GRE if first & GRE_HAS_CHECKSUM != 0 => (4, false),
        OSPF if first == 3 => (12, true),
        PIM if version == 2 => (2, ip.is_ipv6),
        VRRP => (6, version == 3 || ip.is_ipv6),
        SCTP => (8, false),
        MOBILITY | HIP => (4, true),
        _ => return None,
    };
    let algorithm = if number == SCTP { Algorithm::Crc32c } else { Algorithm::Internet };
    let header = message.get(..offset + algorithm.width())?;
    let word = |at: usize| usize::from(u16::from_be_bytes([header[at], header[at + 1]]));

    // The pseudo-header states `length`, and the sum takes in the first `covered` bytes of the message.
    let whole = end.saturating_sub(start);
    let length = match number {
        UDP => word(4),
        // An authentication trailer may follow the message (RFC 7166).
        OSPF => word(2),
        // The packet that a register message carries is left out (RFC 7761, section 4.9).
        PIM if first == PIM_REGISTER => 8,
        _ => whole,
    };
    let covered = match number {
        UDP_LITE if word(4) != 0 => word(4),
        // This is the header with its options, and so many words of data (RFC 4340, section 9.2).
        DCCP if header[5] & 0x0f != 0 => (usize::from(header[4]) + usize::from(header[5] & 0x0f) - 1) * 4,
        _ => length,
    };
    let pseudo_header = has_pseudo_header.then(|| PseudoHeader {
        source: ip.source.clone(),
        destination: ip.destination.clone(),
        protocol: number,
        length,
        length_field: (number == UDP).then_some(start + 4),
    });
    let has_unknown_destination = has_pseudo_header && ip.destination.len() != ip.source.len();
    Some(Coverage {
        field: start + offset,
        bytes: start..start + covered,
        pseudo_header,
        algorithm,
        zero: match number {
            UDP | RSVP => Zero::MeansNone,
            UDP_LITE => Zero::Forbidden,
            _ => Zero::Ordinary,
        },
        is_partial: ip.is_fragment || has_unknown_destination || covered < header.len(),
    })
}

/// Returns TCP's checksum if this fragment has it, as happens when the first one is too short for the whole header.
pub(super) fn in_later_fragment(frame: &[u8], end: usize, ip: &Carrier) -> Option<Coverage> {
    let field = ip.content + TCP_CHECKSUM_AT.checked_sub(ip.offset)?;
    if ip.number != TCP || field + 2 > end.min(frame.len()) {
        return None;
    }
    let pseudo_header = PseudoHeader {
        source: ip.source.clone(),
        destination: ip.destination.clone(),
        protocol: TCP,
        length: 0,
        length_field: None,
    };
    Some(Coverage {
        field,
        bytes: ip.content..end,
        pseudo_header: Some(pseudo_header),
        algorithm: Algorithm::Internet,
        zero: Zero::Ordinary,
        is_partial: true,
    })
}

/// Returns the other way in which hosts work out this checksum, for the two protocols in which they differ.
pub(super) fn alternative(usual: &Coverage, frame: &[u8], end: usize, ip: &Carrier) -> Option<Coverage> {
    match ip.number {
        // RFC 9568 takes the pseudo-header out of VRRPv3 over IPv4, where most readers of RFC 5798 had put it in.
        VRRP if !ip.is_ipv6 => Some(Coverage { pseudo_header: None, ..usual.clone() }),
        // RFC 7761 also accepts a register message that is summed whole.
        PIM if frame[usual.bytes.start] == PIM_REGISTER => Some(usual.clone().ending_at(end)),
        _ => None,
    }
}
