//! Results as text, one test at a time. Only the verdicts' colours are control characters; any others are escaped.

use std::collections::BTreeMap;

use trafspec_ir::program::{Direction, Metric, Procedure, Statistic, Subject, TrafficId};
use trafspec_ir::source::printable;

use super::measure::{Column, distinct_rows, heading, offered, percent};
use super::{PROBE_FIGURES, Report, RunReport, TESTER_AT_FAULT, Table, cell, count, parts, title, why};
use crate::judge::{Check, TestOutcome, TrialOutcome, Verdict};
use crate::procedures::{LoggedTrial, MeasureOutcome, TrialEnd};
use crate::results::{ProbeSamples, Summary, TrialResults};

/// Of a larger trial only this many are listed, those with harmed frames first.
const STREAMS_SHOWN: usize = 40;
const COUNTS: [Metric; 3] = [Metric::Sent, Metric::Received, Metric::Lost];
/// These get a column only when they are not 0.
const HARMS: [Metric; 7] = [
    Metric::Loss,
    Metric::Duplicates,
    Metric::Reordered,
    Metric::Misdirected,
    Metric::Corrupted,
    Metric::Altered,
    Metric::Fragmented,
];
const MEASURES: [Metric; 5] = [
    Metric::Bps(Direction::Tx),
    Metric::Bps(Direction::Rx),
    Metric::Latency(Statistic::Mean),
    Metric::Latency(Statistic::PerMille(990)),
    Metric::Latency(Statistic::Max),
];
const TRIALS_ON_A_LINE: usize = 4;
/// Lines up with what follows a criterion's verdict.
const DETAIL: &str = "           ";

impl RunReport<'_> {
    /// The test that was added last.
    pub fn latest_text(&self, colour: bool) -> String {
        let Some(spec) = self.specs.last() else { return String::new() };
        spec.tests.last().map(|(test, _)| spec.test_text(test, colour) + "\n").unwrap_or_default()
    }

    /// The last line of a run.
    pub fn closing_text(&self, colour: bool) -> String {
        let on = if self.simulated() {
            "simulated: no device was tested".to_owned()
        } else {
            format!("on {}", printable(&self.backend()))
        };
        format!("{}: {} ({on})\n", shown(self.verdict(), 0, colour), self.tallies())
    }

    /// How many tests got each verdict.
    pub(super) fn tallies(&self) -> String {
        let words = [
            (Verdict::Pass, "passed"),
            (Verdict::Fail, "failed"),
            (Verdict::Invalid, "invalid"),
            (Verdict::Measured, "measured"),
        ];
        let tallies = words.into_iter().filter_map(|(verdict, word)| {
            let tests = self.tests().filter(|(_, test, _)| test.verdict() == verdict).count();
            (tests > 0).then(|| format!("{tests} {word}"))
        });
        tallies.collect::<Vec<_>>().join(", ")
    }
}

pub(super) fn marked(name: &str, simulated: bool) -> String {
    if simulated { format!("{name} (simulated)") } else { name.to_owned() }
}

impl Report<'_> {
    pub(super) fn marked(&self, name: &str) -> String {
        marked(&self.full_name(name), self.simulated)
    }

    pub(super) fn test_text(&self, test: &TestOutcome, colour: bool) -> String {
        let mut text = format!("test {}: {}\n", printable(&self.marked(&test.name)), shown(test.verdict(), 0, colour));
        if !self.tags(test).is_empty() {
            text += &labelled("tags", &self.tags(test).join(", "));
        }
        let trials = test.trials.iter().map(|trial| (trial.step, self.trial_text(trial)));
        let measures = test.measures.iter().map(|measure| (measure.step, self.measure_text(test, measure)));
        let steps: BTreeMap<usize, String> = trials.chain(measures).collect();
        text.extend(steps.values().map(|step| printable(step)));
        text.extend(telling_checks(test).map(|check| self.check_text(check, colour)));
        text.extend(self.faults(test).iter().map(|fault| labelled("tester", fault)));
        text.extend(test.notes.iter().map(|note| labelled("note", note)));
        if test.verdict() == Verdict::Invalid {
            text += &format!("  invalid: {TESTER_AT_FAULT}\n");
        }
        text
    }

    fn check_text(&self, check: &Check, colour: bool) -> String {
        let head = title(&check.source, check.binding.as_deref());
        let words = match (check.verdict, check.observed) {
            (Verdict::Pass, _) if check.parts.is_some() => format!("{head}  ({})\n", parts::passed(check)),
            (Verdict::Pass, Some(observed)) => format!("{head}  ({observed})\n"),
            (Verdict::Pass, None) => head + "\n",
            _ => self.explanation(check).iter().fold(head, |text, line| text + "\n" + DETAIL + line) + "\n",
        };
        format!("  {}  {}", shown(check.verdict, 7, colour), printable(&words))
    }

    /// The streams that a table lists, and how many it leaves out.
    pub(super) fn listed(&self, results: &TrialResults) -> (Vec<(Option<TrafficId>, Summary)>, usize) {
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
        let mut rows: Vec<_> = ids.iter().map(|&id| (Some(id), summary(id))).collect();
        if rows.len() > 1 {
            rows.push((None, results.summary(&Subject::All, None)));
        }
        (rows, hidden)
    }

    pub(super) fn stream_table(&self, rows: &[(Option<TrafficId>, Summary)]) -> Table {
        let harms = HARMS.into_iter().filter(|&harm| rows.iter().any(|(_, summary)| is_seen(summary, harm)));
        let columns: Vec<Metric> = COUNTS.into_iter().chain(harms).chain(MEASURES).collect();
        let headings: Vec<&str> = ["stream"].into_iter().chain(columns.iter().map(|metric| metric.name())).collect();
        let mut table = Table::new(&headings, 1);
        for (id, summary) in rows {
            let cells = columns.iter().map(|&metric| cell(summary.get(metric).value()));
            table.row([self.traffic_name(*id).to_owned()].into_iter().chain(cells));
        }
        table
    }

    fn trial_text(&self, trial: &TrialOutcome) -> String {
        let (rows, hidden) = self.listed(&trial.results);
        let heading = trial.name.as_ref().map(|name| format!("  trial {name}\n")).unwrap_or_default();
        let mut text = format!("{heading}{}", self.stream_table(&rows).indented(2));
        text.extend(self.flow_tables(&trial.results).into_iter().map(|table| table.indented(2).to_string()));
        for tracked in self.tracked(&trial.results, parts::SHOWN_AS_TEXT) {
            text += &self.part_table(&tracked).indented(2).to_string();
            text.extend(tracked.note().map(|note| labelled("note", &note)));
        }
        text.extend(self.track_notes(&trial.results).iter().map(|note| labelled("note", note)));
        text.extend(self.listen_lines(&trial.results).iter().map(|words| labelled("listen", words)));
        text.extend(self.event_lines(&trial.results.events).iter().map(|(label, words)| labelled(label, words)));
        text.extend(trial.results.probes.iter().map(|probe| labelled("probe", &probe_figures(probe))));
        text.extend(why::shown(&trial.results.why).iter().map(|line| labelled("why", line)));
        text.extend(trial_notes(&trial.results, hidden).iter().map(|note| labelled("note", note)));
        text
    }

    fn measure_text(&self, test: &TestOutcome, measure: &MeasureOutcome) -> String {
        let mut text = labelled("measure", &heading(measure));
        if !measure.rows.is_empty() {
            let columns = Column::of(&measure.procedure);
            let names: Vec<String> = columns.iter().map(|column| column.name()).collect();
            let step = measure.procedure.has_steps().then_some("step");
            let headings: Vec<&str> =
                ["stream"].into_iter().chain(step).chain(names.iter().map(String::as_str)).collect();
            let mut table = Table::new(&headings, 1).indented(DETAIL.len());
            for row in distinct_rows(measure) {
                let keys = [self.traffic_name(row.traffic).to_owned()].into_iter();
                let keys = keys.chain(row.load.map(|load| percent(load).to_string()));
                table.row(keys.chain(columns.iter().map(|column| cell(column.read(measure, row)))));
            }
            text += &table.to_string();
        }
        for search in measure.log.chunk_by(|one, other| one.traffic == other.traffic) {
            let trials: Vec<String> = search.iter().map(|trial| logged(measure, trial)).collect();
            let lines: Vec<String> = trials.chunks(TRIALS_ON_A_LINE).map(|line| line.join("; ")).collect();
            text += &labelled("tried", &format!("{}: {}", self.traffic_name(search[0].traffic), lines.join(";\n")));
        }
        text.extend(why::shown_of_measure(test, measure).iter().map(|line| labelled("why", line)));
        text.extend(measure.deviations.iter().map(|departure| labelled("departs", departure)));
        text.extend(measure.doubts.iter().chain(&measure.notes).map(|note| labelled("note", note)));
        text
    }
}

/// When nothing was sent, the one reason says more than a list of criteria without values.
pub(super) fn telling_checks(test: &TestOutcome) -> impl Iterator<Item = &Check> {
    let refused = test.trials.is_empty() && test.measures.is_empty() && !test.problems.is_empty();
    test.checks.iter().filter(move |check| !refused || check.verdict != Verdict::Invalid)
}

fn logged(measure: &MeasureOutcome, trial: &LoggedTrial) -> String {
    let offered = match measure.procedure {
        Procedure::BackToBack { .. } => format!("{} frames", count(trial.sent)),
        Procedure::ConnectionCapacity => format!("{} connections", count(trial.sent)),
        _ => format!("{:.0}", offered(measure, trial)),
    };
    match &trial.end {
        TrialEnd::Invalid(why) => format!("{offered} invalid ({why})"),
        TrialEnd::Passed if trial.lost == 0 => format!("{offered} ok"),
        TrialEnd::Passed => format!("{offered} ok with {} lost", count(trial.lost)),
        TrialEnd::Unclean(what) => format!("{offered} not clean ({what})"),
        TrialEnd::Lossy => format!("{offered} lost {}", count(trial.lost)),
    }
}

pub(super) fn probe_figures(probe: &ProbeSamples) -> String {
    let figures = PROBE_FIGURES.map(|metric| format!("{} {}", metric.name(), cell(probe.figure(metric))));
    format!("{}: {}", probe.name, figures.join(", "))
}

pub(super) fn trial_notes(results: &TrialResults, hidden: usize) -> Vec<String> {
    let hidden = (hidden > 0).then(|| format!("{hidden} more streams are not listed; `--json` has them all"));
    let foreign =
        (results.foreign > 0).then(|| format!("frames ignored as no part of this trial: {}", count(results.foreign)));
    // One doubt is among the notes too.
    let notes = results.tester.notes().filter(|note| !results.tester.doubts().any(|doubt| doubt == *note));
    let own = results.tester.doubts().chain(notes).map(ToString::to_string);
    hidden.into_iter().chain(foreign).chain(own).collect()
}

fn is_seen(summary: &Summary, harm: Metric) -> bool {
    summary.get(harm).value().is_some_and(|found| !found.value.is_zero())
}

fn labelled(label: &str, words: &str) -> String {
    format!("  {label:<7}  {}\n", printable(words).replace('\n', &format!("\n{DETAIL}")))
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
