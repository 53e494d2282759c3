//! Turns a record of any known link type into an Ethernet frame without its FCS.

use std::fmt;

use super::{Direction, LinkType, Record};
use crate::{FCS_LEN, MIN_FRAME, checksum};

const ADDRESSES_LEN: usize = 12;
const HEADER_LEN: usize = 14;
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ethernet<'a> {
    /// As captured: without an FCS, and never padded.
    pub bytes: &'a [u8],
    /// The length on the link, without the FCS. Above `bytes.len()` if the capture cut the frame.
    pub len: usize,
    /// The link had no Ethernet header, so `bytes` starts with one whose addresses are zero.
    pub made_header: bool,
    /// The record ended with a whole FCS.
    pub had_fcs: bool,
    /// The file declares an FCS, and this one is wrong.
    pub bad_fcs: bool,
}

impl Ethernet<'_> {
    pub fn is_cut(&self) -> bool {
        self.bytes.len() < self.len
    }
}

#[derive(Clone, Copy)]
enum Framing {
    Ethernet,
    Loopback,
    RawIp,
    Cooked,
    CookedV2,
}

impl LinkType {
    pub const ETHERNET: Self = Self(1);

    #[inline]
    fn framing(self) -> Option<Framing> {
        match self.0 {
            1 => Some(Framing::Ethernet),
            0 | 108 => Some(Framing::Loopback),
            12 | 14 | 101 | 228 | 229 => Some(Framing::RawIp),
            113 => Some(Framing::Cooked),
            276 => Some(Framing::CookedV2),
            _ => None,
        }
    }

    /// Whether [`Record::ethernet`] knows this link type.
    pub fn has_ethernet_form(self) -> bool {
        self.framing().is_some()
    }

    /// Whether a capture of this type leaves out every frame that is not IP.
    pub fn holds_only_ip(self) -> bool {
        matches!(self.framing(), Some(Framing::Loopback | Framing::RawIp))
    }

    pub fn name(self) -> Option<&'static str> {
        Some(match self.0 {
            0 | 108 => "loopback",
            1 => "Ethernet",
            9 | 50 => "PPP",
            12 | 14 | 101 => "raw IP",
            104 => "Cisco HDLC",
            105 | 127 => "Wi-Fi",
            113 => "Linux cooked v1",
            189 | 220 | 249 => "USB",
            197 => "ERF",
            227 => "CAN",
            228 => "raw IPv4",
            229 => "raw IPv6",
            239 => "NFLOG",
            253 => "netlink",
            276 => "Linux cooked v2",
            _ => return None,
        })
    }

    /// The field of a cooked header that says whom the packet was for.
    #[inline]
    fn packet_type(self, bytes: &[u8]) -> Option<u8> {
        match self.framing()? {
            Framing::Cooked => bytes.get(1).copied(),
            Framing::CookedV2 => bytes.get(10).copied(),
            _ => None,
        }
    }

    /// The direction in a record's cooked header.
    #[inline]
    pub(super) fn direction(self, bytes: &[u8]) -> Option<Direction> {
        match self.packet_type(bytes)? {
            0..=3 => Some(Direction::Inbound),
            4 => Some(Direction::Outbound),
            _ => None,
        }
    }
}

/// `Ethernet (1)`, or `unknown (147)`.
impl fmt::Display for LinkType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.name().unwrap_or("unknown"), self.0)
    }
}

impl Record<'_> {
    /// `None` if the link type or this packet has no Ethernet form. `scratch` is used only to make a header.
    #[inline]
    pub fn ethernet<'b>(&'b self, scratch: &'b mut Vec<u8>) -> Option<Ethernet<'b>> {
        match self.link.framing()? {
            Framing::Ethernet => Some(self.without_fcs()),
            framing => self.with_made_header(framing, scratch),
        }
    }

    /// Whether its cooked header says that it arrived with the broadcast MAC.
    pub fn came_by_broadcast(&self) -> bool {
        const PACKET_BROADCAST: u8 = 1;
        self.link.packet_type(self.bytes) == Some(PACKET_BROADCAST)
    }

    /// The length on the link without a declared FCS, and the part of that which was captured.
    #[inline]
    fn before_declared_fcs(&self) -> (usize, &[u8]) {
        let len = (self.original_len as usize).saturating_sub(self.fcs_len.unwrap_or(0).into());
        (len, &self.bytes[..len.min(self.bytes.len())])
    }

    #[inline]
    fn without_fcs(&self) -> Ethernet<'_> {
        let (len, bytes) = self.before_declared_fcs();
        let frame = Ethernet { bytes, len, made_header: false, had_fcs: false, bad_fcs: self.is_marked_damaged };
        let Some((covered, fcs)) = self.bytes.split_last_chunk::<FCS_LEN>().filter(|_| !self.is_cut()) else {
            return frame;
        };
        match self.fcs_len.map(usize::from) {
            Some(FCS_LEN) => {
                Ethernet { had_fcs: true, bad_fcs: frame.bad_fcs || checksum::fcs(covered) != *fcs, ..frame }
            }
            None if has_room_for_fcs(bytes) && checksum::fcs(covered) == *fcs => {
                Ethernet { bytes: covered, len: covered.len(), had_fcs: true, ..frame }
            }
            _ => frame,
        }
    }

    fn with_made_header<'b>(&self, framing: Framing, scratch: &'b mut Vec<u8>) -> Option<Ethernet<'b>> {
        let (len, bytes) = self.before_declared_fcs();
        let cooked = |header: usize, device: usize, protocol: usize| {
            Some((header, cooked_type(word(bytes, device)?, word(bytes, protocol)?, len.checked_sub(header)?)?))
        };
        let (header, ether_type) = match framing {
            Framing::Cooked => cooked(16, 2, 14)?,
            Framing::CookedV2 => cooked(20, 8, 0)?,
            Framing::Loopback => {
                // IRIX and UNICOS end the header with an EtherType.
                let named = word(bytes, 2).filter(|named| [IPV4, IPV6].contains(named));
                (4, family_type(*bytes.first_chunk()?).or(named)?)
            }
            Framing::RawIp | Framing::Ethernet => (0, version_type(*bytes.first()?)?),
        };
        let content = bytes.get(header..)?;
        scratch.clear();
        scratch.extend_from_slice(&[0; ADDRESSES_LEN]);
        scratch.extend_from_slice(&ether_type.to_be_bytes());
        scratch.extend_from_slice(content);
        let len = (len - header).saturating_add(HEADER_LEN);
        Some(Ethernet { bytes: scratch, len, made_header: true, had_fcs: false, bad_fcs: false })
    }
}

#[inline]
fn word(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_be_bytes)
}

/// Spares most frames a CRC: a legal frame with an FCS has 64 bytes, and its IP packet does not reach its end.
#[inline]
fn has_room_for_fcs(frame: &[u8]) -> bool {
    let start = if word(frame, ADDRESSES_LEN) == Some(0x8100) { HEADER_LEN + 4 } else { HEADER_LEN };
    let packet_len = match word(frame, start - 2) {
        Some(IPV4) => word(frame, start + 2).map(usize::from),
        Some(IPV6) => word(frame, start + 4).map(|payload| usize::from(payload) + 40),
        _ => None,
    };
    frame.len() >= MIN_FRAME && packet_len != Some(frame.len() - start)
}

fn version_type(first: u8) -> Option<u16> {
    match first >> 4 {
        4 => Some(IPV4),
        6 => Some(IPV6),
        _ => None,
    }
}

/// The family is in the byte order of the host that captured, and each system has its own number for IPv6.
fn family_type(family: [u8; 4]) -> Option<u16> {
    match u32::from_le_bytes(family).min(u32::from_be_bytes(family)) {
        2 => Some(IPV4),
        10 | 23 | 24 | 28 | 30 => Some(IPV6),
        _ => None,
    }
}

fn cooked_type(device: u16, protocol: u16, content_len: usize) -> Option<u16> {
    const FRAME_RELAY: u16 = 770;
    const RADIOTAP: u16 = 803;
    const NETLINK: u16 = 824;
    const NOVELL: u16 = 1;
    const LLC: u16 = 4;

    match (device, protocol) {
        (FRAME_RELAY | RADIOTAP | NETLINK, _) => None,
        (_, 0x0600..) => Some(protocol),
        // An 802.3 frame has its length in place of a type.
        (_, NOVELL | LLC) if content_len <= 1500 => Some(content_len as u16),
        _ => None,
    }
}
