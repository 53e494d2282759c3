//! Puts VLAN tags and MPLS labels on a captured frame, and takes them off.

use trafspec_wire::{Protocol, bits, dissect};

use super::headers::link_end;
use crate::matching::PatternMatcher;
use crate::program::{HeaderPattern, Layer, Pattern};

const MACS_LEN: usize = 12;
const TAG_LEN: usize = 4;
const BOTTOM_OF_STACK: u8 = 1;

/// A tag or a label to push, with those of its fields that are the same in every loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pushed {
    protocol: Protocol,
    /// Each is the field's offset, its width and its value.
    fields: Vec<(i32, u32, u128)>,
}

impl Pushed {
    pub fn new(layer: &Layer) -> Option<Self> {
        let protocol = layer.protocol()?;
        let constants = layer.fields.iter().filter_map(|field| {
            let layout = protocol.field(&field.name)?;
            Some((layout.offset, layout.width, field.value.constant()?))
        });
        Some(Self { protocol, fields: constants.collect() })
    }

    /// Returns false, and leaves the frame alone, if a label cannot go on it.
    pub(super) fn push(&self, frame: &mut Vec<u8>) -> bool {
        // A tag goes before the first type, and a label after the last.
        let start = if self.protocol == Protocol::Vlan { MACS_LEN + 2 } else { link_end(frame) };
        let old_type = [frame[start - 2], frame[start - 1]];
        let mut new_type = type_of(self.protocol);
        let mut header = self.protocol.blank().to_vec();
        match (self.protocol, Protocol::Eth.next_protocol(u16::from_be_bytes(old_type))) {
            (Protocol::Vlan, _) => header[2..].copy_from_slice(&old_type),
            (_, Some(Protocol::Mpls)) => new_type = old_type,
            (_, Some(Protocol::Ipv4 | Protocol::Ipv6)) => header[2] |= BOTTOM_OF_STACK,
            _ => return false,
        }
        frame.splice(start - 2..start, new_type.into_iter().chain(header));
        for &(offset, width, value) in &self.fields {
            bits::write(frame, (start * 8).saturating_add_signed(offset as isize), width, value);
        }
        true
    }
}

/// A tag or a label to pop, if it matches.
pub(super) struct Popped {
    protocol: Protocol,
    matcher: PatternMatcher,
}

impl Popped {
    pub fn new(header: &HeaderPattern) -> Option<Self> {
        let matcher = PatternMatcher::new(&Pattern { headers: vec![header.clone()] });
        Some(Self { protocol: header.header.protocol()?, matcher })
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Returns false, and leaves the frame alone, unless its outer tag or its top label matches.
    pub fn pop(&self, frame: &mut Vec<u8>) -> bool {
        let start = if self.protocol == Protocol::Vlan { MACS_LEN + 2 } else { link_end(frame) };
        let old_type = [frame[start - 2], frame[start - 1]];
        if Protocol::Eth.next_protocol(u16::from_be_bytes(old_type)) != Some(self.protocol) {
            return false;
        }
        let Some(header) = dissect::header(frame, start, self.protocol).filter(|_| self.matcher.matches(frame)) else {
            return false;
        };
        let new_type = match (self.protocol, header.next) {
            (Protocol::Vlan, _) => [frame[start + 2], frame[start + 3]],
            (_, Some(Protocol::Mpls)) => old_type,
            (_, Some(version)) if version.is_ip() => type_of(version),
            // No EtherType could say what the last label of a pseudowire carries.
            _ => return false,
        };
        frame.splice(start - 2..start + TAG_LEN, new_type);
        true
    }
}

fn type_of(protocol: Protocol) -> [u8; 2] {
    Protocol::Eth.selector_for(Some(protocol)).to_be_bytes()
}
