//! The way to a result: `baseline.voice.at(b).latency.p99`.

use std::rc::Rc;

use trafspec_grammar::tree::{BlockKind, Name, Step};
use trafspec_ir::{Metric, Problem, Span};

use super::Pending;
use crate::declare::attributes_of;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error, nearest, suggest};
use crate::scope::Scope;
use crate::value::{Given, Value};

/// Whose results are meant, as far as the path has said.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub trial: Option<String>,
    pub owner: Option<Owner>,
    /// The port of `.at(…)`.
    pub at: Option<Given>,
    /// `latency.` in `voice.latency.p99`; empty until then.
    group: String,
    /// The path so far, with indices evaluated.
    pub text: String,
}

#[derive(Clone)]
pub(crate) enum Owner {
    /// Traffic, or a port.
    Declared(Given),
    Class(u8),
    All,
}

/// The results of flows, which traffic may not be named like either.
const FLOW_RESULTS: [&str; 3] = ["started", "completed", "cps"];

/// The words that can follow `group`.
fn words_after(group: &str) -> Vec<&'static str> {
    let mut words: Vec<_> =
        Metric::ALL.iter().filter_map(|(name, _)| name.strip_prefix(group)?.split('.').next()).collect();
    words.dedup();
    words
}

pub(crate) fn is_result_name(name: &str) -> bool {
    words_after("").contains(&name) || FLOW_RESULTS.contains(&name)
}

impl From<Selection> for Value {
    fn from(selection: Selection) -> Self {
        Self::Selection(Rc::new(selection))
    }
}

impl Selection {
    fn of(owner: Owner, text: String) -> Self {
        Self { owner: Some(owner), text, ..Self::default() }
    }

    pub(crate) fn all() -> Value {
        Self::of(Owner::All, "all".to_owned()).into()
    }

    pub(crate) fn class(dscp: &Given) -> Outcome<Value> {
        Ok(Self::of(Owner::Class(dscp.whole("a DSCP", 0, 63)? as u8), format!("class({})", dscp.value)).into())
    }

    pub(crate) fn trial(name: &str) -> Value {
        Self { trial: Some(name.to_owned()), text: name.to_owned(), ..Self::default() }.into()
    }

    /// Says how to finish a path that stops short of a result.
    pub(crate) fn next_step(&self) -> String {
        match self.owner {
            None => format!("`{0}` is a trial; name traffic and a result, as in `{0}.all.lost`", self.text),
            Some(_) => format!("add a dot and one of: {}", words_after(&self.group).join(", ")),
        }
    }

    /// The results that belong to a value.
    fn belonging_to(given: &Given) -> Outcome<Self> {
        match &given.value {
            Value::Selection(selection) => Ok(Self::clone(selection)),
            Value::Member(_) | Value::Family(_) | Value::List(_) => {
                Ok(Self::of(Owner::Declared(given.clone()), given.value.label()))
            }
            _ => given.mismatch("traffic or a port before the dot").fail(),
        }
    }

    fn within(self, trial: Self) -> Value {
        Self { text: format!("{}.{}", trial.text, self.text), trial: trial.trial, ..self }.into()
    }

    fn unknown(&self, word: &str, span: Span) -> Problem {
        let mut known = words_after(&self.group);
        let owner = match &self.owner {
            Some(Owner::Declared(given)) if self.group.is_empty() => Some(&given.value),
            _ => None,
        };
        let (what, plural) = match owner {
            Some(Value::Member(member)) => {
                known.extend(attributes_of(member.kind));
                ("result or attribute", "results and attributes")
            }
            Some(Value::Family(family)) if attributes_of(family.kind).contains(&word) => {
                return error(span, format!("each member of `{}` has its own `{word}`", family.name))
                    .help(format!("pick one, as in `{}[…].{word}`", family.name));
            }
            _ => ("result", "results"),
        };
        let meant = match word {
            "avg" | "average" => Some("mean"),
            "median" => Some("p50"),
            "dropped" | "drops" => Some("lost"),
            "delay" => Some("latency"),
            _ => None,
        };
        let meant = meant.filter(|meant| known.contains(meant)).or_else(|| nearest(word, known.iter().copied()));
        error(span, format!("`{}` has no {what} `{word}`", self.text)).help(match word {
            "pps" | "bps" | "l2_bps" if self.group.is_empty() => format!("did you mean `rx.{word}` or `tx.{word}`?"),
            _ => suggest(meant.unwrap_or(word), &known, plural),
        })
    }
}

impl<'a> Compiler<'a> {
    /// Takes one step toward a result. `span` runs from the start of the path to the end of this step.
    pub(crate) fn select(&mut self, current: &Given, step: &'a Step, scope: &Scope<'a>, span: Span) -> Outcome<Value> {
        let mut selection = Selection::belonging_to(current)?;
        let step_span = scope.span(step.span());
        match (step, &selection.owner) {
            (Step::Member(Name { text, .. }), None) => {
                let value = if text == "all" { Selection::all() } else { self.name(text, step_span, scope)? };
                Ok(Selection::belonging_to(&Given { value, span: step_span })?.within(selection))
            }
            (Step::Method(call), None) if call.name.text == "class" => {
                let value = Selection::class(&self.arguments(call, scope)?.exactly(["dscp"])?[0])?;
                Ok(Selection::belonging_to(&Given { value, span: step_span })?.within(selection))
            }
            (Step::Index(indices, _), Some(Owner::Declared(owner)))
                if selection.group.is_empty() && selection.at.is_none() =>
            {
                let member = Given { value: self.index(owner, indices, scope, span)?, span };
                let trial = Selection { text: selection.trial.clone().unwrap_or_default(), ..selection };
                Ok(Selection::belonging_to(&member)?.within(trial))
            }
            (Step::Method(call), Some(_))
                if call.name.text == "at" && selection.group.is_empty() && selection.at.is_none() =>
            {
                let [port] = self.arguments(call, scope)?.exactly(["port"])?;
                selection.text += &format!(".at({})", port.member(BlockKind::Port)?.name);
                Ok(Selection { at: Some(port), ..selection }.into())
            }
            (Step::Member(Name { text: word, .. }), Some(_)) => {
                if !words_after(&selection.group).contains(&&**word) {
                    return selection.unknown(word, step_span).fail();
                }
                selection.text += &format!(".{word}");
                selection.group += word;
                Ok(match Metric::from_name(&selection.group) {
                    Some(metric) => Pending::result(selection, metric, span),
                    None => Selection { group: selection.group + ".", ..selection }.into(),
                })
            }
            _ => {
                error(step_span, format!("this cannot follow `{}`", selection.text)).help(selection.next_step()).fail()
            }
        }
    }
}
