//! The measures of one procedure across a family of tests, arranged by frame size, case and stream.

use std::collections::HashMap;

use trafspec_ir::units::{Exact, Quantity, Unit};

use super::chart::{Axis, COLOURS, Chart, DASHES, Mark, Series};
use super::{Block, Grid};
use crate::report::cell;
use crate::report::measure::{Column, steps};
use crate::report::stored::{ALL, StoredMeasure, StoredRow, StoredTest};

/// Columns of figures that fit across a printed page.
const TABLE_WIDTH: usize = 8;
const CASES_IN_A_BAR_CHART: usize = 4;

pub(super) struct Entry<'a> {
    pub measure: &'a StoredMeasure,
    /// All the measure's rows, or those of one step.
    rows: &'a [StoredRow],
    /// What tells it from the others of its size: the measure's name, and the family's other variables.
    pub case: String,
}

pub(super) struct MeasureGroup<'a> {
    pub entries: Vec<Entry<'a>>,
    /// The streams, if they are few enough to show, and then the whole if it is not just one of them.
    pub subjects: Vec<&'a str>,
    pub streams: usize,
}

/// In order of first appearance.
pub(super) fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// Whether a variable says nothing that the frame size does not.
fn is_size(at: usize, measures: &[(&[(String, String)], &StoredMeasure)]) -> bool {
    let mut by_size = HashMap::new();
    let values = || measures.iter().filter_map(|&(variables, measure)| Some((&variables.get(at)?.1, measure)));
    values().all(|(value, measure)| *by_size.entry((&measure.name, measure.size())).or_insert(value) == value)
        && values().any(|(value, measure)| {
            value
                .replace(',', "")
                .parse::<Quantity>()
                .is_ok_and(|it| it.unit == Unit::Size || it.value == measure.size().value)
        })
}

impl Entry<'_> {
    pub fn size(&self) -> String {
        format!("{:.1}", self.measure.size()).replace(',', "")
    }

    pub fn label(&self) -> String {
        joined([&self.case, &self.size()])
    }
}

fn joined<const N: usize>(parts: [&str; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

impl<'a> MeasureGroup<'a> {
    pub fn new(tests: &'a [StoredTest], procedure: &str) -> Self {
        let of_test = |test: &'a StoredTest| {
            let variables = test.variables.as_ref().map_or(&[][..], |variables| &variables.0);
            test.measures.values().map(move |measure| (variables, measure))
        };
        let measures: Vec<_> = tests.iter().flat_map(of_test).filter(|(_, it)| it.procedure == procedure).collect();
        let named = measures.iter().any(|(_, measure)| measure.name != measures[0].1.name);
        let others: Vec<usize> = (0..measures.first().map_or(0, |(variables, _)| variables.len()))
            .filter(|&at| !is_size(at, &measures))
            .collect();
        let entries = measures.iter().map(|&(variables, measure)| {
            let values = others.iter().filter_map(|&at| variables.get(at));
            let parts = values.map(|(name, value)| format!("{name} = {value}"));
            Entry {
                measure,
                rows: &measure.rows,
                case: parts.chain(named.then(|| measure.name.clone())).collect::<Vec<_>>().join(", "),
            }
        });
        let members = measures.iter().flat_map(|(_, measure)| &measure.rows).filter(|row| row.traffic != ALL);
        let mut subjects = distinct(members.map(|row| row.traffic.as_str()));
        let streams = subjects.len();
        // Where each measure has one stream, its case already tells them apart.
        let several = measures.iter().any(|(_, it)| it.rows.get(2).is_some_and(|row| row.traffic != ALL));
        if streams >= COLOURS || !several {
            subjects.clear();
        }
        subjects.push(ALL);
        Self { entries: entries.collect(), subjects, streams: if several { streams } else { 1 } }
    }

    /// The same with a case for each goal of an `mlrsearch`.
    pub fn by_goal(&self) -> Self {
        let mut entries = Vec::new();
        for entry in &self.entries {
            for rows in steps(entry.measure) {
                let case = joined([&entry.case, &format!("loss {}", cell(rows[0].load))]);
                entries.push(Entry { measure: entry.measure, rows, case });
            }
        }
        Self { entries, subjects: self.subjects.clone(), streams: self.streams }
    }

    fn row<'r>(&self, rows: &'r [StoredRow], subject: &str) -> Option<&'r StoredRow> {
        rows.iter().find(|row| row.traffic == subject)
    }

    fn value(&self, entry: &Entry<'_>, rows: &[StoredRow], subject: &str, column: Column) -> Option<f64> {
        Some(column.read(entry.measure, self.row(rows, subject)?)?.value.to_f64())
    }

    /// A row for each size, case and step, with a column for each figure of each subject.
    pub fn tables(&self, columns: &[(&str, Column)], theoretical: bool) -> Vec<Block> {
        let cases = self.entries.iter().any(|entry| !entry.case.is_empty());
        let stepped = self.entries.iter().any(|entry| entry.measure.has_steps());
        let step = if self.entries[0].measure.is_by_loss() { "Loss allowed" } else { "Total load" };
        let table = |(number, columns): (usize, &[(&str, Column)])| {
            let shown = [cases, true, stepped, theoretical && number == 0];
            let keys = |all: [String; 4]| all.into_iter().zip(shown).filter_map(|(key, shown)| shown.then_some(key));
            let mut headings: Vec<_> = keys(["Case", "Frame size", step, "Theoretical"].map(String::from)).collect();
            let mut grid = Grid { text_columns: cases.into(), ..Grid::default() };
            if self.subjects.len() > 1 {
                grid.groups.push((String::new(), headings.len()));
                grid.groups.extend(columns.iter().map(|&(title, _)| (title.to_owned(), self.subjects.len())));
                headings.extend(columns.iter().flat_map(|_| &self.subjects).map(|&name| name.to_owned()));
            } else {
                headings.extend(columns.iter().map(|&(title, _)| title.to_owned()));
            }
            grid.rows.push(headings);
            for entry @ Entry { measure, .. } in &self.entries {
                for rows in steps(measure).chain(measure.rows.is_empty().then_some(&[][..])) {
                    let load = cell(rows.first().and_then(|row| row.load));
                    let most = format!("{:.0}", measure.theoretical_rate());
                    let figure =
                        |column: Column, subject| match self.row(rows, subject).map(|row| column.read(measure, row)) {
                            Some(Some(rate)) if rate.unit == Unit::FrameRate => format!("{rate:.0}"),
                            Some(value) => cell(value),
                            None if rows.is_empty() => "invalid".to_owned(),
                            None => "not sent".to_owned(),
                        };
                    let figures =
                        columns.iter().flat_map(|&(_, column)| self.subjects.iter().map(move |it| (column, *it)));
                    let figures = figures.map(|(column, subject)| figure(column, subject));
                    grid.rows.push(keys([entry.case.clone(), entry.size(), load, most]).chain(figures).collect());
                }
            }
            Block::Table(grid)
        };
        columns.chunks((TABLE_WIDTH / self.subjects.len()).max(1)).enumerate().map(table).collect()
    }

    /// One figure against frame size, with the cases overlaid. With only one size, the cases stand side by side.
    pub fn by_size(
        &self,
        title: &str,
        y: fn() -> Axis,
        column: Column,
        subjects: &[&str],
        theoretical: bool,
    ) -> Vec<Chart> {
        let mut sizes = distinct(self.entries.iter().map(|entry| (entry.measure.size().value, entry.size())));
        sizes.sort();
        let cases = distinct(self.entries.iter().map(|entry| entry.case.as_str()));
        let find: HashMap<(&str, Exact), _> =
            self.entries.iter().map(|it| ((&*it.case, it.measure.size().value), it)).collect();
        let bars = sizes.len() == 1;
        let chart = |cases: &[&str]| {
            // The entries along each line.
            let lines: Vec<(&str, Vec<_>)> = match bars {
                true => vec![("", cases.iter().map(|&case| find.get(&(case, sizes[0].0))).collect())],
                false => {
                    cases.iter().map(|&case| (case, sizes.iter().map(|it| find.get(&(case, it.0))).collect())).collect()
                }
            };
            let (mut limits, mut series) = (Vec::<Series>::new(), Vec::new());
            for (line, (case, entries)) in lines.iter().enumerate() {
                // A size that a case lacks is passed over, but an invalid one leaves a gap.
                let along = |value: &dyn Fn(&Entry<'_>) -> Option<f64>| -> Vec<_> {
                    (0..).zip(entries).filter_map(|(x, &entry)| Some((f64::from(x), value(entry?)))).collect()
                };
                let points = along(&|entry| Some(entry.measure.theoretical_rate().value.to_f64()));
                if theoretical && limits.iter().all(|known| known.points != points) {
                    let name = joined(["theoretical", if limits.is_empty() { "" } else { case }]);
                    limits.push(Series { name, colour: None, dash: line, points });
                }
                for (number, &subject) in subjects.iter().enumerate() {
                    let alone = subjects.len() == 1;
                    let name = joined([case, if alone { "" } else { subject }]);
                    series.push(Series {
                        name: if name.is_empty() { "measured".to_owned() } else { name },
                        colour: Some(if alone { line } else { number }),
                        dash: line,
                        points: along(&|entry| self.value(entry, entry.rows, subject, column)),
                    });
                }
            }
            limits.extend(series);
            let (title, x_title, names, mark) = match bars {
                true => (
                    format!("{title} at {}", sizes[0].1),
                    "",
                    cases.iter().map(|&it| it.to_owned()).collect(),
                    Mark::Bars,
                ),
                false => (title.to_owned(), "Frame size", sizes.iter().map(|it| it.1.clone()).collect(), Mark::Dots),
            };
            Chart { title, x_title, x: Axis::Named(names), y: y(), mark, series: limits, markers: Vec::new() }
        };
        let together = match (bars, subjects.len()) {
            (true, _) => CASES_IN_A_BAR_CHART,
            (false, 1) => COLOURS,
            (false, _) => DASHES,
        };
        cases.chunks(together).map(chart).collect()
    }

    /// A ratio against the load of each step, with a line for each size and case.
    pub fn by_load(&self, title: &str, column: Column) -> Vec<Chart> {
        let chart = |subject: &str, entries: &[Entry<'_>]| {
            let series = entries.iter().enumerate().map(|(number, entry)| {
                let point =
                    |rows: &[StoredRow]| Some((rows[0].load?.value.to_f64(), self.value(entry, rows, subject, column)));
                let points = steps(entry.measure).filter_map(point).collect();
                Series { name: entry.label(), colour: Some(number), dash: number / COLOURS, points }
            });
            Chart {
                markers: Vec::new(),
                title: if self.subjects.len() > 1 { format!("{title}: {subject}") } else { title.to_owned() },
                x_title: "Total load, of the busiest port",
                x: Axis::Percent,
                y: Axis::Percent,
                mark: Mark::Dots,
                series: series.collect(),
            }
        };
        let groups = || self.entries.chunks(2 * COLOURS);
        self.subjects.iter().flat_map(|subject| groups().map(|entries| chart(subject, entries))).collect()
    }
}
