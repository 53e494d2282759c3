//! Changes the innermost addresses, ports and sequence numbers of a frame that has been built, and mends its checksums.

use std::ops::Range;

use trafspec_wire::Protocol;
use trafspec_wire::checksum::{fold, sum};
use trafspec_wire::signature::{Stamp, TrialTag};

use super::FrameBuilder;
use crate::program::Generator;
use crate::trial::{Stream, StreamId};
use crate::values::Values;

const TCP_SEQ: usize = 4;
const TCP_ACK: usize = 8;
const TCP_WINDOW: usize = 14;
const TCP_CHECKSUM: usize = 16;
const UDP_CHECKSUM: usize = 6;
const IPV4_CHECKSUM: usize = 10;

/// The addresses and the ports of a packet, each with the source first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Endpoints {
    pub addresses: [u128; 2],
    pub ports: [u16; 2],
}

impl Endpoints {
    /// `addresses` are the bytes of the source and the destination in an IPv4 or IPv6 header.
    #[inline]
    pub fn new(addresses: &[u8], ports: [u16; 2]) -> Self {
        let (source, destination) = addresses.split_at(addresses.len() / 2);
        Self { addresses: [address(source), address(destination)], ports }
    }

    /// `addresses` are those of an IPv4 or IPv6 header, and the TCP or UDP header starts at `transport`.
    #[inline]
    pub fn read(frame: &[u8], addresses: Range<usize>, transport: usize) -> Self {
        Self::new(&frame[addresses], [word(frame, transport), word(frame, transport + 2)])
    }

    /// The endpoints of a stream's frame `index`. `fields` are the values of the stream's [tuple](Stream::tuple).
    #[inline]
    pub fn planned(fields: &[Values; 4], index: u64, shuffled: u64) -> Self {
        let [source, destination, source_port, destination_port] = fields;
        Self {
            addresses: [source.at(index, shuffled), destination.at(index, shuffled)],
            ports: [source_port.at(index, shuffled) as u16, destination_port.at(index, shuffled) as u16],
        }
    }

    /// The endpoints of a packet that goes the other way.
    #[inline]
    pub fn reversed(self) -> Self {
        Self { addresses: [self.addresses[1], self.addresses[0]], ports: [self.ports[1], self.ports[0]] }
    }
}

/// What to change in one frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rewrite {
    pub endpoints: Option<Endpoints>,
    /// These are added to TCP's two numbers.
    pub seq_shift: u32,
    pub ack_shift: u32,
    pub window: Option<u16>,
}

/// Where a stream's frames hold what a [`Rewrite`] changes.
#[derive(Clone, Debug)]
pub struct Rewriter {
    ip: usize,
    addresses: Range<usize>,
    transport: usize,
    is_ipv4: bool,
    is_tcp: bool,
    /// This is the nearest checksum of a tunnel. Once it is mended, those further out see no change.
    tunnel_checksum: Option<usize>,
}

impl Rewriter {
    /// Returns `None` unless the stream's innermost headers are IP, and then TCP or UDP.
    pub fn new(stream: &Stream) -> Option<Self> {
        let known: Vec<_> = stream
            .packet
            .placed()
            .filter(|(_, layer)| layer.protocol().is_some() && !layer.is_ipv6_extension())
            .collect();
        let (_, &[(ip, ip_layer), (transport, transport_layer)]) = known.split_last_chunk()?;
        let version = ip_layer.protocol().filter(|protocol| protocol.is_ip())?;
        let protocol = transport_layer.protocol().filter(|it| matches!(it, Protocol::Tcp | Protocol::Udp))?;
        let head = FrameBuilder::new(StreamId(0), stream).frame(0, Stamp::new(TrialTag::default(), 0));
        let tunnel_checksum = stream.packet.checksums(&head).into_iter().rev().find_map(|(layer, coverage)| {
            let is_absent = stream.packet.layers[layer].get("checksum").and_then(Generator::constant) == Some(0);
            (coverage.bytes.start < ip && coverage.covers_payload() && !is_absent).then_some(coverage.field)
        });
        Some(Self {
            ip,
            addresses: ip + version.addresses().start..ip + version.addresses().end,
            transport,
            is_ipv4: version == Protocol::Ipv4,
            is_tcp: protocol == Protocol::Tcp,
            tunnel_checksum,
        })
    }

    pub fn is_ipv4(&self) -> bool {
        self.is_ipv4
    }

    pub fn endpoints(&self, frame: &[u8]) -> Endpoints {
        Endpoints::read(frame, self.addresses.clone(), self.transport)
    }

    /// A checksum that was wrong on purpose stays wrong, because each is only adjusted (RFC 1624).
    #[inline]
    pub fn apply(&self, rewrite: &Rewrite, frame: &mut [u8]) {
        let Some(tunnel_checksum) = self.tunnel_checksum else { return self.apply_inside(rewrite, frame) };
        let headers = self.ip..self.transport + if self.is_tcp { TCP_CHECKSUM } else { UDP_CHECKSUM } + 2;
        let mut sums = [sum(&frame[headers.clone()]), 0];
        self.apply_inside(rewrite, frame);
        sums[1] = sum(&frame[headers]);
        // Bytes at an odd distance from a checksum enter it with their halves swapped.
        if (self.ip - tunnel_checksum) % 2 == 1 {
            sums = sums.map(u16::swap_bytes);
        }
        adjust(frame, tunnel_checksum, u64::from(!sums[0]) + u64::from(sums[1]), true);
    }

    #[inline]
    fn apply_inside(&self, rewrite: &Rewrite, frame: &mut [u8]) {
        let mut change = 0;
        if let Some(Endpoints { addresses, ports }) = rewrite.endpoints {
            let mut at = self.addresses.start;
            for address in addresses {
                for shift in (0..if self.is_ipv4 { 1 } else { 4 }).rev() {
                    change += replace(frame, at, |_| (address >> (32 * shift)) as u32);
                    at += 4;
                }
            }
            if self.is_ipv4 {
                adjust(frame, self.ip + IPV4_CHECKSUM, change, false);
            }
            change += replace(frame, self.transport, |_| u32::from(ports[0]) << 16 | u32::from(ports[1]));
        }
        if self.is_tcp {
            change += replace(frame, self.transport + TCP_SEQ, |seq| seq.wrapping_add(rewrite.seq_shift));
            change += replace(frame, self.transport + TCP_ACK, |ack| ack.wrapping_add(rewrite.ack_shift));
            if let Some(window) = rewrite.window {
                change += replace(frame, self.transport + TCP_WINDOW - 2, |old| old & !0xffff | u32::from(window));
            }
            adjust(frame, self.transport + TCP_CHECKSUM, change, false);
        } else if word(frame, self.transport + UDP_CHECKSUM) != 0 {
            adjust(frame, self.transport + UDP_CHECKSUM, change, true);
        }
    }
}

#[inline]
fn word(frame: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([frame[at], frame[at + 1]])
}

#[inline]
fn address(bytes: &[u8]) -> u128 {
    match bytes.as_array::<4>() {
        Some(ipv4) => u32::from_be_bytes(*ipv4).into(),
        None => bytes.as_array::<16>().map_or(0, |ipv6| u128::from_be_bytes(*ipv6)),
    }
}

/// Replaces four bytes, and returns what that adds to a ones' complement sum over them.
#[inline(always)]
fn replace(frame: &mut [u8], at: usize, new: impl FnOnce(u32) -> u32) -> u64 {
    let bytes: &mut [u8; 4] = frame[at..].first_chunk_mut().expect("a header lies within its frame");
    let old = u32::from_be_bytes(*bytes);
    let new = new(old);
    *bytes = new.to_be_bytes();
    u64::from(!old) + u64::from(new)
}

#[inline(always)]
fn adjust(frame: &mut [u8], at: usize, change: u64, is_never_zero: bool) {
    let checksum = !fold(u64::from(!word(frame, at)) + change);
    let checksum = if checksum == 0 && is_never_zero { 0xffff } else { checksum };
    frame[at..at + 2].copy_from_slice(&checksum.to_be_bytes());
}
