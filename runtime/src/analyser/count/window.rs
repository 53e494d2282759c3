//! Which frames of a stream have arrived, for the last 2^20 of them.

const WIDEST: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    First,
    Duplicate,
    BeyondWindow,
}

/// Marks the frames that are missing, so a stream that arrives in order needs no memory.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    /// One more than the highest index seen.
    next: u64,
    /// A power of two.
    width: u64,
    missing: Vec<u64>,
}

impl Window {
    pub fn new(frames: u64) -> Self {
        Self { next: 0, width: frames.next_power_of_two().clamp(64, WIDEST), missing: Vec::new() }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    #[inline]
    fn bit(&self, index: u64) -> (usize, u64) {
        ((index & (self.width - 1)) as usize / 64, 1 << (index % 64))
    }

    #[inline]
    pub fn status(&self, index: u64) -> Admission {
        let (word, bit) = self.bit(index);
        match self.missing.get(word) {
            _ if index >= self.next => Admission::First,
            None => Admission::Duplicate,
            Some(_) if self.next - index > self.width => Admission::BeyondWindow,
            Some(word) if word & bit == 0 => Admission::Duplicate,
            Some(_) => Admission::First,
        }
    }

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
        match self.missing.is_empty() {
            true => self.next += frames,
            false => (0..frames).for_each(|_| _ = self.admit(self.next)),
        }
    }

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
        let (mut window, mut seen, mut highest) = (Window::new(256), HashSet::new(), 0);
        window.admit(1);
        seen.insert(1);
        for step in 0..50_000 {
            let index = (step * 3 + scramble(step) % 400).max(2);
            highest = index.max(highest);
            let expected = match () {
                () if highest - index >= 256 => Admission::BeyondWindow,
                () if seen.insert(index) => Admission::First,
                () => Admission::Duplicate,
            };
            assert_eq!(window.admit(index), expected, "step {step}");
        }
    }
}
