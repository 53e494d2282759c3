//! What a procedure found, and how it got there.

use std::borrow::Cow;
use std::collections::BTreeSet;

use trafspec_ir::program::{Figure, Measure, Metric, Procedure, Subject, TrafficId};
use trafspec_ir::trial::MeasureTraffic;
use trafspec_ir::units::{Exact, Nanos, Quantity, Time};

use crate::results::{Reading, Summary, TrialResults, Why};

/// Stands for "any amount". It is far beyond every real figure, and small enough to calculate with.
pub(crate) const UNBOUNDED: Exact = Exact::whole(1_000_000_000_000_000_000);

/// The figures for which that of several members is the sum of their own.
const ADDITIVE: [Metric; 6] = [
    Metric::Figure(Figure::UpperPps),
    Metric::Figure(Figure::ConditionalPps),
    Metric::Cps,
    Metric::Figure(Figure::Pps),
    Metric::Figure(Figure::Bps),
    Metric::Figure(Figure::Share),
];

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
    /// For the whole and then each member; where there are steps, for each in turn. Empty if the measure is invalid.
    pub rows: Vec<Row>,
    pub log: Vec<LoggedTrial>,
    /// How the run differed from the standard.
    pub deviations: Vec<String>,
    pub notes: Vec<String>,
    /// What the tester saw in the lightest trial that did not pass.
    pub why: Vec<Why>,
    /// Why there is no figure.
    pub invalid: Option<String>,
    /// The load of the first trial of a search in which `background` with `to = none` got through.
    pub(crate) leaked_at: Option<Exact>,
    /// Under these, criteria that fail are invalid.
    pub doubts: Vec<String>,
    /// For `latency`, the frames' own time on the links in and out. Less this, a latency is last-in first-out (RFC 1242).
    pub serialisation: Vec<(TrafficId, Time)>,
    /// For a search of throughput, each member's lowest rate that failed. If none did, it is the rate that passed.
    pub(super) failed_rates: Vec<Exact>,
    /// How long each trial lasted.
    pub(crate) duration: Time,
}

#[derive(Clone, Debug)]
pub struct Row {
    /// The step of a `frame_loss`, or the loss that a goal of `mlrsearch` allows.
    pub load: Option<Exact>,
    /// `None` for the whole.
    pub traffic: Option<TrafficId>,
    pub(super) figures: Vec<(Metric, Reading)>,
    /// Over all its trials, for `latency` and `frame_loss`.
    pub summary: Option<Summary>,
    /// The figures that are not the device's own limit, because the search could not reach it.
    pub(super) bounds: Vec<(Metric, Bound)>,
    /// The figures that a search's resolution leaves inexact.
    pub(crate) imprecise: Vec<Imprecision>,
    /// The figures that are means of samples of which the device lost some, so that no criterion on them can pass.
    pub(crate) incomplete: Vec<Metric>,
    /// The share of a class's rate that arrived when all classes ran at their results. Only this adds to a total.
    pub(super) kept_together: Exact,
    /// This is set if frames that the row is about were never sent or never arrived. No criterion on it can then pass.
    pub(crate) untested: Option<Untested>,
    /// Whether a trial that was not clean ended the search. Its figures then meet no upper limit.
    pub(crate) ended_unclean: bool,
    /// A member's own loss at the rate found, if it is more than the search allowed of all the members together.
    pub(crate) heavy_loss: Option<Exact>,
    /// The counts that frames in doubt may raise, each with the reason.
    pub(crate) in_doubt: Vec<(Metric, String)>,
    /// How many frames in doubt may be misdirected, corrupted or repeated ones of this row, and why.
    pub(crate) possible_strays: Option<(u64, &'static str)>,
    /// How many of its duplicates differ from `arrives`.
    pub(crate) altered_copies: u64,
    /// Its trials listened for this long after their last frames.
    pub(crate) settle: Time,
    /// No frame of its trials left later than this.
    pub(crate) max_lateness: Nanos,
}

/// Says that the device's limit is at least a row's figure, and may be more.
#[derive(Clone, Debug)]
pub(crate) struct Bound {
    /// How much more it may be.
    pub above: Exact,
    pub why: String,
    /// Whether the search ended because a port was full.
    pub is_line_rate: bool,
}

/// Says how far below and above a row's figure the device's own may be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Imprecision {
    pub metric: Metric,
    pub below: Exact,
    pub above: Exact,
    pub why: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Untested {
    /// The rate came from a search in which the device passed none.
    NoThroughput,
    /// The search's own figure is 0 because even its smallest trial delivered nothing, or was not clean.
    NothingPassed,
    /// The search's own figure is 0 because some of the frames were lost or harmed at every rate that sent them.
    LostAtAnyRate,
    /// This member's rate came to less than one frame in a trial.
    TooSlow(TrafficId),
    /// Not one frame of this member arrived in any trial, or for a flow, not one whole conversation.
    NeverArrived(TrafficId),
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
    /// Frames arrived that should not have, whatever was lost. Holds them in words.
    Unclean(String),
    /// With the reason. Nothing was concluded from it.
    Invalid(String),
}

impl Row {
    pub(super) fn new(traffic: Option<TrafficId>) -> Self {
        Self {
            load: None,
            traffic,
            figures: Vec::new(),
            summary: None,
            bounds: Vec::new(),
            imprecise: Vec::new(),
            incomplete: Vec::new(),
            kept_together: Exact::ONE,
            untested: None,
            ended_unclean: false,
            heavy_loss: None,
            in_doubt: Vec::new(),
            possible_strays: None,
            altered_copies: 0,
            settle: Time::ZERO,
            max_lateness: Nanos(0),
        }
    }

    /// Takes over the margins that one of its trials has on latency.
    pub(super) fn allow_for_rounded_latency(&mut self, results: &TrialResults) {
        let why = "the tester gives latency only roughly; leave more room in the limit";
        for margin in &results.margins {
            for &(_, metric) in Metric::ALL {
                if matches!(metric, Metric::Latency(_)) && (margin.metrics)(metric) {
                    self.imprecise.push(Imprecision { metric, below: margin.below, above: margin.above, why });
                }
            }
        }
    }

    pub(super) fn add_possible_strays(&mut self, more: Option<(u64, &'static str)>) {
        if let Some((frames, why)) = more {
            self.possible_strays.get_or_insert((0, why)).0 += frames;
        }
    }

    pub(super) fn set(&mut self, figure: Figure, value: Exact) {
        self.set_result(Metric::Figure(figure), value);
    }

    pub(super) fn set_result(&mut self, metric: Metric, value: Exact) {
        self.figures.push((metric, Reading::Value(Quantity::new(value, metric.unit()))));
    }

    /// Records that a figure may be as high as `most`, if the spec's own `resolution` stopped its search early.
    ///
    /// By default a search finds a figure to within 1% of itself, and such a figure is taken as it stands.
    pub(super) fn mark_coarse(&mut self, measure: &Measure, metric: Metric, most: Exact) {
        let Some(figure) = self.get(metric).value() else { return };
        let above = most - figure.value;
        if measure.resolution.is_some() && above > figure.value * Exact::ratio(1, 100) {
            let why = "the search stopped before it could tell, since the device's limit lies between the last trial \
                       that passed and the next that failed; lower `resolution`";
            self.imprecise.push(Imprecision { metric, below: Exact::ZERO, above, why });
        }
    }

    pub fn get(&self, metric: Metric) -> Reading {
        let figure = self.figures.iter().find(|(figure, _)| *figure == metric);
        let reading = figure.map(|(_, reading)| reading.clone()).or_else(|| Some(self.summary.as_ref()?.get(metric)));
        reading.unwrap_or_else(|| Reading::Unmeasured("the procedure did not find this".to_owned()))
    }

    pub(crate) fn bound(&self, metric: Metric) -> Option<&Bound> {
        self.bounds.iter().find(|(bounded, _)| *bounded == metric).map(|(_, bound)| bound)
    }

    /// The bounds on the sums of these rows' figures.
    ///
    /// Streams share the device, so where one of them met the device's limit, their total rate met it too.
    pub(super) fn summed_bounds(rows: &[&Self]) -> Vec<(Metric, Bound)> {
        let mut summed = Vec::new();
        for metric in ADDITIVE {
            let bounds: Vec<&Bound> = rows.iter().filter_map(|row| row.bound(metric)).collect();
            let Some(&first) = bounds.first() else { continue };
            if rows.iter().any(|row| row.kept_together < Exact::ONE) {
                continue;
            }
            let are_alike = bounds.iter().all(|bound| bound.is_line_rate == first.is_line_rate);
            if bounds.len() == rows.len() && are_alike {
                let above = bounds.iter().map(|bound| bound.above).sum::<Exact>().min(UNBOUNDED);
                summed.push((metric, Bound { above, ..first.clone() }));
            }
        }
        summed
    }

    /// How inexact the sums of these rows' figures are.
    pub(super) fn summed_imprecision(rows: &[&Self]) -> Vec<Imprecision> {
        let mut summed: Vec<Imprecision> = Vec::new();
        // The load of the busiest port moves by no more than those of all the members together.
        let is_summed = |metric| ADDITIVE.contains(&metric) || metric == Metric::Figure(Figure::Load);
        for own in rows.iter().flat_map(|row| &row.imprecise).filter(|own| is_summed(own.metric)) {
            match summed.iter_mut().find(|sum| sum.metric == own.metric) {
                Some(sum) => (sum.below, sum.above) = (sum.below + own.below, sum.above + own.above),
                None => summed.push(*own),
            }
        }
        summed
    }

    /// What this row adds to the figure of several.
    fn part_of_total(&self, metric: Metric) -> Option<Exact> {
        let figure = self.get(metric).value()?.value;
        let is_rate = matches!(metric, Metric::Figure(Figure::Pps | Figure::Bps));
        Some(if is_rate { figure * self.kept_together } else { figure })
    }

    /// One row for several members. `results` are those that their procedure gives.
    fn combined(rows: &[&Self], results: &[Metric]) -> Self {
        let mut total = Self::new(None);
        for &metric in results {
            if ADDITIVE.contains(&metric) {
                let values: Option<Exact> = rows.iter().map(|row| row.part_of_total(metric)).sum();
                match values {
                    Some(sum) => total.set_result(metric, sum),
                    None => {
                        let blank = rows.iter().map(|row| row.get(metric)).find(|reading| reading.value().is_none());
                        total.figures.push((metric, blank.unwrap_or(Reading::NothingArrived)));
                    }
                }
            } else if matches!(metric, Metric::Figure(_)) {
                total.figures.push((metric, Reading::Unmeasured("ask for the whole, or for one stream".to_owned())));
            }
        }
        for summary in rows.iter().filter_map(|row| row.summary.as_ref()) {
            total.summary.get_or_insert_default().add_beside(summary);
        }
        total.bounds = Self::summed_bounds(rows);
        total.imprecise = Self::summed_imprecision(rows);
        total.untested = rows.iter().find_map(|row| row.untested);
        total.ended_unclean = rows.iter().any(|row| row.ended_unclean);
        total.heavy_loss = rows.iter().filter_map(|row| row.heavy_loss).max();
        total.in_doubt = rows.iter().flat_map(|row| row.in_doubt.iter().cloned()).collect();
        for row in rows {
            total.add_possible_strays(row.possible_strays);
            total.altered_copies += row.altered_copies;
            total.settle = row.settle;
            total.max_lateness = total.max_lateness.max(row.max_lateness);
        }
        total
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
            why: Vec::new(),
            invalid: None,
            leaked_at: None,
            doubts: Vec::new(),
            serialisation: Vec::new(),
            failed_rates: Vec::new(),
            duration: measure.duration(),
        }
    }

    pub(super) fn describe(&mut self, traffic: &MeasureTraffic<'_>) {
        let most = |either_way| traffic.scaled_to_line_rate(&traffic.declared_rates(), either_way).into_iter().sum();
        (self.size, self.most_pps, self.most_pps_either_way) = (traffic.members[0].mean_size, most(false), most(true));
    }

    /// The rates that this search found, as the same bit rates in the frames of `traffic`.
    pub(super) fn rates_for(&self, traffic: &MeasureTraffic<'_>) -> Result<Vec<Exact>, String> {
        let mut rates = Vec::new();
        // Both measures have the same members in the same order, and the first row is the whole's.
        for (index, member) in traffic.members.iter().enumerate() {
            let bits = self.rows.get(index + 1).and_then(|row| row.get(Metric::Figure(Figure::Bps)).value());
            let bits = bits.ok_or_else(|| format!("`{}` found no rate to run at", self.name))?;
            rates.push(bits.value / member.bits_per_frame);
        }
        Ok(rates)
    }

    /// Whether this search found the device's own limit, or else that it keeps up with a full port.
    pub(super) fn found_a_limit(&self) -> bool {
        let is_open = |row: &Row| {
            row.untested.is_some() || row.ended_unclean || row.bounds.iter().any(|(_, bound)| !bound.is_line_rate)
        };
        !self.rows.iter().any(is_open)
    }

    /// The figures of a subject, at one step of a `frame_loss`. The error says why there are none.
    pub(crate) fn row(&self, load: Option<Exact>, subject: &Subject) -> Result<Cow<'_, Row>, String> {
        let wanted: BTreeSet<Option<TrafficId>> = match subject {
            Subject::Traffic(ids) => ids.iter().copied().map(Some).collect(),
            _ => BTreeSet::from([None]),
        };
        let rows: Vec<&Row> =
            self.rows.iter().filter(|row| row.load == load && wanted.contains(&row.traffic)).collect();
        match rows[..] {
            [] => Err(self.invalid.clone().unwrap_or_else(|| "that step was not run".to_owned())),
            [row] => Ok(Cow::Borrowed(row)),
            // Each member's longest burst was found in another trial, so their sum never passed.
            _ if matches!(self.procedure, Procedure::BackToBack { .. }) && rows.len() + 1 == self.rows.len() => {
                Ok(Cow::Borrowed(&self.rows[0]))
            }
            _ => Ok(Cow::Owned(Row::combined(&rows, &self.procedure.results()))),
        }
    }
}
