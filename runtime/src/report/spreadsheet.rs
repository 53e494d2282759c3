//! Results as CSV, with one row for each figure.

use std::borrow::Cow;
use std::io;

use csv::{QuoteStyle, WriterBuilder};
use trafspec_ir::source::printable;
use trafspec_ir::units::{Quantity, Unit};

use super::changes::Change;
use super::figures::FigureName;
use super::stored::StoredTest;
use super::{Report, json_number};
use crate::judge::Verdict;

const OF_TESTS: [&str; 3] = ["spec", "test", "verdict"];
const OF_FIGURES: [&str; 6] = ["kind", "step", "subject", "figure", "value", "unit"];
const OF_CHANGES: [&str; 3] = ["baseline", "change", "trend"];
const OF_THE_RUN: [&str; 4] = ["simulated", "backend", "started", "host"];

impl Report {
    pub fn write_csv(&self, out: &mut dyn io::Write) -> io::Result<()> {
        // Quotes keep a text in one cell where a spreadsheet also splits at semicolons or tabs.
        let mut out = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(out);
        let of_changes = if self.comparison.is_some() { &OF_CHANGES[..] } else { &[] };
        let headings = [&OF_TESTS[..], &OF_FIGURES, of_changes, &OF_THE_RUN].concat().into_iter().map(str::to_owned);
        let about = self.head.about.iter().map(|(key, _)| text(&format!("about.{key}")));
        out.write_record(headings.chain(about)).map_err(cause_of)?;

        let of_the_run = self.run_cells();
        let mut write = |mut cells: Vec<String>| {
            cells.resize(OF_TESTS.len() + OF_FIGURES.len() + of_changes.len(), String::new());
            out.write_record(cells.iter().chain(&of_the_run)).map_err(cause_of)
        };
        let mut is_written = vec![false; self.tests.len()];
        for change in self.comparison.iter().flat_map(|comparison| &comparison.changes) {
            is_written[change.test] = true;
            write([self.test_cells(&self.tests[change.test]), change_cells(change)].concat())?;
        }
        for (test, _) in self.tests.iter().zip(is_written).filter(|(_, is_written)| !is_written) {
            let (of_test, figures) = (self.test_cells(test), test.figures());
            // A test without figures still gets a row, so that its verdict is not lost.
            if figures.is_empty() {
                write(of_test.clone())?;
            }
            for figure in figures {
                write([of_test.clone(), figure_cells(&figure.name, Some(figure.value), figure.value.unit)].concat())?;
            }
        }
        for name in &self.head.pending {
            write(vec![text(&self.head.spec), text(name), Verdict::Invalid.word().to_owned()])?;
        }
        out.flush()
    }

    fn test_cells(&self, test: &StoredTest) -> Vec<String> {
        vec![text(self.spec_of(test)), text(&test.name), test.verdict.word().to_owned()]
    }

    fn run_cells(&self) -> Vec<String> {
        let head = &self.head;
        let is_date = |started: &&str| chrono::DateTime::parse_from_rfc3339(started).is_ok();
        let started = head.started.as_deref().filter(is_date).unwrap_or_default();
        let host = text(head.host.as_deref().unwrap_or_default());
        let mut cells = vec![head.simulated.to_string(), text(&head.backend), started.to_owned(), host];
        cells.extend(head.about.values().map(|value| text(value)));
        cells
    }
}

fn change_cells(change: &Change) -> Vec<String> {
    let unit = change.now.or(change.then).map_or(Unit::Number, |value| value.unit);
    let mut cells = figure_cells(&change.name, change.now, unit);
    cells.extend([number(change.then), number(change.ratio().map(Quantity::number)), change.trend.word().to_owned()]);
    cells
}

fn figure_cells(name: &FigureName, value: Option<Quantity>, unit: Unit) -> Vec<String> {
    let unit = match unit {
        Unit::Number => "",
        Unit::Ratio => "ratio",
        Unit::Size => "B",
        Unit::Time => "ns",
        Unit::BitRate | Unit::L2BitRate => "bps",
        Unit::Rate => "per second",
        Unit::FrameRate => "pps",
        Unit::ConnectionRate => "cps",
    };
    let FigureName { kind, step, subject, figure } = name;
    vec![(*kind).to_owned(), text(step), text(subject), figure.clone(), number(value), unit.to_owned()]
}

fn number(value: Option<Quantity>) -> String {
    value.map(|value| json_number(value).to_string()).unwrap_or_default()
}

/// A spreadsheet takes a cell for a formula, a number, a date or a truth value by how it begins, whatever its quotes.
/// An apostrophe in front keeps it text.
fn text(words: &str) -> String {
    let words: Cow<'_, str> = printable(words);
    let begins_as_text = words.chars().next().is_none_or(|first| first.is_alphabetic() || matches!(first, '/' | '_'));
    let is_truth = ["true", "false"].iter().any(|truth| words.trim().eq_ignore_ascii_case(truth));
    let is_path = words.starts_with("./") || words.starts_with("../");
    if (begins_as_text || is_path) && !is_truth { words.into_owned() } else { format!("'{words}") }
}

/// Keeps the kind of an error, such as a closed pipe.
fn cause_of(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}
