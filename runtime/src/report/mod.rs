//! Plans and results, for people and for programs.

mod events;
mod flows;
mod html;
mod json;
mod junit;
mod listens;
mod measure;
mod parts;
mod run;
mod table;
mod text;
mod why;

use std::collections::HashMap;
use std::time::Duration;

pub use run::RunReport;
use serde_json::{Map, Value as Json};
pub use table::Table;
use trafspec_ir::program::{Figure, Metric, Param, Program, Test};
use trafspec_ir::source::{Problem, Span};
use trafspec_ir::units::Quantity;

use crate::judge::{Check, TestOutcome, TrialOutcome};
use crate::results::Reading;

/// Of the JSON that plans and results are written as.
pub(crate) const FORMAT: u32 = 1;
/// A line is shown for each criterion on it that fails, so a longer one is cut.
const LONGEST_LINE_SHOWN: usize = 500;
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The tests of one spec, as far as they have run.
pub struct Report<'a> {
    program: &'a Program,
    declared: HashMap<&'a str, &'a Test>,
    backend: String,
    simulated: bool,
    /// Whether the run takes several specs, so that a test's name alone does not say which test it is.
    is_one_of_several: bool,
    /// Each with the time that it took by the wall clock.
    tests: Vec<(TestOutcome, Duration)>,
}

impl<'a> Report<'a> {
    /// What stands for the back end of a spec for which none could be opened.
    pub const NO_BACKEND: &'static str = "none";

    pub fn new(program: &'a Program, backend: String, simulated: bool) -> Self {
        let declared = program.tests.iter().map(|test| (test.name.as_str(), test)).collect();
        Self { program, declared, backend, simulated, is_one_of_several: false, tests: Vec::new() }
    }

    pub fn add(&mut self, outcome: TestOutcome, took: Duration) {
        self.tests.push((outcome, took));
    }

    fn spec_name(&self) -> &str {
        self.program.sources.first().map_or("", |source| &source.name)
    }

    /// The name of a test or a family, after that of its spec if the run takes several.
    fn full_name(&self, name: &str) -> String {
        if self.is_one_of_several { format!("{}: {name}", self.spec_name()) } else { name.to_owned() }
    }

    fn tags(&self, test: &TestOutcome) -> &[String] {
        self.declared.get(&*test.name).map_or(&[], |declared| &declared.tags)
    }

    /// `file:line`, and that line.
    fn place(&self, span: Span) -> Option<String> {
        let line = span.line(&self.program.sources)?;
        let kept = line.text.floor_char_boundary(LONGEST_LINE_SHOWN);
        let cut = if kept < line.text.len() { " …" } else { "" };
        Some(format!("{}:{}: {}{cut}", line.file, line.number, line.text[..kept].trim()))
    }

    /// The lines that explain a criterion that did not pass.
    fn explanation(&self, check: &Check) -> Vec<String> {
        let mut lines = Vec::from_iter(self.place(check.span));
        lines.extend(check.parts.as_ref().map(parts::tally));
        lines.extend(comparison(check));
        // The reading of `min` or `max` of an `.each` names a part, which the comparison does not.
        let is_of_function = check.readings.iter().any(|(name, _)| name.contains(" for "));
        if check.readings.len() > 1 || check.observed.is_none() || is_of_function {
            lines.extend(check.readings.iter().filter_map(|(name, reading)| match reading {
                Reading::Value(value) => Some(format!("{name} = {value}")),
                _ => None,
            }));
        }
        lines.extend(check.reason.iter().flat_map(|reason| reason.lines()).map(str::to_owned));
        lines.extend(check.parts.iter().flat_map(parts::next_worst));
        lines
    }

    /// What kept a test from a verdict, apart from its criteria.
    fn faults(&self, test: &TestOutcome) -> Vec<String> {
        let of_trials = test.trials.iter().flat_map(|trial| {
            trial.results.tester.faults().map(move |fault| format!("{}{fault}", trial_prefix(trial)))
        });
        let of_measures = test.measures.iter().filter_map(|measure| {
            measure.invalid.as_ref().map(|why| format!("measure {} has no result: {why}", measure.name))
        });
        let of_trials = of_trials.chain(test.unsent.iter().map(|unsent| unsent.why.clone()));
        of_trials.chain(test.problems.iter().map(|problem| self.describe(problem))).chain(of_measures).collect()
    }

    fn describe(&self, problem: &Problem) -> String {
        let place = problem.labels.first().and_then(|&(span, _)| self.place(span));
        let help = problem.help.as_ref().map(|help| format!("help: {help}"));
        [Some(problem.message.clone()), place, help].into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

const PROBE_FIGURES: [Metric; 3] =
    [Metric::Figure(Figure::Min), Metric::Figure(Figure::Max), Metric::Figure(Figure::Last)];
const TESTER_AT_FAULT: &str =
    "the tester or the lab is at fault, or the evidence is missing, so there is no verdict on the device";

fn trial_prefix(trial: &TrialOutcome) -> String {
    trial.name.as_ref().map(|name| format!("trial {name}: ")).unwrap_or_default()
}

fn comparison(check: &Check) -> Option<String> {
    let observed = check.observed_text.as_ref().map(|observed| format!("observed {observed}"));
    let bound = check.bound.as_ref().map(|bound| format!("expected {bound}"));
    observed.into_iter().chain(bound).reduce(|observed, bound| format!("{observed}, {bound}"))
}

/// In base units, and as an integer where it is one.
pub fn json_number(quantity: impl Into<Quantity>) -> Json {
    let value = quantity.into().in_base_units();
    value.to_whole::<i64>().map_or_else(|| value.to_f64().into(), Json::from)
}

pub(crate) fn json_params(params: &[Param]) -> Map<String, Json> {
    params.iter().map(|param| (param.name.clone(), param.value.clone().into())).collect()
}

/// In a table, `-` is a result with no value.
fn cell(value: Option<Quantity>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// With its thousands set apart.
pub(crate) fn count(number: u64) -> String {
    Quantity::number(number).to_string()
}

/// A criterion on one line, told apart from the others of its `for`.
pub(crate) fn title(source: &str, binding: Option<&str>) -> String {
    let source = source.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    match binding {
        Some(binding) => format!("{source} (for {binding})"),
        None => source,
    }
}
