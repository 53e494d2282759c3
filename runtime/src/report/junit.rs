//! Results as JUnit XML: a suite for each test and a case for each criterion.
//!
//! A failure is the device's; an error is the tester's.

use std::collections::HashMap;
use std::io;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use trafspec_ir::source::printable;

use super::changes::{Change, Comparison};
use super::measure::{Column, distinct_rows};
use super::stored::StoredTest;
use super::{NOT_RUN, Report, TESTER_AT_FAULT, json_number, parts, why};
use crate::judge::Verdict;

/// Many viewers show only a failed case, so each repeats this many of its test's `why` lines.
const WHY_LINES: usize = 8;

/// How often each class and name has been asked for. CI servers merge cases that share both, and may keep only the pass.
#[derive(Default)]
struct CaseNames(HashMap<(String, String), usize>);

impl CaseNames {
    /// The name itself the first time, and then with ` (2)`, ` (3)` and so on.
    fn unique(&mut self, class: &str, name: &str) -> String {
        // XML cannot hold control characters, and dropping them could make two names alike.
        let mut name = printable(name).into_owned();
        loop {
            let uses = self.0.entry((class.to_owned(), name.clone())).or_default();
            *uses += 1;
            if *uses == 1 {
                return name;
            }
            name = format!("{name} ({uses})");
        }
    }
}

impl Report {
    pub fn to_junit(&self) -> io::Result<String> {
        let mut report = quick_junit::Report::new(self.marked(&self.head.spec));
        report.set_time(self.tests.iter().map(StoredTest::took).sum());
        let mut names = CaseNames::default();
        let mut changes = vec![Vec::new(); self.tests.len()];
        for change in self.comparison.iter().flat_map(Comparison::main_changes) {
            changes[change.test].push(change);
        }
        report.add_test_suites(
            self.tests.iter().zip(changes).map(|(test, changes)| self.suite(test, &changes, &mut names)),
        );
        report.add_test_suites(self.head.pending.iter().map(|name| self.pending_suite(name)));
        report.to_string().map_err(io::Error::other)
    }

    /// A suite with what is known of the whole run.
    fn empty_suite(&self, name: &str) -> TestSuite {
        let head = &self.head;
        let mut suite = TestSuite::new(name);
        let simulated = head.simulated.to_string();
        suite.add_properties([("simulated", &*simulated), ("backend", &head.backend), ("version", &head.version)]);
        suite.add_properties(head.started.as_deref().map(|started| ("started", started)));
        suite.add_properties(head.host.as_deref().map(|host| ("host", host)));
        suite.add_properties(head.about.iter().map(|(key, value)| (format!("about.{key}"), value.to_owned())));
        suite
    }

    fn pending_suite(&self, name: &str) -> TestSuite {
        let mut case = TestCase::new("runs to its end", status(Verdict::Invalid, NOT_RUN, Vec::new()));
        case.set_classname(&*printable(&self.marked(name)));
        let mut suite = self.empty_suite(name);
        suite.add_test_case(case);
        suite
    }

    fn suite(&self, test: &StoredTest, changes: &[&Change], names: &mut CaseNames) -> TestSuite {
        let mut suite = self.empty_suite(&self.full_name(test));
        let mut text = self.test_text(test, false);
        if !changes.is_empty() {
            text += &printable(&self.change_table(changes.iter().copied()).indented(2).to_string());
        }
        suite.set_time(test.took()).set_system_out(text);
        suite.add_properties(test.tags.iter().map(|tag| ("tag", tag.as_str())));
        suite.add_properties(test.notes.iter().map(|note| ("note", note.as_str())));
        for (name, value) in self.params_of(test).iter() {
            suite.add_property((format!("param.{name}"), value.to_owned()));
        }
        for measure in test.measures.values() {
            for row in distinct_rows(measure) {
                let step = row.load.map(|load| format!("[{load}]")).unwrap_or_default();
                let subject = format!("measure.{}{step}.{}", measure.name, row.traffic);
                for column in Column::of(measure) {
                    if let (Column::Result(_) | Column::Layer2, Some(value)) = (column, column.read(measure, row)) {
                        suite.add_property((format!("{subject}.{}", column.name()), json_number(value).to_string()));
                    }
                }
            }
        }
        for (name, search) in test.searches.iter() {
            let found = search.value.map(|value| value.to_string()).or_else(|| search.value_text.clone());
            suite.add_properties(found.map(|found| (format!("search.{name}"), found)));
        }
        // Many viewers show only the class and the name.
        let class = printable(&self.marked(&self.full_name(test))).into_owned();
        let mut add = |name: &str, status| {
            let mut case = TestCase::new(names.unique(&class, name), status);
            case.set_classname(&class);
            suite.add_test_case(case);
        };
        let why_lines: Vec<String> =
            why::shown_of_test(test).iter().take(WHY_LINES).map(|line| format!("why: {}", printable(line))).collect();
        for check in &test.checks {
            let mut message = check.reason.clone().or_else(|| check.comparison()).unwrap_or_default();
            if let Some(verdicts) = &check.parts {
                message = format!("{} {message}", parts::tally(verdicts));
            }
            add(&check.title(), status(check.verdict, &message, [check.explanation(), why_lines.clone()].concat()));
        }
        // The test needs a case of its own where its criteria do not tell how it went.
        let faults = test.reasons.clone();
        match faults.first().cloned() {
            Some(first) if test.checks.iter().all(|check| check.verdict != Verdict::Invalid) => {
                add("runs to its end", status(Verdict::Invalid, &first, faults));
            }
            // The IxExplorer script may give a test a worse verdict than any of its criteria.
            None if test.verdict > Verdict::Pass && test.checks.iter().all(|check| check.verdict < test.verdict) => {
                add("runs to its end", status(test.verdict, "no reason was stored", faults));
            }
            None if test.checks.is_empty() => add("measured", TestCaseStatus::success()),
            _ => {}
        }
        suite
    }
}

fn status(verdict: Verdict, message: &str, mut lines: Vec<String>) -> TestCaseStatus {
    let (kind, word) = match verdict {
        Verdict::Pass | Verdict::Measured => return TestCaseStatus::success(),
        Verdict::Fail => (NonSuccessKind::Failure, "fail"),
        Verdict::Invalid => {
            lines.push(TESTER_AT_FAULT.to_owned());
            (NonSuccessKind::Error, "invalid")
        }
    };
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(word).set_message(message).set_description(lines.join("\n"));
    status
}
