//! How large a capture will be, without building a frame.

use trafspec_ir::frames::Schedule;
use trafspec_ir::limits;
use trafspec_ir::program::PortId;
use trafspec_wire::FCS_LEN;
use trafspec_wire::capture::{Encoder, PcapEncoder, PcapngEncoder};

use super::{Capture, Format};

impl Capture<'_> {
    /// The bytes of its records. A capture that `limit` cuts and that is too large all the same may be larger still.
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
            return streams().map(|s| u128::from(s.sizes.total(s.count)) + u128::from(s.count) * added).sum();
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
