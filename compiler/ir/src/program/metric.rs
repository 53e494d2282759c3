//! The names of results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("enum" = Metric::names()))]
pub enum Metric {
    Sent,
    Received,
    Lost,
    Loss,
    Duplicates,
    Reordered,
    Misdirected,
    Corrupted,
    Altered,
    Fragmented,
    Pps(Direction),
    Bps(Direction),
    L2Bps(Direction),
    Latency(Statistic),
    Jitter(Statistic),
    Outage,
    /// These five are counted only in a trial whose criteria ask for them.
    LongestOutage,
    FirstArrival,
    LastArrival,
    Ports,
    Distinct,
    /// These five are of flows.
    Started,
    Completed,
    Cps,
    Transactions,
    Tps,
    Figure(Figure),
}

/// A result that does not come from counting one trial's frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Figure {
    Pps,
    Bps,
    Load,
    Share,
    TaggedLatency,
    TaggedJitter,
    Frames,
    BufferFrames,
    BufferTime,
    Connections,
    /// Of `mlrsearch`: the relevant upper bound, and the conditional throughput.
    UpperPps,
    ConditionalPps,
    /// Of a probe.
    Min,
    Max,
    Last,
    /// Of a timed action.
    Start,
    End,
    /// Of a link.
    Down,
    Up,
    /// `worst_latency(stream)`, predicted from the `dut`.
    WorstLatency,
    /// The value that a `search` found, which has the unit of its list.
    Found,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    Tx,
    Rx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Min,
    Mean,
    Max,
    /// The value that this many in a thousand do not exceed.
    PerMille(u16),
}

impl Metric {
    /// Every result of a trial's traffic, by the name that specs and JSON keys use.
    pub const ALL: &[(&str, Self)] = &[
        ("sent", Self::Sent),
        ("received", Self::Received),
        ("lost", Self::Lost),
        ("loss", Self::Loss),
        ("duplicates", Self::Duplicates),
        ("reordered", Self::Reordered),
        ("misdirected", Self::Misdirected),
        ("corrupted", Self::Corrupted),
        ("altered", Self::Altered),
        ("fragmented", Self::Fragmented),
        ("tx.pps", Self::Pps(Direction::Tx)),
        ("tx.bps", Self::Bps(Direction::Tx)),
        ("tx.l2_bps", Self::L2Bps(Direction::Tx)),
        ("rx.pps", Self::Pps(Direction::Rx)),
        ("rx.bps", Self::Bps(Direction::Rx)),
        ("rx.l2_bps", Self::L2Bps(Direction::Rx)),
        ("latency.min", Self::Latency(Statistic::Min)),
        ("latency.mean", Self::Latency(Statistic::Mean)),
        ("latency.max", Self::Latency(Statistic::Max)),
        ("latency.p50", Self::Latency(Statistic::PerMille(500))),
        ("latency.p90", Self::Latency(Statistic::PerMille(900))),
        ("latency.p99", Self::Latency(Statistic::PerMille(990))),
        ("latency.p999", Self::Latency(Statistic::PerMille(999))),
        ("jitter.mean", Self::Jitter(Statistic::Mean)),
        ("jitter.max", Self::Jitter(Statistic::Max)),
        ("jitter.p99", Self::Jitter(Statistic::PerMille(990))),
        ("outage", Self::Outage),
        ("started", Self::Started),
        ("completed", Self::Completed),
        ("cps", Self::Cps),
        ("transactions", Self::Transactions),
        ("tps", Self::Tps),
    ];

    /// The results of a trial's traffic that it counts only if a criterion asks for them.
    pub const ON_REQUEST: &[(&str, Self)] = &[
        ("longest_outage", Self::LongestOutage),
        ("first_arrival", Self::FirstArrival),
        ("last_arrival", Self::LastArrival),
        ("ports", Self::Ports),
        ("distinct", Self::Distinct),
    ];

    const FIGURES: &[(&str, Self)] = &[
        ("pps", Self::Figure(Figure::Pps)),
        ("bps", Self::Figure(Figure::Bps)),
        ("load", Self::Figure(Figure::Load)),
        ("share", Self::Figure(Figure::Share)),
        ("tagged_latency", Self::Figure(Figure::TaggedLatency)),
        ("tagged_jitter", Self::Figure(Figure::TaggedJitter)),
        ("frames", Self::Figure(Figure::Frames)),
        ("buffer_frames", Self::Figure(Figure::BufferFrames)),
        ("buffer_time", Self::Figure(Figure::BufferTime)),
        ("connections", Self::Figure(Figure::Connections)),
        ("upper_pps", Self::Figure(Figure::UpperPps)),
        ("conditional_pps", Self::Figure(Figure::ConditionalPps)),
        ("min", Self::Figure(Figure::Min)),
        ("max", Self::Figure(Figure::Max)),
        ("last", Self::Figure(Figure::Last)),
        ("start", Self::Figure(Figure::Start)),
        ("end", Self::Figure(Figure::End)),
        ("down", Self::Figure(Figure::Down)),
        ("up", Self::Figure(Figure::Up)),
        ("worst_latency", Self::Figure(Figure::WorstLatency)),
        ("found", Self::Figure(Figure::Found)),
    ];

    pub const OF_ACTIONS: [Self; 2] = [Self::Figure(Figure::Start), Self::Figure(Figure::End)];
    pub const OF_LINKS: [Self; 2] = [Self::Figure(Figure::Down), Self::Figure(Figure::Up)];

    fn named() -> impl Iterator<Item = &'static (&'static str, Self)> {
        Self::ALL.iter().chain(Self::ON_REQUEST).chain(Self::FIGURES)
    }

    fn names() -> Vec<&'static str> {
        Self::named().map(|&(name, _)| name).collect()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::named().find(|(known, _)| *known == name).map(|&(_, metric)| metric)
    }

    pub fn name(self) -> &'static str {
        Self::named().find(|(_, known)| *known == self).map_or("", |(name, _)| name)
    }

    pub fn is_counted_on_request(self) -> bool {
        Self::ON_REQUEST.iter().any(|&(_, metric)| metric == self)
    }

    pub fn is_of_flows(self) -> bool {
        matches!(self, Self::Started | Self::Completed | Self::Cps | Self::Transactions | Self::Tps)
    }

    /// Whether it says how much was received: `received`, or an `rx` rate.
    pub fn counts_arrivals(self) -> bool {
        matches!(
            self,
            Self::Received | Self::Pps(Direction::Rx) | Self::Bps(Direction::Rx) | Self::L2Bps(Direction::Rx)
        )
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Loss | Self::Figure(Figure::Load | Figure::Share) => Unit::Ratio,
            Self::Pps(_) | Self::Figure(Figure::Pps | Figure::UpperPps | Figure::ConditionalPps) => Unit::FrameRate,
            Self::Bps(_) | Self::Figure(Figure::Bps) => Unit::BitRate,
            Self::Cps => Unit::ConnectionRate,
            Self::Tps => Unit::Rate,
            Self::L2Bps(_) => Unit::L2BitRate,
            Self::Latency(_) | Self::Jitter(_) | Self::Outage => Unit::Time,
            Self::LongestOutage | Self::FirstArrival | Self::LastArrival => Unit::Time,
            Self::Figure(Figure::TaggedLatency | Figure::TaggedJitter | Figure::BufferTime | Figure::WorstLatency) => {
                Unit::Time
            }
            Self::Figure(Figure::Start | Figure::End | Figure::Down | Figure::Up) => Unit::Time,
            _ => Unit::Number,
        }
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_name(&name).ok_or_else(|| format!("`{name}` is not a result"))
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> Self {
        metric.name().to_owned()
    }
}
