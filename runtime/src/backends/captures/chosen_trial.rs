//! Cuts a test down to the one trial that the captures hold.

use trafspec_ir::program::{Criterion, Step, Test};
use trafspec_ir::units::Time;

/// The one trial of a test that the captures hold.
#[derive(Clone, Copy)]
pub struct Captured<'a> {
    pub test: &'a Test,
    /// The trial's index in `Test::steps`.
    pub step: usize,
    /// Criteria that are only about other steps are left out, rather than called invalid.
    pub alone: bool,
}

impl Captured<'_> {
    /// Returns the test with nothing left to do but this trial, and the notes that its report needs because of that.
    ///
    /// Criteria name a step by its index, so a step that is left out becomes a wait of no time and keeps its place.
    pub(super) fn narrowed(self) -> (Test, Vec<String>) {
        let mut test = Test { finally: Vec::new(), ..self.test.clone() };
        let mut criteria_left_out = 0;
        for (index, step) in test.steps.iter_mut().enumerate() {
            match step {
                Step::Trial(spec) if index == self.step => {
                    spec.actions.clear();
                    spec.watches.clear();
                }
                Step::Expect(criterion) => {
                    if self.alone && self.is_only_about_other_steps(criterion) {
                        *step = Step::Wait(Time::ZERO);
                        criteria_left_out += 1;
                    }
                }
                _ => *step = Step::Wait(Time::ZERO),
            }
        }

        let mut notes = Vec::new();
        if criteria_left_out > 0 {
            notes.push(format!("criteria left out because they are about other trials: {criteria_left_out}"));
        }
        let mut actions: Vec<&str> = self.test.actions().into_iter().map(|action| action.name.as_str()).collect();
        actions.sort_unstable();
        actions.dedup();
        if !actions.is_empty() {
            notes.push(format!("these actions are assumed to have run: {}", actions.join(", ")));
        }
        if matches!(&test.steps[self.step], Step::Trial(spec) if !spec.links.changes.is_empty()) {
            notes.push("the `link` statements are assumed to have been carried out".to_owned());
        }
        (test, notes)
    }

    fn is_only_about_other_steps(self, criterion: &Criterion) -> bool {
        let results = criterion.condition.results();
        !results.is_empty() && results.iter().all(|result| result.step != self.step)
    }
}
