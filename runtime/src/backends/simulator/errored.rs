//! Where the device sends frames that have a bad FCS, or are too short or too long.

use trafspec_ir::frames::ScheduledFrame;
use trafspec_ir::predict::{ErrorFilter, Treatment};
use trafspec_ir::program::{Destination, Dut, PortId};
use trafspec_ir::trial::{Stream, Trial};

pub(super) struct ErrorChecks {
    /// There is an entry for each stream.
    filters: Vec<Option<ErrorFilter>>,
    /// Every port, twice over, so that the ports other than any one are a slice.
    ports_twice: Vec<PortId>,
}

impl ErrorChecks {
    /// Returns `None` for a trial without errored frames.
    pub fn new(dut: &Dut, trial: &Trial) -> Option<Self> {
        let filters: Vec<_> = trial.streams.iter().map(|stream| ErrorFilter::new(dut, stream)).collect();
        let ports = (0..trial.ports.len()).map(PortId);
        let ports_twice = ports.clone().chain(ports).collect();
        filters.iter().any(Option::is_some).then_some(Self { filters, ports_twice })
    }

    pub fn drops(&self, frame: ScheduledFrame) -> bool {
        self.filters[frame.stream.index()].is_some_and(|filter| filter.treatment(frame.size) == Treatment::Dropped)
    }

    /// Returns the ports that get the frame, given those that would get a sound one.
    #[inline(never)]
    pub fn route<'a>(&'a self, frame: ScheduledFrame, stream: &Stream, ports: &'a [PortId]) -> &'a [PortId] {
        match self.filters[frame.stream.index()].map(|filter| filter.treatment(frame.size)) {
            Some(Treatment::Dropped) => &[],
            // The spec names no port for such a frame, so a device that overlooks its error floods it.
            Some(Treatment::ForwardedWithError) if stream.to == Destination::None => {
                &self.ports_twice[stream.from.0 + 1..][..self.ports_twice.len() / 2 - 1]
            }
            _ => ports,
        }
    }
}
