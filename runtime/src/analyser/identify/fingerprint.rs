//! The hashes by which a frame without a signature is known.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use trafspec_wire::Protocol;
use trafspec_wire::checksum::sum;
use trafspec_wire::coverage::Coverage;
use trafspec_wire::dissect::{self, HeaderSpan};

use crate::analyser::inspect::malformed::is_malformed;

/// This position in [`Fingerprint::keys`] holds the hash of the whole frame.
pub(super) const EXACT: usize = 0;
/// This position holds the hash of what a router leaves alone.
pub(super) const ROUTED: usize = 1;

const DONT_FRAGMENT: u8 = 0x40;
const MACS: usize = 12;
/// No header of up to this many bytes has options or extension headers.
const PLAIN_IPV4_HEADER: usize = 20;
/// Content of up to this many bytes may end in padding, which a device that adds a tag is free to drop.
const MOST_PADDED_CONTENT: u16 = 46;
/// This much of an IP packet's content counts among its headers. It holds the ports.
const TRANSPORT_BYTES: usize = 8;

/// Three hashes of a frame, each of which takes in the one before.
///
/// For `eth / vlan / ipv4 / udp`, they cover:
///
/// | Hash | Bytes |
/// |---|---|
/// | `headers` | The IP addresses, identification, fragment fields, protocol and length, and the UDP header |
/// | `keys[ROUTED]` | Those and the payload |
/// | `keys[EXACT]` | Those and all the rest: the MACs, the tag, the TTL, the DSCP and any padding |
#[derive(Clone, Copy)]
pub(super) struct Fingerprint {
    pub keys: [u64; 2],
    /// An IP packet whose payload is damaged is still known by this.
    pub headers: Option<u64>,
    /// This is the hash of the IP addresses or, in a frame that is not IP, of the MACs.
    pub addresses: u64,
    /// These are the hashes of the source and of the destination IP address, each on its own.
    pub ends: [u64; 2],
    /// These are the outermost DSCP and VLAN, which a device may keep or change.
    dscp: Option<u8>,
    vlan: Option<u16>,
    faults: Faults,
    /// In a frame that is not IP, this many bytes follow the headers. The keys do not count zeros at its end.
    unmeasured_len: u16,
}

/// How many headers have each kind of fault that the keys do not show. One kind that was sent excuses no other.
#[derive(Clone, Copy, Default)]
struct Faults {
    checksums: u8,
    /// These lengths reach beyond the frame, or beyond the packet that holds them.
    too_long: u8,
    /// This is 1 if a tunnel's length ends before the packet inside it does.
    too_short: u8,
    /// These are the tunnels' packets that are only fragments.
    fragments: u8,
    /// These headers have wrong flags, options or segments.
    malformed: u8,
}

impl Faults {
    fn exceed(self, sent: Self) -> bool {
        self.checksums > sent.checksums
            || self.too_long > sent.too_long
            || self.too_short > sent.too_short
            || self.fragments > sent.fragments
            || self.malformed > sent.malformed
    }
}

/// Returns a frame's innermost IP header and its UDP header, if they are IPv4 and the checksum is 0.
fn udp_without_checksum(frame: &[u8]) -> Option<(HeaderSpan, HeaderSpan)> {
    let ip = dissect::headers(frame).filter(|found| found.protocol.is_ip()).last()?;
    if ip.protocol != Protocol::Ipv4 || ip.next != Some(Protocol::Udp) || ip.fragment {
        return None;
    }
    let udp = dissect::header(frame, ip.end(), Protocol::Udp)?;
    (frame[udp.start + 6..udp.end()] == [0, 0]).then_some((ip, udp))
}

pub(super) fn hash_of_addresses(addresses: &[u8]) -> u64 {
    FixedState::default().hash_one(addresses)
}

/// `addresses` holds the source and then the destination.
pub(super) fn hashes_of_ends(addresses: &[u8]) -> [u64; 2] {
    let (source, destination) = addresses.split_at(addresses.len() / 2);
    [(0u8, source), (1, destination)].map(|end| FixedState::default().hash_one(end))
}

/// Returns whether a tunnel's UDP or GRE header has a checksum that is wrong.
#[cold]
fn has_wrong_checksum(frame: &[u8], ip: &HeaderSpan, tunnel: &HeaderSpan) -> bool {
    let end = ip.declared_end.unwrap_or(0).clamp(tunnel.end(), frame.len());
    Coverage::of(frame, tunnel, Some(ip)).is_some_and(|coverage| coverage.ending_at(end).is_wrong(frame))
}

impl Fingerprint {
    /// Also returns where the part that a router leaves alone ends. With `checksum_pending`, the outermost transport
    /// checksum is not checked.
    pub fn of(frame: &[u8], mut checksum_pending: bool) -> (Self, usize) {
        let hasher = FixedState::default();
        // This is the innermost header that a device forwards by. Whatever is outside it may change on the way.
        let mut inner: Option<HeaderSpan> = None;
        // A UDP or GRE header turns out to be a tunnel's if another such header follows it.
        let mut transport: Option<HeaderSpan> = None;
        let mut faults = Faults::default();
        // This is the least of the ends that the lengths of the tunnels give.
        let mut tunnel_end = usize::MAX;
        // A GTP-U header, which has a length of its own, may stand between a UDP header and the packet inside.
        let mut gtpu_end = None;
        let mut dscp = None;
        let mut vlan = None;
        let mut next = dissect::header(frame, 0, Protocol::Eth);
        for _ in 0..dissect::MAX_HEADERS {
            let Some(found) = next else { break };
            let first_word = || u16::from_be_bytes([frame[found.start], frame[found.start + 1]]);
            match found.protocol {
                Protocol::Ipv4 if dscp.is_none() => dscp = Some(frame[found.start + 1] >> 2),
                Protocol::Ipv6 if dscp.is_none() => dscp = Some((first_word() >> 6) as u8 & 0x3f),
                Protocol::Vlan if vlan.is_none() => vlan = Some(first_word() & 0xfff),
                _ => {}
            }
            match found.protocol {
                Protocol::Udp => transport = Some(found),
                Protocol::Gre => {
                    transport = Some(found);
                    faults.malformed += u8::from(is_malformed(frame, &found));
                }
                Protocol::Vxlan | Protocol::VxlanGpe => faults.malformed += u8::from(is_malformed(frame, &found)),
                Protocol::Gtpu => gtpu_end = found.declared_end,
                Protocol::Pppoe | Protocol::Snap if found.next.is_some_and(Protocol::is_ip) => {
                    let end = found.declared_end.unwrap_or(frame.len());
                    faults.too_long += u8::from(end > frame.len());
                    tunnel_end = tunnel_end.min(end);
                }
                Protocol::Eth | Protocol::Vlan | Protocol::Mpls | Protocol::Ipv4 | Protocol::Ipv6 => {
                    if let Some(ip) = inner.filter(|outer| outer.protocol.is_ip()) {
                        faults.fragments += u8::from(ip.fragment);
                        tunnel_end = tunnel_end.min(ip.declared_end.unwrap_or(usize::MAX));
                        if let Some(tunnel) = transport.take() {
                            let is_pending = std::mem::take(&mut checksum_pending);
                            faults.checksums += u8::from(!is_pending && has_wrong_checksum(frame, &ip, &tunnel));
                            for end in [tunnel.declared_end, gtpu_end.take()].into_iter().flatten() {
                                faults.too_long += u8::from(end > tunnel_end);
                                tunnel_end = tunnel_end.min(end);
                            }
                        }
                    }
                    if found.protocol == Protocol::Ipv4 {
                        faults.checksums += u8::from(sum(&frame[found.start..found.end()]) != 0xffff);
                    }
                    if found.len > PLAIN_IPV4_HEADER {
                        faults.malformed += u8::from(is_malformed(frame, &found));
                    }
                    faults.too_long += u8::from(found.declared_end.is_some_and(|end| end > frame.len()));
                    inner = Some(found);
                }
                _ => {}
            }
            next = found.next.and_then(|protocol| dissect::header(frame, found.end(), protocol));
        }
        let Some(inner) = inner else {
            let hash = hasher.hash_one(frame);
            return (
                Self {
                    keys: [hash; 2],
                    headers: None,
                    addresses: hash,
                    ends: [hash; 2],
                    dscp,
                    vlan,
                    faults,
                    unmeasured_len: 0,
                },
                frame.len(),
            );
        };

        // A capture from a host with segmentation offload has packets whose length is left at 0.
        let has_transport = matches!(inner.next, Some(Protocol::Tcp | Protocol::Udp));
        let declared_end = inner.declared_end.filter(|&end| end > inner.end() || !has_transport);
        let end = declared_end.map_or(frame.len(), |end| end.clamp(inner.end(), frame.len()));
        let header = &frame[inner.start..inner.end()];
        let mut content = &frame[inner.end()..end];
        let is_ip = inner.protocol.is_ip();
        let unmeasured_len = if is_ip { 0 } else { content.len() as u16 };
        if !is_ip {
            // Without a length field, padding cannot be told from content that ends in zeros.
            let len = content.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            content = &content[..len];
        }
        faults.too_short = u8::from(tunnel_end < inner.end() + content.len());
        let (transport, payload) = content.split_at(content.len().min(TRANSPORT_BYTES));
        let addresses = hash_of_addresses(if is_ip { &header[inner.protocol.addresses()] } else { &frame[..MACS] });
        // A router changes the MACs of the frames that it forwards by their labels.
        let forwarded_by = if is_ip { addresses } else { 0 };
        let padding = &frame[inner.end() + content.len()..];

        let headers = hasher.hash_one((forwarded_by, unchanging_fields(&inner, header), transport, content.len()));
        let routed = hasher.hash_one((headers, payload));
        let exact = hasher.hash_one((routed, &frame[..inner.end()], padding));
        let ends = if is_ip { hashes_of_ends(&header[inner.protocol.addresses()]) } else { [addresses; 2] };
        (
            Self {
                keys: [exact, routed],
                headers: is_ip.then_some(headers),
                addresses,
                ends,
                dscp,
                vlan,
                faults,
                unmeasured_len,
            },
            end,
        )
    }

    /// Returns this fingerprint of `frame` with the keys that it had before a device set its UDP checksum to 0.
    #[cold]
    pub fn with_udp_checksum(&self, frame: &[u8]) -> Option<Self> {
        let (ip, udp) = udp_without_checksum(frame)?;
        let coverage = Coverage::of(frame, &udp, Some(&ip))?.ending_at(ip.declared_end?);
        let mut restored = frame.to_vec();
        if !coverage.write(&mut restored) {
            return None;
        }
        Some(Self { keys: Self::of(&restored, false).0.keys, ..*self })
    }

    /// Returns whether this frame has the DSCP or the VLAN with which `sent` left, and `rival` did not.
    pub fn is_marked_as(&self, sent: &Self, rival: &Self) -> bool {
        let by_dscp = self.dscp.is_some() && self.dscp == sent.dscp && self.dscp != rival.dscp;
        let by_vlan = self.vlan.is_some() && self.vlan == sent.vlan && self.vlan != rival.vlan;
        by_dscp || by_vlan
    }

    pub fn has_dscp_of(&self, sent: &Self) -> bool {
        self.dscp == sent.dscp
    }

    /// Returns how many zeros have been added to the frame that was sent, if it has no length field to say so.
    pub fn padding_beyond(&self, sent: &Self) -> usize {
        self.unmeasured_len.saturating_sub(sent.unmeasured_len).into()
    }

    /// Returns whether this frame is damaged, given that it has one of the keys of the frame that was sent.
    pub fn is_damaged_form_of(&self, sent: &Self) -> bool {
        let is_cut = self.unmeasured_len < sent.unmeasured_len && sent.unmeasured_len > MOST_PADDED_CONTENT;
        is_cut || self.faults.exceed(sent.faults)
    }
}

/// Returns the fields of a header, beside its addresses, that a router leaves alone.
fn unchanging_fields<'a>(found: &HeaderSpan, header: &'a [u8]) -> (&'a [u8], [u8; 3]) {
    match found.protocol {
        // These are the identification, the fragment fields and the protocol. Firewalls clear "don't fragment".
        Protocol::Ipv4 => (&header[4..6], [header[6] & !DONT_FRAGMENT, header[7], header[9]]),
        // These are the extension headers and the next header.
        Protocol::Ipv6 => (&header[40..], [header[6], 0, 0]),
        // This is the EtherType, or the end of an MPLS label.
        _ => (&header[header.len() - 2..], [0; 3]),
    }
}
