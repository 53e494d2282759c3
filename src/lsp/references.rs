//! Every place in the workspace that names one thing.
//!
//! A library may use a name that each of its importers declares. Those declarations then stand or fall together, so
//! they count as one thing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use gen_lsp_types::{Location, ReferenceParams, TextDocumentPositionParams};
use ropey::Rope;
use serde_json::Value;
use trafspec_compiler::editor::{self, Index, Meaning, Occurrence, SymbolKind};

use super::documents::Documents;
use super::positions;
use super::transport::{Refusal, typed};
use super::workspace::Workspace;
use crate::input::identity;

pub struct References {
    pub name: String,
    /// These are the bytes of the name that the request points at.
    pub asked: Range<usize>,
    /// This is what each of its declarations declares.
    pub kinds: Vec<SymbolKind>,
    /// This is what the name means in the file of the request by itself.
    pub meaning: Meaning,
    /// These two are by real path.
    pub files: BTreeMap<PathBuf, FileReferences>,
    /// This has every spec that reads one of `files`.
    pub specs: BTreeMap<PathBuf, IndexedSpec>,
}

pub struct FileReferences {
    pub text: String,
    /// This has the first byte of each, and whether it is a declaration.
    pub starts: BTreeMap<usize, bool>,
}

pub struct IndexedSpec {
    pub index: Index,
    /// This has the real path of each of the index's sources.
    pub paths: Vec<PathBuf>,
}

impl IndexedSpec {
    fn new(index: Index) -> Self {
        let paths = index.sources.iter().map(|source| identity(Path::new(&source.name))).collect();
        Self { index, paths }
    }
}

impl References {
    /// Returns `None` if there is no name at the position.
    pub fn at(
        documents: &Documents,
        workspace: &mut Workspace,
        position: &TextDocumentPositionParams,
    ) -> Result<Option<Self>, Refusal> {
        let (path, document) = documents.named(&position.text_document)?;
        let offset = positions::byte_index(&document.text, position.position);
        let own = IndexedSpec::new(documents.ask(&path, document, editor::index));
        let Some(&asked) = editor::name_at(&own.index.occurrences, offset) else { return Ok(None) };
        let range = asked.span.start as usize..asked.span.end as usize;
        let mut found = Self {
            name: own.index.sources[0].text[range.clone()].to_owned(),
            asked: range,
            kinds: Vec::new(),
            meaning: asked.meaning,
            files: BTreeMap::new(),
            specs: BTreeMap::new(),
        };
        add(&mut found.files, &own, &asked);
        found.specs.insert(identity(&path), own);
        workspace.forget_listing();
        let importers = workspace.importers(documents);
        let mut searched = BTreeSet::new();
        loop {
            for file in found.files.keys().filter(|&file| searched.insert(file.clone())) {
                for spec in importers.reading(file) {
                    if !found.specs.contains_key(&spec)
                        && let Ok(index) = documents.ask_about(&spec, editor::index)
                    {
                        found.specs.insert(spec, IndexedSpec::new(index));
                    }
                }
            }
            if !found.add_namesakes() {
                return Ok(Some(found));
            }
        }
    }

    /// Adds every name that any spec binds to the same declaration as a name that is known. Returns whether any is new.
    fn add_namesakes(&mut self) -> bool {
        let mut has_grown = false;
        for spec in self.specs.values() {
            let is_known = |occurrence: &&Occurrence| {
                let file = self.files.get(&spec.paths[occurrence.span.file as usize]);
                file.is_some_and(|file| file.starts.contains_key(&(occurrence.span.start as usize)))
            };
            let same_length =
                spec.index.occurrences.iter().filter(|it| (it.span.end - it.span.start) as usize == self.name.len());
            let declarations: HashSet<_> =
                same_length.clone().filter(is_known).filter_map(Occurrence::declaration).collect();
            for occurrence in same_length {
                if let Meaning::Declared(kind, declaration) = occurrence.meaning
                    && declarations.contains(&declaration)
                {
                    has_grown |= add(&mut self.files, spec, occurrence);
                    if !self.kinds.contains(&kind) {
                        self.kinds.push(kind);
                    }
                }
            }
        }
        has_grown
    }
}

/// Returns whether it is new.
fn add(files: &mut BTreeMap<PathBuf, FileReferences>, spec: &IndexedSpec, occurrence: &Occurrence) -> bool {
    let number = occurrence.span.file as usize;
    let file = files
        .entry(spec.paths[number].clone())
        .or_insert_with(|| FileReferences { text: spec.index.sources[number].text.clone(), starts: BTreeMap::new() });
    file.starts.insert(occurrence.span.start as usize, occurrence.is_declaration()).is_none()
}

pub fn references(documents: &Documents, workspace: &mut Workspace, params: &Value) -> Result<Vec<Location>, Refusal> {
    let ReferenceParams { context, text_document_position_params: position, .. } = typed(params)?;
    let found = References::at(documents, workspace, &position)?;
    let Some(found) = found.filter(|found| !found.kinds.is_empty()) else { return Ok(Vec::new()) };
    let mut locations = Vec::new();
    for (path, file) in &found.files {
        let Some(uri) = documents.uri(path) else { continue };
        let text = Rope::from(file.text.as_str());
        for (&start, &is_declaration) in &file.starts {
            if context.include_declaration || !is_declaration {
                let range = positions::range(&text, start..start + found.name.len());
                locations.push(Location { uri: uri.clone(), range });
            }
        }
    }
    Ok(locations)
}
