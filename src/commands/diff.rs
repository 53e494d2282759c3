use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use trafspec_runtime::diff;

use crate::failure::{Exit, Failure, Result, unless_pipe_closed};
use crate::input::{Loaded, Sets, SharedFlags};
use crate::{several, spec_files, terminal};

#[derive(clap::Args)]
pub struct Diff {
    /// A spec, an IR file from `compile`, or a folder of specs
    old: PathBuf,
    /// The same after the change
    new: PathBuf,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    /// Give each change of each test a line of its own, and shorten no value
    #[arg(long, conflicts_with = "json")]
    all: bool,
    #[command(flatten)]
    shared: SharedFlags,
}

/// The old and the new version of each spec, by the name under which its changes are shown.
type Versions<T> = BTreeMap<PathBuf, [Option<T>; 2]>;

impl Diff {
    pub fn execute(self) -> Result {
        let mut diff = diff::Diff::default();
        for (name, versions) in self.load()? {
            let [old, new] = versions.each_ref().map(|spec| spec.as_ref().map(|spec| &spec.program));
            diff.add(&name.to_string_lossy(), old, new).map_err(|problem| Failure::from_problems(&[], &[problem]))?;
        }
        // Two libraries would otherwise be the same, whatever they hold.
        if !diff.has_tests() {
            let message = format!("neither {} nor {} has a test to compare", self.old.display(), self.new.display());
            return Err(Failure::new(
                message,
                "for a library, compare the folders that hold it and the specs that use it",
            ));
        }
        let text = if self.json { format!("{:#}\n", diff.to_json()) } else { diff.to_text(self.all) };
        unless_pipe_closed(terminal::print(text))?;
        Ok(if diff.is_same() { Exit::Done } else { Exit::Failed })
    }

    /// Compiles every spec on both sides, and keeps the chosen tests. Warnings are left to `check`.
    fn load(&self) -> Result<Versions<Loaded>> {
        let lab = self.shared.read_lab()?;
        let mut shown = HashSet::new();
        let mut has_errors = false;
        let mut load = |path: PathBuf| {
            let loaded = self.shared.load_whole(&path, lab.as_ref(), Sets::WhereDeclared).inspect_err(|failure| {
                several::show_once(&failure.diagnostics, &mut shown);
                has_errors = true;
            });
            loaded.ok().map(|(spec, _)| spec)
        };
        let versions = self.paths()?.into_iter().map(|(name, paths)| (name, paths.map(|path| load(path?))));
        let mut versions: Versions<Loaded> = versions.collect();
        if has_errors {
            return Err(Failure { exit: Exit::Wrong, diagnostics: Vec::new() });
        }
        let all: Vec<&Loaded> = versions.values().flatten().flatten().collect();
        self.shared.check_sets(&all)?;
        self.shared.choice.check(&Vec::from_iter(all.iter().flat_map(|spec| &spec.program.tests)))?;
        for spec in versions.values_mut().flatten().flatten() {
            spec.program.tests.retain(|test| self.shared.choice.takes(test));
        }
        Ok(versions)
    }

    fn paths(&self) -> Result<Versions<PathBuf>> {
        let sides = [&self.old, &self.new];
        if !self.old.is_dir() && !self.new.is_dir() {
            return Ok(Versions::from([(self.new.clone(), sides.map(|path| Some(path.clone())))]));
        }
        let mut versions = Versions::new();
        for (side, folder) in sides.into_iter().enumerate() {
            for spec in specs_in(folder)? {
                let name = spec.strip_prefix(folder).unwrap_or(&spec).to_owned();
                versions.entry(name).or_default()[side] = Some(spec);
            }
        }
        Ok(versions)
    }
}

fn specs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.exists() && !folder.is_dir() {
        let message = format!("{} is a file, and the other is a folder", folder.display());
        return Err(Failure::new(message, "give two files or two folders"));
    }
    spec_files::beneath(folder)
}
