use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use trafspec_compiler::{Diagnostic, Input};
use trafspec_ir::Problem;
use trafspec_targets::otg;

use crate::failure::{Exit, Failure, Result};
use crate::{input, terminal};

const CONFIG_MIB: u64 = 64;

#[derive(clap::Args)]
pub struct Import {
    /// An OTG config in JSON
    file: PathBuf,
}

impl Import {
    pub fn execute(self) -> Result {
        let name = self.file.display();
        let not_a_config = |cause: &dyn std::fmt::Display| {
            let help = "`import` reads OTG configs as UTF-8 JSON, which snappi's `config.serialize()` writes; \
                        it reads neither captures nor YAML";
            Failure::new(format!("{name} is not an OTG config: {cause}"), help)
        };
        let text =
            File::open(&self.file).and_then(|file| input::read_text(file, CONFIG_MIB)).map_err(|cause| match cause
                .kind()
            {
                ErrorKind::InvalidData => not_a_config(&cause),
                _ => input::cannot_read(&self.file, &cause),
            })?;
        let config = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| not_a_config(&cause))?;
        let named = |problem: Problem| Problem { message: format!("{name}: {}", problem.message), ..problem };
        let imported = otg::import(&config).map_err(|problem| Failure::from_problems(&[], &[named(problem)]))?;
        let warnings: Vec<Problem> = imported.warnings.into_iter().map(Problem::warning).map(named).collect();
        terminal::diagnose(&Diagnostic::from_problems(&[], &warnings));

        // A config can ask for the impossible, and the compiler explains that best.
        let load = |_: &Path| Err(io::Error::from(ErrorKind::NotFound));
        let name = format!("the spec for {name}");
        let compiled = trafspec_compiler::compile(&Input { name: &name, text: &imported.spec, sets: &[], load: &load });
        if compiled.program.is_none() {
            return Err(compiled.diagnostics.into());
        }
        terminal::print(imported.spec)?;
        Ok(Exit::Done)
    }
}
