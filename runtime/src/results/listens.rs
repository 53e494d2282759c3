//! What `listen`s heard, and what they may have missed.

use std::collections::{BTreeMap, HashSet};

use trafspec_ir::program::{Direction, ListenQuery, Metric, PortId};
use trafspec_ir::units::{Exact, Nanos, Quantity, Time};
use trafspec_wire::FRAME_OVERHEAD;

use super::TrialResults;

/// Some frames that a `listen` heard.
#[derive(Clone, Debug, Default)]
pub(crate) struct HeardFrames {
    pub frames: u64,
    pub bytes: u64,
    /// The first and the last arrival, on the trial's clock.
    pub times: Option<(Nanos, Nanos)>,
}

impl HeardFrames {
    pub fn add(&mut self, other: &Self) {
        self.frames += other.frames;
        self.bytes += other.bytes;
        self.times = match (self.times, other.times) {
            (Some(ours), Some(theirs)) => Some((ours.0.min(theirs.0), ours.1.max(theirs.1))),
            (ours, theirs) => ours.or(theirs),
        };
    }
}

/// The frames that matched one query, on one port or on several.
#[derive(Clone, Debug, Default)]
pub(crate) struct Heard {
    pub received: HeardFrames,
    /// These received frames came while traffic was being sent, and not in a pause or while the trial settled.
    pub during_traffic: HeardFrames,
    /// These are cut or have a wrong checksum, so no host would take them.
    pub damaged: HeardFrames,
    /// These may or may not be what the `listen` is for, and the first of them gives the reason.
    pub in_doubt: HeardFrames,
    pub doubt: Option<&'static str>,
    /// The different values of the query's fields, among the received frames.
    pub values: HashSet<Box<[u128]>>,
    /// The same among the damaged frames.
    pub damaged_values: HashSet<Box<[u128]>>,
    /// More values came than are kept.
    pub has_more_values: bool,
    /// Why the times of arrival are not known, if they are not.
    pub untimed: Option<&'static str>,
    /// Why none of this can be relied on, if it cannot.
    pub unmeasured: Option<&'static str>,
}

impl Heard {
    pub fn add(&mut self, other: &Self) {
        self.received.add(&other.received);
        self.during_traffic.add(&other.during_traffic);
        self.damaged_values.extend(other.damaged_values.iter().cloned());
        self.damaged.add(&other.damaged);
        self.in_doubt.add(&other.in_doubt);
        self.doubt = self.doubt.or(other.doubt);
        self.values.extend(other.values.iter().cloned());
        self.has_more_values |= other.has_more_values;
        self.untimed = self.untimed.or(other.untimed);
        self.unmeasured = self.unmeasured.or(other.unmeasured);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ListenResults {
    pub query: ListenQuery,
    /// There is an entry for each port that it listens on.
    pub by_port: BTreeMap<PortId, Heard>,
    /// Rates are over this time, in which any traffic is sent.
    pub window: Time,
    /// This is the time from the trial's first frame to the end of its traffic, with the pauses.
    pub span: Time,
}

impl ListenResults {
    /// On one port, or on all of its ports.
    pub fn heard(&self, at: Option<PortId>) -> Heard {
        let mut total = Heard::default();
        for (_, heard) in self.by_port.iter().filter(|(port, _)| at.is_none_or(|at| at == **port)) {
            total.add(heard);
        }
        total
    }

    /// `received` or a rate, of these frames.
    pub fn amount(&self, metric: Metric, heard: &HeardFrames) -> Option<Quantity> {
        let frames = Exact::from(heard.frames);
        let bytes = Exact::from(heard.bytes);
        let total = match metric {
            Metric::Received => return Some(Quantity::number(heard.frames)),
            Metric::Pps(Direction::Rx) => frames,
            Metric::Bps(Direction::Rx) => (bytes + frames * FRAME_OVERHEAD.into()) * 8.into(),
            Metric::L2Bps(Direction::Rx) => bytes * 8.into(),
            _ => return None,
        };
        self.window.0.is_positive().then(|| Quantity::new(total / self.window.0, metric.unit()))
    }
}

impl TrialResults {
    /// Why frames may have reached one of these ports unseen. Whatever can hide a misdirected frame can hide these.
    pub(crate) fn why_arrivals_may_be_unseen(&self, ports: &[PortId]) -> Option<String> {
        if let Some(why) = self.provided.why_unmeasured(Metric::Misdirected) {
            return Some(why);
        }
        let mut margins = self.all_margins().filter(|margin| (margin.metrics)(Metric::Misdirected));
        let margin = margins.find(|margin| margin.port.is_none_or(|port| ports.contains(&port)))?;
        Some(margin.why.clone())
    }
}
