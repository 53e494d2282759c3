//! What a checksum covers. The frame builder, the analyser, replays, the importer and the exports all ask here.
//!
//! A [`Coverage`] holds only places in a frame, so it also serves for every other frame of the same shape.

mod carrier;
mod rules;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::carrier::Carrier;
use crate::Protocol;
use crate::checksum::{fold, pseudo_header, sum};
use crate::dissect::{self, HeaderSpan};

const IPV4_CHECKSUM_AT: usize = 10;
const UDP_LEN: usize = 8;
const ROCE_PORT: u16 = 4791;
/// This is the length of RoCE's base transport header.
const BTH_LEN: usize = 12;

/// One checksum of a frame. All places are bytes from the start of the frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage {
    /// The checksum itself starts here.
    pub field: usize,
    /// It covers these bytes, by the lengths that the headers state. They may reach beyond the frame.
    pub bytes: Range<usize>,
    pub pseudo_header: Option<PseudoHeader>,
    pub algorithm: Algorithm,
    pub zero: Zero,
    /// It covers something that no one frame shows, such as other fragments. So it can be adjusted, but not checked.
    pub is_partial: bool,
}

/// What a checksum takes in from the IP packet around its message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PseudoHeader {
    /// See [`Carrier::source`].
    pub source: Range<usize>,
    /// See [`Carrier::destination`].
    pub destination: Range<usize>,
    pub protocol: u8,
    pub length: usize,
    /// UDP takes `length` from its own field, which starts here.
    pub length_field: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// This is the ones' complement sum of RFC 1071.
    Internet,
    /// This is SCTP's (RFC 9260, appendix A).
    Crc32c,
    /// This is the ICRC of RoCEv2, which leaves out the fields that routers change. `udp` is where that header starts.
    InvariantCrc { udp: usize },
}

/// What a checksum field of 0 says. Unless it is ordinary, a checksum that comes to 0 is sent as all ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zero {
    Ordinary,
    /// The sender has made no checksum, as UDP allows.
    MeansNone,
    Forbidden,
}

/// How a checksum stands in one frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Right,
    Wrong,
    /// It holds only the sum of the pseudo-header, which is how a host leaves it for its NIC to finish.
    Unfinished,
    /// See [`Zero::MeansNone`].
    Absent,
    /// The frame does not hold all that it covers.
    Unknown,
}

impl Algorithm {
    /// The checksum field has this many bytes.
    pub fn width(self) -> usize {
        if self == Self::Internet { 2 } else { 4 }
    }
}

impl PseudoHeader {
    /// Returns the places of the addresses. Where they lie side by side, the first has both and the second is empty.
    #[inline]
    pub fn addresses(&self) -> [Range<usize>; 2] {
        if self.source.end == self.destination.start {
            [self.source.start..self.destination.end, 0..0]
        } else {
            [self.source.clone(), self.destination.clone()]
        }
    }

    #[inline]
    pub fn sum(&self, frame: &[u8]) -> u64 {
        self.sum_with_length(frame, self.length)
    }

    /// The same for a frame of this shape whose message has another length.
    #[inline]
    pub fn sum_with_length(&self, frame: &[u8], length: usize) -> u64 {
        let [first, second] = self.addresses();
        let total = pseudo_header(&frame[first], self.protocol, length);
        if second.is_empty() { total } else { total + u64::from(sum(&frame[second])) }
    }
}

impl Coverage {
    /// Returns the checksum of a header that was found in `frame`. `ip` is the nearest IP header outside it.
    #[inline]
    pub fn of(frame: &[u8], header: &HeaderSpan, ip: Option<&HeaderSpan>) -> Option<Self> {
        if header.protocol == Protocol::Ipv4 {
            return Some(Self::of_ipv4_header(header.start..header.end()));
        }
        let ip = ip?;
        let carrier = Carrier::read(&frame[..header.start], ip.start, ip.protocol)?;
        rules::coverage(frame, ip_number(header.protocol), header.start, ip.declared_end?, &carrier)
    }

    /// The same for `headers[at]`, where `headers` are all those of the frame.
    pub fn among(frame: &[u8], headers: &[HeaderSpan], at: usize) -> Option<Self> {
        Self::of(frame, &headers[at], headers[..at].iter().rfind(|outer| outer.protocol.is_ip()))
    }

    /// Returns the checksum of whatever an IP packet carries, even if that is no header that a spec can name.
    pub fn of_content(frame: &[u8], ip: &HeaderSpan) -> Option<Self> {
        Self::of_carried(frame, ip, &Carrier::read(frame, ip.start, ip.protocol)?)
    }

    #[inline]
    fn of_carried(frame: &[u8], ip: &HeaderSpan, carrier: &Carrier) -> Option<Self> {
        let end = ip.declared_end?;
        if carrier.offset > 0 {
            return rules::in_later_fragment(frame, end, carrier);
        }
        let usual = rules::coverage(frame, carrier.number, carrier.content, end, carrier)?;
        // What follows a short packet or fragment is padding, and holds no checksum.
        if (carrier.content..usual.field + usual.algorithm.width()).contains(&end) {
            return None;
        }
        match rules::alternative(&usual, frame, end, carrier) {
            Some(other) if usual.state(frame) != State::Right && other.state(frame) == State::Right => Some(other),
            _ => Some(usual),
        }
    }

    /// Returns the checksum of a header that a spec puts at `header`, among the headers whose bytes are `head`. `ip` is
    /// the start and the version of the nearest IP header outside it.
    ///
    /// The stack as written decides, whatever its types and lengths say. A checksum that covers the payload ends at
    /// `usize::MAX`, and the length in its pseudo-header is the caller's to work out.
    pub fn planned(
        head: &[u8],
        protocol: Protocol,
        header: Range<usize>,
        ip: Option<(usize, Protocol)>,
    ) -> Option<Self> {
        if protocol == Protocol::Ipv4 {
            return Some(Self::of_ipv4_header(header));
        }
        let carrier = ip.and_then(|(start, version)| Carrier::read(&head[..header.start], start, version));
        let mut carrier = carrier.unwrap_or_default();
        if let Some((start, version)) = ip.filter(|_| carrier.destination.is_empty()) {
            // The route cannot be read, so the header's own destination has to do.
            carrier.destination =
                start + version.addresses().end - carrier.source.len()..start + version.addresses().end;
        }
        let found = rules::coverage(head, ip_number(protocol), header.start, head.len(), &carrier)?;
        Some(Self { bytes: header.start..usize::MAX, is_partial: false, ..found })
    }

    /// Returns a [planned](Self::planned) sum of all from `start` on, which is stored at `field`.
    pub fn to_payloads_end(start: usize, field: usize) -> Self {
        Self { field, ..Self::of_ipv4_header(start..usize::MAX) }
    }

    /// Returns every checksum of a frame. Each comes before those that it covers.
    pub fn all(frame: &[u8]) -> Vec<Self> {
        Self::all_among(frame, dissect::headers(frame))
    }

    /// The same for a frame whose headers have been found already.
    pub fn all_among(frame: &[u8], headers: impl Iterator<Item = HeaderSpan>) -> Vec<Self> {
        let mut all = Vec::new();
        let mut ip = None;
        let mut is_after_udp = false;
        for header in headers {
            if header.protocol == Protocol::Ipv4 || (header.protocol == Protocol::Gre && is_after_udp) {
                all.extend(Self::of(frame, &header, ip.as_ref()));
            }
            if let Some(carrier) = Carrier::read(frame, header.start, header.protocol) {
                all.extend(Self::of_carried(frame, &header, &carrier));
                if carrier.number == rules::UDP && is_to_roce(frame, carrier.content) {
                    all.extend(Self::of_roce(frame, &header));
                }
                if let Some(quote) = quote_in(frame, &header, &carrier) {
                    all.extend(Self::of(frame, &quote, None));
                    // A router quotes as much as it likes, and may put extensions after that (RFC 4884).
                    let quoted = &frame[..header.declared_end.unwrap_or(0).min(frame.len())];
                    all.extend(Self::of_content(quoted, &quote).map(|content| Self { is_partial: true, ..content }));
                }
                ip = Some(header);
            }
            is_after_udp = header.protocol == Protocol::Udp;
        }
        all
    }

    /// Returns whether a [planned](Self::planned) checksum runs to the end of the payload.
    pub fn covers_payload(&self) -> bool {
        self.bytes.end == usize::MAX
    }

    pub fn is_of_ipv4_header(&self) -> bool {
        *self == Self::of_ipv4_header(self.bytes.clone())
    }

    fn of_ipv4_header(header: Range<usize>) -> Self {
        Self {
            field: header.start + IPV4_CHECKSUM_AT,
            bytes: header,
            pseudo_header: None,
            algorithm: Algorithm::Internet,
            zero: Zero::Ordinary,
            is_partial: false,
        }
    }

    /// Returns the ICRC that ends this IP packet, if the packet is RoCEv2 and is whole.
    pub fn of_roce(frame: &[u8], ip: &HeaderSpan) -> Option<Self> {
        let carrier = Carrier::read(frame, ip.start, ip.protocol)?;
        let udp = carrier.content;
        let end = ip.declared_end.filter(|end| (udp + UDP_LEN + BTH_LEN + 4..=frame.len()).contains(end))?;
        if carrier.number != rules::UDP || carrier.is_fragment || !is_to_roce(frame, udp) {
            return None;
        }
        Some(Self::icrc(ip.start, udp, end))
    }

    /// Returns the ICRC of a RoCEv2 packet whose IP and UDP headers start at these bytes, and which ends at `end`.
    pub fn icrc(ip: usize, udp: usize, end: usize) -> Self {
        Self {
            field: end - 4,
            bytes: ip..end - 4,
            pseudo_header: None,
            algorithm: Algorithm::InvariantCrc { udp },
            zero: Zero::Ordinary,
            is_partial: false,
        }
    }

    /// Returns the same checksum for a message that is known to end at `end`, whatever its lengths say.
    #[inline]
    pub fn ending_at(mut self, end: usize) -> Self {
        self.bytes.end = end;
        if let Some(pseudo_header) = &mut self.pseudo_header {
            pseudo_header.length = self.bytes.len();
        }
        self
    }

    /// Returns the places of the pseudo-header's addresses. They are empty if there is none.
    pub fn addresses(&self) -> [Range<usize>; 2] {
        self.pseudo_header.as_ref().map_or([0..0, 0..0], PseudoHeader::addresses)
    }

    /// Returns whether the pseudo-header takes its destination from a route that cannot be read.
    pub fn has_unknown_destination(&self) -> bool {
        self.pseudo_header.as_ref().is_some_and(|it| it.destination.len() != it.source.len())
    }

    /// Returns whether a change to this byte of the frame changes the checksum.
    pub fn includes(&self, byte: usize) -> bool {
        self.bytes.contains(&byte) || self.addresses().iter().any(|part| part.contains(&byte))
    }

    /// Returns whether `frame` holds all that the checksum covers.
    #[inline]
    pub fn is_whole(&self, frame: &[u8]) -> bool {
        let has_field = self.algorithm != Algorithm::Crc32c || self.field + 4 <= self.bytes.end;
        !self.is_partial && has_field && self.bytes.start <= self.bytes.end && self.bytes.end <= frame.len()
    }

    /// Returns what the field holds, read as a big-endian number.
    #[inline]
    pub fn stored(&self, frame: &[u8]) -> u32 {
        frame[self.field..][..self.algorithm.width()].iter().fold(0, |value, &byte| value << 8 | u32::from(byte))
    }

    #[inline]
    pub fn is_absent(&self, frame: &[u8]) -> bool {
        self.zero == Zero::MeansNone && self.stored(frame) == 0
    }

    #[inline]
    pub fn state(&self, frame: &[u8]) -> State {
        if self.is_absent(frame) {
            return State::Absent;
        }
        if !self.is_whole(frame) {
            return State::Unknown;
        }
        let is_right = match self.algorithm {
            Algorithm::Internet => fold(self.total(frame)) == 0xffff,
            _ => self.right(frame) == Some(self.stored(frame)),
        };
        if is_right {
            State::Right
        } else if self.pseudo_header.as_ref().is_some_and(|it| u32::from(fold(it.sum(frame))) == self.stored(frame)) {
            State::Unfinished
        } else {
            State::Wrong
        }
    }

    /// Returns whether a receiver would drop the frame for this checksum.
    #[inline]
    pub fn is_wrong(&self, frame: &[u8]) -> bool {
        matches!(self.state(frame), State::Wrong | State::Unfinished)
    }

    /// Returns the Internet sum of all that is covered, with the field as it is. The frame must hold all of that.
    #[inline]
    pub fn total(&self, frame: &[u8]) -> u64 {
        u64::from(sum(&frame[self.bytes.clone()])) + self.pseudo_header.as_ref().map_or(0, |it| it.sum(frame))
    }

    /// Returns what [`Self::stored`] should be, if the frame holds all that is covered.
    pub fn right(&self, frame: &[u8]) -> Option<u32> {
        if !self.is_whole(frame) {
            return None;
        }
        let before = frame.get(self.bytes.start..self.field)?;
        let after = frame.get(self.field + self.algorithm.width()..self.bytes.end);
        Some(match self.algorithm {
            Algorithm::Internet => {
                let pseudo_header = self.pseudo_header.as_ref().map_or(0, |it| it.sum(frame));
                self.field_for(u64::from(sum(before)) + u64::from(sum(after?)) + pseudo_header).into()
            }
            // Both CRCs are stored with their low byte first.
            Algorithm::Crc32c => [before, &[0; 4], after?].into_iter().fold(0, crc32c::crc32c_append).swap_bytes(),
            Algorithm::InvariantCrc { udp } => invariant_crc(before, udp - self.bytes.start).swap_bytes(),
        })
    }

    /// Writes the right checksum. Returns false, and changes nothing, unless the frame holds all that is covered.
    pub fn write(&self, frame: &mut [u8]) -> bool {
        let Some(right) = self.right(frame) else { return false };
        let width = self.algorithm.width();
        frame[self.field..][..width].copy_from_slice(&right.to_be_bytes()[4 - width..]);
        true
    }

    /// Moves the checksum in `new` by as much as the bytes that it covers differ from those in `old` (RFC 1624).
    ///
    /// So it stays right if it was right, and wrong if it was wrong, and the frame need not hold all that is covered.
    /// The frames must have one length. An absent checksum stays absent, and a CRC is left as it is.
    pub fn adjust(&self, old: &[u8], new: &mut [u8]) {
        if self.algorithm != Algorithm::Internet || self.is_absent(old) {
            return;
        }
        let field = self.field..self.field + 2;
        // A length that ends before the field is no length, as with the 0 that segmentation offload leaves.
        let end = if self.bytes.end < field.end { old.len() } else { self.bytes.end.min(old.len()) };
        let [first, second] = self.addresses();
        let parts = [self.bytes.start..field.start, field.end..end, first, second];
        let changed = parts.into_iter().filter(|part| old[part.clone()] != new[part.clone()]);
        let change: u64 = changed.map(|part| u64::from(sum(&new[part.clone()])) + u64::from(!sum(&old[part]))).sum();
        if change != 0 {
            let adjusted = self.field_for(u64::from(!sum(&old[field.clone()])) + change);
            new[field].copy_from_slice(&adjusted.to_be_bytes());
        }
    }

    fn field_for(&self, total: u64) -> u16 {
        match !fold(total) {
            0 if self.zero != Zero::Ordinary => 0xffff,
            field => field,
        }
    }
}

/// Returns the IP header that an ICMP or ICMPv6 error in this IP packet quotes.
pub fn quoted_packet(frame: &[u8], ip: &HeaderSpan) -> Option<HeaderSpan> {
    quote_in(frame, ip, &Carrier::read(frame, ip.start, ip.protocol)?)
}

#[inline]
fn quote_in(frame: &[u8], ip: &HeaderSpan, carrier: &Carrier) -> Option<HeaderSpan> {
    let is_error = match carrier.number {
        rules::ICMP => matches!(frame.get(carrier.content)?, 3..=5 | 11 | 12),
        rules::ICMPV6 => matches!(frame.get(carrier.content)?, 1..=4),
        _ => false,
    };
    if !is_error || carrier.offset > 0 {
        return None;
    }
    dissect::header(&frame[..ip.declared_end?.min(frame.len())], carrier.content + 8, ip.protocol)
}

#[inline]
fn is_to_roce(frame: &[u8], udp: usize) -> bool {
    frame.get(udp + 2..udp + 4) == Some(&ROCE_PORT.to_be_bytes())
}

#[inline]
fn ip_number(protocol: Protocol) -> u8 {
    Protocol::Ipv4.selector_for(Some(protocol)) as u8
}

/// Returns the ICRC of a RoCEv2 packet, given from its IP header up to the ICRC, whose UDP header starts at `udp`.
pub fn invariant_crc(packet: &[u8], udp: usize) -> u32 {
    // These are the bytes in which bits count as ones: the traffic class, the flow label, the TTL and the checksums,
    // and the congestion marks of the base transport header.
    let of_ipv4 = [(1, 0xff), (8, 0xff), (10, 0xff), (11, 0xff), (udp + 6, 0xff), (udp + 7, 0xff), (udp + 12, 0xff)];
    let of_ipv6 =
        [(0, 0x0f), (1, 0xff), (2, 0xff), (3, 0xff), (7, 0xff), (udp + 6, 0xff), (udp + 7, 0xff), (udp + 12, 0xff)];
    let masked: &[(usize, u8)] = if packet[0] >> 4 == 6 { &of_ipv6 } else { &of_ipv4 };
    let mut crc = crc32fast::Hasher::new();
    // Eight bytes of ones stand for InfiniBand's local route header.
    crc.update(&[0xff; 8]);
    let mut done = 0;
    for &(at, ones) in masked {
        crc.update(&packet[done..at]);
        crc.update(&[packet[at] | ones]);
        done = at + 1;
    }
    crc.update(&packet[done..]);
    crc.finalize()
}
