//! Division by a number that is known beforehand, as one multiplication.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Divisor {
    value: u64,
    reciprocal: u64,
}

/// Divides numbers under 2^31 with a 32-bit multiplication, which vector instructions have.
#[derive(Clone, Copy)]
pub(super) struct NarrowDivisor {
    value: u32,
    multiplier: u32,
    shift: u32,
}

impl NarrowDivisor {
    /// The largest divisor. It leaves room to add a remainder and a small number.
    pub const MOST: u64 = 1 << 30;

    #[inline(always)]
    pub fn quotient(self, of: u32) -> u32 {
        ((u64::from(of) * u64::from(self.multiplier)) >> 31) as u32 >> self.shift
    }

    #[inline(always)]
    pub fn remainder(self, of: u32) -> u32 {
        of - self.quotient(of) * self.value
    }
}

impl Divisor {
    /// `value` is at least 1.
    pub fn new(value: u64) -> Self {
        Self { value, reciprocal: u64::MAX / value }
    }

    #[inline]
    pub fn get(self) -> u64 {
        self.value
    }

    #[inline]
    pub fn quotient(self, of: u64) -> u64 {
        // The reciprocal is short by at most `value` parts in 2^64, which the extra 1 makes up for in this range.
        if of < self.reciprocal {
            ((u128::from(of + 1) * u128::from(self.reciprocal)) >> 64) as u64
        } else {
            self.divide(of)
        }
    }

    /// Returns `None` if it is above [`NarrowDivisor::MOST`].
    #[inline(always)]
    pub(super) fn narrow(self) -> Option<NarrowDivisor> {
        if self.value > NarrowDivisor::MOST {
            return None;
        }
        // The multiplier is 2^(31 + shift) / value, rounded up, which is exact for 31 bits (Granlund and Montgomery).
        let shift = self.value.next_power_of_two().ilog2();
        let multiplier = (self.reciprocal >> (33 - shift)) + 1;
        Some(NarrowDivisor { value: self.value as u32, multiplier: multiplier as u32, shift })
    }

    #[cold]
    fn divide(self, of: u64) -> u64 {
        of / self.value
    }

    #[inline]
    pub fn remainder(self, of: u64) -> u64 {
        of - self.quotient(of) * self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::scramble;

    #[test]
    fn agrees_with_division_at_every_edge() {
        for value in (1..3000).map(|n| if n < 70 { n } else { (scramble(n) >> (n % 64)).max(1) }) {
            let edge = u64::MAX / value;
            for near in [0, value, edge / value * value, edge, scramble(value) % edge / value * value, u64::MAX] {
                for of in near.saturating_sub(2)..=near.saturating_add(2) {
                    assert_eq!(Divisor::new(value).quotient(of), of / value, "{of} / {value}");
                }
            }
        }
    }

    #[test]
    fn the_narrow_form_agrees_with_division_at_every_edge() {
        let near_powers = (1..=30).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) / 2 + 1]);
        for value in (1..3000).map(|n| (scramble(n) >> (34 + n % 30)).max(1)).chain(near_powers) {
            let narrow = Divisor::new(value).narrow().unwrap();
            let last = (1 << 31) - 1;
            for near in [0, value, last / value * value, scramble(value) % last / value * value, last] {
                for of in near.saturating_sub(2)..=last.min(near + 2) {
                    assert_eq!(u64::from(narrow.quotient(of as u32)), of / value, "{of} / {value}");
                }
            }
        }
        assert!(Divisor::new(NarrowDivisor::MOST + 1).narrow().is_none());
    }
}
