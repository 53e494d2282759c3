//! Finishes a frame that has trailers or a CRC, which no linear sum can give.
//!
//! The frame is first built as if its payload ran to the end of the packet. Then the signature moves forward, the
//! trailers take its place, and each checksum over them is worked out from the bytes, innermost first.

use trafspec_wire::Protocol;
use trafspec_wire::coverage::{Algorithm, Coverage};
use trafspec_wire::signature::Stamp;

use super::template::Head;
use crate::program::{Ending, Generator, Packet, Trailer};

pub(super) struct TrailerWriter {
    ending: Ending,
    /// Innermost first.
    steps: Vec<Step>,
}

enum Step {
    /// The ESP header starts at `start`.
    Esp {
        start: usize,
        trailer: Trailer,
    },
    Icrc {
        ip: usize,
        udp: usize,
    },
    /// It covers the payload and so many bytes of trailers.
    Checksum {
        coverage: Coverage,
        trailers: usize,
        is_bad: bool,
    },
}

impl TrailerWriter {
    /// Returns `None` for a packet that needs none. `head` holds the bytes of its headers.
    pub fn new(packet: &Packet, head: &[u8]) -> Option<Self> {
        let ending = packet.ending();
        if ending.trailers.is_empty() {
            return None;
        }
        let placed: Vec<_> = packet.placed().collect();
        let checksums = packet.checksums(head);
        let mut steps = Vec::new();
        for (number, &(start, layer)) in placed.iter().enumerate().rev() {
            if layer.protocol() == Some(Protocol::Bth) {
                let ip = placed[..number].iter().rfind(|(_, outer)| outer.protocol().is_some_and(Protocol::is_ip));
                steps.push(Step::Icrc { ip: ip.map_or(start, |&(at, _)| at), udp: placed[number - 1].0 });
            } else if layer.protocol() == Some(Protocol::Esp) {
                steps.extend(
                    ending
                        .trailers
                        .iter()
                        .find(|trailer| trailer.layer == number)
                        .map(|trailer| Step::Esp { start, trailer: trailer.clone() }),
                );
            }
            for (_, coverage) in checksums.iter().filter(|(at, it)| *at == number && it.covers_payload()) {
                let name =
                    if coverage.algorithm == Algorithm::Internet { layer.header.checksum_name() } else { Some("crc") };
                let written = name.and_then(|name| layer.get(name));
                if matches!(written, None | Some(Generator::BadChecksum)) {
                    let trailers = ending.trailers_within(number);
                    steps.push(Step::Checksum { coverage: coverage.clone(), trailers, is_bad: written.is_some() });
                }
            }
        }
        Some(Self { ending, steps })
    }

    pub fn packet_end(&self, len: usize) -> usize {
        self.ending.packet_end(len)
    }

    /// Signs a frame and finishes it. It may be finished again, with another stamp.
    pub fn finish(&self, head: &Head, index: u64, stamp: Stamp, frame: &mut [u8]) {
        let end = self.ending.payload_end(frame.len());
        head.sign(index, stamp, &mut frame[..end]);
        frame[end..].fill(0);
        for step in &self.steps {
            match step {
                Step::Esp { start, trailer } => {
                    frame[end + trailer.offset..end + trailer.end()].copy_from_slice(&trailer.bytes);
                    let packet = &mut frame[*start..end + trailer.end()];
                    let (at, value) = Trailer::esp_check(packet);
                    packet[at..].copy_from_slice(&value);
                }
                Step::Icrc { ip, udp } => {
                    Coverage::icrc(*ip, *udp, end + self.ending.trailers[0].end()).write(frame);
                }
                Step::Checksum { coverage, trailers, is_bad } => {
                    coverage.clone().ending_at(end + trailers).write(frame);
                    if *is_bad {
                        spoil(&mut frame[coverage.field..][..2]);
                    }
                }
            }
        }
    }
}

/// Changes one bit, and never to all zeros, which in UDP means that there is no checksum.
fn spoil(checksum: &mut [u8]) {
    checksum[1] ^= if checksum == [0, 1] { 2 } else { 1 };
}
