//! The links that may go down in a trial, and those that the tester takes down itself.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PortId, Subject, Test};
use crate::source::Span;
use crate::units::Time;

/// A trial's `allow` and `link` statements.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LinkPlan {
    pub allowed: Vec<AllowedDown>,
    /// In order of time. A link that is left down stays down until a later trial brings it up, or the test ends.
    pub changes: Vec<PlannedLinkChange>,
}

/// `allow b down`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedDown {
    pub port: PortId,
    pub span: Span,
}

/// `link b down after T`, or `link b up after T`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannedLinkChange {
    pub port: PortId,
    pub up: bool,
    pub after: Time,
    pub span: Span,
}

impl LinkPlan {
    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty() && self.changes.is_empty()
    }

    /// The ports that may be down, which include those whose links the tester changes.
    pub fn ports(&self) -> BTreeSet<PortId> {
        let changed = self.changes.iter().map(|change| change.port);
        self.allowed.iter().map(|allowed| allowed.port).chain(changed).collect()
    }
}

impl PlannedLinkChange {
    /// `down` or `up`.
    pub fn state(&self) -> &'static str {
        if self.up { "up" } else { "down" }
    }
}

impl Test {
    /// Whether it has `allow`, `link` or a `failover`, or reads the time of an action.
    pub(super) fn uses_links_or_event_times(&self) -> bool {
        let mut results = self.criteria().flat_map(|criterion| criterion.condition.results());
        self.dut.failover.is_some()
            || self.trials().any(|(_, trial)| !trial.links.is_empty())
            || results.any(|result| matches!(result.subject, Subject::Action(_)))
    }
}
