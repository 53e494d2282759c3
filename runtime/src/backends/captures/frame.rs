//! One captured frame, and what it means to a port that the frame was captured there.

use trafspec_ir::program::PortId;
use trafspec_ir::units::Nanos;
use trafspec_wire::capture;

use crate::analyser::Arrival;

/// Ten years, in nanoseconds. A smaller timestamp counts from the start of a trial, not from 1970.
const LATEST_TRIAL_TIME: i64 = 315_576_000_000_000_000;

#[derive(Clone, Debug, Default)]
pub(super) struct Frame {
    pub bytes: Vec<u8>,
    /// The timestamp, in nanoseconds. A frame that has none keeps the time of the frame before it.
    pub time: i64,
    pub has_timestamp: bool,
    /// How many nanoseconds `time` may be from the truth, given the resolution of the file's timestamps.
    pub time_error: u64,
    pub direction: Option<capture::Direction>,
    /// The link had no Ethernet header, so the reader made one up.
    pub made_header: bool,
    pub bad_fcs: bool,
    /// The capture kept only the start of the frame.
    pub cut: bool,
    /// Its file is known to hold nothing but arrivals.
    pub is_arrival: bool,
    pub origin: Origin,
}

/// Where the pass got a frame from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Origin {
    #[default]
    Capture,
    /// It is a fragment that was held for reassembly, and must not be held again.
    Released,
    /// It was put together from fragments.
    Reassembled,
}

impl Frame {
    /// Whether its timestamp counts from the start of a trial, as those of an exported pcap do.
    pub fn is_on_trial_clock(&self) -> bool {
        self.has_timestamp && self.time < LATEST_TRIAL_TIME
    }

    /// The frame as the analyser takes it. `time` is on the trial's clock.
    #[inline]
    pub fn arrival(&self, port: PortId, time: Nanos) -> Arrival<'_> {
        Arrival { port, bytes: &self.bytes, time, checksum_pending: false }
    }
}

/// Says that an interface of a file holds what this port sent, what it received, or both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Role {
    pub port: PortId,
    pub sends: bool,
    pub receives: bool,
}
