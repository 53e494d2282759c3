//! Whole-number times for the hot loops. Both count from the start of a trial.

use std::time::Duration;

use super::{Exact, Time};

/// Fine enough for one byte at 8Tbps, and long enough for 200 days.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Picos(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

/// Picoseconds with 64 bits after the point, for sums of many short times.
pub type FinePicos = u128;

impl Picos {
    #[inline]
    pub fn fine(self) -> FinePicos {
        FinePicos::from(self.0) << 64
    }

    /// Rounded down.
    #[inline]
    pub fn from_fine(time: FinePicos) -> Self {
        Self((time >> 64) as u64)
    }

    pub const NEVER: Self = Self(u64::MAX);
    /// The latest time that is not never.
    pub(crate) const LAST: Self = Self(u64::MAX - 1);
    pub(crate) const PER_SECOND: Exact = Exact::whole(1_000_000_000_000);

    #[inline]
    pub fn nanos(self) -> Nanos {
        Nanos(self.0 / 1000)
    }

    pub fn time(self) -> Time {
        Time(Exact::from(self.0) / Self::PER_SECOND)
    }
}

impl Nanos {
    pub(crate) const PER_SECOND: Exact = Exact::whole(1_000_000_000);

    #[inline]
    pub fn picos(self) -> Picos {
        Picos(self.0.saturating_mul(1000))
    }

    pub fn time(self) -> Time {
        Time(Exact::from(self.0) / Self::PER_SECOND)
    }
}

impl Time {
    /// Rounded up.
    pub fn fine(self) -> FinePicos {
        (self.0 * Picos::PER_SECOND).to_fixed_point()
    }

    /// Rounded down.
    pub fn picos(self) -> Picos {
        Picos((self.0 * Picos::PER_SECOND).floor_u64())
    }

    /// Rounded down.
    pub fn nanos(self) -> Nanos {
        Nanos((self.0 * Nanos::PER_SECOND).floor_u64())
    }

    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.nanos().0)
    }
}
