//! Results as text while tests end, and as files after the last.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use trafspec_runtime::judge::{TestOutcome, Verdict};
use trafspec_runtime::report::{Report, RunReport};

use crate::failure::{Exit, Result, unless_pipe_closed};
use crate::{output, terminal};

#[derive(clap::Args)]
pub struct ReportFiles {
    /// Write the results as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the results as JUnit XML; `-` is standard output
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the results as one HTML page with graphs; `-` is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub struct Reporting<'a> {
    files: &'a ReportFiles,
    report: RunReport<'a>,
    text_is_displaced: bool,
    colour: bool,
    has_shown_a_test: bool,
    /// The verdict and the files matter even when the text can no longer be written.
    printed: Result<()>,
}

impl ReportFiles {
    pub fn paths(&self) -> Vec<&Path> {
        self.json.iter().chain(&self.junit).chain(&self.html).map(PathBuf::as_path).collect()
    }

    /// Tries each file, whatever became of the others.
    fn write(&self, report: &RunReport) -> Result<()> {
        let json = self.json.iter().map(|path| output::write(path, |out| writeln!(out, "{:#}", report.to_json())));
        let junit =
            self.junit.iter().map(|path| output::write(path, |out| out.write_all(report.to_junit()?.as_bytes())));
        let html = self.html.iter().map(|path| output::write(path, |out| out.write_all(report.to_html()?.as_bytes())));
        let written: Vec<_> = json.chain(junit).chain(html).collect();
        written.into_iter().try_for_each(unless_pipe_closed)
    }

    /// `several` is as for [`RunReport::new`].
    pub fn begin(&self, several: Option<String>) -> Reporting<'_> {
        let report = RunReport::new(several);
        let text_is_displaced = self.paths().into_iter().any(output::is_stdout);
        let colour =
            if text_is_displaced { terminal::has_colour(&io::stderr()) } else { terminal::has_colour(&io::stdout()) };
        Reporting { files: self, report, text_is_displaced, colour, has_shown_a_test: false, printed: Ok(()) }
    }
}

impl<'a> Reporting<'a> {
    pub fn begin_spec(&mut self, report: Report<'a>) {
        self.report.begin_spec(report);
    }

    /// Times one test, and shows its outcome.
    pub fn add(&mut self, test: impl FnOnce() -> TestOutcome) {
        let started = Instant::now();
        let outcome = test();
        self.record(outcome, started.elapsed());
    }

    pub fn record(&mut self, outcome: TestOutcome, took: Duration) {
        self.report.add(outcome, took);
        self.has_shown_a_test = true;
        self.show(self.report.latest_text(self.colour));
    }

    /// Adds a test that could not start, for a reason that the caller has shown.
    pub fn record_silently(&mut self, outcome: TestOutcome) {
        self.report.add(outcome, Duration::ZERO);
    }

    pub fn finish(mut self) -> Result {
        if self.has_shown_a_test {
            self.show(self.report.closing_text(self.colour));
        }
        self.files.write(&self.report)?;
        unless_pipe_closed(self.printed)?;
        Ok(match self.report.verdict() {
            Verdict::Pass | Verdict::Measured => Exit::Done,
            Verdict::Fail => Exit::Failed,
            Verdict::Invalid => Exit::Invalid,
        })
    }

    fn show(&mut self, text: String) {
        if self.text_is_displaced {
            terminal::note_raw(&text);
        } else if self.printed.is_ok() {
            self.printed = terminal::print_raw(&text);
        }
    }
}
