//! One run, of one spec or of several.

use std::collections::BTreeSet;
use std::time::Duration;

use trafspec_ir::program::Param;

use super::Report;
use crate::judge::{TestOutcome, Verdict};

/// What every kind of report is written from.
pub struct RunReport<'a> {
    /// The files and folders that the command line names, unless that is one spec.
    several: Option<String>,
    pub(super) specs: Vec<Report<'a>>,
}

impl<'a> RunReport<'a> {
    /// `several` names the files and folders of a run that takes more than one file. Each test is then called by the
    /// name of its spec too, however many specs have a test that runs.
    pub fn new(several: Option<String>) -> Self {
        Self { several, specs: Vec::new() }
    }

    /// The tests that are added from now on are of this spec.
    pub fn begin_spec(&mut self, report: Report<'a>) {
        self.specs.push(Report { is_one_of_several: self.several.is_some(), ..report });
    }

    /// Panics if no spec has begun.
    pub fn add(&mut self, outcome: TestOutcome, took: Duration) {
        self.specs.last_mut().expect("a spec has begun").add(outcome, took);
    }

    pub fn verdict(&self) -> Verdict {
        self.tests().map(|(_, test, _)| test.verdict()).fold(Verdict::Measured, Verdict::max)
    }

    /// Each test, with its spec and the time that it took.
    pub(super) fn tests(&self) -> impl Iterator<Item = (&Report<'a>, &TestOutcome, Duration)> {
        self.specs.iter().flat_map(|spec| spec.tests.iter().map(move |(test, took)| (spec, test, *took)))
    }

    pub(super) fn name(&self) -> &str {
        self.several.as_deref().or(self.specs.first().map(Report::spec_name)).unwrap_or_default()
    }

    pub(super) fn simulated(&self) -> bool {
        self.specs.iter().any(|spec| spec.simulated)
    }

    /// Specs that use different ports of one lab may run on different drivers.
    pub(super) fn backend(&self) -> String {
        let mut drivers: BTreeSet<&str> = self.specs.iter().flat_map(|spec| spec.backend.split('+')).collect();
        if drivers.len() > 1 {
            drivers.remove(Report::NO_BACKEND);
        }
        Vec::from_iter(drivers).join("+")
    }

    /// The params that have the same value in every spec.
    pub(super) fn common_params(&self) -> Vec<Param> {
        let Some((first, others)) = self.specs.split_first() else { return Vec::new() };
        let mut params = first.program.params.clone();
        params.retain(|param| others.iter().all(|spec| spec.program.params.contains(param)));
        params
    }
}
