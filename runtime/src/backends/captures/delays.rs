//! Compares the times at which frames arrived with the times at which they left.

use super::frame::Frame;

/// This is added to the changes in delay of a stream whose latency is not known, to keep them above 0.
const BIAS: i64 = 1 << 40;

/// The differences between two series of times, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets {
    pub first: i64,
    pub last: i64,
    pub least: i64,
}

impl Offsets {
    /// Adds one difference to a series, which may be empty, and returns the series so far.
    #[inline]
    pub fn add(series: &mut Option<Self>, offset: i64) -> Self {
        let series = series.get_or_insert(Self { first: offset, last: offset, least: offset });
        series.last = offset;
        series.least = series.least.min(offset);
        *series
    }

    /// By how much one series of times took longer than the other, from its first to its last.
    pub fn stretch(self) -> u64 {
        self.last.abs_diff(self.first)
    }
}

/// The timing of one stream's frames at one port.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DelayStats {
    /// From each departure to its arrival, each by its own clock.
    pub offsets: Option<Offsets>,
    /// The first offset could be a latency, so both times are taken to come from one clock.
    pub clocks_agree: bool,
    pub lacks_timestamps: bool,
    /// Some frame arrived whose departure was not known.
    pub lacks_send_time: bool,
    /// The most by which a timestamp may be wrong.
    pub time_error: u64,
    /// The longest time between two arrivals.
    pub longest_gap: u64,
    last_arrival: Option<i64>,
}

/// How long one frame took, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delay {
    /// Added to the send time, this gives the time of arrival on the trial's clock.
    pub since_sent: i64,
    /// The latency for the analyser to record.
    pub latency: u64,
}

impl DelayStats {
    /// Adds a frame that left at `sent_at`. `is_latency` says whether the first frame's offset could be a latency.
    ///
    /// Where the clocks agree, the delay is the offset. Where they do not, it is the offset beyond the first frame's.
    /// For example, offsets of 1h + 7us, 1h + 9us and 1h + 6us give delays of 0, 2us and -1us. The latencies are then
    /// these delays plus [`BIAS`]: they mean nothing themselves, but their differences are the true jitter.
    #[inline]
    pub fn add(&mut self, frame: &Frame, sent_at: Option<i64>, is_latency: impl FnOnce(i64) -> bool) -> Delay {
        self.lacks_timestamps |= !frame.has_timestamp;
        self.lacks_send_time |= sent_at.is_none();
        let Some(sent_at) = sent_at else { return Delay::default() };
        if !frame.has_timestamp {
            return Delay::default();
        }

        let offset = frame.time - sent_at;
        if self.offsets.is_none() {
            self.clocks_agree = is_latency(offset);
        }
        let offsets = Offsets::add(&mut self.offsets, offset);
        let previous_arrival = self.last_arrival.replace(frame.time).unwrap_or(frame.time);
        self.longest_gap = self.longest_gap.max(frame.time.abs_diff(previous_arrival));
        self.time_error = self.time_error.max(frame.time_error);

        if self.clocks_agree {
            return Delay { since_sent: offset, latency: offset.max(0) as u64 };
        }
        let beyond_first = offset.saturating_sub(offsets.first);
        Delay { since_sent: beyond_first, latency: beyond_first.saturating_add(BIAS).max(0) as u64 }
    }
}
