//! Places in a spec, and what can be wrong at them.

use std::borrow::Cow;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// A file of a spec. The IR keeps its text, so that a failed criterion can show its line.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// The byte at which each line starts. A report asks for a line for each criterion, so the text is searched once.
    #[serde(skip)]
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), line_starts: OnceLock::new() }
    }

    fn line_starts(&self) -> &[usize] {
        let after_breaks = self.text.match_indices('\n').map(|(at, _)| at + 1);
        self.line_starts.get_or_init(|| std::iter::once(0).chain(after_breaks).collect())
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.text == other.text
    }
}

/// A user's text as it may be shown on a terminal, where a control character could rewrite or hide what is there.
///
/// Tabs and line endings stay. Every other control character, and each mark that reorders text, becomes an escape such
/// as `\u001b`, which means the same character inside a JSON string.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_hidden = |&(at, letter): &(usize, char)| match letter {
        '\t' | '\n' => false,
        '\r' => !text[at..].starts_with("\r\n"),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => letter.is_control(),
    };
    let mut shown = String::new();
    let mut copied = 0;
    for (at, letter) in text.char_indices().filter(is_hidden) {
        shown += &text[copied..at];
        shown += &format!("\\u{:04x}", u32::from(letter));
        copied = at + letter.len_utf8();
    }
    if copied == 0 { text.into() } else { (shown + &text[copied..]).into() }
}

/// A place in a spec: an index into the program's `sources`, the first byte, and the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl From<[u32; 3]> for Span {
    fn from([file, start, end]: [u32; 3]) -> Self {
        Self { file, start, end }
    }
}

/// JSON has only the three numbers. The type's name lets `diff` tell a place from a value.
impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct("Span", &[self.file, self.start, self.end])
    }
}

/// The line on which a span starts.
#[derive(Clone, Copy, Debug)]
pub struct SourceLine<'a> {
    pub file: &'a str,
    /// From 1.
    pub number: usize,
    pub text: &'a str,
}

impl Span {
    /// `None` if the span lies outside the sources, as it may in an edited IR file.
    pub fn line(self, sources: &[Source]) -> Option<SourceLine<'_>> {
        let source = sources.get(self.file as usize)?;
        let start = self.start as usize;
        if !source.text.is_char_boundary(start) {
            return None;
        }
        let starts = source.line_starts();
        let number = starts.partition_point(|&line_start| line_start <= start);
        let line = &source.text[starts[number - 1]..starts.get(number).copied().unwrap_or(source.text.len())];
        let text = line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line);
        (!line.is_empty()).then_some(SourceLine { file: &source.name, number, text })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    Error,
    Warning,
}

/// Something that physics, a limit, a back end or a target will not allow.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    /// The first is the place of the problem; the rest contribute to it.
    pub labels: Vec<(Span, String)>,
    /// The next step.
    pub help: Option<String>,
}

impl Problem {
    pub fn error(message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), labels: Vec::new(), help: None }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    #[must_use]
    pub fn at(mut self, span: Span, label: impl Into<String>) -> Self {
        self.labels.push((span, label.into()));
        self
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
