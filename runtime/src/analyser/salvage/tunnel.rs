//! Checks and mends the headers around a fragmented packet, which are several if it is in a tunnel.

use trafspec_wire::coverage::{Coverage, State};
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{Protocol, bits};

use crate::analyser::inspect::malformed::is_malformed;

/// Returns whether the lengths and checksums are right in a fragment's IP header, and in every header before it.
pub(super) fn is_sound_around(frame: &[u8], fragment: &HeaderSpan, checksum_pending: bool) -> bool {
    // Each packet must end within the one that carries it.
    let mut end = frame.len();
    let mut ip = None;
    for header in dissect::headers(frame).take_while(|header| header.start <= fragment.start) {
        end = match header.declared_end {
            Some(declared) if declared > end => return false,
            declared => declared.unwrap_or(end),
        };
        if end < header.end() {
            return false;
        }
        if let Some(mut coverage) = Coverage::of(frame, &header, ip.as_ref()) {
            if header.protocol != Protocol::Ipv4 {
                coverage = coverage.ending_at(end);
            }
            let is_pending = checksum_pending && header.protocol == Protocol::Udp;
            if !is_pending && !matches!(coverage.state(frame), State::Right | State::Absent) {
                return false;
            }
        }
        if header.protocol.is_ip() {
            ip = Some(header);
        }
    }
    true
}

/// Returns `head`, which is all before a fragment's data, with zeros for whatever may differ
/// between the fragments of one packet. Only the first fragment's headers are inspected, so all else must be the same.
pub(super) fn shared_headers(head: &[u8]) -> Vec<u8> {
    /// This label says that the next is there only to spread the load (RFC 6790).
    const ENTROPY_INDICATOR: u128 = 7;

    let headers: Vec<HeaderSpan> = dissect::headers_and_extensions(head).collect();
    let mut masked = head.to_vec();
    let mut is_entropy = false;
    for header in &headers {
        for field in header.protocol.all_fields() {
            let Some(offset) = header.locate(head, field) else { continue };
            let value = bits::read(head, offset, field.width);
            let shared = match (header.protocol, field.name) {
                // All that counts is whether the fragment has expired, and whether it has a checksum.
                (_, "ttl" | "hop_limit") | (Protocol::Udp, "checksum") => u128::from(value != 0),
                (_, "length" | "checksum" | "mf" | "offset" | "df" | "seq") | (Protocol::Ipv4, "id") => 0,
                (_, "ecn" | "pcp" | "dei" | "tc" | "flow_label") | (Protocol::Eth | Protocol::Udp, "src") => 0,
                (Protocol::Mpls, "label") => {
                    let label = if is_entropy { 0 } else { value };
                    is_entropy = value == ENTROPY_INDICATOR;
                    label
                }
                _ => continue,
            };
            bits::write(&mut masked, offset, field.width, shared);
        }
    }
    let mut shared = Vec::new();
    for header in &headers {
        let bytes = &masked[header.start..];
        // Options may differ, and so may an IPv4 header's own length.
        shared.extend_from_slice(match header.protocol {
            Protocol::Ipv4 => &bytes[1..Protocol::Ipv4.blank().len()],
            Protocol::Ipv6 | Protocol::Geneve => &bytes[..header.protocol.blank().len()],
            Protocol::HopByHop | Protocol::DestOptions => &bytes[..1],
            _ => &bytes[..header.len],
        });
    }
    shared
}

/// Returns whether one of the headers before a later fragment's data is malformed, where the first fragment's is not.
pub(super) fn has_fault_of_its_own(later: &[u8], first: &[u8]) -> bool {
    fn faults(head: &[u8]) -> impl Iterator<Item = bool> {
        dissect::headers(head).map(move |header| is_malformed(head, &header))
    }
    faults(later).zip(faults(first)).any(|(later, first)| later && !first)
}

/// Makes the headers before `start` fit the packet there, which ends the frame. Returns `None` if it is too long.
pub(super) fn mend_around(frame: &mut [u8], start: usize) -> Option<()> {
    let outer: Vec<HeaderSpan> = dissect::headers(frame).take_while(|header| header.start < start).collect();
    // A checksum covers the headers inside it, so those are mended first.
    for (number, header) in outer.iter().enumerate().rev() {
        if let Some(excluded) = header.protocol.length_excludes() {
            let length = u16::try_from(frame.len() - header.start - excluded).ok()?;
            let at = header.locate(frame, header.protocol.field("length")?)? / 8;
            frame[at..at + 2].copy_from_slice(&length.to_be_bytes());
        }
        let Some(coverage) = Coverage::among(frame, &outer, number) else { continue };
        match header.protocol {
            Protocol::Udp if coverage.is_absent(frame) => {}
            Protocol::Ipv4 => _ = coverage.write(frame),
            _ => _ = coverage.ending_at(frame.len()).write(frame),
        }
    }
    Some(())
}
