//! Completion, hover, definitions and formatting, in the protocol's terms.

use std::path::Path;

use gen_lsp_types::{CompletionItem, CompletionItemKind, CompletionOptions, Contents, DefinitionProvider};
use gen_lsp_types::{DocumentFormattingProvider, Hover, HoverProvider, InitializeResult, Location, MarkupContent};
use gen_lsp_types::{
    MarkupKind, PositionEncodingKind, Save, ServerCapabilities, ServerInfo, TextDocumentPositionParams,
};
use gen_lsp_types::{TextDocumentSync, TextDocumentSyncKind, TextDocumentSyncOptions, TextEdit};
use lsp_server::ErrorCode;
use ropey::Rope;
use serde::Serialize;
use serde_json::{Value, json};
use trafspec_compiler::Input;
use trafspec_compiler::editor::{self, CompletionKind};

use super::documents::Documents;
use super::positions;
use super::transport::{Refusal, typed};

pub fn initialize() -> InitializeResult {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::Incremental),
        save: Some(Save::Bool(true)),
        ..Default::default()
    };
    let trigger_characters = Some(vec![".".to_owned(), "(".to_owned()]);
    let capabilities = ServerCapabilities {
        position_encoding: Some(PositionEncodingKind::UTF16),
        text_document_sync: Some(TextDocumentSync::Options(sync)),
        completion_provider: Some(CompletionOptions { trigger_characters, ..Default::default() }),
        hover_provider: Some(HoverProvider::Bool(true)),
        definition_provider: Some(DefinitionProvider::Bool(true)),
        document_formatting_provider: Some(DocumentFormattingProvider::Bool(true)),
        ..Default::default()
    };
    let server = ServerInfo { name: "trafspec".to_owned(), version: Some(env!("CARGO_PKG_VERSION").to_owned()) };
    InitializeResult { capabilities, server_info: Some(server) }
}

pub fn answer(documents: &Documents, method: &str, params: &Value) -> Result<Value, Refusal> {
    match method {
        "textDocument/completion" => at_position(documents, params, completion),
        "textDocument/hover" => at_position(documents, params, hover),
        "textDocument/definition" => at_position(documents, params, |input, at| definition(documents, input, at)),
        "textDocument/formatting" => {
            let (_, document) = documents.named(&typed(&params["textDocument"])?)?;
            formatting(&document.text).map(|edits| json!(edits))
        }
        _ => Err(Refusal::new(ErrorCode::MethodNotFound, format!("trafspec does not answer `{method}`"))),
    }
}

/// Asks a question about the byte at which the request's cursor stands.
fn at_position<T: Serialize>(
    documents: &Documents,
    params: &Value,
    question: impl FnOnce(&Input, usize) -> T,
) -> Result<Value, Refusal> {
    let TextDocumentPositionParams { text_document, position } = typed(params)?;
    let (path, document) = documents.named(&text_document)?;
    let offset = document.text.char_to_byte(positions::char_index(&document.text, position));
    Ok(json!(documents.ask(&path, document, |input| question(input, offset))))
}

fn completion(input: &Input, offset: usize) -> Vec<CompletionItem> {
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

fn hover(input: &Input, offset: usize) -> Option<Hover> {
    let hover = editor::hover(input, offset)?;
    // The fence is longer than any run of backticks in the spec's own text, which could otherwise end the block.
    let fence = "`".repeat(hover.text.split(|c| c != '`').map(|run| run.len() + 1).fold(3, usize::max));
    let value = format!("{fence}trafspec\n{}\n{fence}", hover.text);
    Some(Hover {
        contents: Contents::MarkupContent(MarkupContent { kind: MarkupKind::Markdown, value }),
        range: Some(positions::range(&Rope::from(input.text), hover.range)),
    })
}

fn definition(documents: &Documents, input: &Input, offset: usize) -> Option<Location> {
    let (source, range) = editor::definition(input, offset)?;
    let uri = documents.uri(Path::new(&source.name))?;
    Some(Location { uri, range: positions::range(&Rope::from(source.text.as_str()), range) })
}

/// Gives `None` for text with a syntax error, which the diagnostics already show.
fn formatting(buffer: &Rope) -> Result<Option<Vec<TextEdit>>, Refusal> {
    let text = buffer.to_string();
    let Ok(new_text) = trafspec_grammar::format(&text) else { return Ok(None) };
    if new_text == text {
        return Ok(Some(Vec::new()));
    }
    // The transport puts this in the place of half a surrogate pair, which an edit could not give back.
    if let Some(at) = text.find(char::REPLACEMENT_CHARACTER) {
        let message =
            format!("line {} holds a broken character; remove it, and format again", buffer.byte_to_line(at) + 1);
        return Err(Refusal::new(ErrorCode::RequestFailed, message));
    }
    Ok(Some(vec![TextEdit { range: positions::range(buffer, 0..text.len()), new_text }]))
}
