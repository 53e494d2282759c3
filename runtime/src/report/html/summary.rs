//! The top of the page, for a reader who knows neither the spec nor the tool.

use chrono::DateTime;
use serde_json::{Value as Json, json};
use trafspec_ir::program::{Figure, Metric, Statistic};
use trafspec_ir::units::Quantity;

use super::family::{criteria_with_figures, observed, range};
use super::measure_group::distinct;
use crate::judge::Verdict;
use crate::report::measure::{Column, MEAN_LATENCY};
use crate::report::stored::{ALL, StoredMeasure, StoredRow, StoredSearch, StoredTest};
use crate::report::{Report, count};

/// A reader looks for these first, so they are shown even where `--about` does not give them.
const ALWAYS_SHOWN: [&str; 2] = ["device", "operator"];
/// A family's row gives what at most this many of its criteria observed.
const CRITERIA_SHOWN: usize = 3;
/// A family's row names at most this many criteria that were not met.
const FAILURES_SHOWN: usize = 3;

impl Report {
    /// Each is a name and a value.
    pub(super) fn facts(&self) -> Vec<(String, String)> {
        let head = &self.head;
        let mut facts = Vec::new();
        for name in ALWAYS_SHOWN {
            let given = head.about.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            facts.push((name.to_owned(), given.map_or("not stated", |(_, value)| value).to_owned()));
        }
        let mut date = head.started.as_deref().map_or_else(|| "not stated".to_owned(), readable_date);
        date.extend(head.resumed.last().map(|resumed| format!(", resumed {}", readable_date(resumed))));
        facts.insert(1, ("date".to_owned(), date));
        let others = head.about.0.iter().filter(|(key, _)| !ALWAYS_SHOWN.iter().any(|it| key.eq_ignore_ascii_case(it)));
        facts.extend(others.cloned());
        let host = head.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        facts.push(("tester".to_owned(), format!("trafspec {} ({}){host}", head.version, head.backend)));
        facts
    }

    /// What the run comes to, in a sentence or two.
    pub(super) fn conclusion(&self) -> String {
        let with = |verdict| self.tests.iter().filter(|test| test.verdict == verdict).count();
        let all = self.tests.len() + self.head.pending.len();
        let of_all = |number: usize| match (number, all) {
            (_, 1) => "the one test".to_owned(),
            _ if number == all => format!("all {} tests", count(all as u64)),
            _ => format!("{} of the {} tests", count(number as u64), count(all as u64)),
        };
        let device = if self.head.simulated { "The simulated device" } else { "The device" };
        let mut sentences = Vec::new();
        match (with(Verdict::Fail), with(Verdict::Pass)) {
            (0, 0) => {}
            (0, passed) => sentences.push(format!("{device} met every requirement of {}.", of_all(passed))),
            (failed, 0) => sentences.push(format!("{device} failed {}.", of_all(failed))),
            (failed, passed) => sentences.push(format!("{device} failed {}, and passed {passed}.", of_all(failed))),
        }
        let others = [
            (with(Verdict::Invalid), "There is no verdict for", "because of the test setup or a lack of evidence"),
            (self.head.pending.len(), "The run stopped before the end of", "so this report is incomplete"),
            (with(Verdict::Measured), "No requirement was set for", "where the figures were only measured"),
        ];
        for (number, opening, reason) in others.into_iter().filter(|&(number, ..)| number > 0) {
            sentences.push(format!("{opening} {}, {reason}.", of_all(number)));
        }
        sentences.join(" ")
    }

    /// A family of tests, with its main figures and the first requirements that it missed.
    pub(super) fn summary_row(&self, members: &[StoredTest]) -> Json {
        let passed = members.iter().filter(|test| test.verdict == Verdict::Pass).count();
        let verdict = members.iter().map(|test| test.verdict).max();
        let cases = match (members.len(), verdict) {
            (1, _) => String::new(),
            (cases, Some(Verdict::Measured)) => format!("{cases} cases"),
            (cases, _) => format!("{passed} of {cases} cases passed"),
        };
        let mut failures = Vec::new();
        for test in members {
            let case = if members.len() > 1 { format!("{}: ", test.name) } else { String::new() };
            for check in test.checks.iter().filter(|check| check.verdict == Verdict::Fail) {
                let finding = check.observed_text.as_ref().and(check.comparison()).or_else(|| check.reason.clone());
                failures.push(json!({ "case": case, "title": check.title(), "finding": finding }));
            }
        }
        json!({
            "name": self.head.full_name(&members[0].spec, members[0].family()),
            "verdict": verdict,
            "cases": cases,
            "findings": findings(members),
            "more_failures": failures.len().saturating_sub(FAILURES_SHOWN),
            "failures": &failures[..failures.len().min(FAILURES_SHOWN)],
        })
    }
}

fn readable_date(date: &str) -> String {
    match DateTime::parse_from_rfc3339(date) {
        Ok(date) => date.to_utc().format("%-d %B %Y, %H:%M UTC").to_string(),
        Err(_) => date.to_owned(),
    }
}

/// The main figures of a family, each as its range over the members.
fn findings(tests: &[StoredTest]) -> Vec<String> {
    let mut values: Vec<(String, Quantity)> = Vec::new();
    for measure in tests.iter().flat_map(|test| test.measures.values()) {
        for row in measure.rows.iter().filter(|row| row.traffic == ALL) {
            let figures = main_figures(measure, row).into_iter();
            values.extend(figures.filter_map(|(title, column)| Some((title, column.read(measure, row)?))));
        }
    }
    let mut lines = Vec::new();
    for title in distinct(values.iter().map(|(title, _)| title)) {
        let alike = values.iter().filter(|(known, _)| known == title).map(|&(_, value)| value);
        lines.extend(range(alike).map(|range| format!("{title}: {range}")));
    }
    for name in distinct(tests.iter().flat_map(|test| test.searches.iter()).map(|(name, _)| name)) {
        let searches = tests.iter().filter_map(|test| test.searches.get(name));
        let has_reached_end = searches.clone().any(|search| search.end == "all_passed");
        let ending = if has_reached_end { ", where the list of values ends" } else { "" };
        let found = range(searches.filter_map(StoredSearch::found));
        lines.extend(found.map(|found| format!("Last value of {name} that passed: {found}{ending}")));
    }
    if lines.is_empty() {
        lines.extend(traffic_finding(tests));
    }
    // A search's criterion would repeat what it found, and a count that stayed 0 says no more than the verdict.
    if tests.iter().all(|test| test.searches.is_empty()) {
        let of_criteria = criteria_with_figures(tests).into_iter().filter_map(|source| {
            let values: Vec<Quantity> = tests.iter().flat_map(|test| observed(test, source)).collect();
            let is_telling = values.iter().any(|value| !value.value.is_zero());
            Some(format!("{} observed, for {source}", range(values.into_iter()).filter(|_| is_telling)?))
        });
        lines.extend(of_criteria.take(CRITERIA_SHOWN));
    }
    lines
}

/// The figures by which the summary gives a procedure, each with its title.
fn main_figures(measure: &StoredMeasure, row: &StoredRow) -> Vec<(String, Column)> {
    let figure = Column::figure;
    let (title, column) = match (measure.procedure.as_str(), row.load) {
        ("throughput" | "class_throughput" | "mlrsearch", loss) => {
            let title = loss.map_or_else(|| "Throughput".to_owned(), |loss| format!("Throughput at {loss} loss"));
            let layers = [("", figure(Figure::Pps)), (", layer 1", figure(Figure::Bps)), (", layer 2", Column::Layer2)];
            return layers.map(|(layer, column)| (format!("{title}{layer}"), column)).into();
        }
        ("latency", _) => ("Mean latency", Column::Result(MEAN_LATENCY)),
        ("frame_loss", load) if measure.rows[0].load == load => {
            ("Frame loss at full load", Column::Result(Metric::Loss))
        }
        ("back_to_back", _) => ("Frames in the longest burst without loss", figure(Figure::Frames)),
        ("connection_rate", _) => ("New connections", Column::Result(Metric::Cps)),
        ("connection_capacity", _) => ("Connections held", figure(Figure::Connections)),
        _ => return Vec::new(),
    };
    vec![(title.to_owned(), column)]
}

/// Trials that the tester spoiled are left out.
fn traffic_finding(tests: &[StoredTest]) -> Option<String> {
    let trials = tests.iter().flat_map(|test| &test.trials).filter(|trial| trial.tester.faults.is_empty());
    let values = |metric| trials.clone().filter_map(move |trial| trial.all.get(metric));
    let total = |metric| values(metric).map(|it| it.value).reduce(|sum, next| sum + next).map(Quantity::number);
    // Where a test lost frames and passed, it lost them on purpose, and their number would only alarm.
    let has_lost = total(Metric::Lost).is_some_and(|lost| !lost.value.is_zero());
    if has_lost && tests.iter().all(|test| test.verdict == Verdict::Pass) {
        return None;
    }
    let mut words = format!("Frames: {} sent, {} received", total(Metric::Sent)?, total(Metric::Received)?);
    words.extend(total(Metric::Lost).map(|lost| format!(", {lost} lost")));
    let highest = values(Metric::Latency(Statistic::Max)).max_by_key(|latency| latency.value);
    words.extend(highest.map(|latency| format!("; highest latency {latency:.1}")));
    Some(words)
}
