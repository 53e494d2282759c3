//! The analyser's fast path: a frame that is built like the last intact one needs only a few masked words.
//!
//! It can only confirm. Whatever does not match goes to the inspector, which alone calls a frame corrupted.

use std::ops::Range;

use trafspec_wire::checksum::{fold, sum};

/// Nothing is checked of the MACs.
const FROM: usize = 12;
const WORD: usize = 8;
/// Room for an IPv4 header and a transport header, inside a tunnel and outside it.
const SUMS: usize = 4;

/// For the intact frames of one stream that have one length and one payload.
pub(crate) struct MaskedCompare {
    len: usize,
    words: Box<[Word]>,
    /// Each checksum's sum over its masked words, modulo 65535.
    sums: [u16; SUMS],
    has_four_sums: bool,
    /// The payload beyond the last word.
    rest: Range<usize>,
}

struct Word {
    fixed: u64,
    value: u64,
    summed: [u64; SUMS],
}

/// What must hold of a frame's bytes, in terms of one that is intact.
pub(crate) struct MaskSpec {
    /// The bits that must be the same.
    pub fixed: Vec<u8>,
    /// For each checksum, the bytes of the headers that it covers. All else that it covers is fixed, or a signature.
    pub sums: Vec<[Range<usize>; 2]>,
    pub payload: Range<usize>,
}

#[inline]
fn residue(total: u128) -> u16 {
    let (low, carry) = (total as u64).overflowing_add((total >> 64) as u64);
    fold(low + u64::from(carry))
}

impl MaskedCompare {
    /// `None` for a frame that is too short or too intricate.
    pub fn new(frame: &[u8], MaskSpec { mut fixed, sums, payload }: MaskSpec) -> Option<Self> {
        // A short payload costs less as words than as a comparison of its own.
        let words_end = if payload.len() <= 3 * WORD { payload.end } else { payload.start };
        let end = FROM + words_end.checked_sub(FROM)?.next_multiple_of(WORD);
        let is_aligned = |part: &Range<usize>| part.is_empty() || part.start >= FROM && part.start.is_multiple_of(2);
        let ignores_macs = fixed[..FROM].iter().all(|&bits| bits == 0);
        if end > frame.len() || sums.len() > SUMS || !sums.iter().flatten().all(is_aligned) || !ignores_macs {
            return None;
        }
        fixed[payload.clone()].fill(0xff);
        let word_at = |at: usize| {
            let bytes =
                |byte: &dyn Fn(usize) -> u8| u64::from_le_bytes(std::array::from_fn(|offset| byte(at + offset)));
            let covers =
                |sum: usize, at: usize| sums.get(sum).is_some_and(|parts| parts.iter().any(|part| part.contains(&at)));
            let summed = std::array::from_fn(|sum| bytes(&|at| if covers(sum, at) { 0xff } else { 0 }));
            Word { fixed: bytes(&|at| fixed[at]), value: bytes(&|at| fixed[at] & frame[at]), summed }
        };
        let expected = |number: usize| {
            let parts = sums.get(number).into_iter().flatten();
            residue(parts.map(|part| u128::from(sum(&frame[part.clone()]).swap_bytes())).sum())
        };
        Some(Self {
            len: frame.len(),
            words: (FROM..end).step_by(WORD).map(word_at).collect(),
            sums: std::array::from_fn(expected),
            has_four_sums: sums.len() > 2,
            rest: end.min(payload.end)..payload.end,
        })
    }

    /// `payload` gives the last so many bytes of the payload that was sent.
    #[inline(always)]
    pub fn holds<'a>(&self, frame: &[u8], payload: impl FnOnce(usize) -> &'a [u8]) -> bool {
        frame.len() == self.len
            && if self.has_four_sums { self.words_hold::<SUMS>(frame) } else { self.words_hold::<2>(frame) }
            && (self.rest.is_empty() || frame[self.rest.clone()] == *payload(self.rest.len()))
    }

    #[inline(always)]
    fn words_hold<const N: usize>(&self, frame: &[u8]) -> bool {
        let (mut differs, mut totals) = (0, [0u128; N]);
        for (bytes, word) in frame[FROM..].as_chunks().0.iter().zip(&self.words) {
            let found = u64::from_le_bytes(*bytes);
            differs |= found & word.fixed ^ word.value;
            totals.iter_mut().zip(word.summed).for_each(|(total, mask)| *total += u128::from(found & mask));
        }
        totals
            .into_iter()
            .zip(self.sums)
            .fold(differs, |differs, (total, sum)| differs | u64::from(residue(total) ^ sum))
            == 0
    }
}
