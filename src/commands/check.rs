use std::path::PathBuf;

use super::run::check_lab;
use crate::failure::{Result, unless_pipe_closed};
use crate::input::SharedFlags;
use crate::several::Specs;
use crate::terminal;

#[derive(clap::Args)]
pub struct Check {
    /// Specs, folders of specs, or IR files from `compile`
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
        let Specs { loaded, mut exit, .. } = Specs::load(&self.specs, &self.shared)?;
        for spec in &loaded {
            match check_lab(spec, self.skip_actions) {
                Ok(()) => unless_pipe_closed(terminal::print(format_args!("{}: ok\n", spec.path.display())))?,
                Err(failure) => exit = terminal::report(failure),
            }
        }
        Ok(exit)
    }
}
