//! The tables and graphs that RFC 2889 and RFC 3918 ask for, in tests that are tagged with their names.

use trafspec_ir::program::{Direction, Figure, Metric};
use trafspec_ir::units::{Quantity, Unit};

use super::chart::{Axis, COLOURS, Chart, Mark, Series};
use super::measure_group::{Entry, MeasureGroup, distinct};
use super::{Block, Grid};
use crate::judge::Verdict;
use crate::report::cell;
use crate::report::stored::{ALL, StoredCheck, StoredRow, StoredTest, quantity};

const TAGS: [&str; 2] = ["rfc2889", "rfc3918"];
const OFFERED: Metric = Metric::Figure(Figure::Pps);
const FORWARDED: Metric = Metric::Pps(Direction::Rx);
/// Columns of figures that fit across a printed page.
const TABLE_WIDTH: usize = 6;

pub(super) fn blocks(tests: &[StoredTest]) -> Vec<Block> {
    if !tests.iter().any(|test| test.tags.iter().any(|tag| TAGS.contains(&tag.as_str()))) {
        return Vec::new();
    }
    let mut blocks = forwarding_rates(&MeasureGroup::new(tests, "frame_loss").entries);
    blocks.extend(figures_by_port(tests));
    blocks
}

/// The steps of a `frame_loss`, from the highest load down, each for all its traffic together.
fn totals<'a>(entry: &Entry<'a>) -> impl Iterator<Item = &'a StoredRow> + use<'a> {
    entry.measure.rows.iter().filter(|row| row.traffic == ALL)
}

fn forwarding_rates(entries: &[Entry<'_>]) -> Vec<Block> {
    if entries.is_empty() {
        return Vec::new();
    }
    let mut grid = Grid { text_columns: 1, ..Grid::default() };
    let groups = [("", 1), ("At maximum offered load", 3), ("At maximum forwarding rate", 3)];
    grid.groups = groups.map(|(title, columns)| (title.to_owned(), columns)).into();
    let headings = ["Case", "Offered", "Forwarded", "Flooded", "Offered", "Forwarded", "Flooded"];
    grid.rows.push(headings.map(String::from).into());
    for entry in entries {
        let fastest = totals(entry).max_by_key(|row| row.figures.get(FORWARDED).map(|rate| rate.value));
        let mut cells = vec![entry.label()];
        for row in [totals(entry).next(), fastest] {
            let read = |metric| row.and_then(|row| row.figures.get(metric));
            let whole = |rate: Option<Quantity>| rate.map_or_else(|| cell(None), |rate| format!("{rate:.0}"));
            cells.extend([whole(read(OFFERED)), whole(read(FORWARDED)), cell(read(Metric::Misdirected))]);
        }
        grid.rows.push(cells);
    }
    vec![
        Block::Heading("Forwarding rate (RFC 2889 5.1, 5.6)".to_owned()),
        Block::Text(
            "A frame is forwarded if it reaches the port that it was sent to, and flooded if it reaches another. A \
             broadcast frame is offered once, and forwarded once to each port.",
        ),
        Block::charts(entries.chunks(COLOURS).map(forwarding_chart)),
        Block::Table(grid),
    ]
}

fn forwarding_chart(entries: &[Entry<'_>]) -> Chart {
    let point = |row: &StoredRow| {
        let forwarded = row.figures.get(FORWARDED).map(|rate| rate.value.to_f64());
        Some((row.load?.value.to_f64(), forwarded))
    };
    let series = entries.iter().enumerate().map(|(colour, entry)| Series {
        name: entry.label(),
        colour: Some(colour),
        dash: 0,
        points: totals(entry).filter_map(point).collect(),
    });
    Chart {
        title: "Forwarding rate".to_owned(),
        x_title: "Total load, of the busiest port",
        x: Axis::Percent,
        y: Axis::Linear(Unit::FrameRate),
        mark: Mark::Dots,
        series: series.collect(),
        markers: Vec::new(),
    }
}

/// What tells a test from the others of its family.
fn case(test: &StoredTest) -> String {
    let values: Vec<&str> =
        test.variables.iter().flat_map(|variables| variables.values()).map(String::as_str).collect();
    if values.is_empty() { test.name.clone() } else { values.join(", ") }
}

/// Both standards want a figure for each receiving port, which is what a criterion with a `for` observes.
fn figures_by_port(tests: &[StoredTest]) -> Vec<Block> {
    let checks = || tests.iter().flat_map(|test| &test.checks).filter(|check| check.binding.is_some());
    let mut blocks = Vec::new();
    for source in distinct(checks().map(|check| check.source.as_str())) {
        let of_source = || checks().filter(|check| check.source == source);
        let ports = distinct(of_source().filter_map(|check| check.binding.as_deref()));
        blocks.push(Block::Heading(format!("By port: {source}")));
        if let Some((_, limit)) = of_source().find_map(StoredCheck::limit)
            && !limit.value.is_zero()
        {
            blocks.push(Block::charts(ports.chunks(COLOURS).map(|ports| port_chart(tests, source, ports, limit.unit))));
        }
        blocks.extend(ports.chunks(TABLE_WIDTH).map(|ports| port_table(tests, source, ports)));
    }
    blocks
}

fn check_of<'a>(test: &'a StoredTest, source: &str, binding: &str) -> Option<&'a StoredCheck> {
    test.checks.iter().find(|check| check.source == source && check.binding.as_deref() == Some(binding))
}

fn observed(check: &StoredCheck) -> String {
    let value = check.observed_text.as_deref().unwrap_or("no value");
    match check.verdict {
        Verdict::Pass | Verdict::Measured => value.to_owned(),
        Verdict::Fail => format!("{value} (failed)"),
        Verdict::Invalid => format!("{value} (invalid)"),
    }
}

fn port_table(tests: &[StoredTest], source: &str, ports: &[&str]) -> Block {
    let mut rows = vec![["Case"].iter().chain(ports).map(|&heading| heading.to_owned()).collect()];
    for test in tests {
        let cells = ports.iter().map(|port| check_of(test, source, port).map_or_else(|| cell(None), observed));
        rows.push([case(test)].into_iter().chain(cells).collect());
    }
    Block::Table(Grid { rows, text_columns: 1, ..Grid::default() })
}

fn port_chart(tests: &[StoredTest], source: &str, ports: &[&str], unit: Unit) -> Chart {
    let series = ports.iter().enumerate().map(|(colour, &port)| {
        let value = |test| {
            let check = check_of(test, source, port).filter(|check| check.verdict != Verdict::Invalid)?;
            Some(quantity(check.observed.as_f64()?, unit)?.value.to_f64())
        };
        let points = (0..).zip(tests).map(|(x, test)| (f64::from(x), value(test))).collect();
        Series { name: port.to_owned(), colour: Some(colour), dash: 0, points }
    });
    Chart {
        title: "Observed on each port".to_owned(),
        x_title: "",
        x: Axis::Named(tests.iter().map(case).collect()),
        y: Axis::Linear(unit),
        mark: Mark::Bars,
        series: series.collect(),
        markers: Vec::new(),
    }
}
