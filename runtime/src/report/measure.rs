//! What every report says of a measure.

use trafspec_ir::program::{Figure, Metric, Statistic};
use trafspec_ir::units::{Exact, Quantity, Unit};
use trafspec_wire::FRAME_OVERHEAD;

use super::stored::{ALL, StoredMeasure, StoredRow, quantity};

/// A figure of a measure, as tables and charts show it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    Result(Metric),
    /// That latency from last bit in to first bit out, as RFC 1242 defines it.
    Lifo(Metric),
    /// How long the longest burst lasted: the implied buffer time of RFC 9004.
    BurstTime,
    /// The bit rate without the preamble and the gap of each frame.
    Layer2,
}

pub(super) const MEAN_LATENCY: Metric = Metric::Latency(Statistic::Mean);
pub(super) const TAGGED_LATENCY: Metric = Metric::Figure(Figure::TaggedLatency);

impl Column {
    pub const fn figure(figure: Figure) -> Self {
        Self::Result(Metric::Figure(figure))
    }

    /// The figures by which a procedure is reported.
    pub fn of(measure: &StoredMeasure) -> Vec<Self> {
        use Figure::{Bps, BufferFrames, BufferTime, Frames, Load, Pps, Share, TaggedJitter};
        match measure.procedure.as_str() {
            "mlrsearch" => vec![
                Self::figure(Pps),
                Self::figure(Figure::UpperPps),
                Self::figure(Figure::ConditionalPps),
                Self::figure(Bps),
                Self::Layer2,
                Self::figure(Load),
            ],
            "latency" => vec![
                Self::figure(Load),
                Self::Result(MEAN_LATENCY),
                Self::Lifo(MEAN_LATENCY),
                Self::Result(Metric::Latency(Statistic::PerMille(990))),
                Self::Result(Metric::Latency(Statistic::Max)),
                Self::Result(Metric::Jitter(Statistic::Mean)),
                Self::Result(TAGGED_LATENCY),
                Self::figure(TaggedJitter),
            ],
            "frame_loss" => {
                vec![
                    Self::figure(Pps),
                    Self::Result(Metric::Sent),
                    Self::Result(Metric::Lost),
                    Self::Result(Metric::Loss),
                ]
            }
            "back_to_back" => [Frames, BufferFrames, BufferTime].map(Self::figure).into(),
            "connection_rate" => vec![Self::Result(Metric::Cps), Self::figure(Bps), Self::figure(Load)],
            "connection_capacity" => vec![Self::figure(Figure::Connections)],
            _ => vec![Self::figure(Pps), Self::figure(Bps), Self::Layer2, Self::figure(Load), Self::figure(Share)],
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Result(metric) => metric.name().to_owned(),
            Self::Lifo(metric) => format!("LIFO {}", metric.name()),
            Self::BurstTime => "burst time".to_owned(),
            Self::Layer2 => "l2_bps".to_owned(),
        }
    }

    pub fn read(self, measure: &StoredMeasure, row: &StoredRow) -> Option<Quantity> {
        let figure = |figure| Some(row.figures.get(Metric::Figure(figure))?.value);
        match self {
            Self::Result(metric) => row.figures.get(metric),
            Self::BurstTime => {
                let frames = figure(Figure::Frames).filter(|_| row.traffic == ALL)?;
                Some(Quantity::new(frames.checked_div(measure.line_rate().value)?, Unit::Time))
            }
            Self::Lifo(metric) => {
                let key = if metric == TAGGED_LATENCY { "tagged" } else { "mean" };
                quantity((*measure.lifo_latency.get(&row.traffic)?.get(key)?)?, Unit::Time)
            }
            Self::Layer2 => {
                let overhead = figure(Figure::Pps)? * (8 * FRAME_OVERHEAD).into();
                Some(Quantity::new(figure(Figure::Bps)? - overhead, Unit::BitRate))
            }
        }
    }
}

/// The rows of each step of a `frame_loss`, or all the rows of another procedure. The whole comes first.
pub(super) fn steps(measure: &StoredMeasure) -> impl Iterator<Item = &[StoredRow]> {
    measure.rows.chunk_by(|one, other| one.load == other.load)
}

/// The rows worth showing: the whole of one stream is that stream.
pub(super) fn distinct_rows(measure: &StoredMeasure) -> impl Iterator<Item = &StoredRow> {
    steps(measure).flat_map(|step| step[1..].iter().chain(step.first().filter(|_| step.len() != 2)))
}

/// A column's heading names the layer of a bit rate, so its cells need not.
pub(super) fn without_layer(value: Quantity) -> Quantity {
    if value.unit == Unit::L2BitRate { Quantity::new(value.value, Unit::BitRate) } else { value }
}

pub(super) fn percent(ratio: Exact) -> Quantity {
    Quantity::new(ratio, Unit::Ratio)
}

pub(super) fn frame_rate(pps: Exact) -> Quantity {
    Quantity::new(pps, Unit::FrameRate)
}

pub(super) fn heading(measure: &StoredMeasure) -> String {
    let size = measure.size();
    let of = if size.value.is_zero() || measure.is_of_flows() { String::new() } else { format!(" at {size}") };
    format!("{} = {}{of}", measure.name, measure.procedure)
}
