//! The tables and graphs of `mlrsearch`: what RFC 9971 asks a report to give, and the way that each search took.

use trafspec_ir::program::Figure;
use trafspec_ir::units::Unit;

use super::Block;
use super::chart::{Axis, Chart, Mark, Series};
use super::measure_group::{Entry, MeasureGroup};
use crate::report::measure::Column;
use crate::report::stored::ALL;

pub(super) fn blocks(group: &MeasureGroup<'_>) -> Vec<Block> {
    let [lower, upper, conditional, load, bps] =
        [Figure::Pps, Figure::UpperPps, Figure::ConditionalPps, Figure::Load, Figure::Bps].map(Column::figure);
    let by_goal = group.by_goal();
    let mut charts =
        by_goal.by_size("Conditional throughput", || Axis::Linear(Unit::FrameRate), conditional, &[ALL], true);
    charts.extend(by_goal.by_size("Lower bound at layer 1", || Axis::Linear(Unit::BitRate), bps, &[ALL], false));
    let mut blocks = vec![
        Block::Heading("Throughput by loss ratio (MLRsearch, RFC 9971)".to_owned()),
        Block::Text(
            "The lower bound is the highest load that passed, and the upper bound the lowest that failed. The \
             conditional throughput is what the device forwarded at the lower bound. With no loss allowed this is the \
             non-drop rate (NDR), and otherwise a partial drop rate (PDR).",
        ),
        Block::charts(charts),
    ];
    let bounds = [("Lower bound", lower), ("Upper bound", upper), ("Conditional throughput", conditional)];
    blocks.extend(group.tables(&bounds, true));
    let rates =
        [("Load at the lower bound", load), ("Bit rate at layer 1", bps), ("Bit rate at layer 2", Column::Layer2)];
    blocks.extend(group.tables(&rates, false));
    blocks.push(Block::Folded(
        "The loads of each search".to_owned(),
        vec![Block::charts(group.entries.iter().map(path))],
    ));
    blocks
}

/// The load of each valid trial in turn, and the rate at which the device forwarded it.
fn path(entry: &Entry<'_>) -> Chart {
    let mut offered = Vec::new();
    let mut forwarded = Vec::new();
    for (number, trial) in (1..).zip(entry.measure.log.iter().filter(|trial| trial.end != "invalid")) {
        let loss = trial.lost as f64 / trial.sent.max(1) as f64;
        offered.push((f64::from(number), Some(trial.pps)));
        forwarded.push((f64::from(number), Some(trial.pps * (1.0 - loss))));
    }
    let series = |colour, name: &str, points| Series { name: name.to_owned(), colour: Some(colour), dash: 0, points };
    Chart {
        title: format!("Search at {}", entry.label()),
        x_title: "Trial",
        x: Axis::Linear(Unit::Number),
        y: Axis::Linear(Unit::FrameRate),
        mark: Mark::Dots,
        series: vec![series(0, "offered", offered), series(1, "forwarded", forwarded)],
        markers: Vec::new(),
    }
}
