//! A trial's clock, and its relation to the time of day in which the kernel stamps arrivals.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use trafspec_ir::units::Nanos;

/// The two clocks are slewed together, so they part only when someone sets the time of day.
const LARGEST_STEP: u64 = 20_000;

#[derive(Clone, Copy)]
pub(super) struct Clock {
    zero: Instant,
    /// The time of day at `zero`, in nanoseconds.
    zero_of_day: u64,
}

/// Both clocks at one moment: the tightest of several readings, since any one may be interrupted.
fn both() -> (Instant, u64) {
    let read = |_| {
        let (before, of_day) = (Instant::now(), SystemTime::now());
        (before.elapsed(), before, of_day)
    };
    let (width, before, of_day) = (0..8).map(read).fold(read(0), Ord::min);
    (before + width / 2, of_day.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64)
}

impl Clock {
    pub fn starting_now() -> Self {
        let (zero, zero_of_day) = both();
        Self { zero, zero_of_day }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        nanos(self.zero.elapsed())
    }

    #[inline]
    pub fn of_stamp(&self, time_of_day: u64) -> Nanos {
        Nanos(time_of_day.saturating_sub(self.zero_of_day))
    }

    /// Whether the time of day has been set since the start, which falsifies the kernel's timestamps.
    pub fn was_stepped(&self) -> bool {
        let (now, of_day) = both();
        (self.zero_of_day + nanos(now - self.zero).0).abs_diff(of_day) > LARGEST_STEP
    }
}

#[inline]
fn nanos(duration: Duration) -> Nanos {
    Nanos(duration.as_secs() * 1_000_000_000 + u64::from(duration.subsec_nanos()))
}
