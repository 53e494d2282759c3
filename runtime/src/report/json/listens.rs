//! What each `listen` heard in a trial.

use serde_json::{Value as Json, json};
use trafspec_ir::program::{ListenQuery, Metric, PortId};

use super::{JsonWriter, nested};
use crate::results::{ListenResults, TrialResults};

/// The counts that cover a whole `listen`, and not only the frames of an `.arrived`.
fn whole_listens(results: &TrialResults) -> impl Iterator<Item = &ListenResults> {
    results.listens.iter().filter(|listen| listen.query == ListenQuery::whole(listen.query.listen))
}

impl JsonWriter<'_> {
    pub(super) fn listens_json(&self, results: &TrialResults) -> Json {
        let entry = |listen: &ListenResults| {
            let mut keys = heard_json(listen, None);
            let port = |&port: &PortId| (&self.program.ports[port.0].name, heard_json(listen, Some(port)));
            keys["ports"] = listen.by_port.keys().map(port).collect();
            (&self.program.listens[listen.query.listen.0].name, keys)
        };
        whole_listens(results).map(entry).collect()
    }
}

fn heard_json(listen: &ListenResults, at: Option<PortId>) -> Json {
    let heard = listen.heard(at);
    let amounts = Metric::OF_LISTENS.into_iter().filter(|metric| metric.counts_arrivals());
    let mut keys = nested(amounts, |metric| listen.amount(metric, &heard.received));
    let times = heard.received.times.filter(|_| heard.untimed.is_none());
    keys["first_arrival"] = json!(times.map(|(first, _)| first.0));
    keys["last_arrival"] = json!(times.map(|(_, last)| last.0));
    keys["damaged"] = heard.damaged.frames.into();
    keys["in_doubt"] = heard.in_doubt.frames.into();
    keys
}
