//! Places in a spec, and what can be wrong at them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file of a spec. The IR keeps its text, so that a failed criterion can show its line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// A place in a spec: an index into the program's `sources`, the first byte, and the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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

impl From<Span> for [u32; 3] {
    fn from(span: Span) -> Self {
        [span.file, span.start, span.end]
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
        let before = source.text.get(..self.start as usize)?;
        let text = source.text[before.rfind('\n').map_or(0, |at| at + 1)..].lines().next()?;
        Some(SourceLine { file: &source.name, number: before.matches('\n').count() + 1, text })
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
