//! The specs of a command that takes any number of files and folders.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use trafspec_compiler::Diagnostic;

use crate::failure::{Exit, Failure, Result};
use crate::input::{Loaded, Sets, SharedFlags};
use crate::{spec_files, terminal};

/// The specs that compile, each with only the chosen tests.
pub struct Specs {
    pub loaded: Vec<Loaded>,
    /// These have no test to run, and [`Self::with_tests`] has taken them out of `loaded`.
    pub passed_over: Vec<Loaded>,
    /// The files and folders as they were named, unless they are one file.
    pub several: Option<String>,
    /// It is not `Done` if some spec had errors, which have been shown.
    pub exit: Exit,
    /// The first folder beneath which no spec has a test.
    folder_without_tests: Option<PathBuf>,
}

impl Specs {
    /// Compiles every spec, whatever became of the others.
    pub fn load(paths: &[PathBuf], flags: &SharedFlags) -> Result<Self> {
        if let [path] = paths
            && !path.is_dir()
        {
            let loaded = vec![flags.load(path)?];
            return Ok(Self {
                loaded,
                passed_over: Vec::new(),
                several: None,
                exit: Exit::Done,
                folder_without_tests: None,
            });
        }
        let lab = flags.read_lab()?;
        let mut loaded = Vec::new();
        let mut exit = Exit::Done;
        let mut shown = HashSet::new();
        for path in spec_files::expand(paths)? {
            match flags.load_whole(&path, lab.as_ref(), Sets::WhereDeclared) {
                Ok((spec, warnings)) => {
                    show_once(&warnings, &mut shown);
                    loaded.push(spec);
                }
                Err(failure) => {
                    show_once(&failure.diagnostics, &mut shown);
                    terminal::note(format_args!("{}: has errors\n", path.display()));
                    exit = failure.exit;
                }
            }
        }
        name_apart(&mut loaded);
        // A param or a test that seems to be missing may be in a spec that did not compile.
        if exit == Exit::Done {
            let all = Vec::from_iter(&loaded);
            flags.check_sets(&all)?;
            flags.warn_of_misspelled_params(&all);
            flags.choice.check(&Vec::from_iter(loaded.iter().flat_map(|spec| &spec.program.tests)))?;
        }
        let folder_without_tests = first_folder_without_tests(paths, &loaded)?;
        for spec in &mut loaded {
            spec.program.tests.retain(|test| flags.choice.takes(test));
        }
        let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        Ok(Self { loaded, passed_over: Vec::new(), several: Some(names.join(", ")), exit, folder_without_tests })
    }

    /// Fails unless every spec compiled.
    pub fn all_compiled(self) -> Result<Self> {
        if self.exit == Exit::Done { Ok(self) } else { Err(Failure { exit: self.exit, diagnostics: Vec::new() }) }
    }

    /// Passes over the specs that have nothing to run, and says which they are. Doing nothing must not look like success.
    pub fn with_tests(mut self) -> Result<Self> {
        if self.several.is_none() {
            self.loaded = self.loaded.into_iter().map(Loaded::with_tests).collect::<Result<_>>()?;
            return Ok(self);
        }
        let (with_tests, without): (Vec<_>, Vec<_>) =
            self.loaded.into_iter().partition(|spec| !spec.program.tests.is_empty());
        let help = "`include` brings a file's tests, and `import` leaves them out";
        if let Some(folder) = &self.folder_without_tests {
            return Err(Failure::new(format!("no spec in {} has a test", folder.display()), help));
        }
        if with_tests.is_empty() {
            return Err(Failure::new("none of these specs has a test", help));
        }
        for spec in &without {
            terminal::note(format_args!("note: {} has no test to run\n", spec.path.display()));
        }
        Ok(Self { loaded: with_tests, passed_over: without, ..self })
    }
}

/// A mistake in a library is found again in each spec that uses it.
pub fn show_once(diagnostics: &[Diagnostic], shown: &mut HashSet<String>) {
    for diagnostic in diagnostics {
        let text = terminal::rendered(diagnostic);
        if !shown.contains(&text) {
            terminal::note_raw(&text);
            shown.insert(text);
        }
    }
}

/// Results go by the name of a spec's source, which several IR files share if they were compiled from one spec.
fn name_apart(specs: &mut [Loaded]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for source in specs.iter().filter_map(|spec| spec.program.sources.first()) {
        *uses.entry(source.name.clone()).or_default() += 1;
    }
    for spec in specs {
        let path = spec.path.display().to_string();
        if let Some(source) = spec.program.sources.first_mut()
            && uses[&source.name] > 1
            && source.name != path
        {
            source.name = format!("{} in {path}", source.name);
        }
    }
}

fn first_folder_without_tests(paths: &[PathBuf], loaded: &[Loaded]) -> Result<Option<PathBuf>> {
    let real = |path: &Path| path.canonicalize().ok();
    let with_tests = loaded.iter().filter(|spec| !spec.program.tests.is_empty());
    let with_tests: HashSet<PathBuf> = with_tests.filter_map(|spec| real(&spec.path)).collect();
    for folder in paths.iter().filter(|path| path.is_dir()) {
        if !spec_files::beneath(folder)?.iter().filter_map(|spec| real(spec)).any(|spec| with_tests.contains(&spec)) {
            return Ok(Some(folder.clone()));
        }
    }
    Ok(None)
}
