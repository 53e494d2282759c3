//! Results as text and as JSON while tests end, and as the other files after the last.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use trafspec_ir::program::{Program, Test};
use trafspec_runtime::judge::{Baseline, TestOutcome, Verdict};
use trafspec_runtime::report::Report;

use crate::failure::{Exit, Result, unless_pipe_closed};
use crate::input::StoredResults;
use crate::{input, output, terminal};

/// A run may spend this long on storing results that are cheap to lose, and a tenth of its time beyond that.
const STORING_ALLOWANCE: Duration = Duration::from_secs(2);

/// The flags of `run` and `verify`.
#[derive(clap::Args)]
pub struct ReportFiles {
    /// Write the results as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    others: ReportFlags,
}

/// The flags that `report` has too.
#[derive(clap::Args)]
pub struct ReportFlags {
    /// Write the results as JUnit XML; `-` is standard output
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the results as one HTML page with graphs; `-` is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the results as CSV, with a row for each figure; `-` is standard output
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Earlier results, for `baseline(result)` in criteria and to set each figure beside its change
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Head every report with this, such as `device=edge-1` or `operator=Ana`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    about: Vec<(String, String)>,
}

pub struct Reporting<'a> {
    flags: &'a ReportFlags,
    json: Option<&'a Path>,
    report: Report,
    baseline: Option<Report>,
    text_is_displaced: bool,
    colour: bool,
    has_shown_a_test: bool,
    started: Instant,
    spent_storing: Duration,
    has_failed_to_store: bool,
    /// The verdict and the files matter even when the text can no longer be written.
    printed: Result<()>,
}

fn key_and_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    let pair = input::name_and_value(text).ok().filter(|(key, _)| !key.is_empty());
    pair.ok_or("write it as KEY=VALUE, such as device=edge-1")
}

impl ReportFiles {
    pub fn paths(&self) -> Vec<&Path> {
        self.json.as_deref().into_iter().chain(self.others.paths()).collect()
    }

    pub fn baseline(&self) -> Option<&Path> {
        self.others.baseline()
    }

    pub fn read_baseline(&self) -> Result<Option<StoredResults>> {
        self.others.read_baseline()
    }

    pub fn json(&self) -> Option<&Path> {
        self.json.as_deref()
    }

    pub fn about(&self) -> &[(String, String)] {
        &self.others.about
    }

    /// Without `--json`, results that are resumed are stored where they were.
    pub fn begin<'a>(
        &'a self,
        report: Report,
        baseline: Option<StoredResults>,
        resumed: Option<&'a Path>,
    ) -> Reporting<'a> {
        self.others.begin(report, baseline, self.json.as_deref().or(resumed))
    }
}

impl ReportFlags {
    pub fn paths(&self) -> Vec<&Path> {
        self.junit.iter().chain(&self.html).chain(&self.csv).map(PathBuf::as_path).collect()
    }

    pub fn baseline(&self) -> Option<&Path> {
        self.baseline.as_deref()
    }

    pub fn read_baseline(&self) -> Result<Option<StoredResults>> {
        self.baseline().map(input::read_results).transpose()
    }

    /// Shows the heading.
    pub fn begin<'a>(
        &'a self,
        mut report: Report,
        baseline: Option<StoredResults>,
        json: Option<&'a Path>,
    ) -> Reporting<'a> {
        if json.is_none() {
            report.leave_out_json();
        }
        self.about.iter().for_each(|(key, value)| report.set_about(key, value));
        let text_is_displaced = self.paths().into_iter().chain(json).any(output::is_stdout);
        let colour =
            if text_is_displaced { terminal::has_colour(&io::stderr()) } else { terminal::has_colour(&io::stdout()) };
        let mut reporting = Reporting {
            flags: self,
            json,
            report,
            baseline: baseline.map(|stored| stored.report),
            text_is_displaced,
            colour,
            has_shown_a_test: false,
            started: Instant::now(),
            spent_storing: Duration::ZERO,
            has_failed_to_store: false,
            printed: Ok(()),
        };
        reporting.show(reporting.report.opening_text());
        reporting
    }
}

impl Reporting<'_> {
    pub fn report(&self) -> &Report {
        &self.report
    }

    pub fn baseline_for(&self, program: &Program, test: &Test) -> Baseline {
        self.baseline.as_ref().map(|baseline| baseline.baseline_for(&self.report, program, test)).unwrap_or_default()
    }

    pub fn set_backend(&mut self, name: &str, simulated: bool) {
        self.report.set_backend(name, simulated);
    }

    /// Adds a test that has ended. It is stored first, so that a crash loses nothing that has been shown.
    pub fn add(&mut self, program: &Program, test: &Test, outcome: &TestOutcome, took: Duration) {
        let place = self.report.add(program, test, outcome, took);
        // Thousands of simulated or interrupted tests would take longer to store than to run again.
        let is_cheap_to_lose = self.report.is_simulated() || outcome.verdict() == Verdict::Invalid;
        if !is_cheap_to_lose || self.spent_storing < STORING_ALLOWANCE + self.started.elapsed() / 10 {
            self.store();
        }
        self.show_tests(self.report.text_of(place, self.colour));
    }

    /// Adds a test that could not start, for a reason that the caller has shown.
    pub fn add_silently(&mut self, program: &Program, test: &Test, outcome: &TestOutcome) {
        self.report.add(program, test, outcome, Duration::ZERO);
    }

    /// Shows the tests that were read from a file.
    pub fn show_stored(&mut self, take: fn(Verdict) -> bool) {
        self.show_tests(self.report.tests_text(take, self.colour));
    }

    /// Writes the results so far, so that they outlast a crash or a power cut.
    pub fn store(&mut self) {
        let Some(path) = self.json.filter(|path| !output::is_stream(path)) else { return };
        let began = Instant::now();
        let written = output::write_durably(path, |out| self.report.write_json(out));
        self.spent_storing += began.elapsed();
        // The tests go on, since the disk may have room again by their end.
        if written.is_err() && !std::mem::replace(&mut self.has_failed_to_store, true) {
            terminal::note(format_args!("warning: the results so far could not be stored in {}\n", path.display()));
        }
    }

    pub fn finish(mut self) -> Result {
        if let Some((baseline, path)) = self.baseline.as_ref().zip(self.flags.baseline()) {
            self.report.compare_with(baseline, &path.to_string_lossy());
        }
        if self.has_shown_a_test {
            self.show(self.report.closing_text(self.colour));
        }
        self.write_files()?;
        unless_pipe_closed(self.printed)?;
        Ok(match self.report.verdict() {
            Verdict::Pass | Verdict::Measured => Exit::Done,
            Verdict::Fail => Exit::Failed,
            Verdict::Invalid => Exit::Invalid,
        })
    }

    /// Tries each file, whatever became of the others.
    fn write_files(&self) -> Result<()> {
        let (flags, report) = (self.flags, &self.report);
        let json = self.json.iter().map(|path| output::write_durably(path, |out| report.write_json(out)));
        let junit =
            flags.junit.iter().map(|path| output::write(path, |out| out.write_all(report.to_junit()?.as_bytes())));
        let html = flags.html.iter().map(|path| output::write(path, |out| out.write_all(report.to_html()?.as_bytes())));
        let csv = flags.csv.iter().map(|path| output::write(path, |out| report.write_csv(out)));
        let written: Vec<_> = json.chain(junit).chain(html).chain(csv).collect();
        written.into_iter().try_for_each(unless_pipe_closed)
    }

    fn show_tests(&mut self, text: String) {
        self.has_shown_a_test = true;
        self.show(text);
    }

    fn show(&mut self, text: String) {
        if self.text_is_displaced {
            terminal::note_raw(&text);
        } else if self.printed.is_ok() {
            self.printed = terminal::print_raw(&text);
        }
    }
}
