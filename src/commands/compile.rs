use std::path::PathBuf;

use crate::failure::{Exit, Result};
use crate::input::SharedFlags;
use crate::{output, signals};

#[derive(clap::Args)]
pub struct Compile {
    /// The spec
    spec: PathBuf,
    /// Where to write the IR; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    shared: SharedFlags,
}

impl Compile {
    pub fn execute(self) -> Result {
        let loaded = self.shared.load(&self.spec)?;
        // The write is short, so a signal lets it finish.
        signals::stop_flag()?;
        output::check(&[&self.output], &loaded.files())?;
        output::write(&self.output, |out| {
            serde_json::to_writer_pretty(&mut *out, &loaded.program)?;
            writeln!(out)
        })?;
        Ok(Exit::Done)
    }
}
