//! Compares the frames and times that an interpreter makes of an export with those of our pcap.

use std::collections::BTreeMap;

use pcap_file::pcap::PcapReader;
use trafspec_wire::checksum::sum;
use trafspec_wire::{Protocol, dissect};

use crate::support::Scratch;

/// A frame that a tester would send.
#[derive(Clone, Debug)]
pub struct Sent {
    /// The port's name, as in a file name.
    pub port: String,
    /// When it is due, in seconds. Streams that collide need not be put in order.
    pub time: f64,
    /// Without the FCS.
    pub bytes: Vec<u8>,
}

/// A tester puts its own instrumentation where our signature is, and so changes the checksums too. This blanks those
/// bytes, and leaves in each checksum only whether it was right.
fn comparable(frame: &[u8]) -> Vec<u8> {
    let headers: Vec<_> = dissect::headers(frame).collect();
    let mut bytes = frame.to_vec();
    let mut ip = None;
    for found in &headers {
        ip = Some(found).filter(|found| found.protocol.is_ip()).or(ip);
        let (Some(field), Some(ip)) = (found.protocol.field("checksum"), ip) else { continue };
        let end = ip.declared_end.unwrap().clamp(found.end(), frame.len());
        let right = match found.protocol {
            Protocol::Ipv4 => sum(&frame[found.start..found.end()]) == 0xffff,
            _ => found.checksum_holds(frame, ip, end),
        };
        let at = found.start + field.offset as usize / 8;
        let absent = found.protocol == Protocol::Udp && frame[at..at + 2] == [0, 0];
        bytes[at..at + 2].copy_from_slice(&[absent.into(), (right && !absent).into()]);
    }
    let payload = headers.last().map_or(0, |last| last.end());
    if frame.len() >= payload + 14 {
        bytes[frame.len() - 14..].fill(0);
    }
    bytes
}

/// The scratch folder's spec has one test, `t`. Frames may be `slack` seconds apart, since they queue on their port.
pub fn assert_same_as_pcap(scratch: &Scratch, sent: &[Sent], slack: f64) {
    type Times = BTreeMap<(String, Vec<u8>), Vec<f64>>;
    scratch.trafspec("export spec.traf --to pcap -o pcap").exits(0);
    let (mut ours, mut theirs) = (Times::new(), Times::new());
    for name in scratch.list("pcap/t") {
        let file = scratch.read(&format!("pcap/t/{name}"));
        let mut reader = PcapReader::new(&file[..]).unwrap();
        while let Some(packet) = reader.next_packet() {
            let (packet, port) = (packet.unwrap(), name.trim_end_matches(".pcap").to_owned());
            ours.entry((port, comparable(packet.data()))).or_default().push(packet.timestamp().as_secs_f64());
        }
    }
    sent.iter()
        .for_each(|frame| theirs.entry((frame.port.clone(), comparable(&frame.bytes))).or_default().push(frame.time));
    let spec = String::from_utf8(scratch.read("spec.traf")).unwrap();
    assert!(!ours.is_empty(), "{spec}");
    for ((port, bytes), times) in &ours {
        let mut other = theirs.remove(&(port.clone(), bytes.clone())).unwrap_or_default();
        other.sort_by(f64::total_cmp);
        let nearest = || sent.iter().min_by(|a, b| (a.time - times[0]).abs().total_cmp(&(b.time - times[0]).abs()));
        assert!(
            other.len() == times.len() && times.iter().zip(&other).all(|(ours, theirs)| (ours - theirs).abs() <= slack),
            "{spec}\nport {port} sends at {times:?}, but the export at {other:?}:\n{bytes:02x?}\nit has:\n{:02x?}",
            nearest().map(|frame| comparable(&frame.bytes)),
        );
    }
    assert!(theirs.is_empty(), "{spec}\nthe export also sends {:02x?}", theirs.first_key_value());
}
