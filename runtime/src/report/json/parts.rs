//! The parts of an `.each` and of `track`, and each port's share of an `any(…)`.

use std::cmp::Reverse;

use serde_json::{Map, Value as Json, json};
use trafspec_ir::program::{Destination, FieldRef, Metric, Need, PortId, Selectors, Subject, TrafficId};
use trafspec_ir::units::Quantity;

use super::{JsonWriter, nested, observed_json};
use crate::judge::PartVerdicts;
use crate::report::json_number;
use crate::report::parts::{COUNTS, HARMS, TIMES};
use crate::results::{Reading, Summary, TrialResults};

/// Of one `track`, at most this many parts are stored.
const MOST_PARTS: usize = 4096;

pub(super) fn verdicts_json(parts: &PartVerdicts) -> Json {
    let worst = parts.worst.iter().map(|part| {
        json!({
            "values": part.values,
            "verdict": part.verdict,
            "observed": part.observed.map(observed_json),
            "observed_text": part.observed_text,
            "reason": part.reason,
        })
    });
    json!({
        "fields": parts.fields,
        "count": parts.count,
        "failed": parts.failed,
        "invalid": parts.invalid,
        "worst": worst.collect::<Json>(),
    })
}

fn figure_of_part(summary: &Summary, metric: Metric) -> Option<Quantity> {
    if summary.why_lacking(&[Need::Parts]).is_some() {
        return None;
    }
    let [maybe_corrupted, maybe_misdirected] = summary.part()?.unplaced;
    let is_only_a_bound = match metric {
        Metric::Corrupted => maybe_corrupted > 0,
        Metric::Misdirected => maybe_misdirected > 0,
        _ => false,
    };
    if is_only_a_bound { None } else { Reading::of_criterion(summary.get(metric).value()?).value() }
}

impl JsonWriter<'_> {
    /// Gives the parts of each `track` of a trial, and then the reason for each that has none.
    pub(super) fn tracked_json(&self, results: &TrialResults) -> [Map<String, Json>; 2] {
        let (mut tracked, mut untracked) = (Map::new(), Map::new());
        for id in results.traffic() {
            let traffic = self.program.traffic(id);
            let Some(track) = &traffic.track else { continue };
            match self.track_json(results, id, &track.value) {
                Ok(parts) => tracked.insert(traffic.name.clone(), parts),
                Err(why) => untracked.insert(traffic.name.clone(), why.into()),
            };
        }
        [tracked, untracked]
    }

    fn track_json(&self, results: &TrialResults, id: TrafficId, fields: &[FieldRef]) -> Result<Json, String> {
        let selectors = Selectors { each: fields.to_vec(), ..Selectors::default() };
        let list = results.parts(&Subject::Traffic(vec![id]), &selectors, fields);
        if let Some(why) = list.unmeasured {
            return Err(why);
        }
        let harm_of = |key| {
            let harms = list.counts(key).into_iter().map(|part| part.harm());
            harms.fold((0, 0), |(lost, other), harm| (lost + harm.0, other + harm.1))
        };
        let mut keys: Vec<_> = list.keys(None).map(|key| (Reverse(harm_of(key)), key)).collect();
        keys.sort_unstable();
        let part_json = |&(_, key): &(_, &[u128])| {
            let counts = list.counts(key);
            let summary = results.summary_of_part(&counts, None);
            let mut keys = nested(COUNTS.into_iter().chain(HARMS).chain(TIMES), |it| figure_of_part(&summary, it));
            let never_ended = summary.part().is_some_and(|part| part.outage_never_ended);
            keys["values"] = fields.iter().zip(key).map(|(field, &value)| field.show(value)).collect();
            keys["outage_never_ended"] = (never_ended && !keys["lost"].is_null()).into();
            keys["received_by_port"] = self.received_by_port(id, |port| results.summary_of_part(&counts, Some(port)));
            keys
        };
        Ok(json!({
            "fields": Vec::from_iter(fields.iter().map(FieldRef::to_string)),
            "count": keys.len(),
            "harmed": keys.iter().filter(|(harm, _)| harm.0 != (0, 0)).count(),
            "parts": keys.iter().take(MOST_PARTS).map(part_json).collect::<Json>(),
        }))
    }

    pub(super) fn shares_json(&self, results: &TrialResults) -> Json {
        let mut shares = Map::new();
        for id in results.traffic() {
            let traffic = self.program.traffic(id);
            if matches!(traffic.to.value, Destination::Any(_)) {
                let by_port =
                    self.received_by_port(id, |port| results.summary(&Subject::Traffic(vec![id]), Some(port)));
                shares.insert(traffic.name.clone(), by_port);
            }
        }
        shares.into()
    }

    /// What each port of a stream's `any(…)` received. It is empty for any other stream.
    fn received_by_port(&self, id: TrafficId, summary_at: impl Fn(PortId) -> Summary) -> Json {
        let ports = if let Destination::Any(ports) = &self.program.traffic(id).to.value { &ports[..] } else { &[] };
        let received = |port| summary_at(port).get(Metric::Received).value().map(json_number);
        ports.iter().map(|&port| (&self.program.ports[port.0].name, received(port))).collect()
    }
}
