//! How errors travel. Each is reported once; whatever depends on the failed part then fails in silence.

use std::collections::HashSet;

use trafspec_ir::source::{Problem, Severity, Span};
pub(crate) use trafspec_names::{nearest, suggest};

/// Errors past this number, and warnings past it, are left out.
const MAX_SHOWN: usize = 50;

#[derive(Clone, Debug)]
pub(crate) enum Failure {
    New(Box<Problem>),
    Reported,
}

pub(crate) type Outcome<T> = Result<T, Failure>;

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::New(Box::new(problem))
    }
}

impl<T> Fail<T> for Problem {
    fn fail(self) -> Outcome<T> {
        Err(self.into())
    }
}

pub(crate) trait Fail<T> {
    fn fail(self) -> Outcome<T>;
}

pub(crate) fn error(span: Span, message: impl Into<String>) -> Problem {
    Problem::error(message).at(span, "")
}

pub(crate) fn warning(span: Span, message: impl Into<String>) -> Problem {
    Problem::warning(message).at(span, "")
}

#[derive(Default)]
pub(crate) struct Report {
    problems: Vec<Problem>,
    /// A place is reported once, however many members of a family pass through it.
    places: HashSet<(Span, Severity)>,
    errors: usize,
    warnings: usize,
}

impl Report {
    pub(crate) fn add(&mut self, problem: Problem) {
        if problem.labels.first().is_some_and(|(span, _)| !self.places.insert((*span, problem.severity))) {
            return;
        }
        let count = if problem.is_error() { &mut self.errors } else { &mut self.warnings };
        *count += 1;
        if *count <= MAX_SHOWN {
            self.problems.push(problem);
        }
    }

    /// Reports a new failure, so that work on other parts can go on.
    pub(crate) fn recover<T>(&mut self, outcome: Outcome<T>) -> Outcome<T> {
        outcome.map_err(|failure| {
            if let Failure::New(problem) = failure {
                self.add(*problem);
            }
            Failure::Reported
        })
    }

    /// Whether an error here would be left out, so that no time need go into its wording.
    pub(crate) fn would_skip(&self, span: Span) -> bool {
        self.is_full() || self.places.contains(&(span, Severity::Error))
    }

    /// The number of problems so far, for [`Self::label_errors_since`].
    pub(crate) fn mark(&self) -> usize {
        self.problems.len()
    }

    /// Adds a label to each error that was reported after the mark. Returns whether there is any.
    pub(crate) fn label_errors_since(&mut self, mark: usize, span: Span, label: &str) -> bool {
        let errors = self.problems[mark..].iter_mut().filter(|problem| problem.is_error());
        errors.map(|problem| problem.labels.push((span, label.to_owned()))).count() > 0
    }

    pub(crate) fn is_full(&self) -> bool {
        self.errors >= MAX_SHOWN
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub(crate) fn into_problems(mut self) -> Vec<Problem> {
        self.problems.sort_by_key(|problem| problem.labels.first().map(|(span, _)| *span));
        if self.is_full() {
            self.problems.push(Problem::warning(format!("stopped after {MAX_SHOWN} errors")));
        }
        self.problems
    }
}
