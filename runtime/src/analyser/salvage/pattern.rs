//! The headers that a stream sends, as ranges of values that an unknown frame can be held against.

use std::ops::RangeInclusive;

use trafspec_ir::frames::PayloadSource;
use trafspec_ir::program::Layer;
use trafspec_ir::trial::Stream;
use trafspec_wire::{FCS_LEN, LONGEST_802_3, Protocol, bits, signature, tcp_flags};

use super::packet::{Packet, UnknownFrame};

/// This much of the start of a payload is compared.
const PAYLOAD_START: usize = 8;
/// These bytes start the group MACs that IEEE 802.1 keeps for the protocols of bridges.
const BRIDGE_GROUPS: [u8; 5] = [0x01, 0x80, 0xc2, 0, 0];
const FIRST_USER_PORT: u16 = 1024;

type Bounds = RangeInclusive<u128>;

/// How surely an unknown frame is a stream's, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::analyser) enum Evidence {
    #[default]
    None,
    /// A device could have made it from one of the stream's frames.
    Weak,
    /// It has the stream's headers, but so may a frame of an earlier trial, or one that a proxy made.
    Headers,
    Certain,
}

#[derive(PartialEq, Eq, Hash)]
pub(in crate::analyser) struct StreamPattern {
    source_mac: Bounds,
    destination_mac: Bounds,
    /// This is the EtherType behind any VLAN tags.
    ether_type: Bounds,
    /// There is one of these for each IP header, outermost first.
    packets: Vec<PacketPattern>,
    is_signed: bool,
    sends_arp: bool,
    sends_resets: bool,
    /// Every payload starts with these bytes. There are none if payloads are random.
    payload_start: Vec<u8>,
}

#[derive(PartialEq, Eq, Hash)]
struct PacketPattern {
    address_len: usize,
    source: Bounds,
    destination: Bounds,
    /// This is `None` where the spec leaves it open what the dissector will find after the IP header.
    transport: Option<Protocol>,
    /// These are the source ports and the destination ports. ICMP has its types in both.
    ports: Option<[Bounds; 2]>,
    /// This many bytes follow the IP header.
    len: RangeInclusive<usize>,
}

/// Returns the least and the greatest value of a field. `next` is the layer that follows, which may decide it.
fn bounds(layer: &Layer, name: &str, next: Option<&Layer>) -> Bounds {
    if let Some((least, most)) = layer.get(name).and_then(|generator| generator.bounds()) {
        return least..=most;
    }
    let value = match (layer.protocol(), layer.place(name)) {
        (Some(protocol), _) if protocol.selector() == Some(name) => {
            protocol.selector_for(next.and_then(Layer::protocol)).into()
        }
        (_, Some(place)) => bits::read(&layer.blank(), place.within(0), place.width),
        _ => return 0..=u128::MAX,
    };
    value..=value
}

/// Reads a MAC or an IP address.
fn number(bytes: &[u8]) -> u128 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte))
}

impl PacketPattern {
    /// `layers` starts with the IP header, which ends at byte `end` of the frame.
    fn of(stream: &Stream, layers: &[Layer], end: usize) -> Self {
        let ip = &layers[0];
        // From here on, IPv6's extension headers count as a part of it.
        let extensions = layers[1..].iter().take_while(|layer| layer.is_ipv6_extension()).count();
        let end = end + layers[1..=extensions].iter().map(Layer::size).sum::<usize>();
        let overrides = |layer: &Layer| ["proto", "next_header", "offset"].iter().any(|name| layer.get(name).is_some());
        let is_overridden = layers[..=extensions].iter().any(overrides);
        let layers = &layers[extensions..];
        let transport = if is_overridden { None } else { layers.get(1).and_then(Layer::protocol) };
        let field = |name| bounds(&layers[1], name, layers.get(2));
        let transport_layer = stream.packet.layers.len() - layers.len() + 1;
        let request = stream.answer.as_ref().map(|answer| answer.request);
        let ports = match transport {
            // The tester takes other source ports in each trial.
            Some(Protocol::Udp)
                if request.is_some_and(|it| it.layer == transport_layer && it.chosen_field.is_some()) =>
            {
                Some([0..=u16::MAX.into(), field("dst")])
            }
            Some(Protocol::Tcp | Protocol::Udp) => Some([field("src"), field("dst")]),
            Some(Protocol::Icmp | Protocol::Icmpv6) => Some([field("type"), field("type")]),
            _ => None,
        };
        let ending = stream.packet.ending();
        let len_at = |size: u32| {
            let with_trailers = ending.payload_end(size as usize - FCS_LEN) + ending.trailers_within(transport_layer);
            let unpadded = if stream.is_empty_tcp() { stream.packet.header_len() } else { with_trailers };
            unpadded.saturating_sub(end)
        };
        Self {
            address_len: if ip.protocol() == Some(Protocol::Ipv4) { 4 } else { 16 },
            source: bounds(ip, "src", None),
            destination: bounds(ip, "dst", None),
            transport,
            ports,
            len: len_at(stream.sizes.min())..=len_at(stream.sizes.max()),
        }
    }

    /// Returns whether the packet's source address is this pattern's, and whether its destination address is.
    fn matching_addresses(&self, packet: &Packet<'_>) -> [bool; 2] {
        if packet.addresses.len() != 2 * self.address_len {
            return [false; 2];
        }
        let (source, destination) = packet.addresses.split_at(self.address_len);
        [self.source.contains(&number(source)), self.destination.contains(&number(destination))]
    }

    fn has_transport_of(&self, packet: &Packet<'_>) -> bool {
        let is_later_fragment = packet.is_fragment && packet.transport.is_none();
        self.transport.is_none() || self.transport == packet.transport || is_later_fragment
    }

    /// Returns whether a packet of another protocol may be one of these, with its protocol number changed.
    fn may_be_relabelled_as(&self, packet: &Packet<'_>) -> bool {
        // A port can read as the type of an ICMP error, but a real error has the right checksum.
        if packet.is_control_traffic() && !packet.has_wrong_checksum {
            return false;
        }
        match self.matching_addresses(packet) {
            [true, true] => true,
            [false, false] => false,
            // Any host may talk to one of our addresses, so one address needs more to go with it.
            _ => packet.is_broken() || packet.transport.is_none() || self.len.contains(&packet.declared_len),
        }
    }

    /// Returns whether the packet's source is this pattern's, and whether its destination is, each with its port.
    fn matching_ends(&self, packet: &Packet<'_>) -> [bool; 2] {
        if !self.has_transport_of(packet) {
            return [false; 2];
        }
        let [has_source, has_destination] = self.matching_addresses(packet);
        let has_port = |end: usize| match (&self.ports, packet.ports) {
            (Some(sent), Some(arrived)) => sent[end].contains(&arrived[end].into()),
            _ => true,
        };
        [has_source && has_port(0), has_destination && has_port(1)]
    }

    /// Returns whether the packet goes the other way between this pattern's addresses and ports.
    fn is_answered_by(&self, packet: &Packet<'_>) -> bool {
        if packet.addresses.len() != 2 * self.address_len || !self.has_transport_of(packet) {
            return false;
        }
        let (source, destination) = packet.addresses.split_at(self.address_len);
        let has_ports = self.has_ports_reversed(packet).unwrap_or_else(|| !packet.is_control_traffic());
        has_ports && self.destination.contains(&number(source)) && self.source.contains(&number(destination))
    }

    /// A UDP service may reply from another of its addresses, and replies to a client without one by broadcast.
    fn may_be_answered_by(&self, packet: &Packet<'_>) -> bool {
        if packet.addresses.len() != 2 * self.address_len || !self.has_transport_of(packet) {
            return false;
        }
        let (Some([_, asked]), Some([source_port, _])) = (&self.ports, packet.ports) else { return false };
        // A sweep of the high ports also covers those from which the device sends its own requests.
        let is_from_service = source_port < FIRST_USER_PORT || asked.start() == asked.end();
        if self.transport != Some(Protocol::Udp) || !is_from_service {
            return false;
        }
        let destination = &packet.addresses[self.address_len..];
        let is_for_client = self.source.contains(&number(destination)) || *self.source.start() == 0;
        is_for_client && self.has_ports_reversed(packet) == Some(true)
    }

    /// Returns `None` unless both have the ports of TCP or UDP.
    fn has_ports_reversed(&self, packet: &Packet<'_>) -> Option<bool> {
        let [from, to] =
            self.ports.as_ref().filter(|_| matches!(self.transport, Some(Protocol::Tcp | Protocol::Udp)))?;
        let [source, destination] = packet.ports?;
        Some(to.contains(&source.into()) && from.contains(&destination.into()))
    }
}

impl StreamPattern {
    /// Returns `None` for a replay.
    pub fn of(stream: &Stream) -> Option<Self> {
        if stream.replay.is_some() {
            return None;
        }
        let layers = &stream.packet.layers;
        let eth = layers.first()?;
        let tags = stream.packet.outer_tags().count();
        let mut packets = Vec::new();
        for (at, (start, layer)) in stream.packet.placed().enumerate() {
            if layer.protocol().is_some_and(Protocol::is_ip) {
                packets.push(PacketPattern::of(stream, &layers[at..], start + layer.size()));
            }
        }
        let sends_resets = |layer: &Layer| {
            let flags = bounds(layer, "flags", None);
            let may_reset = flags.start() != flags.end() || flags.start() & u128::from(tcp_flags::RST) != 0;
            layer.protocol() == Some(Protocol::Tcp) && may_reset
        };
        let payload = PayloadSource::new(stream);
        let payload_end = stream.packet.ending().payload_end(stream.sizes.min() as usize - FCS_LEN);
        let shortest_payload = payload_end.saturating_sub(stream.packet.header_len() + signature::LEN);
        let known_bytes = if payload.is_constant() { shortest_payload.min(PAYLOAD_START) } else { 0 };
        Some(Self {
            source_mac: bounds(eth, "src", None),
            destination_mac: bounds(eth, "dst", None),
            ether_type: match layers.get(tags + 1) {
                Some(next) if next.protocol() == Some(Protocol::Snap) => 0..=LONGEST_802_3 as u128,
                next => bounds(&layers[tags], "type", next),
            },
            packets,
            is_signed: stream.signed,
            sends_arp: layers.iter().any(|layer| layer.protocol() == Some(Protocol::Arp)),
            sends_resets: layers.iter().any(sends_resets),
            payload_start: payload.bytes(0, known_bytes).to_vec(),
        })
    }

    pub fn evidence(&self, frame: &UnknownFrame<'_>) -> Evidence {
        let mut evidence = self.evidence_of_macs(frame);
        for packet in &frame.packets {
            for (depth, pattern) in self.packets.iter().enumerate() {
                let is_innermost = depth + 1 == self.packets.len();
                // Other packets in the same tunnel have the same outer headers, so those can only raise a doubt.
                if is_innermost {
                    evidence = evidence.max(self.evidence_of_packet(pattern, packet));
                } else if packet.is_mangled {
                    evidence = evidence.max(self.evidence_of_packet(pattern, packet).min(Evidence::Headers));
                }
            }
        }
        evidence
    }

    fn evidence_of_packet(&self, pattern: &PacketPattern, packet: &Packet<'_>) -> Evidence {
        if packet.is_reset && !self.sends_resets {
            return Evidence::None;
        }
        if !pattern.has_transport_of(packet) {
            return if pattern.may_be_relabelled_as(packet) { Evidence::Weak } else { Evidence::None };
        }
        // A pattern with no known transport fits every protocol, and so would fit what a router says to our address.
        let is_routers_own = pattern.transport.is_none() && packet.is_control_traffic();
        match pattern.matching_ends(packet) {
            [true, true] if packet.is_in_unknown_header => Evidence::Headers,
            [true, true] if packet.is_broken() || self.has_lost_its_signature(pattern, packet) => Evidence::Certain,
            [true, true] => Evidence::Headers,
            // Address translation changes one end, and leaves the other.
            [true, false] | [false, true] if !is_routers_own => Evidence::Weak,
            _ => Evidence::None,
        }
    }

    /// Returns whether a sound packet with the stream's headers also has its payload or its one length.
    fn has_lost_its_signature(&self, pattern: &PacketPattern, packet: &Packet<'_>) -> bool {
        let compared = packet.payload.len().min(self.payload_start.len());
        let has_payload = compared > 0 && packet.payload[..compared] == self.payload_start[..compared];
        let has_length = pattern.len == (packet.declared_len..=packet.declared_len);
        self.is_signed && (has_payload || has_length)
    }

    /// A switch leaves the MACs alone, and a stream with no IP header has nothing else to be known by.
    fn evidence_of_macs(&self, frame: &UnknownFrame<'_>) -> Evidence {
        let Some(macs) = frame.macs else { return Evidence::None };
        // The tester's own ARP has the MAC of its port too.
        if frame.is_arp && !self.sends_arp {
            return Evidence::None;
        }
        let (destination, source) = macs.split_at(6);
        let has_source = self.source_mac.contains(&number(source));
        let has_destination = self.destination_mac.contains(&number(destination));
        if !self.packets.is_empty() {
            return if has_source && has_destination && !frame.is_multicast() {
                Evidence::Weak
            } else {
                Evidence::None
            };
        }
        let has_type = frame.ether_type.is_some_and(|found| self.ether_type.contains(&found.into()));
        // A switch sends its own LLDP, STP and LACP to the same groups, from its own MAC.
        let may_be_devices_own = frame.is_arp || destination.starts_with(&BRIDGE_GROUPS);
        if has_source && has_destination && has_type && self.is_signed && !frame.is_arp {
            Evidence::Certain
        } else if has_source && has_type {
            Evidence::Headers
        } else if has_destination && (has_source || (has_type && !may_be_devices_own)) {
            Evidence::Weak
        } else {
            Evidence::None
        }
    }

    /// Returns whether these are the destination and the source MAC of a stream that has no IP header.
    pub fn is_known_only_by(&self, macs: &[u8]) -> bool {
        let (destination, source) = macs.split_at(6);
        self.packets.is_empty()
            && self.source_mac.contains(&number(source))
            && self.destination_mac.contains(&number(destination))
    }

    /// Returns whether the frame has a wrong checksum, and damage to one address or port could explain it.
    pub fn could_be_damaged_into(&self, frame: &UnknownFrame<'_>) -> bool {
        let Some(innermost) = self.packets.last() else { return false };
        frame.packets.iter().any(|packet| packet.has_wrong_checksum && innermost.matching_ends(packet).contains(&true))
    }

    /// Returns whether the frame has one end of the stream's packets, as a NAT would leave it, or answers one of them.
    pub fn may_be_translated_or_answered_as(&self, frame: &UnknownFrame<'_>) -> bool {
        let Some(innermost) = self.packets.last() else { return false };
        frame.packets.iter().any(|packet| {
            let is_routers_own = innermost.transport.is_none() && packet.is_control_traffic();
            let has_an_end = innermost.matching_ends(packet).contains(&true);
            (has_an_end && !is_routers_own) || innermost.is_answered_by(packet)
        })
    }

    pub fn is_answered_by(&self, packet: &Packet<'_>) -> bool {
        self.packets.last().is_some_and(|innermost| innermost.is_answered_by(packet))
    }

    pub fn may_be_answered_by(&self, packet: &Packet<'_>) -> bool {
        self.packets.last().is_some_and(|innermost| innermost.may_be_answered_by(packet))
    }

    /// Returns whether the packet has the source of the stream's innermost packets, and whether it has their destination.
    pub fn matching_ends(&self, packet: &Packet<'_>) -> [bool; 2] {
        self.packets.last().map_or([false; 2], |innermost| innermost.matching_ends(packet))
    }

    /// Returns whether an IP header of the frame gives a length that this stream sends.
    pub fn has_length_of(&self, frame: &UnknownFrame<'_>) -> bool {
        let is_sent = |packet: &Packet<'_>| self.packets.iter().any(|sent| sent.len.contains(&packet.declared_len));
        frame.packets.iter().any(|packet| packet.is_fragment || is_sent(packet))
    }

    /// Returns whether an IP header of the stream has this packet's addresses, protocol and ports.
    pub fn sends(&self, packet: &Packet<'_>) -> bool {
        self.packets.iter().any(|sent| sent.matching_ends(packet) == [true; 2])
    }

    pub fn sends_length_of(&self, packet: &Packet<'_>) -> bool {
        self.packets.iter().any(|sent| sent.len.contains(&packet.declared_len))
    }

    /// Returns whether an IP header of the stream may have this destination.
    pub fn is_sent_to(&self, address: &[u8]) -> bool {
        self.packets.iter().any(|sent| sent.address_len == address.len() && sent.destination.contains(&number(address)))
    }

    /// Returns whether a device that rewrites addresses and ports could make this packet from one of the stream's.
    pub fn could_become(&self, packet: &Packet<'_>) -> bool {
        let Some(innermost) = self.packets.last() else { return false };
        let has_transport = innermost.transport.is_none() || innermost.transport == packet.transport;
        has_transport && (self.sends_resets || !packet.is_reset)
    }
}
