//! The hashes by which a frame without a signature is known.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use trafspec_wire::Protocol;
use trafspec_wire::checksum::sum;
use trafspec_wire::dissect::{self, HeaderSpan};

/// This position in [`Fingerprint::keys`] holds the hash of the whole frame.
pub(super) const EXACT: usize = 0;
/// This position holds the hash of what a router leaves alone.
pub(super) const ROUTED: usize = 1;

const DONT_FRAGMENT: u8 = 0x40;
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
    /// Every IPv4 header's checksum is right.
    pub is_sound: bool,
}

impl Fingerprint {
    /// Also returns where the part that a router leaves alone ends.
    pub fn of(frame: &[u8]) -> (Self, usize) {
        let hasher = FixedState::default();
        // This is the innermost header that a device forwards by. Whatever is outside it may change on the way.
        let mut inner = None;
        let mut is_sound = true;
        for found in dissect::headers(frame) {
            if found.protocol == Protocol::Ipv4 {
                is_sound &= sum(&frame[found.start..found.end()]) == 0xffff;
            }
            if found.protocol.is_ip() || matches!(found.protocol, Protocol::Eth | Protocol::Vlan | Protocol::Mpls) {
                inner = Some(found);
            }
        }
        let Some(inner) = inner else {
            return (Self { keys: [hasher.hash_one(frame); 2], headers: None, is_sound }, frame.len());
        };

        let end = inner.declared_end.map_or(frame.len(), |end| end.clamp(inner.end(), frame.len()));
        let header = &frame[inner.start..inner.end()];
        let mut content = &frame[inner.end()..end];
        if !inner.protocol.is_ip() {
            // Without a length field, padding cannot be told from content that ends in zeros.
            let len = content.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            content = &content[..len];
        }
        let (transport, payload) = content.split_at(content.len().min(TRANSPORT_BYTES));
        let addresses = &header[inner.protocol.addresses()];
        let padding = &frame[inner.end() + content.len()..];

        let headers = hasher.hash_one((addresses, unchanging_fields(&inner, header), transport, content.len()));
        let routed = hasher.hash_one((headers, payload));
        let exact = hasher.hash_one((routed, &frame[..inner.end()], padding));
        (Self { keys: [exact, routed], headers: inner.protocol.is_ip().then_some(headers), is_sound }, end)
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
