//! `measure`: a procedure that runs as many trials as it needs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Figure, Generator, Metric, SearchGoals, TrafficId};
use crate::source::{Span, Spanned};
use crate::units::{Exact, Time};

/// What is unset takes the standard's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measure {
    pub name: String,
    /// Of the call.
    pub span: Span,
    pub procedure: Procedure,
    /// In the order given, each once. With only `at`, that measure's.
    pub traffic: Vec<TrafficId>,
    /// The index in `Test::steps` of an earlier `throughput` or `class_throughput` of the same traffic.
    pub at: Option<usize>,
    /// Replaces the traffic's. With `at` and no `size`, that measure's.
    pub size: Option<Spanned<Generator>>,
    pub duration: Option<Time>,
    pub settle: Option<Time>,
    /// The pause between trials.
    pub rest: Option<Time>,
    pub before: Vec<Preparation>,
    pub background: Vec<TrafficId>,
    pub warmup: Time,
    /// A ratio of the most that could be offered.
    pub resolution: Option<Exact>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Procedure {
    Throughput {
        loss: Exact,
    },
    ClassThroughput {
        loss: Exact,
    },
    /// `tagged` is empty, or has a stream for the first member or for each.
    Latency {
        trials: u32,
        tagged: Vec<TrafficId>,
    },
    FrameLoss {
        step: Exact,
    },
    BackToBack {
        trials: u32,
    },
    ConnectionRate {
        loss: Exact,
    },
    ConnectionCapacity,
    #[serde(rename = "mlrsearch")]
    MlrSearch(Box<SearchGoals>),
}

/// Done ahead of each trial of a procedure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Preparation {
    Do(Action),
    /// Traffic with a `count`, such as learning frames.
    Send(TrafficId),
}

impl Procedure {
    /// The repeats that RFC 2544 asks for, in 26.2 and 26.4.
    pub const LATENCY_TRIALS: u32 = 20;
    pub const BACK_TO_BACK_TRIALS: u32 = 50;

    pub fn name(&self) -> &'static str {
        match self {
            Self::Throughput { .. } => "throughput",
            Self::ClassThroughput { .. } => "class_throughput",
            Self::Latency { .. } => "latency",
            Self::FrameLoss { .. } => "frame_loss",
            Self::BackToBack { .. } => "back_to_back",
            Self::ConnectionRate { .. } => "connection_rate",
            Self::ConnectionCapacity => "connection_capacity",
            Self::MlrSearch(_) => "mlrsearch",
        }
    }

    /// One trial's length in the standard. For `back_to_back`, the longest burst.
    pub fn standard_duration(&self) -> Time {
        Time::millis(match self {
            Self::Latency { .. } => 120_000,
            Self::BackToBack { .. } => 2_000,
            _ => 60_000,
        })
    }

    /// Whether it measures flows; the others measure streams.
    pub fn is_of_flows(&self) -> bool {
        matches!(self, Self::ConnectionRate { .. } | Self::ConnectionCapacity)
    }

    /// Whether its results are asked for by step, as in `f[90%].loss`. The steps of `mlrsearch` are its losses.
    pub fn has_steps(&self) -> bool {
        matches!(self, Self::FrameLoss { .. } | Self::MlrSearch(_))
    }

    /// Whether it reports the counts of trials at given rates, rather than a limit that it searches for.
    pub fn reports_its_trials(&self) -> bool {
        matches!(self, Self::Latency { .. } | Self::FrameLoss { .. })
    }

    /// Whether this result of it is what the tester offered, and not what the device forwarded.
    pub fn is_offered_rate(&self, metric: Metric) -> bool {
        self.reports_its_trials() && matches!(metric, Metric::Figure(Figure::Pps | Figure::Bps | Figure::Load))
    }

    /// What a criterion may ask, of the whole or of a member.
    pub fn results(&self) -> Vec<Metric> {
        use Figure::{Bps, BufferFrames, BufferTime, Frames, Load, Pps, Share, TaggedJitter, TaggedLatency};
        let (figures, of_trials): (&[Figure], _) = match self {
            Self::Throughput { .. } | Self::ClassThroughput { .. } => (&[Pps, Bps, Load, Share], false),
            Self::MlrSearch(_) => (&[Pps, Bps, Load, Share, Figure::UpperPps, Figure::ConditionalPps], false),
            Self::Latency { .. } => (&[Pps, Bps, Load, TaggedLatency, TaggedJitter], true),
            Self::FrameLoss { .. } => (&[Pps, Bps, Load], true),
            Self::BackToBack { .. } => (&[Frames, BufferFrames, BufferTime], false),
            Self::ConnectionRate { .. } => return vec![Metric::Cps, Metric::Figure(Bps), Metric::Figure(Load)],
            Self::ConnectionCapacity => (&[Figure::Connections], false),
        };
        let of_trials =
            Metric::ALL.iter().map(|&(_, metric)| metric).filter(|metric| of_trials && !metric.is_of_flows());
        figures.iter().map(|&figure| Metric::Figure(figure)).chain(of_trials).collect()
    }
}

impl Measure {
    pub fn duration(&self) -> Time {
        // RFC 9971 repeats short trials in place of the long one of RFC 2544.
        let is_repeated = matches!(self.procedure, Procedure::MlrSearch(_));
        self.duration.unwrap_or(if is_repeated { Time::millis(1_000) } else { self.procedure.standard_duration() })
    }

    pub fn settle(&self) -> Time {
        self.settle.unwrap_or(super::TrialSpec::default_settle())
    }

    /// The 5s of RFC 2544 section 23 shrink with the trial, and a spec that gives `settle` has chosen its own wait.
    pub fn rest(&self) -> Time {
        let scaled = Time::millis(5_000) * (self.duration().0 / self.procedure.standard_duration().0).min(Exact::ONE);
        self.rest.unwrap_or(if self.settle.is_some() { Time::ZERO } else { scaled })
    }

    pub fn has_action_before(&self) -> bool {
        self.before.iter().any(|before| matches!(before, Preparation::Do(_)))
    }

    pub fn resolution(&self) -> Exact {
        self.resolution.unwrap_or(Exact::ratio(1, 1000))
    }
}
