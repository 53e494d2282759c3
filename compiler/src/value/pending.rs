//! Values that wait for a trial's results. They name no trial unless the spec does, so `let` can hold them.

use std::rc::Rc;

use trafspec_ir::program::{Figure, Metric, Operator};
use trafspec_ir::source::Span;
use trafspec_ir::units::{Quantity, Unit};
use trafspec_ir::{limits, program as ir};

use super::{Given, Origin, Owner, Selection, Value};
use crate::failure::{Fail, Outcome, error};

pub(crate) struct Pending {
    pub node: Node,
    /// Some value of the right unit, to check operators against.
    pub sample: ir::Value,
    /// It has a value for each part of an `.each`, and so is a list to `min`, `max`, `sum` and `len`.
    pub is_by_part: bool,
    depth: usize,
    /// So many results without a unit are its factors, less those that it is divided by.
    count_factors: i32,
}

pub(crate) enum Node {
    Known(ir::Value),
    Result(Box<Selection>, Metric, Span),
    Apply(Operator, Vec<Rc<Pending>>),
}

impl Pending {
    pub(crate) fn result(selection: Selection, metric: Metric, span: Span) -> Value {
        let sample = ir::Value::Quantity(Quantity::new(1, metric.unit()));
        let is_by_part = !selection.selectors.each.is_empty();
        Value::Pending(Rc::new(Self {
            node: Node::Result(selection.into(), metric, span),
            sample,
            is_by_part,
            depth: 0,
            count_factors: (metric.unit() == Unit::Number).into(),
        }))
    }

    /// The value that the search of this name will find in a list of this unit.
    pub(crate) fn found_by(search: &str, unit: Unit, span: Span) -> Value {
        let origin = Origin::Search(search.to_owned());
        let selection = Selection { origin, owner: Some(Owner::All), text: search.to_owned(), ..Selection::default() };
        Value::Pending(Rc::new(Self {
            node: Node::Result(selection.into(), Metric::Figure(Figure::Found), span),
            sample: ir::Value::Quantity(Quantity::new(1, unit)),
            is_by_part: false,
            depth: 0,
            count_factors: (unit == Unit::Number).into(),
        }))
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
            _ => Rc::new(Self {
                node: Node::Known(*known),
                sample: *known,
                is_by_part: false,
                depth: 0,
                count_factors: 0,
            }),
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
        let is_by_part = operator.over_parts().is_none() && operands.iter().any(|operand| operand.is_by_part);
        let count_factors = match (operator, &operands[..]) {
            (Operator::Multiply, [one, other]) => one.count_factors.saturating_add(other.count_factors),
            (Operator::Divide, [dividend, divisor]) => dividend.count_factors.saturating_sub(divisor.count_factors),
            (Operator::CountOfParts, _) => 1,
            (Operator::If, [_, values @ ..]) | (_, values) => {
                values.iter().map(|value| value.count_factors).max().unwrap_or(0)
            }
        };
        let node = Node::Apply(operator, operands);
        Ok(Value::Pending(Rc::new(Self { node, sample, is_by_part, depth, count_factors })))
    }

    pub(crate) fn sample_value(&self) -> Value {
        self.sample.into()
    }

    /// Another result in the unit of this one.
    pub(crate) fn with_result(&self, selection: Selection, metric: Metric, span: Span) -> Value {
        Value::Pending(Rc::new(Self { node: Node::Result(selection.into(), metric, span), ..*self }))
    }

    /// Whether it has the unit of a ratio, but grows with a count, as `1% * s.sent` does.
    pub(crate) fn is_share_of_count(&self) -> bool {
        self.sample.quantity().is_ok_and(|sample| sample.unit == Unit::Ratio) && self.count_factors > 0
    }

    /// The result that this is, if no operator has been applied to it.
    pub(crate) fn single_result(&self) -> Option<(&Selection, Metric)> {
        if let Node::Result(selection, metric, _) = &self.node { Some((selection, *metric)) } else { None }
    }

    /// The result that this is, or the first of those that it adds up.
    pub(crate) fn plain_result(&self) -> Option<(&Selection, Metric)> {
        match &self.node {
            Node::Result(selection, metric, _) => Some((selection, *metric)),
            Node::Apply(Operator::Add | Operator::Subtract | Operator::Min | Operator::Max, operands) => {
                operands.first()?.plain_result()
            }
            Node::Apply(Operator::MinOfParts | Operator::MaxOfParts | Operator::SumOfParts, operands) => {
                operands.first()?.plain_result()
            }
            _ => None,
        }
    }
}
