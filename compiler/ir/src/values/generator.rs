//! A generator, prepared so that any index is quick to evaluate.

use super::divisor::Divisor;
use crate::program::{Generator, scramble};

/// Draw number `index` of the sequence `seed` (SplitMix64).
#[inline]
pub(crate) fn draw(seed: u64, index: u64) -> u64 {
    scramble(seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// The same draw, scaled to lie between 0 and `most`.
#[inline]
pub(super) fn draw_up_to(seed: u64, index: u64, most: u32) -> u32 {
    ((u128::from(draw(seed, index)) * u128::from(u64::from(most) + 1)) >> 64) as u32
}

#[derive(Clone, Debug)]
pub struct Values(pub(super) Kind);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Constant(u128),
    Sequence {
        start: u32,
        step: u32,
    },
    /// `step` is negative in two's complement when the counter goes down.
    Counter {
        start: u128,
        step: u128,
        wheel: Wheel,
    },
    Table {
        values: Box<[u128]>,
        wheel: Wheel,
    },
    Random {
        min: u128,
        span: u128,
        seed: u64,
    },
    Masked {
        base: u128,
        mask: u128,
        source: Box<Values>,
    },
}

/// `(n / every) mod count`
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Wheel {
    pub(super) every: Divisor,
    pub(super) count: Divisor,
}

impl Wheel {
    pub(crate) fn new(count: u64, every: u64) -> Self {
        Self { every: Divisor::new(every), count: Divisor::new(count) }
    }

    #[inline]
    pub(crate) fn position(&self, index: u64) -> u64 {
        self.count.remainder(self.every.quotient(index))
    }

    /// The position at `index`, whether it goes up by one with each index, and for how many indices that holds.
    #[inline]
    pub(crate) fn stretch(&self, index: u64) -> (u64, bool, u64) {
        let position = self.position(index);
        match self.every.get() {
            1 => (position, true, self.count.get() - position),
            every => (position, false, every - self.every.remainder(index)),
        }
    }
}

impl Values {
    /// The generator must have passed the program's checks.
    pub fn new(generator: &Generator) -> Self {
        let table = |values: Vec<u128>, every| Kind::Table {
            wheel: Wheel::new(values.len() as u64, every),
            values: values.into(),
        };
        Self(match generator {
            Generator::Constant(value) => Kind::Constant(*value),
            &Generator::Sequence { start, step, .. } => Kind::Sequence { start, step },
            Generator::BadChecksum => Kind::Constant(0),
            &Generator::Counter { start, step, count, every, down } => Kind::Counter {
                start,
                step: if down { step.wrapping_neg() } else { step },
                wheel: Wheel::new(count, every),
            },
            Generator::Cycle { values, every } => table(values.clone(), *every),
            Generator::Mix { values, weights } => table(Generator::mix_round(values, weights), 1),
            &Generator::Random { min, max, seed } => {
                Kind::Random { min, span: max - min, seed: scramble(seed.unwrap_or(0)) }
            }
            Generator::Masked { base, mask, source } => {
                Kind::Masked { base: *base, mask: *mask, source: Box::new(Self::new(source)) }
            }
        })
    }

    /// The value in frame `index`. Periodic generators read `shuffled`, which is `index` in a sequential stream.
    #[inline]
    pub fn at(&self, index: u64, shuffled: u64) -> u128 {
        match &self.0 {
            Kind::Constant(value) => *value,
            Kind::Sequence { start, step } => start.wrapping_add(step.wrapping_mul(index as u32)).into(),
            Kind::Counter { start, step, wheel } => {
                start.wrapping_add(step.wrapping_mul(wheel.position(shuffled).into()))
            }
            Kind::Table { values, wheel } => values[wheel.position(shuffled) as usize],
            Kind::Random { min, span, seed } => {
                min + if *span <= u32::MAX.into() {
                    draw_up_to(*seed, index, *span as u32).into()
                } else {
                    let wide = u128::from(draw(*seed, index)) << 64 | u128::from(draw(!*seed, index));
                    span.checked_add(1).map_or(wide, |count| wide % count)
                }
            }
            Kind::Masked { base, mask, source } => base | source.at(index, shuffled) & mask,
        }
    }

    /// The low 32 bits of a counter's start and step, and its wheel. A sequence number has no wheel, and wraps.
    pub(crate) fn as_counter(&self) -> Option<(u32, u32, Option<Wheel>)> {
        match self.0 {
            Kind::Counter { start, step, wheel } => Some((start as u32, step as u32, Some(wheel))),
            Kind::Sequence { start, step } => Some((start, step, None)),
            _ => None,
        }
    }
}
