//! All the trials of a family in one table, such as the steps of a service test or the latency at several loads.

use trafspec_ir::program::{Direction, Metric, Statistic};
use trafspec_ir::units::Unit;

use super::chart::{Axis, Chart, Mark, Series};
use super::family::{by_size, variables_in_words};
use super::{Block, Grid};
use crate::report::cell;
use crate::report::measure::{MEAN_LATENCY, without_layer};
use crate::report::stored::{ALL, Figures, StoredTest, StoredTrial};

/// A trial with more streams has one row, for all of them.
const MOST_STREAMS: usize = 2;
/// A test with fewer trials gets no graphs across them, and one with more could not label them.
const TRIALS_IN_A_GRAPH: std::ops::RangeInclusive<usize> = 3..=8;
const MOST_TESTS_WITH_GRAPHS: usize = 8;

const P99: Metric = Metric::Latency(Statistic::PerMille(990));
const GROUPS: [(&str, &[(&str, Metric)]); 5] = [
    ("Offered", &[("Layer 1", Metric::Bps(Direction::Tx)), ("Layer 2", Metric::L2Bps(Direction::Tx))]),
    (
        "Received",
        &[
            ("Frames", Metric::Pps(Direction::Rx)),
            ("Layer 1", Metric::Bps(Direction::Rx)),
            ("Layer 2", Metric::L2Bps(Direction::Rx)),
        ],
    ),
    ("", &[("Loss", Metric::Loss)]),
    (
        "Latency",
        &[
            ("Least", Metric::Latency(Statistic::Min)),
            ("Mean", MEAN_LATENCY),
            ("Most", Metric::Latency(Statistic::Max)),
        ],
    ),
    ("Jitter", &[("Mean", Metric::Jitter(Statistic::Mean))]),
];

pub(super) fn blocks(tests: &[StoredTest]) -> Vec<Block> {
    let mut charts = Vec::new();
    if tests.len() <= MOST_TESTS_WITH_GRAPHS {
        charts.extend(tests.iter().filter(|test| is_series(test)).flat_map(across_trials));
    }
    // Any trials before a test's last are taken to prepare the device.
    let has_only_trials = |test: &StoredTest| test.measures.is_empty() && test.searches.is_empty();
    if tests.iter().all(|test| test.trials.len() < *TRIALS_IN_A_GRAPH.start() && has_only_trials(test)) {
        for (title, metric) in [("Forwarding rate", Metric::Pps(Direction::Rx)), ("Mean latency", MEAN_LATENCY)] {
            charts.extend(by_size(tests, title.to_owned(), |test| valid_total(test.trials.last()?)?.get(metric)));
        }
    }
    vec![Block::Heading("All trials".to_owned()), Block::charts(charts), table(tests)]
}

/// Whether its trials are steps of one method. One in which nothing arrives mostly prepares the device, or tidies up.
fn is_series(test: &StoredTest) -> bool {
    TRIALS_IN_A_GRAPH.contains(&test.trials.len()) && test.trials.iter().all(|it| it.all.has_some(Metric::Received))
}

fn valid_total(trial: &StoredTrial) -> Option<&Figures> {
    trial.tester.faults.is_empty().then_some(&trial.all)
}

fn table(tests: &[StoredTest]) -> Block {
    let columns = || GROUPS.iter().flat_map(|(_, columns)| *columns);
    let mut groups = vec![(String::new(), 2)];
    groups.extend(GROUPS.map(|(title, columns)| (title.to_owned(), columns.len())));
    let headings = ["Trial", "Stream"].into_iter().chain(columns().map(|&(heading, _)| heading));
    let mut rows = vec![headings.map(str::to_owned).collect()];
    for test in tests {
        if tests.len() > 1 && !test.trials.is_empty() {
            rows.push(vec![variables_in_words(test, |_| true)]);
        }
        for trial in &test.trials {
            let invalid = if valid_total(trial).is_none() { " (invalid)" } else { "" };
            let name = format!("{}{invalid}", trial.name.as_deref().unwrap_or_default());
            let few = trial.traffic.0.len() <= MOST_STREAMS;
            for (stream, figures) in if few { trial.traffic.iter().collect() } else { vec![(ALL, &trial.all)] } {
                let cells = columns().map(|&(_, metric)| match figures.get(metric).map(without_layer) {
                    Some(rate) if rate.unit == Unit::FrameRate => format!("{rate:.0}"),
                    Some(value) if value.unit != Unit::Ratio => format!("{value:.2}"),
                    value => cell(value),
                });
                rows.push([name.clone(), stream.to_owned()].into_iter().chain(cells).collect());
            }
        }
    }
    Block::Table(Grid { groups, rows, text_columns: 2 })
}

fn across_trials(test: &StoredTest) -> [Chart; 2] {
    let chart = |title: &str, y, mark, lines: &[(&str, Metric)]| {
        let series = lines.iter().enumerate().map(|(colour, &(name, metric))| {
            let value = |trial| Some(valid_total(trial)?.get(metric)?.value.to_f64());
            let points = (0..).zip(&test.trials).map(|(x, trial)| (f64::from(x), value(trial))).collect();
            Series { name: name.to_owned(), colour: Some(colour), dash: 0, points }
        });
        Chart {
            title: format!("{title}: {}", test.name),
            x_title: "Trial",
            x: Axis::Named(test.trials.iter().map(|trial| trial.name.clone().unwrap_or_default()).collect()),
            y,
            mark,
            series: series.collect(),
            markers: Vec::new(),
        }
    };
    let rates = [("offered", Metric::L2Bps(Direction::Tx)), ("received", Metric::L2Bps(Direction::Rx))];
    [
        chart("Bit rate at layer 2", Axis::Linear(Unit::BitRate), Mark::Bars, &rates),
        chart("Latency", Axis::Wide(Unit::Time), Mark::Dots, &[("mean", MEAN_LATENCY), ("99th percentile", P99)]),
    ]
}
