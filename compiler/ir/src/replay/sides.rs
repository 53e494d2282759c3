//! Tells a capture's clients from its servers.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::tcp_flags::{ACK, SYN};
use trafspec_wire::{Protocol, bits};

use crate::program::{Side, Split};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Host {
    Mac(u64),
    /// With a port only where a host talks to itself, as on a loopback.
    Ip(IpAddr, Option<u16>),
}

/// A host keeps the side that it first had, so that a switch sees it on one port.
pub(super) struct Sides {
    split: Split,
    known: HashMap<Host, Side>,
}

fn address(frame: &[u8], header: &HeaderSpan, field: &str) -> Option<IpAddr> {
    let bits = header.read(frame, header.protocol.field(field)?)?;
    Some(match header.protocol {
        Protocol::Ipv6 => Ipv6Addr::from_bits(bits).into(),
        _ => Ipv4Addr::from_bits(bits as u32).into(),
    })
}

/// The source and the destination, and whether the frame can only be an answer.
fn ends(frame: &[u8]) -> ([Host; 2], bool) {
    let mut headers = dissect::headers(frame).skip_while(|h| !h.protocol.is_ip() && h.protocol != Protocol::Arp);
    let addressed = headers.next().and_then(|header| {
        let fields = if header.protocol == Protocol::Arp { ["sender_ip", "target_ip"] } else { ["src", "dst"] };
        address(frame, &header, fields[0]).zip(address(frame, &header, fields[1]))
    });
    let Some((source, destination)) = addressed else {
        return ([48, 0].map(|offset| Host::Mac(bits::read(frame, offset, 48) as u64)), false);
    };
    let transport = headers.next().filter(|header| matches!(header.protocol, Protocol::Tcp | Protocol::Udp));
    let port = |offset: usize| {
        transport.filter(|_| source == destination).map(|found| bits::read(frame, found.start * 8 + offset, 16) as u16)
    };
    let accepts = |tcp: HeaderSpan| tcp.protocol == Protocol::Tcp && frame[tcp.start + 13] & (SYN | ACK) == SYN | ACK;
    ([Host::Ip(source, port(0)), Host::Ip(destination, port(16))], transport.is_some_and(accepts))
}

impl Sides {
    pub fn new(split: Split) -> Self {
        Self { split, known: HashMap::new() }
    }

    /// Frames must come in the order of the file, and hold an Ethernet header.
    pub fn of(&mut self, frame: &[u8]) -> Side {
        let ([source, destination], is_answer) = ends(frame);
        if let (Split::Clients(clients), Host::Ip(source, _)) = (&self.split, source) {
            return if clients.iter().any(|prefix| prefix.contains(source)) { Side::Client } else { Side::Server };
        }
        let is_group = match destination {
            Host::Mac(mac) => mac >> 40 & 1 == 1,
            Host::Ip(ip, _) => ip.is_multicast() || ip == Ipv4Addr::BROADCAST,
        };
        let side = (self.known.get(&source).copied())
            .or_else(|| self.known.get(&destination).map(|side| side.other()))
            .unwrap_or(if is_answer { Side::Server } else { Side::Client });
        self.known.insert(source, side);
        if !is_group {
            self.known.entry(destination).or_insert(side.other());
        }
        side
    }
}
