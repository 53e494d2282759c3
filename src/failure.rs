//! How a command ends.

use std::io;
use std::path::Path;

use trafspec_compiler::Diagnostic;
use trafspec_ir::source::{Problem, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Wrong = 2,
    Invalid = 3,
}

/// Ends a command early.
pub struct Failure {
    pub exit: Exit,
    pub diagnostics: Vec<Diagnostic>,
}

pub type Result<T = Exit> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::from_problems(&[], &[Problem::error(message).help(help)])
    }

    pub fn from_problems(sources: &[Source], problems: &[Problem]) -> Self {
        Diagnostic::from_problems(sources, problems).into()
    }

    pub fn cannot_write(path: &Path, cause: &io::Error) -> Self {
        let help = match cause.kind() {
            // A reader that has seen enough, such as `head`, is no mistake.
            io::ErrorKind::BrokenPipe => return Self { exit: Exit::Done, diagnostics: Vec::new() },
            io::ErrorKind::NotFound => "make its folder first",
            io::ErrorKind::IsADirectory => "name a file, not a folder",
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                "make room, or write somewhere else"
            }
            _ => "choose a place that you can write to",
        };
        let path = if path == Path::new("-") { Path::new("standard output") } else { path };
        Self::new(format!("cannot write {}: {cause}", path.display()), help)
    }

    /// Blames the tester or the lab, rather than what the user wrote.
    pub fn invalid(self) -> Self {
        Self { exit: Exit::Invalid, ..self }
    }
}

impl From<Vec<Diagnostic>> for Failure {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self { exit: Exit::Wrong, diagnostics }
    }
}

/// Lets a command carry on when only its reader has gone.
pub fn unless_pipe_closed(written: Result<()>) -> Result<()> {
    written.or_else(|failure| if failure.exit == Exit::Done { Ok(()) } else { Err(failure) })
}
