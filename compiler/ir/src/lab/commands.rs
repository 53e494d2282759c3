//! The commands that a lab file binds to a spec's actions and probes.

use std::collections::BTreeMap;

use super::file::suggest;
use crate::program::{Action, Watch};
use crate::source::{Problem, Span};
use crate::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub program: String,
    pub arguments: Vec<String>,
    pub timeout: Time,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bindings {
    pub(super) actions: BTreeMap<String, Command>,
    pub(super) probes: BTreeMap<String, Command>,
}

impl Bindings {
    pub fn action(&self, action: &Action) -> Result<&Command, Problem> {
        find(&self.actions, "action", &action.name, action.span, ", or run with `--skip-actions`")
    }

    pub fn probe(&self, watch: &Watch) -> Result<&Command, Problem> {
        find(&self.probes, "probe", &watch.probe, watch.span, "")
    }
}

fn find<'a>(
    bound: &'a BTreeMap<String, Command>,
    kind: &str,
    name: &str,
    span: Span,
    otherwise: &str,
) -> Result<&'a Command, Problem> {
    bound.get(name).ok_or_else(|| {
        let mut help = format!("put `{name} = [\"program\", \"argument\"]` under [{kind}s] in a lab file{otherwise}");
        if !bound.is_empty() {
            let known: Vec<&str> = bound.keys().map(String::as_str).collect();
            help = format!("{}\nor {help}", suggest(name, &known));
        }
        Problem::error(format!("no command is bound to the {kind} `{name}`")).at(span, "here").help(help)
    })
}
