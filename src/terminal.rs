//! Standard output and standard error. Nothing here panics when one of them is closed.
//!
//! Text may come from a spec, a file name or a command's output, so its control characters are escaped on the way out.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use miette::{GraphicalReportHandler, GraphicalTheme};
use trafspec_compiler::Diagnostic;
use trafspec_ir::source::printable;

use crate::failure::{Exit, Failure, Result};

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !declined && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Writes results for a person to read.
pub fn print(text: impl Display) -> Result<()> {
    print_raw(&printable(&text.to_string()))
}

/// Writes the content of a file, which stays exact unless it goes to a terminal.
pub fn print_file(text: &str) -> Result<()> {
    if io::stdout().is_terminal() { print(text) } else { print_raw(text) }
}

/// Writes text that may hold our own colours. The caller has escaped every other part of it.
pub fn print_raw(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    let written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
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
    note_raw(&printable(&text.to_string()));
}

/// As [`print_raw`], for standard error.
pub fn note_raw(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn diagnose(diagnostics: &[Diagnostic]) {
    diagnostics.iter().for_each(|diagnostic| note_raw(&rendered(diagnostic)));
}

/// A diagnostic as it is shown on standard error.
pub fn rendered(diagnostic: &Diagnostic) -> String {
    let mut theme = if has_colour(&io::stderr()) { GraphicalTheme::unicode() } else { GraphicalTheme::none() };
    // Words can be searched for in a log; miette's symbols cannot.
    theme.characters.error = "error:".to_owned();
    theme.characters.warning = "warning:".to_owned();
    theme.characters.advice = "note:".to_owned();
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    let mut text = String::new();
    match handler.render_report(&mut text, diagnostic) {
        Ok(()) => format!("{}\n", text.trim_start()),
        Err(_) => format!("{diagnostic}\n"),
    }
}

/// Shows a mistake in the command line. Its text quotes the words, so it has no colours if they need escaping.
pub fn usage(mistake: &clap::Error, words: &[OsString]) {
    let mut words = words.iter().map(|word| word.to_string_lossy());
    if words.all(|word| printable(&word) == word) {
        let _ = mistake.print();
    } else {
        note(mistake.render());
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
