//! Picks the comparison of a criterion that a reader should look at, and words it.

use trafspec_ir::program::{Expr, Operator, Value};
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::Verdict;
use super::evaluate::Evaluator;
use crate::results::is_endless;

const USUAL_DECIMALS: usize = 3;
const MOST_DECIMALS: usize = 18;

/// The fields of a [`super::Check`] that have these names.
#[derive(Default)]
pub(super) struct Comparison {
    pub observed: Option<Value>,
    pub observed_text: Option<String>,
    pub bound: Option<String>,
}

/// Follows `and`, `or`, `if` and `not` down to the comparison that decided the condition.
pub(super) fn deciding_comparison<'a>(
    evaluator: &Evaluator<'a>,
    condition: &'a Expr,
    verdict: Verdict,
) -> Option<Comparison> {
    let Expr::Apply(operator, operands) = condition else { return None };
    let Some(deciding) = deciding_operand(evaluator, *operator, operands) else {
        return describe(evaluator, *operator, operands, verdict);
    };
    let mut comparison = deciding_comparison(evaluator, deciding, verdict)?;
    if *operator == Operator::Not {
        comparison.bound = comparison.bound.map(|bound| format!("not {bound}"));
    }
    Some(comparison)
}

/// How far apart the sides of the deciding comparison are, or `None` if one of them has no value.
pub(super) fn distance_from_bound<'a>(evaluator: &Evaluator<'a>, condition: &'a Expr) -> Option<Exact> {
    let Expr::Apply(operator, operands) = condition else { return Some(Exact::ZERO) };
    if let Some(deciding) = deciding_operand(evaluator, *operator, operands) {
        return distance_from_bound(evaluator, deciding);
    }
    let value = |at: usize| evaluator.evaluate(operands.get(at)?).ok()?.measured().quantity().ok();
    let (left, right) = (value(0)?, value(1)?);
    Some((left.value - nearest_edge(left, right, value(2))).abs())
}

/// The operand of `and`, `or`, `if` or `not` that gave it its value.
fn deciding_operand<'a>(evaluator: &Evaluator<'a>, operator: Operator, operands: &'a [Expr]) -> Option<&'a Expr> {
    let holds = |operand| evaluator.truth(operand) == Some(true);
    Some(match (operator, operands) {
        (Operator::And, [first, second]) => match evaluator.truth(first) {
            Some(true) => second,
            None if evaluator.truth(second) == Some(false) => second,
            _ => first,
        },
        (Operator::Or, [_, second]) if holds(second) => second,
        (Operator::Or, [first, _]) => first,
        (Operator::If, [test, yes, _]) if holds(test) => yes,
        (Operator::If, [_, _, no]) => no,
        (Operator::Not, [inner]) => inner,
        _ => return None,
    })
}

fn is_endless_outage(value: Value) -> bool {
    matches!(value, Value::Quantity(time) if time.unit == Unit::Time && is_endless(time.value))
}

fn describe<'a>(
    evaluator: &Evaluator<'a>,
    operator: Operator,
    operands: &'a [Expr],
    verdict: Verdict,
) -> Option<Comparison> {
    let [left, right, ..] = operands else { return None };
    let value = |expr| evaluator.evaluate(expr).ok().map(|evaluated| evaluated.measured());
    // `20us > s.latency.max` is reported as a latency that was expected to be `< 20us`.
    let is_reversed = left.results().is_empty() && !right.results().is_empty();
    let sign = if is_reversed { mirrored(operator).comparison()? } else { operator.comparison()? };
    let observed = value(if is_reversed { right } else { left });
    let bound = value(if is_reversed { left } else { right });
    let tolerance = operands.get(2).and_then(value);

    let mut decimals = USUAL_DECIMALS;
    if verdict != Verdict::Pass
        && let (Some(Value::Quantity(observed)), Some(Value::Quantity(bound))) = (observed, bound)
    {
        let tolerance = tolerance.and_then(|tolerance| tolerance.quantity().ok());
        decimals = decimals_to_tell_apart(observed, nearest_edge(observed, bound, tolerance));
    }
    let within = tolerance.map(|tolerance| format!(" within {tolerance:.decimals$}")).unwrap_or_default();
    let show = |value: Value| match value {
        _ if is_endless_outage(value) => "an outage that never ended".to_owned(),
        Value::Quantity(quantity) => format!("{quantity:.decimals$}"),
        Value::Bool(truth) => truth.to_string(),
    };
    Some(Comparison {
        observed: observed.filter(|&value| !is_endless_outage(value)),
        observed_text: observed.map(show),
        bound: bound.map(|bound| format!("{sign} {}{within}", show(bound))),
    })
}

/// The comparison that says the same with its sides swapped.
fn mirrored(operator: Operator) -> Operator {
    match operator {
        Operator::Less => Operator::Greater,
        Operator::LessOrEqual => Operator::GreaterOrEqual,
        Operator::Greater => Operator::Less,
        Operator::GreaterOrEqual => Operator::LessOrEqual,
        symmetric => symmetric,
    }
}

/// The value at which the comparison would change its answer. For `~=` it is the nearer end of the tolerance.
fn nearest_edge(observed: Quantity, bound: Quantity, tolerance: Option<Quantity>) -> Exact {
    let allowed = match tolerance {
        None => Exact::ZERO,
        Some(tolerance) if tolerance.unit == Unit::Ratio => tolerance.value * bound.value.abs(),
        Some(tolerance) => tolerance.value,
    };
    if observed.value > bound.value { bound.value + allowed } else { bound.value - allowed }
}

/// How many decimals it takes to show that `observed` is not `edge`.
///
/// With three, 3.9999Mbps reads as `4Mbps`. Comparing the two texts is not enough, because 999.9999kbps reads as
/// `1,000kbps`, which is another text than `1Mbps` and the same number. So each must differ from the value halfway.
fn decimals_to_tell_apart(observed: Quantity, edge: Exact) -> usize {
    let halfway = (observed.value + edge) / 2.into();
    let tells_apart = |&decimals: &usize| {
        let text = |value| format!("{:.decimals$}", Quantity { value, ..observed });
        text(observed.value) != text(halfway) && text(edge) != text(halfway)
    };
    (USUAL_DECIMALS..=MOST_DECIMALS).find(tells_apart).unwrap_or(USUAL_DECIMALS)
}
