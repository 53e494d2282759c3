//! Where a name is declared, and the comment that stands there.

use std::ops::Range;
use std::path::Path;

use trafspec_grammar::tree::Step;
use trafspec_ir::source::{Source, Span};

use super::index::{self, Meaning, SymbolKind};
use super::place::{Place, Target};
use crate::Input;
use crate::eval::Compiler;
use crate::files::Files;
use crate::value::Value;

/// The file that declares the word at the offset, and the place in it.
pub fn definition(input: &Input, offset: usize) -> Option<(Source, Range<usize>)> {
    super::at_offset(input, offset, |compiler, place| {
        let occurrences = index::occurrences(compiler.files);
        let declared = index::name_at(&occurrences, offset).and_then(index::Occurrence::declaration);
        let span = declared.or_else(|| compiler.attribute_or_import(place))?;
        Some((compiler.files.sources[span.file as usize].clone(), span.start as usize..span.end as usize))
    })
}

impl<'a> Compiler<'a> {
    /// The value of an attribute, wherever `like` takes it from, or the start of an imported file.
    fn attribute_or_import(&mut self, place: &Place<'a>) -> Option<Span> {
        match place.target?.0 {
            Target::Member(base, steps @ [.., Step::Member(word)]) => {
                self.declare_top_level();
                let scope = self.enter(place);
                let Value::Member(member) = self.before_last(base, steps, &scope)?.value else { return None };
                self.attribute(&member, &word.text).ok()?.map(|given| given.span)
            }
            Target::Import(path) => {
                let imported = self.files.identity(&self.files.beside(0, path));
                let mut names = self.files.sources.iter().map(|source| Path::new(&source.name));
                let file = names.position(|name| self.files.identity(name) == imported)?;
                Some(Span { file: file as u32, start: 0, end: 0 })
            }
            _ => None,
        }
    }
}

/// The comments on the lines straight above a declaration, and the one at the end of its first line.
pub(super) fn comment_on(files: &Files, meaning: Meaning) -> Vec<String> {
    let Meaning::Declared(kind, name) = meaning else { return Vec::new() };
    let text = &files.sources[name.file as usize].text;
    let line_start = |at: usize| text[..at].rfind(['\n', '\r']).map_or(0, |line_break| line_break + 1);
    let is_blank = |part: &str| part.trim_start_matches('\u{feff}').trim().is_empty();
    let mut start = line_start(name.start as usize);
    // The comments of a line belong to the first name that it declares.
    let lead = text[start..name.start as usize].trim_start_matches('\u{feff}');
    let keywords = usize::from(!matches!(kind, SymbolKind::Field | SymbolKind::Parameter));
    if lead.split_whitespace().count() != keywords || lead.contains(['(', '{', ',']) {
        return Vec::new();
    }
    let comments = &files.trees[name.file as usize].comments;
    let (above, below) = comments.split_at(comments.partition_point(|comment| comment.start < start));
    let mut found = Vec::from_iter(below.first().filter(|comment| line_start(comment.start) == start));
    for comment in above.iter().rev() {
        let own_line = line_start(comment.start);
        if !matches!(&text[comment.end..start], "\n" | "\r\n" | "\r") || !is_blank(&text[own_line..comment.start]) {
            break;
        }
        found.push(comment);
        start = own_line;
    }
    found.iter().rev().map(|comment| text[comment.start..comment.end].trim_end().to_owned()).collect()
}
