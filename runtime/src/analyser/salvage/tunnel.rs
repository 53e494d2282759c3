//! Checks and mends the headers around a fragmented packet, which are several if it is in a tunnel.

use trafspec_wire::Protocol;
use trafspec_wire::coverage::{Coverage, State};
use trafspec_wire::dissect::{self, HeaderSpan};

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

/// Returns what says which network the packet at `start` is delivered in: its destination MACs, its VLANs, its
/// innermost label, and the destinations and numbers of its tunnels. Fragments that differ in these never meet at a host.
pub(super) fn network_around(frame: &[u8], start: usize) -> Vec<(Protocol, Option<u128>)> {
    let mut network = Vec::new();
    for header in dissect::headers(frame).take_while(|header| header.start < start) {
        let read = |name: &str| header.read(frame, header.protocol.field(name)?);
        let name = match header.protocol {
            Protocol::Vlan => "id",
            Protocol::Mpls if read("bos") == Some(1) => "label",
            Protocol::Eth | Protocol::Ipv4 | Protocol::Ipv6 => "dst",
            Protocol::Vxlan | Protocol::VxlanGpe | Protocol::Geneve => "vni",
            Protocol::Pppoe => "session",
            Protocol::Gre => "key",
            Protocol::Gtpu => "teid",
            _ => continue,
        };
        network.push((header.protocol, read(name)));
    }
    network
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
            // A tunnel may go without, and each fragment's own has been checked.
            Protocol::Udp => frame[coverage.field..][..2].fill(0),
            Protocol::Ipv4 => _ = coverage.write(frame),
            _ => _ = coverage.ending_at(frame.len()).write(frame),
        }
    }
    Some(())
}
