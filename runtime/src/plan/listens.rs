//! What a trial listens for.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value as Json, json};
use trafspec_ir::program::ListenQuery;
use trafspec_ir::trial::Trial;

pub(super) struct ListenPlan {
    name: String,
    on: Vec<String>,
    pattern: String,
}

impl ListenPlan {
    pub fn all_of(trial: &Trial) -> Vec<Self> {
        let whole = trial.listens.iter().filter(|(_, query)| *query == ListenQuery::whole(query.listen));
        let plans = whole.map(|(listen, _)| Self {
            name: listen.name.clone(),
            on: listen.on.iter().map(|&port| trial.port(port).name.clone()).collect(),
            pattern: listen.pattern.to_string(),
        });
        plans.collect()
    }

    pub fn to_json(&self) -> (String, Json) {
        (self.name.clone(), json!({ "on": self.on, "match": self.pattern }))
    }
}

impl Display for ListenPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "    listen {} on {}: {}", self.name, self.on.join(", "), self.pattern)
    }
}
