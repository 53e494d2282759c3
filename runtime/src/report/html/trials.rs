//! The trials that a test spells out: their streams, and what happened over time.

use trafspec_ir::program::{Metric, Statistic};
use trafspec_ir::units::Unit;

use super::chart::{Axis, COLOURS, Chart, Mark, Series};
use super::over_time::{connection_charts, probe_chart, traffic_charts};
use super::parts::{share_blocks, tracked_blocks, worst_part_blocks};
use super::{Block, overview};
use crate::judge::Verdict;
use crate::report::stored::{ALL, Figures, StoredTest, StoredTrial};
use crate::report::why;

const PERCENTILES: [(&str, Statistic); 6] = [
    ("min", Statistic::Min),
    ("50%", Statistic::PerMille(500)),
    ("90%", Statistic::PerMille(900)),
    ("99%", Statistic::PerMille(990)),
    ("99.9%", Statistic::PerMille(999)),
    ("max", Statistic::Max),
];

/// In a family with more trials than this, those of the tests that passed are folded.
const MOST_TRIALS_UNFOLDED: usize = 4;

pub(super) fn blocks(tests: &[StoredTest]) -> Vec<Block> {
    let trials: usize = tests.iter().map(|test| test.trials.len()).sum();
    let mut blocks = if trials > 1 { overview::blocks(tests) } else { Vec::new() };
    let mut folded = Vec::new();
    for test in tests {
        for trial in &test.trials {
            let name = trial.name.as_ref().map(|name| format!(", trial {name}")).unwrap_or_default();
            let title = format!("Traffic of {}{name}", test.name);
            if trials > MOST_TRIALS_UNFOLDED && test.verdict <= Verdict::Pass {
                folded.push(Block::Folded(title, trial_blocks(trial)));
            } else {
                blocks.push(Block::Heading(title));
                blocks.extend(trial_blocks(trial));
            }
        }
    }
    if !folded.is_empty() {
        blocks.push(Block::Folded(format!("Each trial of the tests that passed ({})", folded.len()), folded));
    }
    blocks.extend(tests.iter().flat_map(worst_part_blocks));
    blocks
}

fn trial_blocks(trial: &StoredTrial) -> Vec<Block> {
    let charted =
        if trial.traffic.0.len() > COLOURS { vec![(ALL, &trial.all)] } else { trial.traffic.iter().collect() };
    let mut charts = traffic_charts(trial);
    charts.push(latency_distribution("Latency distribution".to_owned(), charted.into_iter()));
    charts.extend(connection_charts(trial));
    charts.extend(trial.probes.iter().map(|(name, probe)| probe_chart(trial, name, probe)));
    let events = trial.event_lines().into_iter().map(|(label, words)| format!("{label} {words}"));

    let mut blocks = vec![Block::table(trial.stream_table())];
    blocks.extend(trial.flow_tables().into_iter().map(Block::table));
    blocks.extend([
        Block::charts(charts),
        Block::List("Sent by the device", trial.listen_lines()),
        Block::List("Events", events.collect()),
        Block::List("Why", why::shown(&trial.why)),
        Block::List("Notes", trial.notes()),
    ]);
    blocks.extend(share_blocks(trial));
    blocks.extend(tracked_blocks(trial));
    blocks
}

pub(super) fn latency_distribution<'a>(title: String, of: impl Iterator<Item = (&'a str, &'a Figures)>) -> Chart {
    let series = of.enumerate().map(|(colour, (name, figures))| {
        let latency = |statistic| Some(figures.get(Metric::Latency(statistic))?.value.to_f64());
        let points = (0..).zip(PERCENTILES).map(|(x, (_, statistic))| (f64::from(x), latency(statistic))).collect();
        Series { name: name.to_owned(), colour: Some(colour), dash: 0, points }
    });
    Chart {
        title,
        x_title: "Percentile of frames",
        x: Axis::Named(PERCENTILES.map(|(name, _)| name.to_owned()).into()),
        y: Axis::Wide(Unit::Time),
        mark: Mark::Dots,
        series: series.collect(),
        markers: Vec::new(),
    }
}
