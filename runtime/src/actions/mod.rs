//! Actions and probes: the lab file's commands, run between trials and beside them.

mod child;
mod timed;

use std::path::PathBuf;

use trafspec_ir::lab::Bindings;
use trafspec_ir::program::{Action, Test};
use trafspec_ir::source::Problem;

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

    /// What a report must say if the test's actions are left out.
    pub(crate) fn skipped(&self, test: &Test) -> Option<String> {
        let mut names: Vec<&str> = test.actions().into_iter().map(|action| action.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        (self.skip_actions && !names.is_empty())
            .then(|| format!("these actions were skipped (--skip-actions): {}", names.join(", ")))
    }
}
