//! What all frames of a stream share.

use trafspec_wire::signature::Stamp;

use crate::trial::StreamId;

/// A buffer must be this much longer than its frame, because templates are copied in whole blocks.
pub const SLACK: usize = BLOCK + 4;
const BLOCK: usize = 64;

/// The start of a buffer. A word at any one-byte offset lies within it, so storing one needs no check.
pub(super) type Front = [u8; 256 + 4];

/// How long a buffer must be for a sender to write a frame of `len` bytes in it.
#[inline]
pub const fn buffer_len(len: usize) -> usize {
    if len + SLACK < size_of::<Front>() { size_of::<Front>() } else { len + SLACK }
}

#[inline(always)]
pub(super) fn front_of(buffer: &mut [u8]) -> &mut Front {
    buffer.first_chunk_mut().expect("a buffer is at least `buffer_len` long")
}

/// Copies the first `len` bytes. A short frame is copied as one block, which takes no call.
#[inline(always)]
pub(super) fn copy_frame(bytes: &[u8], len: usize, out: &mut [u8]) {
    match bytes.first_chunk::<BLOCK>() {
        Some(block) if len <= BLOCK => out[..BLOCK].copy_from_slice(block),
        _ => out[..len].copy_from_slice(&bytes[..len]),
    }
}

#[inline(always)]
pub(super) fn put<const N: usize>(out: &mut [u8], at: impl Into<usize>, bytes: [u8; N]) {
    out[at.into()..][..N].copy_from_slice(&bytes);
}

pub(super) struct Template {
    pub head: Head,
    rest: Box<[[u8; BLOCK]]>,
}

/// The part of a template that is the whole of a short frame's.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub bytes: [u8; BLOCK],
    has_rest: bool,
    pub is_signed: bool,
    stream: StreamId,
}

impl Template {
    /// With room for a field's window, which may reach three bytes past the last header.
    pub fn pad(bytes: &mut Vec<u8>) {
        bytes.resize((bytes.len() + 3).next_multiple_of(BLOCK), 0);
    }

    /// The bytes must be padded.
    pub fn new(bytes: &[u8], stream: StreamId, is_signed: bool) -> Self {
        let (blocks, _) = bytes.as_chunks();
        Self {
            head: Head { bytes: blocks[0], has_rest: blocks.len() > 1, is_signed, stream },
            rest: blocks[1..].into(),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        [&self.head.bytes, self.rest.as_flattened()].concat()
    }

    /// `head` is its own, or a copy that lies nearer to hand.
    #[inline(always)]
    pub fn copy_to(&self, head: &Head, out: &mut [u8]) {
        // The first two blocks are a few vector moves, in place of a call.
        out[..BLOCK].copy_from_slice(&head.bytes);
        if head.has_rest
            && let Some((second, more)) = self.rest.split_first()
        {
            out[BLOCK..2 * BLOCK].copy_from_slice(second);
            if !more.is_empty() {
                out[2 * BLOCK..][..more.len() * BLOCK].copy_from_slice(more.as_flattened());
            }
        }
    }
}

impl Head {
    /// Writes the signature at the end of `frame`, if the stream has one. No checksum depends on what it says.
    #[inline(always)]
    pub fn sign(&self, index: u64, stamp: Stamp, frame: &mut [u8]) {
        if self.is_signed {
            let out = frame.last_chunk_mut().expect("a signed frame has room for its signature");
            stamp.sign(self.stream.0, index as u32, out);
        }
    }
}
