//! `worst_latency`, which is predicted and not measured.

use std::collections::{HashMap, HashSet};

use trafspec_ir::predict::LatencyBounds;
use trafspec_ir::program::{Figure, Metric, Port, Program, ResultRef, Test};
use trafspec_ir::trial::Trial;

use crate::results::Reading;

pub(super) const WORST_LATENCY: Metric = Metric::Figure(Figure::WorstLatency);

/// The bounds of each trial that a criterion asks about, by its index in `Test::steps`.
pub(super) struct Predictions(HashMap<usize, LatencyBounds>);

impl Predictions {
    pub fn new(program: &Program, test: &Test, ports: &[Port]) -> Self {
        let results = test.criteria().flat_map(|criterion| criterion.condition.results());
        let asked: HashSet<usize> =
            results.filter(|result| result.metric == WORST_LATENCY).map(|result| result.step).collect();
        let mut bounds = HashMap::new();
        for (step, spec) in test.trials() {
            if asked.contains(&step)
                && let Ok(trial) = Trial::new(program, ports, spec)
            {
                bounds.insert(step, LatencyBounds::new(&test.dut, &trial));
            }
        }
        Self(bounds)
    }

    pub fn worst_latency(&self, result: &ResultRef) -> Reading {
        let Some(bounds) = self.0.get(&result.step) else {
            return Reading::Unmeasured("its trial cannot be sent on these ports".to_owned());
        };
        match bounds.worst(&result.subject) {
            Ok(time) => Reading::Value(time.into()),
            Err(why) => Reading::Unmeasured(why),
        }
    }
}
