//! The counters of every part on one port, as one array for each counter.
//!
//! An array takes no memory until it is first written, so a million parts pay only for what is asked of them and for the
//! harm that the device does.

use trafspec_ir::program::PortId;
use trafspec_ir::units::Nanos;

use super::DistinctValues;
use crate::results::{Histogram, Tally};

/// One value for each part.
#[derive(Clone, Debug, Default)]
pub(crate) struct Column<T = u64>(Vec<T>);

impl<T: Clone + Default> Column<T> {
    /// Returns every part's value, for writing.
    #[inline]
    pub fn all(&mut self, parts: usize) -> &mut [T] {
        if self.0.is_empty() {
            self.allocate(parts);
        }
        &mut self.0
    }

    #[cold]
    fn allocate(&mut self, parts: usize) {
        // For numbers this takes pages that are already zero, so the receiving thread is not held up by filling them.
        self.0 = vec![T::default(); parts];
    }

    pub fn get(&self, part: usize) -> T {
        self.0.get(part).cloned().unwrap_or_default()
    }
}

impl Column {
    fn add(&mut self, other: &Self) {
        if !other.0.is_empty() {
            for (ours, theirs) in self.all(other.0.len()).iter_mut().zip(&other.0) {
                *ours += theirs;
            }
        }
    }
}

/// The least and the greatest of each part's times. The least has its bits inverted, so that zeros mean no time at all.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeRange(Column<[u64; 2]>);

impl TimeRange {
    #[inline]
    pub fn record(&mut self, parts: usize, part: usize, time: u64) {
        let [inverted_least, most] = &mut self.0.all(parts)[part];
        *inverted_least = (*inverted_least).max(!time);
        *most = (*most).max(time);
    }

    pub fn get(&self, part: usize) -> Option<[Nanos; 2]> {
        let [inverted_least, most] = self.0.get(part);
        if [inverted_least, most] == [0, 0] { None } else { Some([Nanos(!inverted_least), Nanos(most)]) }
    }

    fn add(&mut self, other: &Self) {
        let parts = other.0.0.len();
        for part in 0..parts {
            for Nanos(time) in other.get(part).into_iter().flatten() {
                self.record(parts, part, time);
            }
        }
    }
}

/// The latencies or the jitters of each part.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeStatistics {
    range: TimeRange,
    sums: Column<u128>,
    /// These take the place of the others if percentiles are wanted.
    histograms: Column<Histogram>,
}

impl TimeStatistics {
    #[inline]
    pub fn record(&mut self, parts: usize, part: usize, time: u64, wants_percentiles: bool) {
        if wants_percentiles {
            self.histograms.all(parts)[part].record(Nanos(time));
        } else {
            self.range.record(parts, part, time);
            self.sums.all(parts)[part] += u128::from(time);
        }
    }

    /// `count` is how many times the part has.
    fn get(&self, part: usize, count: u64) -> Histogram {
        if !self.histograms.0.is_empty() {
            return self.histograms.get(part);
        }
        Histogram::of_sum(count, self.range.get(part).unwrap_or_default(), self.sums.get(part))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PortCounters {
    pub port: PortId,
    pub received: Column,
    /// These frames were received, and did not match `.arrived`.
    pub unmatched: Column,
    /// If the stream has several classes, there is a bit for each DSCP of which a frame was received.
    pub classes: Column,
    pub bytes: Column,
    pub latency: TimeStatistics,
    pub jitter: TimeStatistics,
    pub arrival_times: TimeRange,
    /// For a step of a flow whose outages are wanted, these are the least and the greatest index that was received.
    pub received_indices: TimeRange,
    /// These are the times at which those two frames were due. They are set once the last frame has arrived.
    pub received_due: TimeRange,
    pub distinct: DistinctValues,
    /// These are the values of the frames that arrived and were not received.
    pub stray_values: DistinctValues,
    pub altered: Column,
    pub fragmented: Column,
    pub reordered: Column,
    pub duplicates: Column,
    /// These are corrupted frames on a destination, and misdirected ones on any other port.
    pub damaged: Column,
    /// These are the times of the frames that arrived and were not received.
    pub stray_times: TimeRange,
    /// These damaged frames are the stream's, but it is not known whether they are selected, or of which part.
    pub unplaced: u64,
    /// These damaged frames have no time of arrival.
    pub untimed: u64,
    /// This is one more than the highest index that each part has received.
    pub next_expected: Column,
    pub last_latency: Column,
}

impl PortCounters {
    pub fn new(port: PortId) -> Self {
        Self {
            port,
            received: Column::default(),
            unmatched: Column::default(),
            classes: Column::default(),
            bytes: Column::default(),
            latency: TimeStatistics::default(),
            jitter: TimeStatistics::default(),
            arrival_times: TimeRange::default(),
            received_indices: TimeRange::default(),
            received_due: TimeRange::default(),
            distinct: DistinctValues::default(),
            stray_values: DistinctValues::default(),
            altered: Column::default(),
            fragmented: Column::default(),
            reordered: Column::default(),
            duplicates: Column::default(),
            damaged: Column::default(),
            stray_times: TimeRange::default(),
            unplaced: 0,
            untimed: 0,
            next_expected: Column::default(),
            last_latency: Column::default(),
        }
    }

    /// Takes in the damaged frames that another analyser counted.
    pub fn add_damaged(&mut self, other: &Self) {
        self.damaged.add(&other.damaged);
        self.fragmented.add(&other.fragmented);
        self.stray_times.add(&other.stray_times);
        self.stray_values.add(&other.stray_values);
        self.unplaced += other.unplaced;
        self.untimed += other.untimed;
    }

    /// Returns one part's counters. Those that nothing asked for are 0.
    pub(super) fn tally(&self, part: usize, is_destination: bool) -> Tally {
        let received = self.received.get(part);
        let damaged = self.damaged.get(part);
        Tally {
            bytes: self.bytes.get(part),
            latency: self.latency.get(part, received),
            jitter: self.jitter.get(part, received.saturating_sub(1)),
            duplicates: self.duplicates.get(part),
            reordered: self.reordered.get(part),
            misdirected: if is_destination { 0 } else { damaged },
            corrupted: if is_destination { damaged } else { 0 },
            altered: self.altered.get(part),
            altered_copies: 0,
            fragmented: self.fragmented.get(part),
        }
    }
}
