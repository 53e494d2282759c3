//! Tells a frame of ours from an ICMP error that quotes it.
//!
//! An error carries the start of the packet that caused it, which for a short frame includes the signature. A stream
//! may also send ICMP errors itself, so the type of the ICMP header does not decide. Its place does:
//!
//! | Frame | Headers before the payload |
//! |---|---|
//! | Ours | `eth / ipv4 / icmp` |
//! | A quote of it | `eth / ipv4 / icmp / ipv4 / icmp` |
//!
//! In a quote, the first ICMP header is far enough from the end of the signature for an IP packet of ours to follow it.

use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;
use trafspec_wire::dissect::{self, HeaderSpan};

/// A quote starts with an ICMP header and at least an IPv4 header.
const QUOTE_HEADERS: usize = 28;

pub(crate) fn is_error_header(frame: &[u8], header: &HeaderSpan) -> bool {
    match header.protocol {
        Protocol::Icmp => matches!(frame[header.start], 3..=5 | 11 | 12),
        Protocol::Icmpv6 => matches!(frame[header.start], 1..=127 | 137),
        _ => false,
    }
}

/// Returns whether a frame that seems to be this stream's is only an error that quotes one.
/// The frame that was sent had `content_len` bytes of payload and signature, which end at `end`.
#[cold]
pub(super) fn is_quote(stream: &Stream, frame: &[u8], content_len: usize, end: usize) -> bool {
    let Some(error) = dissect::headers(frame).find(|header| is_error_header(frame, header)) else { return false };
    // This is where the headers end that every quote may replace: the innermost IP header outside any ICMP.
    let mut ip_end = 0;
    for (start, layer) in stream.packet.placed() {
        match layer.protocol() {
            Some(Protocol::Icmp | Protocol::Icmpv6) => break,
            Some(Protocol::Eth | Protocol::Ipv4 | Protocol::Ipv6) => ip_end = start + layer.size(),
            _ => {}
        }
    }
    let ip_content_len = stream.packet.header_len() - ip_end + content_len;
    error.start + QUOTE_HEADERS + ip_content_len <= end
}
