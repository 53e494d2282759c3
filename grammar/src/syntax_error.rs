//! A mistake in the text of a spec.

use crate::MAX_NESTING;
use crate::tree::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

impl SyntaxError {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn too_deep(span: Span) -> Self {
        Self::new(span, format!("nesting is limited to {MAX_NESTING} levels"))
            .help("give the inner parts names with `let`")
    }
}
