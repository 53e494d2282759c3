//! The counters for frames of one stream and class on one port.

use super::Histogram;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    /// Of received frames, with the FCS.
    pub bytes: u64,
    /// One value for each received frame.
    pub latency: Histogram,
    pub jitter: Histogram,
    pub duplicates: u64,
    pub reordered: u64,
    pub misdirected: u64,
    pub corrupted: u64,
    pub altered: u64,
    /// These duplicates differ from `arrives`.
    pub altered_copies: u64,
    /// These arrived in IP fragments. Each is also received, a duplicate or corrupted.
    pub fragmented: u64,
}

impl Tally {
    pub fn received(&self) -> u64 {
        self.latency.count()
    }

    pub fn merge(&mut self, other: &Self) {
        self.bytes += other.bytes;
        self.latency.merge(&other.latency);
        self.jitter.merge(&other.jitter);
        self.duplicates += other.duplicates;
        self.reordered += other.reordered;
        self.misdirected += other.misdirected;
        self.corrupted += other.corrupted;
        self.altered += other.altered;
        self.altered_copies += other.altered_copies;
        self.fragmented += other.fragmented;
    }
}
