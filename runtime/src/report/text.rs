//! Results as text, one test at a time.

use trafspec_ir::{Direction, Metric, Statistic, Subject};

use super::{Report, TESTER_AT_FAULT, Table, count, title};
use crate::{Check, Summary, TestOutcome, TrialOutcome, Verdict};

/// Of a larger trial only this many are listed, those with harmed frames first.
const STREAMS_SHOWN: usize = 40;
const COUNTS: [Metric; 3] = [Metric::Sent, Metric::Received, Metric::Lost];
/// These get a column only when they are not 0.
const HARMS: [Metric; 6] =
    [Metric::Loss, Metric::Duplicates, Metric::Reordered, Metric::Misdirected, Metric::Corrupted, Metric::Altered];
const MEASURES: [Metric; 5] = [
    Metric::Bps(Direction::Tx),
    Metric::Bps(Direction::Rx),
    Metric::Latency(Statistic::Mean),
    Metric::Latency(Statistic::PerMille(990)),
    Metric::Latency(Statistic::Max),
];
/// Lines up with what follows a criterion's verdict.
const DETAIL: &str = "           ";

impl Report<'_> {
    /// The test that was added last.
    pub fn latest_text(&self, colour: bool) -> String {
        self.tests.last().map(|(test, _)| self.test_text(test, colour) + "\n").unwrap_or_default()
    }

    /// The last line of a run.
    pub fn closing_text(&self, colour: bool) -> String {
        let words = [
            (Verdict::Pass, "passed"),
            (Verdict::Fail, "failed"),
            (Verdict::Invalid, "invalid"),
            (Verdict::Measured, "measured"),
        ];
        let tallies = words.into_iter().filter_map(|(verdict, word)| {
            let tests = self.tests.iter().filter(|(test, _)| test.verdict() == verdict).count();
            (tests > 0).then(|| format!("{tests} {word}"))
        });
        let on =
            if self.simulated { "simulated: no device was tested".to_owned() } else { format!("on {}", self.backend) };
        format!("{}: {} ({on})\n", shown(self.verdict(), 0, colour), tallies.collect::<Vec<_>>().join(", "))
    }

    pub(super) fn marked(&self, name: &str) -> String {
        if self.simulated { format!("{name} (simulated)") } else { name.to_owned() }
    }

    pub(super) fn test_text(&self, test: &TestOutcome, colour: bool) -> String {
        let mut text = format!("test {}: {}\n", self.marked(&test.name), shown(test.verdict(), 0, colour));
        text.extend(test.trials.iter().map(|trial| self.trial_text(trial)));
        // When nothing was sent, the one reason says more than a list of criteria without values.
        let checks = test
            .checks
            .iter()
            .filter(|check| !test.trials.is_empty() || test.problems.is_empty() || check.verdict != Verdict::Invalid);
        text.extend(checks.map(|check| self.check_text(check, colour)));
        text.extend(self.faults(test).iter().map(|fault| labelled("tester", fault)));
        if test.verdict() == Verdict::Invalid {
            text += &format!("  invalid: {TESTER_AT_FAULT}\n");
        }
        text
    }

    fn check_text(&self, check: &Check, colour: bool) -> String {
        let head = format!("  {}  {}", shown(check.verdict, 7, colour), title(&check.source, check.binding.as_deref()));
        match (check.verdict, check.observed) {
            (Verdict::Pass, Some(observed)) => format!("{head}  ({observed})\n"),
            (Verdict::Pass, None) => head + "\n",
            _ => self.explanation(check).iter().fold(head, |text, line| text + "\n" + DETAIL + line) + "\n",
        }
    }

    fn trial_text(&self, trial: &TrialOutcome) -> String {
        let results = &trial.results;
        // A summary holds histograms, so only those that are shown are kept.
        let summary = |id| results.summary(&Subject::Traffic(vec![id]), None);
        let mut ids = results.traffic();
        let hidden = ids.len().saturating_sub(STREAMS_SHOWN);
        if hidden > 0 {
            ids.sort_by_cached_key(|&id| {
                let summary = summary(id);
                !HARMS.iter().any(|&harm| is_seen(&summary, harm))
            });
            ids.truncate(STREAMS_SHOWN);
        }
        let mut rows: Vec<_> = ids.iter().map(|&id| (self.program.traffic(id).name.as_str(), summary(id))).collect();
        if rows.len() > 1 {
            rows.push(("all", results.summary(&Subject::All, None)));
        }
        let harms = HARMS.into_iter().filter(|&harm| rows.iter().any(|(_, summary)| is_seen(summary, harm)));
        let columns: Vec<Metric> = COUNTS.into_iter().chain(harms).chain(MEASURES).collect();
        let headings: Vec<&str> = ["stream"].into_iter().chain(columns.iter().map(|metric| metric.name())).collect();
        let mut table = Table::new(&headings, 1).indented(2);
        for (name, summary) in &rows {
            let cell = |&metric| summary.get(metric).value().map_or_else(|| "-".to_owned(), |value| value.to_string());
            table.row([(*name).to_owned()].into_iter().chain(columns.iter().map(cell)));
        }

        let heading = trial.name.as_ref().map(|name| format!("  trial {name}\n")).unwrap_or_default();
        let mut text = format!("{heading}{table}");
        if hidden > 0 {
            text += &labelled("note", &format!("{hidden} more streams are not listed; `--json` has them all"));
        }
        if results.foreign > 0 {
            text += &labelled("note", &format!("frames ignored as no part of this trial: {}", count(results.foreign)));
        }
        text.extend(results.tester.doubts.iter().chain(&results.tester.notes).map(|note| labelled("note", note)));
        text
    }
}

fn is_seen(summary: &Summary, harm: Metric) -> bool {
    summary.get(harm).value().is_some_and(|found| !found.value.is_zero())
}

fn labelled(label: &str, words: &str) -> String {
    format!("  {label:<7}  {}\n", words.replace('\n', &format!("\n{DETAIL}")))
}

fn shown(verdict: Verdict, width: usize, colour: bool) -> String {
    let (word, ansi) = match verdict {
        Verdict::Measured => ("measured", "36"),
        Verdict::Pass => ("pass", "32"),
        Verdict::Invalid => ("INVALID", "1;33"),
        Verdict::Fail => ("FAIL", "1;31"),
    };
    if colour { format!("\x1b[{ansi}m{word:<width$}\x1b[0m") } else { format!("{word:<width$}") }
}
