//! What follows a frame's payload, for the headers that do not simply run to the end of the frame.
//!
//! ```text
//! headers | payload | signature | trailers, innermost first | padding
//!                               ^ payload_end               ^ packet_end
//! ```
//!
//! ESP, SCTP and RoCEv2 come in whole words of 4 bytes. The payload is cut to fit, and the up to 3 bytes that are left
//! of the frame's size are Ethernet padding. IGMP and MLD have no payload, so all that follows them is padding.

use trafspec_wire::{Protocol, checksum};

use super::{FieldValue, Generator, Layer, Packet};

const WORD: usize = 4;
const ICRC_LEN: usize = 4;
/// ESP's check value has the usual 96 bits.
const ESP_CHECK_LEN: usize = 12;
/// The length of the padding and the next header come before it.
const ESP_TRAILER_LEN: usize = 2 + ESP_CHECK_LEN;
const NO_NEXT_HEADER: u8 = 59;

/// Lengths here leave out the FCS.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    /// If the packet has no payload, it ends here.
    fixed_end: Option<usize>,
    /// If the packet comes in whole words, its end leaves this remainder.
    remainder: Option<usize>,
    /// Innermost first.
    pub trailers: Vec<Trailer>,
}

#[derive(Clone, Debug)]
pub struct Trailer {
    /// The position in the packet of the header that it closes.
    pub layer: usize,
    /// So many bytes of other trailers lie between the payload and it.
    pub offset: usize,
    /// A CRC or a check value is zeros here. SCTP's trailer is empty, since its CRC is in its header.
    pub bytes: Vec<u8>,
}

impl Trailer {
    /// Returns where the check value of a whole ESP packet starts, and what it should be.
    ///
    /// There is no key, so the value is a CRC-32 and zeros. Like a real one, it shows any change to the packet.
    pub fn esp_check(packet: &[u8]) -> (usize, [u8; ESP_CHECK_LEN]) {
        let covered = packet.len() - ESP_CHECK_LEN;
        let mut value = [0; ESP_CHECK_LEN];
        value[..4].copy_from_slice(&checksum::fcs(&packet[..covered]));
        (covered, value)
    }

    /// So many bytes lie between the payload and its end.
    pub fn end(&self) -> usize {
        self.offset + self.bytes.len()
    }
}

impl<V: FieldValue> Packet<V> {
    pub fn ending(&self) -> Ending {
        let mut ending = Ending::default();
        if self.has_membership() {
            ending.fixed_end = Some(self.header_len());
        }
        let closes =
            |layer: &Layer<V>| matches!(layer.protocol(), Some(Protocol::Esp | Protocol::Sctp | Protocol::Bth));
        if !self.layers.iter().any(closes) {
            return ending;
        }
        let placed: Vec<_> = self.placed().collect();
        // Only the remainder of this matters. The innermost header decides it, and an outer ESP header pads to fit.
        let mut payload_end = ending.fixed_end;
        for (number, &(start, layer)) in placed.iter().enumerate().rev().filter(|(_, (_, layer))| closes(layer)) {
            let offset = ending.trailers_len();
            let len = match layer.protocol() {
                Some(Protocol::Esp) => ESP_TRAILER_LEN,
                Some(Protocol::Bth) => ICRC_LEN,
                _ => 0,
            };
            let end = *payload_end.get_or_insert(start.wrapping_sub(len) % WORD) + offset + len;
            let mut bytes = Vec::new();
            if layer.protocol() == Some(Protocol::Esp) {
                let padding = (start.wrapping_sub(end) % WORD) as u8;
                let next = self.layers.get(number + 1).and_then(Layer::protocol);
                bytes.extend(1..=padding);
                bytes.extend([padding, next.map_or(NO_NEXT_HEADER, |_| Protocol::Ipv4.selector_for(next) as u8)]);
                bytes.resize(usize::from(padding) + len, 0);
            } else {
                bytes.resize(len, 0);
            }
            ending.trailers.push(Trailer { layer: number, offset, bytes });
        }
        let trailers_len = ending.trailers_len();
        ending.fixed_end = ending.fixed_end.map(|end| end + trailers_len);
        ending.remainder = payload_end.map(|end| (end + trailers_len) % WORD);
        ending
    }
}

impl Packet {
    /// Sets the lengths of a packet that has no payload. A tester that worked them out would take in the padding.
    pub(crate) fn state_fixed_lengths(&mut self) {
        let ending = self.ending();
        let Some(payload_end) = ending.fixed_end.map(|end| end - ending.trailers_len()) else { return };
        let mut start = 0;
        for (number, layer) in self.layers.iter_mut().enumerate() {
            let header = layer.header.clone();
            if let Some((name, excluded)) = header.length_field()
                && layer.get(name).is_none()
            {
                let length = payload_end + ending.trailers_within(number) - start - excluded;
                layer.set(name, Generator::Constant(length as u128));
            }
            start += layer.size();
        }
    }
}

impl<V> Packet<V> {
    /// Whether it holds an IGMP or MLD message.
    pub fn has_membership(&self) -> bool {
        self.layers.iter().any(|layer| layer.protocol().is_some_and(Protocol::is_membership))
    }
}

impl Ending {
    /// Whether the payload runs to the end of the frame, as it does behind most headers.
    pub fn is_plain(&self) -> bool {
        self.fixed_end.is_none() && self.trailers.is_empty()
    }

    pub fn fixed_end(&self) -> Option<usize> {
        self.fixed_end
    }

    pub fn trailers_len(&self) -> usize {
        self.trailers_within(0)
    }

    /// The bytes after the payload that belong to the header at this position, with the headers inside it.
    pub fn trailers_within(&self, layer: usize) -> usize {
        self.trailers.iter().filter(|trailer| trailer.layer >= layer).map(|trailer| trailer.bytes.len()).sum()
    }

    /// Where the outermost packet ends in a frame of `len` bytes.
    pub fn packet_end(&self, len: usize) -> usize {
        self.fixed_end.unwrap_or(len - self.remainder.map_or(0, |remainder| len.wrapping_sub(remainder) % WORD))
    }

    /// Where the payload ends, with its signature.
    pub fn payload_end(&self, len: usize) -> usize {
        self.packet_end(len) - self.trailers_len()
    }

    /// The least length from `len` on that needs no padding to make whole words.
    pub fn round_up(&self, len: usize) -> usize {
        len + self.remainder.map_or(0, |remainder| remainder.wrapping_sub(len) % WORD)
    }
}
