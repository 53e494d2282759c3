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
    is_error_type(header.protocol, frame[header.start])
}

pub(crate) fn is_error_type(protocol: Protocol, kind: u8) -> bool {
    match protocol {
        Protocol::Icmp => matches!(kind, 3..=5 | 11 | 12),
        Protocol::Icmpv6 => matches!(kind, 1..=127 | 137),
        _ => false,
    }
}

/// Returns whether the bytes just before `start` are an IP header and the header of an ICMP error.
fn follows_error(frame: &[u8], start: usize) -> bool {
    [(Protocol::Ipv4, Protocol::Icmp), (Protocol::Ipv6, Protocol::Icmpv6)].into_iter().any(|(version, icmp)| {
        let Some(ip_start) = start.checked_sub(version.blank().len() + icmp.blank().len()) else { return false };
        let Some(ip) = dissect::header(frame, ip_start, version) else { return false };
        // Other bytes, such as those of two MACs, seldom also give a length that takes in the quote.
        let holds_quote = ip.declared_end.is_some_and(|end| start < end && end <= frame.len());
        let error = dissect::header(frame, ip.end(), icmp).filter(|error| error.end() == start);
        ip.next == Some(icmp) && holds_quote && error.is_some_and(|error| is_error_header(frame, &error))
    })
}

/// Returns whether a frame that seems to be this stream's is only an error that quotes one.
/// The frame that was sent had `content_len` bytes of payload and signature, which end at `end`.
#[cold]
pub(super) fn is_quote(stream: &Stream, frame: &[u8], content_len: usize, end: usize) -> bool {
    // This is where the headers end that every quote may replace: the innermost IP header outside any ICMP.
    let mut ip_end = 0;
    let sent_len = stream.packet.header_len() + content_len;
    for (start, layer) in stream.packet.placed() {
        match layer.protocol() {
            Some(Protocol::Icmp | Protocol::Icmpv6) => break,
            Some(Protocol::Eth) => ip_end = start + layer.size(),
            Some(Protocol::Ipv4 | Protocol::Ipv6) => {
                // The error may itself lie inside a header that the dissector does not know, such as NSH.
                if end.checked_sub(sent_len - start).is_some_and(|ip_start| follows_error(frame, ip_start)) {
                    return true;
                }
                ip_end = start + layer.size();
            }
            _ => {}
        }
    }
    let Some(error) = dissect::headers(frame).find(|header| is_error_header(frame, header)) else { return false };
    let ip_content_len = sent_len - ip_end;
    error.start + QUOTE_HEADERS + ip_content_len <= end
}
