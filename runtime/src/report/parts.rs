//! The parts of a failed `.each`, and those of `track`, in words.

use trafspec_ir::program::{Metric, Statistic};
use trafspec_ir::units::Quantity;

use super::stored::{StoredCheck, StoredPart, StoredPartVerdict, StoredPartVerdicts, StoredTrack, StoredTrial};
use super::{Table, cell, count};
use crate::judge::Verdict;

/// Each kind of report lists at most this many parts of one `track`.
pub(super) const SHOWN_AS_TEXT: usize = 10;
pub(super) const SHOWN_IN_HTML: usize = 40;
/// A criterion that did not pass names this many parts.
const WORST_NAMED: usize = 5;

pub(super) const COUNTS: [Metric; 3] = [Metric::Sent, Metric::Received, Metric::Lost];
/// In a table, these get a column only when they are not 0.
pub(super) const HARMS: [Metric; 5] =
    [Metric::Loss, Metric::Duplicates, Metric::Misdirected, Metric::Corrupted, Metric::Altered];
pub(super) const TIMES: [Metric; 3] =
    [Metric::LongestOutage, Metric::Latency(Statistic::Mean), Metric::Latency(Statistic::Max)];

fn parts_in_words(number: u64) -> String {
    if number == 1 { "1 part".to_owned() } else { format!("{} parts", count(number)) }
}

/// Says how many parts did not pass, and names the worst, whose figures follow.
pub(super) fn tally(parts: &StoredPartVerdicts) -> String {
    let of_all = parts_in_words(parts.count);
    let tally = match (parts.failed, parts.invalid) {
        (0, 0) => format!("it held for {of_all}"),
        (0, invalid) => format!("it is undecided for {} of {of_all}", count(invalid)),
        (failed, 0) => format!("{} of {of_all} failed", count(failed)),
        (failed, invalid) => {
            format!("{} of {of_all} failed, and it is undecided for {}", count(failed), count(invalid))
        }
    };
    match parts.worst.first() {
        Some(worst) => format!("{tally}; the worst is {}:", label(parts, worst)),
        None => tally,
    }
}

/// What a part showed, in a few words.
pub(super) fn finding(part: &StoredPartVerdict) -> &str {
    let is_silent = part.reason.as_ref().is_some_and(|reason| reason.contains("nothing arrived"));
    match (&part.observed_text, part.verdict) {
        (Some(observed), _) => observed,
        (None, Verdict::Fail) if is_silent => "nothing arrived",
        (None, Verdict::Fail) => "no value",
        (None, _) => "not measured",
    }
}

/// Gives a line for each of the next worst parts that did not pass.
pub(super) fn next_worst(parts: &StoredPartVerdicts) -> impl Iterator<Item = String> {
    let tells_more = |part: &&StoredPartVerdict| match part.verdict {
        Verdict::Fail => true,
        Verdict::Invalid => part.observed_text.is_some(),
        Verdict::Pass | Verdict::Measured => false,
    };
    let named = parts.worst.iter().take(WORST_NAMED).skip(1).filter(tells_more);
    named.map(|part| {
        let word = if part.verdict == Verdict::Fail { "also" } else { "undecided:" };
        format!("{word} {}: {}", label(parts, part), finding(part))
    })
}

/// What follows a criterion that passed for every part.
pub(super) fn passed(check: &StoredCheck) -> String {
    let parts = parts_in_words(check.parts.as_ref().map_or(0, |parts| parts.count));
    match &check.observed_text {
        Some(observed) => format!("{parts}, at worst {observed}"),
        None => parts,
    }
}

/// Its fields with their values: `ipv4.dst 198.19.7.1`.
fn label(parts: &StoredPartVerdicts, part: &StoredPartVerdict) -> String {
    let pairs = parts.fields.iter().zip(&part.values).map(|(field, value)| format!("{field} {value}"));
    pairs.collect::<Vec<_>>().join(", ")
}

impl StoredTrack {
    /// Says what a table of at most so many rows leaves out.
    pub fn note(&self, most: usize) -> Option<String> {
        let hidden = self.count.saturating_sub(self.parts.len().min(most) as u64);
        let (harmed, of_all) = (count(self.harmed), parts_in_words(self.count));
        (hidden > 0).then(|| format!("{harmed} of {of_all} were harmed; {} are not listed", count(hidden)))
    }

    /// Lists at most `most` parts of the stream with this name.
    pub fn table(&self, name: &str, most: usize) -> Table {
        let parts = &self.parts[..self.parts.len().min(most)];
        let harms = HARMS.into_iter().filter(|&harm| parts.iter().any(|part| part.figures.has_some(harm)));
        let columns: Vec<Metric> = COUNTS.into_iter().chain(harms).chain(TIMES).collect();
        let mut headings = vec![format!("{name} by {}", self.fields.join(", "))];
        headings.extend(columns.iter().map(|metric| metric.name().to_owned()));
        let ports = parts.iter().take(1).flat_map(|part| part.received_by_port.iter());
        headings.extend(ports.map(|(port, _)| format!("on {port}")));
        let mut table = Table::new(&Vec::from_iter(headings.iter().map(String::as_str)), 1);
        for part in parts {
            let figures = columns.iter().map(|&metric| part_cell(part, metric));
            let by_port = part.received_by_port.values().map(|frames| cell(frames.map(Quantity::number)));
            table.row([part.values.join(", ")].into_iter().chain(figures).chain(by_port));
        }
        table
    }
}

fn part_cell(part: &StoredPart, metric: Metric) -> String {
    match metric {
        Metric::LongestOutage if part.outage_never_ended => "never ended".to_owned(),
        _ => cell(part.figures.get(metric)),
    }
}

impl StoredTrial {
    /// Says which streams' `track` has no parts to show, and why.
    pub fn track_notes(&self) -> Vec<String> {
        self.untracked.iter().map(|(name, why)| format!("the `track` of `{name}` is left out: {why}")).collect()
    }
}
