//! Checks what follows the payload of ESP and RoCEv2, and SCTP's CRC.

use std::ops::Range;

use trafspec_ir::program::{Ending, Packet};
use trafspec_wire::coverage::Coverage;
use trafspec_wire::{FCS_LEN, Protocol};

use super::tuple::TuplePlace;

/// It is made for a stream whose payload does not run to the end of the frame.
pub(super) struct TrailerCheck {
    pub ending: Ending,
    /// These are the trailers that never change, each with its distance from the payload.
    constants: Vec<(usize, Vec<u8>)>,
    crc: Option<Crc>,
}

/// Each holds the distance to the payload from the start of a header, which no device changes.
enum Crc {
    Sctp(usize),
    Roce { udp: usize },
}

impl TrailerCheck {
    pub fn of(packet: &Packet) -> Option<Box<Self>> {
        let ending = packet.ending();
        if ending.is_plain() {
            return None;
        }
        let distance = |number: usize| packet.layers[number..].iter().map(|layer| layer.size()).sum();
        let mut constants = Vec::new();
        let mut crc = None;
        for trailer in &ending.trailers {
            let layer = &packet.layers[trailer.layer];
            match layer.protocol() {
                Some(Protocol::Bth) => crc = Some(Crc::Roce { udp: distance(trailer.layer - 1) }),
                // A CRC that the spec sets may be wrong on purpose.
                Some(Protocol::Sctp) if layer.get("crc").is_none() => crc = Some(Crc::Sctp(distance(trailer.layer))),
                _ => constants.push((trailer.offset, trailer.bytes.clone())),
            }
        }
        Some(Box::new(Self { ending, constants, crc }))
    }

    /// Returns where the payload of an unsigned frame ends. Its matcher gave `end`, which is the end of the frame if
    /// that is just as it was sent, and otherwise that of its IP packet.
    pub fn unsigned_payload_end(&self, frame: &[u8], end: usize, size_as_sent: u32) -> usize {
        if end == frame.len() && end + FCS_LEN == size_as_sent as usize {
            return self.ending.payload_end(end);
        }
        end.saturating_sub(self.ending.trailers_len())
    }

    /// `payload` takes in the signature, and the frame must have room for the trailers after it.
    pub fn holds(&self, frame: &[u8], payload: Range<usize>, tuple: Option<&TuplePlace>) -> bool {
        let are_as_sent = self.constants.iter().all(|(offset, bytes)| frame[payload.end + offset..].starts_with(bytes));
        are_as_sent && self.crc.as_ref().is_none_or(|crc| self.crc_holds(crc, frame, payload, tuple) == Some(true))
    }

    /// Returns `None` if the headers that the CRC covers are not there.
    fn crc_holds(&self, crc: &Crc, frame: &[u8], payload: Range<usize>, tuple: Option<&TuplePlace>) -> Option<bool> {
        let coverage = match *crc {
            Crc::Sctp(distance) => {
                let header = payload.start.checked_sub(distance)?..payload.start;
                Coverage::planned(frame, Protocol::Sctp, header, None)?.ending_at(payload.end)
            }
            Crc::Roce { udp } => {
                let tuple = tuple.filter(|tuple| tuple.ports + udp == payload.start)?;
                let is_ipv4 = tuple.addresses.len() == Protocol::Ipv4.addresses().len();
                let ip =
                    tuple.addresses.start - if is_ipv4 { Protocol::Ipv4 } else { Protocol::Ipv6 }.addresses().start;
                Coverage::icrc(ip, tuple.ports, payload.end + self.ending.trailers[0].bytes.len())
            }
        };
        Some(coverage.right(frame)? == coverage.stored(frame))
    }
}
