//! Reads what is left of the headers of a frame that could not be identified.

use trafspec_wire::checksum::sum;
use trafspec_wire::coverage::Coverage;
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{Protocol, tcp_flags};

use crate::analyser::Arrival;
use crate::analyser::inspect::icmp_error::is_error_header;

const MACS: usize = 12;
/// An ARP packet for Ethernet and IPv4 starts so.
const ARP_START: [u8; 6] = [0, 1, 8, 0, 6, 4];

pub(in crate::analyser) struct UnknownFrame<'a> {
    /// These are the destination MAC and the source MAC.
    pub macs: Option<&'a [u8]>,
    /// This is the EtherType behind any VLAN tags.
    pub ether_type: Option<u16>,
    pub outer_dscp: Option<u8>,
    /// These are the IP packets in it, which are several in a tunnel.
    pub packets: Vec<Packet<'a>>,
    /// It is cut or fragmented, or has a wrong IPv4 checksum. No sound host sends such a frame to a tester.
    pub is_mangled: bool,
    /// It stops short of the end of an IP header, so it may have no addresses to be known by.
    pub ends_within_headers: bool,
    pub is_arp: bool,
    pub is_icmp_error: bool,
}

/// An IP packet, which may be incomplete.
pub(in crate::analyser) struct Packet<'a> {
    /// These are the source address and the destination address.
    pub addresses: &'a [u8],
    /// This is `None` for a protocol that is not known, and in a fragment other than the first.
    pub transport: Option<Protocol>,
    /// These are the source port and the destination port. ICMP has its type in both.
    pub ports: Option<[u16; 2]>,
    /// This is what follows the transport header.
    pub payload: &'a [u8],
    /// The IP header says that this many bytes follow it.
    pub declared_len: usize,
    pub is_fragment: bool,
    pub is_mangled: bool,
    pub has_wrong_checksum: bool,
    /// It is a TCP reset with no payload, which a firewall sends in a host's name.
    pub is_reset: bool,
    /// It is a TCP segment with RST or FIN, and any payload.
    pub closes: bool,
    /// It was found by a search, behind a header that is not known.
    pub is_in_unknown_header: bool,
}

impl<'a> Packet<'a> {
    pub fn read(frame: &'a [u8], ip: &HeaderSpan, checksum_pending: bool) -> Self {
        let declared_end = ip.declared_end.unwrap_or(frame.len());
        let end = declared_end.clamp(ip.end(), frame.len());
        let is_cut = declared_end > frame.len();
        let has_wrong_header = ip.protocol == Protocol::Ipv4 && sum(&frame[ip.start..ip.end()]) != 0xffff;
        let ports = match (ip.next, &frame[ip.end()..end]) {
            (Some(Protocol::Tcp | Protocol::Udp), &[a, b, c, d, ..]) => {
                Some([u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])])
            }
            (Some(Protocol::Icmp | Protocol::Icmpv6), &[kind, ..]) => Some([kind.into(); 2]),
            _ => None,
        };
        let mut packet = Self {
            addresses: &frame[ip.start..][ip.protocol.addresses()],
            transport: ip.next,
            ports,
            payload: &frame[ip.end()..end],
            declared_len: declared_end.saturating_sub(ip.end()),
            is_fragment: ip.fragment,
            is_mangled: is_cut || ip.fragment || has_wrong_header,
            has_wrong_checksum: false,
            is_reset: false,
            closes: false,
            is_in_unknown_header: false,
        };
        let Some(protocol) = ip.next.filter(|_| ports.is_some()) else { return packet };
        let Some(transport) = dissect::header(&frame[..end], ip.end(), protocol) else {
            packet.is_mangled = true;
            return packet;
        };
        packet.payload = &frame[transport.end()..end];
        let flags = if protocol == Protocol::Tcp { frame[transport.start + 13] } else { 0 };
        packet.is_reset = packet.payload.is_empty() && flags & tcp_flags::RST != 0;
        packet.closes = flags & (tcp_flags::RST | tcp_flags::FIN) != 0;
        if !packet.is_mangled && !checksum_pending {
            let coverage = Coverage::of(frame, &transport, Some(ip));
            packet.has_wrong_checksum = coverage.is_some_and(|coverage| coverage.ending_at(end).is_wrong(frame));
        }
        packet
    }

    /// Returns whether a router sends such packets of its own accord: ICMP errors, neighbour discovery, MLD, and
    /// whatever goes to a group that is never routed, such as IGMP reports and OSPF.
    pub fn is_control_traffic(&self) -> bool {
        let destination = &self.addresses[self.addresses.len() / 2..];
        let is_to_local_group = matches!(destination, [224, 0, 0, _] | [0xff, 2, _, _, _, ..]);
        let is_control_message = matches!(
            (self.transport, self.ports),
            (Some(Protocol::Icmp), Some([3..=5 | 9..=12, _])) | (Some(Protocol::Icmpv6), Some([1..=127 | 130..=137 | 143, _]))
        );
        is_to_local_group || is_control_message
    }

    pub fn is_broken(&self) -> bool {
        self.is_mangled || self.has_wrong_checksum
    }
}

impl<'a> UnknownFrame<'a> {
    /// `was_fragmented` says that the frame was put together from fragments.
    pub fn read(arrival: Arrival<'a>, was_fragmented: bool) -> Self {
        let bytes = arrival.bytes;
        let headers: Vec<HeaderSpan> = dissect::headers(bytes).collect();
        let is_link = |found: &&HeaderSpan| matches!(found.protocol, Protocol::Eth | Protocol::Vlan);
        let link_end = headers.iter().take_while(is_link).last().map(HeaderSpan::end);
        let ip_headers = || headers.iter().filter(|found| found.protocol.is_ip());
        let mut packets: Vec<_> = ip_headers().map(|ip| Packet::read(bytes, ip, arrival.checksum_pending)).collect();

        let ends_within_headers = match headers.last() {
            None => true,
            Some(last) => last.next.is_some_and(|next| next.is_ip() || matches!(next, Protocol::Vlan | Protocol::Mpls)),
        };
        let is_mangled = ends_within_headers || packets.iter().any(|packet| packet.is_mangled);
        let is_arp = headers.iter().any(|it| it.protocol == Protocol::Arp && bytes[it.start..].starts_with(&ARP_START));
        let is_icmp_error = headers.iter().any(|found| is_error_header(bytes, found));
        if !is_arp && !is_icmp_error {
            packets.extend(hidden_packets(arrival, &headers));
        }
        for packet in &mut packets {
            packet.is_mangled |= was_fragmented;
        }
        let dscp = |ip: &HeaderSpan| Some(ip.read(bytes, ip.protocol.field("dscp")?)? as u8);
        Self {
            macs: bytes.get(..MACS),
            ether_type: link_end.map(|end| u16::from_be_bytes([bytes[end - 2], bytes[end - 1]])),
            outer_dscp: ip_headers().next().and_then(dscp),
            packets,
            is_mangled: is_mangled || was_fragmented,
            ends_within_headers,
            is_arp,
            is_icmp_error,
        }
    }

    pub fn is_multicast(&self) -> bool {
        self.macs.is_some_and(|macs| macs[0] & 1 != 0)
    }
}

/// Searches for IP packets that the dissector did not reach: behind a garbled EtherType, or in an unknown tunnel.
fn hidden_packets<'a>(arrival: Arrival<'a>, headers: &[HeaderSpan]) -> Vec<Packet<'a>> {
    let bytes = arrival.bytes;
    let mut packets = Vec::new();
    for start in MACS..bytes.len() {
        let protocol = match bytes[start] {
            0x45 => Protocol::Ipv4,
            0x60..=0x6f => Protocol::Ipv6,
            _ => continue,
        };
        let Some(ip) = dissect::header(bytes, start, protocol) else { continue };
        let is_plausible = match protocol {
            Protocol::Ipv4 => sum(&bytes[start..ip.end()]) == 0xffff,
            _ => ip.next.is_some(),
        };
        if !is_plausible || headers.contains(&ip) {
            continue;
        }
        let mut packet = Packet::read(bytes, &ip, arrival.checksum_pending);
        let has_garbled_type = headers
            .iter()
            .any(|found| found.end() == start && matches!(found.protocol, Protocol::Eth | Protocol::Vlan));
        packet.is_mangled |= has_garbled_type;
        packet.is_in_unknown_header = !has_garbled_type;
        packets.push(packet);
    }
    packets
}
