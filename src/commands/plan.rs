use std::path::PathBuf;

use trafspec_runtime::plan;

use crate::failure::{Exit, Result};
use crate::input::SharedFlags;
use crate::several::Specs;
use crate::terminal;

#[derive(clap::Args)]
pub struct Plan {
    /// Specs, folders of specs, or IR files from `compile`
    #[arg(value_name = "SPEC", required = true)]
    specs: Vec<PathBuf>,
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
        let specs = Specs::load(&self.specs, &self.shared)?.all_compiled()?;
        let is_several = specs.several.is_some();
        if specs.loaded.iter().all(|spec| spec.program.tests.is_empty()) {
            let subject = if is_several {
                "These specs have no tests, so they send"
            } else {
                "This spec has no tests, so it sends"
            };
            terminal::note(format_args!("{subject} nothing.\n"));
        }
        let mut plans = Vec::new();
        for spec in specs.loaded.iter().filter(|spec| !is_several || !spec.program.tests.is_empty()) {
            let plan = plan::Plan::with_frames(&spec.program, &spec.ports(), self.frames.unwrap_or(0));
            plans.push((spec.path.display().to_string(), plan.map_err(|problems| spec.failure(&problems))?));
        }
        if self.json {
            terminal::print(format_args!("{:#}\n", plan::Plan::json_of(&plans)))?;
            return Ok(Exit::Done);
        }
        for (at, (name, plan)) in plans.iter().enumerate() {
            if is_several {
                terminal::print(format_args!("{}spec {name}\n\n", if at == 0 { "" } else { "\n" }))?;
            }
            terminal::print(plan)?;
        }
        Ok(Exit::Done)
    }
}
