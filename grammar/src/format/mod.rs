//! The one layout of a spec.
//!
//! Of the text's own layout only three things count: blank lines, whether a block is on one line, and whether a
//! comment has a line to itself. The output keeps all three, so formatting it again changes nothing.

mod blocks;
mod page;
mod tokens;
mod wrap;

use page::Page;
use tokens::Document;

use crate::tree::Span;
use crate::{Builder, MAX_SOURCE_BYTES, Pair, SyntaxError, read};

/// In characters.
const WIDTH: usize = 120;
const INDENT: usize = 2;

/// Lays a spec out, keeping its comments, its literals and its meaning. Text with syntax errors gives those.
pub fn format(text: &str) -> Result<String, Vec<SyntaxError>> {
    let (pairs, comments) = read(text).map_err(|error| vec![error])?;
    let mut builder = Builder { text, errors: Vec::new() };
    builder.items(pairs.clone().flat_map(Pair::into_inner));
    if !builder.errors.is_empty() {
        return Err(builder.errors);
    }
    let document = Document::new(text, pairs, &comments);
    let mut page = Page::new(&document.tokens);
    page.file(&document.entries);
    let formatted = page.finish();
    if formatted != text {
        let fingerprint = document.fingerprint();
        // The second parse needs as much memory as the first, so the two documents are not held together.
        drop(document);
        same_meaning(text, fingerprint, &formatted).map_err(|error| vec![error])?;
    }
    Ok(formatted)
}

/// Closing up a space can make one literal of several tokens, as `face . cafe . beef` becomes a MAC.
fn same_meaning(text: &str, fingerprint: u64, formatted: &str) -> Result<(), SyntaxError> {
    if formatted.len() > MAX_SOURCE_BYTES {
        return Err(SyntaxError::new(Span::default(), "formatted, this file would be over the limit of 4MiB")
            .help("use families, or split it with `import`"));
    }
    let place = match document_of(formatted) {
        Some(after) if after.fingerprint() == fingerprint => return Ok(()),
        Some(after) => document_of(text).and_then(|before| before.first_difference(&after)),
        None => None,
    };
    Err(SyntaxError::new(place.unwrap_or_default(), "formatting would change what this means")
        .help("put it in parentheses, or give it a name with `let`"))
}

fn document_of(text: &str) -> Option<Document<'_>> {
    let (pairs, comments) = read(text).ok()?;
    Some(Document::new(text, pairs, &comments))
}
