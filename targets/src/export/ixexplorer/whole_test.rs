//! run.tcl, the script that runs all the steps of a test.

use std::collections::BTreeMap;
use std::path::PathBuf;

use trafspec_ir::program::Step;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;

use super::measure::PlannedMeasure;
use super::script::{Kind, Script, ScriptStep};
use super::{TestJob, library};
use crate::export::OutputPaths;
use crate::export::tester::{Document, FileName, Findings, Templates, Tester, heading};

/// The path and the text of each file.
type Files = Vec<(PathBuf, String)>;

impl<'a> TestJob<'a> {
    /// The test's own files, and all that differs from the spec. There are no files if anything is refused.
    ///
    /// A measure that the script cannot run is refused if `needs_measures`. Otherwise it is left out with a warning,
    /// so that it does not keep the trials from being exported.
    pub fn export(
        &self,
        templates: &Templates,
        approximate: bool,
        needs_measures: bool,
        paths: &mut OutputPaths,
    ) -> (Files, Vec<Problem>) {
        self.files(templates, approximate, needs_measures, paths).unwrap_or_else(|errors| (Vec::new(), errors))
    }

    fn files(
        &self,
        templates: &Templates,
        approximate: bool,
        needs_measures: bool,
        paths: &mut OutputPaths,
    ) -> Result<(Files, Vec<Problem>), Vec<Problem>> {
        let mut trials = BTreeMap::new();
        for (step, spec) in self.test.trials() {
            trials.insert(step, Trial::new(self.program, self.ports, spec)?);
        }
        let mut measures = BTreeMap::new();
        for (step, measure) in self.test.measures() {
            measures.insert(step, PlannedMeasure::new(self, step, measure)?);
        }

        let mut findings = Findings::new(Tester::IxExplorer, approximate);
        let mut steps = Vec::new();
        for (step, written) in self.test.steps.iter().enumerate() {
            steps.push(match written {
                Step::Trial(spec) => {
                    if findings.refuses_outright(&trials[&step]) {
                        return Err(findings.problems());
                    }
                    ScriptStep::Trial { step, name: spec.name.as_deref(), trial: &trials[&step] }
                }
                Step::Measure(measure) => {
                    let planned = &measures[&step];
                    let errors = self.refusals(step, planned, approximate);
                    match errors.first() {
                        None => ScriptStep::Measure { step, planned },
                        Some(_) if needs_measures => return Err(errors),
                        Some(error) => {
                            let limit = error.message.trim_start_matches(Tester::IxExplorer.name()).trim_start();
                            let what = format!("{limit}, so the measure `{}` is left out", measure.name);
                            findings.warn(measure.span, what, error.help.clone().unwrap_or_default());
                            ScriptStep::LeftOut { step, planned, why: error.message.clone() }
                        }
                    }
                }
                Step::Search(search) => {
                    let problem = Problem::error("an IxExplorer script cannot run a `search`").at(search.span, "here");
                    return Err(vec![problem.help("`trafspec run` does this; choose the other tests with `--test`")]);
                }
                Step::Do(action) => ScriptStep::Do(action),
                Step::Wait(time) => ScriptStep::Wait(*time),
                Step::Expect(criterion) => ScriptStep::Expect(criterion),
            });
        }
        let context = self.script(steps).context(&mut findings);
        let problems = findings.problems();
        if problems.iter().any(Problem::is_error) {
            return Err(problems);
        }

        let mut documents =
            vec![Document { name: FileName::Fixed("run.tcl"), template: "ixexplorer/test.tcl", context }];
        // A trial with no name has its files in the test's folder, and the library is among them.
        if self.test.trials().all(|(_, spec)| spec.name.is_some()) {
            documents.push(library());
        }
        let folder = paths.test_folder(self.test).map_err(|problem| vec![problem])?;
        let heading = heading(self.program, self.test, None, &findings);
        let mut files = Vec::new();
        for document in documents {
            let FileName::Fixed(name) = document.name else { continue };
            files.push((folder.join(name), document.render(templates, &heading).map_err(|problem| vec![problem])?));
        }
        Ok((files, problems))
    }

    fn script<'s>(&'s self, steps: Vec<ScriptStep<'s>>) -> Script<'s> {
        Script { job: self, steps, kind: Kind::WholeTest, notes: Vec::new(), earlier_action: None }
    }

    /// The errors of a script that holds only this measure.
    fn refusals(&self, step: usize, planned: &PlannedMeasure<'a>, approximate: bool) -> Vec<Problem> {
        let mut findings = Findings::new(Tester::IxExplorer, approximate);
        if !planned.trials().any(|trial| findings.refuses_outright(trial)) {
            self.script(vec![ScriptStep::Measure { step, planned }]).context(&mut findings);
        }
        findings.problems().into_iter().filter(Problem::is_error).collect()
    }
}
