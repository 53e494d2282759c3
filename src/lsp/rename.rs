//! Renames one thing across the workspace, or refuses if any spec would then mean something else.
//!
//! The edit is tried on every spec that reads an edited file. Each name must mean what it did, and each spec that
//! compiled must compile to the same program.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gen_lsp_types::{Range, RenameParams, TextDocumentPositionParams, TextEdit, WorkspaceEdit};
use lsp_server::ErrorCode;
use ropey::Rope;
use serde_json::Value;
use trafspec_compiler::editor::{self, Index, Meaning, SymbolKind};
use trafspec_compiler::{Compiled, Input};
use trafspec_grammar::tree::ExprKind;
use trafspec_ir::source::Span;
use trafspec_runtime::diff::{RenameEffect, effect_of_rename};

use super::documents::{Documents, OUT_OF_SYNC};
use super::positions;
use super::references::{FileReferences, IndexedSpec, References};
use super::transport::{Refusal, typed};
use super::workspace::Workspace;
use crate::input::identity;

fn refused(message: String) -> Refusal {
    Refusal::new(ErrorCode::RequestFailed, message)
}

pub fn prepare(documents: &Documents, workspace: &mut Workspace, params: &Value) -> Result<Range, Refusal> {
    let position: TextDocumentPositionParams = typed(params)?;
    let found = renameable(documents, workspace, &position)?;
    Ok(positions::range(&documents.named(&position.text_document)?.1.text, found.asked))
}

pub fn rename(documents: &Documents, workspace: &mut Workspace, params: &Value) -> Result<WorkspaceEdit, Refusal> {
    let RenameParams { new_name, text_document_position_params: position, .. } = typed(params)?;
    let parsed = trafspec_grammar::parse_expression(&new_name);
    if !parsed.is_ok_and(|expr| matches!(&expr.kind, ExprKind::Name(name) if *name == new_name)) {
        let rule = "a name has letters, digits and `_`, starts with no digit, and is no word such as `for` or `all`";
        return Err(refused(format!("`{new_name}` cannot be a name: {rule}")));
    }
    let found = renameable(documents, workspace, &position)?;
    let edited: HashMap<PathBuf, String> =
        found.files.iter().map(|(path, file)| (path.clone(), replaced(file, &found.name, &new_name))).collect();
    for (path, spec) in &found.specs {
        try_on(documents, path, spec, &edited, [&found.name, &new_name])
            .map_err(|cause| refused(format!("`{}` cannot become `{new_name}`: {cause}", found.name)))?;
    }
    let mut changes = HashMap::new();
    for (path, file) in &found.files {
        let uri = documents.uri(path).ok_or_else(|| refused(format!("{} has no URI", path.display())))?;
        let text = Rope::from(file.text.as_str());
        let edit = |&start: &usize| TextEdit {
            range: positions::range(&text, start..start + found.name.len()),
            new_text: new_name.clone(),
        };
        changes.insert(uri, file.starts.keys().map(edit).collect());
    }
    Ok(WorkspaceEdit { changes: Some(changes), ..Default::default() })
}

fn renameable(
    documents: &Documents,
    workspace: &mut Workspace,
    position: &TextDocumentPositionParams,
) -> Result<References, Refusal> {
    let found = References::at(documents, workspace, position)?;
    let found = found.ok_or_else(|| refused("there is no name here".to_owned()))?;
    let name = &found.name;
    if found.kinds.contains(&SymbolKind::Probe) || found.kinds.is_empty() && found.meaning == Meaning::Action {
        return Err(refused(format!(
            "`{name}` is the name of a command in the lab file, so change it by hand in both"
        )));
    }
    if found.kinds.is_empty() {
        let why = if found.meaning == Meaning::Unknown { "is not declared" } else { "is built in" };
        return Err(refused(format!("`{name}` {why}, so it cannot be renamed")));
    }
    for spec in found.specs.values() {
        if spec.paths.iter().filter_map(|path| documents.find(path)).any(|(_, document)| document.is_out_of_sync) {
            return Err(refused(OUT_OF_SYNC.to_owned()));
        }
        let may_hide_a_use = |flaw: &&Span| spec.index.sources[flaw.file as usize].text.contains(name.as_str());
        if let Some(&flaw) = spec.index.flaws.iter().find(may_hide_a_use) {
            let place = place(&spec.index, flaw);
            return Err(refused(format!("the error at {place} may hide a use of `{name}`, so mend it first")));
        }
    }
    Ok(found)
}

fn replaced(file: &FileReferences, old_name: &str, new_name: &str) -> String {
    let mut text = String::new();
    let mut copied = 0;
    for &start in file.starts.keys() {
        text += &file.text[copied..start];
        text += new_name;
        copied = start + old_name.len();
    }
    text + &file.text[copied..]
}

fn place(index: &Index, span: Span) -> String {
    let file = &index.sources[span.file as usize].name;
    span.line(&index.sources).map_or_else(|| file.clone(), |line| format!("{file}:{}", line.number))
}

/// Says why the spec would mean something else with the edited files.
fn try_on(
    documents: &Documents,
    path: &Path,
    spec: &IndexedSpec,
    edited: &HashMap<PathBuf, String>,
    names: [&str; 2],
) -> Result<(), String> {
    let asked = documents.ask_about(path, |input| {
        let load =
            |import: &Path| edited.get(&identity(import)).map_or_else(|| (input.load)(import), |text| Ok(text.clone()));
        let after = Input { text: edited.get(path).map_or(input.text, String::as_str), load: &load, ..*input };
        (trafspec_compiler::compile(input), trafspec_compiler::compile(&after), editor::index(&after))
    });
    let (before, after, index) = asked.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    let file = path.display();
    if let Some(error) = new_error(&before, &after, names) {
        return Err(format!("{file} would then have an error: {error}"));
    }
    if let Some(span) = first_rebound(&spec.index, &index) {
        return Err(format!("the name at {} would then mean something else", place(&spec.index, span)));
    }
    let (Some(before), Some(after)) = (&before.program, &after.program) else { return Ok(()) };
    match effect_of_rename(before, after, names) {
        RenameEffect::OnlyTheName => Ok(()),
        RenameEffect::OtherRandomValues(traffic) => Err(format!(
            "the random values of `{traffic}` are drawn from its name, so {file} would then send other frames"
        )),
        RenameEffect::OtherMeaning => Err(format!("{file} would then send or judge something else")),
    }
}

/// A spec may have errors before the rename, as a library that needs its importer's names does.
fn new_error(before: &Compiled, after: &Compiled, [old_name, new_name]: [&str; 2]) -> Option<String> {
    let errors = |compiled: &Compiled| -> Vec<String> {
        compiled.diagnostics.iter().filter(|it| it.is_error()).map(ToString::to_string).collect()
    };
    let known = errors(before);
    let found = errors(after);
    if found.len() <= known.len() {
        return None;
    }
    let is_new = |error: &&String| !known.contains(error) && !known.contains(&error.replace(new_name, old_name));
    found.iter().find(is_new).or(found.last()).cloned()
}

/// The first name of `before` that has another meaning in `after`, where the names are the same ones in the same order.
fn first_rebound(before: &Index, after: &Index) -> Option<Span> {
    let [old, new] = [before, after].map(|index| {
        let meanings = index.occurrences.iter().map(|occurrence| match occurrence.meaning {
            // Spans move with the edit, so a declaration is known by its place among the names.
            Meaning::Declared(_, span) => Ok(index.occurrences.partition_point(|it| it.span < span)),
            other => Err(other),
        });
        meanings.collect::<Vec<_>>()
    });
    let changed = (0..old.len().max(new.len())).find(|&at| old.get(at) != new.get(at))?;
    Some(before.occurrences.get(changed).map_or(Span::default(), |occurrence| occurrence.span))
}
