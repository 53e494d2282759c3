//! Restores the high bits of a frame's index and send time, for which its signature has no room.

use trafspec_ir::trial::Stream;
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::TIME_BITS;

use super::{Path, Tracker};
use crate::analyser::{Identity, SendTime};

/// A signature's time wraps after this many nanoseconds, which is about 69s.
pub(super) const TIME_WRAP: u64 = 1 << TIME_BITS;
/// Two conversions between clocks may disagree by this many nanoseconds.
pub(super) const CLOCK_NOISE: u64 = 100_000;
const INDEX_WRAP: u64 = 1 << 32;

/// The pace of a stream of more than 2^32 frames.
#[derive(Clone, Copy)]
pub(super) struct LongStream {
    start_nanos: f64,
    frames_per_nano: f64,
}

impl LongStream {
    pub fn of(stream: &Stream) -> Option<Self> {
        if stream.count <= INDEX_WRAP {
            return None;
        }
        Some(Self { start_nanos: stream.start.nanos().0 as f64, frames_per_nano: stream.frame_rate().0.to_f64() / 1e9 })
    }

    /// Returns the index with these low bits that is nearest to the frame that was due at `time`.
    ///
    /// For example, if frame 2^32 + 10 is due, the low bits 7 stand for frame 2^32 + 7 and not for frame 7.
    #[inline]
    fn whole_index(self, low: u32, time: Nanos, count: u64) -> u64 {
        let due = ((time.0 as f64 - self.start_nanos) * self.frames_per_nano) as u64;
        // The answer lies within half a wrap of `due`, so this keeps it inside the stream.
        let due = due.clamp(INDEX_WRAP / 2, count - INDEX_WRAP / 2);
        let distance = low.wrapping_sub(due as u32) as i32;
        due.saturating_add_signed(distance.into())
    }
}

impl Tracker<'_> {
    /// Returns the whole index behind a signature's 32 bits, or `None` if the stream signs no such frame.
    #[inline]
    pub fn index_of(&self, low: u32, time: Nanos) -> Option<u64> {
        let index = match self.long {
            Some(long) => long.whole_index(low, time, self.stream.count),
            None => low.into(),
        };
        (self.stream.signed && index < self.stream.count).then_some(index)
    }

    /// Returns the latency of a frame that arrives `now`, in nanoseconds. It is negative if the clocks disagree.
    #[inline]
    pub(super) fn latency(&self, path: &Path, now: u64, identity: Identity) -> i64 {
        let sent_at = match identity.left {
            SendTime::Logged(Nanos(sent_at)) => sent_at,
            SendTime::Signed(low) => self.whole_send_time(path, now, identity.index, low),
        };
        now.wrapping_sub(sent_at) as i64
    }

    /// Returns the first time with these low bits that is not before the earliest at which the frame can have left.
    ///
    /// For example, a frame arrives at 100s and its signature says 31.2s, so it left at 31.2s or at 99.9s. If the frame
    /// before it left at 99.8s, then it left at 99.9s. If nothing so recent is known, the plan decides: a frame that
    /// was due at 31.2s took 68.8s.
    #[inline]
    fn whole_send_time(&self, path: &Path, now: u64, index: u64, low: u64) -> u64 {
        // A frame that is in order left after the last one that was received.
        let known_to_be_after = match path.last_latency {
            Some(last_latency) if index >= path.next_expected => path.last_arrival.saturating_sub(last_latency),
            _ => 0,
        };
        let earliest = if now.saturating_sub(known_to_be_after) < TIME_WRAP / 2 {
            now.wrapping_sub(TIME_WRAP / 2)
        } else {
            // The plan takes exact arithmetic, which is too slow for every frame.
            self.stream.due(index).nanos().0.wrapping_sub(CLOCK_NOISE)
        };
        earliest.wrapping_add(low.wrapping_sub(earliest) % TIME_WRAP)
    }
}
