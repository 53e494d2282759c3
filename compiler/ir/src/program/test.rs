//! Tests and their statements.

use serde::{Deserialize, Serialize};

use super::{Criterion, TrafficId};
use crate::{Span, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    /// `clean`, or `shares[64B]` for a member of a family.
    pub name: String,
    /// The name as a folder: `clean`, `shares-64B`.
    pub slug: String,
    /// The name as declared: `clean`, `shares`.
    pub family: String,
    /// Of the name in its declaration.
    pub span: Span,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Trial(TrialSpec),
    /// Follows every step whose results it reads, even if it was written inside a trial.
    Expect(Criterion),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialSpec {
    pub name: Option<String>,
    pub span: Span,
    /// In the order written, which breaks ties on a port.
    pub sends: Vec<Send>,
    pub settle: Time,
}

impl TrialSpec {
    pub fn default_settle() -> Time {
        Time::millis(2000)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Send {
    pub traffic: TrafficId,
    pub after: Time,
    pub duration: Option<Time>,
    /// Of the statement.
    pub span: Span,
}

impl Test {
    /// The trials written in this test, each with its index in `steps`.
    pub fn trials(&self) -> impl Iterator<Item = (usize, &TrialSpec)> {
        self.steps.iter().enumerate().filter_map(|(at, step)| match step {
            Step::Trial(trial) => Some((at, trial)),
            _ => None,
        })
    }

    pub fn criteria(&self) -> impl Iterator<Item = &Criterion> {
        self.steps.iter().filter_map(|step| match step {
            Step::Expect(criterion) => Some(criterion),
            _ => None,
        })
    }
}
