//! TRex puts our signature at the start of the payload, with the complement of the index where the time would be. This
//! file makes such a frame into the one that our own sender would have sent, so that the analyser can take it.
//!
//! The signature has an even length and a constant sum. So moving it to the payload's end, and writing the real time
//! into it, leaves every right checksum right and every wrong one wrong.

use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_wire::FCS_LEN;
use trafspec_wire::signature::{LEN, Stamp, TrialTag};

const ETHERNET_LEN: usize = 14;

pub(super) struct Signatures<'a> {
    trial: &'a Trial,
    tag: TrialTag,
    /// The first two bytes of every signature.
    start: [u8; 2],
}

/// A whole signature, and the byte of the frame at which it starts.
#[derive(Clone, Copy)]
pub(super) struct LocatedSignature {
    pub stream: usize,
    pub index: u64,
    start: usize,
}

fn word(bytes: &[u8; LEN], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn first_signature(tag: TrialTag, stream: u16) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    Stamp::new(tag, u32::MAX.into()).sign(stream, 0, &mut bytes);
    bytes
}

impl<'a> Signatures<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let [first, second, ..] = first_signature(tag, 0);
        Self { trial, tag, start: [first, second] }
    }

    /// How many of a signature's three independent parts these bytes have: the version and tag; an index beside its
    /// complement; and a stream's number with the check that goes with it.
    fn parts(&self, bytes: &[u8; LEN]) -> usize {
        let has_tag = bytes[..2] == self.start;
        let has_index = word(bytes, 2) == !word(bytes, 8);
        // One part alone is of no use, and most bytes have none.
        if !has_tag && !has_index {
            return 0;
        }
        let stream = u16::from_be_bytes([bytes[6], bytes[7]]);
        let is_signed = self.trial.streams.get(usize::from(stream)).is_some_and(|stream| stream.signed);
        let has_stream = is_signed && bytes[12..] == first_signature(self.tag, stream)[12..];
        usize::from(has_tag) + usize::from(has_index) + usize::from(has_stream)
    }

    fn search<'f>(&self, frame: &'f [u8], parts: usize) -> Option<(usize, &'f [u8; LEN])> {
        let mut windows = (ETHERNET_LEN..).map_while(|start| Some((start, frame.get(start..)?.first_chunk()?)));
        windows.find(|(_, bytes)| self.parts(bytes) == parts)
    }

    /// The device may have added or removed headers, so the signature is looked for everywhere.
    pub fn find(&self, frame: &[u8]) -> Option<LocatedSignature> {
        let (start, bytes) = self.search(frame, 3)?;
        let stream = usize::from(u16::from_be_bytes([bytes[6], bytes[7]]));
        Some(LocatedSignature { stream, index: word(bytes, 8).into(), start })
    }

    pub fn move_to_end(&self, frame: &mut [u8], found: LocatedSignature, left: Nanos) {
        let stream = &self.trial.streams[found.stream];
        let size = stream.sizes.at(found.index.min(stream.count - 1)) as usize;
        let end = (found.start + size - FCS_LEN - stream.packet.header_len()).min(frame.len());
        frame[found.start..end].rotate_left(LEN);
        if let Some(signature) = frame[..end].last_chunk_mut() {
            Stamp::new(self.tag, left.0).sign(found.stream as u16, found.index as u32, signature);
        }
    }

    /// Moves a signature that is damaged in one part to the frame's end as it is, where the analyser looks for such.
    pub fn move_damaged_to_end(&self, frame: &mut [u8]) {
        if let Some((start, _)) = self.search(frame, 2) {
            frame[start..].rotate_left(LEN);
        }
    }
}
