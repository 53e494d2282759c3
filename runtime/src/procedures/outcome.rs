//! What a procedure found, and how it got there.

use trafspec_ir::program::{Figure, Measure, Metric, Procedure, Subject, TrafficId};
use trafspec_ir::trial::MeasureTraffic;
use trafspec_ir::units::{Exact, Nanos, Quantity, Time};

use crate::results::{Reading, Summary};

#[derive(Clone, Debug)]
pub struct MeasureOutcome {
    /// Its index in `Test::steps`.
    pub step: usize,
    pub name: String,
    pub procedure: Procedure,
    /// The mean size of the first member's frames, in bytes.
    pub size: Exact,
    /// Frames a second in all, with a sending port full: the theoretical line of RFC 2544.
    pub most_pps: Exact,
    /// The same with the busiest port full, in or out.
    pub most_pps_either_way: Exact,
    /// For the whole and then each member; with `frame_loss`, for each step in turn. Empty if the measure is invalid.
    pub rows: Vec<Row>,
    pub log: Vec<LoggedTrial>,
    /// How the run differed from the standard.
    pub deviations: Vec<String>,
    pub notes: Vec<String>,
    /// Why there is no figure.
    pub invalid: Option<String>,
    /// Under these, criteria that fail are invalid.
    pub doubts: Vec<String>,
    /// For `latency`, the frames' own time on the links in and out. Less this, a latency is last-in first-out (RFC 1242).
    pub serialisation: Vec<(TrafficId, Time)>,
}

#[derive(Clone, Debug)]
pub struct Row {
    /// The step of a `frame_loss`.
    pub load: Option<Exact>,
    /// `None` for the whole.
    pub traffic: Option<TrafficId>,
    pub(super) figures: Vec<(Metric, Reading)>,
    /// Over all its trials, for `latency` and `frame_loss`.
    pub summary: Option<Summary>,
}

#[derive(Clone, Debug)]
pub struct LoggedTrial {
    /// The member whose figure the trial sought, if it was one's.
    pub traffic: Option<TrafficId>,
    /// The share of the busiest sending port that was offered.
    pub load: Exact,
    /// These three are that member's, or of all. For flows they count conversations, and those not completed.
    pub pps: Exact,
    pub sent: u64,
    pub lost: u64,
    pub max_lateness: Nanos,
    pub end: TrialEnd,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TrialEnd {
    /// Loss was within the procedure's bound.
    Passed,
    Lossy,
    /// With the reason. Nothing was concluded from it.
    Invalid(String),
}

impl Row {
    pub(super) fn new(traffic: Option<TrafficId>) -> Self {
        Self { load: None, traffic, figures: Vec::new(), summary: None }
    }

    pub(super) fn set(&mut self, figure: Figure, value: Exact) {
        self.set_result(Metric::Figure(figure), value);
    }

    pub(super) fn set_result(&mut self, metric: Metric, value: Exact) {
        self.figures.push((metric, Reading::Value(Quantity::new(value, metric.unit()))));
    }

    pub fn get(&self, metric: Metric) -> Reading {
        let figure = self.figures.iter().find(|(figure, _)| *figure == metric);
        let reading = figure.map(|(_, reading)| reading.clone()).or_else(|| Some(self.summary.as_ref()?.get(metric)));
        reading.unwrap_or_else(|| Reading::Unmeasured("the procedure did not find this".to_owned()))
    }
}

impl MeasureOutcome {
    pub(super) fn new(step: usize, measure: &Measure) -> Self {
        Self {
            step,
            name: measure.name.clone(),
            procedure: measure.procedure.clone(),
            size: Exact::ZERO,
            most_pps: Exact::ZERO,
            most_pps_either_way: Exact::ZERO,
            rows: Vec::new(),
            log: Vec::new(),
            deviations: Vec::new(),
            notes: Vec::new(),
            invalid: None,
            doubts: Vec::new(),
            serialisation: Vec::new(),
        }
    }

    pub(super) fn describe(&mut self, traffic: &MeasureTraffic<'_>) {
        let most = |either_way| traffic.scaled_to_line_rate(&traffic.declared_rates(), either_way).into_iter().sum();
        (self.size, self.most_pps, self.most_pps_either_way) = (traffic.members[0].mean_size, most(false), most(true));
    }

    /// The rates that this search found, as the same bit rates in the frames of `traffic`.
    pub(super) fn rates_for(&self, traffic: &MeasureTraffic<'_>) -> Result<Vec<Exact>, String> {
        let rate = |member: &trafspec_ir::trial::MeasuredStream| {
            let bits = self.read(None, &Subject::Traffic(vec![member.id]), Metric::Figure(Figure::Bps)).value()?;
            Some(bits.value / member.bits_per_frame)
        };
        traffic
            .members
            .iter()
            .map(rate)
            .collect::<Option<_>>()
            .ok_or_else(|| format!("`{}` found no rate to run at", self.name))
    }

    pub fn read(&self, load: Option<Exact>, subject: &Subject, metric: Metric) -> Reading {
        let chosen = |row: &&Row| match subject {
            Subject::Traffic(ids) => row.traffic.is_some_and(|id| ids.contains(&id)),
            _ => row.traffic.is_none(),
        };
        let rows: Vec<&Row> = self.rows.iter().filter(|row| row.load == load).filter(chosen).collect();
        match (&rows[..], metric) {
            ([], _) => Reading::Unmeasured(self.invalid.clone().unwrap_or_else(|| "that step was not run".to_owned())),
            ([row], _) => row.get(metric),
            (_, Metric::Cps | Metric::Figure(Figure::Pps | Figure::Bps | Figure::Share | Figure::Frames)) => {
                let values = rows.iter().filter_map(|row| row.get(metric).value());
                Reading::Value(Quantity::new(values.map(|found| found.value).sum::<Exact>(), metric.unit()))
            }
            (_, Metric::Figure(_)) => Reading::Unmeasured("ask for the whole, or for one stream".to_owned()),
            _ => {
                let mut total = Summary::default();
                rows.iter().filter_map(|row| row.summary.as_ref()).for_each(|summary| total.add_beside(summary));
                total.get(metric)
            }
        }
    }
}
