//! `report`: makes the reports again from stored results.

use std::path::PathBuf;

use crate::failure::Result;
use crate::reports::ReportFlags;
use crate::{input, output};

#[derive(clap::Args)]
pub struct Report {
    /// What `run --json`, `verify --json` or an IxExplorer script wrote
    results: PathBuf,
    #[command(flatten)]
    reports: ReportFlags,
}

impl Report {
    pub fn execute(self) -> Result {
        let inputs = Vec::from_iter([&*self.results].into_iter().chain(self.reports.baseline()));
        output::check(&self.reports.paths(), &inputs)?;
        let report = input::read_results(&self.results)?.report;
        let mut reporting = self.reports.begin(report, self.reports.read_baseline()?, None);
        reporting.show_stored(|_| true);
        reporting.finish()
    }
}
