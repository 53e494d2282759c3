//! `search NAME in LIST { … }`.

use std::collections::{BTreeSet, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Dut, Program, ResultRef, Step, Test};
use crate::source::Span;
use crate::units::{Quantity, Time};

/// Finds by bisection the last value of a list for which the criteria of a block hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Search {
    pub name: String,
    /// Of the name.
    pub span: Span,
    /// The block as it is for each value, from easy to hard.
    pub rounds: Vec<Round>,
}

/// The block of a search, for one value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    /// The value as text.
    pub label: String,
    /// This is unset if the value is no number, such as a packet.
    pub value: Option<Quantity>,
    /// The block's own `dut`, which replaces the test's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dut: Option<Box<Dut>>,
    /// They are numbered as if they stood in the place of the search, so a lower index is a step above the search.
    pub steps: Vec<Step>,
    /// Run in this order when the round ends, however it ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finally: Vec<Action>,
}

impl Search {
    /// The most values that bisection tries.
    pub fn most_rounds(&self) -> u32 {
        usize::BITS - self.rounds.len().leading_zeros()
    }

    /// The easiest round and the hardest, or the only one.
    pub fn ends(&self) -> impl Iterator<Item = &Round> {
        self.rounds.iter().step_by(self.rounds.len().saturating_sub(1).max(1))
    }

    /// Every use of an action in the block, once for all its rounds.
    pub(super) fn actions(&self) -> Vec<&Action> {
        let mut actions = Vec::new();
        for round in &self.rounds {
            actions.extend(round.steps.iter().flat_map(Step::actions).chain(&round.finally));
        }
        let mut seen = HashSet::new();
        actions.retain(|action| seen.insert((&action.name, action.span)));
        actions
    }
}

impl Step {
    /// What the criteria of this step read of the steps above it. `index` is its own place among them.
    pub fn results(&self, index: usize) -> Vec<&ResultRef> {
        match self {
            Self::Expect(criterion) => criterion.condition.results(),
            Self::Search(search) => {
                let steps = search.rounds.iter().flat_map(|round| round.steps.iter().zip(index..));
                steps.flat_map(|(step, at)| step.results(at)).filter(|result| result.step < index).collect()
            }
            Self::Trial(_) | Self::Do(_) | Self::Wait(_) | Self::Measure(_) => Vec::new(),
        }
    }

    /// Adds the index of each step whose results this one uses.
    fn add_steps_read(&self, read: &mut BTreeSet<usize>) {
        match self {
            Self::Expect(criterion) => read.extend(criterion.condition.results().iter().map(|result| result.step)),
            Self::Measure(measure) => read.extend(measure.at),
            Self::Search(search) => {
                search.rounds.iter().flat_map(|round| &round.steps).for_each(|step| step.add_steps_read(read));
            }
            Self::Trial(trial) => {
                read.extend(trial.rates.iter().flat_map(|rate| rate.total.results()).map(|result| result.step));
            }
            Self::Do(_) | Self::Wait(_) => {}
        }
    }
}

impl Test {
    /// Each with its index in `steps`.
    pub fn searches(&self) -> impl Iterator<Item = (usize, &Search)> {
        self.steps.iter().enumerate().filter_map(|(at, step)| match step {
            Step::Search(search) => Some((at, &**search)),
            _ => None,
        })
    }

    /// Every result of its own steps that a criterion reads, be that the test's or one in the block of a search.
    pub fn results(&self) -> impl Iterator<Item = &ResultRef> {
        self.steps.iter().enumerate().flat_map(|(index, step)| step.results(index))
    }

    /// One round of the search at index `step`, as a test of its own whose steps are run from that index on.
    ///
    /// The steps above keep their places. Those that the round does not read become waits of no time, and a search that
    /// it reads has no rounds.
    pub fn round(&self, (step, search): (usize, &Search), round: &Round) -> Self {
        let mut read = BTreeSet::new();
        round.steps.iter().for_each(|own| own.add_steps_read(&mut read));
        let mut steps = vec![Step::Wait(Time::ZERO); step];
        for &index in read.range(..step) {
            steps[index] = match &self.steps[index] {
                Step::Search(above) => {
                    Step::Search(Box::new(Search { name: above.name.clone(), span: above.span, rounds: Vec::new() }))
                }
                above => above.clone(),
            };
        }
        steps.extend(round.steps.iter().cloned());
        Self {
            name: format!("{}[{} = {}]", self.name, search.name, round.label),
            slug: self.slug.clone(),
            family: self.family.clone(),
            span: search.span,
            variables: self.variables.clone(),
            tags: self.tags.clone(),
            dut: round.dut.as_deref().unwrap_or(&self.dut).clone(),
            steps,
            finally: round.finally.clone(),
        }
    }

    /// Visits this test, and then each round of its searches as a test.
    pub fn visit_with_rounds(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        for (step, search) in self.searches() {
            for round in &search.rounds {
                self.round((step, search), round).visit_with_rounds(visit);
            }
        }
    }
}

impl Program {
    /// Visits every test, and each round of its searches as a test.
    pub fn visit_tests_and_rounds(&self, mut visit: impl FnMut(&Test)) {
        self.tests.iter().for_each(|test| test.visit_with_rounds(&mut visit));
    }
}
