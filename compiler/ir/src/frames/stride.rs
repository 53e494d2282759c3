//! The inner loop: successive frames in which every field and checksum moves by a constant step.
//!
//! Each frame is then the template, a few additions and a few stores.

use super::recipe::finish_short;

/// Keeps a sum within 32 bits.
pub(super) const LONGEST: u64 = 1 << 15;

#[derive(Clone, Copy, Default)]
pub(super) struct Word {
    pub value: u32,
    pub step: u32,
    pub at: u16,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    /// Never 0.
    pub total: u32,
    pub step: u32,
    pub at: u16,
    pub never_zero: bool,
}

/// Of up to `W` fields and `S` checksums. Spare ones write just past the frame, which costs less than a branch.
#[derive(Clone, Copy)]
pub(super) struct Stride<const W: usize, const S: usize> {
    pub words: [Word; W],
    pub sums: [Sum; S],
    /// Frames for which the steps hold.
    pub left: u32,
}

impl<const W: usize, const S: usize> Default for Stride<W, S> {
    fn default() -> Self {
        Self { words: [Word::default(); W], sums: [Sum::default(); S], left: 0 }
    }
}

impl<const W: usize, const S: usize> Stride<W, S> {
    /// `out` holds the template.
    #[inline(always)]
    pub fn patch_next(&mut self, out: &mut [u8]) {
        for Word { value, step, at } in &mut self.words {
            put(out, *at, value.to_be_bytes());
            *value = value.wrapping_add(*step);
        }
        for Sum { total, step, at, never_zero } in &mut self.sums {
            put(out, *at, finish_short(*total, *never_zero));
            *total += *step;
        }
        self.left -= 1;
    }
}

#[inline(always)]
pub(super) fn put<const N: usize>(out: &mut [u8], at: u16, bytes: [u8; N]) {
    out[usize::from(at)..usize::from(at) + N].copy_from_slice(&bytes);
}
