//! Results as they are read from JSON. Every report is made from these, so a stored run gives the same reports again.
//!
//! A key has a default if the first release, or the IxExplorer script, does not write it.

mod figures;
mod measure;
mod named;
mod search;
mod trial;

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value as Json;
use trafspec_ir::units::{Quantity, Unit};

pub(super) use self::figures::{Figures, quantity, quantity_as_worded};
pub(super) use self::measure::{StoredLogEntry, StoredMeasure, StoredRow};
pub(super) use self::named::Named;
pub(super) use self::search::{StoredRound, StoredSearch};
pub(super) use self::trial::{
    StoredAction, StoredLink, StoredListen, StoredPart, StoredProbe, StoredTrack, StoredTrial, StoredWhy,
};
use crate::judge::{BaselineResult, Verdict};

/// The name of the row of all streams together. It is a reserved word, so no stream has it.
pub(super) const ALL: &str = "all";

#[derive(Deserialize)]
pub(super) struct StoredTest {
    pub name: String,
    pub family: Option<String>,
    pub variables: Option<Named<String>>,
    #[serde(default)]
    pub spec: String,
    /// Those of its own spec. Older results have them only for the whole run.
    pub params: Option<Named<String>>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub verdict: Verdict,
    /// What kept it from a verdict, apart from its criteria.
    pub reasons: Vec<String>,
    pub notes: Vec<String>,
    pub checks: Vec<StoredCheck>,
    pub trials: Vec<StoredTrial>,
    #[serde(rename = "procedures")]
    pub measures: Named<StoredMeasure>,
    #[serde(default)]
    pub searches: Named<StoredSearch>,
    #[serde(default)]
    pub for_baseline: HashMap<String, BaselineResult>,
    /// By the wall clock, in nanoseconds.
    #[serde(default)]
    took: u64,
}

#[derive(Deserialize)]
pub(super) struct StoredCheck {
    pub source: String,
    pub verdict: Verdict,
    /// A number in base units, a truth value, or null.
    pub observed: Json,
    pub observed_text: Option<String>,
    pub bound: Option<String>,
    pub binding: Option<String>,
    pub reason: Option<String>,
    pub file: Option<String>,
    pub line: Option<u64>,
    pub line_text: Option<String>,
    /// The results that help to explain it, each as `name = value`.
    #[serde(default)]
    pub readings: Vec<String>,
    pub parts: Option<StoredPartVerdicts>,
}

#[derive(Deserialize)]
pub(super) struct StoredPartVerdicts {
    pub fields: Vec<String>,
    pub count: u64,
    pub failed: u64,
    pub invalid: u64,
    pub worst: Vec<StoredPartVerdict>,
}

#[derive(Deserialize)]
pub(super) struct StoredPartVerdict {
    pub values: Vec<String>,
    pub verdict: Verdict,
    pub observed: Json,
    pub observed_text: Option<String>,
    pub reason: Option<String>,
}

impl StoredTest {
    pub fn read(json: &Json) -> serde_json::Result<Self> {
        let mut test = Self::deserialize(json)?;
        for (name, measure) in &mut test.measures.0 {
            measure.read_figures(name, &json["measures"][name.as_str()]);
        }
        test.checks.iter_mut().for_each(StoredCheck::word_observed_values);
        Ok(test)
    }

    pub fn family(&self) -> &str {
        self.family.as_ref().unwrap_or(&self.name)
    }

    pub fn took(&self) -> Duration {
        Duration::from_nanos(self.took)
    }

    /// When nothing was sent, the one reason says more than a list of criteria without values.
    pub fn telling_checks(&self) -> impl Iterator<Item = &StoredCheck> {
        let refused =
            self.trials.is_empty() && self.measures.is_empty() && self.searches.is_empty() && !self.reasons.is_empty();
        self.checks.iter().filter(move |check| !refused || check.verdict != Verdict::Invalid)
    }
}

impl StoredCheck {
    pub fn observed_quantity(&self) -> Option<Quantity> {
        quantity_as_worded(self.observed.as_f64()?, self.observed_text.as_ref()?)
    }

    /// The operator and the value of its bound, such as `<` and 200us.
    pub fn limit(&self) -> Option<(&str, Quantity)> {
        let mut words = self.bound.as_ref()?.split(' ');
        let operator = words.next()?;
        Some((operator, words.next()?.replace(',', "").parse().ok()?))
    }

    /// Older results have the observed values only as numbers, whose unit is that of the bound.
    fn word_observed_values(&mut self) {
        let unit = self.limit().map_or(Unit::Number, |(_, limit)| limit.unit);
        let words = |observed: &Json| match observed {
            Json::Bool(truth) => Some(truth.to_string()),
            number => Some(quantity(number.as_f64()?, unit)?.to_string()),
        };
        self.observed_text = self.observed_text.take().or_else(|| words(&self.observed));
        for part in self.parts.iter_mut().flat_map(|parts| &mut parts.worst) {
            part.observed_text = part.observed_text.take().or_else(|| words(&part.observed));
        }
    }
}
