//! `export` for other testers, whose files are text.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use trafspec_compiler::Diagnostic;
use trafspec_ir::source::Problem;
use trafspec_runtime::procedures::deviations_from_standard;
use trafspec_targets::export::tester::{Job, Templates, Tester, criteria_by_step};
use trafspec_targets::export::{OutputPaths, TestJob};

use super::Chosen;
use crate::failure::{Failure, Result};
use crate::input::Loaded;
use crate::output::{self, Batch};
use crate::terminal;

#[derive(clap::Args)]
pub struct TesterFlags {
    /// Accept the nearest thing that the tester can send, and list each difference
    #[arg(long)]
    approximate: bool,
    /// IxExplorer: load the streams, and neither send nor judge
    #[arg(long)]
    pub config_only: bool,
    /// A folder of templates that replace the built-in ones
    #[arg(long, value_name = "DIR")]
    template: Option<PathBuf>,
}

impl TesterFlags {
    pub fn first_given(&self) -> Option<&'static str> {
        let flags = [("--config-only", self.config_only), ("--template", self.template.is_some())];
        flags.into_iter().find(|&(_, given)| given).map(|(flag, _)| flag)
    }

    /// Nothing is written unless every trial can be exported. With `whole_tests`, each test gets a script too.
    pub fn export(
        &self,
        tester: Tester,
        loaded: &Loaded,
        trials: &[Chosen<'_>],
        whole_tests: bool,
        folder: &Path,
    ) -> Result<()> {
        if output::is_stream(folder) {
            return Err(Failure::new("only a capture can be streamed", "give `-o` a folder"));
        }
        let templates = Templates::new(self.template.clone()).map_err(|problem| loaded.failure(&[problem]))?;
        let (mut layout, mut files, mut problems) = (OutputPaths::default(), Vec::new(), Vec::new());
        let mut criteria_by_test = HashMap::new();
        for Chosen { test, step, spec, trial } in trials {
            let criteria =
                &criteria_by_test.entry(std::ptr::from_ref(*test)).or_insert_with(|| criteria_by_step(test))[*step];
            let (program, lab) = (&loaded.program, loaded.lab.as_ref());
            let job = Job { program, test, step: *step, spec, trial, criteria, lab, config_only: self.config_only };
            let below = layout.folder(test, spec).map_err(|problem| loaded.failure(&[problem]))?;
            let (written, found) = tester.export(&job, &templates, self.approximate, (&mut layout, &below));
            files.extend(written);
            problems.extend(found);
        }
        let ports = loaded.ports();
        for test in if whole_tests { &loaded.program.tests[..] } else { &[] } {
            let program = &loaded.program;
            let job = TestJob {
                program,
                test,
                ports: &ports,
                lab: loaded.lab.as_ref(),
                deviations: deviations_from_standard,
            };
            let (written, found) = job.export(&templates, self.approximate, trials.is_empty(), &mut layout);
            files.extend(written);
            problems.extend(found);
        }
        let mut seen = HashSet::new();
        let (errors, warnings): (Vec<_>, Vec<_>) =
            problems.into_iter().filter(|problem| seen.insert(problem.clone())).partition(Problem::is_error);
        if !errors.is_empty() {
            return Err(loaded.failure(&errors));
        }
        terminal::diagnose(&Diagnostic::from_problems(&loaded.program.sources, &warnings));

        let template_files = templates.files();
        let inputs: Vec<&Path> =
            loaded.files().into_iter().chain(template_files.iter().map(PathBuf::as_path)).collect();
        let mut batch = Batch::new(&inputs)?;
        let mut listing = String::new();
        for (path, text) in &files {
            let path = folder.join(path);
            batch.add(&path, |file| file.write_all(text.as_bytes()))?;
            listing += &format!("{}\n", path.display());
        }
        batch.commit()?;
        terminal::print(listing)
    }
}
