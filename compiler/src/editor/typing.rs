//! What is being typed at the cursor, read from the text alone, since a half-written line does not parse.

use std::ops::Range;

pub(super) struct Typing<'t> {
    text: &'t str,
    /// The word that the cursor is in or after. It may be empty.
    pub word: Range<usize>,
    /// Where each `(` and `[` that is still open stands.
    open: Vec<usize>,
    /// The code before the word, since the last `{`, `}` or line break that is in no bracket; without its comments.
    statement: String,
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(is_word_char).len()..]
}

impl<'t> Typing<'t> {
    /// `None` in a comment, in quotes and in a number.
    pub fn at(text: &'t str, offset: usize) -> Option<Self> {
        let (before, after) = text.split_at_checked(offset)?;
        let word = offset - last_word(before).len()..text.len() - after.trim_start_matches(is_word_char).len();
        let (mut open, mut statement, mut within) = (Vec::new(), String::new(), None);
        for (at, c) in text[..word.start].char_indices() {
            match (within, c) {
                (_, '\n' | '\r') => {
                    within = None;
                    // A bracket that an earlier declaration left open ends with that declaration.
                    if ["let ", "param ", "expect "].iter().any(|keyword| text[at + 1..].starts_with(keyword)) {
                        open.clear();
                    }
                    if open.is_empty() {
                        statement.clear();
                    }
                }
                (Some('"'), '"') => within = None,
                (Some(_), _) | (None, '\u{feff}') => {}
                (None, '#') => within = Some(c),
                (None, '{' | '}') => (open, statement) = Default::default(),
                (None, _) => {
                    statement.push(c);
                    match c {
                        '"' => within = Some(c),
                        '(' | '[' => open.push(at),
                        ')' | ']' => drop(open.pop()),
                        _ => {}
                    }
                }
            }
        }
        let is_number = text[word.clone()].starts_with(|c: char| c.is_ascii_digit());
        (within.is_none() && !is_number).then_some(Self { text, word, open, statement })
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

    pub fn starts_procedure(&self) -> bool {
        let before = self.statement.trim();
        self.open.is_empty() && before.split_whitespace().next() == Some("measure") && before.ends_with('=')
    }

    /// The function, if the word starts one of its arguments.
    pub fn starts_argument_of(&self) -> Option<&'t str> {
        let &bracket = self.open.last().filter(|_| self.statement.trim_end().ends_with(['(', ',']))?;
        self.text[bracket..].starts_with('(').then(|| last_word(self.text[..bracket].trim_end()))
    }

    /// The text with a name for the word, and if it helps, with the rest of the line cut and its brackets closed.
    /// Offsets up to the word stay as they were.
    pub fn mended(&self) -> String {
        let (before, after) = (&self.text[..self.word.start], &self.text[self.word.end..]);
        let closers: String =
            self.open.iter().rev().map(|&at| if self.text[at..].starts_with('(') { ')' } else { ']' }).collect();
        let next_line = &after[after.find(['\n', '\r', '}']).unwrap_or(after.len())..];
        let attempts = [format!("{before}_{after}"), format!("{before}_{closers}{next_line}")];
        attempts.into_iter().min_by_key(|text| trafspec_grammar::parse(text).1.len()).unwrap_or_default()
    }
}
