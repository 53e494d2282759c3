//! Compares the frames and times that an interpreter makes of an export with those of our pcap.

use std::collections::BTreeMap;

use pcap_file::pcap::PcapReader;
use trafspec_wire::checksum::{fold, sum};
use trafspec_wire::coverage::Coverage;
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
        let offset = found.protocol.field("checksum").and_then(|field| found.locate(frame, field));
        let (Some(offset), Some(ip)) = (offset, ip) else { continue };
        let end = ip.declared_end.unwrap_or(frame.len()).clamp(found.end(), frame.len());
        let right = match found.protocol {
            Protocol::Ipv4 => sum(&frame[found.start..found.end()]) == 0xffff,
            _ => Coverage::of(frame, found, Some(ip)).is_some_and(|it| fold(it.ending_at(end).total(frame)) == 0xffff),
        };
        let at = offset / 8;
        let absent = found.protocol == Protocol::Udp && frame[at..at + 2] == [0, 0];
        bytes[at..at + 2].copy_from_slice(&[absent.into(), (right && !absent).into()]);
    }
    let payload = headers.last().map_or(0, |last| last.end());
    if frame.len() >= payload + 14 {
        bytes[frame.len() - 14..].fill(0);
    }
    bytes
}

pub fn read_pcap(port: &str, file: &[u8]) -> Vec<Sent> {
    let mut reader = PcapReader::new(file).unwrap();
    let mut frames = Vec::new();
    while let Some(packet) = reader.next_packet() {
        let packet = packet.unwrap();
        frames.push(Sent {
            port: port.to_owned(),
            time: packet.timestamp().as_secs_f64(),
            bytes: packet.data().to_vec(),
        });
    }
    frames
}

/// The frames of all the captures in a folder.
pub fn read_pcaps(scratch: &Scratch, folder: &str) -> Vec<Sent> {
    let frames = |name: String| read_pcap(name.trim_end_matches(".pcap"), &scratch.read(&format!("{folder}/{name}")));
    scratch.list(folder).into_iter().flat_map(frames).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().take(200).map(|byte| format!("{byte:02x}")).collect()
}

/// For a port with one stream: the first frame at which the two differ.
pub fn difference_in_order(port: &str, ours: &[Sent], theirs: &[Sent]) -> Option<String> {
    let [ours, theirs] = [ours, theirs].map(|all| {
        let mut frames: Vec<&Sent> = all.iter().filter(|frame| frame.port == port).collect();
        frames.sort_by(|a, b| a.time.total_cmp(&b.time));
        Vec::from_iter(frames.iter().map(|frame| comparable(&frame.bytes)))
    });
    let (index, (ours, theirs)) = ours.iter().zip(&theirs).enumerate().find(|(_, (ours, theirs))| ours != theirs)?;
    let byte = ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
    Some(format!("frame {index} of port {port} differs at byte {byte}:\npcap   {}\nexport {}", hex(ours), hex(theirs)))
}

/// Frames may be `slack` seconds apart, since they queue on their port.
pub fn difference(ours: &[Sent], theirs: &[Sent], slack: f64) -> Option<String> {
    let [our_times, mut their_times] = [ours, theirs].map(|all| {
        let mut times: BTreeMap<(&str, Vec<u8>), Vec<f64>> = BTreeMap::new();
        for frame in all {
            times.entry((&frame.port, comparable(&frame.bytes))).or_default().push(frame.time);
        }
        times
    });
    if ours.is_empty() {
        return Some("the pcap is empty".to_owned());
    }
    for (key, times) in &our_times {
        let mut other = their_times.remove(key).unwrap_or_default();
        other.sort_by(f64::total_cmp);
        if other.len() != times.len() || times.iter().zip(&other).any(|(ours, theirs)| (ours - theirs).abs() > slack) {
            let nearest = theirs.iter().min_by(|a, b| (a.time - times[0]).abs().total_cmp(&(b.time - times[0]).abs()));
            return Some(format!(
                "port {} sends at {times:?}, but the export at {other:?}:\n{}\nthe export's nearest frame is:\n{}",
                key.0,
                hex(&key.1),
                nearest.map(|frame| hex(&comparable(&frame.bytes))).unwrap_or_default(),
            ));
        }
    }
    their_times
        .first_key_value()
        .map(|((port, bytes), _)| format!("the export also sends {} on port {port}", hex(bytes)))
}

/// The scratch folder's spec has one test, `t`.
pub fn assert_same_as_pcap(scratch: &Scratch, sent: &[Sent], slack: f64) {
    scratch.trafspec("export spec.traf --to pcap -o pcap").exits(0);
    if let Some(why) = difference(&read_pcaps(scratch, "pcap/t"), sent, slack) {
        panic!("{}\n{why}", String::from_utf8_lossy(&scratch.read("spec.traf")));
    }
}
