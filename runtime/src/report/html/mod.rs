//! Results as one page that needs nothing else.
//!
//! This code chooses words and figures, and only the template writes markup, so all text is escaped in one place.

mod benchmarks;
mod chart;
mod loss;
mod measure_group;
mod parts;
mod trials;

use std::collections::HashSet;
use std::io;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::{Value as Json, json};

use self::chart::{Chart, Drawing};
use self::parts::Bars;
use super::text::telling_checks;
use super::{Report, RunReport, TESTER_AT_FAULT, VERSION, title, why};
use crate::judge::{Check, TestOutcome, Verdict};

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
    /// The headings first.
    rows: Vec<Vec<String>>,
    text_columns: usize,
}

impl Block {
    fn charts(charts: impl IntoIterator<Item = Chart>) -> Self {
        Self::Charts(charts.into_iter().filter_map(Chart::draw).collect())
    }
}

impl RunReport<'_> {
    pub fn to_html(&self) -> io::Result<String> {
        let mut measures = self.tests().flat_map(|(_, test, _)| &test.measures);
        // Specs share their libraries, and each is shown once.
        let mut shown = HashSet::new();
        let sources = self.specs.iter().flat_map(|spec| &spec.program.sources);
        let sources: Vec<_> = sources.filter(|source| shown.insert((&source.name, &source.text))).collect();
        let page = json!({
            "spec": self.name(),
            "verdict": self.verdict(),
            "tallies": self.tallies(),
            "simulated": self.simulated(),
            "backend": self.backend(),
            "version": VERSION,
            "at_fault": TESTER_AT_FAULT,
            "departs": measures.any(|measure| !measure.deviations.is_empty()),
            "tests": self.tests().map(|(spec, test, _)| spec.verdict_row(test)).collect::<Json>(),
            "families": self.specs.iter().flat_map(Report::family_sections).collect::<Json>(),
            "specs": self.specs.iter().map(Report::setup).collect::<Json>(),
            "sources": sources,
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
}

impl Report<'_> {
    fn family_sections(&self) -> Vec<Json> {
        let tests: Vec<&TestOutcome> = self.tests.iter().map(|(test, _)| test).collect();
        let families = tests.chunk_by(|one, other| self.family(one) == self.family(other)).filter_map(|members| {
            let blocks: Vec<Block> = self.benchmarks(members).into_iter().chain(self.trial_blocks(members)).collect();
            (!blocks.is_empty()).then(|| json!({ "name": self.marked(self.family(members[0])), "blocks": blocks }))
        });
        families.collect()
    }

    /// The ports and params that the spec ran with.
    fn setup(&self) -> Json {
        json!({
            "name": self.is_one_of_several.then(|| self.spec_name()),
            "params": self.program.params,
            "ports": self.program.ports.iter().map(|port| json!([port.name, port.speed.to_string()])).collect::<Json>(),
        })
    }

    fn family<'t>(&'t self, test: &'t TestOutcome) -> &'t str {
        self.declared.get(&*test.name).map_or(&test.name, |declared| &declared.family)
    }

    fn verdict_row(&self, test: &TestOutcome) -> Json {
        let (passed, others): (Vec<_>, Vec<_>) = telling_checks(test).partition(|check| check.verdict == Verdict::Pass);
        let check = |check: &&Check| {
            json!({
                "verdict": check.verdict,
                "title": title(&check.source, check.binding.as_deref()),
                "lines": self.explanation(check),
                "observed": check.observed_text,
            })
        };
        json!({
            "name": self.full_name(&test.name),
            "tags": self.tags(test),
            "verdict": test.verdict(),
            "criteria": test.checks.len(),
            "passed": passed.iter().map(check).collect::<Json>(),
            "others": others.iter().map(check).collect::<Json>(),
            "why": if test.verdict() > Verdict::Pass { why::shown_of_test(test) } else { Vec::new() },
            "faults": self.faults(test),
            "notes": test.notes,
        })
    }
}
