//! The parts of a failed `.each`, and those of `track`, in words and in JSON.

use std::cmp::Reverse;

use serde_json::{Map, Value as Json, json};
use trafspec_ir::program::{
    Destination, FieldRef, Metric, Need, PortId, Selectors, Statistic, Subject, TrafficId, Value,
};
use trafspec_ir::units::Quantity;

use super::json::nested;
use super::{Report, Table, cell, count, json_number};
use crate::judge::{Check, PartVerdict, PartVerdicts, Verdict};
use crate::results::{Reading, Summary, TrialResults};

/// Each kind of report lists at most this many parts of one `track`.
pub(super) const SHOWN_AS_TEXT: usize = 10;
pub(super) const SHOWN_IN_HTML: usize = 40;
const SHOWN_IN_JSON: usize = 4096;
/// A criterion that did not pass names this many parts.
const WORST_NAMED: usize = 5;

const COUNTS: [Metric; 3] = [Metric::Sent, Metric::Received, Metric::Lost];
/// In a table, these get a column only when they are not 0.
const HARMS: [Metric; 5] = [Metric::Loss, Metric::Duplicates, Metric::Misdirected, Metric::Corrupted, Metric::Altered];
const TIMES: [Metric; 3] = [Metric::LongestOutage, Metric::Latency(Statistic::Mean), Metric::Latency(Statistic::Max)];

fn parts_in_words(number: u64) -> String {
    if number == 1 { "1 part".to_owned() } else { format!("{} parts", count(number)) }
}

/// Says how many parts did not pass, and names the worst, whose figures follow.
pub(super) fn tally(parts: &PartVerdicts) -> String {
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
        Some(worst) => format!("{tally}; the worst is {}:", worst.label),
        None => tally,
    }
}

/// What a part showed, in a few words.
pub(super) fn finding(part: &PartVerdict) -> &str {
    let is_silent = part.reason.as_ref().is_some_and(|reason| reason.contains("nothing arrived"));
    match (&part.observed_text, part.verdict) {
        (Some(observed), _) => observed,
        (None, Verdict::Fail) if is_silent => "nothing arrived",
        (None, Verdict::Fail) => "no value",
        (None, _) => "not measured",
    }
}

/// Gives a line for each of the next worst parts that did not pass.
pub(super) fn next_worst(parts: &PartVerdicts) -> impl Iterator<Item = String> {
    let tells_more = |part: &&PartVerdict| match part.verdict {
        Verdict::Fail => true,
        Verdict::Invalid => part.observed_text.is_some(),
        Verdict::Pass | Verdict::Measured => false,
    };
    let named = parts.worst.iter().take(WORST_NAMED).skip(1).filter(tells_more);
    named.map(|part| {
        let word = if part.verdict == Verdict::Fail { "also" } else { "undecided:" };
        format!("{word} {}: {}", part.label, finding(part))
    })
}

/// What follows a criterion that passed for every part.
pub(super) fn passed(check: &Check) -> String {
    let parts = parts_in_words(check.parts.as_ref().map_or(0, |parts| parts.count));
    match check.observed {
        Some(observed) => format!("{parts}, at worst {observed}"),
        None => parts,
    }
}

pub(super) fn verdicts_json(parts: &PartVerdicts) -> Json {
    let worst = parts.worst.iter().map(|part| {
        let observed = part.observed.map(|observed| match observed {
            Value::Bool(truth) => truth.into(),
            Value::Quantity(quantity) => json_number(quantity),
        });
        json!({ "values": part.values, "verdict": part.verdict, "observed": observed, "reason": part.reason })
    });
    json!({
        "fields": parts.fields,
        "count": parts.count,
        "failed": parts.failed,
        "invalid": parts.invalid,
        "worst": worst.collect::<Json>(),
    })
}

/// The parts of one stream's or flow's `track`.
pub(super) struct Tracked<'a> {
    pub traffic: TrafficId,
    pub fields: &'a [FieldRef],
    /// These are the ports of its `any(…)`, if it has one.
    ports: &'a [PortId],
    count: u64,
    harmed: u64,
    /// The most harmed come first.
    pub rows: Vec<TrackedPart>,
}

pub(super) struct TrackedPart {
    pub key: Vec<u128>,
    summary: Summary,
    /// This is what each of the ports of `any(…)` received.
    by_port: Vec<Option<Quantity>>,
}

impl TrackedPart {
    pub fn get(&self, metric: Metric) -> Option<Quantity> {
        if self.summary.why_lacking(&[Need::Parts]).is_some() {
            return None;
        }
        let [maybe_corrupted, maybe_misdirected] = self.summary.part()?.unplaced;
        let is_only_a_bound = match metric {
            Metric::Corrupted => maybe_corrupted > 0,
            Metric::Misdirected => maybe_misdirected > 0,
            _ => false,
        };
        if is_only_a_bound { None } else { Reading::of_criterion(self.summary.get(metric).value()?).value() }
    }

    fn outage_never_ended(&self) -> bool {
        self.get(Metric::Lost).is_some() && self.summary.part().is_some_and(|part| part.outage_never_ended)
    }
}

impl Tracked<'_> {
    /// Says what a table of its rows leaves out.
    pub fn note(&self) -> Option<String> {
        let hidden = self.count - self.rows.len() as u64;
        (hidden > 0).then(|| {
            format!(
                "{} of {} were harmed; {} are not listed",
                count(self.harmed),
                parts_in_words(self.count),
                count(hidden)
            )
        })
    }
}

impl<'a> Report<'a> {
    /// Returns the parts of each `track` of a trial, with at most `most` rows for each.
    pub(super) fn tracked(&self, results: &TrialResults, most: usize) -> Vec<Tracked<'a>> {
        let mut all = Vec::new();
        for id in results.traffic() {
            let traffic = self.program.traffic(id);
            let Some(track) = &traffic.track else { continue };
            let fields = &track.value[..];
            let selectors = Selectors { each: fields.to_vec(), ..Selectors::default() };
            let list = results.parts(&Subject::Traffic(vec![id]), &selectors, fields);
            if list.unmeasured.is_some() {
                continue;
            }
            let harm_of = |key| {
                let harms = list.counts(key).into_iter().map(|part| part.harm());
                harms.fold((0, 0), |(lost, other), harm| (lost + harm.0, other + harm.1))
            };
            let mut keys: Vec<_> = list.keys(None).map(|key| (Reverse(harm_of(key)), key)).collect();
            keys.sort_unstable();
            let ports = if let Destination::Any(ports) = &traffic.to.value { &ports[..] } else { &[] };
            let row = |&(_, key): &(_, &[u128])| {
                let counts = list.counts(key);
                let received_on = |&port| results.summary_of_part(&counts, Some(port)).get(Metric::Received).value();
                let by_port = ports.iter().map(received_on).collect();
                TrackedPart { key: key.to_vec(), summary: results.summary_of_part(&counts, None), by_port }
            };
            all.push(Tracked {
                traffic: id,
                fields,
                ports,
                count: keys.len() as u64,
                harmed: keys.iter().filter(|(harm, _)| harm.0 != (0, 0)).count() as u64,
                rows: keys.iter().take(most).map(row).collect(),
            });
        }
        all
    }

    /// Says which streams' `track` has no parts to show, and why.
    pub(super) fn track_notes(&self, results: &TrialResults) -> Vec<String> {
        let mut notes = Vec::new();
        for id in results.traffic() {
            let traffic = self.program.traffic(id);
            let Some(track) = &traffic.track else { continue };
            let selectors = Selectors { each: track.value.clone(), ..Selectors::default() };
            if let Some(why) = results.parts(&Subject::Traffic(vec![id]), &selectors, &[]).unmeasured {
                notes.push(format!("the `track` of `{}` is left out: {why}", traffic.name));
            }
        }
        notes
    }

    pub(super) fn part_table(&self, tracked: &Tracked<'_>) -> Table {
        let is_seen = |harm: Metric| tracked.rows.iter().any(|row| row.get(harm).is_some_and(|it| !it.value.is_zero()));
        let columns: Vec<Metric> =
            COUNTS.into_iter().chain(HARMS.into_iter().filter(|&it| is_seen(it))).chain(TIMES).collect();
        let fields: Vec<String> = tracked.fields.iter().map(FieldRef::to_string).collect();
        let mut headings = vec![format!("{} by {}", self.traffic_name(Some(tracked.traffic)), fields.join(", "))];
        headings.extend(columns.iter().map(|metric| metric.name().to_owned()));
        headings.extend(tracked.ports.iter().map(|port| format!("on {}", self.program.ports[port.0].name)));
        let mut table = Table::new(&Vec::from_iter(headings.iter().map(String::as_str)), 1);
        for row in &tracked.rows {
            let figure = |&metric: &Metric| match metric {
                Metric::LongestOutage if row.outage_never_ended() => "never ended".to_owned(),
                _ => cell(row.get(metric)),
            };
            let name = shown_values(tracked.fields, &row.key).join(", ");
            table
                .row([name].into_iter().chain(columns.iter().map(figure)).chain(row.by_port.iter().copied().map(cell)));
        }
        table
    }

    pub(super) fn tracked_json(&self, results: &TrialResults) -> Json {
        let mut by_name = Map::new();
        for tracked in self.tracked(results, SHOWN_IN_JSON) {
            let row = |row: &TrackedPart| {
                let mut keys = nested(COUNTS.into_iter().chain(HARMS).chain(TIMES), |metric| row.get(metric));
                let names = tracked.ports.iter().map(|port| &self.program.ports[port.0].name);
                keys["values"] = shown_values(tracked.fields, &row.key).into();
                keys["outage_never_ended"] = row.outage_never_ended().into();
                keys["received_by_port"] =
                    names.zip(&row.by_port).map(|(name, it)| (name, it.map(json_number))).collect();
                keys
            };
            let parts = json!({
                "fields": Vec::from_iter(tracked.fields.iter().map(FieldRef::to_string)),
                "count": tracked.count,
                "harmed": tracked.harmed,
                "parts": tracked.rows.iter().map(row).collect::<Json>(),
            });
            by_name.insert(self.program.traffic(tracked.traffic).name.clone(), parts);
        }
        by_name.into()
    }
}

pub(super) fn shown_values(fields: &[FieldRef], key: &[u128]) -> Vec<String> {
    fields.iter().zip(key).map(|(field, &value)| field.show(value)).collect()
}
