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
        let mut loaded = self.shared.load(&self.spec)?;
        // The write is short, so a signal lets it finish.
        signals::stop_flag()?;
        output::check(&[&self.output], &loaded.files())?;
        // The IR names captures as a spec does, from its own folder, so that they can move together.
        let folder = self.output.with_file_name(".").canonicalize().ok().filter(|_| !output::is_stream(&self.output));
        for capture in loaded.program.captures_mut() {
            let from_folder = |(path, folder)| pathdiff::diff_paths(path, folder);
            *capture =
                capture.canonicalize().ok().zip(folder.as_ref()).and_then(from_folder).unwrap_or(capture.clone());
        }
        output::write(&self.output, |out| {
            serde_json::to_writer_pretty(&mut *out, &loaded.program)?;
            writeln!(out)
        })?;
        Ok(Exit::Done)
    }
}
