use std::path::PathBuf;

use crate::failure::{Exit, Result, unless_pipe_closed};
use crate::input::SharedFlags;
use crate::terminal;

#[derive(clap::Args)]
pub struct Check {
    /// Specs, or IR files from `compile`
    #[arg(value_name = "SPEC", required = true)]
    specs: Vec<PathBuf>,
    #[command(flatten)]
    shared: SharedFlags,
}

impl Check {
    pub fn execute(self) -> Result {
        let mut exit = Exit::Done;
        for spec in &self.specs {
            match self.shared.load(spec) {
                Ok(_) => unless_pipe_closed(terminal::print(format_args!("{}: ok\n", spec.display())))?,
                Err(failure) => exit = terminal::report(failure),
            }
        }
        Ok(exit)
    }
}
