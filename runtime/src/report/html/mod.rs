//! Results as one page that needs nothing else.
//!
//! This code chooses words and figures, and only the template writes markup, so all text is escaped in one place.

mod benchmarks;
mod chart;
mod family;
mod measure_group;
mod mlrsearch;
mod over_time;
mod overview;
mod parts;
mod searches;
mod summary;
mod switching;
mod trials;

use std::io;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::{Value as Json, json};

use self::chart::{Chart, Drawing};
use self::parts::Bars;
use super::changes::{Change, Trend};
use super::head::SpecSetup;
use super::stored::{StoredCheck, StoredTest};
use super::{NOT_RUN, Report, TESTER_AT_FAULT, Table, why};
use crate::judge::Verdict;

const REGRESSIONS_IN_SUMMARY: usize = 6;
/// A table against the baseline has at most this many rows. CSV has them all.
const CHANGES_SHOWN: usize = 1000;

#[derive(Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "lowercase")]
enum Block {
    Heading(String),
    Text(&'static str),
    Table(Grid),
    Charts(Vec<Drawing>),
    List(&'static str, Vec<String>),
    /// Bars that lie on their sides, so that long names fit beside them.
    Bars(Vec<Bars>),
    /// Hidden until the reader opens it.
    Folded(String, Vec<Block>),
}

#[derive(Default, Serialize)]
struct Grid {
    /// A row above the headings: each title, and how many columns it spans.
    groups: Vec<(String, usize)>,
    /// The headings first. A row of one cell heads the rows that follow it.
    rows: Vec<Vec<String>>,
    text_columns: usize,
}

impl Block {
    /// A table whose first column holds names.
    fn table(table: Table) -> Self {
        Self::Table(Grid { rows: table.into_rows(), text_columns: 1, ..Grid::default() })
    }

    fn charts(charts: impl IntoIterator<Item = Chart>) -> Self {
        Self::Charts(charts.into_iter().filter_map(Chart::draw).collect())
    }
}

impl Report {
    pub fn to_html(&self) -> io::Result<String> {
        let (head, tests) = (&self.head, &self.tests);
        let families = || tests.chunk_by(|one, other| (&one.spec, one.family()) == (&other.spec, other.family()));
        let sections = families().filter_map(|members| {
            let mut blocks = benchmarks::blocks(members);
            blocks.extend(switching::blocks(members));
            blocks.extend(family::criteria_blocks(members));
            blocks.extend(searches::blocks(members));
            blocks.extend(trials::blocks(members));
            let name = self.marked(&head.full_name(&members[0].spec, members[0].family()));
            (!blocks.is_empty()).then(|| json!({ "name": name, "blocks": blocks }))
        });
        let setup = |spec: &SpecSetup| json!({ "name": spec.name, "ports": spec.ports.0, "params": spec.params.0 });
        let page = json!({
            "spec": head.spec,
            "verdict": self.verdict(),
            "simulated": head.simulated,
            "backend": head.backend,
            "version": head.version,
            "at_fault": TESTER_AT_FAULT,
            "departs": tests.iter().flat_map(|test| test.measures.values()).any(|it| !it.departures.is_empty()),
            "tests": tests.iter().map(|test| verdict_row(test, self.full_name(test))).collect::<Json>(),
            "pending": head.pending,
            "not_run": NOT_RUN,
            "families": sections.collect::<Json>(),
            "facts": self.facts(),
            "conclusion": self.conclusion(),
            "summary": families().map(|members| self.summary_row(members)).collect::<Json>(),
            "comparison": self.comparison_section(),
            "has_checksum": head.started.is_some(),
            "params": head.params.0,
            "several": head.several,
            "specs": head.specs.iter().map(setup).collect::<Json>(),
            "sources": head.sources,
        });
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        // The names' ending turns escaping on.
        for (name, source) in [
            ("page.html", include_str!("page.html")),
            ("blocks.html", include_str!("blocks.html")),
            ("style.html", include_str!("style.css")),
        ] {
            templates.add_template(name, source).map_err(io::Error::other)?;
        }
        templates.get_template("page.html").and_then(|template| template.render(Serde(&page))).map_err(io::Error::other)
    }

    fn comparison_section(&self) -> Option<Json> {
        let comparison = self.comparison.as_ref()?;
        let rows =
            |changes: Vec<&Change>, most| self.change_table(changes.into_iter().take(most)).into_rows().split_off(1);
        let (same, moved) = comparison.main_changes().partition(|change| change.trend == Trend::Same);
        Some(json!({
            "baseline": comparison.baseline,
            "tallies": comparison.tallies(),
            "worst": rows(comparison.key_regressions(), REGRESSIONS_IN_SUMMARY),
            "moved": rows(moved, CHANGES_SHOWN),
            "same": rows(same, CHANGES_SHOWN),
            "most": CHANGES_SHOWN,
            "notes": comparison.notes,
        }))
    }
}

fn verdict_row(test: &StoredTest, name: String) -> Json {
    let (passed, others): (Vec<_>, Vec<_>) = test.telling_checks().partition(|check| check.verdict == Verdict::Pass);
    let check = |check: &&StoredCheck| {
        json!({
            "verdict": check.verdict,
            "title": check.title(),
            "lines": check.explanation(),
            "observed": check.observed_text,
        })
    };
    json!({
        "name": name,
    "tags": test.tags,
        "verdict": test.verdict,
        "criteria": test.checks.len(),
        "passed": passed.iter().map(check).collect::<Json>(),
        "others": others.iter().map(check).collect::<Json>(),
        "why": if test.verdict > Verdict::Pass { why::shown_of_test(test) } else { Vec::new() },
        "faults": test.reasons,
        "notes": test.notes,
    })
}
