//! Keeps the editor's errors and warnings up to date. Each open spec is compiled as `check` would compile it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use gen_lsp_types::{
    Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, Message, PublishDiagnosticsParams,
};
use ropey::Rope;
use trafspec_compiler::editor;
use trafspec_ir::source::{Problem, Source, Span};

use super::documents::{Document, Documents, OUT_OF_SYNC};
use super::{guarded, positions};
use crate::input::real_path;

/// The diagnostics of a spec and of each file that it imports, even if it has none.
type ByFile = BTreeMap<PathBuf, Vec<Diagnostic>>;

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
        let real = real_path(path).unwrap_or_else(|| path.to_owned());
        let has_read = |files: &ByFile| files.contains_key(path) || files.contains_key(&real);
        // A file that no spec has read may be an import that was missing.
        let is_known = self.compiled.values().any(has_read);
        let importers = self.compiled.iter().filter(|(_, files)| !is_known || has_read(files));
        self.stale.extend(importers.map(|(spec, _)| spec.clone()).chain([path.to_owned()]));
    }

    /// Compiles what is stale, and gives the parameters of a notification for each file that this bears on.
    pub fn refresh(&mut self, documents: &Documents) -> Vec<PublishDiagnosticsParams> {
        let mut touched = BTreeSet::new();
        for spec in std::mem::take(&mut self.stale) {
            touched.extend(self.compiled.remove(&spec).unwrap_or_default().into_keys());
            if let Some(document) = documents.get(&spec) {
                let (sources, problems) = diagnose(documents, &spec, document);
                let files = by_file(documents, &sources, &problems);
                touched.extend(files.keys().cloned());
                self.compiled.insert(spec, files);
            }
        }
        touched.iter().filter_map(|path| self.of_file(documents, path)).collect()
    }

    fn of_file(&self, documents: &Documents, path: &Path) -> Option<PublishDiagnosticsParams> {
        // Several specs may find the same mistake in a file that they all import.
        let mut seen = HashSet::new();
        let all = self.compiled.values().filter_map(|files| files.get(path)).flatten();
        Some(PublishDiagnosticsParams {
            uri: documents.uri(path)?,
            version: documents.get(path).map(|document| document.version),
            diagnostics: all.filter(|&diagnostic| seen.insert(diagnostic)).cloned().collect(),
        })
    }
}

fn diagnose(documents: &Documents, spec: &Path, document: &Document) -> (Vec<Source>, Vec<Problem>) {
    let only = |message: &str| {
        let source = Source::new(spec.to_string_lossy(), "");
        (vec![source], vec![Problem::error(message)])
    };
    if document.is_out_of_sync {
        return only(OUT_OF_SYNC);
    }
    guarded(|| documents.ask(spec, document, editor::diagnose))
        .unwrap_or_else(|| only("the compiler failed on this spec, which is a bug in trafspec"))
}

fn by_file(documents: &Documents, sources: &[Source], problems: &[Problem]) -> ByFile {
    let paths: Vec<&Path> = sources.iter().map(|source| Path::new(&source.name)).collect();
    let texts: Vec<Rope> = sources.iter().map(|source| Rope::from(source.text.as_str())).collect();
    let range = |span: Span| positions::range(&texts[span.file as usize], span.start as usize..span.end as usize);
    let mut found = vec![Vec::new(); sources.len()];
    for problem in problems {
        // A problem that has no place goes at the top of the spec.
        let (span, label) = problem.labels.first().cloned().unwrap_or_default();
        let help = problem.help.iter().map(|help| format!("help: {help}"));
        let message = [problem.message.clone(), label].into_iter().filter(|line| !line.is_empty()).chain(help);
        let related = problem.labels.iter().skip(1).filter_map(|(span, label)| {
            let location = Location { uri: documents.uri(paths[span.file as usize])?, range: range(*span) };
            let message = if label.is_empty() { "here too" } else { label };
            Some(DiagnosticRelatedInformation { location, message: message.to_owned() })
        });
        found[span.file as usize].push(Diagnostic {
            range: range(span),
            severity: Some(if problem.is_error() { DiagnosticSeverity::Error } else { DiagnosticSeverity::Warning }),
            source: Some("trafspec".to_owned()),
            message: Message::String(message.collect::<Vec<_>>().join("\n")),
            related_information: Some(related.collect()),
            ..Default::default()
        });
    }
    paths.into_iter().map(Path::to_owned).zip(found).collect()
}
