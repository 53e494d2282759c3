//! The editor's open buffers, which stand in for the files on disk.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;
use trafspec_compiler::Input;

use super::positions::Lines;
use super::transport::Refusal;
use super::uri;
use crate::input::read_source;

pub struct Document {
    /// As the editor spells it.
    uri: String,
    pub version: Option<i64>,
    pub text: String,
}

/// By path, since one file has many spellings as a URI.
#[derive(Default)]
pub struct Documents(BTreeMap<PathBuf, Document>);

fn uri_in(params: &Value) -> Result<&str, Refusal> {
    params["textDocument"]["uri"].as_str().ok_or_else(|| Refusal::of_params("`textDocument.uri` is missing"))
}

fn text_in(holder: &Value) -> Result<&str, Refusal> {
    holder["text"].as_str().ok_or_else(|| Refusal::of_params("`text` is missing"))
}

fn not_open(path: &Path) -> Refusal {
    Refusal::of_params(format!("{} is not open", path.display()))
}

impl Documents {
    pub fn open(&mut self, params: &Value) -> Result<PathBuf, Refusal> {
        let (uri, opened) = (uri_in(params)?, &params["textDocument"]);
        let (path, text) = (uri::to_path(uri), text_in(opened)?.to_owned());
        self.0.insert(path.clone(), Document { uri: uri.to_owned(), version: opened["version"].as_i64(), text });
        Ok(path)
    }

    pub fn change(&mut self, params: &Value) -> Result<PathBuf, Refusal> {
        let path = uri::to_path(uri_in(params)?);
        let document = self.0.get_mut(&path).ok_or_else(|| not_open(&path))?;
        // On a copy, so that a malformed change leaves the document whole.
        let mut text = document.text.clone();
        for change in params["contentChanges"].as_array().into_iter().flatten() {
            let (start, end) = match (&change["range"], Lines::new(&text)) {
                (Value::Null, _) => (0, text.len()),
                (range, lines) => (lines.offset(&range["start"])?, lines.offset(&range["end"])?),
            };
            text.replace_range(start.min(end)..start.max(end), text_in(change)?);
        }
        (document.text, document.version) = (text, params["textDocument"]["version"].as_i64());
        Ok(path)
    }

    pub fn close(&mut self, params: &Value) -> Result<PathBuf, Refusal> {
        let path = uri::to_path(uri_in(params)?);
        self.0.remove(&path);
        Ok(path)
    }

    /// The one that a request is about.
    pub fn named_in(&self, params: &Value) -> Result<(PathBuf, &Document), Refusal> {
        let path = uri::to_path(uri_in(params)?);
        let document = self.get(&path).ok_or_else(|| not_open(&path))?;
        Ok((path, document))
    }

    pub fn get(&self, path: &Path) -> Option<&Document> {
        self.0.get(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    pub fn uri(&self, path: &Path) -> String {
        self.get(path).map_or_else(|| uri::from_path(path), |document| document.uri.clone())
    }

    /// Asks the compiler about a document, with its imports as the editor has them.
    pub fn ask<T>(&self, path: &Path, document: &Document, question: impl FnOnce(&Input) -> T) -> T {
        let load = |import: &Path| self.load(import);
        question(&Input { name: &path.to_string_lossy(), text: &document.text, sets: &[], load: &load })
    }

    fn load(&self, path: &Path) -> io::Result<String> {
        if let Some(document) = self.get(path) {
            return Ok(document.text.clone());
        }
        // A pipe would hang the server, and standard input holds the editor's messages.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // An editor drops the byte order mark as it opens a file, so positions must not count it.
        read_source(path).map(|text| text.trim_start_matches('\u{feff}').to_owned())
    }
}
