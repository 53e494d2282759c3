//! Results as JUnit XML: a suite for each test and a case for each criterion.
//!
//! A failure is the device's; an error is the tester's.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use trafspec_ir::source::printable;

use super::measure::{Column, distinct_rows, percent};
use super::text::marked;
use super::{Report, RunReport, TESTER_AT_FAULT, VERSION, comparison, json_number, parts, title, why};
use crate::judge::{TestOutcome, Verdict};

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

impl RunReport<'_> {
    pub fn to_junit(&self) -> io::Result<String> {
        let mut report = quick_junit::Report::new(marked(self.name(), self.simulated()));
        report.set_time(self.tests().map(|(_, _, took)| took).sum());
        let mut names = CaseNames::default();
        report.add_test_suites(self.tests().map(|(spec, test, took)| spec.suite(test, took, &mut names)));
        report.to_string().map_err(io::Error::other)
    }
}

impl Report<'_> {
    fn suite(&self, test: &TestOutcome, took: Duration, names: &mut CaseNames) -> TestSuite {
        let mut suite = TestSuite::new(self.full_name(&test.name));
        let simulated = self.simulated.to_string();
        suite.set_time(took).set_system_out(self.test_text(test, false));
        suite.add_properties([("simulated", &*simulated), ("backend", &self.backend), ("version", VERSION)]);
        suite.add_properties(self.tags(test).iter().map(|tag| ("tag", tag.as_str())));
        suite.add_properties(test.notes.iter().map(|note| ("note", note.as_str())));
        for param in &self.program.params {
            suite.add_property((format!("param.{}", param.name), param.value.clone()));
        }
        for measure in &test.measures {
            for row in distinct_rows(measure) {
                let step = row.load.map(|load| format!("[{}]", percent(load))).unwrap_or_default();
                let subject = format!("measure.{}{step}.{}", measure.name, self.traffic_name(row.traffic));
                for column in Column::of(&measure.procedure) {
                    if let (Column::Result(metric), Some(value)) = (column, column.read(measure, row)) {
                        suite.add_property((format!("{subject}.{}", metric.name()), json_number(value).to_string()));
                    }
                }
            }
        }
        // Many viewers show only the class and the name.
        let class = printable(&self.marked(&test.name)).into_owned();
        let mut add = |name: &str, status| {
            let mut case = TestCase::new(names.unique(&class, name), status);
            case.set_classname(&class);
            suite.add_test_case(case);
        };
        let why_lines: Vec<String> =
            why::shown_of_test(test).iter().take(WHY_LINES).map(|line| format!("why: {}", printable(line))).collect();
        for check in &test.checks {
            let mut message = check.reason.clone().or_else(|| comparison(check)).unwrap_or_default();
            if let Some(verdicts) = &check.parts {
                message = format!("{} {message}", parts::tally(verdicts));
            }
            add(
                &title(&check.source, check.binding.as_deref()),
                status(check.verdict, &message, [self.explanation(check), why_lines.clone()].concat()),
            );
        }
        // The test needs a case of its own where its criteria do not tell how it went.
        let faults = self.faults(test);
        match faults.first().cloned() {
            Some(first) if test.checks.iter().all(|check| check.verdict != Verdict::Invalid) => {
                add("runs to its end", status(Verdict::Invalid, &first, faults));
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
