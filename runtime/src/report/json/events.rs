//! The actions and link changes of a trial.

use serde_json::{Value as Json, json};

use super::JsonWriter;
use crate::report::json_number;
use crate::results::{ActionRun, Events, LinkChange, LinkHistory};

impl JsonWriter<'_> {
    pub(super) fn links_json(&self, events: &Events) -> Json {
        let change = |change: &LinkChange| {
            json!({
                "state": change.state(),
                "at": json_number(change.at),
                "earliest": json_number(change.earliest),
                "latest": json_number(change.latest),
                "by_tester": change.by_tester,
            })
        };
        let link = |link: &LinkHistory| {
            let changes: Json = link.changes.iter().map(change).collect();
            (&self.program.ports[link.port.0].name, json!({ "up_at_start": link.up_at_start, "changes": changes }))
        };
        events.links.iter().map(link).collect()
    }
}

pub(super) fn actions_json(events: &Events) -> Json {
    let run =
        |run: &ActionRun| json!({ "name": run.name, "start": json_number(run.start), "end": json_number(run.end) });
    events.actions.iter().map(run).collect()
}
