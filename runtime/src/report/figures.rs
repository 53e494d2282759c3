//! Every figure of a test as one flat list, for a spreadsheet and for comparing two runs.

use std::collections::HashMap;

use trafspec_ir::program::{Direction, Figure, Metric, Statistic};
use trafspec_ir::units::{Quantity, Unit};

use super::measure::{Column, MEAN_LATENCY, distinct_rows};
use super::stored::{ALL, Figures, StoredCheck, StoredMeasure, StoredSearch, StoredTest, StoredTrial};
use crate::judge::Verdict;

/// The results of a stream that reports for people set against a baseline. CSV has them all.
const MAIN_RESULTS: [Metric; 15] = [
    Metric::Loss,
    Metric::Duplicates,
    Metric::Reordered,
    Metric::Misdirected,
    Metric::Corrupted,
    Metric::Altered,
    Metric::Pps(Direction::Rx),
    Metric::Bps(Direction::Rx),
    Metric::L2Bps(Direction::Rx),
    MEAN_LATENCY,
    Metric::Latency(Statistic::PerMille(990)),
    Metric::Latency(Statistic::Max),
    Metric::Jitter(Statistic::Mean),
    Metric::Cps,
    Metric::Tps,
];

/// Says which figure of a test this is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct FigureName {
    /// `trial`, `measure`, `search` or `expect`.
    pub kind: &'static str,
    /// The name of the trial or the measure, with the load of its step as in `f[90%]`.
    pub step: String,
    /// A stream, a port, `all` or a criterion.
    pub subject: String,
    pub figure: String,
}

pub(super) struct NamedFigure {
    pub name: FigureName,
    pub value: Quantity,
    /// This is `None` where neither way is better, as for the frames sent.
    pub more_is_better: Option<bool>,
    pub is_main: bool,
    /// Whether the tester did its part in the trial that gave it.
    pub is_valid: bool,
}

/// Gathers the figures of one trial or measure.
struct Gathering<'a> {
    kind: &'static str,
    step: String,
    is_valid: bool,
    figures: &'a mut Vec<NamedFigure>,
}

impl Gathering<'_> {
    fn add(&mut self, subject: &str, figure: &str, value: Quantity, more_is_better: Option<bool>, is_main: bool) {
        let name = FigureName {
            kind: self.kind,
            step: self.step.clone(),
            subject: subject.to_owned(),
            figure: figure.to_owned(),
        };
        self.figures.push(NamedFigure { name, value, more_is_better, is_main, is_valid: self.is_valid });
    }

    fn add_all(&mut self, subject: &str, figures: &Figures, main: &[Metric]) {
        for (metric, value) in figures.iter() {
            self.add(subject, metric.name(), value, more_is_better(metric), main.contains(&metric));
        }
    }
}

impl StoredTest {
    /// Only those that have a value.
    pub fn figures(&self) -> Vec<NamedFigure> {
        let mut figures = Vec::new();
        self.measures.values().for_each(|measure| add_measure(measure, &mut figures));
        self.searches.iter().for_each(|(name, search)| add_search(name, search, &mut figures));
        self.trials.iter().for_each(|trial| add_trial(trial, &mut figures));
        add_criteria(&self.checks, &mut figures);
        figures
    }
}

fn add_measure(measure: &StoredMeasure, figures: &mut Vec<NamedFigure>) {
    let columns = Column::of(measure);
    for row in distinct_rows(measure) {
        let step = row.load.map_or_else(|| measure.name.clone(), |load| format!("{}[{load}]", measure.name));
        let mut gathering = Gathering { kind: "measure", step, is_valid: true, figures };
        for (metric, value) in row.figures.iter() {
            let is_offered = row.figures.number(Metric::Sent).is_some() && is_rate_figure(metric);
            let direction = more_is_better(metric).filter(|_| !is_offered);
            // A load is the same change over again, and a share says nothing of speed.
            let repeats = matches!(metric, Metric::Figure(Figure::Load | Figure::Share) | Metric::Lost);
            let is_main = columns.contains(&Column::Result(metric)) && direction.is_some() && !repeats;
            gathering.add(&row.traffic, metric.name(), value, direction, is_main);
        }
        for &column in &columns {
            if let (Column::Layer2 | Column::Lifo(_), Some(value)) = (column, column.read(measure, row)) {
                let is_rate = column == Column::Layer2;
                gathering.add(&row.traffic, &column.name(), value, Some(is_rate), is_rate);
            }
        }
    }
}

fn add_search(name: &str, search: &StoredSearch, figures: &mut Vec<NamedFigure>) {
    let Some(found) = search.found() else { return };
    // Its list runs from easy to hard, which may be upward or downward.
    let other = search.rounds.iter().find(|round| round.verdict != Verdict::Invalid && round.value != search.value);
    let more_is_better = other.map(|round| (round.value > search.value) == (round.verdict == Verdict::Fail));
    Gathering { kind: "search", step: String::new(), is_valid: true, figures }.add(
        name,
        "found",
        found,
        more_is_better,
        true,
    );
}

fn add_trial(trial: &StoredTrial, figures: &mut Vec<NamedFigure>) {
    let step = trial.name.clone().unwrap_or_default();
    let mut gathering = Gathering { kind: "trial", step, is_valid: trial.tester.faults.is_empty(), figures };
    for (name, stream) in trial.traffic.iter() {
        gathering.add_all(name, stream, &MAIN_RESULTS);
    }
    gathering.add_all(ALL, &trial.all, if trial.traffic.0.len() > 1 { &MAIN_RESULTS } else { &[] });
    for (name, port) in trial.ports.iter() {
        gathering.add_all(&format!("port {name}"), port, &[]);
    }
    for (name, steps) in trial.steps.iter() {
        for (step, number) in steps.iter().zip(1..) {
            gathering.add_all(&format!("{name}.step({number})"), &step.figures, &[]);
        }
    }
    for (name, track) in trial.parts.iter() {
        for part in &track.parts {
            let subject = format!("{name} with {} {}", track.fields.join(", "), part.values.join(", "));
            gathering.add_all(&subject, &part.figures, &[]);
        }
    }
    for (name, probe) in trial.probes.iter() {
        gathering.add_all(&format!("probe {name}"), &probe.figures, &[Metric::Figure(Figure::Max)]);
    }
    for (name, listen) in trial.listens.iter() {
        for (metric, value) in listen.figures.iter() {
            gathering.add(&format!("listen {name}"), metric.name(), value, None, metric == Metric::Received);
        }
    }
}

/// A suite that is written in the language works out its figures in its criteria.
fn add_criteria(checks: &[StoredCheck], figures: &mut Vec<NamedFigure>) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for check in checks {
        let title = check.title();
        let number = uses.entry(title.clone()).or_default();
        *number += 1;
        let subject = if *number == 1 { title } else { format!("{title} ({number})") };
        let Some(value) = check.observed_quantity() else { continue };
        let direction = match check.limit() {
            Some((">" | ">=", _)) => Some(true),
            Some(("<" | "<=", _)) => Some(false),
            Some(("==", limit)) if limit.value.is_zero() => Some(false),
            _ => None,
        };
        // A first run lacks a baseline, and what it observed is none the worse for that.
        let lacks_baseline = check.reason.as_ref().is_some_and(|reason| reason.starts_with("`baseline("));
        let is_valid = check.verdict != Verdict::Invalid || lacks_baseline;
        let mut gathering = Gathering { kind: "expect", step: String::new(), is_valid, figures };
        gathering.add(&subject, "observed", value, direction, true);
    }
}

fn is_rate_figure(metric: Metric) -> bool {
    matches!(metric, Metric::Figure(Figure::Pps | Figure::Bps | Figure::Load))
}

fn more_is_better(metric: Metric) -> Option<bool> {
    use Metric::{Altered, Corrupted, Duplicates, Loss, Lost, Misdirected, Reordered};
    match metric {
        Lost | Loss | Duplicates | Reordered | Misdirected | Corrupted | Altered => Some(false),
        Metric::Latency(_) | Metric::Jitter(_) | Metric::Outage | Metric::LongestOutage => Some(false),
        Metric::Figure(Figure::TaggedLatency | Figure::TaggedJitter) => Some(false),
        Metric::Completed | Metric::Cps | Metric::Transactions | Metric::Tps => Some(true),
        Metric::Figure(Figure::Frames | Figure::BufferFrames | Figure::BufferTime | Figure::Connections) => Some(true),
        Metric::Figure(_) if metric.unit() == Unit::FrameRate => Some(true),
        _ if is_rate_figure(metric) || metric.counts_arrivals() => Some(true),
        _ => None,
    }
}
