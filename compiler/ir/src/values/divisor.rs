//! Division by a number that is known beforehand, as one multiplication.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Divisor {
    value: u64,
    reciprocal: u64,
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
}
