//! How large a capture will be, without building a frame.

use trafspec_ir::frames::Schedule;
use trafspec_ir::limits;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Exact;
use trafspec_wire::capture::{Encoder, PcapEncoder, PcapngEncoder};
use trafspec_wire::{FCS_LEN, MIN_FRAME};

use super::{Capture, Format};

/// The fragments of a longer stream whose sizes vary are reckoned from their mean.
const MOST_COUNTED: u64 = 1 << 22;

/// How many frames a stream puts on its link, and their sizes together.
pub(super) fn frames_and_bytes(stream: &Stream) -> (u64, u128) {
    let Some(fragmentation) = &stream.fragmentation else {
        return (stream.count, stream.sizes.total(stream.count).into());
    };
    if stream.sizes.fixed().is_some() || stream.count > MOST_COUNTED {
        let total = |mean: Exact| (mean * stream.count.into()).floor_u64();
        return (total(fragmentation.mean_fragments), total(fragmentation.mean_bytes).into());
    }
    let sizes = || (0..stream.count).map(|index| stream.sizes.at(index));
    let frames = sizes().map(|size| u64::from(fragmentation.count(size))).sum();
    (frames, sizes().map(|size| u128::from(fragmentation.bytes(size))).sum())
}

impl Capture<'_> {
    /// The bytes of its records. A capture that `limit` cuts may be larger still, if it has fragments or is too large.
    pub fn bytes(&self) -> u128 {
        self.ports.iter().map(|&port| self.bytes_of(port)).sum()
    }

    fn bytes_of(&self, port: PortId) -> u128 {
        let record = match self.options.format {
            Format::Pcap => PcapEncoder::RECORD_OVERHEAD,
            Format::Pcapng => PcapngEncoder::RECORD_OVERHEAD,
        };
        let added = (record + self.options.fcs.bytes() - FCS_LEN) as u128;
        let streams = || self.trial.streams_from(port).map(|(_, stream)| stream);
        if self.planned(port) <= self.limit() {
            return streams().map(frames_and_bytes).map(|(frames, bytes)| bytes + u128::from(frames) * added).sum();
        }
        if streams().any(|stream| stream.fragmentation.is_some()) {
            return u128::from(self.limit()) * (MIN_FRAME as u128 + added);
        }
        let all_of_size = |size: Option<u32>| u128::from(self.limit()) * (u128::from(size.unwrap_or(0)) + added);
        let least = all_of_size(streams().map(|stream| stream.sizes.min()).min());
        let most = all_of_size(streams().map(|stream| stream.sizes.max()).max());
        if least == most || least > limits::EXPORTED_BYTES.into() {
            return least;
        }
        // Only the schedule knows which frames come first.
        Schedule::new(self.trial, port).take(self.limit() as usize).map(|frame| u128::from(frame.size) + added).sum()
    }
}
