//! A test's outcome as JSON. Keys are only ever added.

mod events;
mod listens;
mod over_time;
mod parts;
mod search;

use std::time::Duration;

use serde_json::{Map, Value as Json, json};
use trafspec_ir::program::{Metric, Procedure, Program, Step, Subject, Test, TrafficId, Value};
use trafspec_ir::source::{Problem, SourceLine};
use trafspec_ir::units::{Quantity, Time, Unit};

use super::baseline::stored_name;
use super::head::spec_name;
use super::measure::{MEAN_LATENCY, TAGGED_LATENCY, frame_rate, percent};
use super::stored::ALL;
use super::{PROBE_FIGURES, json_number, json_params};
use crate::judge::{Check, TestOutcome, TrialOutcome, Verdict};
use crate::procedures::{LoggedTrial, MeasureOutcome, Row, TrialEnd};
use crate::results::{ProbeSamples, Reading, Remark, Summary, TesterReport, Why};

/// A line is shown for each criterion on it that fails, so a longer one is cut.
const LONGEST_LINE_SHOWN: usize = 500;

pub(super) struct JsonWriter<'a> {
    pub program: &'a Program,
    pub declared: &'a Test,
}

impl JsonWriter<'_> {
    pub fn test_json(&self, test: &TestOutcome, took: Duration) -> Json {
        let by_name = |part: &dyn Fn(&MeasureOutcome) -> Json| -> Json {
            test.measures.iter().map(|outcome| (&outcome.name, part(outcome))).collect()
        };
        let name_of = |result| stored_name(self.program, self.declared, result);
        let for_baseline = test.for_baseline.iter().map(|(result, found)| (name_of(result), json!(found)));
        json!({
            "name": test.name,
            "family": self.declared.family,
            "variables": json_params(&self.declared.variables),
            "spec": spec_name(self.program),
            "params": json_params(&self.program.params),
            "tags": self.declared.tags,
            "verdict": test.verdict(),
            "took": u64::try_from(took.as_nanos()).unwrap_or(u64::MAX),
            "reasons": self.faults(test),
            "notes": test.notes,
            "checks": test.checks.iter().map(|check| self.check_json(check)).collect::<Json>(),
            "trials": test.trials.iter().map(|trial| self.trial_json(trial)).collect::<Json>(),
            "measures": by_name(&|outcome| self.measure_json(outcome)),
            "procedures": by_name(&|outcome| self.procedure_json(outcome)),
            "searches": test.searches.iter().map(|search| (&search.name, self.search_json(search))).collect::<Json>(),
            "for_baseline": for_baseline.collect::<Json>(),
        })
    }

    /// What kept a test from a verdict, apart from its criteria.
    fn faults(&self, test: &TestOutcome) -> Vec<String> {
        let of_trials = test.trials.iter().flat_map(|trial| {
            let prefix = trial.name.as_ref().map(|name| format!("trial {name}: ")).unwrap_or_default();
            trial.results.tester.faults().map(move |fault| format!("{prefix}{fault}"))
        });
        let of_trials = of_trials.chain(test.unsent.iter().map(|unsent| unsent.why.clone()));
        let of_searches = test
            .searches
            .iter()
            .filter_map(|search| search.invalid().map(|why| format!("search {} has no result: {why}", search.name)));
        let of_measures = test.measures.iter().filter_map(|measure| {
            measure.invalid.as_ref().map(|why| format!("measure {} has no result: {why}", measure.name))
        });
        of_trials
            .chain(test.problems.iter().map(|problem| self.describe(problem)))
            .chain(of_measures)
            .chain(of_searches)
            .collect()
    }

    fn describe(&self, problem: &Problem) -> String {
        let line = problem.labels.first().and_then(|&(span, _)| span.line(&self.program.sources));
        let place = line.map(|line| format!("{}:{}: {}", line.file, line.number, line_text(line)));
        let help = problem.help.as_ref().map(|help| format!("help: {help}"));
        [Some(problem.message.clone()), place, help].into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    fn traffic_name(&self, traffic: Option<TrafficId>) -> &str {
        traffic.map_or(ALL, |id| &self.program.traffic(id).name)
    }

    fn why_json(&self, lines: &[Why]) -> Json {
        let line = |line: &Why| {
            let traffic = line.traffic.map(|id| &self.program.traffic(id).name);
            json!({ "code": line.code.name(), "traffic": traffic, "text": line.text })
        };
        lines.iter().map(line).collect()
    }

    /// Holds only results and members, so that a stream may be called `log` or `notes`.
    fn measure_json(&self, outcome: &MeasureOutcome) -> Json {
        let declared = self.declared.steps.get(outcome.step);
        let members = if let Some(Step::Measure(measure)) = declared { &measure.traffic[..] } else { &[] };
        let results = outcome.procedure.results();
        let step = |rows: &[Row]| {
            let figures = |row: Option<&Row>| nested(results.iter().copied(), |metric| row?.get(metric).value());
            let mut whole = figures(rows.first());
            for (at, &id) in members.iter().enumerate() {
                let name = self.traffic_name(Some(id));
                // As in a criterion, a result keeps its name. No stream's name has a space.
                let key = if whole.get(name).is_some() { format!("stream {name}") } else { name.to_owned() };
                whole[key] = figures(rows.get(at + 1));
            }
            whole
        };
        if !outcome.procedure.has_steps() {
            return step(&outcome.rows);
        }
        let steps = outcome.rows.chunk_by(|one, other| one.load == other.load);
        steps.filter_map(|rows| Some((percent(rows[0].load?).to_string(), step(rows)))).collect()
    }

    fn procedure_json(&self, outcome: &MeasureOutcome) -> Json {
        let log = outcome.log.iter().map(|trial| {
            let (end, reason) = ending(trial);
            json!({
                "traffic": trial.traffic.map(|id| self.traffic_name(Some(id))),
                "load": json_number(percent(trial.load)),
                "pps": json_number(frame_rate(trial.pps)),
                "sent": trial.sent,
                "lost": trial.lost,
                "max_lateness": trial.max_lateness.0,
                "end": end,
                "reason": reason,
            })
        });
        let lifo = outcome.rows.iter().filter(|_| !outcome.serialisation.is_empty()).map(|row| {
            let read = |metric| lifo_latency(outcome, row, metric).map(json_number);
            (self.traffic_name(row.traffic), json!({ "mean": read(MEAN_LATENCY), "tagged": read(TAGGED_LATENCY) }))
        });
        let known = |quantity: Quantity| quantity.value.is_positive().then(|| json_number(quantity));
        let mut keys = json!({
            "procedure": outcome.procedure.name(),
            "order": outcome.step,
            "size": known(Quantity::new(outcome.size, Unit::Size)),
            "theoretical_pps": known(frame_rate(outcome.most_pps_either_way)),
            "line_rate_pps": known(frame_rate(outcome.most_pps)),
            "invalid": outcome.invalid,
            "departures": outcome.deviations,
            "notes": outcome.notes,
            "doubts": outcome.doubts,
            "why": self.why_json(&outcome.why),
            "lifo_latency": lifo.collect::<Json>(),
            "log": log.collect::<Json>(),
        });
        if let Procedure::MlrSearch(goals) = &outcome.procedure {
            keys["goals"] = json!({
                "duration": json_number(outcome.duration),
                "initial_duration": json_number(goals.initial_duration.unwrap_or(outcome.duration)),
                "duration_sum": json_number(goals.duration_sum),
                "exceed": json_number(percent(goals.exceed)),
                "width": json_number(percent(goals.width)),
                "timeout": json_number(goals.timeout),
            });
        }
        keys
    }

    fn check_json(&self, check: &Check) -> Json {
        let line = check.span.line(&self.program.sources);
        let has_passed = check.verdict == Verdict::Pass;
        let results: Map<_, _> = check.readings.iter().map(|(name, read)| (name.clone(), reading(read))).collect();
        json!({
            "source": check.source,
            "verdict": check.verdict,
            "observed": check.observed.map(observed_json),
            "observed_text": check.observed_text,
            "bound": check.bound,
            "binding": check.binding,
            "reason": check.reason,
            "file": line.map(|line| line.file),
            "line": line.map(|line| line.number),
            "line_text": line.filter(|_| !has_passed).map(line_text),
            "results": results,
            "readings": if has_passed { Vec::new() } else { telling_readings(check) },
            "parts": check.parts.as_ref().map(parts::verdicts_json),
        })
    }

    fn trial_json(&self, trial: &TrialOutcome) -> Json {
        let results = &trial.results;
        let of = |subject| metrics(&results.summary(&subject, None));
        let traffic = results.traffic().into_iter();
        let traffic = traffic.map(|id| (self.program.traffic(id).name.clone(), of(Subject::Traffic(vec![id]))));
        let steps = results.traffic().into_iter().filter(|&id| self.program.traffic(id).flow.is_some()).map(|id| {
            let step = |(number, label)| {
                let mut keys = of(Subject::Step(id, number));
                (keys["step"], keys["label"]) = (Json::from(number + 1), Json::from(label));
                keys
            };
            (self.program.traffic(id).name.clone(), results.steps(id).into_iter().enumerate().map(step).collect())
        });
        let ports =
            results.ports().into_iter().map(|id| (self.program.ports[id.0].name.clone(), of(Subject::Port(id))));
        let [tracked, untracked] = self.tracked_json(results);
        json!({
            "name": trial.name,
            "order": trial.step,
            "traffic": traffic.collect::<Map<_, _>>(),
            "steps": steps.collect::<Map<_, _>>(),
            "ports": ports.collect::<Map<_, _>>(),
            "all": of(Subject::All),
            "parts": tracked,
            "untracked": untracked,
            "shares": self.shares_json(results),
            "probes": results.probes.iter().map(|samples| (&samples.name, probe(samples))).collect::<Json>(),
            "actions": events::actions_json(&results.events),
            "links": self.links_json(&results.events),
            "listens": self.listens_json(results),
            "foreign": results.foreign,
            "why": self.why_json(&results.why),
            "tester": tester(&results.tester),
            "over_time": self.over_time_json(results),
        })
    }
}

fn line_text(line: SourceLine<'_>) -> String {
    let kept = line.text.floor_char_boundary(LONGEST_LINE_SHOWN);
    let cut = if kept < line.text.len() { " …" } else { "" };
    format!("{}{cut}", line.text[..kept].trim())
}

fn observed_json(observed: Value) -> Json {
    match observed {
        Value::Bool(truth) => truth.into(),
        Value::Quantity(quantity) => json_number(quantity),
    }
}

/// The results that a criterion reads, in words, unless its comparison says it all.
fn telling_readings(check: &Check) -> Vec<String> {
    // The reading of `min` or `max` of an `.each` names a part, which the comparison does not.
    let is_of_function = check.readings.iter().any(|(name, _)| name.contains(" for "));
    if check.readings.len() <= 1 && check.observed.is_some() && !is_of_function {
        return Vec::new();
    }
    check.readings.iter().filter_map(|(name, reading)| Some(format!("{name} = {}", reading.value()?))).collect()
}

/// That latency from last bit in to first bit out. A whole has none if its members' times on the links differ.
fn lifo_latency(measure: &MeasureOutcome, row: &Row, metric: Metric) -> Option<Time> {
    let own = measure.serialisation.iter().filter(|(id, _)| row.traffic.is_none_or(|traffic| traffic == *id));
    let mut times = own.map(|&(_, time)| time);
    let on_the_links = times.next().filter(|&first| times.all(|time| time == first))?;
    Some(Time(row.get(metric).value()?.value) - on_the_links)
}

/// How a trial ended, and why if it was invalid or not clean.
fn ending(trial: &LoggedTrial) -> (&'static str, Option<&str>) {
    match &trial.end {
        TrialEnd::Passed => ("passed", None),
        TrialEnd::Unclean(what) => ("lossy", Some(what)),
        TrialEnd::Lossy => ("lossy", None),
        TrialEnd::Invalid(why) => ("invalid", Some(why)),
    }
}

fn reading(reading: &Reading) -> Json {
    reading.value().map_or(Json::Null, json_number)
}

/// A dot in a result's name opens an object.
fn nested(metrics: impl IntoIterator<Item = Metric>, value: impl Fn(Metric) -> Option<Quantity>) -> Json {
    let mut keys = Json::Null;
    for metric in metrics {
        *metric.name().split('.').fold(&mut keys, |object, key| &mut object[key]) =
            value(metric).map(json_number).into();
    }
    keys
}

fn metrics(summary: &Summary) -> Json {
    nested(Metric::ALL.iter().map(|&(_, metric)| metric), |metric| summary.get(metric).value())
}

fn probe(probe: &ProbeSamples) -> Json {
    let mut keys = nested(PROBE_FIGURES, |metric| probe.figure(metric));
    let samples = probe.samples.iter();
    keys["samples"] =
        samples.map(|&(time, value)| json!([time.nanos().0, json_number(Quantity::number(value))])).collect();
    keys
}

fn tester(tester: &TesterReport) -> Json {
    json!({
        "faults": Vec::from_iter(tester.faults().map(Remark::to_string)),
        "doubts": Vec::from_iter(tester.doubts().map(Remark::to_string)),
        "notes": Vec::from_iter(tester.notes().map(Remark::to_string)),
        "codes": {
            "faults": Vec::from_iter(tester.faults().map(Remark::code)),
            "doubts": Vec::from_iter(tester.doubts().map(Remark::code)),
            "notes": Vec::from_iter(tester.notes().map(Remark::code)),
        },
        "max_lateness": tester.max_lateness.0,
        "late": tester.late,
        "dropped": tester.dropped,
        "longest_poll_gap": tester.longest_poll_gap.map(|gap| gap.0),
    })
}
