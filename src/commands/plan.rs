use std::path::PathBuf;

use trafspec_runtime::plan;

use crate::failure::{Exit, Result};
use crate::input::SharedFlags;
use crate::terminal;

#[derive(clap::Args)]
pub struct Plan {
    /// A spec, or an IR file from `compile`
    spec: PathBuf,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    /// Decode the first N frames of each stream, each step of a flow and each replay
    #[arg(long, value_name = "N")]
    frames: Option<u64>,
    #[command(flatten)]
    shared: SharedFlags,
}

impl Plan {
    pub fn execute(self) -> Result {
        let loaded = self.shared.load(&self.spec)?;
        let plan = plan::Plan::with_frames(&loaded.program, &loaded.ports(), self.frames.unwrap_or(0))
            .map_err(|problems| loaded.failure(&problems))?;
        if loaded.program.tests.is_empty() {
            terminal::note("This spec has no tests, so it sends nothing.\n");
        }
        if self.json {
            terminal::print(format_args!("{:#}\n", plan.to_json()))?;
        } else {
            terminal::print(plan)?;
        }
        Ok(Exit::Done)
    }
}
