//! Matches patterns against a frame's bytes, and reads fields from them.

mod layout;

use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{FieldLayout, Protocol, bits};

pub use self::layout::LayoutTest;
use crate::program::{FieldPattern, FieldRef, Header, HeaderPattern, Packet, Pattern, Place};

/// A set of values of one field.
#[derive(Clone, Debug)]
pub struct ValueSet {
    /// The ranges are in rising order and do not overlap, so that a long list can be searched by halves.
    ranges: Vec<(u128, u128)>,
}

impl ValueSet {
    pub fn new(field: &FieldPattern) -> Self {
        let mut sorted = field.any_of.clone();
        sorted.sort_unstable();
        let mut ranges: Vec<(u128, u128)> = Vec::new();
        for (first, last) in sorted {
            match ranges.last_mut() {
                Some((_, end)) if first <= *end => *end = last.max(*end),
                _ => ranges.push((first, last)),
            }
        }
        Self { ranges }
    }

    #[inline]
    pub fn contains(&self, value: u128) -> bool {
        let at = self.ranges.partition_point(|&(_, last)| last < value);
        self.ranges.get(at).is_some_and(|&(first, _)| first <= value)
    }
}

/// A [`Pattern`], prepared for frames whose headers are not known beforehand.
#[derive(Clone, Debug)]
pub struct PatternMatcher {
    headers: Vec<HeaderTest>,
}

#[derive(Clone, Debug)]
enum HeaderTest {
    Standard {
        protocol: Protocol,
        fields: Vec<(&'static FieldLayout, ValueSet)>,
        layout: LayoutTest,
        /// The pattern sets the field that says what comes next, as in `udp(dst = 8472) / vxlan()`. The next header is
        /// then taken to be what the pattern says. So is the packet that an ICMP error quotes.
        names_next: bool,
    },
    Custom {
        len: usize,
        fields: Vec<(Place, ValueSet)>,
    },
    Raw(Vec<u8>),
}

impl HeaderTest {
    fn new(pattern: &HeaderPattern) -> Self {
        let fields = pattern.fields.iter();
        match &pattern.header {
            &Header::Standard(protocol) => Self::Standard {
                protocol,
                layout: LayoutTest::new(protocol, &pattern.layout, pattern),
                names_next: matches!(protocol, Protocol::Icmp | Protocol::Icmpv6)
                    || pattern.fields.iter().any(|field| protocol.selector() == Some(&field.name)),
                fields: fields.filter_map(|field| Some((protocol.field(&field.name)?, ValueSet::new(field)))).collect(),
            },
            header @ Header::Custom(custom) => Self::Custom {
                len: custom.fields.iter().map(|field| field.bits as usize).sum::<usize>().div_ceil(8),
                fields: fields
                    .filter_map(|field| Some((header.fixed_place(&field.name)?, ValueSet::new(field))))
                    .collect(),
            },
            Header::Raw(bytes) => Self::Raw(bytes.clone()),
        }
    }
}

/// Whether a pattern may leave this header out.
pub fn may_be_skipped(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::Vlan | Protocol::Mpls) || protocol.is_ipv6_extension()
}

/// Returns the header of this protocol that is so many from the outside.
#[inline]
fn find(frame: &[u8], protocol: Protocol, occurrence: usize) -> Option<HeaderSpan> {
    if protocol.is_ipv6_extension() {
        return dissect::headers_and_extensions(frame).filter(|it| it.protocol == protocol).nth(occurrence);
    }
    dissect::headers(frame).filter_map(|it| it.read_as(frame, protocol)).nth(occurrence)
}

/// Where the next header of a frame starts, and what is known of it.
#[derive(Clone, Copy)]
struct Position {
    start: usize,
    /// This is what the header before says that it is.
    announced: Option<Protocol>,
    /// If nothing is announced, the header is taken to be what the pattern says.
    follows_pattern: bool,
    /// This is the IPv6 header before `start`, and the byte up to which its extension headers have been matched.
    extensions: Option<(HeaderSpan, usize)>,
}

impl Position {
    /// Moves past the tags and labels that come before a header of the `wanted` kind.
    fn skip_tags(mut self, frame: &[u8], wanted: Option<Protocol>) -> Option<Self> {
        while let Some(tag) = self.announced.filter(|&next| may_be_skipped(next) && Some(next) != wanted) {
            let span = dissect::header(frame, self.start, tag)?;
            self = Self { start: span.end(), announced: span.next, follows_pattern: false, extensions: None };
        }
        Some(self)
    }
}

impl PatternMatcher {
    pub fn new(pattern: &Pattern) -> Self {
        Self { headers: pattern.headers.iter().map(HeaderTest::new).collect() }
    }

    /// Whether an Ethernet frame matches. No frame matches a pattern that starts with a user's header.
    pub fn matches(&self, frame: &[u8]) -> bool {
        let Some(&HeaderTest::Standard { protocol, .. }) = self.headers.first() else { return false };
        let start = if protocol.is_ipv6_extension() {
            let has_it = |ip: &HeaderSpan| ip.extensions(frame).flatten().any(|it| it.protocol == protocol);
            let Some(ip) = dissect::headers(frame).find(has_it) else { return false };
            Position { start: ip.end(), announced: ip.next, follows_pattern: false, extensions: Some((ip, ip.start)) }
        } else {
            let Some(first) = find(frame, protocol, 0) else { return false };
            Position { start: first.start, announced: Some(protocol), follows_pattern: false, extensions: None }
        };
        self.headers.iter().try_fold(start, |position, test| match_header(test, frame, position)).is_some()
    }
}

/// Returns the position after the header, if the header matches.
fn match_header(test: &HeaderTest, frame: &[u8], position: Position) -> Option<Position> {
    let after_unknown = |end| Position { start: end, announced: None, follows_pattern: true, extensions: None };
    match test {
        HeaderTest::Standard { protocol, fields, layout, names_next } => {
            let (span, mut next) = if protocol.is_ipv6_extension() {
                let (ip, matched) = position.extensions?;
                let span = ip.extensions(frame).flatten().find(|it| it.start >= matched && it.protocol == *protocol)?;
                (span, Position { extensions: Some((ip, span.end())), ..position })
            } else {
                let position = position.skip_tags(frame, Some(*protocol))?;
                // Nothing announces a control word.
                let assumed = (position.follows_pattern || *protocol == Protocol::ControlWord).then_some(*protocol);
                let found = position.announced.or(assumed)?;
                let Some(span) = dissect::header(frame, position.start, found) else {
                    let is_quoted_tcp = found == Protocol::Tcp && *protocol == Protocol::Tcp && layout.is_empty();
                    return (is_quoted_tcp && quoted_fields_hold(fields, frame.get(position.start..)?))
                        .then_some(after_unknown(frame.len()));
                };
                let span = span.read_as(frame, *protocol)?;
                let extensions = (span.protocol == Protocol::Ipv6).then_some((span, span.start));
                (span, Position { start: span.end(), announced: span.next, follows_pattern: false, extensions })
            };
            next.follows_pattern = *names_next;
            let holds = |(field, values): &(&FieldLayout, ValueSet)| {
                span.read(frame, field).is_some_and(|value| values.contains(value))
            };
            (fields.iter().all(holds) && layout.holds(&frame[span.start..span.end()])).then_some(next)
        }
        HeaderTest::Custom { len, fields } => {
            let start = position.skip_tags(frame, None)?.start;
            let bytes = frame.get(start..start + len)?;
            let holds =
                |(place, values): &(Place, ValueSet)| values.contains(bits::read(bytes, place.within(0), place.width));
            fields.iter().all(holds).then_some(after_unknown(start + len))
        }
        HeaderTest::Raw(bytes) => {
            let start = position.skip_tags(frame, None)?.start;
            frame.get(start..)?.starts_with(bytes).then_some(after_unknown(start + bytes.len()))
        }
    }
}

/// An ICMP error need quote only this much of a transport header (RFC 792).
const LEAST_QUOTE: usize = 8;

/// Whether a header that is cut short has all these fields, with their values.
#[cold]
fn quoted_fields_hold(fields: &[(&FieldLayout, ValueSet)], quoted: &[u8]) -> bool {
    let holds = |(field, values): &(&FieldLayout, ValueSet)| {
        let offset = field.offset as usize;
        offset + field.width as usize <= 8 * LEAST_QUOTE && values.contains(bits::read(quoted, offset, field.width))
    };
    quoted.len() >= LEAST_QUOTE && fields.iter().all(holds)
}

/// A [`FieldRef`], prepared for frames whose headers are not known beforehand.
#[derive(Clone, Copy, Debug)]
pub struct FieldReader {
    protocol: Protocol,
    occurrence: usize,
    location: Location,
}

#[derive(Clone, Copy, Debug)]
enum Location {
    Within(&'static FieldLayout),
    /// The field is in a user's header, and starts this many bits after the standard header ends.
    After {
        offset: usize,
        width: u32,
    },
}

impl FieldReader {
    /// Returns `None` for a field of a user's header, which only [`Self::for_packet`] can find.
    pub fn new(field: &FieldRef) -> Option<Self> {
        let protocol = field.header.protocol()?;
        Some(Self { protocol, occurrence: field.occurrence, location: Location::Within(protocol.field(&field.name)?) })
    }

    /// A user's header is looked for where it was sent: behind the same standard header as in `sent`.
    pub fn for_packet(field: &FieldRef, sent: &Packet) -> Option<Self> {
        if field.header.protocol().is_some() {
            return Self::new(field);
        }
        let place = field.header.fixed_place(&field.name)?;
        let at = (0..sent.layers.len()).filter(|&at| sent.layers[at].header == field.header).nth(field.occurrence)?;
        let anchor = sent.layers[..at].iter().rposition(|layer| layer.protocol().is_some())?;
        let protocol = sent.layers[anchor].protocol()?;
        let occurrence = sent.layers[..anchor].iter().filter(|layer| layer.protocol() == Some(protocol)).count();
        let between: usize = sent.layers[anchor + 1..at].iter().map(|layer| layer.size()).sum();
        Some(Self {
            protocol,
            occurrence,
            location: Location::After { offset: place.within(between), width: place.width },
        })
    }

    /// Returns `None` if the frame does not have the field.
    pub fn read(&self, frame: &[u8]) -> Option<u128> {
        let span = find(frame, self.protocol, self.occurrence)?;
        match self.location {
            Location::Within(layout) => span.read(frame, layout),
            Location::After { offset, width } => {
                let start = span.end() * 8 + offset;
                (start + width as usize <= frame.len() * 8).then(|| bits::read(frame, start, width))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two tags, IPv4 to 198.19.0.7, UDP to port 8472, and VXLAN with the VNI 5.
    fn frame() -> Vec<u8> {
        let parts: [&[u8]; 5] = [
            &[0; 12],
            &[0x81, 0, 0, 100, 0x81, 0, 0, 10, 0x08, 0],
            &[0x45, 0, 0, 36, 0, 0, 0, 0, 64, 17, 0, 0, 198, 18, 0, 1, 198, 19, 0, 7],
            &[0, 1, 0x21, 0x18, 0, 16, 0, 0],
            &[8, 0, 0, 0, 0, 0, 5, 0],
        ];
        parts.concat()
    }

    fn any(protocol: Protocol) -> HeaderPattern {
        HeaderPattern { header: Header::Standard(protocol), fields: Vec::new(), layout: Default::default() }
    }

    fn with(protocol: Protocol, name: &str, any_of: &[(u128, u128)]) -> HeaderPattern {
        HeaderPattern { fields: vec![FieldPattern { name: name.to_owned(), any_of: any_of.to_vec() }], ..any(protocol) }
    }

    fn matches(headers: &[HeaderPattern]) -> bool {
        PatternMatcher::new(&Pattern { headers: headers.to_vec() }).matches(&frame())
    }

    #[test]
    fn a_pattern_skips_only_the_tags_that_it_leaves_out() {
        use Protocol::{Eth, Ipv4, Tcp, Udp, Vlan};
        assert!(matches(&[any(Eth), any(Ipv4), any(Udp)]));
        assert!(matches(&[with(Vlan, "id", &[(100, 100)]), any(Ipv4)]));
        assert!(matches(&[any(Vlan), with(Vlan, "id", &[(10, 10)])]));
        assert!(!matches(&[with(Vlan, "id", &[(10, 10)])]));
        assert!(!matches(&[any(Eth), any(Udp)]));
        assert!(!matches(&[any(Ipv4), any(Tcp)]));
    }

    #[test]
    fn a_pattern_takes_any_member_of_overlapping_ranges() {
        assert!(matches(&[with(Protocol::Udp, "dst", &[(9000, 9000), (8001, 8002), (8000, 8999)])]));
        assert!(!matches(&[with(Protocol::Udp, "dst", &[(8473, 9000), (0, 8471)])]));
    }

    #[test]
    fn a_pattern_finds_a_tunnel_on_another_port_only_if_it_names_the_port() {
        let vxlan = with(Protocol::Vxlan, "vni", &[(5, 5)]);
        assert!(matches(&[with(Protocol::Udp, "dst", &[(8472, 8472)]), vxlan.clone()]));
        assert!(!matches(&[any(Protocol::Udp), vxlan]));
    }

    #[test]
    fn a_pattern_or_a_field_never_reads_past_a_cut() {
        let field = FieldRef { header: Header::Standard(Protocol::Vlan), occurrence: 1, name: "id".to_owned() };
        let reader = FieldReader::new(&field).unwrap();
        let raw = HeaderPattern { header: Header::Raw(vec![8, 0]), fields: Vec::new(), layout: Default::default() };
        let matcher = PatternMatcher::new(&Pattern { headers: vec![any(Protocol::Udp), raw] });
        for kept in 0..=frame().len() {
            assert_eq!(reader.read(&frame()[..kept]), (kept >= 22).then_some(10));
            assert_eq!(matcher.matches(&frame()[..kept]), kept >= 52);
        }
    }
}
