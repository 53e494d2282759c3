//! Completion and signature help, in the protocol's terms. Paths are listed here, since the compiler reads no folder.

use std::path::Path;

use gen_lsp_types::{ActiveParameter, CompletionItem, CompletionItemKind, CompletionItemTextEdit, Documentation};
use gen_lsp_types::{ParameterInformation, ParameterInformationLabel, SignatureHelp, SignatureInformation, TextEdit};
use ropey::Rope;
use trafspec_compiler::Input;
use trafspec_compiler::editor::{self, CompletionKind, TypedPath};

use super::positions;
use crate::input::identity;

pub fn completion(input: &Input, offset: usize) -> Vec<CompletionItem> {
    if let Some(path) = editor::typed_path(input.text, offset) {
        return paths(input, offset, &path);
    }
    let items = editor::complete(input, offset).into_iter().enumerate().map(|(rank, completion)| {
        let (kind, after) = match completion.kind {
            CompletionKind::Keyword => (CompletionItemKind::Keyword, ""),
            CompletionKind::Header => (CompletionItemKind::Struct, ""),
            CompletionKind::Function => (CompletionItemKind::Function, ""),
            CompletionKind::Label => (CompletionItemKind::Field, " = "),
            CompletionKind::Member => (CompletionItemKind::Property, ""),
            CompletionKind::Declared => (CompletionItemKind::Variable, ""),
            CompletionKind::Constant => (CompletionItemKind::Constant, ""),
        };
        CompletionItem {
            insert_text: Some(format!("{}{after}", completion.word)),
            label: completion.word,
            kind: Some(kind),
            sort_text: Some(format!("{rank:06}")),
            detail: completion.detail,
            ..Default::default()
        }
    });
    items.collect()
}

/// The folders and fitting files in the folder that has been typed so far.
fn paths(input: &Input, offset: usize, path: &TypedPath) -> Vec<CompletionItem> {
    let spec = identity(Path::new(input.name));
    let (typed_folder, typed_name) = path.typed.split_at(path.typed.rfind('/').map_or(0, |slash| slash + 1));
    let Some(Ok(entries)) = spec.parent().map(|folder| folder.join(typed_folder).read_dir()) else { return Vec::new() };
    let range = positions::range(&Rope::from(input.text), offset - typed_name.len()..offset);
    let mut items = Vec::new();
    for entry in entries.flatten() {
        // A text in a spec has no escapes, so it cannot name every file.
        let Ok(name) = entry.file_name().into_string() else { continue };
        if name.starts_with('.') || name.contains(|letter: char| letter == '"' || letter.is_control()) {
            continue;
        }
        let is_folder = entry.path().is_dir();
        let fits = name.ends_with(".traf") != path.is_capture && identity(&entry.path()) != spec;
        let (label, kind, closing) = match (is_folder, fits) {
            (true, _) => (format!("{name}/"), CompletionItemKind::Folder, ""),
            (false, true) => (name, CompletionItemKind::File, "\""),
            (false, false) => continue,
        };
        let new_text = if path.is_quoted { label.clone() } else { format!("\"{label}{closing}") };
        let text_edit = Some(CompletionItemTextEdit::TextEdit(TextEdit { range, new_text }));
        items.push(CompletionItem { label, kind: Some(kind), text_edit, ..Default::default() });
    }
    items.sort_by(|a, b| a.label.cmp(&b.label));
    items
}

pub fn signature_help(input: &Input, offset: usize) -> Option<SignatureHelp> {
    let call = editor::call_help(input, offset)?;
    let mut label = format!("{}(", call.name);
    let mut parameters = Vec::new();
    for parameter in &call.parameters {
        if !parameters.is_empty() {
            label += ", ";
        }
        // One name may be part of another, so a parameter is given by its place in the label.
        let start = label.encode_utf16().count() as u32;
        label += parameter;
        let place = ParameterInformationLabel::Tuple((start, label.encode_utf16().count() as u32));
        parameters.push(ParameterInformation { label: place, documentation: None });
    }
    // With no index at all an editor would mark the first parameter, so "none" is the index after the last.
    let active = call.active.unwrap_or(parameters.len()) as u32;
    let comment: Vec<&str> = call.comment.iter().map(|line| line.trim_start_matches('#').trim()).collect();
    let signature = SignatureInformation {
        label: label + ")",
        documentation: (!comment.is_empty()).then(|| Documentation::String(comment.join("\n"))),
        parameters: Some(parameters),
        active_parameter: None,
    };
    Some(SignatureHelp {
        signatures: vec![signature],
        active_signature: Some(0),
        active_parameter: Some(ActiveParameter::Int(active)),
    })
}
