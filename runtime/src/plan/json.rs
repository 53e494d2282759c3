//! A plan as JSON, in the units and with the keys of results.

use serde_json::{Map, Value as Json, json};
use trafspec_ir::units::Time;

use super::flows::ConnectionsPlan;
use super::{MeasurePlan, Plan, PortPlan, Rates, SearchPlan, StreamPlan, TestPlan, TrialPlan};
use crate::report::{FORMAT, json_number, json_params};

impl Plan {
    pub fn to_json(&self) -> Json {
        let tests = self.tests.iter().map(TestPlan::to_json);
        json!({ "format": FORMAT, "params": json_params(&self.params), "tests": tests.collect::<Json>() })
    }

    /// The plans of several specs, each after its name, as one list of tests. The params at the top are those that have
    /// the same value in every spec.
    pub fn json_of(plans: &[(String, Self)]) -> Json {
        let mut tests = Vec::new();
        let mut common = plans.first().map(|(_, plan)| plan.params.clone()).unwrap_or_default();
        for (spec, plan) in plans {
            common.retain(|param| plan.params.contains(param));
            for test in plan.to_json()["tests"].as_array_mut().into_iter().flatten() {
                test["spec"] = json!(spec);
                test["params"] = json_params(&plan.params).into();
                tests.push(test.take());
            }
        }
        let duration = json_number(Time(plans.iter().map(|(_, plan)| plan.duration().0).sum()));
        json!({ "format": FORMAT, "params": json_params(&common), "duration": duration, "tests": tests })
    }
}

impl TestPlan {
    pub(super) fn to_json(&self) -> Json {
        json!({
            "name": self.name,
            "trials": self.trials.iter().map(trial).collect::<Json>(),
            "measures": self.measures.iter().map(MeasurePlan::to_json).collect::<Map<_, _>>(),
            "searches": self.searches.iter().map(SearchPlan::to_json).collect::<Map<_, _>>(),
            "criteria": self.criteria.iter().map(|criterion| &*criterion.written).collect::<Json>(),
            "conditions": self.criteria.iter().map(|criterion| &*criterion.condition).collect::<Json>(),
            "duration": json_number(self.duration),
        })
    }
}

fn trial(trial: &TrialPlan) -> Json {
    json!({
        "name": trial.name,
        "measured_rates": trial.measured_rates,
        "frames": trial.frames,
        "duration": json_number(trial.duration),
        "settle": json_number(trial.settle),
        "traffic": trial.streams.iter().map(stream).collect::<Map<_, _>>(),
        "ports": trial.ports.iter().map(port).collect::<Map<_, _>>(),
        "connections": trial.connections.as_ref().map(ConnectionsPlan::to_json),
        "links": trial.links.as_ref().map(super::LinksPlan::to_json),
        "listens": trial.listens.iter().map(super::ListenPlan::to_json).collect::<Map<_, _>>(),
        "parts": trial.parts.iter().map(super::PartsPlan::to_json).collect::<Json>(),
        "prediction": trial.prediction.to_json(),
    })
}

fn stream(stream: &StreamPlan) -> (String, Json) {
    let mut keys = rates(&stream.rates);
    keys["from"] = json!(stream.from);
    keys["to"] = json!(stream.to);
    keys["any"] = json!(stream.shared);
    keys["headers"] = json!(stream.headers);
    keys["size"] = json!({ "min": stream.least_size, "mean": json_number(stream.mean_size), "max": stream.most_size });
    keys["burst"] = json!(stream.burst);
    if let Some(rate) = stream.burst_rate {
        keys["burst_pps"] = json_number(rate);
    }
    if let Some((mtu, mean)) = stream.fragments {
        keys["fragments"] = json!({ "max_size": mtu, "mean_count": json_number(mean) });
    }
    if stream.bad_fcs {
        keys["fcs"] = json!("bad");
    }
    keys["start"] = json_number(stream.start);
    keys["duration"] = json_number(stream.duration);
    if let Some(answer) = &stream.answer {
        keys["answer"] = json!(answer);
    }
    if let Some(flow) = &stream.flow {
        keys["conversations"] = json!(flow.conversations);
        keys["cps"] = json_number(flow.rate);
        keys["steps"] = json!(flow.steps);
        if let Some(remembered) = flow.remembered {
            keys["reflected"] = json!(remembered);
        }
        keys["length"] = json_number(flow.length);
        for (side, sent, bits) in &flow.sides {
            keys[side] = rates(sent);
            keys[side]["bits"] = json_number(*bits);
        }
    }
    stream.contents.add_to(&mut keys);
    stream.first_frames.add_to(&mut keys);
    (stream.name.clone(), keys)
}

fn port(port: &PortPlan) -> (String, Json) {
    (port.name.clone(), json!({ "speed": json_number(port.speed), "tx": rates(&port.tx), "rx": rates(&port.rx) }))
}

fn rates(rates: &Rates) -> Json {
    json!({
        "frames": rates.frames,
        "pps": json_number(rates.pps),
        "bps": json_number(rates.bps),
        "l2_bps": json_number(rates.l2_bps),
        "load": json_number(rates.load),
    })
}
