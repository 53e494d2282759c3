//! What the exports for commercial testers share. Each sends what the pcap holds, or says where it cannot.

mod blueprint;
mod findings;
mod network;
mod templates;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use blueprint::{Blueprint, ChecksumMode, ChecksumPlace, Variation};
pub use findings::Findings;
pub(crate) use findings::file_name;
pub use network::{HostRange, Interface, Network, Vlan};
use serde_json::{Value as Json, json};
pub use templates::Templates;
pub(crate) use templates::tcl as tcl_text;
use trafspec_ir::lab::{Driver, Lab, TesterPort};
use trafspec_ir::program::{Criterion, PortId, Program, Step, Test, TrialSpec};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;

use super::{OutputPaths, ixexplorer, otg, trex, xena};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tester {
    IxExplorer,
    Otg,
    Trex,
    Xena,
}

/// One trial to export.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub program: &'a Program,
    pub test: &'a Test,
    /// The trial's index in `Test::steps`.
    pub step: usize,
    pub spec: &'a TrialSpec,
    pub trial: &'a Trial,
    /// The criteria that read this trial's results, whatever else they read.
    pub criteria: &'a [&'a Criterion],
    pub lab: Option<&'a Lab>,
    /// The script stops after loading the streams.
    pub config_only: bool,
}

/// A file to write. Its template also gets `version`, `spec`, `test`, `trial` and `notes`.
pub(crate) struct Document {
    pub name: FileName,
    pub template: &'static str,
    /// An object.
    pub context: Json,
}

pub(crate) enum FileName {
    Fixed(&'static str),
    /// The port's name, and this extension.
    OfPort(PortId, &'static str),
    /// A port's file, under a name that the target has chosen.
    ForPort(PortId, String),
}

impl Document {
    pub(crate) fn render(mut self, templates: &Templates, heading: &Json) -> Result<String, Problem> {
        if let (Some(context), Some(heading)) = (self.context.as_object_mut(), heading.as_object()) {
            context.extend(heading.clone());
        }
        templates.render(self.template, &self.context)
    }
}

/// The variables that every template gets.
pub(crate) fn heading(program: &Program, test: &Test, trial: Option<&str>, findings: &Findings) -> Json {
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        // Only the file's own name, so that the bytes do not depend on where the command ran.
        "spec": program.sources.first().map(|source| file_name(&source.name)),
        "test": test.name,
        "trial": trial,
        "notes": findings.notes(&program.sources),
    })
}

impl Job<'_> {
    /// The lab's settings for a port on a tester.
    pub(crate) fn tester_port(&self, port: PortId) -> Option<&TesterPort> {
        match &self.lab?.port(&self.trial.port(port).name)?.driver {
            Driver::Tester(port) => Some(port),
            _ => None,
        }
    }

    pub(crate) fn criteria(&self) -> impl Iterator<Item = &Criterion> {
        self.criteria.iter().copied()
    }
}

/// For each step of a test, the criteria that read its results.
pub fn criteria_by_step(test: &Test) -> Vec<Vec<&Criterion>> {
    let mut by_step = vec![Vec::new(); test.steps.len()];
    for criterion in test.criteria() {
        let steps: BTreeSet<usize> = criterion.condition.results().iter().map(|result| result.step).collect();
        for step in steps {
            if let Some(criteria) = by_step.get_mut(step) {
                criteria.push(criterion);
            }
        }
    }
    by_step
}

impl Tester {
    pub fn name(self) -> &'static str {
        match self {
            Self::IxExplorer => "IxExplorer",
            Self::Otg => "OTG",
            Self::Trex => "TRex",
            Self::Xena => "Xena",
        }
    }

    /// For a tester whose files judge no criteria, how the user gets a verdict.
    fn other_judge(self) -> Option<&'static str> {
        match self {
            Self::IxExplorer => None,
            Self::Otg => Some("`trafspec run` judges them, on ports with `driver = \"otg\"`"),
            Self::Trex => Some("`trafspec run` judges them, on ports with `driver = \"trex\"`"),
            Self::Xena => Some("each file lists them, to be compared with the tester's counters"),
        }
    }

    /// The files of one trial below `folder`, and all that differs from the spec. No files if anything is refused.
    pub fn export(
        self,
        job: &Job<'_>,
        templates: &Templates,
        approximate: bool,
        (layout, folder): (&mut OutputPaths, &Path),
    ) -> (Vec<(PathBuf, String)>, Vec<Problem>) {
        let mut findings = Findings::new(self, approximate);
        if findings.refuses_outright(job.trial) {
            return (Vec::new(), findings.problems());
        }
        findings.of_any_tester(job);
        let documents = match self {
            Self::IxExplorer => ixexplorer::export(job, &mut findings),
            Self::Otg => otg::export(job, &mut findings),
            Self::Trex => trex::export(job, &mut findings),
            Self::Xena => xena::export(job, &mut findings),
        };
        let mut problems = findings.problems();
        if problems.iter().any(Problem::is_error) {
            return (Vec::new(), problems);
        }
        let heading = heading(job.program, job.test, job.spec.name.as_deref(), &findings);
        let files = documents.into_iter().map(|document| {
            let path = match document.name {
                FileName::Fixed(name) => folder.join(name),
                FileName::OfPort(port, extension) => layout.port_file(folder, job.trial.port(port), extension)?,
                FileName::ForPort(port, ref name) => layout.named_port_file(folder, job.trial.port(port), name)?,
            };
            Ok((path, document.render(templates, &heading)?))
        });
        let files = files.collect::<Result<_, Problem>>().unwrap_or_else(|problem| {
            problems.push(problem);
            Vec::new()
        });
        (files, problems)
    }
}

/// A warning for each of a test's procedures and actions, which only IxExplorer's scripts carry.
pub fn left_out(test: &Test) -> Vec<Problem> {
    left_out_of(test, 0..test.steps.len())
}

/// As [`left_out`], from the trial before the job's to the trial after it. If each trial's files listed all that their
/// test leaves out, a test of many trials would give files that grow with the square of its length.
fn left_out_around(job: &Job<'_>) -> Vec<Problem> {
    let steps = &job.test.steps;
    let is_trial = |step: &Step| matches!(step, Step::Trial(_));
    let start = steps[..job.step].iter().rposition(is_trial).map_or(0, |at| at + 1);
    let end = steps[job.step + 1..].iter().position(is_trial).map_or(steps.len(), |at| job.step + 1 + at);
    left_out_of(job.test, start..end)
}

fn left_out_of(test: &Test, steps: Range<usize>) -> Vec<Problem> {
    let run = "`trafspec run` does this; an export holds only trials that are written out with `send`";
    let warning = |message: String, span| Problem::warning(message).at(span, "left out").help(run);
    let finally = if steps.end == test.steps.len() { &test.finally[..] } else { &[] };
    let steps = &test.steps[steps];
    let mut procedures = Vec::new();
    let mut probes = Vec::new();
    let mut links = Vec::new();
    for step in steps {
        if let Step::Measure(measure) = step {
            let name = measure.procedure.name();
            let message = format!("the procedure `{name}` is not exported, nor are the criteria on it");
            procedures.push(warning(message, measure.span));
        } else if let Step::Search(search) = step {
            let message = format!("the search `{}` is not exported, nor are the criteria on it", search.name);
            procedures.push(warning(message, search.span));
        } else if let Step::Trial(trial) = step {
            for change in &trial.links.changes {
                links.push(warning(format!("`link … {}` is not exported", change.state()), change.span));
            }
            let watches = trial.watches.iter();
            probes.extend(
                watches.map(|watch| warning(format!("the probe `{}` is not exported", watch.probe), watch.span)),
            );
        }
    }
    let actions = steps.iter().flat_map(Step::actions).chain(finally);
    let actions = actions.map(|action| warning(format!("the action `{}` is not exported", action.name), action.span));
    procedures.into_iter().chain(probes).chain(links).chain(actions).collect()
}
