//! Finds the headers of a captured frame, also behind the wrappings that a spec has no header for.

use trafspec_wire::Protocol;
use trafspec_wire::dissect::{self, HeaderSpan, MAX_HEADERS};

/// Returns the headers of an Ethernet frame, outermost first, with IPv6's extension headers.
#[inline]
pub(super) fn find(frame: &[u8]) -> Vec<HeaderSpan> {
    let mut headers = Vec::with_capacity(8);
    let mut next = dissect::header(frame, 0, Protocol::Eth);
    while let Some(found) = next
        && headers.len() < MAX_HEADERS
    {
        headers.push(found);
        if found.protocol == Protocol::Ipv6 {
            headers.extend(found.extensions(frame).flatten());
        }
        next = match (found.next, found.protocol) {
            (Some(protocol), _) => dissect::header(frame, found.end(), protocol),
            (None, Protocol::Eth | Protocol::Vlan) => behind_wrappings(frame, found.end()),
            (None, Protocol::Mpls) => in_pseudowire(frame, found.end()),
            (None, Protocol::Snap | Protocol::Pppoe) => in_rare_form(frame, &found),
            (None, _) => None,
        };
    }
    headers
}

/// Returns the first known header behind the unknown EtherType that ends at `start`.
fn behind_wrappings(frame: &[u8], mut start: usize) -> Option<HeaderSpan> {
    for _ in 0..MAX_HEADERS {
        let &[high, low, first, second, ..] = frame.get(start - 2..)? else { return None };
        start += match u16::from_be_bytes([high, low]) {
            // These are older types of an outer VLAN tag.
            0x9200 | 0x9300 => 4,
            // These are Cisco's VN-Tag and 802.1CB's redundancy tag.
            0x8926 | 0xf1c1 => 6,
            // These are 802.1BR's E-Tag and Cisco's security group tag.
            0x893f | 0x8909 => 8,
            // Provider backbone bridging (802.1ah) and TRILL (RFC 6325) carry whole frames.
            0x88e7 => return dissect::header(frame, start + 4, Protocol::Eth),
            0x22f3 => {
                let option_words = usize::from(u16::from_be_bytes([first, second]) >> 6 & 0x1f);
                return dissect::header(frame, start + 6 + 4 * option_words, Protocol::Eth);
            }
            _ => return None,
        };
        // Each of these tags ends in a type, as a VLAN tag does.
        if let Some(protocol) = dissect::header(frame, start - 4, Protocol::Vlan)?.next {
            return dissect::header(frame, start, protocol);
        }
    }
    None
}

/// Returns the header behind the SNAP of a bridge tunnel (802.1H), or behind a PPP protocol that is cut to one byte.
fn in_rare_form(frame: &[u8], outer: &HeaderSpan) -> Option<HeaderSpan> {
    match (outer.protocol, &frame[outer.start..outer.end()]) {
        (Protocol::Snap, &[.., 0, 0, 0xf8, high, low]) => {
            dissect::header(frame, outer.end(), Protocol::Snap.next_protocol(u16::from_be_bytes([high, low]))?)
        }
        (Protocol::Pppoe, &[.., number, _]) if number % 2 == 1 => {
            dissect::header(frame, outer.end() - 1, Protocol::Pppoe.next_protocol(number.into())?)
        }
        _ => None,
    }
}

/// Returns the Ethernet header of a pseudowire, with or without a control word (RFC 4448).
///
/// Nothing announces one, so it is taken for one only if a sound IP header follows it and its tags.
fn in_pseudowire(frame: &[u8], start: usize) -> Option<HeaderSpan> {
    let carries_ip = |start: &usize| {
        let inner = frame.get(*start..).unwrap_or_default();
        let content = dissect::headers(inner).find(|it| !matches!(it.protocol, Protocol::Eth | Protocol::Vlan));
        content.is_some_and(|ip| ip.protocol.is_ip() && ip.declared_end.is_some_and(|end| end <= inner.len()))
    };
    let after_control_word = (frame.get(start)? >> 4 == 0).then_some(start + 4);
    dissect::header(frame, after_control_word.into_iter().chain([start]).find(carries_ip)?, Protocol::Eth)
}

/// Returns where the outer Ethernet header and its VLAN tags end. The last two bytes before that are a type.
pub(super) fn link_end(frame: &[u8]) -> usize {
    let link = dissect::headers(frame).take(1).chain(dissect::headers(frame).skip(1).take_while(is_tag));
    link.last().map_or(0, |last| last.end())
}

fn is_tag(header: &HeaderSpan) -> bool {
    header.protocol == Protocol::Vlan
}
