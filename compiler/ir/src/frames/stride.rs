//! The inner loop for the plainest streams, in which two counters and two checksums each move by a constant step.
//!
//! Its state is a few words, so it stays in registers during a run, and thousands of streams fit in a core's cache.

use trafspec_wire::checksum::fold_short;

use super::template::{Front, put};

/// Keeps a sum within 32 bits.
pub(super) const LONGEST: u64 = 1 << 15;
/// There are so many fields, and as many checksums. Spare ones rewrite the template's first bytes, which costs less
/// than a branch.
pub(super) const WIDTH: usize = 2;

#[derive(Clone, Copy, Default)]
pub(super) struct Stride {
    pub words: [u32; WIDTH],
    pub word_steps: [u32; WIDTH],
    pub words_at: [u8; WIDTH],
    /// A sum folds to a number from 1 to 0xffff, and its checksum is that less `excess`. This is 1 for a checksum that
    /// runs from 0 to 0xfffe, so neither kind needs a branch.
    pub sums: [u32; WIDTH],
    pub sum_steps: [u16; WIDTH],
    pub sums_at: [u8; WIDTH],
    pub excess: [u8; WIDTH],
    /// The steps hold for so many more frames.
    pub left: u16,
}

impl Stride {
    /// `front` holds the template.
    #[inline(always)]
    pub fn patch_next(&mut self, front: &mut Front) {
        for at in 0..WIDTH {
            put(front, self.words_at[at], self.words[at].to_be_bytes());
            self.words[at] = self.words[at].wrapping_add(self.word_steps[at]);
        }
        for at in 0..WIDTH {
            let checksum = fold_short(self.sums[at]) - u16::from(self.excess[at]);
            put(front, self.sums_at[at], checksum.to_be_bytes());
            self.sums[at] += u32::from(self.sum_steps[at]);
        }
        self.left -= 1;
    }
}
