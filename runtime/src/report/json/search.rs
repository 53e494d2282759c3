//! A search and its rounds, as JSON.

use serde_json::{Value as Json, json};
use trafspec_ir::program::Step;

use super::JsonWriter;
use crate::judge::{RoundOutcome, SearchEnd, SearchOutcome};
use crate::report::json_number;

impl JsonWriter<'_> {
    pub(super) fn search_json(&self, outcome: &SearchOutcome) -> Json {
        let (end, found) = match outcome.end {
            SearchEnd::Found(position) if position + 1 == outcome.values.len() => ("all_passed", outcome.values.last()),
            SearchEnd::Found(position) => ("found", outcome.values.get(position)),
            SearchEnd::NonePassed => ("none_passed", None),
            SearchEnd::Invalid(_) => ("invalid", None),
        };
        json!({
            "order": outcome.step,
            "values": outcome.values.len(),
            "end": end,
            "value": found.and_then(|(_, value)| *value).map(json_number),
            "value_text": found.map(|(text, _)| text),
            "invalid": outcome.invalid(),
            "rounds": outcome.rounds.iter().filter_map(|round| self.round_json(outcome, round)).collect::<Json>(),
        })
    }

    fn round_json(&self, search: &SearchOutcome, round: &RoundOutcome) -> Option<Json> {
        let Step::Search(declared) = self.declared.steps.get(search.step)? else { return None };
        let as_test = self.declared.round((search.step, declared), declared.rounds.get(round.position)?);
        let (text, value) = search.values.get(round.position)?;
        Some(json!({
            "value": value.map(json_number),
            "value_text": text,
            "verdict": round.verdict,
            "reason": round.reason,
            "test": JsonWriter { declared: &as_test, ..*self }.test_json(&round.outcome, round.took),
        }))
    }
}
