//! Reads from a packet which request it is, or which one it replies to.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use trafspec_wire::coverage::{Coverage, State};
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{Protocol, tcp_flags};

use crate::analyser::Arrival;
use crate::analyser::inspect::icmp_error::is_error_type;
use crate::analyser::salvage::packet::Packet;

const DNS_PORT: u16 = 53;
/// This bit of a DNS message's third byte is set in a response (RFC 1035, 4.1.1).
const DNS_RESPONSE: u8 = 0x80;

/// What a reply keeps of its request.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct RequestId<'a> {
    pub transport: Protocol,
    pub client: &'a [u8],
    pub host: &'a [u8],
    /// These are the client's port and the host's, or an echo's id and sequence number.
    pub ports: [u16; 2],
    /// This is a SYN's sequence number or a DNS id, and otherwise 0.
    pub number: u32,
}

/// How a packet stands to the request that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MessageKind {
    Request,
    /// It is the request with its addresses and ports exchanged, and nothing in it says that it is a reply.
    TurnedAround,
    Reply,
    Reset,
    /// It is an ICMP error that quotes the request.
    Error,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Message<'a> {
    pub id: RequestId<'a>,
    pub form: MessageKind,
    /// This follows the first 8 bytes of the transport header, and has no padding.
    pub payload: &'a [u8],
    /// This is where the IP header starts in the frame. For an error it is the error's own.
    pub ip_start: usize,
}

pub(super) fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

pub(super) fn word(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_be_bytes)
}

fn long_word(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
}

/// Returns the types of an echo request and of an echo reply.
fn echo_types(icmp: Protocol) -> [u8; 2] {
    if icmp == Protocol::Icmp { [8, 0] } else { [128, 129] }
}

/// Returns as much as the frame has of what follows an IP header.
fn content<'a>(frame: &'a [u8], ip: &HeaderSpan) -> &'a [u8] {
    &frame[ip.end()..ip.declared_end.unwrap_or(frame.len()).clamp(ip.end(), frame.len())]
}

fn source_and_destination<'a>(frame: &'a [u8], ip: &HeaderSpan) -> (&'a [u8], &'a [u8]) {
    let addresses = &frame[ip.start..][ip.protocol.addresses()];
    addresses.split_at(addresses.len() / 2)
}

/// Returns the IP headers of a frame, which are several in a tunnel.
pub(super) fn ip_headers(frame: &[u8]) -> impl Iterator<Item = HeaderSpan> {
    dissect::headers(frame).filter(|header| header.protocol.is_ip())
}

impl RequestId<'_> {
    pub fn is_of_dns(&self) -> bool {
        self.transport == Protocol::Udp && self.ports[1] == DNS_PORT
    }
}

impl<'a> Message<'a> {
    /// Reads a packet as one that goes to the host.
    pub fn request(frame: &'a [u8], ip: &HeaderSpan) -> Option<Self> {
        let transport = ip.next?;
        let bytes = content(frame, ip);
        let payload = bytes.get(8..)?;
        let (client, host) = source_and_destination(frame, ip);
        let ports = [word(bytes, 0)?, word(bytes, 2)?];
        let (ports, number) = match transport {
            Protocol::Tcp => (ports, long_word(bytes, 4)?),
            Protocol::Udp if ports[1] == DNS_PORT => (ports, word(payload, 0).unwrap_or(0).into()),
            Protocol::Udp => (ports, 0),
            Protocol::Icmp | Protocol::Icmpv6 if bytes[0] == echo_types(transport)[0] => {
                ([word(bytes, 4)?, word(bytes, 6)?], 0)
            }
            _ => return None,
        };
        let id = RequestId { transport, client, host, ports, number };
        Some(Self { id, form: MessageKind::Request, payload, ip_start: ip.start })
    }

    /// Reads a packet as one that comes from the host, or from a router on the way to it.
    pub fn reply(frame: &'a [u8], ip: &HeaderSpan) -> Option<Self> {
        let transport = ip.next?;
        let bytes = content(frame, ip);
        let payload = bytes.get(8..)?;
        let (host, client) = source_and_destination(frame, ip);
        let ports = [word(bytes, 2)?, word(bytes, 0)?];
        let (ports, number, form) = match transport {
            Protocol::Tcp => {
                let flags = *bytes.get(13)?;
                if flags & tcp_flags::ACK == 0 {
                    (ports, long_word(bytes, 4)?, MessageKind::TurnedAround)
                } else {
                    let form = if flags & tcp_flags::RST == 0 { MessageKind::Reply } else { MessageKind::Reset };
                    (ports, long_word(bytes, 8)?.wrapping_sub(1), form)
                }
            }
            Protocol::Udp if ports[1] == DNS_PORT => {
                let is_response = payload.get(2).is_some_and(|flags| flags & DNS_RESPONSE != 0);
                let form = if is_response { MessageKind::Reply } else { MessageKind::TurnedAround };
                (ports, word(payload, 0).unwrap_or(0).into(), form)
            }
            Protocol::Udp => (ports, 0, MessageKind::Reply),
            Protocol::Icmp | Protocol::Icmpv6 if is_error_type(transport, bytes[0]) => {
                let quoted_ip = dissect::header(frame, ip.end() + 8, ip.protocol)?;
                let quoted = Self::request(frame, &quoted_ip).filter(|quoted| quoted.id.client == client)?;
                return Some(Self { form: MessageKind::Error, ip_start: ip.start, ..quoted });
            }
            Protocol::Icmp | Protocol::Icmpv6 if echo_types(transport).contains(&bytes[0]) => {
                let form =
                    if bytes[0] == echo_types(transport)[1] { MessageKind::Reply } else { MessageKind::TurnedAround };
                ([word(bytes, 4)?, word(bytes, 6)?], 0, form)
            }
            _ => return None,
        };
        Some(Self { id: RequestId { transport, client, host, ports, number }, form, payload, ip_start: ip.start })
    }
}

/// Returns what is wrong with the headers of an answer, if anything is.
pub(super) fn broken_header(arrival: Arrival<'_>) -> Option<&'static str> {
    let frame = arrival.bytes;
    // Hardware finishes only one checksum of a frame, but a kernel that leaves one has not touched the others.
    ip_headers(frame).find_map(|ip| {
        let packet = Packet::read(frame, &ip, arrival.checksum_pending);
        let bytes = content(frame, &ip);
        let is_udp = ip.next == Some(Protocol::Udp);
        let is_tunnel = is_udp && dissect::header(frame, ip.end(), Protocol::Udp).is_some_and(|udp| udp.next.is_some());
        if packet.is_fragment {
            Some("the answer is an IP fragment")
        } else if packet.is_mangled {
            Some("the answer is cut, or has a wrong IPv4 checksum")
        } else if has_malformed_option(frame, &ip) {
            Some("the answer has an option whose length is too small, or runs past its header")
        } else if is_udp && word(bytes, 4).map(usize::from) != Some(bytes.len()) {
            Some("the answer has a wrong UDP length")
        } else if is_udp && !is_tunnel && ip.protocol == Protocol::Ipv6 && word(bytes, 6) == Some(0) {
            Some("the answer has no UDP checksum, which IPv6 needs")
        } else if packet.has_wrong_checksum {
            Some(wrong_checksum(frame, &ip))
        } else {
            None
        }
    })
}

/// Looks at an IP header, its extension headers, and the TCP header that follows them.
fn has_malformed_option(frame: &[u8], ip: &HeaderSpan) -> bool {
    let tcp = if ip.next == Some(Protocol::Tcp) { dissect::header(frame, ip.end(), Protocol::Tcp) } else { None };
    std::iter::once(*ip).chain(ip.extensions(frame).flatten()).chain(tcp).any(|header| {
        let format = header.protocol.option_format();
        format.is_some_and(|format| format.malformed(&frame[header.start..header.end()]).is_some())
    })
}

fn wrong_checksum(frame: &[u8], ip: &HeaderSpan) -> &'static str {
    let wrong = match ip.next {
        Some(Protocol::Tcp) => "the answer has a wrong TCP checksum",
        Some(Protocol::Udp) => "the answer has a wrong UDP checksum",
        _ => return "the answer has a wrong ICMP checksum",
    };
    if Coverage::of_content(frame, ip).is_some_and(|coverage| coverage.state(frame) == State::Unfinished) {
        "the answer has a checksum that was left for a NIC to finish, as a host with `ethtool -K NAME tx on` leaves it"
    } else {
        wrong
    }
}
