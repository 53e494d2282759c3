//! The size of frame n, and the bytes before it, both in closed form.

use std::sync::Arc;

use crate::program::{Generator, scramble};
use crate::replay::ReplayFile;
use crate::units::Exact;
use crate::values::Divisor;

/// Sizes are in bytes and count the FCS.
#[derive(Clone, Debug)]
pub struct Sizes {
    generator: Generator,
    shape: SizePattern,
}

#[derive(Clone, Debug)]
enum SizePattern {
    Fixed(u32),
    /// `length` sizes in turn, each `every` times.
    Round {
        sizes: Round,
        length: Divisor,
        every: Divisor,
    },
    /// Frames 2k and 2k+1 add up to `min + max`.
    Pairs {
        min: u32,
        max: u32,
        seed: u64,
    },
    Replayed(Arc<ReplayFile>),
}

#[derive(Clone, Debug)]
enum Round {
    Ramp {
        start: i64,
        step: i64,
    },
    /// Running totals, from 0.
    Table(Arc<[u64]>),
}

impl Round {
    #[inline]
    fn before(&self, position: u64) -> u64 {
        match self {
            Self::Ramp { start, step } => {
                let position = position as i64;
                (position * start + step * position * (position - 1) / 2) as u64
            }
            Self::Table(totals) => totals[position as usize],
        }
    }

    #[inline]
    fn at(&self, position: u64) -> u64 {
        self.before(position + 1) - self.before(position)
    }
}

impl Sizes {
    /// The generator's values must be valid sizes.
    pub fn new(generator: Generator) -> Self {
        let round = |sizes, length, every| SizePattern::Round {
            sizes,
            length: Divisor::new(length),
            every: Divisor::new(every),
        };
        let table = |sizes: &[u128], every| {
            let totals = sizes.iter().scan(0, |total, &size| {
                *total += size as u64;
                Some(*total)
            });
            let totals = std::iter::once(0).chain(totals).collect();
            round(Round::Table(totals), sizes.len() as u64, every)
        };
        let shape = match (generator.constant(), &generator) {
            (None, &Generator::Counter { start, step, count, every, down }) => {
                let step = if down { -(step as i64) } else { step as i64 };
                round(Round::Ramp { start: start as i64, step }, count, every)
            }
            (None, Generator::Cycle { values, every }) => table(values, *every),
            (None, Generator::Mix { values, weights }) => table(&Generator::mix_round(values, weights), 1),
            (None, &Generator::Random { min, max, seed }) => {
                SizePattern::Pairs { min: min as u32, max: max as u32, seed: scramble(seed.unwrap_or(0)) }
            }
            (size, _) => SizePattern::Fixed(size.unwrap_or(0) as u32),
        };
        Self { generator, shape }
    }

    pub(super) fn replayed(file: Arc<ReplayFile>) -> Self {
        let values = vec![file.stats.least_size.into(), file.stats.most_size.into()];
        Self { generator: Generator::Cycle { values, every: 1 }, shape: SizePattern::Replayed(file) }
    }

    /// As the spec gave it. For a replay, only its bounds hold.
    pub fn generator(&self) -> &Generator {
        &self.generator
    }

    #[inline]
    pub fn fixed(&self) -> Option<u32> {
        match self.shape {
            SizePattern::Fixed(size) => Some(size),
            _ => None,
        }
    }

    pub fn min(&self) -> u32 {
        self.generator.bounds().map_or(0, |(min, _)| min as u32)
    }

    pub fn max(&self) -> u32 {
        self.generator.bounds().map_or(0, |(_, max)| max as u32)
    }

    /// After how many frames the running total is again a multiple of the mean.
    pub fn round(&self) -> u64 {
        match &self.shape {
            SizePattern::Fixed(_) => 1,
            SizePattern::Round { length, every, .. } => length.get().saturating_mul(every.get()),
            SizePattern::Pairs { .. } => 2,
            SizePattern::Replayed(file) => file.stats.frames,
        }
    }

    /// Over a full round.
    pub fn mean(&self) -> Exact {
        match &self.shape {
            SizePattern::Fixed(size) => (*size).into(),
            SizePattern::Round { sizes, length, .. } => Exact::from(sizes.before(length.get())) / length.get().into(),
            SizePattern::Pairs { min, max, .. } => Exact::from(min + max) / Exact::from(2),
            SizePattern::Replayed(file) => Exact::from(file.stats.bytes) / file.stats.frames.into(),
        }
    }

    #[inline]
    pub fn at(&self, index: u64) -> u32 {
        match &self.shape {
            SizePattern::Fixed(size) => *size,
            SizePattern::Round { sizes, length, every } => sizes.at(length.remainder(every.quotient(index))) as u32,
            SizePattern::Pairs { min, max, seed } => {
                let draw = crate::values::draw(*seed, index / 2);
                let above = ((u128::from(draw) * u128::from(max - min + 1)) >> 64) as u32;
                if index.is_multiple_of(2) { min + above } else { max - above }
            }
            SizePattern::Replayed(file) => file.size(index),
        }
    }

    /// The bytes of the first `count` frames. `count` is at most 2^49.
    pub fn total(&self, count: u64) -> u64 {
        match &self.shape {
            SizePattern::Fixed(size) => count * u64::from(*size),
            SizePattern::Round { sizes, length, every } => {
                let [length, every] = [length.get(), every.get()];
                let (steps, position) = (count / every, count / every % length);
                (steps / length * sizes.before(length) + sizes.before(position)) * every
                    + sizes.at(position) * (count % every)
            }
            SizePattern::Pairs { min, max, .. } => {
                count / 2 * u64::from(min + max) + if count.is_multiple_of(2) { 0 } else { self.at(count - 1).into() }
            }
            SizePattern::Replayed(file) => file.total_size(count),
        }
    }
}
