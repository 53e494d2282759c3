//! Where exported files go: `<test>/<file>`, or `<test>/<trial>/<file>` for a named trial.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use trafspec_ir::program::{Measure, Port, Search, Test, TrialSpec};
use trafspec_ir::source::{Problem, Span};

/// File systems allow 255 bytes.
const LONGEST_NAME: usize = 255;

/// Hands out paths below the export's folder, each to one owner.
#[derive(Default)]
pub struct OutputPaths {
    /// By path in lower case, since some file systems ignore case.
    owners: HashMap<String, (String, Span)>,
}

impl OutputPaths {
    pub fn folder(&mut self, test: &Test, trial: &TrialSpec) -> Result<PathBuf, Problem> {
        let folder = self.test_folder(test)?;
        match &trial.name {
            Some(name) => self.claim(&folder, name, format!("trial `{name}`"), trial.span),
            None => Ok(folder),
        }
    }

    pub fn measure_folder(&mut self, test: &Test, measure: &Measure) -> Result<PathBuf, Problem> {
        let folder = self.test_folder(test)?;
        self.claim(&folder, &measure.name, format!("measure `{}`", measure.name), measure.span)
    }

    pub fn search_folder(&mut self, test: &Test, search: &Search) -> Result<PathBuf, Problem> {
        let folder = self.test_folder(test)?;
        self.claim(&folder, &search.name, format!("search `{}`", search.name), search.span)
    }

    pub(crate) fn test_folder(&mut self, test: &Test) -> Result<PathBuf, Problem> {
        self.claim(Path::new(""), &test.slug, format!("test `{}`", test.name), test.span)
    }

    pub(crate) fn port_file(&mut self, folder: &Path, port: &Port, extension: &str) -> Result<PathBuf, Problem> {
        self.named_port_file(folder, port, &format!("{}.{extension}", port.slug))
    }

    pub(crate) fn named_port_file(&mut self, folder: &Path, port: &Port, name: &str) -> Result<PathBuf, Problem> {
        self.claim(folder, name, format!("port `{}`", port.name), port.span)
    }

    /// The path of `name` in `folder`. The same owner may ask again.
    fn claim(&mut self, folder: &Path, name: &str, owner: String, span: Span) -> Result<PathBuf, Problem> {
        let is_special = |letter: char| letter.is_control() || "/\\".contains(letter);
        if name.is_empty() || name.starts_with('.') || name.len() > LONGEST_NAME || name.contains(is_special) {
            return Err(Problem::error(format!(
                "{owner} would be exported as {name:?}, which is not a plain file name"
            ))
            .at(span, "this name")
            .help(format!("give it a name of at most {LONGEST_NAME} bytes, with no slash and no leading dot")));
        }
        let path = folder.join(name);
        let first = self.owners.entry(path.to_string_lossy().to_lowercase()).or_insert_with(|| (owner.clone(), span));
        if first.0 != owner {
            return Err(Problem::error(format!(
                "{} and {owner} would both be exported as `{}`",
                first.0,
                path.display()
            ))
            .at(span, "the second")
            .at(first.1, "the first")
            .help("rename one of them; capital letters do not tell file names apart"));
        }
        Ok(path)
    }
}
