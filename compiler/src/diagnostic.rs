//! Problems, joined with their source text so that miette can show them.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use miette::{LabeledSpan, NamedSource, Severity, SourceCode};
use trafspec_ir::source::{Problem, Source, Span, printable};

/// A longer line would fill the screen, so only its number is given.
const LONGEST_LINE_SHOWN: usize = 1000;
/// Nobody reads more errors or warnings than this, and each costs a pass over its file to show.
const MOST_SHOWN: usize = 100;

/// An error or a warning. It carries the text that it points at. All of its text is safe to show on a terminal.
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
        let mut diagnostics = Vec::new();
        let mut errors = 0;
        let mut warnings = 0;
        for problem in problems {
            let count = if problem.is_error() { &mut errors } else { &mut warnings };
            *count += 1;
            if *count <= MOST_SHOWN {
                diagnostics.push(Self::new(sources, problem, &mut texts));
            }
        }
        for (count, plural) in [(errors, "errors"), (warnings, "warnings")] {
            if count > MOST_SHOWN {
                let message = format!("only the first {MOST_SHOWN} of {count} {plural} are shown");
                diagnostics.push(Self::plain(Severity::Advice, &message));
            }
        }
        diagnostics
    }

    fn plain(severity: Severity, message: &str) -> Self {
        Self {
            severity,
            message: printable(message).into_owned(),
            help: None,
            text: None,
            labels: vec![],
            elsewhere: vec![],
        }
    }

    fn new(sources: &[Source], problem: &Problem, texts: &mut SharedTexts) -> Self {
        let severity = if problem.is_error() { Severity::Error } else { Severity::Warning };
        let help = problem.help.as_deref().map(|help| printable(help).into_owned());
        let mut diagnostic = Self { help, ..Self::plain(severity, &problem.message) };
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
        let name = printable(&source.name);
        let line = span.line(sources);
        if end == 0 || line.is_some_and(|line| line.text.len() > LONGEST_LINE_SHOWN) {
            if self.labels.is_empty() {
                let number = line.filter(|_| end > 0).map(|line| format!(":{}", line.number)).unwrap_or_default();
                self.message = format!("{name}{number}: {}", self.message);
            }
            return;
        }
        let text = texts
            .entry(span.file)
            .or_insert_with(|| NamedSource::new(name, printable(&source.text).into_owned()).into());
        self.text = Some(text.clone());
        let label = (!label.is_empty()).then(|| printable(label).into_owned());
        let mut place = start..end;
        if text.inner().len() != source.text.len() {
            // An escape is longer than the character that it stands for. A CR at the edge is half of a line ending.
            let moved = |at: usize| {
                let before = source.text[..at].strip_suffix('\r').unwrap_or(&source.text[..at]);
                printable(before).len() + at - before.len()
            };
            place = moved(start)..moved(end);
        }
        self.labels.push(if self.labels.is_empty() {
            LabeledSpan::new_primary_with_span(label, place)
        } else {
            LabeledSpan::new_with_span(label, place)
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
