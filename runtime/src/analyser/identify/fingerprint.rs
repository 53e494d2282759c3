//! What a frame without a signature is known by.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use trafspec_wire::checksum::sum;
use trafspec_wire::{Protocol, dissect};

/// An index into [`Fingerprint::keys`]: the whole frame, or what a router leaves alone.
pub(crate) const EXACT: usize = 0;
pub(crate) const ROUTED: usize = 1;

const DONT_FRAGMENT: u8 = 0x40;

#[derive(Clone, Copy)]
pub(crate) struct Fingerprint {
    pub keys: [u64; 2],
    /// Of an IP packet without its payload, by which a damaged one is still known.
    pub headers: Option<u64>,
    /// Every IPv4 header's checksum is right.
    pub is_sound: bool,
}

impl Fingerprint {
    /// Also gives where the part that a router leaves alone ends.
    pub fn of(frame: &[u8]) -> (Self, usize) {
        let hasher = FixedState::default();
        let (mut inner, mut is_sound) = (None, true);
        for found in dissect::headers(frame) {
            is_sound &= found.protocol != Protocol::Ipv4 || sum(&frame[found.start..found.end()]) == 0xffff;
            if found.protocol.is_ip() || matches!(found.protocol, Protocol::Eth | Protocol::Vlan | Protocol::Mpls) {
                inner = Some(found);
            }
        }
        let Some(inner) = inner else {
            return (Self { keys: [hasher.hash_one(frame); 2], headers: None, is_sound }, frame.len());
        };
        let end = inner.declared_end.map_or(frame.len(), |end| end.clamp(inner.end(), frame.len()));
        let (header, mut content) = (&frame[inner.start..inner.end()], &frame[inner.end()..end]);
        let marks = match inner.protocol {
            // Firewalls clear "don't fragment".
            Protocol::Ipv4 => (&header[4..6], [header[6] & !DONT_FRAGMENT, header[7], header[9]]),
            Protocol::Ipv6 => (&header[40..], [header[6], 0, 0]),
            _ => {
                // Without a length, padding cannot be told from content.
                content = &content[..content.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
                (&header[header.len() - 2..], [0; 3])
            }
        };
        let (transport, payload) = content.split_at(content.len().min(8));
        let headers = hasher.hash_one((&header[inner.protocol.addresses()], marks, transport, content.len()));
        let routed = hasher.hash_one((headers, payload));
        let exact = hasher.hash_one((routed, &frame[..inner.end()], &frame[inner.end() + content.len()..]));
        (Self { keys: [exact, routed], headers: inner.protocol.is_ip().then_some(headers), is_sound }, end)
    }
}
