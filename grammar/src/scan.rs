//! One pass ahead of the parser: it enforces the limits that keep parsing cheap, and finds the comments.

use crate::tree::Span;
use crate::{MAX_ITEMS, MAX_NESTING, MAX_SOURCE_BYTES, SyntaxError};

#[derive(PartialEq)]
enum Open {
    Bracket,
    /// An `if` that has not reached its `else`.
    Condition,
}

/// What has been seen since a bracket opened, or outside brackets since the line began.
#[derive(Default)]
struct Run {
    commas: usize,
    operators: usize,
}

impl Run {
    fn count(&mut self, token: &str, span: Span) -> Result<(), SyntaxError> {
        let (message, help) = match token {
            "," => {
                *self = Self { commas: self.commas + 1, operators: 0 };
                return Ok(());
            }
            "+" | "-" | "*" | "/" if self.operators == MAX_ITEMS => {
                ("an expression is limited to 65,536 operators in a row", "give its parts names with `let`")
            }
            "+" | "-" | "*" | "/" => {
                self.operators += 1;
                return Ok(());
            }
            _ if self.commas < MAX_ITEMS || matches!(token, ")" | "]") => return Ok(()),
            _ => (
                "this list has more than 65,536 members, which is the limit",
                "to vary a field over many values, use `inc(start, count = …)`",
            ),
        };
        Err(SyntaxError::new(span, message).help(help))
    }
}

pub(crate) fn scan(text: &str) -> Result<Vec<Span>, SyntaxError> {
    if text.len() > MAX_SOURCE_BYTES {
        let message = format!("this file has {} bytes, and the limit is 4MiB", text.len());
        return Err(SyntaxError::new(Span::default(), message).help("use families, or split it with `import`"));
    }
    if text.contains('\0') {
        return Err(SyntaxError::new(
            Span::default(),
            "this file holds zero bytes, so it is UTF-16 or not text at all",
        )
        .help("save the spec as UTF-8"));
    }
    let mut comments = Vec::new();
    let mut open = Vec::new();
    let (mut run, mut outer_runs) = (Run::default(), Vec::new());
    let mut braces = 0_usize;
    let (mut start, mut previous, mut new_line) = (0, "", false);
    while start < text.len() {
        let token = token_at(&text[start..]);
        let span = Span { start, end: start + token.len() };
        start = span.end;
        if token.starts_with('#') {
            comments.push(span);
            continue;
        }
        if token.trim().is_empty() || token == "\u{feff}" {
            new_line |= token == "\n" || token == "\r";
            continue;
        }
        // The `if` of a family has no `else`: it ends with its line.
        if std::mem::take(&mut new_line) && token != "/" && !open.contains(&Open::Bracket) {
            open.clear();
            run = Run::default();
        }
        run.count(token, span)?;
        match token {
            "(" | "[" => {
                open.push(Open::Bracket);
                outer_runs.push(std::mem::take(&mut run));
            }
            ")" | "]" => {
                while open.pop() == Some(Open::Condition) {}
                run = outer_runs.pop().unwrap_or_default();
            }
            // It also ends at a comma, as in `expect a for i in l if c, expect b`.
            "," if !open.contains(&Open::Bracket) => open.clear(),
            "if" => open.push(Open::Condition),
            "else" if previous != "." && open.last() == Some(&Open::Condition) => drop(open.pop()),
            "{" | "}" => {
                braces = if token == "{" { braces + 1 } else { braces.saturating_sub(1) };
                open.clear();
                (run, outer_runs) = Default::default();
            }
            _ => {}
        }
        if open.len().max(braces) > MAX_NESTING {
            return Err(SyntaxError::too_deep(span));
        }
        previous = token;
    }
    Ok(comments)
}

/// An expression's text without its comments and line breaks.
pub fn on_one_line(expression: &str) -> String {
    let mut line = String::new();
    let mut rest = expression;
    while !rest.is_empty() {
        let token = token_at(rest);
        rest = &rest[token.len()..];
        if !token.starts_with('#') && !token.trim().is_empty() {
            line += token;
        } else if !line.ends_with(' ') {
            line.push(' ');
        }
    }
    line
}

pub(crate) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The comment, quoted text, word or single character that `rest` starts with.
pub fn token_at(rest: &str) -> &str {
    let Some(first) = rest.chars().next() else { return "" };
    let length = match first {
        '#' => rest.find(['\n', '\r']).unwrap_or(rest.len()),
        '"' => rest[1..].find(['"', '\n', '\r']).filter(|at| rest[1 + at..].starts_with('"')).map_or(1, |at| at + 2),
        _ if is_word_char(first) => rest.find(|c| !is_word_char(c)).unwrap_or(rest.len()),
        _ => first.len_utf8(),
    };
    &rest[..length]
}
