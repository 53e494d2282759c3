//! Keeps the editor's errors and warnings up to date. Each open spec is compiled as `check` would compile it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use trafspec_compiler::editor;
use trafspec_ir::source::{Problem, Source, Span};

use super::documents::Documents;
use super::guarded;
use super::positions::Lines;

/// The diagnostics of a spec and of each file that it imports, even if it has none.
type ByFile = BTreeMap<PathBuf, Vec<Value>>;

#[derive(Default)]
pub struct Diagnostics {
    /// By open spec.
    compiled: BTreeMap<PathBuf, ByFile>,
    stale: BTreeSet<PathBuf>,
}

impl Diagnostics {
    pub fn is_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    /// This file has changed, or was opened or closed.
    pub fn outdate(&mut self, path: &Path) {
        // A file that no spec has read may be an import that was missing.
        let is_known = self.compiled.values().any(|files| files.contains_key(path));
        let importers = self.compiled.iter().filter(|(_, files)| !is_known || files.contains_key(path));
        self.stale.extend(importers.map(|(spec, _)| spec.clone()).chain([path.to_owned()]));
    }

    /// Compiles what is stale, and gives the parameters of a notification for each file that this bears on.
    pub fn refresh(&mut self, documents: &Documents) -> Vec<Value> {
        let mut touched = BTreeSet::new();
        for spec in std::mem::take(&mut self.stale) {
            touched.extend(self.compiled.remove(&spec).unwrap_or_default().into_keys());
            if let Some(document) = documents.get(&spec) {
                let (sources, problems) =
                    guarded(|| documents.ask(&spec, document, editor::diagnose)).unwrap_or_else(|| {
                        let source = Source { name: spec.to_string_lossy().into_owned(), text: String::new() };
                        (
                            vec![source],
                            vec![Problem::error("the compiler failed on this spec, which is a bug in trafspec")],
                        )
                    });
                let files = by_file(documents, &sources, &problems);
                touched.extend(files.keys().cloned());
                self.compiled.insert(spec, files);
            }
        }
        touched.iter().map(|path| self.of_file(documents, path)).collect()
    }

    fn of_file(&self, documents: &Documents, path: &Path) -> Value {
        // Several specs may find the same mistake in a file that they all import.
        let mut all: Vec<&Value> = Vec::new();
        for diagnostic in self.compiled.values().filter_map(|files| files.get(path)).flatten() {
            if !all.contains(&diagnostic) {
                all.push(diagnostic);
            }
        }
        let mut params = json!({ "uri": documents.uri(path), "diagnostics": all });
        if let Some(version) = documents.get(path).and_then(|document| document.version) {
            params["version"] = json!(version);
        }
        params
    }
}

fn by_file(documents: &Documents, sources: &[Source], problems: &[Problem]) -> ByFile {
    let paths: Vec<&Path> = sources.iter().map(|source| Path::new(&source.name)).collect();
    let lines: Vec<Lines> = sources.iter().map(|source| Lines::new(&source.text)).collect();
    let range = |span: Span| lines[span.file as usize].range(span.start as usize..span.end as usize);
    let mut found = vec![Vec::new(); sources.len()];
    for problem in problems {
        // One that has no place goes at the top of the spec.
        let (span, label) = problem.labels.first().cloned().unwrap_or_default();
        let help = problem.help.iter().map(|help| format!("help: {help}"));
        let message = [problem.message.clone(), label].into_iter().filter(|line| !line.is_empty()).chain(help);
        let related = problem.labels.iter().skip(1).map(|(span, label)| {
            let location = json!({ "uri": documents.uri(paths[span.file as usize]), "range": range(*span) });
            json!({ "location": location, "message": if label.is_empty() { "here too" } else { label } })
        });
        found[span.file as usize].push(json!({
            "range": range(span),
            "severity": if problem.is_error() { 1 } else { 2 },
            "source": "trafspec",
            "message": message.collect::<Vec<_>>().join("\n"),
            "relatedInformation": related.collect::<Value>(),
        }));
    }
    paths.into_iter().map(Path::to_owned).zip(found).collect()
}
