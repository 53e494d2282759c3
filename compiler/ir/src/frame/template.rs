//! What all frames of a stream share.

use trafspec_wire::signature::Stamp;

use crate::StreamId;

/// A buffer must be this much longer than its frame, because templates are copied in whole blocks.
pub const SLACK: usize = BLOCK + 4;
const BLOCK: usize = 64;

#[derive(Clone)]
pub(super) struct Template {
    blocks: Box<[[u8; BLOCK]]>,
    /// Set if its frames are signed.
    pub signer: Option<StreamId>,
}

impl Template {
    pub fn new(mut bytes: Vec<u8>, signer: Option<StreamId>) -> Self {
        // A field's window may reach three bytes past the last header.
        bytes.resize((bytes.len() + 3).next_multiple_of(BLOCK), 0);
        Self { blocks: bytes.as_chunks().0.into(), signer }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.blocks.as_flattened()
    }

    #[inline(always)]
    pub fn copy_to(&self, out: &mut [u8]) {
        // The short cases become a few vector moves in place of a call.
        match &*self.blocks {
            [only] => out[..BLOCK].copy_from_slice(only),
            short @ [_, _] => out[..2 * BLOCK].copy_from_slice(short.as_flattened()),
            long => out[..long.len() * BLOCK].copy_from_slice(long.as_flattened()),
        }
    }

    /// Writes the signature at the end of `frame`, if the stream has one. No checksum depends on what it says.
    #[inline(always)]
    pub fn sign(&self, index: u64, stamp: Stamp, frame: &mut [u8]) {
        if let (Some(stream), Some(out)) = (self.signer, frame.last_chunk_mut()) {
            stamp.sign(stream.0, index as u32, out);
        }
    }
}
