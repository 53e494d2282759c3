//! Decides whether a frame would reach a host that the tester plays: the client of a server, or either end of a
//! reflected flow. A host gets only what is sent to its MAC, on its VLAN, and in no other tunnel than its own.

use trafspec_ir::program::{Generator, Layer, Pattern, PortId};
use trafspec_ir::trial::Stream;
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{MacAddr, Protocol};

use crate::analyser::Arrival;
use crate::results::Misaddressed;

/// The IP header starts here in a frame with no tag and no tunnel.
const AFTER_ETHERNET: usize = 14;

pub(in crate::analyser) struct HostLink {
    /// The host sends from this port. Its VLANs on any other are not known.
    port: PortId,
    shuffle: Shuffle,
    checks_mac: bool,
    source_mac: Option<Values>,
    /// These are the ids in its outer tags, or `None` if any will do.
    vlans: Option<Vec<Values>>,
    /// These are the headers of its tunnels, or `None` if any will do.
    tunnels: Option<Vec<Protocol>>,
    /// It sends with no header before its IP packet but Ethernet and VLAN tags, so it knows no other.
    has_only_tags: bool,
    /// It gets only what comes through a tunnel.
    needs_tunnel: bool,
    is_stack_left_to_arrives: bool,
}

fn is_of_tunnel(protocol: &Protocol) -> bool {
    !matches!(protocol, Protocol::Eth | Protocol::Vlan) && !protocol.is_ipv6_extension()
}

impl HostLink {
    /// `sent` is a stream that the host sends.
    pub fn of(sent: &Stream) -> Self {
        let layers = &sent.packet.layers;
        let innermost_ip = layers.iter().rposition(|layer| layer.protocol().is_some_and(Protocol::is_ip));
        let around = &layers[..innermost_ip.unwrap_or(0)];
        let id_of = |tag: &Layer| Values::new(tag.get("id").unwrap_or(&Generator::Constant(0)));
        Self {
            port: sent.from,
            shuffle: sent.shuffled_order(),
            checks_mac: true,
            source_mac: layers.first().and_then(|eth| eth.get("src")).map(Values::new),
            vlans: Some(sent.packet.outer_tags().map(id_of).collect()),
            tunnels: Some(around.iter().filter_map(Layer::protocol).filter(is_of_tunnel).collect()),
            has_only_tags: around.iter().all(|layer| matches!(layer.protocol(), Some(Protocol::Eth | Protocol::Vlan))),
            needs_tunnel: false,
            is_stack_left_to_arrives: false,
        }
    }

    /// Leaves to a pattern whichever of the MAC, the VLANs and the tunnels it names.
    pub fn leave_to_pattern(&mut self, pattern: &Pattern) {
        let named: Vec<Protocol> = pattern.headers.iter().filter_map(|it| it.header.protocol()).collect();
        let is_transport =
            |it: &Protocol| matches!(it, Protocol::Tcp | Protocol::Udp | Protocol::Icmp | Protocol::Icmpv6);
        // What follows an ICMP header is the packet that an error quotes.
        let own = named.split(|it| matches!(it, Protocol::Icmp | Protocol::Icmpv6)).next().unwrap_or_default();
        let has_two_ip_headers = own.iter().filter(|it| it.is_ip()).count() > 1;
        if has_two_ip_headers || own.iter().any(|it| is_of_tunnel(it) && !it.is_ip() && !is_transport(it)) {
            self.tunnels = None;
        }
        if pattern.has(Protocol::Vlan) || pattern.sets(Protocol::Eth, "type") {
            self.vlans = None;
        }
        self.checks_mac &= !pattern.sets(Protocol::Eth, "dst");
    }

    /// Leaves the VLANs and the tunnels to an `arrives`, which names the whole stack.
    pub fn leave_stack_to_arrives(&mut self) {
        self.is_stack_left_to_arrives = true;
    }

    /// A host in an IP tunnel gets no packet without one. Labels are not required, since the hop before may pop them.
    pub fn require_own_tunnel(&mut self) {
        self.needs_tunnel = self.tunnels.iter().flatten().any(|protocol| protocol.is_ip());
    }

    pub fn accept_any_mac(&mut self) {
        self.checks_mac = false;
    }

    /// Returns why the host of frame `index` would not get the packet at `ip_start` of this arrival.
    /// `port_mac` is the MAC of the port that it arrived on, which is the one that ARP gives the device.
    #[inline]
    pub fn check(&self, arrival: Arrival<'_>, port_mac: MacAddr, ip_start: usize, index: u64) -> Option<Misaddressed> {
        if !self.is_plain(ip_start)
            && !self.is_stack_left_to_arrives
            && let Some(misaddressed) = self.check_tags_and_tunnels(arrival, ip_start, index)
        {
            return Some(misaddressed);
        }
        let destination = MacAddr(*arrival.bytes.first_chunk()?);
        let is_for_host = !self.checks_mac || destination == port_mac || self.sends_from(destination, index);
        (!is_for_host).then_some(Misaddressed::Mac)
    }

    /// Returns whether a packet that starts here has no tag or tunnel, and the host needs none.
    #[inline]
    pub fn is_plain(&self, ip_start: usize) -> bool {
        ip_start == AFTER_ETHERNET && self.vlans.as_ref().is_none_or(Vec::is_empty) && !self.needs_tunnel
    }

    /// Returns whether this is the source MAC of the host's frame `index`.
    #[inline]
    pub fn sends_from(&self, mac: MacAddr, index: u64) -> bool {
        self.source_mac.as_ref().is_some_and(|source| source.at(index, self.shuffle.at(index)) == mac.to_bits())
    }

    pub fn check_tags_and_tunnels(&self, arrival: Arrival<'_>, ip_start: usize, index: u64) -> Option<Misaddressed> {
        let frame = arrival.bytes;
        let shuffled = self.shuffle.at(index);
        let around = || dissect::headers(frame).take_while(|header| header.start < ip_start);
        if let Some(vlans) = &self.vlans
            && arrival.port == self.port
        {
            let id_of = |tag: HeaderSpan| tag.read(frame, Protocol::Vlan.field("id")?);
            let tags = around().skip(1).take_while(|header| header.protocol == Protocol::Vlan);
            // A tag with the id 0 gives only a priority.
            let own = vlans.iter().map(|id| id.at(index, shuffled)).filter(|&id| id != 0);
            if !tags.filter_map(id_of).filter(|&id| id != 0).eq(own) {
                return Some(Misaddressed::Vlan);
            }
        }
        if let Some(tunnels) = &self.tunnels {
            // A reply may come without the request's tunnel, as it does with direct server return.
            let mut own = tunnels.iter();
            if !around().map(|header| header.protocol).filter(is_of_tunnel).all(|it| own.any(|&ours| ours == it)) {
                return Some(Misaddressed::Tunnel);
            }
            let has_unknown_header = around().last().is_none_or(|last| last.end() < ip_start);
            if self.has_only_tags && has_unknown_header {
                return Some(Misaddressed::Tunnel);
            }
            if self.needs_tunnel && !has_unknown_header && !around().any(|header| header.protocol.is_ip()) {
                return Some(Misaddressed::NoTunnel);
            }
        }
        None
    }
}
