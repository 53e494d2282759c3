//! Numbers with units, and the arithmetic that units allow.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::FRAME_OVERHEAD;

use super::{Exact, Nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Number,
    /// 1 is 100%.
    Ratio,
    /// Bytes.
    Size,
    /// Seconds.
    Time,
    /// Bits a second, counting preamble and gap.
    BitRate,
    /// Bits a second, counting frame bytes only.
    L2BitRate,
    /// A number over a time, which serves as either of the next two.
    Rate,
    FrameRate,
    ConnectionRate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Quantity {
    pub value: Exact,
    pub unit: Unit,
}

const OVERFLOW: &str = "the result is too large or too fine to hold exactly";

impl Unit {
    /// For messages: "a time".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::Ratio => "a ratio",
            Self::Size => "a size",
            Self::Time => "a time",
            Self::BitRate => "a bit rate",
            Self::L2BitRate => "a layer-2 bit rate",
            Self::Rate => "a rate",
            Self::FrameRate => "a frame rate",
            Self::ConnectionRate => "a connection rate",
        }
    }

    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Number | Self::Ratio)
    }

    pub fn is_per_second(self) -> bool {
        matches!(self, Self::Rate | Self::FrameRate | Self::ConnectionRate)
    }

    pub fn is_bit_rate(self) -> bool {
        matches!(self, Self::BitRate | Self::L2BitRate)
    }

    /// The unit of a sum of the two, if they can be added.
    pub fn unify(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            _ if self.is_scalar() && other.is_scalar() => Some(Self::Ratio),
            (Self::Rate, rate) | (rate, Self::Rate) if rate.is_per_second() => Some(rate),
            _ => None,
        }
    }

    /// The unit of a product, and the factor between bits and bytes that it needs.
    fn times(self, other: Self) -> Option<(Self, Exact)> {
        let ordered = |a: Self, b: Self| match (a, b) {
            (Self::Number, unit) => Some((unit, Exact::ONE)),
            (Self::Ratio, unit) if unit != Self::Number => Some((unit, Exact::ONE)),
            (Self::Time, rate) if rate.is_per_second() => Some((Self::Number, Exact::ONE)),
            (Self::Time, rate) if rate.is_bit_rate() => Some((Self::Size, Exact::ratio(1, 8))),
            // A size leaves out preamble and gap.
            (Self::Size, rate) if rate.is_per_second() => Some((Self::L2BitRate, Exact::from(8))),
            _ => None,
        };
        ordered(self, other).or_else(|| ordered(other, self))
    }

    fn over(self, other: Self) -> Option<(Self, Exact)> {
        let (bits, bytes) = (Exact::from(8), Exact::ratio(1, 8));
        Some(match (self, other) {
            (Self::Ratio, Self::Ratio) => (Self::Number, Exact::ONE),
            (unit, scalar) if scalar.is_scalar() => (unit, Exact::ONE),
            _ if self.unify(other).is_some() || self.is_bit_rate() && other.is_bit_rate() => (Self::Number, Exact::ONE),
            (scalar, Self::Time) if scalar.is_scalar() => (Self::Rate, Exact::ONE),
            (scalar, rate) if scalar.is_scalar() && rate.is_per_second() => (Self::Time, Exact::ONE),
            (Self::Size, Self::Time) => (Self::BitRate, bits),
            (Self::Size, rate) if rate.is_bit_rate() => (Self::Time, bits),
            (rate, Self::Size) if rate.is_bit_rate() => (Self::Rate, bytes),
            (rate, frames) if rate.is_bit_rate() && frames.is_per_second() => (Self::Size, bytes),
            _ => return None,
        })
    }
}

impl Quantity {
    pub fn new(value: impl Into<Exact>, unit: Unit) -> Self {
        Self { value: value.into(), unit }
    }

    pub fn number(value: impl Into<Exact>) -> Self {
        Self::new(value, Unit::Number)
    }

    /// The unit that both share. A bare 0 is zero of anything.
    pub(crate) fn shared_unit(self, other: Self, verb: &str) -> Result<Unit, String> {
        let bare_zero = Self::number(0);
        let unit = match (self == bare_zero, other == bare_zero) {
            (true, _) => Some(other.unit),
            (_, true) => Some(self.unit),
            _ => self.unit.unify(other.unit),
        };
        unit.ok_or_else(|| format!("cannot {verb} {} and {}", self.unit.describe(), other.unit.describe()))
    }

    pub(crate) fn try_add(self, other: Self) -> Result<Self, String> {
        let unit = self.shared_unit(other, "add")?;
        Ok(Self::new(self.value.checked_add(other.value).ok_or(OVERFLOW)?, unit))
    }

    pub(crate) fn try_sub(self, other: Self) -> Result<Self, String> {
        let unit = self.shared_unit(other, "subtract")?;
        Ok(Self::new(self.value.checked_sub(other.value).ok_or(OVERFLOW)?, unit))
    }

    pub fn try_mul(self, other: Self) -> Result<Self, String> {
        let refusal = || format!("cannot multiply {} by {}", self.unit.describe(), other.unit.describe());
        let (unit, factor) = self.unit.times(other.unit).ok_or_else(refusal)?;
        let value = self.value.checked_mul(other.value).and_then(|value| value.checked_mul(factor));
        Ok(Self::new(value.ok_or(OVERFLOW)?, unit))
    }

    pub(crate) fn try_div(self, other: Self) -> Result<Self, String> {
        let refusal = || format!("cannot divide {} by {}", self.unit.describe(), other.unit.describe());
        let (unit, factor) = self.unit.over(other.unit).ok_or_else(refusal)?;
        if other.value.is_zero() {
            return Err("division by zero".to_owned());
        }
        let value = self.value.checked_div(other.value).and_then(|value| value.checked_mul(factor));
        Ok(Self::new(value.ok_or(OVERFLOW)?, unit))
    }

    /// Bit rates of either layer compare by their figures, so that `rx.l2_bps >= 1Gbps` can be written.
    pub(crate) fn try_cmp(self, other: Self) -> Result<Ordering, String> {
        if !(self.unit.is_bit_rate() && other.unit.is_bit_rate()) {
            self.shared_unit(other, "compare")?;
        }
        Ok(self.value.cmp(&other.value))
    }

    /// Applies `floor`, `ceil` or `round`: times to a nanosecond, ratios to one percent, the rest to one of their unit.
    pub(crate) fn to_grain(self, rounding: fn(Exact) -> Exact) -> Self {
        let grains = match self.unit {
            Unit::Time => Nanos::PER_SECOND,
            Unit::Ratio => Exact::from(100),
            _ => Exact::ONE,
        };
        Self::new(rounding(self.value * grains) / grains, self.unit)
    }

    /// In the base units of JSON results: bytes, nanoseconds, per second, ratios as 0 to 1.
    pub fn in_base_units(self) -> Exact {
        if self.unit == Unit::Time { self.value * Nanos::PER_SECOND } else { self.value }
    }
}

macro_rules! measure {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(pub Exact);

        impl $name {
            pub const ZERO: Self = Self(Exact::ZERO);
        }

        impl From<$name> for Quantity {
            fn from(measure: $name) -> Self {
                Self::new(measure.0, Unit::$name)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                Quantity::from(*self).fmt(out)
            }
        }

        impl Add for $name {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $name {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Mul<Exact> for $name {
            type Output = Self;

            fn mul(self, factor: Exact) -> Self {
                Self(self.0 * factor)
            }
        }

        impl std::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(measures: I) -> Self {
                Self(measures.map(|measure| measure.0).sum())
            }
        }
    };
}

measure!(
    /// Seconds.
    Time
);
measure!(
    /// Bits a second.
    BitRate
);
measure!(
    /// Frames a second.
    FrameRate
);

impl Time {
    pub fn millis(count: u64) -> Self {
        Self(Exact::ratio(count.into(), 1000))
    }
}

impl BitRate {
    pub fn byte_time(self) -> Time {
        Time(Exact::from(8) / self.0)
    }

    /// How long a frame of `size` bytes occupies a link of this speed.
    pub fn wire_time(self, size: impl Into<Exact>) -> Time {
        Time((size.into() + Exact::from(FRAME_OVERHEAD)) * Exact::from(8) / self.0)
    }

    /// How many frames of `size` bytes fill a link of this speed.
    pub fn line_rate(self, size: impl Into<Exact>) -> FrameRate {
        FrameRate(Exact::ONE / self.wire_time(size).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn q(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn the_published_frame_rates_at_a_gigabit() {
        let speed = BitRate(q("1Gbps").value);
        let rates = [64, 68, 72, 76, 1518].map(|size| speed.line_rate(size).0.floor_u64());
        assert_eq!(rates, [1_488_095, 1_420_454, 1_358_695, 1_302_083, 81_274]);
    }

    #[test]
    fn units_combine_as_physics_says() {
        assert_eq!(q("1Gbps").try_mul(q("1ms")), Ok(q("125kB")));
        assert_eq!(q("125B").try_div(q("1Gbps")), Ok(q("1us")));
        assert_eq!(q("1Mpps").try_mul(q("64B")), Ok(Quantity::new(512_000_000, Unit::L2BitRate)));
        assert_eq!(q("3").try_mul(q("10%")), Ok(q("30%")));
        assert_eq!(q("15M").try_div(q("5s")).unwrap().try_cmp(q("3Mcps")), Ok(Ordering::Equal));
        assert_eq!(q("1s").try_add(q("64B")), Err("cannot add a time and a size".to_owned()));
        assert!(q("1pps").try_cmp(q("1cps")).is_err());
    }
}
