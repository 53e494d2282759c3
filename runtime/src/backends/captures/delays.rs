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
    /// How many there are, and how many of them are exactly 0.
    pub count: u64,
    pub zeros: u64,
}

impl Offsets {
    /// Adds one difference to a series, which may be empty, and returns the series so far.
    #[inline]
    pub fn add(series: &mut Option<Self>, offset: i64) -> Self {
        let series = series.get_or_insert(Self { first: offset, last: offset, least: offset, count: 0, zeros: 0 });
        series.last = offset;
        series.least = series.least.min(offset);
        series.count += 1;
        series.zeros += u64::from(offset == 0);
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
    /// The greatest timestamp so far, and the greatest index.
    latest: Option<(i64, u64)>,
    /// How many frames stand in the file after one that has a later timestamp.
    pub written_out_of_turn: u64,
    /// One of those is in order by its place in the file, so its timestamp says that it overtook another frame.
    pub may_hide_reordering: bool,
    /// For each quarter of the stream, the least offset of its frames.
    least_by_quarter: [Option<i64>; 4],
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
    /// Notes where the frame that was added last stands in its stream, which has `count` frames.
    #[inline]
    pub fn note_place(&mut self, frame: &Frame, index: u64, count: u64) {
        let Some(offsets) = self.offsets else { return };
        if !frame.has_timestamp {
            return;
        }
        let (latest_time, highest_index) = self.latest.unwrap_or((frame.time, index));
        if frame.time < latest_time {
            self.written_out_of_turn += 1;
            self.may_hide_reordering |= index > highest_index;
        }
        self.latest = Some((latest_time.max(frame.time), highest_index.max(index)));

        let quarter = (1..4).filter(|&quarter| 4 * index >= quarter * count).count();
        let least = self.least_by_quarter[quarter].get_or_insert(offsets.last);
        *least = offsets.last.min(*least);
    }

    /// Whether the delay grew all through the stream, as it does if the frames were sent too slowly.
    ///
    /// For example, the least delays in its four quarters are 0, 25, 50 and 75ms. A device that stalls once, or whose
    /// queue fills and stays full, gives something like 0, 0, 40 and 40ms instead.
    pub fn fell_steadily_behind(&self) -> bool {
        let Some(offsets) = self.offsets else { return false };
        let least: Vec<i64> = self.least_by_quarter.into_iter().flatten().collect();
        let clearly_grows = |pair: &[i64]| pair[1] > pair[0] && pair[1].abs_diff(pair[0]) > offsets.stretch() / 8;
        least.len() >= 3 && least.windows(2).all(clearly_grows)
    }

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
