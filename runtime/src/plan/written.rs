//! Packets and criteria as the compiler worked them out, so that a change inside a `let` shows in a plan.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Program, Test, Traffic};

use crate::notation::{Hint, Names, Node, Notation};
use crate::report::title;

/// The attributes of traffic that say what its frames hold, by their names in a spec.
pub(super) struct Contents(Vec<(&'static str, String)>);

impl Contents {
    pub fn new(program: &Program, traffic: &Traffic) -> Self {
        let mut attributes = Vec::new();
        let mut add = |name, value: Node, hint| {
            if value != Node::Unset && value != Node::List(Vec::new()) {
                attributes.push((name, Notation::BRIEF.show(&value, hint)));
            }
        };
        match &traffic.replay {
            Some(replay) => {
                let mut replay = Names::new(program).resolved(Node::of(replay));
                for name in ["only", "skip", "pop", "push", "rewrite", "reply_rewrite"] {
                    add(name, replay.take(name), Hint::Plain);
                }
            }
            None => add("packet", Node::of(&traffic.packet), Hint::Plain),
        }
        // A size that does not vary is in the line above these.
        add("size", Node::of(&traffic.size.as_ref().filter(|size| size.value.constant().is_none())), Hint::Bytes);
        add("arrives", Node::of(&traffic.arrives), Hint::Plain);
        if let Some(flow) = &traffic.flow {
            add("reply", Node::of(&flow.reply), Hint::Plain);
            add("reply_arrives", Node::of(&flow.reply_arrives), Hint::Plain);
        }
        Self(attributes)
    }

    pub fn add_to(&self, keys: &mut Json) {
        keys["contents"] = self.0.iter().map(|(name, text)| (*name, json!(text))).collect();
    }

    /// Each line starts with the traffic's name, so that a hunk of a diff says whose it is.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Display {
        fmt::from_fn(move |out| self.0.iter().try_for_each(|(key, text)| writeln!(out, "      {name}.{key} = {text}")))
    }
}

pub(super) struct CriterionPlan {
    pub written: String,
    /// This has every function expanded and every constant worked out.
    pub condition: String,
}

impl CriterionPlan {
    pub fn all_of(program: &Program, test: &Test) -> Vec<Self> {
        let tree = Node::of(test);
        let tree = Names::of_test(program, &tree).resolved(tree);
        let conditions = tree.get("steps").items().iter().filter(|step| step.variant() == "expect");
        let plans = test.criteria().zip(conditions).map(|(criterion, step)| Self {
            written: title(&criterion.source, criterion.binding.as_deref()),
            condition: Notation::BRIEF.plain(step.content()),
        });
        plans.collect()
    }
}

impl Display for CriterionPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "  expect {}", self.written)?;
        if self.condition != self.written {
            writeln!(out, "    that is {}", self.condition)?;
        }
        Ok(())
    }
}
