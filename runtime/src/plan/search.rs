//! A `search`: its values, and what the rounds at the two ends of its list would send.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Port, Program, Search, Test};
use trafspec_ir::source::Problem;

use super::TestPlan;
use super::frames::Decoder;
use crate::report::count;

/// Of a longer list, the text shows only the first values and the last.
const VALUES_SHOWN: usize = 8;

pub(super) struct SearchPlan {
    name: String,
    values: Vec<String>,
    most_rounds: u32,
    /// The easiest round and the hardest, each with its value. A list of one value has only one.
    rounds: Vec<(String, TestPlan)>,
}

impl SearchPlan {
    pub fn new(
        program: &Program,
        ports: &[Port],
        test: &Test,
        (step, search): (usize, &Search),
        decoder: &mut Decoder,
    ) -> Result<Self, Vec<Problem>> {
        let mut rounds = Vec::new();
        for round in search.ends() {
            let as_test = test.round((step, search), round);
            rounds.push((round.label.clone(), TestPlan::new(program, ports, &as_test, step, decoder)?));
        }
        let values = search.rounds.iter().map(|round| round.label.clone()).collect();
        Ok(Self { name: search.name.clone(), values, most_rounds: search.most_rounds(), rounds })
    }

    pub fn to_json(&self) -> (String, Json) {
        let rounds = self.rounds.iter().map(|(value, plan)| {
            let mut keys = plan.to_json();
            keys["value_text"] = json!(value);
            keys
        });
        let rounds: Json = rounds.collect();
        (self.name.clone(), json!({ "values": self.values, "most_rounds": self.most_rounds, "rounds": rounds }))
    }
}

impl Display for SearchPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut shown: Vec<&str> = self.values.iter().map(String::as_str).collect();
        if shown.len() > VALUES_SHOWN {
            shown.splice(VALUES_SHOWN / 2..shown.len() - 1, ["…"]);
        }
        let values = count(self.values.len() as u64);
        writeln!(
            out,
            "  search {} in [{}]: up to {} of {values} values are tried",
            self.name,
            shown.join(", "),
            self.most_rounds
        )?;
        for (value, plan) in &self.rounds {
            writeln!(out, "    round with {} = {value}", self.name)?;
            plan.to_string().lines().try_for_each(|line| writeln!(out, "    {line}"))?;
        }
        Ok(())
    }
}
