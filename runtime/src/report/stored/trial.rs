//! A stored trial.

use serde::Deserialize;

use super::{Figures, Named};

#[derive(Deserialize)]
pub(in crate::report) struct StoredTrial {
    pub name: Option<String>,
    /// Its place among the test's statements.
    #[serde(default)]
    pub order: usize,
    pub traffic: Named<Figures>,
    /// For each flow.
    pub steps: Named<Vec<StoredStep>>,
    pub ports: Named<Figures>,
    pub all: Figures,
    #[serde(default)]
    pub parts: Named<StoredTrack>,
    /// Why each stream's `track` has no parts, where it has none.
    #[serde(default)]
    pub untracked: Named<String>,
    /// For each stream with `to = any(…)`, the frames that each of those ports received.
    #[serde(default)]
    pub shares: Named<Named<Option<u64>>>,
    pub probes: Named<StoredProbe>,
    #[serde(default)]
    pub actions: Vec<StoredAction>,
    #[serde(default)]
    pub links: Named<StoredLink>,
    #[serde(default)]
    pub listens: Named<StoredListen>,
    pub foreign: Option<u64>,
    #[serde(default)]
    pub why: Vec<StoredWhy>,
    pub tester: StoredTester,
    #[serde(default)]
    pub over_time: Vec<StoredLevels>,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredStep {
    pub label: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredTrack {
    pub fields: Vec<String>,
    pub count: u64,
    pub harmed: u64,
    /// The most harmed come first.
    pub parts: Vec<StoredPart>,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredPart {
    pub values: Vec<String>,
    pub outage_never_ended: bool,
    pub received_by_port: Named<Option<u64>>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredProbe {
    /// Each is a time and a value.
    pub samples: Vec<(f64, f64)>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredAction {
    pub name: String,
    pub start: f64,
    pub end: f64,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredLink {
    pub up_at_start: bool,
    pub changes: Vec<StoredLinkChange>,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredLinkChange {
    pub state: String,
    pub at: f64,
    pub earliest: f64,
    pub latest: f64,
    pub by_tester: bool,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredListen {
    pub damaged: u64,
    pub in_doubt: u64,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredWhy {
    pub text: String,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredTester {
    pub faults: Vec<String>,
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
}

/// One result of one stream over time. Each value holds from its own time until the next.
#[derive(Deserialize)]
pub(in crate::report) struct StoredLevels {
    pub result: String,
    pub traffic: String,
    pub times: Vec<f64>,
    pub values: Vec<Option<f64>>,
}

impl StoredTrial {
    /// What comes before words about it, if it has a name.
    pub fn prefix(&self) -> String {
        self.name.as_ref().map(|name| format!("trial {name}: ")).unwrap_or_default()
    }
}
