//! Remembers which frames of a stream have arrived, for the last 2^20 of them.

use std::ops::Range;

use crate::results::LostFrames;

const WIDEST: u64 = 1 << 20;
/// So many runs of lost frames are kept after they have left the window. They take twice the memory that it does.
const RUNS_BEHIND: usize = 1 << 14;

/// What an arrival is, given those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    First,
    Duplicate,
    /// The frame is too far behind the rest to know whether it has arrived before.
    BeyondWindow,
}

/// Marks the frames that are missing, so a stream that arrives in order needs no memory.
///
/// For example, after frames 0, 1 and 4, `next` is 5 and the bits of 2 and 3 are set. Frame 3 is then a first arrival,
/// and clears its bit. Frame 1 is a duplicate, because it is below `next` and its bit is clear.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    /// This is one more than the highest index seen.
    next: u64,
    /// The window holds this many frames, which is a power of two.
    width: u64,
    /// This ring has one bit for each frame. It stays empty until a frame is skipped.
    missing: Vec<u64>,
    /// These frames were still missing when the window moved past them.
    left_behind: Option<Box<LostFrames>>,
}

impl Window {
    pub fn new(frames: u64) -> Self {
        Self { next: 0, width: frames.next_power_of_two().clamp(64, WIDEST), missing: Vec::new(), left_behind: None }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn has_skipped_frames(&self) -> bool {
        !self.missing.is_empty()
    }

    /// Returns the word of the ring that holds a frame's bit, and the bit as a mask.
    #[inline]
    fn bit(&self, index: u64) -> (usize, u64) {
        let word = (index & (self.width - 1)) as usize / 64;
        (word, 1 << (index % 64))
    }

    /// Says what this frame would be if it arrived, and changes nothing.
    #[inline]
    pub fn status(&self, index: u64) -> Admission {
        if index >= self.next {
            return Admission::First;
        }
        let (word, bit) = self.bit(index);
        // If no frame was ever skipped, every frame below `next` has arrived, however long ago.
        let Some(word) = self.missing.get(word) else { return Admission::Duplicate };
        if self.next - index > self.width {
            Admission::BeyondWindow
        } else if word & bit == 0 {
            Admission::Duplicate
        } else {
            Admission::First
        }
    }

    /// Records that this frame has arrived.
    #[inline]
    pub fn admit(&mut self, index: u64) -> Admission {
        let status = self.status(index);
        if status == Admission::First {
            if index > self.next {
                self.skip_to(index);
            }
            let (word, bit) = self.bit(index);
            if let Some(word) = self.missing.get_mut(word)
                && *word & bit != 0
            {
                *word &= !bit;
                if index >= self.next {
                    // The bit was that of the frame which now leaves the window.
                    self.leave_behind(index - self.width..index - self.width + 1);
                }
            }
            self.next = self.next.max(index + 1);
        }
        status
    }

    /// Admits so many frames in order, from [`Self::next`] on.
    #[inline]
    pub fn admit_next(&mut self, frames: u64) {
        if self.missing.is_empty() {
            self.next += frames;
            return;
        }
        for _ in 0..frames {
            self.admit(self.next);
        }
    }

    /// Marks the frames from `next` up to `index` as missing, a word at a time.
    fn skip_to(&mut self, index: u64) {
        self.missing.resize(self.width as usize / 64, 0);
        if index > self.width {
            let leaving = self.next.saturating_sub(self.width)..self.next.min(index - self.width);
            let left_behind = self.left_behind.get_or_insert_default();
            find_runs(&self.missing, leaving, |run| left_behind.add(run, RUNS_BEHIND));
            left_behind.add(self.next..index - self.width, RUNS_BEHIND);
        }
        let mut skipped = self.next.max(index.saturating_sub(self.width));
        while skipped < index {
            let count = (64 - skipped % 64).min(index - skipped);
            let (word, _) = self.bit(skipped);
            self.missing[word] |= (u64::MAX >> (64 - count)) << (skipped % 64);
            skipped += count;
        }
    }

    #[cold]
    fn leave_behind(&mut self, lost: Range<u64>) {
        self.left_behind.get_or_insert_default().add(lost, RUNS_BEHIND);
    }

    /// Returns the frames that never arrived, once the trial has ended.
    pub fn take_lost(&mut self, frames_sent: u64, most_runs: usize) -> LostFrames {
        let mut lost = self.left_behind.take().map(|lost| *lost).unwrap_or_default();
        if !self.missing.is_empty() {
            find_runs(&self.missing, self.next.saturating_sub(self.width)..self.next, |run| lost.add(run, most_runs));
        }
        lost.add(self.next..frames_sent, most_runs);
        lost
    }
}

/// Gives the runs of these frames whose bits are set in a ring, in rising order. A run may come in several parts.
fn find_runs(ring: &[u64], frames: Range<u64>, mut found: impl FnMut(Range<u64>)) {
    let mut index = frames.start;
    while index < frames.end {
        // The ring's length is a power of two.
        let bits = ring[(index / 64) as usize & (ring.len() - 1)] >> (index % 64);
        if bits & 1 == 0 {
            index += u64::from(bits.trailing_zeros()).min(64 - index % 64);
        } else {
            let end = frames.end.min(index + u64::from(bits.trailing_ones()));
            found(index..end);
            index = end;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use trafspec_ir::program::scramble;

    use super::*;

    #[test]
    fn the_lost_frames_are_known_long_after_they_have_left_the_window() {
        for seed in 0..50 {
            let mut window = Window::new(256);
            let mut received = HashSet::new();
            let mut index = 0u64;
            for step in 0..2000 {
                let draw = scramble(seed * 10_000 + step);
                index += [1, 1, 1, 1, 1, 2, 3, 70, 255, 256, 257, 700][draw as usize % if seed < 25 { 7 } else { 12 }];
                let late = if step % 9 == 0 { index.saturating_sub(draw % 300) } else { index };
                if window.admit(late) == Admission::First {
                    received.insert(late);
                }
            }
            let sent = index + 1 + seed % 3;
            let lost = window.take_lost(sent, usize::MAX);
            assert!(lost.indices().eq((0..sent).filter(|index| !received.contains(index))), "seed {seed}");
        }
    }

    #[test]
    fn agrees_with_a_set_while_it_wraps() {
        let mut window = Window::new(256);
        let mut seen = HashSet::new();
        let mut highest = 0;
        window.admit(1);
        seen.insert(1);
        for step in 0..50_000 {
            let index = (step * 3 + scramble(step) % 400).max(2);
            highest = index.max(highest);
            let expected = if highest - index >= 256 {
                Admission::BeyondWindow
            } else if seen.insert(index) {
                Admission::First
            } else {
                Admission::Duplicate
            };
            assert_eq!(window.admit(index), expected, "step {step}");
        }
    }
}
