//! Results as JSON. Keys are only ever added.

use serde_json::{Map, Value as Json, json};
use trafspec_ir::{Metric, Subject, Value};

use super::{FORMAT, Report, VERSION, json_number, json_params};
use crate::{Check, Reading, Summary, TestOutcome, TesterReport, TrialOutcome};

impl Report<'_> {
    pub fn to_json(&self) -> Json {
        json!({
            "format": FORMAT,
            "verdict": self.verdict(),
            "simulated": self.simulated,
            "backend": self.backend,
            "version": VERSION,
            "spec": self.spec_name(),
            "params": json_params(&self.program.params),
            "tests": self.tests.iter().map(|(test, _)| self.test_json(test)).collect::<Json>(),
        })
    }

    fn test_json(&self, test: &TestOutcome) -> Json {
        json!({
            "name": test.name,
            "verdict": test.verdict(),
            "reasons": self.faults(test),
            "checks": test.checks.iter().map(|check| self.check_json(check)).collect::<Json>(),
            "trials": test.trials.iter().map(|trial| self.trial_json(trial)).collect::<Json>(),
            "measures": {},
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
        })
    }

    fn trial_json(&self, trial: &TrialOutcome) -> Json {
        let results = &trial.results;
        let of = |subject| metrics(&results.summary(&subject, None));
        let traffic = results.traffic().into_iter();
        let traffic = traffic.map(|id| (self.program.traffic(id).name.clone(), of(Subject::Traffic(vec![id]))));
        let ports =
            results.ports().into_iter().map(|id| (self.program.ports[id.0].name.clone(), of(Subject::Port(id))));
        json!({
            "name": trial.name,
            "traffic": traffic.collect::<Map<_, _>>(),
            "ports": ports.collect::<Map<_, _>>(),
            "all": of(Subject::All),
            "foreign": results.foreign,
            "tester": tester(&results.tester),
        })
    }
}

fn reading(reading: &Reading) -> Json {
    reading.value().map_or(Json::Null, json_number)
}

/// A dot in a result's name opens an object.
fn metrics(summary: &Summary) -> Json {
    let mut keys = Json::Null;
    for &(name, metric) in Metric::ALL {
        *name.split('.').fold(&mut keys, |object, key| &mut object[key]) = reading(&summary.get(metric));
    }
    keys
}

fn tester(tester: &TesterReport) -> Json {
    json!({
        "faults": tester.faults,
        "doubts": tester.doubts,
        "notes": tester.notes,
        "max_lateness": tester.max_lateness.0,
        "late": tester.late,
        "dropped": tester.dropped,
        "longest_poll_gap": tester.longest_poll_gap.map(|gap| gap.0),
    })
}
