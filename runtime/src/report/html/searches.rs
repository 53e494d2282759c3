//! Each search of a family of tests: what it found, and its rounds.

use trafspec_ir::program::Metric;
use trafspec_ir::units::{Quantity, Unit};

use super::chart::{Axis, Chart, Mark, Series};
use super::{Block, Grid};
use crate::judge::Verdict;
use crate::report::cell;
use crate::report::stored::{StoredRound, StoredSearch, StoredTest, quantity};

/// RFC 2889 5.7 asks for these of each round.
const COUNTS: [Metric; 3] = [Metric::Sent, Metric::Received, Metric::Misdirected];
/// The counts of more trials than this do not fit across a printed page, so only those of the last are shown.
const TRIALS_SHOWN: usize = 2;

pub(super) fn blocks(tests: &[StoredTest]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for test in tests {
        for (name, search) in test.searches.iter() {
            blocks.push(Block::Heading(format!("Search for {name} in {}: {}", test.name, search.finding())));
            blocks.push(Block::charts(chart(name, search)));
            blocks.push(round_table(name, search));
        }
    }
    blocks
}

fn round_table(name: &str, search: &StoredSearch) -> Block {
    let mut grid = Grid { text_columns: 2, ..Grid::default() };
    let mut headings = vec![name.to_owned(), "Outcome".to_owned()];
    let trials = search.rounds.first().map_or(&[][..], |round| &round.test.trials);
    let shown = trials.len().saturating_sub(TRIALS_SHOWN)..trials.len();
    if !shown.is_empty() {
        grid.groups.push((String::new(), headings.len()));
    }
    for trial in &trials[shown.clone()] {
        let title = trial.name.as_ref().map_or_else(|| "Frames".to_owned(), |name| format!("Trial {name}"));
        grid.groups.push((title, COUNTS.len()));
        headings.extend(COUNTS.map(|metric| metric.name().to_owned()));
    }
    grid.rows.push(headings);
    for round in &search.rounds {
        let mut row = vec![round.value_text.clone(), round.outcome()];
        for trial in shown.clone().map(|at| round.test.trials.get(at)) {
            row.extend(COUNTS.map(|metric| cell(trial.and_then(|trial| trial.all.get(metric)))));
        }
        grid.rows.push(row);
    }
    Block::Table(grid)
}

/// Returns `None` if the values are not numbers.
fn chart(name: &str, search: &StoredSearch) -> Option<Chart> {
    let unit_of = |round: &StoredRound| Some(round.value_text.replace(',', "").parse::<Quantity>().ok()?.unit);
    let unit = search.rounds.iter().filter_map(unit_of).find(|&unit| unit != Unit::Number).unwrap_or(Unit::Number);
    let mut series = Vec::new();
    for (colour, (verdict, word)) in [(Verdict::Pass, "passed"), (Verdict::Fail, "failed")].into_iter().enumerate() {
        let mut points = Vec::new();
        for (x, round) in (0..).zip(&search.rounds) {
            let value = quantity(round.value?, unit)?.value.to_f64();
            points.push((f64::from(x), (round.verdict == verdict).then_some(value)));
        }
        series.push(Series { name: word.to_owned(), colour: Some(colour), dash: 0, points });
    }
    Some(Chart {
        title: format!("Values of {name} that were tried"),
        x_title: "Round",
        x: Axis::Named((1..=search.rounds.len()).map(|number| number.to_string()).collect()),
        y: Axis::Wide(unit),
        mark: Mark::Bars,
        series,
        markers: Vec::new(),
    })
}
