//! A queue for arrivals that were read before their departures.
//!
//! dumpcap writes the interfaces of one file in turns, so the arrival of a frame may stand before its departure.

use std::collections::VecDeque;

use trafspec_ir::program::PortId;

use crate::backends::captures::analyser::Identified;
use crate::backends::captures::frame::Frame;

/// The most memory that waiting arrivals may take. Beyond it, they are counted without a send time.
pub(super) const MOST_BYTES: usize = 16 << 20;
/// About how much memory an arrival takes beside its bytes.
const OVERHEAD: usize = 128;

pub(super) struct WaitingArrival {
    pub frame: Frame,
    pub port: PortId,
    pub identified: Identified,
}

#[derive(Default)]
pub(super) struct Waiting {
    arrivals: VecDeque<WaitingArrival>,
    bytes: usize,
}

impl Waiting {
    pub fn push(&mut self, arrival: WaitingArrival) {
        self.bytes += arrival.frame.bytes.len() + OVERHEAD;
        self.arrivals.push_back(arrival);
    }

    /// Returns an arrival to the front of the queue, after [`Self::pop`] took it too soon.
    pub fn put_back(&mut self, arrival: WaitingArrival) {
        self.bytes += arrival.frame.bytes.len() + OVERHEAD;
        self.arrivals.push_front(arrival);
    }

    pub fn pop(&mut self) -> Option<WaitingArrival> {
        let arrival = self.arrivals.pop_front()?;
        self.bytes -= arrival.frame.bytes.len() + OVERHEAD;
        Some(arrival)
    }

    /// The frame that has waited longest.
    #[inline]
    pub fn oldest(&self) -> Option<Identified> {
        self.arrivals.front().map(|arrival| arrival.identified)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
