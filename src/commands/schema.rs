use trafspec_ir::program::Program;

use crate::failure::{Exit, Result};
use crate::terminal;

#[derive(clap::Args)]
pub struct Schema {
    /// What `compile` writes, or what `run` and `verify` write with `--json`
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Ir,
    Results,
}

impl Schema {
    pub fn execute(self) -> Result {
        match self.format {
            Format::Ir => terminal::print(format_args!("{:#}\n", Program::schema()))?,
            Format::Results => terminal::print(include_str!("../../schemas/results.json"))?,
        }
        Ok(Exit::Done)
    }
}
