//! Pass criteria: expressions whose only unknowns are results.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{ListenId, Metric, Operator, PortId, Selectors, TrafficId, Value};
use crate::limits;
use crate::source::Span;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Criterion {
    /// The condition as written: `voice.lost == 0`.
    pub source: String,
    /// For `expect … for i in list`, which member this is: `i = 3`.
    pub binding: Option<String>,
    /// Of the condition.
    pub span: Span,
    /// Stored in postfix order, where `apply` gives an operator and its number of operands.
    #[schemars(with = "Vec<Postfix>")]
    pub condition: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Value(Value),
    Result(Box<ResultRef>),
    Apply(Operator, Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResultRef {
    /// The index in `Test::steps` of the trial or measure that gives it.
    pub step: usize,
    /// The step of a `frame_loss`: 0.9 in `f[90%].loss`. For `mlrsearch`, the loss of a goal.
    pub load: Option<crate::units::Exact>,
    pub subject: Subject,
    /// `.at(port)`: only what arrived there.
    pub at: Option<PortId>,
    #[serde(default, skip_serializing_if = "Selectors::is_empty")]
    pub selectors: Selectors,
    pub metric: Metric,
    /// `baseline(…)`: the value that an earlier run found, and not this one's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub baseline: bool,
    /// For reports, with indices evaluated: `s[3].latency.max`.
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// One stream, or the members of a family or list. Those that the trial does not send are left out.
    Traffic(Vec<TrafficId>),
    /// One step of a flow, counted from 0.
    Step(TrafficId, usize),
    /// The frames sent with this outer DSCP.
    Class(u8),
    /// What was sent to, or arrived on, this port.
    Port(PortId),
    /// A whole trial, or a whole measure.
    All,
    /// What a `watch` of this trial sampled.
    Probe(String),
    /// When a timed action of this trial ran.
    Action(String),
    /// When the link of this port changed.
    Link(PortId),
    /// What the device itself sent.
    Listen(ListenId),
}

impl Expr {
    /// Every result that the expression reads, from left to right.
    pub fn results(&self) -> Vec<&ResultRef> {
        let mut results = Vec::new();
        self.visit(&mut |node| {
            if let Self::Result(result) = node {
                results.push(&**result);
            }
        });
        results
    }

    /// The results with `.each` for whose every part the expression has a value of its own. Those that it only sums
    /// up, as in `max(s.each(ipv4.dst).lost)`, are left out.
    pub fn results_by_part(&self) -> Vec<&ResultRef> {
        match self {
            Self::Result(result) if !result.selectors.each.is_empty() => vec![&**result],
            Self::Apply(operator, operands) if operator.over_parts().is_none() => {
                operands.iter().flat_map(Self::results_by_part).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Visits operands before their operator.
    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        if let Self::Apply(_, operands) = self {
            operands.iter().for_each(|operand| operand.visit(visit));
        }
        visit(self);
    }
}

/// Expressions are stored in postfix order, because JSON readers limit nesting.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Postfix {
    Value(Value),
    Result(Box<ResultRef>),
    Apply(Operator, usize),
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut items = Vec::new();
        self.visit(&mut |node| {
            items.push(match node {
                Self::Value(value) => Postfix::Value(*value),
                Self::Result(result) => Postfix::Result(result.clone()),
                Self::Apply(operator, operands) => Postfix::Apply(*operator, operands.len()),
            });
        });
        items.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let malformed = || D::Error::custom("a criterion is malformed");
        let mut stack: Vec<(Self, usize)> = Vec::new();
        for item in Vec::<Postfix>::deserialize(deserializer)? {
            let (node, depth) = match item {
                Postfix::Value(value) => (Self::Value(value), 0),
                Postfix::Result(result) => (Self::Result(result), 0),
                Postfix::Apply(operator, count) => {
                    let first = stack.len().checked_sub(count).ok_or_else(malformed)?;
                    let (operands, depths): (Vec<Self>, Vec<usize>) = stack.drain(first..).unzip();
                    (Self::Apply(operator, operands), depths.into_iter().max().unwrap_or(0) + 1)
                }
            };
            if depth > limits::CRITERION_DEPTH {
                return Err(malformed());
            }
            stack.push((node, depth));
        }
        stack.pop().filter(|_| stack.is_empty()).map(|(node, _)| node).ok_or_else(malformed)
    }
}
