//! The analyser's fast path: a frame that is built like the last intact one needs only a few masked blocks.
//!
//! It can only confirm. Whatever does not match goes to the inspector, which alone calls a frame corrupted.
//!
//! For example, a stream of 64B `eth / ipv4 / udp` frames varies its source address. Bytes 12 to 45 are read as two
//! blocks, each the size of a vector register, and each block is masked three times:
//!
//! - One mask keeps the bits that never change: the EtherType, the IP version, the lengths, the protocol and the
//!   payload. They must equal the intact frame's.
//! - One keeps the IPv4 header, and one the addresses and the UDP header. A right checksum makes up for any change of
//!   address, so each of these two must have the same ones' complement sum as in the intact frame.

use std::array;
use std::ops::Range;

use trafspec_wire::checksum::{fold, fold_short, sum};

/// The blocks start here, because nothing is checked of the MACs.
const FIRST_BYTE: usize = 12;
const BLOCK: usize = 32;
/// There is room for the checksums of an IPv4 header and a transport header, both inside a tunnel and outside it.
const SUMS: usize = 4;

/// The bytes of a block, as little-endian words.
type Words = [u32; BLOCK / 4];

/// A test for the intact frames of one stream that have one length and one payload.
pub(super) struct MaskedCompare {
    len: usize,
    blocks: Box<[Block]>,
    /// This is the ones' complement sum that each checksum's masked bytes must have.
    sums: [u16; SUMS],
    has_four_sums: bool,
    never_zero: Vec<usize>,
    /// This part of the payload lies beyond the last block.
    rest: Range<usize>,
}

struct Block {
    /// It starts at this byte, which is even.
    start: usize,
    /// These bits must be as in `value`.
    fixed: Words,
    value: Words,
    /// These are the bits that each checksum covers.
    summed: [Words; SUMS],
}

/// What must hold of a frame's bytes, in terms of one that is intact.
pub(super) struct MaskSpec {
    /// These bits must be the same.
    pub fixed: Vec<u8>,
    /// These are the bytes of the headers that each checksum covers. All else that it covers is fixed, or a signature.
    pub sums: Vec<[Range<usize>; 3]>,
    /// The checksums that start at these bytes must not be 0, which their sums cannot tell from all ones.
    pub never_zero: Vec<usize>,
    pub payload: Range<usize>,
}

/// Returns the block at `start` whose bytes `byte_at` gives.
fn words_from(start: usize, byte_at: impl Fn(usize) -> u8) -> Words {
    array::from_fn(|word| u32::from_le_bytes(array::from_fn(|byte| byte_at(start + 4 * word + byte))))
}

impl MaskedCompare {
    /// Returns `None` for a frame that is too short or too intricate.
    pub fn new(frame: &[u8], MaskSpec { mut fixed, sums, never_zero, payload }: MaskSpec) -> Option<Self> {
        // A short payload costs less in a block than as a comparison of its own.
        let last_needed = if payload.len() <= BLOCK { payload.end } else { payload.start };
        let last_start = frame.len().checked_sub(BLOCK)? / 2 * 2;
        let is_aligned =
            |part: &Range<usize>| part.is_empty() || (part.start >= FIRST_BYTE && part.start.is_multiple_of(2));
        let ignores_macs = fixed[..FIRST_BYTE].iter().all(|&bits| bits == 0);
        let fits = payload.start <= last_start + BLOCK && sums.len() <= SUMS;
        if !fits || !sums.iter().flatten().all(is_aligned) || !ignores_macs {
            return None;
        }
        fixed[payload.clone()].fill(0xff);

        let mut blocks = Vec::new();
        let mut covered = FIRST_BYTE;
        while covered < last_needed.min(last_start + BLOCK) {
            // The last block may have to overlap the one before, whose bytes it must not sum again.
            let start = covered.min(last_start);
            let mut summed = [Words::default(); SUMS];
            for (mask, parts) in summed.iter_mut().zip(&sums) {
                let is_summed = |at: usize| at >= covered && parts.iter().any(|part| part.contains(&at));
                *mask = words_from(start, |at| if is_summed(at) { 0xff } else { 0 });
            }
            let value = words_from(start, |at| fixed[at] & frame[at]);
            blocks.push(Block { start, fixed: words_from(start, |at| fixed[at]), value, summed });
            covered = start + BLOCK;
        }
        let mut expected_sums = [0; SUMS];
        for (expected, parts) in expected_sums.iter_mut().zip(&sums) {
            // The words are read as little-endian, which swaps the two bytes of their sum.
            *expected = fold(parts.iter().map(|part| u64::from(sum(&frame[part.clone()]).swap_bytes())).sum());
        }
        Some(Self {
            len: frame.len(),
            blocks: blocks.into(),
            sums: expected_sums,
            has_four_sums: sums.len() > 2,
            never_zero,
            rest: covered.min(payload.end)..payload.end,
        })
    }

    /// `end_of_payload` gives the last so many bytes of the payload that was sent.
    #[inline(always)]
    pub fn holds<'a>(&self, frame: &[u8], end_of_payload: impl FnOnce(usize) -> &'a [u8]) -> bool {
        if frame.len() != self.len {
            return false;
        }
        let blocks_hold =
            if self.has_four_sums { self.blocks_hold::<SUMS>(frame) } else { self.blocks_hold::<2>(frame) };
        blocks_hold
            && self.never_zero.iter().all(|&at| frame[at..at + 2] != [0, 0])
            && (self.rest.is_empty() || frame[self.rest.clone()] == *end_of_payload(self.rest.len()))
    }

    /// Checks the fixed bits and the first `N` sums. Differences are gathered and tested once, to save branches.
    #[inline(always)]
    fn blocks_hold<const N: usize>(&self, frame: &[u8]) -> bool {
        let mut differing_bits = Words::default();
        // A frame has too few words for a total to overflow.
        let mut totals = [Words::default(); N];
        for block in &self.blocks {
            let (words, _) = frame[block.start..block.start + BLOCK].as_chunks();
            let found: Words = array::from_fn(|word| u32::from_le_bytes(words[word]));
            for (word, bits) in differing_bits.iter_mut().enumerate() {
                *bits |= (found[word] & block.fixed[word]) ^ block.value[word];
            }
            for (totals, mask) in totals.iter_mut().zip(&block.summed) {
                for (word, total) in totals.iter_mut().enumerate() {
                    let summed = found[word] & mask[word];
                    *total += (summed & 0xffff) + (summed >> 16);
                }
            }
        }
        let mut differing_sums = 0;
        for (totals, expected) in totals.iter().zip(self.sums) {
            differing_sums |= fold_short(totals.iter().sum()) ^ expected;
        }
        differing_sums == 0 && differing_bits.iter().fold(0, |all, bits| all | bits) == 0
    }
}
