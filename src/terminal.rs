//! Standard output and standard error. Nothing here panics when one of them is closed.

use std::fmt::Display;
use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use miette::{GraphicalReportHandler, GraphicalTheme};
use trafspec_compiler::Diagnostic;

use crate::failure::{Exit, Failure, Result};

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !declined && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Writes results.
pub fn print(text: impl Display) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = write!(out, "{text}").and_then(|()| out.flush());
    written.map_err(|cause| {
        let cause = if has_hung_up(&cause) { io::ErrorKind::BrokenPipe.into() } else { cause };
        Failure::cannot_write(Path::new("standard output"), &cause)
    })
}

/// Whether standard output was a terminal that has since closed. Like a closed pipe, that is no failure of the command.
fn has_hung_up(cause: &io::Error) -> bool {
    let is_device = || fs::metadata("/dev/stdout").is_ok_and(|found| found.file_type().is_char_device());
    cause.raw_os_error() == Some(libc::EIO) && is_device()
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

pub fn diagnose(diagnostics: &[Diagnostic]) {
    let mut theme = if has_colour(&io::stderr()) { GraphicalTheme::unicode() } else { GraphicalTheme::none() };
    // Words can be searched for in a log; miette's symbols cannot.
    theme.characters.error = "error:".to_owned();
    theme.characters.warning = "warning:".to_owned();
    theme.characters.advice = "note:".to_owned();
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    for diagnostic in diagnostics {
        let mut text = String::new();
        match handler.render_report(&mut text, diagnostic) {
            Ok(()) => note(format_args!("{}\n", text.trim_start())),
            Err(_) => note(format_args!("{diagnostic}\n")),
        }
    }
}

/// Shows why a command ended early, and gives its exit code.
pub fn report(failure: Failure) -> Exit {
    diagnose(&failure.diagnostics);
    failure.exit
}

/// A bar on standard error, which is drawn only if that is a terminal.
pub fn progress_bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style.progress_chars("=> ")).with_finish(indicatif::ProgressFinish::AndClear)
}
