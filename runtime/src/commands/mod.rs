//! Actions and probes: the lab file's commands, run between trials and beside them.

mod child;
mod timed;

use std::path::PathBuf;

use trafspec_ir::lab::Bindings;
use trafspec_ir::{Action, Problem, Test};

use crate::Backend;

/// The default binds nothing.
#[derive(Default)]
pub struct Commands {
    pub bindings: Bindings,
    /// Where they run: the lab file's folder, as an absolute path.
    pub folder: PathBuf,
    pub skip_actions: bool,
}

impl Commands {
    pub(crate) fn perform(&self, action: &Action) -> Result<(), Problem> {
        if self.skip_actions {
            return Ok(());
        }
        let ran = child::run(self.bindings.action(action)?, &self.folder);
        ran.map(drop).map_err(|why| {
            Problem::error(format!("the action `{}` failed: {why}", action.name))
                .at(action.span, "here")
                .help("try its command by hand, in the lab file's folder")
        })
    }

    /// The test's actions and probes that could not be run on this back end.
    pub(crate) fn refusals(&self, test: &Test, backend: &dyn Backend) -> Vec<Problem> {
        let trials = || test.trials().map(|(_, trial)| trial);
        let mut problems = Vec::new();
        if !self.skip_actions {
            problems.extend(test.actions().into_iter().filter_map(|action| self.bindings.action(action).err()));
            let timed = trials().flat_map(|trial| &trial.actions).filter(|_| !backend.runs_commands());
            problems.extend(timed.map(|timed| {
                Problem::error(format!("the {} cannot run `{}` during a trial", backend.name(), timed.action.name))
                    .at(timed.action.span, "this needs real time")
                    .help("use a lab file with ports, or run with `--skip-actions`")
            }));
        }
        for watch in trials().flat_map(|trial| &trial.watches).filter(|watch| !backend.has_probe(&watch.probe)) {
            problems.extend(match backend.runs_commands() {
                true => self.bindings.probe(watch).err(),
                false => Some(
                    Problem::error(format!("the {} has no probe `{}`", backend.name(), watch.probe))
                        .at(watch.span, "here")
                        .help("use a lab file that has ports, and a command for it under [probes]"),
                ),
            });
        }
        problems
    }

    /// What a report must say if the test's actions are left out.
    pub(crate) fn skipped(&self, test: &Test) -> Option<String> {
        let mut names: Vec<&str> = test.actions().into_iter().map(|action| action.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        (self.skip_actions && !names.is_empty())
            .then(|| format!("these actions were skipped (--skip-actions): {}", names.join(", ")))
    }
}
