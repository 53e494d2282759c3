//! Keeps the editor's errors and warnings up to date. Each open spec is compiled as `check` would compile it, and then
//! each spec of the workspace that reads a file that has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use gen_lsp_types::{
    Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, Message, PublishDiagnosticsParams, Uri,
};
use ropey::Rope;
use trafspec_compiler::editor;
use trafspec_ir::source::{Problem, Source, Span};

use super::documents::{Documents, OUT_OF_SYNC};
use super::workspace::Workspace;
use super::{guarded, positions};
use crate::input::identity;

/// The diagnostics of a spec and of each file that it imports, even if it has none.
type ByFile = BTreeMap<PathBuf, Vec<Diagnostic>>;

/// Every path here is a real path.
#[derive(Default)]
pub struct Diagnostics {
    of_open: BTreeMap<PathBuf, ByFile>,
    of_unopened: BTreeMap<PathBuf, ByFile>,
    /// These files have changed, or were opened or closed.
    changed: BTreeSet<PathBuf>,
    /// These specs are not open, and are compiled one at a time so that no request waits for them all.
    waiting: BTreeSet<PathBuf>,
    published: HashMap<PathBuf, (Uri, Vec<Diagnostic>)>,
}

impl Diagnostics {
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn has_waiting_specs(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// This file has changed, or was opened or closed.
    pub fn outdate(&mut self, path: &Path) {
        self.changed.insert(identity(path));
    }

    /// Does the next piece of work, and gives the parameters of a notification for each file that this bears on.
    pub fn refresh(&mut self, documents: &Documents, workspace: &mut Workspace) -> Vec<PublishDiagnosticsParams> {
        let changed = std::mem::take(&mut self.changed);
        if changed.is_empty() {
            let touched = self.compile_next_unopened(documents);
            return touched.iter().flat_map(|path| self.publish(documents, path, false)).collect();
        }
        let mut touched = self.compile_open(documents, &changed);
        touched.extend(self.queue_unopened(documents, workspace, &changed));
        touched.iter().flat_map(|path| self.publish(documents, path, true)).collect()
    }

    /// This and the next two return the files whose diagnostics may have changed.
    fn compile_open(&mut self, documents: &Documents, changed: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        // A file that no spec has read may be an import that was missing.
        let has_unknown = changed.iter().any(|path| !self.of_open.values().any(|files| files.contains_key(path)));
        let readers = self.of_open.iter().filter(|(_, files)| has_unknown || reads_any(files, changed));
        let stale: BTreeSet<PathBuf> = readers.map(|(spec, _)| spec).chain(changed).cloned().collect();
        let mut touched = BTreeSet::new();
        for spec in stale {
            let before = self.of_open.remove(&spec).unwrap_or_default();
            if let Some((path, _)) = documents.find(&spec) {
                let files = diagnose(documents, path);
                touched.extend(files.keys().cloned());
                self.of_open.insert(spec, files);
            } else if before.keys().any(|file| documents.find(file).is_some()) {
                // It was closed, but what an open library does to it must stay in sight.
                self.waiting.insert(spec);
            }
            touched.extend(before.into_keys());
        }
        touched
    }

    fn queue_unopened(
        &mut self,
        documents: &Documents,
        workspace: &mut Workspace,
        changed: &BTreeSet<PathBuf>,
    ) -> BTreeSet<PathBuf> {
        let importers = workspace.importers(documents);
        for file in changed {
            self.waiting.extend(importers.reading(file).into_iter().filter(|spec| spec != file));
        }
        let mut touched = BTreeSet::new();
        for (spec, files) in self.of_unopened.iter_mut().filter(|(_, files)| reads_any(files, changed)) {
            self.waiting.insert(spec.clone());
            // Their places are those of the earlier text.
            for (file, found) in files.iter_mut().filter(|(file, found)| changed.contains(*file) && !found.is_empty()) {
                found.clear();
                touched.insert(file.clone());
            }
        }
        touched
    }

    fn compile_next_unopened(&mut self, documents: &Documents) -> BTreeSet<PathBuf> {
        let Some(spec) = self.waiting.pop_first() else { return BTreeSet::new() };
        let mut touched: BTreeSet<PathBuf> = self.of_unopened.remove(&spec).unwrap_or_default().into_keys().collect();
        if documents.find(&spec).is_none() {
            let files = diagnose(documents, &spec);
            touched.extend(files.keys().cloned());
            self.of_unopened.insert(spec, files);
        }
        touched
    }

    /// Unless `is_wanted_anyway`, nothing is sent that the editor already has.
    fn publish(&mut self, documents: &Documents, path: &Path, is_wanted_anyway: bool) -> Vec<PublishDiagnosticsParams> {
        let Some(uri) = documents.uri(path) else { return Vec::new() };
        // Several specs may find the same mistake in a file that they all import.
        let mut seen = HashSet::new();
        let all = self.of_open.values().chain(self.of_unopened.values()).filter_map(|files| files.get(path)).flatten();
        let diagnostics: Vec<Diagnostic> = all.filter(|&diagnostic| seen.insert(diagnostic)).cloned().collect();
        let earlier = self.published.insert(path.to_owned(), (uri.clone(), diagnostics.clone()));
        let (earlier_uri, earlier) = earlier.unwrap_or((uri.clone(), Vec::new()));
        let mut notifications = Vec::new();
        // A file that was open through a link has another URI once it is closed.
        let has_moved = earlier_uri != uri;
        if has_moved {
            notifications.push(PublishDiagnosticsParams { uri: earlier_uri, version: None, diagnostics: Vec::new() });
        }
        if is_wanted_anyway || has_moved || diagnostics != earlier {
            let version = documents.find(path).map(|(_, document)| document.version);
            notifications.push(PublishDiagnosticsParams { uri, version, diagnostics });
        }
        notifications
    }
}

fn reads_any(files: &ByFile, changed: &BTreeSet<PathBuf>) -> bool {
    files.keys().any(|file| changed.contains(file))
}

/// A spec that cannot be read, as one that was deleted, has no diagnostics.
fn diagnose(documents: &Documents, spec: &Path) -> ByFile {
    let only = |message: &str| (vec![Source::new(spec.to_string_lossy(), "")], vec![Problem::error(message)]);
    let (sources, problems) = if documents.get(spec).is_some_and(|document| document.is_out_of_sync) {
        only(OUT_OF_SYNC)
    } else {
        guarded(|| documents.ask_about(spec, editor::diagnose).unwrap_or_default())
            .unwrap_or_else(|| only("the compiler failed on this spec, which is a bug in trafspec"))
    };
    by_file(documents, &sources, &problems)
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
    paths.into_iter().map(identity).zip(found).collect()
}
