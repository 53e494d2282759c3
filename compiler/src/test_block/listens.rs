//! Tells each trial what its test's criteria ask of `listen`s, so that it counts nothing else.

use std::collections::HashSet;

use trafspec_ir::program::{ListenQuery, Step};

pub(super) fn add_queries(steps: &mut [Step]) {
    let mut asked = Vec::new();
    let mut seen = HashSet::new();
    for (index, step) in steps.iter().enumerate() {
        for result in step.results(index) {
            let Some(query) = ListenQuery::of(result) else { continue };
            // The reports give all that a `listen` heard, whichever part of it is judged.
            for query in [ListenQuery::whole(query.listen), query] {
                if seen.insert((result.step, query.clone())) {
                    asked.push((result.step, query));
                }
            }
        }
    }
    for (step, query) in asked {
        if let Step::Trial(trial) = &mut steps[step] {
            trial.listens.push(query);
        }
    }
}
