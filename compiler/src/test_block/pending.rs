//! Values that wait for a trial's results. They name no trial unless the spec does, so `let` can hold them.

use std::rc::Rc;

use trafspec_ir::program::{Metric, Operator};
use trafspec_ir::source::Span;
use trafspec_ir::units::{Exact, Quantity, Unit};
use trafspec_ir::{limits, program as ir};

use super::Selection;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error, warning};
use crate::value::{Given, Value};

pub(crate) struct Pending {
    pub node: Node,
    /// Some value of the right unit, to check operators against.
    pub sample: ir::Value,
    depth: usize,
}

pub(crate) enum Node {
    Known(ir::Value),
    Result(Box<Selection>, Metric, Span),
    Apply(Operator, Vec<Rc<Pending>>),
}

impl Pending {
    pub(super) fn result(selection: Selection, metric: Metric, span: Span) -> Value {
        let sample = ir::Value::Quantity(Quantity::new(1, metric.unit()));
        Value::Pending(Rc::new(Self { node: Node::Result(selection.into(), metric, span), sample, depth: 0 }))
    }

    pub(crate) fn apply(
        operator: Operator,
        operands: &[Given],
        samples: &[ir::Value],
        sample: ir::Value,
        span: Span,
    ) -> Outcome<Value> {
        let operand = |(given, known): (&Given, &ir::Value)| match &given.value {
            Value::Pending(pending) => pending.clone(),
            _ => Rc::new(Self { node: Node::Known(*known), sample: *known, depth: 0 }),
        };
        let operands: Vec<_> = operands.iter().zip(samples).map(operand).collect();
        let depth = 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0);
        if depth > limits::CRITERION_DEPTH {
            return error(span, format!("a criterion is limited to {} operators in a row", limits::CRITERION_DEPTH))
                .help("use `sum(list)`, or `expect … for`")
                .fail();
        }
        // A sample of 0 would fit any unit, and could not be divided by.
        let sample = match sample {
            ir::Value::Quantity(quantity) => ir::Value::Quantity(Quantity::new(1, quantity.unit)),
            truth => truth,
        };
        Ok(Value::Pending(Rc::new(Self { node: Node::Apply(operator, operands), sample, depth })))
    }

    pub(crate) fn sample_value(&self) -> Value {
        self.sample.into()
    }

    /// The result that this is, or the first of those that it adds up.
    fn plain_result(&self) -> Option<(&Selection, Metric)> {
        match &self.node {
            Node::Result(selection, metric, _) => Some((selection, *metric)),
            Node::Apply(Operator::Add | Operator::Subtract | Operator::Min | Operator::Max, operands) => {
                operands.first()?.plain_result()
            }
            _ => None,
        }
    }
}

impl Compiler<'_> {
    /// Numbers and ratios mix in arithmetic, but a count against a ratio is a slip that could pass a bad device.
    pub(crate) fn check_comparison(&mut self, result: &Given, bound: &Given) -> Outcome<()> {
        let (Value::Pending(pending), Value::Quantity(limit)) = (&result.value, &bound.value) else { return Ok(()) };
        let Some((selection, metric)) = pending.plain_result() else { return Ok(()) };
        let (text, name) = (&selection.text, metric.name());
        let owner = text.strip_suffix(name).unwrap_or_default();
        match (metric.unit(), limit.unit) {
            // Above 100% it is a product, such as `1% * count`.
            (Unit::Number, Unit::Ratio) if limit.value <= Exact::ONE => {
                let help = match metric {
                    Metric::Lost => format!("for the share that was lost, write `{owner}loss`"),
                    Metric::Figure(_) => "compare it with a plain number".to_owned(),
                    _ => format!("for a share, write `{text} / {owner}sent`"),
                };
                error(result.span, format!("`{name}` is a count, so it cannot be compared with {limit}"))
                    .help(help)
                    .fail()
            }
            (Unit::BitRate, Unit::L2BitRate) => {
                error(bound.span, format!("`{name}` counts preamble and gap, so it cannot be compared with {limit}"))
                    .help("for frame bytes only, write `rx.l2_bps` or `tx.l2_bps`")
                    .fail()
            }
            (Unit::Ratio, Unit::Number) if limit.value >= Exact::ONE => {
                let count = if metric == Metric::Loss {
                    format!(", or `{owner}lost` for a number of frames")
                } else {
                    String::new()
                };
                error(bound.span, format!("`{name}` is a ratio, so it cannot be compared with {limit}"))
                    .help(format!("write `{limit}%`{count}"))
                    .fail()
            }
            (Unit::Ratio, Unit::Number) if limit.value.is_positive() => {
                let ratio = Quantity::new(limit.value, Unit::Ratio);
                self.report.add(
                    warning(bound.span, format!("as a ratio, {limit} is {ratio}"))
                        .help("write it with `%` to be clear"),
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
