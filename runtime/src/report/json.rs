//! Results as JSON. Keys are only ever added.

use serde_json::{Map, Value as Json, json};
use trafspec_ir::program::{Metric, Step, Subject, Value};
use trafspec_ir::units::{Quantity, Unit};

use super::measure::{Column, MEAN_LATENCY, TAGGED_LATENCY, ending, frame_rate, percent, steps};
use super::{FORMAT, PROBE_FIGURES, Report, RunReport, VERSION, json_number, json_params, parts};
use crate::judge::{Check, TestOutcome, TrialOutcome};
use crate::procedures::{MeasureOutcome, Row};
use crate::results::{ProbeSamples, Reading, Remark, Summary, TesterReport};

impl RunReport<'_> {
    pub fn to_json(&self) -> Json {
        json!({
            "format": FORMAT,
            "verdict": self.verdict(),
            "simulated": self.simulated(),
            "backend": self.backend(),
            "version": VERSION,
            "spec": self.name(),
            "params": json_params(&self.common_params()),
            "tests": self.tests().map(|(spec, test, _)| spec.test_json(test)).collect::<Json>(),
        })
    }
}

impl Report<'_> {
    fn test_json(&self, test: &TestOutcome) -> Json {
        let by_name = |part: &dyn Fn(&MeasureOutcome) -> Json| -> Json {
            test.measures.iter().map(|outcome| (&outcome.name, part(outcome))).collect()
        };
        let declared = self.declared.get(&*test.name);
        json!({
            "name": test.name,
            "family": declared.map(|test| &test.family),
            "variables": declared.map(|test| json_params(&test.variables)),
            "spec": self.spec_name(),
            "params": json_params(&self.program.params),
            "tags": self.tags(test),
            "verdict": test.verdict(),
            "reasons": self.faults(test),
            "notes": test.notes,
            "checks": test.checks.iter().map(|check| self.check_json(check)).collect::<Json>(),
            "trials": test.trials.iter().map(|trial| self.trial_json(trial)).collect::<Json>(),
            "measures": by_name(&|outcome| self.measure_json(test, outcome)),
            "procedures": by_name(&|outcome| self.procedure_json(outcome)),
        })
    }

    /// Holds only results and members, so that a stream may be called `log` or `notes`.
    fn measure_json(&self, test: &TestOutcome, outcome: &MeasureOutcome) -> Json {
        let declared = self.declared.get(&*test.name).and_then(|test| test.steps.get(outcome.step));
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
        steps(outcome).filter_map(|rows| Some((percent(rows[0].load?).to_string(), step(rows)))).collect()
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
            let read = |metric| Column::Lifo(metric).read(outcome, row).map(json_number);
            (self.traffic_name(row.traffic), json!({ "mean": read(MEAN_LATENCY), "tagged": read(TAGGED_LATENCY) }))
        });
        let known = |quantity: Quantity| quantity.value.is_positive().then(|| json_number(quantity));
        json!({
            "procedure": outcome.procedure.name(),
            "size": known(Quantity::new(outcome.size, Unit::Size)),
            "theoretical_pps": known(frame_rate(outcome.most_pps_either_way)),
            "invalid": outcome.invalid,
            "departures": outcome.deviations,
            "notes": outcome.notes,
            "doubts": outcome.doubts,
            "why": self.why_json(&outcome.why),
            "lifo_latency": lifo.collect::<Json>(),
            "log": log.collect::<Json>(),
        })
    }

    fn check_json(&self, check: &Check) -> Json {
        let line = check.span.line(&self.program.sources);
        let observed = check.observed.map(|observed| match observed {
            Value::Bool(truth) => truth.into(),
            Value::Quantity(quantity) => json_number(quantity),
        });
        let results: Map<_, _> = check.readings.iter().map(|(name, read)| (name.clone(), reading(read))).collect();
        json!({
            "source": check.source,
            "verdict": check.verdict,
            "observed": observed,
            "bound": check.bound,
            "binding": check.binding,
            "reason": check.reason,
            "file": line.map(|line| line.file),
            "line": line.map(|line| line.number),
            "results": results,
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
        json!({
            "name": trial.name,
            "traffic": traffic.collect::<Map<_, _>>(),
            "steps": steps.collect::<Map<_, _>>(),
            "ports": ports.collect::<Map<_, _>>(),
            "all": of(Subject::All),
            "parts": self.tracked_json(results),
            "probes": results.probes.iter().map(|samples| (&samples.name, probe(samples))).collect::<Json>(),
            "actions": super::events::actions_json(&results.events),
            "links": self.links_json(&results.events),
            "listens": self.listens_json(results),
            "foreign": results.foreign,
            "why": self.why_json(&results.why),
            "tester": tester(&results.tester),
        })
    }
}

fn reading(reading: &Reading) -> Json {
    reading.value().map_or(Json::Null, json_number)
}

/// A dot in a result's name opens an object.
pub(super) fn nested(metrics: impl IntoIterator<Item = Metric>, value: impl Fn(Metric) -> Option<Quantity>) -> Json {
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
