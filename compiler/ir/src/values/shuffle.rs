//! A fixed pseudo-random order of `0..round`, with no table.

use super::column::{Column, column};
use super::divisor::Divisor;

const MULTIPLIERS: [u64; 3] = [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb];

/// The index at which a stream's periodic generators are taken for each frame.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle(Option<Permutation>);

impl Shuffle {
    /// `round` is how many indices one round visits. Without it the order is sequential.
    pub(crate) fn new(round: Option<u64>) -> Self {
        Self(round.map(Permutation::new))
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn at(&self, index: u64) -> u64 {
        self.0.as_ref().map_or(index, |permutation| permutation.at(index))
    }

    /// Gives [`Self::at`] for the indices from `first` on, unless the order is sequential or its round is very long.
    #[inline(always)]
    pub(super) fn column(&self, first: u64) -> Option<Column> {
        self.0.as_ref()?.column(first)
    }
}

#[derive(Clone, Copy, Debug)]
struct Permutation {
    round: Divisor,
    mask: u64,
    shift: u32,
}

impl Permutation {
    /// `round` is between 2 and 2^48.
    fn new(round: u64) -> Self {
        let bits = (round - 1).ilog2() + 1;
        Self { round: Divisor::new(round), mask: (1 << bits) - 1, shift: bits.div_ceil(2) }
    }

    /// Each step is a bijection of the next power of two; walking on until the value is in range keeps it one.
    #[inline]
    fn at(&self, index: u64) -> u64 {
        let mut value = self.round.remainder(index);
        loop {
            for odd in MULTIPLIERS {
                value = value.wrapping_mul(odd).wrapping_add(odd >> 7) & self.mask;
                value ^= value >> self.shift;
            }
            if value < self.round.get() {
                return value;
            }
        }
    }

    /// The mask keeps only low bits, and those of a product depend on no others, so 32-bit arithmetic gives the same.
    #[inline(always)]
    fn column(&self, first: u64) -> Option<Column> {
        let divisor = self.round.narrow()?;
        let round = self.round.get() as u32;
        let step = |mut value: u32| {
            for odd in MULTIPLIERS {
                value = value.wrapping_mul(odd as u32).wrapping_add((odd >> 7) as u32) & self.mask as u32;
                value ^= value >> self.shift;
            }
            value
        };
        let start = self.round.remainder(first) as u32;
        let mut values = column(|row| step(divisor.remainder(start + row as u32)));
        while values.iter().fold(0, |greatest, &value| value.max(greatest)) >= round {
            let stepped = column(|row| step(values[row]));
            values = column(|row| if values[row] < round { values[row] } else { stepped[row] });
        }
        Some(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_visits_every_index_once() {
        for round in [2, 3, 64, 65, 1000, 60_001] {
            let shuffle = Permutation::new(round);
            let mut seen: Vec<u64> = (round..2 * round).map(|index| shuffle.at(index)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..round), "{round}");
        }
    }

    #[test]
    fn neighbours_land_far_apart() {
        let shuffle = Permutation::new(1_000_000);
        let mean_gap = (0..10_000).map(|n| shuffle.at(n).abs_diff(shuffle.at(n + 1))).sum::<u64>() / 10_000;
        // Two uniform draws are a third of the range apart.
        assert!((320_000..347_000).contains(&mean_gap), "{mean_gap}");
    }
}
