//! Remembers which frames of a stream have arrived, for the last 2^20 of them.

const WIDEST: u64 = 1 << 20;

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
}

impl Window {
    pub fn new(frames: u64) -> Self {
        Self { next: 0, width: frames.next_power_of_two().clamp(64, WIDEST), missing: Vec::new() }
    }

    pub fn next(&self) -> u64 {
        self.next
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
            if let Some(word) = self.missing.get_mut(word) {
                *word &= !bit;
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
        let mut skipped = self.next.max(index.saturating_sub(self.width));
        while skipped < index {
            let count = (64 - skipped % 64).min(index - skipped);
            let (word, _) = self.bit(skipped);
            self.missing[word] |= (u64::MAX >> (64 - count)) << (skipped % 64);
            skipped += count;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use trafspec_ir::program::scramble;

    use super::*;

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
