//! What a device can do to the bytes of a frame, written without the product's dissector.

use trafspec_wire::checksum::{fold, sum};

use crate::support::{mend_ipv4, wrap};

pub const VXLAN: [u8; 8] = [8, 0, 0, 0, 0, 0, 9, 0];
/// The frame inside a VXLAN tunnel over IPv4 starts here.
pub const INSIDE_VXLAN: usize = 50;

fn put(bytes: &mut [u8], at: usize, value: usize) {
    bytes[at..at + 2].copy_from_slice(&(value as u16).to_be_bytes());
}

fn get(bytes: &[u8], at: usize) -> usize {
    u16::from_be_bytes([bytes[at], bytes[at + 1]]).into()
}

fn is_ipv4(bytes: &[u8], ip: usize) -> bool {
    bytes[ip] >> 4 == 4
}

/// Returns where the content of the IP packet at `ip` starts and ends.
pub fn ip_content(bytes: &[u8], ip: usize) -> std::ops::Range<usize> {
    if is_ipv4(bytes, ip) { ip + 20..ip + get(bytes, ip + 2) } else { ip + 40..ip + 40 + get(bytes, ip + 4) }
}

/// Returns where the addresses of the IP packet at `ip` start.
pub fn ip_addresses(bytes: &[u8], ip: usize) -> usize {
    if is_ipv4(bytes, ip) { ip + 12 } else { ip + 8 }
}

/// Splits the IP packet at `ip` in two, after `first` bytes of its content, which is a multiple of 8.
pub fn fragment(bytes: &[u8], ip: usize, first: usize) -> Vec<Vec<u8>> {
    let content = ip_content(bytes, ip);
    let (head, tail) = bytes[content.clone()].split_at(first);
    let piece = |data: &[u8], offset: usize, more: bool| {
        let mut piece = bytes[..content.start].to_vec();
        if is_ipv4(bytes, ip) {
            put(&mut piece, ip + 2, 20 + data.len());
            put(&mut piece, ip + 6, (offset / 8) | usize::from(more) << 13);
            mend_ipv4(&mut piece, ip);
        } else {
            put(&mut piece, ip + 4, 8 + data.len());
            piece[ip + 6] = 44;
            piece.extend([bytes[ip + 6], 0, 0, 0, 0, 0, 0, 7]);
            put(&mut piece, ip + 42, offset | usize::from(more));
        }
        piece.extend(data);
        piece.resize(piece.len().max(60), 0);
        piece
    };
    vec![piece(head, 0, true), piece(tail, first, false)]
}

/// Makes the checksums of the IP packet at `ip` right.
pub fn mend_checksums(bytes: &mut [u8], ip: usize) {
    let content = ip_content(bytes, ip);
    let protocol = if is_ipv4(bytes, ip) { bytes[ip + 9] } else { bytes[ip + 6] };
    if is_ipv4(bytes, ip) {
        mend_ipv4(bytes, ip);
    }
    let addresses = u64::from(sum(&bytes[ip_addresses(bytes, ip)..content.start]));
    let pseudo_header = addresses + u64::from(protocol) + content.len() as u64;
    let (offset, pseudo_header) = match protocol {
        6 => (16, pseudo_header),
        17 => (6, pseudo_header),
        _ => (2, 0),
    };
    put(bytes, content.start + offset, 0);
    let checksum = !fold(pseudo_header + u64::from(sum(&bytes[content.clone()])));
    put(bytes, content.start + offset, if checksum == 0 { 0xffff } else { checksum.into() });
}

/// Gives the IP packet at `ip` another source address, as a NAT does.
pub fn translate(bytes: &mut [u8], ip: usize) {
    let source = ip_addresses(bytes, ip);
    bytes[source] ^= 0x0c;
    mend_checksums(bytes, ip);
}

/// Shortens the IPv4 packet at `ip` by `by` bytes, and mends its lengths and checksums.
pub fn shorten(bytes: &mut Vec<u8>, ip: usize, by: usize) {
    bytes.truncate(bytes.len() - by);
    let len = bytes.len() - ip;
    put(bytes, ip + 2, len);
    if bytes[ip + 9] == 17 {
        put(bytes, ip + 24, len - 20);
    }
    mend_checksums(bytes, ip);
}

/// Returns the "administratively prohibited" error that quotes the IPv4 packet at `ip`.
pub fn icmp_error(bytes: &[u8], ip: usize) -> Vec<u8> {
    let quoted = &bytes[ip..ip_content(bytes, ip).end.min(ip + 548)];
    let mut error = wrap(quoted, 0, &[]);
    error[23] = 1;
    error[34..42].copy_from_slice(&[3, 13, 0, 0, 0, 0, 0, 0]);
    mend_checksums(&mut error, 14);
    error
}

/// Returns frames that any device may send: ARP, a neighbour solicitation and advertisement, LLDP and STP.
pub fn chatter() -> Vec<Vec<u8>> {
    let from_device = |to: [u8; 6], rest: &[u8]| {
        let mut frame = [&to[..], &[2, 9, 9, 9, 9, 9], rest].concat();
        frame.resize(frame.len().max(60), 0);
        frame
    };
    let arp =
        |operation| [8, 6, 0, 1, 8, 0, 6, 4, 0, operation, 2, 9, 9, 9, 9, 9, 198, 18, 0, 1, 0, 0, 0, 0, 0, 0, 198, 18];
    let discovery = |to, kind| {
        let link_local = |host| [&[0xfe, 0x80][..], &[0; 13], &[host]].concat();
        let header = [0x86, 0xdd, 0x60, 0, 0, 0, 0, 24, 58, 255];
        let message = [&[kind, 0, 0, 0, 0, 0, 0, 0][..], &link_local(2)].concat();
        let mut frame = from_device(to, &[&header[..], &link_local(1), &link_local(2), &message].concat());
        mend_checksums(&mut frame, 14);
        frame
    };
    vec![
        from_device([0xff; 6], &arp(1)),
        from_device([2, 0, 0, 0, 0, 2], &arp(2)),
        discovery([0x33, 0x33, 0xff, 0, 0, 2], 135),
        discovery([2, 0, 0, 0, 0, 2], 136),
        from_device(
            [1, 0x80, 0xc2, 0, 0, 0x0e],
            b"\x88\xcc\x02\x07\x04\x02\x09\x09\x09\x09\x09\x04\x05\x05eth1\x06\x02\0\x78",
        ),
        from_device([1, 0x80, 0xc2, 0, 0, 0], &[0, 38, 0x42, 0x42, 3, 0, 0, 0, 0, 0, 0x80]),
    ]
}
