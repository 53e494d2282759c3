//! What every report says of a measure.

use trafspec_ir::program::{Figure, Metric, Procedure, Statistic, TrafficId};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};

use super::Report;
use crate::procedures::{LoggedTrial, MeasureOutcome, Row, TrialEnd};

/// A figure of a measure, as tables and charts show it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    Result(Metric),
    /// That latency from last bit in to first bit out, as RFC 1242 defines it.
    Lifo(Metric),
    /// How long the longest burst lasted: the implied buffer time of RFC 9004.
    BurstTime,
}

pub(super) const MEAN_LATENCY: Metric = Metric::Latency(Statistic::Mean);
pub(super) const TAGGED_LATENCY: Metric = Metric::Figure(Figure::TaggedLatency);

impl Column {
    pub const fn figure(figure: Figure) -> Self {
        Self::Result(Metric::Figure(figure))
    }

    /// The figures by which a procedure is reported.
    pub fn of(procedure: &Procedure) -> Vec<Self> {
        use Figure::{Bps, BufferFrames, BufferTime, Frames, Load, Pps, Share, TaggedJitter};
        match procedure {
            Procedure::Throughput { .. } | Procedure::ClassThroughput { .. } => {
                [Pps, Bps, Load, Share].map(Self::figure).into()
            }
            Procedure::Latency { .. } => vec![
                Self::figure(Load),
                Self::Result(MEAN_LATENCY),
                Self::Lifo(MEAN_LATENCY),
                Self::Result(Metric::Latency(Statistic::PerMille(990))),
                Self::Result(Metric::Latency(Statistic::Max)),
                Self::Result(Metric::Jitter(Statistic::Mean)),
                Self::Result(TAGGED_LATENCY),
                Self::figure(TaggedJitter),
            ],
            Procedure::FrameLoss { .. } => {
                vec![
                    Self::figure(Pps),
                    Self::Result(Metric::Sent),
                    Self::Result(Metric::Lost),
                    Self::Result(Metric::Loss),
                ]
            }
            Procedure::BackToBack { .. } => [Frames, BufferFrames, BufferTime].map(Self::figure).into(),
            Procedure::ConnectionRate { .. } | Procedure::ConnectionCapacity => {
                procedure.results().into_iter().map(Self::Result).collect()
            }
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Result(metric) => metric.name().to_owned(),
            Self::Lifo(metric) => format!("LIFO {}", metric.name()),
            Self::BurstTime => "burst time".to_owned(),
        }
    }

    pub fn read(self, measure: &MeasureOutcome, row: &Row) -> Option<Quantity> {
        match self {
            Self::Result(metric) => row.get(metric).value(),
            Self::BurstTime => {
                let frames = row.get(Metric::Figure(Figure::Frames)).value().filter(|_| row.traffic.is_none())?;
                Some(Quantity::new(frames.value.checked_div(measure.most_pps)?, Unit::Time))
            }
            Self::Lifo(metric) => {
                Some(Quantity::new(row.get(metric).value()?.value - serialisation(measure, row)?.0, Unit::Time))
            }
        }
    }
}

/// `None` for a whole whose members differ in it.
fn serialisation(measure: &MeasureOutcome, row: &Row) -> Option<Time> {
    let own = measure.serialisation.iter().filter(|(id, _)| row.traffic.is_none_or(|traffic| traffic == *id));
    let mut times = own.map(|&(_, time)| time);
    times.next().filter(|&first| times.all(|time| time == first))
}

/// The rows of each step of a `frame_loss`, or all the rows of another procedure. The whole comes first.
pub(super) fn steps(measure: &MeasureOutcome) -> impl Iterator<Item = &[Row]> {
    measure.rows.chunk_by(|one, other| one.load == other.load)
}

/// The rows worth showing: the whole of one stream is that stream.
pub(super) fn distinct_rows(measure: &MeasureOutcome) -> impl Iterator<Item = &Row> {
    steps(measure).flat_map(|step| step[1..].iter().chain(step.first().filter(|_| step.len() != 2)))
}

pub(super) fn percent(ratio: Exact) -> Quantity {
    Quantity::new(ratio, Unit::Ratio)
}

pub(super) fn frame_rate(pps: Exact) -> Quantity {
    Quantity::new(pps, Unit::FrameRate)
}

/// The rate that a trial offered.
pub(super) fn offered(measure: &MeasureOutcome, trial: &LoggedTrial) -> Quantity {
    Quantity::new(trial.pps, if measure.procedure.is_of_flows() { Unit::ConnectionRate } else { Unit::FrameRate })
}

pub(super) fn heading(measure: &MeasureOutcome) -> String {
    let size = Quantity::new(measure.size, Unit::Size);
    let of =
        if measure.size.is_zero() || measure.procedure.is_of_flows() { String::new() } else { format!(" at {size}") };
    format!("{} = {}{of}", measure.name, measure.procedure.name())
}

/// How a trial ended, and why if it was invalid or not clean.
pub(super) fn ending(trial: &LoggedTrial) -> (&'static str, Option<&str>) {
    match &trial.end {
        TrialEnd::Passed => ("passed", None),
        TrialEnd::Unclean(what) => ("lossy", Some(what)),
        TrialEnd::Lossy => ("lossy", None),
        TrialEnd::Invalid(why) => ("invalid", Some(why)),
    }
}

impl Report<'_> {
    /// `all` is a reserved word, so no stream has that name.
    pub(super) fn traffic_name(&self, traffic: Option<TrafficId>) -> &str {
        traffic.map_or("all", |id| &self.program.traffic(id).name)
    }
}
