use clap_complete::Shell;

use crate::failure::{Exit, Result};
use crate::terminal;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut command_line: clap::Command) -> Result {
        // `generate` panics if a write fails, so it gets a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command_line, "trafspec", &mut script);
        terminal::print(String::from_utf8_lossy(&script))?;
        Ok(Exit::Done)
    }
}
