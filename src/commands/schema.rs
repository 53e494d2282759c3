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
        terminal::print(match self.format {
            Format::Ir => include_str!("../../schemas/ir.json"),
            Format::Results => include_str!("../../schemas/results.json"),
        })?;
        Ok(Exit::Done)
    }
}
