//! The planned time between two frames, without the exact arithmetic that is too slow for every frame.

use crate::trial::Stream;
use crate::units::Nanos;

pub struct PlanClock<'a> {
    stream: &'a Stream,
    nanos_per_frame: f64,
    nanos_per_byte: f64,
}

impl<'a> PlanClock<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        let (frame, byte) = stream.pace.slot();
        Self { stream, nanos_per_frame: frame.0.to_f64() * 1e9, nanos_per_byte: byte.0.to_f64() * 1e9 }
    }

    /// Returns the time from when frame `earlier` is due until frame `later` is, to the nearest nanosecond.
    #[inline]
    pub fn between(&self, earlier: u64, later: u64) -> Nanos {
        let stream = self.stream;
        if stream.replay.is_some() || stream.burst_pace.is_some() {
            return Nanos(stream.due(later).nanos().0.saturating_sub(stream.due(earlier).nanos().0));
        }
        let first_of_burst = |index: u64| if stream.burst == 1 { index } else { index - index % stream.burst };
        let earlier = first_of_burst(earlier);
        let later = first_of_burst(later);
        let bytes = stream.sizes.total(later) - stream.sizes.total(earlier);
        self.slots(later - earlier, bytes)
    }

    /// Returns the longest that can pass between two successive frames of a stream that is no replay.
    pub(super) fn longest_step(&self) -> Nanos {
        let burst = self.stream.burst;
        self.slots(burst, burst.saturating_mul(self.stream.sizes.max().into()))
    }

    #[inline]
    fn slots(&self, frames: u64, bytes: u64) -> Nanos {
        Nanos((frames as f64 * self.nanos_per_frame + bytes as f64 * self.nanos_per_byte + 0.5) as u64)
    }
}
