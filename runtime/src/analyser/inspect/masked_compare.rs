//! The analyser's fast path: a frame that is built like the last intact one needs only a few masked words.
//!
//! It can only confirm. Whatever does not match goes to the inspector, which alone calls a frame corrupted.
//!
//! For example, a stream of 64B `eth / ipv4 / udp` frames varies its source address. Bytes 12 to 51 are read as five
//! words, and each word is masked three times:
//!
//! - One mask keeps the bits that never change: the EtherType, the IP version, the lengths, the protocol and the
//!   payload. They must equal the intact frame's.
//! - One keeps the IPv4 header, and one the addresses and the UDP header. A right checksum makes up for any change of
//!   address, so each of these two must have the same ones' complement sum as in the intact frame.

use std::ops::Range;

use trafspec_wire::checksum::{fold, sum};

/// The words start here, because nothing is checked of the MACs.
const FIRST_BYTE: usize = 12;
const WORD: usize = 8;
/// There is room for the checksums of an IPv4 header and a transport header, both inside a tunnel and outside it.
const SUMS: usize = 4;

/// A test for the intact frames of one stream that have one length and one payload.
pub(super) struct MaskedCompare {
    len: usize,
    words: Box<[Word]>,
    /// This is the ones' complement sum that each checksum's masked words must have.
    sums: [u16; SUMS],
    has_four_sums: bool,
    /// This part of the payload lies beyond the last word.
    rest: Range<usize>,
}

struct Word {
    /// These bits must be as in `value`.
    fixed: u64,
    value: u64,
    /// These are the bits that each checksum covers.
    summed: [u64; SUMS],
}

/// What must hold of a frame's bytes, in terms of one that is intact.
pub(super) struct MaskSpec {
    /// These bits must be the same.
    pub fixed: Vec<u8>,
    /// These are the bytes of the headers that each checksum covers. All else that it covers is fixed, or a signature.
    pub sums: Vec<[Range<usize>; 2]>,
    pub payload: Range<usize>,
}

/// Reduces a sum of 64-bit words to their 16-bit ones' complement sum.
#[inline]
fn fold_wide(total: u128) -> u16 {
    let (low, carry) = (total as u64).overflowing_add((total >> 64) as u64);
    fold(low + u64::from(carry))
}

/// Returns the word at `start` whose bytes `byte_at` gives.
fn word_from(start: usize, byte_at: impl Fn(usize) -> u8) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|offset| byte_at(start + offset)))
}

impl MaskedCompare {
    /// Returns `None` for a frame that is too short or too intricate.
    pub fn new(frame: &[u8], MaskSpec { mut fixed, sums, payload }: MaskSpec) -> Option<Self> {
        // A short payload costs less as words than as a comparison of its own.
        let last_needed = if payload.len() <= 3 * WORD { payload.end } else { payload.start };
        let end = FIRST_BYTE + last_needed.checked_sub(FIRST_BYTE)?.next_multiple_of(WORD);
        let is_aligned =
            |part: &Range<usize>| part.is_empty() || (part.start >= FIRST_BYTE && part.start.is_multiple_of(2));
        let ignores_macs = fixed[..FIRST_BYTE].iter().all(|&bits| bits == 0);
        if end > frame.len() || sums.len() > SUMS || !sums.iter().flatten().all(is_aligned) || !ignores_macs {
            return None;
        }
        fixed[payload.clone()].fill(0xff);

        let mut words = Vec::new();
        for start in (FIRST_BYTE..end).step_by(WORD) {
            let mut summed = [0; SUMS];
            for (mask, parts) in summed.iter_mut().zip(&sums) {
                *mask = word_from(start, |at| if parts.iter().any(|part| part.contains(&at)) { 0xff } else { 0 });
            }
            let value = word_from(start, |at| fixed[at] & frame[at]);
            words.push(Word { fixed: word_from(start, |at| fixed[at]), value, summed });
        }
        let mut expected_sums = [0; SUMS];
        for (expected, parts) in expected_sums.iter_mut().zip(&sums) {
            // The words are read as little-endian, which swaps the two bytes of their sum.
            *expected = fold_wide(parts.iter().map(|part| u128::from(sum(&frame[part.clone()]).swap_bytes())).sum());
        }
        Some(Self {
            len: frame.len(),
            words: words.into(),
            sums: expected_sums,
            has_four_sums: sums.len() > 2,
            rest: end.min(payload.end)..payload.end,
        })
    }

    /// `end_of_payload` gives the last so many bytes of the payload that was sent.
    #[inline(always)]
    pub fn holds<'a>(&self, frame: &[u8], end_of_payload: impl FnOnce(usize) -> &'a [u8]) -> bool {
        if frame.len() != self.len {
            return false;
        }
        let words_hold = if self.has_four_sums { self.words_hold::<SUMS>(frame) } else { self.words_hold::<2>(frame) };
        words_hold && (self.rest.is_empty() || frame[self.rest.clone()] == *end_of_payload(self.rest.len()))
    }

    /// Checks the fixed bits and the first `N` sums. Differences are gathered and tested once, to save branches.
    #[inline(always)]
    fn words_hold<const N: usize>(&self, frame: &[u8]) -> bool {
        let mut differing_bits = 0;
        let mut totals = [0u128; N];
        let (chunks, _) = frame[FIRST_BYTE..].as_chunks();
        for (bytes, word) in chunks.iter().zip(&self.words) {
            let found = u64::from_le_bytes(*bytes);
            differing_bits |= (found & word.fixed) ^ word.value;
            for (total, mask) in totals.iter_mut().zip(word.summed) {
                *total += u128::from(found & mask);
            }
        }
        for (total, expected) in totals.into_iter().zip(self.sums) {
            differing_bits |= u64::from(fold_wide(total) ^ expected);
        }
        differing_bits == 0
    }
}
