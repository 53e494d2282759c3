//! Completion, hover, definitions and formatting, in the protocol's terms.

use std::path::Path;

use lsp_server::ErrorCode;
use serde_json::{Value, json};
use trafspec_compiler::Input;
use trafspec_compiler::editor::{self, CompletionKind};

use super::documents::Documents;
use super::positions::Lines;
use super::transport::Refusal;

pub fn capabilities() -> Value {
    const INCREMENTAL: u8 = 2;
    json!({
        "positionEncoding": "utf-16",
        "textDocumentSync": { "openClose": true, "change": INCREMENTAL, "save": true },
        "completionProvider": { "triggerCharacters": [".", "("] },
        "hoverProvider": true,
        "definitionProvider": true,
        "documentFormattingProvider": true,
    })
}

pub fn answer(documents: &Documents, method: &str, params: &Value) -> Result<Value, Refusal> {
    let at_position = |question: &dyn Fn(&Input, usize) -> Value| {
        let (path, document) = documents.named_in(params)?;
        let offset = Lines::new(&document.text).offset(&params["position"])?;
        Ok(documents.ask(&path, document, |input| question(input, offset)))
    };
    match method {
        "textDocument/completion" => at_position(&completion),
        "textDocument/hover" => at_position(&hover),
        "textDocument/definition" => at_position(&|input, offset| definition(documents, input, offset)),
        "textDocument/formatting" => Ok(formatting(&documents.named_in(params)?.1.text)),
        _ => Err(Refusal::new(ErrorCode::MethodNotFound, format!("trafspec does not answer `{method}`"))),
    }
}

fn completion(input: &Input, offset: usize) -> Value {
    let items = editor::complete(input, offset).into_iter().enumerate().map(|(rank, completion)| {
        // The protocol's keyword, struct, function, field, property, variable and constant.
        let (kind, after) = match completion.kind {
            CompletionKind::Keyword => (14, ""),
            CompletionKind::Header => (22, ""),
            CompletionKind::Function => (3, ""),
            CompletionKind::Label => (5, " = "),
            CompletionKind::Member => (10, ""),
            CompletionKind::Declared => (6, ""),
            CompletionKind::Constant => (21, ""),
        };
        let word = completion.word;
        let mut item =
            json!({ "label": word, "kind": kind, "insertText": format!("{word}{after}"), "sortText": format!("{rank:06}") });
        if let Some(detail) = completion.detail {
            item["detail"] = json!(detail);
        }
        item
    });
    items.collect()
}

fn hover(input: &Input, offset: usize) -> Value {
    editor::hover(input, offset).map_or(Value::Null, |hover| {
        // Longer than any run of backticks in the spec's own text, which could otherwise end the block.
        let fence = "`".repeat(hover.text.split(|c| c != '`').map(|run| run.len() + 1).fold(3, usize::max));
        let contents = json!({ "kind": "markdown", "value": format!("{fence}trafspec\n{}\n{fence}", hover.text) });
        json!({ "contents": contents, "range": Lines::new(input.text).range(hover.range) })
    })
}

fn definition(documents: &Documents, input: &Input, offset: usize) -> Value {
    editor::definition(input, offset).map_or(Value::Null, |(source, range)| {
        json!({ "uri": documents.uri(Path::new(&source.name)), "range": Lines::new(&source.text).range(range) })
    })
}

/// Null for text with a syntax error, which the diagnostics already show.
fn formatting(text: &str) -> Value {
    match trafspec_grammar::format(text) {
        Ok(formatted) if formatted == text => json!([]),
        Ok(formatted) => json!([{ "range": Lines::new(text).range(0..text.len()), "newText": formatted }]),
        Err(_) => Value::Null,
    }
}
