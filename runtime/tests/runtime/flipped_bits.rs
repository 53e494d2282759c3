//! Flips each bit of each header that no device may change, and holds that the frame is not received.
//!
//! Which bits those are is written out here from the table of broken headers in docs/results.md. Sound frames go
//! between the flipped ones, so that the analyser's quick checks see some of the flips, and they must all be received.

use std::ops::Range;

use trafspec_ir::program::{Packet, Program};
use trafspec_ir::units::Quantity;
use trafspec_runtime::results::Reading;
use trafspec_wire::Protocol;
use trafspec_wire::coverage::Coverage;

use crate::faulty_devices::{Random, pcap};
use crate::mangle::fragment;
use crate::support::*;

/// Each is followed by a transport header.
const STACKS: [&str; 15] = [
    "ipv4()",
    "vlan(id = 5) / ipv6()",
    "mpls(label = 20) / mpls(label = 30) / ipv4()",
    "mpls(label = 20) / control_word() / eth() / ipv4()",
    "pppoe(session = 1) / ipv4()",
    "snap() / ipv4()",
    "ipv6() / ipv4()",
    "ipv6() / hop_by_hop() / ipv4()",
    "ipv6() / srh(segments = [2001:2::a, 2001:2::b]) / ipv4()",
    "ipv4() / gre() / ipv4()",
    "ipv4() / gre(key = 1, checksum = good) / eth() / ipv6()",
    "ipv4() / udp() / vxlan(vni = 3) / eth() / ipv4()",
    "ipv4() / udp(checksum = 0) / geneve() / eth() / ipv4()",
    "ipv4() / udp(checksum = 0) / gtpu(teid = 1) / ipv4()",
    "ipv4() / udp(checksum = 0) / vxlan_gpe() / ipv4()",
];
/// The port makes each frame differ from the others, which tells unsigned ones apart.
const TRANSPORTS: [&str; 2] =
    ["udp(src = inc(1, count = 60000), dst = 9)", "tcp(src = inc(1, count = 60000), dst = 9)"];
/// After so many sound frames, the quickest check is in use.
const WARM_UP: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Replayed,
    /// The device splits each frame in two, and flips the bit in this fragment.
    Reassembled(usize),
}

/// Returns the bits of a header that no device may change, even if it mends every checksum.
fn fixed_bits(protocol: Protocol) -> &'static [u8] {
    match protocol {
        Protocol::Eth => &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff],
        Protocol::Vlan => &[0, 0, 0xff, 0xff],
        Protocol::Mpls => &[0, 0, 1],
        Protocol::Ipv4 => &[0xff, 0, 0xff, 0xff, 0, 0, 0x3f, 0xff, 0, 0xff],
        Protocol::Ipv6 => &[0xf0, 0, 0, 0, 0xff, 0xff, 0xff],
        Protocol::HopByHop => &[0xff, 0xff],
        // With two segments, `left` and `last_entry` may still become 0.
        Protocol::Srh => &[0xff, 0xff, 0, 0xfe, 0xfe],
        Protocol::Udp => &[0, 0, 0, 0, 0xff, 0xff],
        Protocol::Tcp => &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xf0],
        Protocol::Vxlan => &[0x08],
        Protocol::VxlanGpe => &[0x3c, 0, 0, 0xff],
        Protocol::Geneve => &[0xff, 0, 0xff, 0xff],
        Protocol::Gre => &[0xfc, 0x07, 0xff, 0xff],
        Protocol::Gtpu => &[0xf7, 0, 0xff, 0xff],
        Protocol::Pppoe => &[0xff, 0xff, 0, 0, 0xff, 0xff, 0xff, 0xff],
        Protocol::Snap => &[0xff; 8],
        Protocol::ControlWord => &[0xf0],
        other => panic!("no stack has {other:?}"),
    }
}

/// Returns the bits before `end` that must not change. Unless checksums are mended, all that they cover is among them.
fn bits_to_flip(packet: &Packet, frame: &[u8], end: usize, mends: bool) -> Vec<usize> {
    let mut fixed = vec![0u8; frame.len()];
    let mut covered: Vec<Range<usize>> = Vec::new();
    let mut addresses = 0..0;
    for (start, layer) in packet.placed() {
        let protocol = layer.protocol().unwrap();
        let bits = fixed_bits(protocol);
        fixed[start..start + bits.len()].copy_from_slice(bits);
        match protocol {
            // This bit turns one TPID into another.
            Protocol::Vlan => fixed[start - 2] &= !0x10,
            Protocol::Ipv4 => covered.push(start..start + layer.size()),
            Protocol::Ipv6 => addresses = start + 8..start + 40,
            Protocol::Udp if layer.get("checksum").is_some() => covered.push(start + 6..start + 8),
            Protocol::Udp | Protocol::Tcp => covered.push(start..frame.len()),
            Protocol::Gre if frame[start] & 0x80 != 0 => covered.push(start..frame.len()),
            _ => {}
        }
        if matches!(protocol, Protocol::Udp | Protocol::Tcp) && addresses.end == start {
            covered.push(addresses.clone());
        }
    }
    for bytes in covered.into_iter().filter(|_| !mends) {
        fixed[bytes].fill(0xff);
    }
    (0..end * 8).filter(|bit| fixed[bit / 8] & (0x80 >> (bit % 8)) != 0).collect()
}

fn mend_checksums(bytes: &mut [u8]) {
    for coverage in Coverage::all(bytes).iter().rev() {
        if !coverage.is_whole(bytes) || !coverage.is_absent(bytes) {
            coverage.write(bytes);
        }
    }
}

/// Returns where the innermost IP header starts and ends.
fn inner_ip(packet: &Packet) -> Range<usize> {
    let (start, layer) = packet.placed().filter(|(_, layer)| layer.protocol().unwrap().is_ip()).last().unwrap();
    start..start + layer.size()
}

/// Fragments the innermost packet, and makes the headers around each piece fit it.
fn split(packet: &Packet, frame: &Frame) -> Vec<Vec<u8>> {
    let ip = inner_ip(packet);
    let mut pieces = fragment(&frame.bytes, ip.start, 48);
    for piece in &mut pieces {
        let shorter_by = (frame.bytes.len() - piece.len()) as u16;
        for (start, layer) in packet.placed().take_while(|(start, _)| *start < ip.start) {
            let Some(field) = layer.protocol().unwrap().field("length") else { continue };
            let at = start.wrapping_add_signed(field.offset as isize / 8);
            let length = u16::from_be_bytes([piece[at], piece[at + 1]]) - shorter_by;
            piece[at..at + 2].copy_from_slice(&length.to_be_bytes());
        }
        if piece[ip.start] >> 4 == 6 {
            piece[ip.end + 4..ip.end + 8].copy_from_slice(&(frame.departure.index as u32).to_be_bytes());
        }
        mend_checksums(piece);
    }
    pieces
}

struct Case {
    packet: Packet,
    attributes: String,
    kind: Kind,
    mends: bool,
}

impl Case {
    fn program(&self, count: usize, folder: &tempfile::TempDir) -> Program {
        let more = match self.kind {
            Kind::Unsigned => "signature = false",
            Kind::Reassembled(_) => "reassemble = true",
            Kind::Signed | Kind::Replayed => "signature = true",
        };
        let program = compile(&spec(&format!("{}, count = {count}, {more}", self.attributes), "s.lost == 0"));
        if self.kind != Kind::Replayed {
            return program;
        }
        let sent = frames(&first_trial(&program));
        let path = folder.path().join("sent.pcap");
        std::fs::write(&path, pcap((0..).step_by(1_000_000).zip(sent.iter().map(|frame| &frame.bytes[..])))).unwrap();
        compile(&format!("{PORTS}replay s {{ from = a, to = b, file = {path:?} }}\ntest t {{ send s }}"))
    }

    /// Sends a frame for each entry, flips that bit of it, and returns whether just the sound frames were received.
    fn holds(&self, flips: &[Option<usize>]) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let program = self.program(flips.len(), &folder);
        let device = |frames: &mut Vec<Frame>| {
            for (frame, flip) in std::mem::take(frames).into_iter().zip(flips) {
                let (mut pieces, flipped) = match self.kind {
                    Kind::Reassembled(flipped) => (split(&self.packet, &frame), flipped),
                    _ => (vec![frame.bytes.clone()], 0),
                };
                if let Some(bit) = flip {
                    pieces[flipped][bit / 8] ^= 0x80 >> (bit % 8);
                    if self.mends {
                        mend_checksums(&mut pieces[flipped]);
                    }
                }
                frames.extend(pieces.into_iter().map(|bytes| Frame { bytes, ..frame.clone() }));
            }
        };
        let outcome = run_on(&program, &mut FakeDevice::new(&program, device));
        let sound = flips.iter().filter(|flip| flip.is_none()).count() as u64;
        matches!(total(&outcome, "received"), Reading::Value(received) if received == Quantity::number(sound))
    }
}

fn assert_no_flip_is_received(kind: Kind) {
    let mut random = Random::new(13);
    let mut failures = Vec::new();
    for stack in STACKS {
        let attributes = format!("size = 256B, packet = eth() / {stack} / {}", random.pick(&TRANSPORTS));
        let trial = first_trial(&compile(&spec(&attributes, "s.lost == 0")));
        let packet = &trial.streams[0].packet;
        let end = if matches!(kind, Kind::Reassembled(_)) { inner_ip(packet).end } else { packet.header_len() };
        for mends in [true, false] {
            let bits = bits_to_flip(packet, &frames(&trial)[0].bytes, end, mends);
            let mut flips = vec![None];
            for &bit in &bits {
                if kind == Kind::Signed && (mends || random.one_in(16)) {
                    flips.extend([None; WARM_UP]);
                }
                flips.push(Some(bit));
            }
            let case = Case { packet: packet.clone(), attributes: attributes.clone(), kind, mends };
            if !case.holds(&flips) {
                let is_received = |bit: &&usize| !case.holds(&[&[None; WARM_UP][..], &[Some(**bit)]].concat());
                let places = bits.iter().filter(is_received).take(8).map(|bit| (bit / 8, 0x80 >> (bit % 8)));
                failures.push(format!("{attributes}, mended: {mends}, bytes and bits: {:?}", Vec::from_iter(places)));
            }
        }
    }
    assert!(failures.is_empty(), "{kind:?}\n{}", failures.join("\n"));
}

#[test]
fn in_a_signed_frame() {
    assert_no_flip_is_received(Kind::Signed);
}

#[test]
fn in_an_unsigned_frame() {
    assert_no_flip_is_received(Kind::Unsigned);
}

#[test]
fn in_a_replayed_frame() {
    assert_no_flip_is_received(Kind::Replayed);
}

#[test]
fn in_a_first_fragment() {
    assert_no_flip_is_received(Kind::Reassembled(0));
}

#[test]
fn in_a_later_fragment() {
    assert_no_flip_is_received(Kind::Reassembled(1));
}
