use std::path::PathBuf;

use super::run::check_lab;
use crate::failure::{Exit, Result, unless_pipe_closed};
use crate::input::SharedFlags;
use crate::terminal;

#[derive(clap::Args)]
pub struct Check {
    /// Specs, or IR files from `compile`
    #[arg(value_name = "SPEC", required = true)]
    specs: Vec<PathBuf>,
    /// Do not require the lab file to bind the spec's actions
    #[arg(long)]
    skip_actions: bool,
    #[command(flatten)]
    shared: SharedFlags,
}

impl Check {
    pub fn execute(self) -> Result {
        let mut exit = Exit::Done;
        for spec in &self.specs {
            match self.shared.load(spec).and_then(|loaded| check_lab(&loaded, self.skip_actions)) {
                Ok(()) => unless_pipe_closed(terminal::print(format_args!("{}: ok\n", spec.display())))?,
                Err(failure) => exit = terminal::report(failure),
            }
        }
        Ok(exit)
    }
}
