use std::path::PathBuf;

use crate::failure::{Exit, Failure, Result};
use crate::input::{SharedFlags, real_path};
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
        let mut loaded = self.shared.load(&self.spec)?;
        if !output::is_stream(&self.output) {
            // The write is short, so a signal lets it finish.
            signals::defer()?;
        }
        output::check(&[&self.output], &loaded.files())?;
        // The IR names captures as a spec does, from its own folder, so that they can move together.
        if !output::is_stream(&self.output) {
            let file = output::resolve(&self.output).map_err(|cause| Failure::cannot_write(&self.output, &cause))?;
            for capture in loaded.program.captures_mut() {
                let relative = real_path(capture).and_then(|real| pathdiff::diff_paths(real, file.parent()?));
                if let Some(relative) = relative {
                    *capture = relative;
                }
            }
        }
        output::write(&self.output, |out| {
            serde_json::to_writer_pretty(&mut *out, &loaded.program)?;
            writeln!(out)
        })?;
        Ok(Exit::Done)
    }
}
