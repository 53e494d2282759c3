//! What is being typed at the cursor, read from the text alone, since a half-written line does not parse.

use std::ops::Range;

use super::complete::declares;

/// This name stands for the word at the cursor in the mended text.
pub(super) const PLACEHOLDER: &str = "_";

pub(super) struct Typing<'t> {
    text: &'t str,
    /// The word that the cursor is in or after. It may be empty.
    pub word: Range<usize>,
    /// The brackets that are still open, outermost first.
    open: Vec<Bracket>,
    /// The code before the word, since the last `{`, `}` or line break that is in no bracket; without its comments.
    statement: String,
    /// If the cursor is in quotes, the text in them starts here.
    quoted_from: Option<usize>,
}

/// A `(` or a `[`. Its places are offsets into the statement.
struct Bracket {
    at: usize,
    /// The item that is being typed starts here, after so many others.
    item: usize,
    items_before: usize,
}

/// A call that is still open.
pub(super) struct OpenCall<'s> {
    pub name: &'s str,
    /// Whether it follows a dot.
    pub is_method: bool,
    /// These two are of the argument that is being typed.
    pub position: usize,
    pub label: Option<&'s str>,
}

/// What the word is the value of, or an item of the value of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot<'s> {
    /// `from = `
    Attribute(&'s str),
    /// `ipv4(dscp = `
    Label(&'s str),
    /// `class(`
    FirstArgumentOf(&'s str),
    /// `send `
    AfterKeyword(&'s str),
}

/// The start of a path in an `import`, an `include` or a replay's `file`.
pub struct TypedPath<'t> {
    pub typed: &'t str,
    pub is_quoted: bool,
    pub is_capture: bool,
}

pub fn typed_path(text: &str, offset: usize) -> Option<TypedPath<'_>> {
    let typing = Typing::at(text, offset)?;
    let (lead, start) = match typing.quoted_from {
        Some(start) => (typing.statement.rsplit_once('"')?.0, start),
        None => (typing.statement.as_str(), typing.word.start),
    };
    let is_capture = last_label(lead) == Some("file") && typing.open.is_empty() && typing.quoted_from.is_some();
    let is_spec = matches!(lead.trim(), "import" | "include");
    (is_spec || is_capture).then(|| TypedPath {
        typed: &text[start..offset],
        is_quoted: typing.is_quoted(),
        is_capture,
    })
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(is_word_char).len()..]
}

fn first_word(text: &str) -> &str {
    &text[..text.len() - text.trim_start_matches(is_word_char).len()]
}

/// `name` if the last item of this list is `name =` and no more.
fn last_label(text: &str) -> Option<&str> {
    let item = text.rsplit(',').next()?.trim();
    item.strip_suffix('=').map(str::trim_end).filter(|name| !name.is_empty() && last_word(name) == *name)
}

/// `name` if the text starts with `name =`.
fn first_label(text: &str) -> Option<&str> {
    let name = first_word(text.trim_start());
    let rest = text.trim_start()[name.len()..].trim_start();
    (!name.is_empty() && rest.starts_with('=') && !rest.starts_with("==")).then_some(name)
}

impl<'t> Typing<'t> {
    /// `None` in a comment.
    pub fn at(text: &'t str, offset: usize) -> Option<Self> {
        let (before, after) = text.split_at_checked(offset)?;
        let word = offset - last_word(before).len()..offset + first_word(after).len();
        let mut typing = Self { text, word, open: Vec::new(), statement: String::new(), quoted_from: None };
        let mut in_comment = false;
        for (at, c) in text[..typing.word.start].char_indices() {
            match c {
                '\n' | '\r' => {
                    in_comment = false;
                    typing.end_line(&text[at + 1..]);
                }
                _ if in_comment => {}
                '"' if typing.is_quoted() => typing.quoted_from = None,
                _ if typing.is_quoted() => {}
                '\u{feff}' => {}
                '#' => in_comment = true,
                '{' | '}' => {
                    typing.open.clear();
                    typing.statement.clear();
                }
                _ => typing.add(c, at),
            }
        }
        (!in_comment).then_some(typing)
    }

    fn end_line(&mut self, rest: &str) {
        self.quoted_from = None;
        // A bracket that an earlier declaration left open ends with that declaration.
        if ["let ", "param ", "expect "].iter().any(|keyword| rest.starts_with(keyword)) {
            self.open.clear();
        }
        if self.open.is_empty() {
            self.statement.clear();
        } else {
            self.statement.push(' ');
        }
    }

    fn add(&mut self, c: char, offset: usize) {
        self.statement.push(c);
        let end = self.statement.len();
        match (c, self.open.last_mut()) {
            ('"', _) => self.quoted_from = Some(offset + 1),
            ('(' | '[', _) => self.open.push(Bracket { at: end - 1, item: end, items_before: 0 }),
            (')' | ']', _) => drop(self.open.pop()),
            (',', Some(bracket)) => {
                bracket.item = end;
                bracket.items_before += 1;
            }
            _ => {}
        }
    }

    pub fn is_quoted(&self) -> bool {
        self.quoted_from.is_some()
    }

    pub fn is_number(&self) -> bool {
        self.text[self.word.clone()].starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn starts_statement(&self) -> bool {
        self.statement.trim().is_empty()
    }

    pub fn starts_attribute(&self) -> bool {
        self.starts_statement() || self.open.is_empty() && self.statement.trim_end().ends_with(',')
    }

    pub fn follows_dot(&self) -> bool {
        let before = self.statement.trim_end();
        before.ends_with('.') && !before.ends_with("..")
    }

    /// Whether the word is the name in `stream name` or the like, which is the user's to choose.
    pub fn is_new_name(&self, keywords: &[&str]) -> bool {
        keywords.contains(&self.statement.trim())
    }

    pub fn is_in_tags(&self) -> bool {
        let rest = self.statement.trim_start().strip_prefix("tag ");
        rest.is_some_and(|rest| rest.chars().all(|c| is_word_char(c) || c == ',' || c.is_whitespace()))
    }

    pub fn starts_procedure(&self) -> bool {
        let before = self.statement.trim();
        self.open.is_empty() && before.split_whitespace().next() == Some("measure") && before.ends_with('=')
    }

    fn is_paren(&self, bracket: &Bracket) -> bool {
        self.statement[bracket.at..].starts_with('(')
    }

    /// The word before a bracket, which is empty for a plain group.
    fn callee(&self, bracket: &Bracket) -> &str {
        last_word(self.statement[..bracket.at].trim_end())
    }

    /// The function, if the word starts one of its arguments.
    pub fn starts_argument_of(&self) -> Option<&str> {
        let bracket = self.open.last().filter(|bracket| self.statement[bracket.item..].trim().is_empty())?;
        self.is_paren(bracket).then(|| self.callee(bracket))
    }

    pub fn call(&self) -> Option<OpenCall<'_>> {
        let bracket = self.open.iter().rev().find(|it| self.is_paren(it) && !self.callee(it).is_empty())?;
        let name = self.callee(bracket);
        let before_name = self.statement[..bracket.at].trim_end().strip_suffix(name)?;
        Some(OpenCall {
            name,
            is_method: before_name.ends_with('.') && !before_name.ends_with(".."),
            position: bracket.items_before,
            label: first_label(&self.statement[bracket.item..]),
        })
    }

    /// `None` if the word is deeper in an expression, where a value of any kind may be wanted.
    pub fn slot(&self) -> Option<Slot<'_>> {
        let mut end = self.statement.len();
        for bracket in self.open.iter().rev() {
            let item = &self.statement[bracket.item..end];
            if !item.trim().is_empty() {
                return last_label(item).map(Slot::Label);
            }
            let before = &self.statement[..bracket.at];
            end = match self.callee(bracket) {
                // An index touches what it indexes, and a list does not.
                _ if !self.is_paren(bracket) && before.ends_with(|c| is_word_char(c) || c == ']' || c == ')') => {
                    return None;
                }
                _ if !self.is_paren(bracket) => bracket.at,
                _ if bracket.items_before > 0 => return None,
                choice @ ("any" | "cycle") => before.trim_end().len() - choice.len(),
                function => return Some(Slot::FirstArgumentOf(function)),
            };
        }
        let lead = self.statement[..end].trim();
        match first_word(lead) {
            "send" if lead == "send" || lead.ends_with(',') => Some(Slot::AfterKeyword("send")),
            _ if matches!(lead, "allow" | "link") => Some(Slot::AfterKeyword(lead)),
            keyword if last_word(lead) == "like" => Some(Slot::AfterKeyword(keyword)),
            _ => last_label(lead).map(Slot::Attribute),
        }
    }

    /// The text with a name for the word, and if it helps, with the rest of the line cut and its brackets closed.
    /// Offsets up to the word stay as they were.
    pub fn mended(&self) -> String {
        let (before, after) = (&self.text[..self.word.start], &self.text[self.word.end..]);
        let closers: String = self.open.iter().rev().map(|it| if self.is_paren(it) { ')' } else { ']' }).collect();
        let next_line = &after[after.find(['\n', '\r', '}']).unwrap_or(after.len())..];
        // Only the declaration around the word is parsed to choose between the two, since the spec may be long.
        let starts_declaration = |rest: &str| declares(first_word(rest));
        let mut lines_above = before.rmatch_indices('\n').map(|(at, _)| at + 1);
        let start = lines_above.find(|&at| starts_declaration(&before[at..])).unwrap_or(0);
        let mut lines_below = next_line.match_indices('\n').map(|(at, _)| &next_line[at + 1..]);
        let beyond = lines_below.find(|rest| starts_declaration(rest)).map_or(0, str::len);
        let attempts = [format!("{before}{PLACEHOLDER}{after}"), format!("{before}{PLACEHOLDER}{closers}{next_line}")];
        let errors = |text: &String| trafspec_grammar::parse(&text[start..text.len() - beyond]).1.len();
        attempts.into_iter().min_by_key(errors).unwrap_or_default()
    }
}
