//! The IxExplorer export: IxTclHal scripts for each trial and each test, and a listing of a trial's streams.
//!
//! A script holds only what comes from the spec. The procedures that run and judge it are in library/, and are
//! written beside it as one file.

mod criteria;
mod headers;
mod instrumentation;
mod interfaces;
mod measure;
mod object;
mod script;
mod sending;
mod streams;
mod tcl;
mod udfs;
mod view;
mod whole_test;

use serde_json::json;
use trafspec_ir::lab::{Driver, Lab, TesterPort};
use trafspec_ir::program::{Criterion, Dut, Measure, Port, PortId, Program, Step, Test};

use super::tester::{Document, FileName, Findings, Job};
use script::{Kind, Script, ScriptStep};

pub(crate) const TEMPLATES: &[(&str, &str)] = &[
    ("ixexplorer/test.tcl", include_str!("test.tcl")),
    ("ixexplorer/streams.txt", include_str!("streams.txt")),
    ("ixexplorer/trafspec.tcl", include_str!("library/trafspec.tcl")),
    ("ixexplorer/numbers.tcl", include_str!("library/numbers.tcl")),
    ("ixexplorer/chassis.tcl", include_str!("library/chassis.tcl")),
    ("ixexplorer/neighbours.tcl", include_str!("library/neighbours.tcl")),
    ("ixexplorer/actions.tcl", include_str!("library/actions.tcl")),
    ("ixexplorer/trial.tcl", include_str!("library/trial.tcl")),
    ("ixexplorer/counters.tcl", include_str!("library/counters.tcl")),
    ("ixexplorer/summary.tcl", include_str!("library/summary.tcl")),
    ("ixexplorer/outage.tcl", include_str!("library/outage.tcl")),
    ("ixexplorer/estimates.tcl", include_str!("library/estimates.tcl")),
    ("ixexplorer/observations.tcl", include_str!("library/observations.tcl")),
    ("ixexplorer/criteria.tcl", include_str!("library/criteria.tcl")),
    ("ixexplorer/search.tcl", include_str!("library/search.tcl")),
    ("ixexplorer/confirm.tcl", include_str!("library/confirm.tcl")),
    ("ixexplorer/procedures.tcl", include_str!("library/procedures.tcl")),
    ("ixexplorer/report.tcl", include_str!("library/report.tcl")),
    ("ixexplorer/runner.tcl", include_str!("library/runner.tcl")),
];

const DEFAULT_UDFS: u8 = 4;

/// One test to export.
#[derive(Clone, Copy)]
pub struct TestJob<'a> {
    pub program: &'a Program,
    pub test: &'a Test,
    /// The program's ports, with what the lab replaces.
    pub ports: &'a [Port],
    pub lab: Option<&'a Lab>,
    /// Says how a measure differs from its standard. The runtime knows that, and this crate may not use it.
    pub deviations: fn(&Measure, &Dut) -> Vec<String>,
}

impl TestJob<'_> {
    fn tester_port(&self, port: PortId) -> Option<&TesterPort> {
        match &self.lab?.port(&self.ports[port.0].name)?.driver {
            Driver::Tester(port) => Some(port),
            _ => None,
        }
    }

    fn udfs(&self, port: PortId) -> usize {
        self.tester_port(port).and_then(|port| port.udfs).unwrap_or(DEFAULT_UDFS).into()
    }
}

/// The files of one trial.
pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    let Job { program, test, lab, .. } = *job;
    let test_job = TestJob { program, test, ports: &job.trial.ports, lab, deviations: |_, _| Vec::new() };
    let context = one_trial(job, &test_job).context(findings);
    vec![
        Document { name: FileName::Fixed("test.tcl"), template: "ixexplorer/test.tcl", context: context.clone() },
        Document { name: FileName::Fixed("streams.txt"), template: "ixexplorer/streams.txt", context },
        library(),
    ]
}

fn library() -> Document {
    Document { name: FileName::Fixed("trafspec.tcl"), template: "ixexplorer/trafspec.tcl", context: json!({}) }
}

/// A trial's script has the actions and waits that lead up to it. The last trial's also has those that end the test.
fn one_trial<'a>(job: &Job<'a>, test_job: &'a TestJob<'a>) -> Script<'a> {
    let trial = ScriptStep::Trial { step: job.step, name: job.spec.name.as_deref(), trial: job.trial };
    let mut script =
        Script { job: test_job, steps: Vec::new(), kind: Kind::OneTrial, notes: Vec::new(), earlier_action: None };
    if job.config_only {
        return Script { steps: vec![trial], kind: Kind::ConfigOnly, ..script };
    }
    let all = &job.test.steps;
    let sends = |step: &Step| !matches!(step, Step::Do(_) | Step::Wait(_) | Step::Expect(_));
    let between_trials = |step: &'a Step| match step {
        Step::Do(action) => Some(ScriptStep::Do(action)),
        Step::Wait(time) => Some(ScriptStep::Wait(*time)),
        _ => None,
    };
    let first = all[..job.step].iter().rposition(sends).map_or(0, |previous| previous + 1);
    let later = &all[job.step + 1..];
    let is_last = !later.iter().any(sends);
    script.steps.extend(all[first..job.step].iter().filter_map(between_trials));
    script.steps.push(trial);
    if is_last {
        script.steps.extend(later.iter().filter_map(between_trials));
    }
    script.steps.extend(job.criteria.iter().copied().chain(criteria_on_no_trial(job)).map(ScriptStep::Expect));
    if first > 0 || !is_last {
        script.notes.push("this is one trial of the test, and run.tcl runs the whole".to_owned());
    }
    script.earlier_action = all[..first].iter().flat_map(Step::actions).next();
    script
}

/// The criteria around a trial that belong to no trial's script, such as those on a measure. The script names them as
/// not judged, so that it cannot pass for the whole test.
fn criteria_on_no_trial<'a>(job: &Job<'a>) -> Vec<&'a Criterion> {
    let all = &job.test.steps;
    let is_trial = |step: &Step| matches!(step, Step::Trial(_));
    let start = all[..job.step].iter().rposition(is_trial).unwrap_or(0);
    let end = all[job.step + 1..].iter().position(is_trial).map_or(all.len(), |next| job.step + 1 + next);
    let mut criteria = Vec::new();
    for step in &all[start..end] {
        if let Step::Expect(criterion) = step
            && !criterion.condition.results().iter().any(|result| all.get(result.step).is_some_and(is_trial))
        {
            criteria.push(criterion);
        }
    }
    criteria
}
