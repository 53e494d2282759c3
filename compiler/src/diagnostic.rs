//! Problems, joined with their source text so that miette can show them.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use miette::{LabeledSpan, NamedSource, Severity, SourceCode};
use trafspec_ir::source::{Problem, Source, Span};

/// A longer line would fill the screen, so only its number is given.
const LONGEST_LINE_SHOWN: usize = 1000;

/// An error or a warning. It carries the text that it points at.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    severity: Severity,
    message: String,
    help: Option<String>,
    text: Option<Arc<NamedSource<String>>>,
    labels: Vec<LabeledSpan>,
    /// Labels in other files: miette shows one file for each diagnostic.
    elsewhere: Vec<Diagnostic>,
}

type SharedTexts = HashMap<u32, Arc<NamedSource<String>>>;

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn from_problems(sources: &[Source], problems: &[Problem]) -> Vec<Self> {
        let mut texts = SharedTexts::new();
        problems.iter().map(|problem| Self::new(sources, problem, &mut texts)).collect()
    }

    fn plain(severity: Severity, message: &str) -> Self {
        Self { severity, message: message.to_owned(), help: None, text: None, labels: vec![], elsewhere: vec![] }
    }

    fn new(sources: &[Source], problem: &Problem, texts: &mut SharedTexts) -> Self {
        let severity = if problem.is_error() { Severity::Error } else { Severity::Warning };
        let mut diagnostic = Self { help: problem.help.clone(), ..Self::plain(severity, &problem.message) };
        for (span, label) in &problem.labels {
            if span.file == problem.labels[0].0.file {
                diagnostic.point(sources, *span, label, texts);
            } else {
                let mut note = Self::plain(Severity::Advice, "see also");
                note.point(sources, *span, label, texts);
                diagnostic.elsewhere.push(note);
            }
        }
        diagnostic
    }

    fn point(&mut self, sources: &[Source], span: Span, label: &str, texts: &mut SharedTexts) {
        let (start, end) = (span.start as usize, span.end as usize);
        let Some(source) = sources.get(span.file as usize).filter(|source| source.text.get(start..end).is_some())
        else {
            return;
        };
        let line = span.line(sources);
        if end == 0 || line.is_some_and(|line| line.text.len() > LONGEST_LINE_SHOWN) {
            if self.labels.is_empty() {
                let number = line.filter(|_| end > 0).map(|line| format!(":{}", line.number)).unwrap_or_default();
                self.message = format!("{}{number}: {}", source.name, self.message);
            }
            return;
        }
        let text = texts.entry(span.file).or_insert_with(|| NamedSource::new(&source.name, source.text.clone()).into());
        self.text = Some(text.clone());
        let label = (!label.is_empty()).then(|| label.to_owned());
        self.labels.push(if self.labels.is_empty() {
            LabeledSpan::new_primary_with_span(label, start..end)
        } else {
            LabeledSpan::new_with_span(label, start..end)
        });
    }
}

impl miette::Diagnostic for Diagnostic {
    fn severity(&self) -> Option<Severity> {
        Some(self.severity)
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.help.as_ref()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.text.as_deref()?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.labels.iter().cloned()))
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn miette::Diagnostic> + '_>> {
        let notes = self.elsewhere.iter().map(|note| note as &dyn miette::Diagnostic);
        (!self.elsewhere.is_empty()).then(|| Box::new(notes) as Box<dyn Iterator<Item = _>>)
    }
}
