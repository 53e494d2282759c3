//! Results, for people and for programs.
//!
//! `json` writes each test's outcome as it is stored, and `stored` reads that back. Every other report is made from
//! what was read, so `trafspec report` gives the same ones as the run did.

mod baseline;
mod changes;
mod checks;
mod checksum;
mod events;
mod figures;
mod file;
mod flows;
mod head;
mod html;
mod json;
mod junit;
mod listens;
mod measure;
mod parts;
mod resume;
mod search;
mod spreadsheet;
mod stored;
mod table;
mod text;
mod why;

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Map, Value as Json};
pub use table::Table;
use trafspec_ir::program::{Figure, Metric, Param, Program, Test};
use trafspec_ir::units::{Quantity, Time, Unit};

use self::changes::Comparison;
use self::file::TestJson;
use self::head::{Head, spec_name};
use self::json::JsonWriter;
pub use self::resume::RunFlags;
use self::stored::{Named, StoredTest};
use crate::judge::{TestOutcome, Verdict};

/// Of the JSON that plans and results are written as.
pub(crate) const FORMAT: u32 = 1;

/// The tests of one run, as far as it has come.
pub struct Report {
    head: Head,
    tests: Vec<StoredTest>,
    /// The same tests as the file has them, unless no such file is wanted.
    json: Option<Vec<TestJson>>,
    /// The index of each of them, by its full name.
    places: HashMap<String, usize>,
    comparison: Option<Comparison>,
}

impl Report {
    /// What stands for the back end until one has been opened.
    const NO_BACKEND: &'static str = "none";

    /// Begins the report of a run that starts now. `several` names the files and folders of a run that takes more than
    /// one file. Each test is then called by the name of its spec too, however many specs have a test that runs.
    pub fn new(programs: &[&Program], several: Option<String>) -> Self {
        Self::with_head(Head::new(programs, several))
    }

    fn with_head(head: Head) -> Self {
        Self { head, tests: Vec::new(), json: Some(Vec::new()), places: HashMap::new(), comparison: None }
    }

    /// Saves the time and memory that the text of the JSON file takes. That file can then not be written.
    pub fn leave_out_json(&mut self) {
        self.json = None;
    }

    pub fn set_backend(&mut self, name: &str, simulated: bool) {
        self.head.add_backend(name);
        self.head.simulated |= simulated;
    }

    pub fn backend(&self) -> &str {
        &self.head.backend
    }

    pub fn is_simulated(&self) -> bool {
        self.head.simulated
    }

    /// Adds a line to the heading of every report, or replaces the one with that key.
    pub fn set_about(&mut self, key: &str, value: &str) {
        self.head.about.set(key, value.to_owned());
    }

    /// Says that all the tests of a spec are to be run. The report cannot pass until each has been added.
    pub fn expect(&mut self, program: &Program) {
        for test in &program.tests {
            self.head.pending.push_back(self.head.full_name(spec_name(program), &test.name));
        }
    }

    /// Adds a test that has ended, and returns its index. `took` is the time by the wall clock.
    pub fn add(&mut self, program: &Program, test: &Test, outcome: &TestOutcome, took: Duration) -> usize {
        let json = JsonWriter { program, declared: test }.test_json(outcome, took);
        let read_back = match self.json {
            Some(_) => file::store(&json).map(|(stored, json)| (stored, Some(json))),
            None => StoredTest::read(&json).map(|stored| (stored, None)),
        };
        let (stored, json) = read_back.expect("what is written can be read");
        let name = self.full_name(&stored);
        if let Some(place) = self.head.pending.iter().position(|pending| *pending == name) {
            self.head.pending.remove(place);
        }
        match self.places.get(&name) {
            Some(&place) => {
                self.tests[place] = stored;
                if let Some((all, json)) = self.json.as_mut().zip(json) {
                    all[place] = json;
                }
                place
            }
            None => self.push(stored, json),
        }
    }

    fn push(&mut self, stored: StoredTest, json: Option<TestJson>) -> usize {
        let place = self.tests.len();
        self.places.insert(self.full_name(&stored), place);
        self.tests.push(stored);
        if let Some(all) = &mut self.json {
            all.extend(json);
        }
        place
    }

    /// Older results name the spec, and give its params, only for the whole run.
    fn spec_of<'a>(&'a self, test: &'a StoredTest) -> &'a str {
        if self.head.several { &test.spec } else { &self.head.spec }
    }

    fn params_of<'a>(&'a self, test: &'a StoredTest) -> &'a Named<String> {
        test.params.as_ref().unwrap_or(&self.head.params)
    }

    fn full_name(&self, test: &StoredTest) -> String {
        self.head.full_name(&test.spec, &test.name)
    }

    pub fn verdict(&self) -> Verdict {
        let is_whole = self.head.pending.is_empty() && !self.tests.is_empty();
        let of_the_run = if is_whole { Verdict::Measured } else { Verdict::Invalid };
        self.tests.iter().map(|test| test.verdict).fold(of_the_run, Verdict::max)
    }
}

const PROBE_FIGURES: [Metric; 3] =
    [Metric::Figure(Figure::Min), Metric::Figure(Figure::Max), Metric::Figure(Figure::Last)];
const TESTER_AT_FAULT: &str =
    "the tester or the lab is at fault, or the evidence is missing, so there is no verdict on the device";
const NOT_RUN: &str = "the run stopped before this test ended; `run --resume` carries on from there";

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

/// A stored time, which is in nanoseconds.
fn time(nanoseconds: f64) -> Time {
    stored::quantity(nanoseconds, Unit::Time).map_or(Time::ZERO, |time| Time(time.value))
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
