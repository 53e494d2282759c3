//! Finds the headers of a frame that came from elsewhere.

use nom::bytes::complete::{tag, take};
use nom::combinator::{peek, verify};
use nom::number::complete::{be_u8, be_u16, be_u24};
use nom::sequence::preceded;
use nom::{IResult, Parser};

use crate::protocol::layout::GRE_WORDS;
use crate::{FieldLayout, LONGEST_802_3, Protocol, bits, membership};

/// Room for the deepest stack that a spec may send, and for what a device may add.
pub const MAX_HEADERS: usize = 48;

/// One header of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeaderSpan {
    pub protocol: Protocol,
    pub start: usize,
    /// With options and extension headers.
    pub len: usize,
    /// Where its own length field says that its content ends. This may lie beyond the frame.
    pub declared_end: Option<usize>,
    /// An IP header of a fragment: the checksum of its content cannot be checked.
    pub fragment: bool,
    /// What the header says comes next, if that is known.
    pub next: Option<Protocol>,
}

impl HeaderSpan {
    pub fn end(&self) -> usize {
        self.start + self.len
    }

    /// This header, if it is of the `wanted` protocol. An ICMPv6 header of one of MLD's types can be read as that too.
    pub fn read_as(self, frame: &[u8], wanted: Protocol) -> Option<Self> {
        if self.protocol == wanted {
            return Some(self);
        }
        let is_mld = wanted == Protocol::Mld && self.protocol == Protocol::Icmpv6;
        if is_mld && membership::MLD.has_type(frame[self.start]) { header(frame, self.start, wanted) } else { None }
    }

    /// Reads a field of this header from the frame it was found in; `None` if this header lacks it.
    pub fn read(&self, frame: &[u8], field: &FieldLayout) -> Option<u128> {
        self.locate(frame, field).map(|offset| bits::read(frame, offset, field.width))
    }

    /// The bit of the frame at which a field starts.
    pub fn locate(&self, frame: &[u8], field: &FieldLayout) -> Option<usize> {
        let offset = field.locate(frame.get(self.start..self.end())?)?;
        (self.start * 8).checked_add_signed(offset as isize)
    }

    /// The extension headers that this span takes in, if it is an IPv6 header's. A routing header other than SRv6's
    /// is `None`.
    pub fn extensions<'f>(&self, frame: &'f [u8]) -> impl Iterator<Item = Option<Self>> + use<'f> {
        let end = if self.protocol == Protocol::Ipv6 { self.end() } else { 0 };
        let mut start = self.start + 40;
        let mut number_at = self.start + 6;
        std::iter::from_fn(move || {
            if start >= end {
                return None;
            }
            let number = frame[number_at];
            let protocol = Protocol::ipv6_extension(number.into())?;
            let found = header(frame, start, protocol);
            number_at = start;
            start += extension_len(protocol, frame[start + 1]);
            Some(found)
        })
    }
}

/// The headers of an Ethernet frame, outermost first, as far as they are whole and known.
pub fn headers(frame: &[u8]) -> impl Iterator<Item = HeaderSpan> {
    let first = header(frame, 0, Protocol::Eth);
    std::iter::successors(first, |last| header(frame, last.end(), last.next?)).take(MAX_HEADERS)
}

/// The same, and after each IPv6 header the extension headers that its span takes in.
pub fn headers_and_extensions(frame: &[u8]) -> impl Iterator<Item = HeaderSpan> {
    headers(frame).flat_map(|found| std::iter::once(found).chain(found.extensions(frame).flatten()))
}

/// Reads the header at `start` as `protocol`. `None` if it is cut short or is no such header.
#[inline]
pub fn header(frame: &[u8], start: usize, protocol: Protocol) -> Option<HeaderSpan> {
    let input = frame.get(start..)?;
    let blank = HeaderSpan { protocol, start, len: 0, declared_end: None, fragment: false, next: None };
    let (rest, found) = match protocol {
        Protocol::Eth => ending_in_type(input, 12, blank),
        Protocol::Ipv4 => ipv4(input, blank),
        Protocol::Udp => udp(input, blank),
        Protocol::Tcp => tcp(input, blank),
        _ => return other_header(frame, blank),
    }
    .ok()?;
    Some(HeaderSpan { len: input.len() - rest.len(), ..found })
}

/// These are kept apart, so that the commonest headers do not pay for all the others.
#[inline(never)]
fn other_header(frame: &[u8], blank: HeaderSpan) -> Option<HeaderSpan> {
    let HeaderSpan { protocol, start, .. } = blank;
    let input = &frame[start..];
    let (rest, found) = match protocol {
        Protocol::Vlan => ending_in_type(input, 2, blank),
        Protocol::Mpls => mpls(input, blank),
        Protocol::Ipv6 => ipv6(input, blank),
        Protocol::Vxlan => fixed(input, HeaderSpan { next: Some(Protocol::Eth), ..blank }),
        Protocol::Geneve => geneve(input, blank),
        Protocol::VxlanGpe => vxlan_gpe(input, blank),
        Protocol::Pppoe => pppoe(input, blank),
        Protocol::Snap => snap(input, *frame[..start].last_chunk()?, blank),
        Protocol::ControlWord => control_word(input, blank),
        Protocol::Gre => gre(input, blank),
        Protocol::Gtpu => gtpu(input, blank),
        Protocol::Pause | Protocol::Pfc => mac_control(input, blank),
        Protocol::HopByHop | Protocol::DestOptions | Protocol::Ipv6Fragment | Protocol::Srh => extension(input, blank),
        Protocol::Igmp => skip(input, membership::IGMP.len(input), blank),
        Protocol::Mld => skip(input, membership::MLD.len(input), blank),
        Protocol::Sctp => sctp(input, blank),
        _ => fixed(input, blank),
    }
    .ok()?;
    Some(HeaderSpan { len: input.len() - rest.len(), ..found })
}

type Parsed<'a, T = HeaderSpan> = IResult<&'a [u8], T, ()>;

fn skip(input: &[u8], count: usize, found: HeaderSpan) -> Parsed<'_> {
    take(count).map(|_| found).parse(input)
}

fn fixed(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    skip(input, found.protocol.blank().len(), found)
}

#[inline]
fn ending_in_type(input: &[u8], before: usize, found: HeaderSpan) -> Parsed<'_> {
    let (rest, number) = preceded(take(before), be_u16).parse(input)?;
    let is_snap = || usize::from(number) <= LONGEST_802_3 && rest.starts_with(&LLC_OF_SNAP);
    let next = found.protocol.next_protocol(number).or_else(|| is_snap().then_some(Protocol::Snap));
    Ok((rest, HeaderSpan { next, ..found }))
}

const LLC_OF_SNAP: [u8; 3] = [0xaa, 0xaa, 3];

/// `length` is the two bytes before the header.
fn snap(input: &[u8], length: [u8; 2], found: HeaderSpan) -> Parsed<'_> {
    let (rest, (_, oui, number)) = (tag(&LLC_OF_SNAP[..]), be_u24, be_u16).parse(input)?;
    let declared_end = Some(found.start + usize::from(u16::from_be_bytes(length)));
    // Any other organisation has numbers of its own.
    let next = if oui == 0 { Protocol::Snap.next_protocol(number) } else { None };
    Ok((rest, HeaderSpan { declared_end, next, ..found }))
}

fn pppoe(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    /// This is the version, the type, and the code of a session's data.
    const SESSION_DATA: [u8; 2] = [0x11, 0];

    let (rest, (_, _, length, number)) = (tag(&SESSION_DATA[..]), be_u16, be_u16, be_u16).parse(input)?;
    let declared_end = Some(found.start + 6 + usize::from(length));
    Ok((rest, HeaderSpan { declared_end, next: Protocol::Pppoe.next_protocol(number), ..found }))
}

fn vxlan_gpe(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    const HAS_NEXT_PROTOCOL: u8 = 0x04;

    let version = verify(be_u8, |flags| flags & 0x30 == 0);
    let (rest, (flags, _, number, _)) = (version, be_u16, be_u8, take(4usize)).parse(input)?;
    let next =
        if flags & HAS_NEXT_PROTOCOL == 0 { Some(Protocol::Eth) } else { found.protocol.next_protocol(number.into()) };
    Ok((rest, HeaderSpan { next, ..found }))
}

fn control_word(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    verify(be_u8, |first| first >> 4 == 0).parse(input)?;
    fixed(input, HeaderSpan { next: Some(Protocol::Eth), ..found })
}

/// Nothing announces a control word. It is taken to be there if it reads as one, before a frame of a known type.
fn by_control_word(content: &[u8]) -> Option<Protocol> {
    let ether_type = u16::from_be_bytes(*content.get(4 + 12..)?.first_chunk()?);
    let is_pseudowire = content.starts_with(&[0, 0]) && Protocol::Eth.next_protocol(ether_type).is_some();
    is_pseudowire.then_some(Protocol::ControlWord)
}

/// MPLS and GTP-U do not name their content; an IP header shows its version first.
fn by_ip_version(content: &[u8]) -> Option<Protocol> {
    match content.first()? >> 4 {
        4 => Some(Protocol::Ipv4),
        6 => Some(Protocol::Ipv6),
        _ => None,
    }
}

fn mpls(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    let (rest, (_, flags, _)) = (be_u16, be_u8, be_u8).parse(input)?;
    let next =
        if flags & 1 == 0 { Some(Protocol::Mpls) } else { by_ip_version(rest).or_else(|| by_control_word(rest)) };
    Ok((rest, HeaderSpan { next, ..found }))
}

#[inline]
fn ipv4(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    let version = verify(be_u8, |first| (0x45..=0x4f).contains(first));
    let (_, (first, _, length, _, fragment, _, number)) =
        (version, be_u8, be_u16, be_u16, be_u16, be_u8, be_u8).parse(input)?;
    let found = HeaderSpan {
        declared_end: Some(found.start + usize::from(length)),
        fragment: fragment & 0x3fff != 0,
        next: Protocol::Ipv4.next_protocol(number.into()).filter(|_| fragment & 0x1fff == 0),
        ..found
    };
    skip(input, usize::from(first & 0x0f) * 4, found)
}

fn ipv6(input: &[u8], mut found: HeaderSpan) -> Parsed<'_> {
    const HOP_BY_HOP: u8 = 0;
    const ROUTING: u8 = 43;
    const FRAGMENT: u8 = 44;
    const DESTINATION_OPTIONS: u8 = 60;

    let version = verify(be_u8, |first| first >> 4 == 6);
    let (mut rest, (_, _, length, mut number, _)) =
        (version, take(3usize), be_u16, be_u8, take(33usize)).parse(input)?;
    found.declared_end = Some(found.start + 40 + usize::from(length));
    while matches!(number, HOP_BY_HOP | ROUTING | FRAGMENT | DESTINATION_OPTIONS) {
        // An extension header that is cut short is left as content, so that the IPv6 header itself is still found.
        let Ok((_, (following, words, detail))): Parsed<'_, _> = (be_u8, be_u8, be_u16).parse(rest) else { break };
        let len = if number == FRAGMENT { 8 } else { usize::from(words) * 8 + 8 };
        let Some(after) = rest.get(len..) else { break };
        rest = after;
        found.fragment |= number == FRAGMENT && detail & 0xfff9 != 0;
        if number == FRAGMENT && detail >> 3 != 0 {
            return Ok((rest, found));
        }
        number = following;
    }
    Ok((rest, HeaderSpan { next: Protocol::Ipv6.next_protocol(number.into()), ..found }))
}

fn extension_len(protocol: Protocol, length_field: u8) -> usize {
    if protocol == Protocol::Ipv6Fragment { 8 } else { usize::from(length_field) * 8 + 8 }
}

fn extension(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    const SEGMENT_ROUTING: u8 = 4;

    let routing_type = verify(be_u8, |&kind| found.protocol != Protocol::Srh || kind == SEGMENT_ROUTING);
    let (_, (number, length, _)) = (be_u8, be_u8, routing_type).parse(input)?;
    let next = Protocol::ipv6_extension(number.into()).or(found.protocol.next_protocol(number.into()));
    skip(input, extension_len(found.protocol, length), HeaderSpan { next, ..found })
}

#[inline]
fn udp(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    let (rest, (_, port, length, _)) = (be_u16, be_u16, be_u16, be_u16).parse(input)?;
    let declared_end = Some(found.start + usize::from(length));
    Ok((rest, HeaderSpan { declared_end, next: Protocol::Udp.next_protocol(port), ..found }))
}

#[inline]
fn tcp(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    let (_, words) = preceded(take(12usize), verify(be_u8, |byte| byte >> 4 >= 5)).parse(input)?;
    skip(input, usize::from(words >> 4) * 4, found)
}

fn geneve(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    let (_, (first, _, number)) = (verify(be_u8, |first| first >> 6 == 0), be_u8, be_u16).parse(input)?;
    skip(input, 8 + usize::from(first & 0x3f) * 4, HeaderSpan { next: Protocol::Geneve.next_protocol(number), ..found })
}

fn gre(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    let (_, (flags, _, number)) = (be_u8, verify(be_u8, |second| second & 7 == 0), be_u16).parse(input)?;
    let options = (flags & GRE_WORDS).count_ones() as usize;
    skip(input, 4 + options * 4, HeaderSpan { next: Protocol::Gre.next_protocol(number), ..found })
}

fn gtpu(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    const USER_DATA: u8 = 0xff;

    let version = verify(be_u8, |flags| flags >> 4 == 3);
    let (mut rest, (flags, message, length, _)) = (version, be_u8, be_u16, take(4usize)).parse(input)?;
    if flags & 7 != 0 {
        let mut extension;
        (rest, extension) = preceded(take(3usize), be_u8).parse(rest)?;
        while flags & 4 != 0 && extension != 0 {
            let (_, words) = peek(verify(be_u8, |&words| words > 0)).parse(rest)?;
            (rest, extension) = preceded(take(usize::from(words) * 4 - 1), be_u8).parse(rest)?;
        }
    }
    let next = by_ip_version(rest).filter(|_| message == USER_DATA);
    Ok((rest, HeaderSpan { declared_end: Some(found.start + 8 + usize::from(length)), next, ..found }))
}

/// A first chunk of DATA is taken as part of the header, and any other as content.
fn sctp(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    const COMMON_HEADER: usize = 12;
    const DATA: u8 = 0;

    let with_data = Protocol::Sctp.blank().len();
    let has_data = input.len() >= with_data && input[COMMON_HEADER] == DATA;
    skip(input, if has_data { with_data } else { COMMON_HEADER }, found)
}

/// Pause and PFC share an EtherType and differ in their opcode.
fn mac_control(input: &[u8], found: HeaderSpan) -> Parsed<'_> {
    let (_, opcode) = verify(be_u16, |opcode| matches!(opcode, 0x0001 | 0x0101)).parse(input)?;
    fixed(input, HeaderSpan { protocol: if opcode == 1 { Protocol::Pause } else { Protocol::Pfc }, ..found })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::layout::GRE_KEY;

    #[test]
    fn options_and_extension_headers_belong_to_their_header() {
        let mut frame = vec![0; 12];
        frame.extend([0x86, 0xdd, 0x60, 0, 0, 0, 0, 32, 60, 64]);
        frame.extend([0; 32]);
        frame.extend([6, 0, 1, 4, 0, 0, 0, 0]);
        frame.extend([0; 12].into_iter().chain([0x60]).chain([0; 11]));
        let found: Vec<_> = headers(&frame).map(|header| (header.protocol, header.start, header.len)).collect();
        assert_eq!(found, [(Protocol::Eth, 0, 14), (Protocol::Ipv6, 14, 48), (Protocol::Tcp, 62, 24)]);
    }

    /// Random bytes seldom get past one header, so changes start from this.
    fn tunnelled() -> Vec<u8> {
        let ipv4 = |protocol| [&[0x45, 0, 0, 99, 0, 0, 0, 0, 64, protocol][..], &[0; 10]].concat();
        let parts: [&[u8]; 11] = [
            &[0; 12],
            &[0x81, 0, 0, 1, 0x88, 0x47, 0, 0, 1, 64],
            &ipv4(17),
            &[0, 1, 0x08, 0x68, 0, 8, 0, 0],
            &[0x34, 0xff, 0, 9, 0, 0, 0, 1, 0, 0, 0, 0x85, 1, 0, 0, 0],
            &ipv4(47),
            &[GRE_KEY, 0, 0x86, 0xdd, 0, 0, 0, 1],
            &[0x60, 0, 0, 0, 0, 28, 60, 64],
            &[0; 32],
            &[6, 0, 1, 4, 0, 0, 0, 0],
            &[0x50; 20],
        ];
        parts.concat()
    }

    #[test]
    fn tunnels_are_followed_to_their_content() {
        use Protocol::*;
        let found: Vec<_> = headers(&tunnelled()).map(|header| header.protocol).collect();
        assert_eq!(found, [Eth, Vlan, Mpls, Ipv4, Udp, Gtpu, Ipv4, Gre, Ipv6, Tcp]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn cutting_a_frame_only_hides_its_last_headers(
            changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
            kept in any::<prop::sample::Index>(),
        ) {
            let mut frame = tunnelled();
            for (at, value) in changes {
                *at.get_mut(&mut frame) = value;
            }
            let places = |frame| headers(frame).map(|header| (header.protocol, header.start)).collect::<Vec<_>>();
            let cut = &frame[..kept.index(frame.len())];
            prop_assert!(places(&frame).starts_with(&places(cut)));
            prop_assert!(headers(cut).all(|header| header.end() <= cut.len()));
        }

        #[test]
        fn whatever_is_found_lies_within_the_frame(bytes in prop::collection::vec(any::<u8>(), 2..90)) {
            for protocol in Protocol::ALL {
                if let Some(found) = header(&bytes, 2, protocol) {
                    prop_assert!(found.len > 0 && found.end() <= bytes.len());
                    for field in found.protocol.all_fields() {
                        found.read(&bytes, field);
                    }
                }
            }
        }
    }
}
