//! A trial's `allow` and `link` statements.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value as Json, json};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;

use crate::report::json_number;

pub(super) struct LinksPlan {
    may_be_down: Vec<String>,
    /// A port's name, its new state, and the time.
    changes: Vec<(String, &'static str, Time)>,
}

impl LinksPlan {
    pub fn new(trial: &Trial) -> Option<Self> {
        let name = |port| trial.port(port).name.clone();
        let changes = trial.links.changes.iter().map(|change| (name(change.port), change.state(), change.after));
        let may_be_down = trial.links.ports().into_iter().map(name).collect();
        (!trial.links.is_empty()).then_some(Self { may_be_down, changes: changes.collect() })
    }

    pub fn to_json(&self) -> Json {
        let changes = self.changes.iter();
        let changes = changes.map(|(port, state, at)| json!({ "port": port, "state": state, "at": json_number(*at) }));
        json!({ "may_be_down": self.may_be_down, "changes": changes.collect::<Json>() })
    }
}

impl Display for LinksPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "    may be down: {}; predictions are for links that stay up", self.may_be_down.join(", "))?;
        self.changes.iter().try_for_each(|(port, state, at)| writeln!(out, "    link {port} {state} after {at}"))
    }
}
