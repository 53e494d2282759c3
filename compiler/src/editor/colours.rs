//! What each word of a spec is, for an editor to colour it.

use std::ops::Range;

use trafspec_grammar::token_at;

use super::complete::is_keyword;
use super::index::{Meaning, Occurrence, index};
use crate::Input;

#[derive(Clone, Copy)]
pub enum Colour {
    Comment,
    Text,
    Number,
    Keyword,
    Name(Occurrence),
}

/// These are in the order of the text. None overlaps another or leaves its line.
pub fn colours(input: &Input) -> Vec<(Range<usize>, Colour)> {
    let mut names = index(input).occurrences.into_iter().take_while(|name| name.span.file == 0).peekable();
    let mut colours = Vec::new();
    let mut at = 0;
    while at < input.text.len() {
        if let Some(name) = names.next_if(|name| name.span.start as usize <= at) {
            let colour = if name.meaning == Meaning::Literal { Colour::Number } else { Colour::Name(name) };
            let end = at.max(name.span.end as usize);
            if end > at {
                colours.push((at..end, colour));
            }
            at = end;
            continue;
        }
        // What is left is no part of the syntax tree, or belongs to a line that does not parse.
        let token = token_at(&input.text[at..]);
        let colour = match token.as_bytes()[0] {
            b'#' => Some(Colour::Comment),
            b'"' => Some(Colour::Text),
            b'0'..=b'9' => Some(Colour::Number),
            _ if is_keyword(token) => Some(Colour::Keyword),
            _ => None,
        };
        colours.extend(colour.map(|colour| (at..at + token.len(), colour)));
        at += token.len();
    }
    colours
}
