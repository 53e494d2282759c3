//! Tests and their statements.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Criterion, Dut, LinkPlan, ListenQuery, Measure, Search, SendRate, TrafficId};
use crate::source::Span;
use crate::units::{Exact, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Test {
    /// `clean`, or `shares[64B]` for a member of a family.
    pub name: String,
    /// The name as a folder: `clean`, `shares-64B`.
    pub slug: String,
    /// The name as declared: `clean`, `shares`.
    pub family: String,
    /// Of the name in its declaration.
    pub span: Span,
    /// The variables of its family, with this member's values as text.
    pub variables: Vec<super::Param>,
    /// Labels for choosing tests, in alphabetical order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    pub dut: Dut,
    pub steps: Vec<Step>,
    /// Run in this order when the test ends, however it ends.
    pub finally: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Trial(TrialSpec),
    /// Follows every step whose results it reads, even if it was written inside a trial.
    Expect(Criterion),
    Do(Action),
    Wait(Time),
    Measure(Box<Measure>),
    Search(Box<Search>),
}

/// A name that the lab file binds to a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    pub name: String,
    pub span: Span,
}

/// `do name after T every T`. With only `every`, `after` is 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimedAction {
    pub action: Action,
    pub after: Time,
    pub every: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Watch {
    pub probe: String,
    pub every: Time,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrialSpec {
    pub name: Option<String>,
    pub span: Span,
    /// In the order written, which breaks ties on a port.
    pub sends: Vec<Send>,
    /// One for each `send` that has an `at`, in the same order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rates: Vec<SendRate>,
    pub settle: Time,
    pub actions: Vec<TimedAction>,
    pub watches: Vec<Watch>,
    #[serde(default, skip_serializing_if = "LinkPlan::is_empty")]
    pub links: LinkPlan,
    /// What the test's criteria ask of `listen`s in this trial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listens: Vec<ListenQuery>,
}

impl TrialSpec {
    pub fn default_settle() -> Time {
        Time::millis(2000)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Send {
    pub traffic: TrafficId,
    pub after: Time,
    pub duration: Option<Time>,
    /// Of the statement.
    pub span: Span,
}

impl Step {
    /// The name by which criteria ask for its results, if it has one.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Trial(trial) => trial.name.as_deref(),
            Self::Measure(measure) => Some(&measure.name),
            Self::Search(search) => Some(&search.name),
            Self::Expect(_) | Self::Do(_) | Self::Wait(_) => None,
        }
    }

    /// Every use of an action in this step.
    pub fn actions(&self) -> Vec<&Action> {
        match self {
            Self::Do(action) => vec![action],
            Self::Trial(trial) => trial.actions.iter().map(|timed| &timed.action).collect(),
            Self::Measure(measure) => {
                let actions = measure.before.iter().filter_map(|before| match before {
                    super::Preparation::Do(action) => Some(action),
                    super::Preparation::Send(_) => None,
                });
                actions.collect()
            }
            Self::Search(search) => search.actions(),
            Self::Expect(_) | Self::Wait(_) => Vec::new(),
        }
    }
}

impl Test {
    /// The test's name, and after it that of the step with this index, if the step has one.
    pub fn label_of(&self, step: usize) -> String {
        match self.steps[step].name() {
            Some(name) => format!("{}.{name}", self.name),
            None => self.name.clone(),
        }
    }

    /// The loads that criteria ask about, of the `frame_loss` at this step.
    pub fn named_loads(&self, measure_step: usize) -> Vec<Exact> {
        self.results().filter(|result| result.step == measure_step).filter_map(|result| result.load).collect()
    }

    /// Whether a measure sends frames of the same size as the one that its `at` names.
    pub fn keeps_size_of_basis(&self, measure: &Measure) -> bool {
        let Some(Step::Measure(basis)) = measure.at.and_then(|step| self.steps.get(step)) else { return false };
        let [own, of_basis] = [measure, basis].map(|it| it.size.as_ref().map(|size| &size.value));
        own == of_basis
    }

    /// The trials written in this test, each with its index in `steps`.
    pub fn trials(&self) -> impl Iterator<Item = (usize, &TrialSpec)> {
        self.steps.iter().enumerate().filter_map(|(at, step)| match step {
            Step::Trial(trial) => Some((at, trial)),
            _ => None,
        })
    }

    /// Each with its index in `steps`.
    pub fn measures(&self) -> impl Iterator<Item = (usize, &Measure)> {
        self.steps.iter().enumerate().filter_map(|(at, step)| match step {
            Step::Measure(measure) => Some((at, &**measure)),
            _ => None,
        })
    }

    /// Every use of an action, wherever it stands.
    pub fn actions(&self) -> Vec<&Action> {
        self.steps.iter().flat_map(Step::actions).chain(&self.finally).collect()
    }

    /// Every `baseline(…)` of its criteria.
    pub fn baseline_results(&self) -> impl Iterator<Item = &super::ResultRef> {
        self.criteria().flat_map(|criterion| criterion.condition.results()).filter(|result| result.baseline)
    }

    /// Every use of an action outside the blocks of its searches.
    pub fn own_actions(&self) -> impl Iterator<Item = &Action> {
        let own = self.steps.iter().filter(|step| !matches!(step, Step::Search(_)));
        own.flat_map(Step::actions).chain(&self.finally)
    }

    pub fn criteria(&self) -> impl Iterator<Item = &Criterion> {
        self.steps.iter().filter_map(|step| match step {
            Step::Expect(criterion) => Some(criterion),
            _ => None,
        })
    }
}
