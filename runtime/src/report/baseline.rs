//! Finds in stored results what `baseline(result)` asks for.

use std::path::{Component, Path};

use trafspec_ir::program::{Metric, Program, ResultRef, Step, Subject, Test};
use trafspec_ir::units::Unit;

use super::Report;
use super::head::spec_name;
use super::measure::percent;
use super::stored::{ALL, Figures, Named, StoredTest};
use crate::judge::{Baseline, BaselineResult, may_be_worsened};

const NOT_STORED: &str = "the baseline does not have it; make the baseline again, with this criterion in the spec";

impl Report {
    /// What these results, as the baseline, give the criteria of one test of the run whose report is `now`.
    pub fn baseline_for(&self, now: &Self, program: &Program, test: &Test) -> Baseline {
        let mut baseline = Baseline::default();
        let params = Named::of_params(&program.params);
        let earlier = match self.same_test(now, spec_name(program), &test.name) {
            Some(earlier) => self.why_unlike(earlier, now, &params).map_or(Ok(earlier), Err),
            None => Err(format!("the baseline has no test `{}`", test.name)),
        };
        for result in test.baseline_results() {
            let found = earlier.clone().and_then(|earlier| find(earlier, program, test, result));
            baseline.insert(result, found.unwrap_or_else(BaselineResult::unusable));
        }
        baseline
    }

    /// The test of these results that is the one with this spec and name in `now`. The name of a lone spec may change.
    pub(super) fn same_test(&self, now: &Self, spec: &str, name: &str) -> Option<&StoredTest> {
        let own_spec = if self.head.several {
            &self.head.specs.iter().find(|own| is_same_path(&own.name, spec))?.name
        } else if now.head.several && !is_same_path(&self.head.spec, spec) {
            return None;
        } else {
            &self.head.spec
        };
        Some(&self.tests[*self.places.get(&self.head.full_name(own_spec, name))?])
    }

    /// Why one of these tests is no measure for a test of `now` that has these parameters.
    pub(super) fn why_unlike(&self, earlier: &StoredTest, now: &Self, params: &Named<String>) -> Option<String> {
        match (self.head.simulated, now.head.simulated) {
            (true, false) => Some("the baseline was simulated, and this run is not".to_owned()),
            (false, true) => Some("this run is simulated, and the baseline was not".to_owned()),
            _ if self.head.skips_actions && !now.head.skips_actions => {
                Some("the baseline was made with `--skip-actions`, and this run is not".to_owned())
            }
            _ => params.difference_from(self.params_of(earlier)),
        }
    }
}

fn is_same_path(one: &str, other: &str) -> bool {
    let parts = |path| Path::new::<str>(path).components().filter(|part| *part != Component::CurDir);
    parts(one).eq(parts(other))
}

/// The name under which a result is kept for a later run. It does not depend on how a criterion spells it.
pub(super) fn stored_name(program: &Program, test: &Test, result: &ResultRef) -> String {
    let mut name = step_name(test, result).map(|step| format!("{step}.")).unwrap_or_default();
    name += &match &result.subject {
        Subject::Traffic(ids) => Vec::from_iter(ids.iter().map(|&id| &*program.traffic(id).name)).join("+"),
        Subject::Step(flow, number) => format!("{}.step({})", program.traffic(*flow).name, number + 1),
        Subject::Class(dscp) => format!("class({dscp})"),
        Subject::Port(port) => program.ports[port.0].name.clone(),
        Subject::All => ALL.to_owned(),
        Subject::Probe(probe) => probe.clone(),
        Subject::Action(action) => format!("action({action})"),
        Subject::Link(port) => format!("link({})", program.ports[port.0].name),
        Subject::Listen(id) => program.listens[id.0].name.clone(),
    };
    name.extend(result.at.map(|port| format!(".at({})", program.ports[port.0].name)));
    name + &format!("{:#}.{}", result.selectors, result.metric.name())
}

fn step_name(test: &Test, result: &ResultRef) -> Option<String> {
    let name = test.steps.get(result.step)?.name()?;
    Some(result.load.map_or_else(|| name.to_owned(), |load| format!("{name}[{}]", percent(load))))
}

fn find(earlier: &StoredTest, program: &Program, test: &Test, result: &ResultRef) -> Result<BaselineResult, String> {
    let mut found = match earlier.for_baseline.get(&stored_name(program, test, result)) {
        Some(kept) => kept.clone(),
        None => among_figures(earlier, program, test, result).ok_or(NOT_STORED)?,
    };
    if found.value.is_none() {
        found.doubt = found.doubt.map(|why| format!("it has no valid value in the baseline: {why}"));
    }
    Ok(found)
}

/// A run whose criteria did not ask for a baseline still has the plain figures of its trials and measures.
fn among_figures(earlier: &StoredTest, program: &Program, test: &Test, result: &ResultRef) -> Option<BaselineResult> {
    if result.is_of_part() || result.at.is_some() {
        return None;
    }
    let traffic = match &result.subject {
        Subject::Traffic(ids) if ids.len() == 1 => Some(&*program.traffic(ids[0]).name),
        Subject::All => Some(ALL),
        _ => None,
    };
    let (figures, fault, doubt, has_lost) = match test.steps.get(result.step)? {
        Step::Trial(spec) => {
            let trial = earlier.trials.iter().find(|trial| trial.name == spec.name)?;
            let is_dead = |(_, it): &(String, Figures)| it.has_some(Metric::Lost) && !it.has_some(Metric::Received);
            let is_of_several = matches!(result.subject, Subject::All | Subject::Port(_));
            if is_of_several && result.metric.unit() == Unit::Time && trial.traffic.0.iter().any(is_dead) {
                return Some(BaselineResult::unusable("nothing arrived of one of its streams"));
            }
            let figures = match &result.subject {
                Subject::All => &trial.all,
                Subject::Port(port) => trial.ports.get(&program.ports[port.0].name)?,
                _ => trial.traffic.get(traffic?)?,
            };
            (Some(figures), trial.tester.faults.first(), trial.tester.doubts.first(), trial.all.has_some(Metric::Lost))
        }
        Step::Measure(declared) => {
            let measure =
                earlier.measures.get(&declared.name).filter(|it| it.procedure == declared.procedure.name())?;
            let load = result.load.map(|load| percent(load).to_string());
            let mut rows = measure.rows.iter().filter(|row| row.load.map(|load| load.to_string()) == load);
            let row = rows.find(|row| Some(&*row.traffic) == traffic);
            (row.map(|row| &row.figures), measure.invalid.as_ref(), measure.doubts.first(), true)
        }
        _ => return None,
    };
    if let Some(fault) = fault {
        return Some(BaselineResult::unusable(fault));
    }
    let value = figures?.get(result.metric)?;
    if !shows_arrivals(figures?, result.metric) {
        return Some(BaselineResult::unusable("nothing arrived"));
    }
    let doubt = doubt.filter(|_| may_be_worsened(result.metric, value.value.is_zero(), has_lost));
    Some(BaselineResult { value: Some(value), doubt: doubt.cloned(), ..BaselineResult::default() })
}

/// A search counts no arrivals, and has a figure of 0 if no trial passed. Frames may arrive of conversations that all fail.
fn shows_arrivals(figures: &Figures, metric: Metric) -> bool {
    let shows_itself = metric.is_of_flows() || figures.number(Metric::Received).is_none();
    figures.has_some(if shows_itself { metric } else { Metric::Received })
}
