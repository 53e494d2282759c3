//! What the server can be asked, and its answers about hover, definitions and formatting.

use std::path::Path;

use gen_lsp_types::{
    CompletionOptions, Contents, DefinitionProvider, DocumentFormattingProvider, DocumentSymbolProvider, Full, Hover,
    HoverProvider, InitializeResult, Location, MarkupContent, MarkupKind, PositionEncodingKind, ReferencesProvider,
    RenameOptions, RenameProvider, Save, SemanticTokensOptions, SemanticTokensProvider, ServerCapabilities, ServerInfo,
    SignatureHelpOptions, TextDocumentPositionParams, TextDocumentSync, TextDocumentSyncKind, TextDocumentSyncOptions,
    TextEdit, WorkspaceSymbolProvider,
};
use lsp_server::ErrorCode;
use ropey::Rope;
use serde::Serialize;
use serde_json::{Value, json};
use trafspec_compiler::{Input, editor};

use super::documents::Documents;
use super::transport::{Refusal, typed};
use super::workspace::Workspace;
use super::{completion, positions, references, rename, symbols, tokens};

pub fn initialize() -> InitializeResult {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::Incremental),
        save: Some(Save::Bool(true)),
        ..Default::default()
    };
    let triggers = |characters: &str| Some(characters.chars().map(String::from).collect());
    let tokens = SemanticTokensOptions {
        legend: tokens::legend(),
        range: None,
        full: Some(Full::Bool(true)),
        work_done_progress_options: Default::default(),
    };
    let rename = RenameOptions { prepare_provider: Some(true), ..Default::default() };
    let capabilities = ServerCapabilities {
        position_encoding: Some(PositionEncodingKind::UTF16),
        text_document_sync: Some(TextDocumentSync::Options(sync)),
        completion_provider: Some(CompletionOptions { trigger_characters: triggers(".(\"/"), ..Default::default() }),
        signature_help_provider: Some(SignatureHelpOptions {
            trigger_characters: triggers("(,"),
            ..Default::default()
        }),
        references_provider: Some(ReferencesProvider::Bool(true)),
        rename_provider: Some(RenameProvider::RenameOptions(rename)),
        document_symbol_provider: Some(DocumentSymbolProvider::Bool(true)),
        workspace_symbol_provider: Some(WorkspaceSymbolProvider::Bool(true)),
        semantic_tokens_provider: Some(SemanticTokensProvider::SemanticTokensOptions(tokens)),
        workspace: typed(&json!({ "workspaceFolders": { "supported": true, "changeNotifications": true } })).ok(),
        hover_provider: Some(HoverProvider::Bool(true)),
        definition_provider: Some(DefinitionProvider::Bool(true)),
        document_formatting_provider: Some(DocumentFormattingProvider::Bool(true)),
        ..Default::default()
    };
    let server = ServerInfo { name: "trafspec".to_owned(), version: Some(env!("CARGO_PKG_VERSION").to_owned()) };
    InitializeResult { capabilities, server_info: Some(server) }
}

pub fn answer(
    documents: &Documents,
    workspace: &mut Workspace,
    method: &str,
    params: &Value,
) -> Result<Value, Refusal> {
    let document = || documents.named(&typed(&params["textDocument"])?);
    match method {
        "textDocument/completion" => at_position(documents, params, completion::completion),
        "textDocument/signatureHelp" => at_position(documents, params, completion::signature_help),
        "textDocument/hover" => at_position(documents, params, hover),
        "textDocument/definition" => at_position(documents, params, |input, at| definition(documents, input, at)),
        "textDocument/references" => Ok(json!(references::references(documents, workspace, params)?)),
        "textDocument/prepareRename" => Ok(json!(rename::prepare(documents, workspace, params)?)),
        "textDocument/rename" => Ok(json!(rename::rename(documents, workspace, params)?)),
        "textDocument/formatting" => Ok(json!(formatting(&document()?.1.text)?)),
        "textDocument/documentSymbol" => Ok(json!(symbols::of_document(&document()?.1.text))),
        "textDocument/semanticTokens/full" => {
            let (path, document) = document()?;
            Ok(json!(documents.ask(&path, document, tokens::of_spec)))
        }
        "workspace/symbol" => {
            let query: String = typed(&params["query"])?;
            Ok(json!(symbols::of_workspace(documents, workspace, &query)))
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
    let offset = positions::byte_index(&document.text, position);
    Ok(json!(documents.ask(&path, document, |input| question(input, offset))))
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
