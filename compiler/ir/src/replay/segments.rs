//! Cuts the large segments that a capturing host's offloads left into the frames that were on the wire.

use trafspec_wire::coverage::Coverage;
use trafspec_wire::dissect::HeaderSpan;
use trafspec_wire::tcp_flags::{FIN, SYN};
use trafspec_wire::{Protocol, bits};

use super::checksums::{has_no_length, is_segment, set_length};
use super::headers;

/// No host hands its NIC more than this at once.
pub(super) const LONGEST: usize = 1 << 20;

const TCP_FLAGS_AT: usize = 13;
const PSH: u8 = 8;
const CWR: u8 = 128;

/// Returns whether more than `mtu` bytes follow the frame's Ethernet header and VLAN tags.
pub(super) fn exceeds(frame: &[u8], mtu: usize) -> bool {
    frame.len() > mtu && frame.len() - headers::link_end(frame) > mtu
}

/// Returns the frames that a NIC would have made of this one, or `None` if it is nothing that a NIC cuts.
pub(super) fn cut(frame: &[u8], mtu: usize) -> Option<Vec<Vec<u8>>> {
    let frame = without_jumbo_option(frame);
    let headers = headers::find(&frame);
    let transport = headers.last().filter(|last| last.next.is_none() && is_segment(&headers))?;
    let ip = headers.iter().rfind(|header| header.protocol.is_ip())?;
    let end = if has_no_length(ip) { frame.len() } else { ip.declared_end? };
    let head = &frame[..transport.end()];
    let payload = frame.get(transport.end()..end).filter(|payload| !payload.is_empty())?;
    let room = (headers::link_end(&frame) + mtu).checked_sub(head.len()).filter(|&room| room > 0)?;
    let is_tcp = transport.protocol == Protocol::Tcp;
    let flags_at = transport.start + TCP_FLAGS_AT;
    if is_tcp && head[flags_at] & SYN != 0 {
        return None;
    }

    let count = payload.len().div_ceil(room);
    let mut pieces = Vec::new();
    for (number, part) in payload.chunks(room).enumerate() {
        let mut piece = [head, part].concat();
        for header in &headers {
            set_length(&mut piece, header);
            if header.protocol == Protocol::Ipv4 {
                advance(&mut piece, header, "id", number);
            }
        }
        if is_tcp {
            advance(&mut piece, transport, "seq", number * room);
            if number > 0 {
                piece[flags_at] &= !CWR;
            }
            if number + 1 < count {
                piece[flags_at] &= !(FIN | PSH);
            }
        }
        for coverage in Coverage::all_among(&piece, headers::find(&piece).into_iter()).iter().rev() {
            if !coverage.is_absent(&piece) {
                coverage.write(&mut piece);
            }
        }
        pieces.push(piece);
    }
    Some(pieces)
}

/// Adds to a field, which wraps round.
fn advance(frame: &mut [u8], header: &HeaderSpan, name: &str, by: usize) -> Option<()> {
    let field = header.protocol.field(name)?;
    let offset = header.locate(frame, field)?;
    let value = bits::read(frame, offset, field.width) + by as u128;
    bits::write(frame, offset, field.width, value & bits::max_value(field.width));
    Some(())
}

/// Linux gives an IPv6 segment of over 64KiB a hop-by-hop header with its length, which never reaches the wire.
fn without_jumbo_option(frame: &[u8]) -> Vec<u8> {
    const NEXT_HEADER_AT: usize = 6;

    let mut frame = frame.to_vec();
    let ip = headers::find(&frame).into_iter().find(|it| it.protocol == Protocol::Ipv6 && has_no_length(it));
    if let Some(ip) = ip
        && frame[ip.start + NEXT_HEADER_AT] == 0
        && let [next, 0, 0xc2, 4, _, _, _, _, ..] = frame[ip.start + 40..]
    {
        frame[ip.start + NEXT_HEADER_AT] = next;
        frame.drain(ip.start + 40..ip.start + 48);
    }
    frame
}
