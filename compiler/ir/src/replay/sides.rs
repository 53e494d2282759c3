//! Tells a capture's clients from its servers.
//!
//! Each host keeps one side, so that a switch sees it on one port. The whole file is read before any side is decided,
//! because its first frames are often the worst guide. For example:
//!
//! 1. B asks for A's MAC by ARP.
//! 2. A sends B a SYN.
//! 3. B's MAC sends an LLDP frame.
//!
//! The SYN is the best evidence, so it is taken first: A is a client and B a server. The ARP request is from B, and so
//! it is a server's frame. The LLDP frame has no IP address, and goes with the other frames from its MAC.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::tcp_flags::{ACK, SYN};
use trafspec_wire::{MacAddr, Protocol, bits};

use super::macs::{address, has_group_mac, is_arp_request};
use crate::program::{Side, Split};

/// Servers listen on ports below this one, and clients seldom send from them.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
/// DNS and DHCP servers answer from these UDP ports.
const UDP_SERVER_PORTS: [u16; 2] = [53, 67];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Host {
    Mac(u64),
    /// It has a port only where a host talks to itself, as on a loopback.
    Ip(IpAddr, Option<u16>),
}

/// How much a frame says about who the client is. The strongest kind comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Evidence {
    /// The frame is a SYN or a SYN-ACK.
    Handshake,
    /// The frame is any other IP packet from one host to another.
    Conversation,
    /// Clients and servers send such frames alike: ARP, neighbour discovery, ICMP errors, and frames to groups.
    Background,
}

/// What one frame says about the hosts at its ends.
#[derive(Clone, Copy)]
struct Exchange {
    source: Host,
    /// This is `None` if the capture has no MACs.
    source_mac: Option<Host>,
    /// This is `None` for a group.
    destination: Option<Host>,
    evidence: Evidence,
    /// The frame looks like the answer to a request.
    is_answer: bool,
}

impl Exchange {
    /// The frame must hold an Ethernet header.
    fn of(frame: &[u8]) -> Self {
        let source_mac = bits::read(frame, 48, 48) as u64;
        let destination_mac = bits::read(frame, 0, 48) as u64;
        let mut exchange = Self {
            source: Host::Mac(source_mac),
            source_mac: (source_mac != 0).then_some(Host::Mac(source_mac)),
            destination: (!has_group_mac(frame)).then_some(Host::Mac(destination_mac)),
            evidence: Evidence::Background,
            is_answer: false,
        };
        let has_addresses = |header: &HeaderSpan| header.protocol.is_ip() || header.protocol == Protocol::Arp;
        let mut headers = dissect::headers(frame).skip_while(|header| !has_addresses(header));
        match headers.next() {
            Some(arp) if arp.protocol == Protocol::Arp => exchange.read_arp(frame, &arp),
            Some(ip) => exchange.read_ip(frame, &ip, headers.next()),
            None => {}
        }
        exchange
    }

    fn read_arp(&mut self, frame: &[u8], arp: &HeaderSpan) {
        let Some(sender) = address(frame, arp, "sender_ip") else { return };
        self.source = Host::Ip(sender, None);
        self.destination = address(frame, arp, "target_ip").map(|target| Host::Ip(target, None));
        self.is_answer = !is_arp_request(frame);
    }

    fn read_ip(&mut self, frame: &[u8], ip: &HeaderSpan, content: Option<HeaderSpan>) {
        let Some(source) = address(frame, ip, "src") else { return };
        let Some(destination) = address(frame, ip, "dst") else { return };
        self.source = Host::Ip(source, None);
        self.destination = Some(Host::Ip(destination, None));
        self.evidence = Evidence::Conversation;
        if let Some(content) = content {
            let header = &frame[content.start..content.end()];
            self.read_transport(content.protocol, header);
            if source == destination && matches!(content.protocol, Protocol::Tcp | Protocol::Udp) {
                let (source_port, destination_port) = ports(header);
                self.source = Host::Ip(source, Some(source_port));
                self.destination = Some(Host::Ip(destination, Some(destination_port)));
            }
        }
        if has_group_mac(frame) || MacAddr::of_group(destination).is_some() {
            self.destination = None;
            self.evidence = Evidence::Background;
        }
    }

    fn read_transport(&mut self, protocol: Protocol, header: &[u8]) {
        match protocol {
            Protocol::Tcp if header[13] & SYN != 0 => {
                self.evidence = Evidence::Handshake;
                self.is_answer = header[13] & ACK != 0;
            }
            Protocol::Tcp => {
                let (source, destination) = ports(header);
                self.is_answer = source < FIRST_UNPRIVILEGED_PORT && destination >= FIRST_UNPRIVILEGED_PORT;
            }
            Protocol::Udp => {
                let (source, destination) = ports(header);
                self.is_answer = UDP_SERVER_PORTS.contains(&source) && !UDP_SERVER_PORTS.contains(&destination);
            }
            Protocol::Icmp | Protocol::Icmpv6 => {
                let [echo_request, echo_reply] = if protocol == Protocol::Icmp { [8, 0] } else { [128, 129] };
                self.is_answer = header[0] == echo_reply;
                if header[0] != echo_request && header[0] != echo_reply {
                    self.evidence = Evidence::Background;
                }
            }
            _ => {}
        }
    }
}

/// The source and destination ports of a TCP or UDP header.
fn ports(header: &[u8]) -> (u16, u16) {
    (u16::from_be_bytes([header[0], header[1]]), u16::from_be_bytes([header[2], header[3]]))
}

/// Gathers the frames that decide the sides: for each kind of evidence, the first in which each host appears.
#[derive(Default)]
pub(super) struct SideFinder {
    exchanges: BTreeMap<Evidence, Vec<Exchange>>,
    seen: HashSet<(Evidence, Host)>,
}

impl SideFinder {
    /// Frames must come in the order of the file.
    pub fn add(&mut self, frame: &[u8]) {
        let exchange = Exchange::of(frame);
        let mut has_new_host = false;
        for host in [Some(exchange.source), exchange.source_mac, exchange.destination].into_iter().flatten() {
            has_new_host |= self.seen.insert((exchange.evidence, host));
        }
        if has_new_host {
            self.exchanges.entry(exchange.evidence).or_default().push(exchange);
        }
    }

    pub fn finish(self, split: Split) -> Sides {
        let mut sides = Sides { split, known: HashMap::new() };
        for exchange in self.exchanges.into_values().flatten() {
            let side = sides.decide(&exchange);
            sides.known.insert(exchange.source, side);
            if let Some(mac) = exchange.source_mac {
                sides.known.entry(mac).or_insert(side);
            }
            if let Some(destination) = exchange.destination {
                sides.known.entry(destination).or_insert(side.other());
            }
        }
        sides
    }
}

/// The side of each host in one file.
pub(super) struct Sides {
    split: Split,
    known: HashMap<Host, Side>,
}

impl Sides {
    /// The side that sends this frame, which must hold an Ethernet header.
    pub fn of(&self, frame: &[u8]) -> Side {
        self.decide(&Exchange::of(frame))
    }

    fn decide(&self, exchange: &Exchange) -> Side {
        if let Split::Clients(clients) = &self.split
            && let Host::Ip(source, _) = exchange.source
        {
            return if clients.iter().any(|prefix| prefix.contains(source)) { Side::Client } else { Side::Server };
        }
        if let Some(&side) = self.known.get(&exchange.source) {
            return side;
        }
        // A router's own ARP and ICMP belong on the port from which it forwards frames.
        if exchange.evidence == Evidence::Background
            && let Some(&side) = exchange.source_mac.and_then(|mac| self.known.get(&mac))
        {
            return side;
        }
        if let Some(side) = exchange.destination.and_then(|destination| self.known.get(&destination)) {
            return side.other();
        }
        if exchange.is_answer { Side::Server } else { Side::Client }
    }
}
