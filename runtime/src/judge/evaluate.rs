//! Decides a condition from results that may be missing or inexact.
//!
//! A condition is true, false or undecided. An undecided part stays undecided under `not`, so that a missing result can
//! never be turned into a pass. It is outweighed only by `or` with a true part, or by `and` with a false one.

use trafspec_ir::program::{Expr, Metric, Operator, ResultRef, Value};

use super::Verdict;
use super::each::Reduced;
use super::estimate::{ArithmeticError, Estimate, apply_to, corners};
use super::observations::{Observation, Observations, counts_deliveries};

#[derive(Clone)]
pub(super) enum Evaluated {
    Truth(bool),
    Number(Box<Estimate>),
}

impl Evaluated {
    pub fn measured(&self) -> Value {
        match self {
            Self::Truth(truth) => Value::Bool(*truth),
            Self::Number(estimate) => Value::Quantity(estimate.measured),
        }
    }
}

/// Why an expression has no value, and the verdict that follows if the criterion depends on it.
#[derive(Clone)]
pub(super) struct Undecided {
    pub verdict: Verdict,
    pub reason: String,
}

impl Undecided {
    fn fail(reason: String) -> Self {
        Self { verdict: Verdict::Fail, reason }
    }

    pub fn invalid(reason: String) -> Self {
        Self { verdict: Verdict::Invalid, reason }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Evaluator<'a> {
    observations: &'a Observations<'a>,
    /// These are the results with `.each`, as the part that is being judged has them.
    of_part: &'a [(&'a ResultRef, Observation)],
    /// These functions of all parts have been worked out beforehand.
    reduced: &'a [Reduced<'a>],
    /// Whether the comparison that is being evaluated holds results to a fixed limit.
    ///
    /// A search that ended at line rate says nothing of a fixed limit beyond that rate. But it is the throughput
    /// through these ports, so two such figures compare as they stand: `with_acl.pps >= 95% * plain.pps`.
    against_fixed_limit: bool,
    /// Whether the criterion could pass because this part of it is false, as it can under `not` or `if`.
    may_be_inverted: bool,
    /// Whether frames in doubt are taken for strays.
    assumes_worst: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(observations: &'a Observations<'a>) -> Self {
        Self {
            observations,
            of_part: &[],
            reduced: &[],
            against_fixed_limit: false,
            may_be_inverted: false,
            assumes_worst: false,
        }
    }

    pub fn with_parts(self, of_part: &'a [(&'a ResultRef, Observation)], reduced: &'a [Reduced<'a>]) -> Self {
        Self { of_part, reduced, ..self }
    }

    /// For the operand of a function, whose value may count either way.
    pub fn within_function(self) -> Self {
        Self { may_be_inverted: true, ..self }
    }

    pub fn assuming_worst(self) -> Self {
        Self { assumes_worst: true, ..self }
    }

    fn observation(self, result: &'a ResultRef) -> &'a Observation {
        match self.of_part.iter().find(|(known, _)| std::ptr::eq(*known, result)) {
            Some((_, observation)) => observation,
            None => self.observations.get(result),
        }
    }

    /// Why a condition that is true would not be if the frames in doubt were strays, or `None` if it still would.
    pub fn doubt_of_pass(self, condition: &'a Expr) -> Option<String> {
        self.assuming_worst().evaluate(condition).err().map(|undecided| undecided.reason)
    }

    /// Whether the condition is true, or `None` if it is undecided.
    pub fn truth(self, condition: &'a Expr) -> Option<bool> {
        truth_of(&self.evaluate(condition))
    }

    pub fn evaluate(mut self, expr: &'a Expr) -> Result<Evaluated, Undecided> {
        match expr {
            Expr::Value(Value::Bool(truth)) => Ok(Evaluated::Truth(*truth)),
            Expr::Value(Value::Quantity(constant)) => Ok(Evaluated::Number(Box::new(Estimate::exact(*constant)))),
            Expr::Result(result) => self.result(result),
            Expr::Apply(operator, _) if operator.over_parts().is_some() => {
                match self.reduced.iter().find(|function| std::ptr::eq(function.expr, expr)) {
                    Some(function) => function.values[usize::from(self.assumes_worst)].clone(),
                    None => Err(Undecided::invalid("it has no parts".to_owned())),
                }
            }
            Expr::Apply(operator, operands) => {
                if operator.comparison().is_some() {
                    self.against_fixed_limit = !relates_results(expr, |_| true);
                    if relates_results(expr, counts_deliveries) {
                        self.check_something_arrived(expr)?;
                        self.check_baselines(expr)?;
                    }
                }
                let may_be_inverted = self.may_be_inverted;
                self.may_be_inverted |= !matches!(operator, Operator::And | Operator::Or);
                let mut values: Vec<_> = operands.iter().map(|operand| self.evaluate(operand)).collect();
                if operator.comparison().is_some() && asks_whether_any_outage(operands) {
                    for value in &mut values {
                        if let Ok(Evaluated::Number(estimate)) = value
                            && !(estimate.may_hide_loss && estimate.measured.value.is_zero())
                        {
                            estimate.limits = None;
                        }
                    }
                }
                apply(*operator, values, may_be_inverted)
            }
        }
    }

    /// `b.received ~= c.received` and `gold.loss <= bronze.loss` hold on a device that drops everything. They ask how it
    /// shares out what it forwards, so they need a frame that it forwarded.
    fn check_something_arrived(self, comparison: &'a Expr) -> Result<(), Undecided> {
        let mut limits = None;
        let mut results = comparison.results();
        results.retain(|result| counts_deliveries(result.metric));
        // What arrived in an earlier run says nothing of how this one shares out its frames.
        if results.iter().filter(|result| !result.baseline).count() > 1 {
            results.retain(|result| !result.baseline);
        }
        for result in results {
            match self.observation(result) {
                Observation::Known(estimate) if estimate.is_of_no_arrivals => {
                    limits = limits.or(estimate.limits.as_ref());
                }
                _ => return Ok(()),
            }
        }
        Err(match limits {
            Some(limits) => Undecided::invalid(limits.why.clone()),
            None => Undecided::fail("nothing arrived of any of the results that it compares".to_owned()),
        })
    }

    /// `a.received >= 90% * b.received` holds for any `a` if nothing of `b` arrived. It asks the same as
    /// `a.received / b.received >= 90%`, and so fails as that does.
    fn check_baselines(self, expr: &'a Expr) -> Result<(), Undecided> {
        let Expr::Apply(operator, operands) = expr else { return Ok(()) };
        let is_scaled = match (operator, &operands[..]) {
            (Operator::Multiply, _) => operands.iter().any(is_scale),
            (Operator::Divide, [_, divisor]) => is_scale(divisor),
            _ => false,
        };
        if is_scaled && let Some((baseline, estimate)) = self.empty_baseline(expr) {
            if let Some(limits) = &estimate.limits {
                return Err(Undecided::invalid(limits.why.clone()));
            }
            return Err(Undecided::fail(format!(
                "nothing arrived of `{}`, so a multiple of it sets no limit",
                baseline.text
            )));
        }
        operands.iter().try_for_each(|operand| self.check_baselines(operand))
    }

    /// Finds a result of which nothing arrived, if the value of this comes down to that.
    fn empty_baseline(self, expr: &'a Expr) -> Option<(&'a ResultRef, &'a Estimate)> {
        let if_empty = |result: &'a ResultRef| match self.observation(result) {
            Observation::Known(estimate) if estimate.is_empty_baseline => Some((result, &**estimate)),
            _ => None,
        };
        if let Some(function) = self.reduced.iter().find(|function| std::ptr::eq(function.expr, expr))
            && let Ok(Evaluated::Number(estimate)) = &function.values[0]
            && estimate.is_empty_baseline
        {
            return Some((expr.results().into_iter().next()?, &**estimate));
        }
        match expr {
            Expr::Apply(Operator::Multiply | Operator::Min, operands) => {
                operands.iter().find_map(|operand| self.empty_baseline(operand))
            }
            Expr::Apply(
                Operator::Divide | Operator::Round | Operator::Floor | Operator::Ceil | Operator::Abs,
                operands,
            ) => self.empty_baseline(operands.first()?),
            Expr::Apply(Operator::Add | Operator::Max, operands) => {
                let with_results = operands.iter().filter(|operand| !operand.results().is_empty());
                with_results.map(|operand| self.empty_baseline(operand)).collect::<Option<Vec<_>>>()?.into_iter().next()
            }
            _ => expr.results().into_iter().map(if_empty).collect::<Option<Vec<_>>>()?.into_iter().next(),
        }
    }

    fn result(self, result: &'a ResultRef) -> Result<Evaluated, Undecided> {
        let name = &result.text;
        let mut estimate = match self.observation(result) {
            Observation::Known(estimate) => estimate.clone(),
            Observation::Unmeasured(why) => return Err(Undecided::invalid(format!("`{name}`: {why}"))),
            Observation::NothingArrived(why) => {
                return Err(Undecided::fail(format!("`{name}` has no value, because {why}")));
            }
        };
        if !self.against_fixed_limit {
            estimate.limits.take_if(|limits| limits.is_line_rate);
        }
        if let Some(limits) = &mut estimate.limits {
            limits.why = format!("`{name}`: {}", limits.why);
        }
        if self.assumes_worst && estimate.possible_strays.is_some() {
            estimate.strays = estimate.possible_strays.take();
        }
        if let Some(strays) = &mut estimate.strays {
            strays.why = format!("`{name}`: {}", strays.why);
        }
        Ok(Evaluated::Number(estimate))
    }
}

/// Whether a factor sets a limit, as `90%` and `90% * a.sent / b.sent` do. Dividing by `b.sent` alone only makes a share.
fn is_scale(factor: &Expr) -> bool {
    fn has_constant(expr: &Expr) -> bool {
        match expr {
            Expr::Value(_) => true,
            Expr::Result(_) => false,
            Expr::Apply(_, operands) => operands.iter().any(has_constant),
        }
    }
    has_constant(factor) && !factor.results().iter().any(|result| counts_deliveries(result.metric))
}

/// Whether results of some kind are set against each other anywhere in this, by a comparison, a difference or a ratio.
fn relates_results(expr: &Expr, is_of_kind: fn(Metric) -> bool) -> bool {
    let Expr::Apply(operator, operands) = expr else { return false };
    let is_difference =
        *operator == Operator::Subtract || (*operator == Operator::Add && operands.iter().any(is_negated));
    let relates = operator.comparison().is_some() || is_difference || *operator == Operator::Divide;
    let has_result = |operand: &&Expr| operand.results().iter().any(|result| is_of_kind(result.metric));
    if relates && operands.iter().filter(has_result).count() > 1 {
        return true;
    }
    operands.iter().any(|operand| relates_results(operand, is_of_kind))
}

/// Whether a term of a sum has a minus sign, as `-b.received` and `-2 * b.received` do.
fn is_negated(term: &Expr) -> bool {
    match term {
        Expr::Value(constant) => constant.quantity().is_ok_and(|constant| constant.value.is_negative()),
        Expr::Apply(Operator::Negate, _) => true,
        Expr::Apply(Operator::Add | Operator::Multiply | Operator::Divide, operands) => operands.iter().any(is_negated),
        _ => false,
    }
}

/// Whether these are the sides of a comparison such as `longest_outage == 0s`. That asks only whether a frame was lost,
/// which is known exactly, however far apart the frames are.
fn asks_whether_any_outage(sides: &[Expr]) -> bool {
    fn is_outage(expr: &Expr) -> bool {
        match expr {
            Expr::Result(result) => result.metric == Metric::LongestOutage,
            Expr::Apply(operator, operands) => {
                let joiner = operator.over_parts().unwrap_or(*operator);
                matches!(joiner, Operator::Min | Operator::Max | Operator::Add) && operands.iter().all(is_outage)
            }
            Expr::Value(_) => false,
        }
    }
    let is_zero = |expr: &Expr| matches!(expr, Expr::Value(Value::Quantity(bound)) if bound.value.is_zero());
    matches!(sides, [one, other] if (is_outage(one) && is_zero(other)) || (is_zero(one) && is_outage(other)))
}

fn truth_of(value: &Result<Evaluated, Undecided>) -> Option<bool> {
    if let Ok(Evaluated::Truth(truth)) = value { Some(*truth) } else { None }
}

pub(super) fn apply(
    operator: Operator,
    operands: Vec<Result<Evaluated, Undecided>>,
    may_be_inverted: bool,
) -> Result<Evaluated, Undecided> {
    // These three can have a value although an operand has none.
    let any_is = |truth: bool| operands.iter().any(|operand| truth_of(operand) == Some(truth));
    match (operator, &operands[..]) {
        (Operator::Or, _) if any_is(true) => return Ok(Evaluated::Truth(true)),
        (Operator::And, _) if any_is(false) => return Ok(Evaluated::Truth(false)),
        (Operator::If, [Ok(Evaluated::Truth(true)), chosen, _] | [Ok(Evaluated::Truth(false)), _, chosen]) => {
            return chosen.clone();
        }
        _ => {}
    }
    // Where one operand would fail and another is invalid, the device gets the benefit of the doubt.
    let undecided = operands.iter().filter_map(|operand| operand.as_ref().err());
    if let Some(undecided) = undecided.min_by_key(|undecided| undecided.verdict) {
        return Err(undecided.clone());
    }

    // The compiler has checked types and units, so what can still go wrong is a result of 0 used as a divisor.
    let operands: Vec<Evaluated> = operands.into_iter().flatten().collect();
    let measured: Vec<Value> = operands.iter().map(Evaluated::measured).collect();
    let value = operator.apply(&measured).map_err(Undecided::fail)?;
    let numbers = operands.into_iter().filter_map(|operand| match operand {
        Evaluated::Number(estimate) => Some(*estimate),
        Evaluated::Truth(_) => None,
    });
    let numbers: Vec<Estimate> = numbers.collect();
    match value {
        Value::Bool(holds) => {
            if !holds {
                // What seems to be missing may be among the frames that were taken for strays.
                check_limits(operator, &numbers, holds)?;
            }
            // A plain `lost == 0` that is false needs no other reason to fail.
            let is_loss = numbers.iter().filter_map(|side| side.strays.as_ref()).all(|strays| strays.is_loss);
            if holds || may_be_inverted || !is_loss {
                check_strays(operator, &numbers, holds)?;
            }
            check_limits(operator, &numbers, holds)?;
            Ok(Evaluated::Truth(holds))
        }
        Value::Quantity(_) => match Estimate::apply(operator, &numbers) {
            Ok(estimate) => Ok(Evaluated::Number(Box::new(estimate))),
            Err(ArithmeticError::Undefined(why)) => Err(Undecided::fail(why)),
            Err(ArithmeticError::Inexact(why)) => Err(Undecided::invalid(why)),
        },
    }
}

/// Fails a comparison that comes out as it does only because frames that arrived are not counted as received.
///
/// Say that 10 frames are received, and 5 duplicates. `received <= 12` holds, but 15 frames got through, so it fails.
/// The strays of each result are tried apart from the others', so that those on one side cannot excuse the other side.
///
/// `s.received == 10` would not hold if nothing had arrived, so it asks for sound frames, and stands. An equality is a
/// limit if it would hold then, as `s.lost == s.sent` would, if it is a `~=`, or if it is about a port or `all`.
fn check_strays(comparison: Operator, sides: &[Estimate], holds: bool) -> Result<(), Undecided> {
    let all_strays = || sides.iter().filter_map(|side| side.strays.as_ref());
    let Some(strays) = all_strays().next() else { return Ok(()) };
    let stands = if matches!(comparison, Operator::Equal | Operator::NotEqual | Operator::Near) {
        let is_unchanged =
            |value: fn(&Estimate) -> _| apply_to(comparison, sides.iter().map(value)) == Ok(Value::Bool(holds));
        let are_equal = if comparison == Operator::NotEqual { !holds } else { holds };
        let forbids_extras = comparison == Operator::Near || all_strays().any(|strays| strays.forbids_extras);
        let is_limit = (are_equal && forbids_extras) || is_unchanged(Estimate::if_nothing_arrived);
        !is_limit || is_unchanged(Estimate::if_strays_counted)
    } else {
        let limited: Vec<Estimate> = sides.iter().map(Estimate::limited_by_strays).collect();
        corners(&limited).into_iter().all(|corner| apply_to(comparison, corner) == Ok(Value::Bool(holds)))
    };
    if stands { Ok(()) } else { Err(Undecided::fail(strays.why.clone())) }
}

/// Makes a comparison invalid if values within the limits of its sides would give the other answer.
///
/// Say that a search shows only that a table holds at least 1,000 connections. Then `>= 500` is true and `< 500` is
/// false, whatever the table holds. But `>= 2000`, `<= 2000` and `== 1000` are undecided.
fn check_limits(comparison: Operator, sides: &[Estimate], holds: bool) -> Result<(), Undecided> {
    let Some(limits) = sides.iter().find_map(|side| side.limits.as_ref()) else { return Ok(()) };
    let tests_equality = matches!(comparison, Operator::Equal | Operator::NotEqual | Operator::Near);
    let are_equal = if comparison == Operator::NotEqual { !holds } else { holds };
    // `t.pps == line_rate(…)` asks whether the device keeps up with the port, and the search has shown that it does.
    if limits.is_line_rate && tests_equality && are_equal {
        return Ok(());
    }
    let corners = corners(sides);
    let mut is_decided = corners.iter().all(|corner| apply_to(comparison, corner.clone()) == Ok(Value::Bool(holds)));
    if tests_equality && !are_equal {
        // The sides can differ at every corner and still meet in between, unless one of them is always the greater.
        let first_is_greater = sides[0].measured.value > sides[1].measured.value;
        is_decided &= corners.iter().all(|corner| (corner[0].value > corner[1].value) == first_is_greater);
    }
    if is_decided { Ok(()) } else { Err(Undecided::invalid(limits.why.clone())) }
}
