//! What a `search` found, and how a round of it is judged.

use std::time::Duration;

use trafspec_ir::units::Quantity;

use super::estimate::Estimate;
use super::observations::Observation;
use super::{TestOutcome, Verdict};
use crate::procedures::UNBOUNDED;

#[derive(Clone, Debug)]
pub struct SearchOutcome {
    /// Its index in `Test::steps`.
    pub step: usize,
    pub name: String,
    /// Each value of its list as text, and as a number if it is one.
    pub values: Vec<(String, Option<Quantity>)>,
    /// In the order in which they were run.
    pub rounds: Vec<RoundOutcome>,
    pub end: SearchEnd,
}

#[derive(Clone, Debug)]
pub struct RoundOutcome {
    /// Its index in `SearchOutcome::values`.
    pub position: usize,
    pub verdict: Verdict,
    /// Why it is invalid.
    pub reason: Option<String>,
    pub outcome: TestOutcome,
    /// By the wall clock.
    pub took: Duration,
}

#[derive(Clone, Debug)]
pub enum SearchEnd {
    /// The value at this position is the last that passed.
    Found(usize),
    NonePassed,
    Invalid(String),
}

impl SearchOutcome {
    pub fn invalid(&self) -> Option<&str> {
        if let SearchEnd::Invalid(why) = &self.end { Some(why) } else { None }
    }
}

impl RoundOutcome {
    /// The trials of a round build on each other, as when one teaches the addresses that the next sends to. So a fault
    /// in any of them voids the round, and a doubt about any voids its failure.
    pub(crate) fn new(position: usize, outcome: TestOutcome, took: Duration) -> Self {
        let reason = outcome.first_fault().or_else(|| match outcome.verdict() {
            Verdict::Fail => first_doubt(&outcome),
            Verdict::Invalid => {
                let check = outcome.checks.iter().find(|check| check.verdict == Verdict::Invalid)?;
                Some(check.reason.clone().unwrap_or_else(|| format!("`{}` is invalid", check.source)))
            }
            Verdict::Measured => Some("none of its criteria reads a result; add one about the traffic".to_owned()),
            Verdict::Pass => None,
        });
        let verdict = if reason.is_some() { Verdict::Invalid } else { outcome.verdict() };
        Self { position, verdict, reason, outcome, took }
    }
}

fn first_doubt(outcome: &TestOutcome) -> Option<String> {
    let mut of_trials = outcome.trials.iter().flat_map(|trial| trial.results.tester.doubts());
    let mut of_measures = outcome.measures.iter().flat_map(|measure| &measure.doubts);
    of_trials.next().map(ToString::to_string).or_else(|| of_measures.next().cloned())
}

/// Reads the name of a search.
pub(super) fn observe_search(search: &SearchOutcome) -> Observation {
    let position = match &search.end {
        SearchEnd::Found(position) => *position,
        SearchEnd::NonePassed => {
            let easiest = search.values.first().map_or("", |(label, _)| label);
            return Observation::NothingArrived(format!("no value of its search passed, not even {easiest}"));
        }
        SearchEnd::Invalid(why) => return Observation::Unmeasured(why.clone()),
    };
    let values: Option<Vec<Quantity>> = search.values.iter().map(|(_, value)| *value).collect();
    let Some(values) = values else { return Observation::Unmeasured("its values are not numbers".to_owned()) };
    let found = values[position];
    let mut estimate = Estimate::exact(found);
    if position + 1 == values.len() {
        // Harder values would carry on as the list does. One that turns about could go either way.
        let falls = values.windows(2).any(|pair| pair[1].value < pair[0].value);
        let rises = values.windows(2).any(|pair| pair[1].value > pair[0].value) || !falls;
        let least = if falls { -UNBOUNDED } else { found.value };
        let most = if rises { UNBOUNDED } else { found.value };
        let why = "the last value of its list passed, so the device may take a harder one; add harder values";
        estimate.widen(least, most, why);
    }
    Observation::Known(Box::new(estimate))
}
