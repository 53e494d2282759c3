//! The members of a family of tests side by side, by frame size and by case.

use std::collections::HashMap;

use trafspec_ir::units::{Quantity, Unit};

use super::chart::{Axis, COLOURS, Chart, Mark, Series};
use super::measure_group::distinct;
use super::{Block, Grid};
use crate::judge::Verdict;
use crate::report::stored::{StoredCheck, StoredTest};

/// So many criteria fit across a printed page as headings.
const CRITERIA_IN_A_TABLE: usize = 4;
const MOST_CRITERIA: usize = 16;

/// Those of its variables that are taken, by name: `size = 64B`.
pub(super) fn variables_in_words(test: &StoredTest, take: impl Fn(&str) -> bool) -> String {
    let variables = test.variables.iter().flat_map(|variables| variables.iter()).filter(|(name, _)| take(name));
    variables.map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
}

/// The first of a test's variables that is a size, by its name and its value.
fn size_of(test: &StoredTest) -> Option<(&str, Quantity)> {
    test.variables.as_ref()?.iter().find_map(|(name, value)| {
        Some((name, value.replace(',', "").parse::<Quantity>().ok().filter(|size| size.unit == Unit::Size)?))
    })
}

/// One figure against the family's size, with a line for each case of its other variables. `None` if it has one size.
pub(super) fn by_size(
    tests: &[StoredTest],
    title: String,
    figure: impl Fn(&StoredTest) -> Option<Quantity>,
) -> Option<Chart> {
    let mut points = Vec::new();
    for test in tests {
        let Some((variable, size)) = size_of(test) else { continue };
        points.push((variables_in_words(test, |name| name != variable), size, figure(test)));
    }
    let mut sizes = distinct(points.iter().map(|&(_, size, _)| size));
    sizes.sort_by_key(|size| size.value);
    let unit = points.iter().find_map(|(.., figure)| figure.filter(|it| !it.value.is_zero()))?.unit;
    let cases = distinct(points.iter().map(|(case, ..)| case));
    if sizes.len() < 2 || cases.len() > COLOURS {
        return None;
    }
    let figures: HashMap<_, _> = points.iter().map(|(case, size, figure)| ((case, *size), *figure)).collect();
    let series = cases.into_iter().enumerate().map(|(colour, case)| {
        let at = |size| *figures.get(&(case, size))?;
        Series {
            name: if case.is_empty() { "measured".to_owned() } else { case.clone() },
            colour: Some(colour),
            dash: 0,
            points: (0..).zip(&sizes).map(|(x, &size)| (f64::from(x), at(size).map(|it| it.value.to_f64()))).collect(),
        }
    });
    Some(Chart {
        title,
        x_title: "Frame size",
        series: series.collect(),
        x: Axis::Named(sizes.iter().map(|size| size.to_string().replace(',', "")).collect()),
        y: Axis::Wide(if unit == Unit::L2BitRate { Unit::BitRate } else { unit }),
        mark: Mark::Dots,
        markers: Vec::new(),
    })
}

/// What each criterion observed in each member. A suite that is written in the language has its results there.
pub(super) fn criteria_blocks(tests: &[StoredTest]) -> Vec<Block> {
    let sources = criteria_with_figures(tests);
    if tests.len() < 2 || sources.is_empty() {
        return Vec::new();
    }
    let charts = sources.iter().filter_map(|&source| {
        by_size(tests, source.to_owned(), |test| match observed(test, source)[..] {
            [only] => Some(only),
            _ => None,
        })
    });
    let mut blocks = vec![Block::Heading("Observed for each requirement".to_owned()), Block::charts(charts)];
    for sources in sources.chunks(CRITERIA_IN_A_TABLE) {
        let mut rows = vec![["Case"].iter().chain(sources).map(|&heading| heading.to_owned()).collect()];
        for test in tests {
            rows.push(
                [variables_in_words(test, |_| true)]
                    .into_iter()
                    .chain(sources.iter().map(|source| criterion_cell(test, source)))
                    .collect(),
            );
        }
        blocks.push(Block::Table(Grid { rows, text_columns: 1, ..Grid::default() }));
    }
    blocks
}

/// Each criterion that is one comparison, as written. A measure has tables of its own, so those on one are left out.
pub(super) fn criteria_with_figures(tests: &[StoredTest]) -> Vec<&str> {
    let mut sources = Vec::new();
    for test in tests {
        let is_on_measure =
            |source: &str| source.split(['.', '[']).next().is_some_and(|it| test.measures.get(it).is_some());
        let checks = test.checks.iter().filter(|check| is_one_figure(check) && !is_on_measure(&check.source));
        sources.extend(checks.map(|check| check.source.as_str()));
    }
    distinct(sources).into_iter().take(MOST_CRITERIA).collect()
}

/// Of several comparisons, only the one that decided is stored, and that may be another in each member.
fn is_one_figure(check: &StoredCheck) -> bool {
    check.observed.is_number() && !check.source.split(' ').any(|word| ["and", "or", "if"].contains(&word))
}

pub(super) fn observed(test: &StoredTest, source: &str) -> Vec<Quantity> {
    let checks = test.checks.iter().filter(|check| check.source == source && check.verdict != Verdict::Invalid);
    checks.filter_map(StoredCheck::observed_quantity).collect()
}

/// A criterion with a `for` has a range.
fn criterion_cell(test: &StoredTest, source: &str) -> String {
    let values = range(observed(test, source).into_iter()).unwrap_or_else(|| "-".to_owned());
    match test.checks.iter().filter(|check| check.source == source).map(|check| check.verdict).max() {
        Some(Verdict::Fail) => format!("{values} (failed)"),
        Some(Verdict::Invalid) => format!("{values} (invalid)"),
        _ => values,
    }
}

/// The least and the most of some figures, rounded for a summary.
pub(super) fn range(values: impl Iterator<Item = Quantity> + Clone) -> Option<String> {
    let shown = |value: Quantity| match value.unit {
        Unit::Number | Unit::FrameRate | Unit::ConnectionRate => format!("{value:.0}"),
        _ => format!("{value:.2}"),
    };
    let least = shown(values.clone().min_by_key(|it| it.value)?);
    let most = shown(values.max_by_key(|it| it.value)?);
    Some(if least == most { least } else { format!("{least} to {most}") })
}
