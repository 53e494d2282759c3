//! `worst_latency`, which is predicted and not measured.

use std::collections::HashMap;

use trafspec_ir::predict::LatencyBounds;
use trafspec_ir::program::{Figure, Metric, Port, Program, ResultRef, Test};
use trafspec_ir::trial::Trial;

use crate::results::Reading;

const WORST_LATENCY: Metric = Metric::Figure(Figure::WorstLatency);

/// By step, for the trials whose criteria ask.
pub(crate) struct Bounds(HashMap<usize, LatencyBounds>);

impl Bounds {
    pub fn new(program: &Program, test: &Test, ports: &[Port]) -> Self {
        let results = test.criteria().flat_map(|criterion| criterion.condition.results());
        let asked: Vec<usize> = results.filter(|r| r.metric == WORST_LATENCY).map(|result| result.step).collect();
        let bounds = test.trials().filter(|(step, _)| asked.contains(step)).filter_map(|(step, spec)| {
            Some((step, LatencyBounds::new(&test.dut, &Trial::new(program, ports, spec).ok()?)))
        });
        Self(bounds.collect())
    }

    /// `None` for any other result.
    pub fn read(&self, result: &ResultRef) -> Option<Reading> {
        let bounds = self.0.get(&result.step).filter(|_| result.metric == WORST_LATENCY)?;
        Some(bounds.worst(&result.subject).map_or_else(Reading::Unmeasured, |time| Reading::Value(time.into())))
    }
}
