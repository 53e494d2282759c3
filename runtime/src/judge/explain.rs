//! Picks the comparison of a criterion that a reader should look at, and words it.

use trafspec_ir::program::{Expr, Operator, Value};
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::Verdict;
use super::evaluate::Evaluator;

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
    let holds = |operand| evaluator.truth(operand) == Some(true);
    let deciding = match (operator, &operands[..]) {
        (Operator::And, [first, second]) => match evaluator.truth(first) {
            Some(true) => second,
            None if evaluator.truth(second) == Some(false) => second,
            _ => first,
        },
        (Operator::Or, [_, second]) if holds(second) => second,
        (Operator::Or, [first, _]) => first,
        (Operator::If, [test, yes, _]) if holds(test) => yes,
        (Operator::If, [_, _, no]) => no,
        (Operator::Not, [inner]) => {
            let mut comparison = deciding_comparison(evaluator, inner, verdict)?;
            comparison.bound = comparison.bound.map(|bound| format!("not {bound}"));
            return Some(comparison);
        }
        _ => return describe(evaluator, *operator, operands, verdict),
    };
    deciding_comparison(evaluator, deciding, verdict)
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
        Value::Quantity(quantity) => format!("{quantity:.decimals$}"),
        Value::Bool(truth) => truth.to_string(),
    };
    Some(Comparison {
        observed,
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
