//! The editor's open buffers, which stand in for the files on disk.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use gen_lsp_types::{DidChangeTextDocumentParams, DidCloseTextDocumentParams, DidOpenTextDocumentParams};
use gen_lsp_types::{TextDocumentContentChangeEvent as Change, TextDocumentIdentifier, Uri};
use lsp_server::ErrorCode;
use ropey::Rope;
use serde_json::Value;
use trafspec_compiler::Input;

use super::positions::char_index;
use super::transport::{Refusal, typed};
use super::uri;
use crate::input::{identity, read_source, real_path};

pub const OUT_OF_SYNC: &str = "trafspec could not read one of the editor's changes; close this file and open it again";

pub struct Document {
    uri: Uri,
    /// The editor may have opened the file through a link.
    real_path: PathBuf,
    pub version: i32,
    /// This is new after every change, which the version is not if the file is closed and opened again.
    pub revision: u64,
    pub text: Rope,
    /// A change was lost, so `text` may not be what the user sees, and an edit made from it could delete their work.
    pub is_out_of_sync: bool,
}

#[derive(Default)]
pub struct Documents {
    /// These are by path, since one file has many spellings as a URI.
    open: BTreeMap<PathBuf, Document>,
    revisions: u64,
}

fn not_open(path: &Path) -> Refusal {
    Refusal::of_params(format!("{} is not open", path.display()))
}

impl Documents {
    pub fn open(&mut self, mut params: Value) -> Result<PathBuf, Refusal> {
        // Every document is taken as a spec, so a client need not say what language it is.
        if let Some(Value::Object(document)) = params.get_mut("textDocument") {
            document.insert("languageId".to_owned(), "trafspec".into());
        }
        let opened = typed::<DidOpenTextDocumentParams>(&params)?.text_document;
        let path = uri::to_path(&opened.uri);
        self.revisions += 1;
        let document = Document {
            uri: opened.uri,
            real_path: identity(&path),
            version: opened.version,
            revision: self.revisions,
            text: Rope::from(opened.text),
            is_out_of_sync: false,
        };
        self.open.insert(path.clone(), document);
        Ok(path)
    }

    pub fn change(&mut self, params: &Value) -> Result<PathBuf, Refusal> {
        let DidChangeTextDocumentParams { text_document, content_changes } = typed(params)?;
        let path = uri::to_path(&text_document.text_document_identifier.uri);
        let document = self.open.get_mut(&path).ok_or_else(|| not_open(&path))?;
        self.revisions += 1;
        document.revision = self.revisions;
        document.version = text_document.version;
        for (at, change) in content_changes.into_iter().enumerate() {
            match change {
                Change::TextDocumentContentChangePartial(change) => {
                    let start = char_index(&document.text, change.range.start);
                    let end = char_index(&document.text, change.range.end);
                    document.text.remove(start.min(end)..start.max(end));
                    document.text.insert(start.min(end), &change.text);
                }
                // The protocol's types read a change whose range is malformed as a change of the whole text.
                Change::TextDocumentContentChangeWholeDocument(_)
                    if !params["contentChanges"][at]["range"].is_null() =>
                {
                    document.is_out_of_sync = true;
                }
                Change::TextDocumentContentChangeWholeDocument(change) => {
                    document.text = Rope::from(change.text);
                    document.is_out_of_sync = false;
                }
            }
        }
        Ok(path)
    }

    /// Call this when a message that may have been a change could not be read.
    pub fn mark_out_of_sync(&mut self) {
        for document in self.open.values_mut() {
            document.is_out_of_sync = true;
        }
    }

    pub fn close(&mut self, params: &Value) -> Result<PathBuf, Refusal> {
        let path = uri::to_path(&typed::<DidCloseTextDocumentParams>(params)?.text_document.uri);
        self.open.remove(&path);
        Ok(path)
    }

    /// The document that a request is about.
    pub fn named(&self, name: &TextDocumentIdentifier) -> Result<(PathBuf, &Document), Refusal> {
        let path = uri::to_path(&name.uri);
        let document = self.get(&path).ok_or_else(|| not_open(&path))?;
        if document.is_out_of_sync {
            return Err(Refusal::new(ErrorCode::RequestFailed, OUT_OF_SYNC));
        }
        Ok((path, document))
    }

    pub fn get(&self, path: &Path) -> Option<&Document> {
        self.open.get(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.open.keys().map(PathBuf::as_path)
    }

    /// The open document of a file, by whichever path it was opened.
    pub fn find(&self, path: &Path) -> Option<(&Path, &Document)> {
        let through_a_link = || {
            let real = identity(path);
            self.open.iter().find(|(_, document)| document.real_path == real)
        };
        self.open.get_key_value(path).or_else(through_a_link).map(|(path, document)| (path.as_path(), document))
    }

    pub fn uri(&self, path: &Path) -> Option<Uri> {
        self.find(path).map(|(_, document)| document.uri.clone()).or_else(|| uri::from_path(path))
    }

    /// Asks the compiler about a document, with its imports as the editor has them.
    pub fn ask<T>(&self, path: &Path, document: &Document, question: impl FnOnce(&Input) -> T) -> T {
        self.ask_with_text(path, &document.text.to_string(), question)
    }

    /// The same about a spec that need not be open.
    pub fn ask_about<T>(&self, path: &Path, question: impl FnOnce(&Input) -> T) -> io::Result<T> {
        Ok(self.ask_with_text(path, &self.load(path)?, question))
    }

    fn ask_with_text<T>(&self, path: &Path, text: &str, question: impl FnOnce(&Input) -> T) -> T {
        let load = |import: &Path| self.load(import);
        question(&Input { name: &path.to_string_lossy(), text, sets: &[], load: &load, real_path })
    }

    pub fn load(&self, path: &Path) -> io::Result<String> {
        if let Some((_, document)) = self.find(path) {
            return Ok(document.text.to_string());
        }
        // A pipe would hang the server, and standard input holds the editor's messages.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // An editor drops the byte order mark as it opens a file, so positions must not count it.
        read_source(path).map(|text| text.trim_start_matches('\u{feff}').to_owned())
    }
}
