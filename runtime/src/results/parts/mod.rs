//! What a trial counted of the parts that selectors make of its streams.

mod columns;
mod distinct;
mod list;

use trafspec_ir::parts::{PartKeys, SentPart};
use trafspec_ir::program::PortId;
use trafspec_ir::trial::PartRequest;
use trafspec_ir::units::{Exact, Nanos, Time};

pub(crate) use self::columns::PortCounters;
use self::distinct::DistinctValues;
pub(crate) use self::list::{PartCounts, PartList, PortCounts};

/// An outage that never ended lasts from the first to the second of these, in seconds. So it exceeds every bound that a
/// spec can mean, and two such outages cannot be compared.
pub(crate) const ENDLESS: [Exact; 2] = [Exact::whole(1 << 60), Exact::whole(1 << 90)];

/// Whether a time comes from an outage that never ended. The mean over a million parts still does.
pub(crate) fn is_endless(time: Exact) -> bool {
    time.abs() >= Exact::whole(1 << 36)
}

/// The parts that one chain of selectors makes of one stream. Every list in it is indexed by the part's number.
#[derive(Debug)]
pub(crate) struct SelectionResults {
    pub request: PartRequest,
    pub keys: PartKeys,
    /// The error says why the parts are not known.
    pub sent: Result<Vec<SentPart>, &'static str>,
    /// This is the time in which its frames were sent.
    pub start: Time,
    pub window: Time,
    /// Whether it reaches to the stream's last frame.
    pub lasts_to_end: bool,
    /// This is when each part's first frame was due. It is empty unless times of arrival are wanted.
    pub first_due: Vec<Nanos>,
    /// The first and the last lost frame of its time were due then. It is `None` unless times of arrival are wanted.
    pub lost_times: Option<[Nanos; 2]>,
    /// The stream's destinations come first, and then any other port on which it was seen.
    pub ports: Vec<PortCounters>,
    /// There is a list for each copy that must arrive. They are empty unless an outage is wanted.
    pub outages: Vec<Vec<PartOutage>>,
}

impl SelectionResults {
    fn port(&self, port: PortId) -> Option<&PortCounters> {
        self.ports.iter().find(|counters| counters.port == port)
    }
}

/// How one copy of one part was lost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct PartOutage {
    /// This is the longest planned time from a lost frame to the part's next received one.
    pub longest: Nanos,
    /// The part's last frame was lost.
    pub ends_in_loss: bool,
    /// This is set if no later frame of the stream ended that outage, even after the time of `.during`.
    pub open: Option<OpenOutage>,
    /// Its last loss is no further from its end than two of its losses were from each other.
    pub may_recur: bool,
}

/// An outage whose end its own stream does not show. The times are planned ones, on the trial's clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct OpenOutage {
    pub first_lost: Nanos,
    /// This is the last frame that is known to be lost.
    pub last_lost: Nanos,
    /// The stream has no frame of the part after this time. It is `None` if the search for the end was given up.
    pub over_at: Option<Nanos>,
}
