//! Tells a frame of ours from an ICMP error that quotes it.
//!
//! An error carries the start of the packet that caused it, which for a short frame includes the signature.

use trafspec_ir::program::Layer;
use trafspec_ir::trial::Stream;
use trafspec_wire::{FCS_LEN, Protocol, dissect};

/// An error puts at least an IPv4 header and an ICMP header before what it quotes.
const ERROR_HEADERS: usize = 28;

fn is_icmp_error(frame: &[u8]) -> bool {
    dissect::headers(frame).any(|header| match header.protocol {
        Protocol::Icmp => matches!(frame[header.start], 3..=5 | 11 | 12),
        Protocol::Icmpv6 => matches!(frame[header.start], 1..=127 | 137),
        _ => false,
    })
}

/// Returns whether a frame that seems to be this stream's is only an error that quotes one.
#[cold]
pub(super) fn is_quote(stream: &Stream, frame: &[u8]) -> bool {
    // A replayed frame is known by all its bytes, and may be such an error itself.
    if stream.replay.is_some() || !is_icmp_error(frame) {
        return false;
    }
    let is_icmp = |layer: &Layer| matches!(layer.protocol(), Some(Protocol::Icmp | Protocol::Icmpv6));
    let has_room_for_quote = frame.len() >= stream.sizes.min() as usize - FCS_LEN + ERROR_HEADERS;
    has_room_for_quote || !stream.packet.layers.iter().any(is_icmp)
}
