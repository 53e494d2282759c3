//! Results as text, one test at a time. Only the verdicts' colours are control characters; any others are escaped.

use trafspec_ir::program::{Direction, Metric, Statistic};
use trafspec_ir::source::printable;

use super::changes::Trend;
use super::measure::{Column, distinct_rows, heading, without_layer};
use super::stored::{
    ALL, Figures, StoredCheck, StoredLogEntry, StoredMeasure, StoredProbe, StoredSearch, StoredTest, StoredTrial,
};
use super::{NOT_RUN, PROBE_FIGURES, Report, TESTER_AT_FAULT, Table, cell, count, parts, why};
use crate::judge::Verdict;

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
const MEASURES: [Metric; 7] = [
    Metric::Bps(Direction::Tx),
    Metric::L2Bps(Direction::Tx),
    Metric::Bps(Direction::Rx),
    Metric::L2Bps(Direction::Rx),
    Metric::Latency(Statistic::Mean),
    Metric::Latency(Statistic::PerMille(990)),
    Metric::Latency(Statistic::Max),
];
const CHANGES_SHOWN: usize = 100;
const TRIALS_ON_A_LINE: usize = 4;
/// Lines up with what follows a criterion's verdict.
const DETAIL: &str = "           ";

impl Report {
    /// What `--about` said, a line for each key.
    pub fn opening_text(&self) -> String {
        let lines = self.head.about.iter().map(|(key, value)| one_line(&format!("{key}: {value}")) + "\n");
        let text: String = lines.collect();
        if text.is_empty() { text } else { text + "\n" }
    }

    /// The tests so far that have one of some verdicts.
    pub fn tests_text(&self, take: fn(Verdict) -> bool, colour: bool) -> String {
        self.tests.iter().filter(|test| take(test.verdict)).map(|test| self.test_text(test, colour) + "\n").collect()
    }

    /// The test with the index that `add` returned.
    pub fn text_of(&self, place: usize, colour: bool) -> String {
        self.test_text(&self.tests[place], colour) + "\n"
    }

    /// The last line of a run, after any tests that it did not come to the end of.
    pub fn closing_text(&self, colour: bool) -> String {
        let on = if self.head.simulated {
            "simulated: no device was tested".to_owned()
        } else {
            format!("on {}", printable(&self.head.backend))
        };
        let pending = self.head.pending.iter().map(|name| {
            let verdict = shown(Verdict::Invalid, 0, colour);
            format!("test {}: {verdict}\n{}\n", printable(&self.marked(name)), labelled("tester", NOT_RUN))
        });
        pending.collect::<String>()
            + &self.changes_text()
            + &format!("{}: {} ({on})\n", shown(self.verdict(), 0, colour), self.tallies())
    }

    /// The figures that differ from the baseline's, regressions first.
    fn changes_text(&self) -> String {
        let Some(comparison) = &self.comparison else { return String::new() };
        let mut text =
            one_line(&format!("against the baseline {}: {}", comparison.baseline, comparison.tallies())) + "\n";
        let mut changes = comparison.main_changes().filter(|change| change.trend != Trend::Same).peekable();
        if changes.peek().is_some() {
            text += &printable(&self.change_table(changes.by_ref().take(CHANGES_SHOWN)).indented(2).to_string());
        }
        let hidden = changes.count();
        if hidden > 0 {
            text += &labelled("note", &format!("{hidden} more changes are not listed; `--csv` has them all"));
        }
        text.extend(comparison.notes.iter().map(|note| labelled("note", note)));
        text + "\n"
    }

    /// How many tests got each verdict.
    fn tallies(&self) -> String {
        let words = [
            (Verdict::Pass, "passed"),
            (Verdict::Fail, "failed"),
            (Verdict::Invalid, "invalid"),
            (Verdict::Measured, "measured"),
        ];
        let tallies = words.into_iter().filter_map(|(verdict, word)| {
            let tests = self.tests.iter().filter(|test| test.verdict == verdict).count();
            (tests > 0).then(|| format!("{tests} {word}"))
        });
        let pending = (!self.head.pending.is_empty()).then(|| format!("{} not run", self.head.pending.len()));
        tallies.chain(pending).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn marked(&self, name: &str) -> String {
        if self.head.simulated { format!("{name} (simulated)") } else { name.to_owned() }
    }

    pub(super) fn test_text(&self, test: &StoredTest, colour: bool) -> String {
        let mut text =
            format!("test {}: {}\n", printable(&self.marked(&self.full_name(test))), shown(test.verdict, 0, colour));
        if !test.tags.is_empty() {
            text += &labelled("tags", &test.tags.join(", "));
        }
        let trials = test.trials.iter().map(|trial| (trial.order, trial_text(trial)));
        let measures = test.measures.values().map(|measure| (measure.order, measure_text(test, measure)));
        let searches = test.searches.iter().map(|(name, search)| (search.order, search_text(test, name, search)));
        let mut steps: Vec<(usize, String)> = trials.chain(measures).chain(searches).collect();
        steps.sort_by_key(|&(order, _)| order);
        text.extend(steps.iter().map(|(_, step)| printable(step)));
        text.extend(test.telling_checks().map(|check| check_text(check, colour)));
        text.extend(test.reasons.iter().map(|fault| labelled("tester", fault)));
        text.extend(test.notes.iter().map(|note| labelled("note", note)));
        if test.verdict == Verdict::Invalid {
            text += &format!("  invalid: {TESTER_AT_FAULT}\n");
        }
        text
    }
}

fn search_text(test: &StoredTest, name: &str, search: &StoredSearch) -> String {
    let mut text = labelled("search", &format!("{name}: {}", search.finding()));
    for round in &search.rounds {
        text += &labelled("round", &format!("{name} = {}: {}", round.value_text, round.outcome()));
    }
    text.extend(why::shown_of_search(test, search).iter().map(|line| labelled("why", line)));
    text
}

fn check_text(check: &StoredCheck, colour: bool) -> String {
    let head = check.title();
    let words = match (check.verdict, &check.observed_text) {
        (Verdict::Pass, _) if check.parts.is_some() => format!("{head}  ({})\n", parts::passed(check)),
        (Verdict::Pass, Some(observed)) => format!("{head}  ({observed})\n"),
        (Verdict::Pass, None) => head + "\n",
        _ => check.explanation().iter().fold(head, |text, line| text + "\n" + DETAIL + line) + "\n",
    };
    format!("  {}  {}", shown(check.verdict, 7, colour), printable(&words))
}

impl StoredTrial {
    /// The streams that a table lists, and then their total if there are several.
    pub fn listed(&self) -> Vec<(&str, &Figures)> {
        let mut rows: Vec<_> = self.traffic.iter().collect();
        if rows.len() > STREAMS_SHOWN {
            rows.sort_by_cached_key(|(_, figures)| !HARMS.iter().any(|&harm| figures.has_some(harm)));
            rows.truncate(STREAMS_SHOWN);
        }
        if rows.len() > 1 {
            rows.push((ALL, &self.all));
        }
        rows
    }

    pub fn stream_table(&self) -> Table {
        let rows = self.listed();
        let harms = HARMS.into_iter().filter(|&harm| rows.iter().any(|(_, figures)| figures.has_some(harm)));
        let columns: Vec<Metric> = COUNTS.into_iter().chain(harms).chain(MEASURES).collect();
        let headings: Vec<&str> = ["stream"].into_iter().chain(columns.iter().map(|metric| metric.name())).collect();
        let mut table = Table::new(&headings, 1);
        for (name, figures) in rows {
            let cells = columns.iter().map(|&metric| cell(figures.get(metric).map(without_layer)));
            table.row([name.to_owned()].into_iter().chain(cells));
        }
        table
    }

    pub fn notes(&self) -> Vec<String> {
        let hidden = self.traffic.0.len().saturating_sub(STREAMS_SHOWN);
        let hidden = (hidden > 0).then(|| format!("{hidden} more streams are not listed; `--json` has them all"));
        let foreign = self.foreign.filter(|&frames| frames > 0);
        let foreign = foreign.map(|frames| format!("frames ignored as no part of this trial: {}", count(frames)));
        // One doubt is among the notes too.
        let notes = self.tester.notes.iter().filter(|note| !self.tester.doubts.contains(note));
        let own = self.tester.doubts.iter().chain(notes).cloned();
        hidden.into_iter().chain(foreign).chain(own).collect()
    }
}

fn trial_text(trial: &StoredTrial) -> String {
    let heading = trial.name.as_ref().map(|name| format!("  trial {name}\n")).unwrap_or_default();
    let mut text = format!("{heading}{}", trial.stream_table().indented(2));
    text.extend(trial.flow_tables().into_iter().map(|table| table.indented(2).to_string()));
    for (name, track) in trial.parts.iter() {
        text += &track.table(name, parts::SHOWN_AS_TEXT).indented(2).to_string();
        text.extend(track.note(parts::SHOWN_AS_TEXT).map(|note| labelled("note", &note)));
    }
    text.extend(trial.track_notes().iter().map(|note| labelled("note", note)));
    text.extend(trial.listen_lines().iter().map(|words| labelled("listen", words)));
    text.extend(trial.event_lines().iter().map(|(label, words)| labelled(label, words)));
    text.extend(trial.probes.iter().map(|(name, probe)| labelled("probe", &probe_figures(name, probe))));
    text.extend(why::shown(&trial.why).iter().map(|line| labelled("why", line)));
    text.extend(trial.notes().iter().map(|note| labelled("note", note)));
    text
}

fn measure_text(test: &StoredTest, measure: &StoredMeasure) -> String {
    let mut text = labelled("measure", &heading(measure));
    if !measure.rows.is_empty() {
        let columns = Column::of(measure);
        let names: Vec<String> = columns.iter().map(|column| column.name()).collect();
        let step = measure.has_steps().then_some(if measure.is_by_loss() { "loss" } else { "step" });
        let headings: Vec<&str> = ["stream"].into_iter().chain(step).chain(names.iter().map(String::as_str)).collect();
        let mut table = Table::new(&headings, 1).indented(DETAIL.len());
        for row in distinct_rows(measure) {
            let keys = [row.traffic.clone()].into_iter().chain(row.load.map(|load| load.to_string()));
            table.row(keys.chain(columns.iter().map(|column| cell(column.read(measure, row)))));
        }
        text += &table.to_string();
    }
    for search in measure.log.chunk_by(|one, other| one.traffic == other.traffic) {
        let trials: Vec<String> = search.iter().map(|trial| logged(measure, trial)).collect();
        let lines: Vec<String> = trials.chunks(TRIALS_ON_A_LINE).map(|line| line.join("; ")).collect();
        text += &labelled("tried", &format!("{}: {}", search[0].judged(), lines.join(";\n")));
    }
    text.extend(why::shown_of_measure(test, measure).iter().map(|line| labelled("why", line)));
    text.extend(measure.departures.iter().map(|departure| labelled("departs", departure)));
    text.extend(measure.doubts.iter().chain(&measure.notes).map(|note| labelled("note", note)));
    text
}

fn logged(measure: &StoredMeasure, trial: &StoredLogEntry) -> String {
    let offered = match measure.procedure.as_str() {
        "back_to_back" => format!("{} frames", count(trial.sent)),
        "connection_capacity" => format!("{} connections", count(trial.sent)),
        _ => format!("{:.0}", measure.offered(trial)),
    };
    match (trial.end.as_str(), &trial.reason) {
        ("passed", _) if trial.lost == 0 => format!("{offered} ok"),
        ("passed", _) => format!("{offered} ok with {} lost", count(trial.lost)),
        ("lossy", Some(what)) => format!("{offered} not clean ({what})"),
        ("lossy", None) => format!("{offered} lost {}", count(trial.lost)),
        (_, why) => format!("{offered} invalid ({})", why.as_deref().unwrap_or_default()),
    }
}

pub(super) fn probe_figures(name: &str, probe: &StoredProbe) -> String {
    let figures = PROBE_FIGURES.map(|metric| format!("{} {}", metric.name(), cell(probe.figures.get(metric))));
    format!("{name}: {}", figures.join(", "))
}

/// A line break in a user's text could make it look like a verdict of its own.
fn one_line(text: &str) -> String {
    printable(text).replace(['\r', '\n'], " ")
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
