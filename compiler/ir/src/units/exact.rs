//! Rational numbers.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};
use std::{fmt, str::FromStr};

use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::{BigRational, Ratio};
use num_traits::{CheckedAdd, CheckedDiv, CheckedMul, Signed, ToPrimitive};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A ratio of two 128-bit integers.
///
/// The `checked_` operations are exact or `None`; a spec's arithmetic uses them. The operators never fail: a result
/// that does not fit keeps its leading 120 bits, and division by zero gives the largest number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(description = "A whole number or a fraction, in bytes, seconds or per second; 1 is 100%")]
#[schemars(extend("pattern" = "^-?[0-9]+(/[1-9][0-9]*)?$"))]
pub struct Exact(Ratio<i128>);

impl Exact {
    pub const ZERO: Self = Self::whole(0);
    pub const ONE: Self = Self::whole(1);
    const HUGE: Self = Self::whole(1 << 120);

    pub const fn whole(value: i128) -> Self {
        // The most negative integer has no negation.
        Self(Ratio::new_raw(if value == i128::MIN { value + 1 } else { value }, 1))
    }

    pub fn ratio(numerator: i128, denominator: i128) -> Self {
        Self::whole(numerator) / Self::whole(denominator)
    }

    /// Reads `12`, `1_000` or `1.5`. `None` if it is not such a number or does not fit.
    pub fn from_decimal(text: &str) -> Option<Self> {
        let text = text.replace('_', "");
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        Some(Self::ratio(digits, 10i128.checked_pow(fraction.len().try_into().ok()?)?))
    }

    pub fn numerator(self) -> i128 {
        *self.0.numer()
    }

    pub fn denominator(self) -> i128 {
        *self.0.denom()
    }

    /// The value, if it is whole and fits `T`.
    pub fn to_whole<T: TryFrom<i128>>(self) -> Option<T> {
        self.0.is_integer().then(|| self.numerator().try_into().ok())?
    }

    pub fn to_f64(self) -> f64 {
        self.0.to_f64().unwrap_or(f64::NAN)
    }

    /// Rounded down, and held within the range of `u64`.
    pub fn floor_u64(self) -> u64 {
        self.floor().numerator().clamp(0, u64::MAX.into()) as u64
    }

    pub fn is_zero(self) -> bool {
        self.numerator() == 0
    }

    pub fn is_positive(self) -> bool {
        self.numerator() > 0
    }

    pub fn is_negative(self) -> bool {
        self.numerator() < 0
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    pub fn floor(self) -> Self {
        Self::whole(Integer::div_floor(self.0.numer(), self.0.denom()))
    }

    pub fn ceil(self) -> Self {
        -(-self).floor()
    }

    /// Halves round away from zero.
    pub fn round(self) -> Self {
        let (whole, rest) = self.numerator().div_rem(&self.denominator());
        Self::whole(whole + if rest.abs() >= self.denominator() - rest.abs() { rest.signum() } else { 0 })
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.exactly(other, i128::checked_add, CheckedAdd::checked_add)
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        self.exactly(other, i128::checked_mul, CheckedMul::checked_mul)
    }

    pub fn checked_div(self, other: Self) -> Option<Self> {
        CheckedDiv::checked_div(&self.0, &other.0).filter(|ratio| *ratio.numer() != i128::MIN).map(Self)
    }

    fn exactly(
        self,
        other: Self,
        on_integers: impl Fn(i128, i128) -> Option<i128>,
        on_ratios: impl Fn(&Ratio<i128>, &Ratio<i128>) -> Option<Ratio<i128>>,
    ) -> Option<Self> {
        let result = if self.0.is_integer() && other.0.is_integer() {
            Ratio::new_raw(on_integers(self.numerator(), other.numerator())?, 1)
        } else {
            on_ratios(&self.0, &other.0)?
        };
        (*result.numer() != i128::MIN).then_some(Self(result))
    }

    /// The value with 64 bits after the point, rounded up, and held within `0..2^63`.
    pub(crate) fn to_fixed_point(self) -> u128 {
        let scaled = (self.max(Self::ZERO).big() * BigInt::from(1u128 << 64)).ceil().to_integer();
        scaled.to_u128().unwrap_or(u128::MAX).min(u128::MAX >> 1)
    }

    fn big(self) -> BigRational {
        BigRational::new_raw(self.numerator().into(), self.denominator().into())
    }

    fn nearest(value: &BigRational) -> Self {
        let excess = value.numer().bits().max(value.denom().bits()).saturating_sub(120);
        let leading = |part: &BigInt| (part >> excess).to_i128().unwrap_or(0);
        Self::ratio(leading(value.numer()), leading(value.denom()))
    }
}

impl Add for Exact {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.checked_add(other).unwrap_or_else(|| Self::nearest(&(self.big() + other.big())))
    }
}

impl AddAssign for Exact {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Exact {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

impl Mul for Exact {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.checked_mul(other).unwrap_or_else(|| Self::nearest(&(self.big() * other.big())))
    }
}

#[allow(clippy::suspicious_arithmetic_impl)]
impl Div for Exact {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        if other.is_zero() {
            return Self::HUGE * Self::whole(self.numerator().signum());
        }
        self.checked_div(other).unwrap_or_else(|| Self::nearest(&(self.big() / other.big())))
    }
}

impl Neg for Exact {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Sum for Exact {
    fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
        values.fold(Self::ZERO, Add::add)
    }
}

macro_rules! from_integer {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Exact {
            fn from(value: $integer) -> Self {
                Self::whole(value as i128)
            }
        }
    )*};
}
from_integer!(u8, u16, u32, u64, usize, i32, i64);

/// The stored form: `3` or `3/4`.
impl fmt::Display for Exact {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl FromStr for Exact {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
        match (numerator.parse(), denominator.parse()) {
            (Ok(numerator), Ok(denominator @ 1..)) => Ok(Self::ratio(numerator, denominator)),
            _ => Err(format!("`{text}` is not a whole number or a fraction such as 3/4")),
        }
    }
}

impl TryFrom<String> for Exact {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Exact> for String {
    fn from(value: Exact) -> Self {
        value.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact() {
        let tenth = Exact::from_decimal("0.1").unwrap();
        assert_eq!(tenth + tenth + tenth, Exact::from_decimal("0.3").unwrap());
    }

    #[test]
    fn overflow_is_reported_or_rounded_but_never_wraps() {
        let (a, b) = (Exact::ratio(1 << 100, (1 << 100) + 1), Exact::ratio(1 << 99, (1 << 99) + 1));
        assert_eq!(a.checked_add(b), None);
        assert!((a + b - Exact::from(2)).abs() < Exact::ratio(1, 1 << 90));
        assert!(Exact::whole(i128::MAX) * Exact::whole(i128::MAX) > Exact::whole(1 << 100));
    }

    #[test]
    fn rounding_of_negative_numbers() {
        let value = Exact::ratio(-5, 2);
        assert_eq!([value.floor(), value.ceil(), value.round()], [-3, -2, -3].map(Exact::from));
    }
}
