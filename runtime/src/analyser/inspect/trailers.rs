//! Checks ESP's check value, SCTP's CRC and RoCEv2's ICRC.

use std::ops::Range;

use trafspec_ir::program::{Ending, Packet, Trailer};
use trafspec_wire::coverage::Coverage;
use trafspec_wire::{FCS_LEN, Protocol};

use super::tuple::TuplePlace;

/// It is made for a stream whose payload does not run to the end of the frame.
pub(super) struct TrailerCheck {
    pub ending: Ending,
    checks: Vec<Check>,
}

/// No device may change what a check covers, so that keeps its distances from the payload.
struct Check {
    protocol: Protocol,
    /// The header starts so far before the payload. For RoCEv2 this is the UDP header.
    before: usize,
    /// The packet ends so far after the payload.
    after: usize,
}

impl TrailerCheck {
    pub fn of(packet: &Packet) -> Option<Box<Self>> {
        let ending = packet.ending();
        if ending.is_plain() {
            return None;
        }
        let mut checks = Vec::new();
        for trailer in &ending.trailers {
            let layer = &packet.layers[trailer.layer];
            // A CRC that the spec sets may be wrong on purpose.
            let Some(protocol) = layer.protocol().filter(|_| layer.get("crc").is_none()) else { continue };
            let first = if protocol == Protocol::Bth { trailer.layer - 1 } else { trailer.layer };
            let before = packet.layers[first..].iter().map(|layer| layer.size()).sum();
            checks.push(Check { protocol, before, after: trailer.end() });
        }
        Some(Box::new(Self { ending, checks }))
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
        self.checks.iter().all(|check| check.holds(frame, &payload, tuple) == Some(true))
    }
}

impl Check {
    /// Returns `None` if the headers that it covers are not there.
    fn holds(&self, frame: &[u8], payload: &Range<usize>, tuple: Option<&TuplePlace>) -> Option<bool> {
        let start = payload.start.checked_sub(self.before)?;
        let end = payload.end + self.after;
        let coverage = match self.protocol {
            Protocol::Esp => {
                let (at, value) = Trailer::esp_check(&frame[start..end]);
                return Some(frame[start + at..end] == value);
            }
            Protocol::Bth => {
                let addresses = &tuple.filter(|tuple| tuple.ports == start)?.addresses;
                let is_ipv4 = addresses.len() == Protocol::Ipv4.addresses().len();
                let version = if is_ipv4 { Protocol::Ipv4 } else { Protocol::Ipv6 };
                Coverage::icrc(addresses.start - version.addresses().start, start, end)
            }
            _ => Coverage::planned(frame, self.protocol, start..payload.start, None)?.ending_at(end),
        };
        Some(coverage.right(frame)? == coverage.stored(frame))
    }
}
