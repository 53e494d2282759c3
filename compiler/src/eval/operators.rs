//! Operators. Those of numbers are the IR's, so a criterion means the same now and when it is judged.

use trafspec_grammar::tree::{self, Expr, Link};
use trafspec_ir::program as ir;
use trafspec_ir::program::Operator;
use trafspec_ir::source::{Problem, Span};
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::{Compiler, check_length};
use crate::failure::{Fail, Outcome, error, warning};
use crate::scope::Scope;
use crate::value::{Address, Given, Pending, Value};

/// `None` for a range, which the IR does not have.
fn lower(operator: tree::Operator) -> Option<Operator> {
    Some(match operator {
        tree::Operator::Or => Operator::Or,
        tree::Operator::And => Operator::And,
        tree::Operator::Equal => Operator::Equal,
        tree::Operator::NotEqual => Operator::NotEqual,
        tree::Operator::Less => Operator::Less,
        tree::Operator::LessOrEqual => Operator::LessOrEqual,
        tree::Operator::Greater => Operator::Greater,
        tree::Operator::GreaterOrEqual => Operator::GreaterOrEqual,
        tree::Operator::Add => Operator::Add,
        tree::Operator::Subtract => Operator::Subtract,
        tree::Operator::Multiply => Operator::Multiply,
        tree::Operator::Divide => Operator::Divide,
        tree::Operator::Range => return None,
    })
}

impl<'a> Compiler<'a> {
    pub(super) fn operate(
        &mut self,
        operator: Operator,
        operands: &[&'a Expr],
        scope: &Scope<'a>,
        span: Span,
    ) -> Outcome<Value> {
        let operands = self.each(operands, |this, operand| this.given(operand, scope))?;
        self.apply(operator, &operands, span)
    }

    /// A number times a ratio is a ratio, so `within 1% * s.sent` would be a share of the target, and a huge one.
    /// Such a tolerance is made the amount that it was meant as.
    pub(super) fn near(&mut self, operands: [&'a Expr; 3], scope: &Scope<'a>, span: Span) -> Outcome<Value> {
        let is_literal = matches!(operands[2].kind, tree::ExprKind::Number { .. });
        let written = operands[2];
        let mut operands = self.each(operands, |this, operand| this.given(operand, scope))?;
        let is_of_counts = unit(&operands[0]) == Some(Unit::Number);
        let tolerance = &operands[2];
        let is_amount = match &tolerance.value {
            Value::Pending(pending) => pending.is_share_of_count(),
            Value::Quantity(share) if share.unit == Unit::Ratio && is_of_counts && !is_literal => {
                let is_amount = share.value >= Exact::ONE || self.multiplies_by_count(written, scope)?;
                if share.value > Exact::ratio(1, 4) && !is_amount {
                    let problem = warning(tolerance.span, format!("this allows {share} of the target"));
                    self.report.add(problem.help("for an amount, multiply by a plain number, as in `0.01 * frames`"));
                }
                is_amount
            }
            _ => false,
        };
        if is_amount {
            let whole = tolerance.with(&Value::Quantity(Quantity::new(1, Unit::Ratio)));
            operands[2].value = self.apply(Operator::Divide, &[tolerance.clone(), whole], tolerance.span)?;
        }
        self.apply(Operator::Near, &operands, span)
    }

    /// Whether this is a product with a factor so large that it is a number of frames, as in `0.01% * 2000`.
    fn multiplies_by_count(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Outcome<bool> {
        const LEAST_COUNT: Exact = Exact::whole(100);
        let tree::ExprKind::Chain(first, links) = &expr.kind else { return Ok(false) };
        if links.iter().any(|link| lower(link.operator) != Some(Operator::Multiply)) {
            return Ok(false);
        }
        let factors = [&**first].into_iter().chain(links.iter().map(|link| &link.operand));
        let factors = self.each(factors, |this, factor| this.given(factor, scope))?;
        let is_count = |factor: &Given| matches!(factor.value, Value::Quantity(it) if it.unit == Unit::Number && it.value >= LEAST_COUNT);
        Ok(factors.iter().any(is_count))
    }

    /// Bit rates of either layer mix by their figures, so a result with preamble and gap looks larger than it is.
    fn warn_of_mixed_layers(&mut self, operator: Operator, operands: &[Given; 2], span: Span) {
        let is_result = |given: &Given| matches!(given.value, Value::Pending(_));
        let [left, right] = operands;
        let mixes = |one: &Given, other: &Given| {
            is_result(one) && unit(one) == Some(Unit::BitRate) && unit(other) == Some(Unit::L2BitRate)
        };
        let compares_results = operator.comparison().is_some() && is_result(left) && is_result(right);
        if (compares_results && (mixes(left, right) || mixes(right, left)))
            || (operator == Operator::Divide && mixes(left, right))
        {
            let problem = warning(span, "one side counts preamble and gap, and the other does not");
            self.report.add(problem.help("use `bps` on both sides, or `l2_bps` on both"));
        }
    }

    pub(super) fn chain(&mut self, first: &'a Expr, links: &'a [Link], scope: &Scope<'a>) -> Outcome<Value> {
        if let Some(operator @ (Operator::And | Operator::Or)) = links.first().and_then(|link| lower(link.operator)) {
            return self.logic(operator, first, links, scope);
        }
        let operands = [first].into_iter().chain(links.iter().map(|link| &link.operand));
        let mut operands = self.each(operands, |this, operand| this.given(operand, scope))?;
        let first = operands.remove(0);
        let last = links.iter().zip(operands).try_fold(first, |left, (link, right)| {
            let span = Span { end: right.span.end, ..left.span };
            self.binary(lower(link.operator), [left, right], span).map(|value| Given { value, span })
        });
        Ok(last?.value)
    }

    /// Stops at the first operand that decides, so that one can guard the next.
    fn logic(&mut self, operator: Operator, first: &'a Expr, links: &'a [Link], scope: &Scope<'a>) -> Outcome<Value> {
        let mut left = self.given(first, scope)?;
        for link in links {
            if matches!(left.value, Value::Bool(truth) if truth == (operator == Operator::Or)) {
                break;
            }
            let right = self.given(&link.operand, scope)?;
            let span = Span { end: right.span.end, ..left.span };
            left = Given { value: self.apply(operator, &[left, right], span)?, span };
        }
        Ok(left.value)
    }

    pub(super) fn conditional(
        &mut self,
        branches: &'a [(Expr, Expr)],
        otherwise: &'a Expr,
        scope: &Scope<'a>,
        span: Span,
    ) -> Outcome<Value> {
        let mut undecided = Vec::new();
        let mut taken = otherwise;
        for (condition, value) in branches {
            let condition = self.given(condition, scope)?;
            if let Value::Pending(_) = condition.value {
                undecided.push((condition, self.given(value, scope)?));
            } else if condition.truth()? {
                taken = value;
                break;
            }
        }
        let mut result = self.given(taken, scope)?;
        while let Some((condition, value)) = undecided.pop() {
            result = Given { value: self.apply(Operator::If, &[condition, value, result], span)?, span };
        }
        Ok(result.value)
    }

    fn binary(&mut self, operator: Option<Operator>, operands: [Given; 2], span: Span) -> Outcome<Value> {
        let [left, right] = &operands;
        let Some(operator) = operator else { return self.range(left, right, span) };
        self.warn_of_mixed_layers(operator, &operands, span);
        let is_numeric = |given: &Given| scalar(given).is_ok();
        match (operator, &left.value, &right.value) {
            _ if is_numeric(left) && is_numeric(right) => self.apply(operator, &operands, span),
            (Operator::Divide, Value::Packet(_), _) | (Operator::Divide, _, Value::Packet(_)) => {
                self.stack(left, right, span)
            }
            (_, Value::Packet(_), Value::Packet(_)) => {
                error(span, "headers are stacked with `/`").help("write them like `eth() / ipv4() / udp()`").fail()
            }
            (Operator::Add, Value::Address(address), _) => offset(*address, right.integer()?, span),
            (Operator::Add, _, Value::Address(address)) => offset(*address, left.integer()?, span),
            (_, Value::Address(a), Value::Address(b)) if a.kind == b.kind => {
                let ordered =
                    [Value::number(a.bits.cmp(&b.bits) as i128), Value::number(0)].map(|value| left.with(&value));
                match operator {
                    Operator::Subtract => Ok(Value::number(distance(*a, *b, span)?)),
                    _ if operator.comparison().is_some() => self.apply(operator, &ordered, span),
                    _ => error(span, "addresses cannot be multiplied or divided").fail(),
                }
            }
            (Operator::Subtract, Value::Address(address), _) => {
                offset(*address, right.integer()?.saturating_neg(), span)
            }
            (Operator::Equal | Operator::NotEqual, ..) => {
                Ok(Value::Bool(self.equal(left, right, span)? == (operator == Operator::Equal)))
            }
            _ => self.apply(operator, &operands, span),
        }
    }

    fn equal(&mut self, left: &Given, right: &Given, span: Span) -> Outcome<bool> {
        self.charge(left.value.weight().saturating_add(right.value.weight()), span)?;
        let is_name = |value: &Value| matches!(value, Value::Word(_) | Value::Member(_) | Value::Generator(_));
        let is_result = |value: &Value| matches!(value, Value::Pending(_) | Value::Selection(_));
        let (mut a, mut b) = (Vec::new(), Vec::new());
        left.value.leaves(&mut a);
        right.value.leaves(&mut b);
        if let Some(result) = a.iter().chain(&b).find(|value| is_result(value)) {
            let (result, other) =
                if is_result(&right.value) { (right.with(result), left) } else { (left.with(result), right) };
            return if scalar(&result).is_ok() { other.mismatch("a number") } else { result.mismatch("a number") }
                .fail();
        }
        let comparable = std::mem::discriminant(&left.value) == std::mem::discriminant(&right.value)
            || left.value.items().is_some() && right.value.items().is_some()
            || is_name(&left.value)
            || is_name(&right.value);
        if !comparable {
            let message = format!("cannot compare {} and {}", left.value.describe(), right.value.describe());
            return error(span, message).fail();
        }
        Ok(left.value.key() == right.value.key())
    }

    fn range(&mut self, first: &Given, last: &Given, span: Span) -> Outcome<Value> {
        let in_bytes =
            |given: &Given| given.value.quantity().filter(|q| q.unit == Unit::Size).and_then(|q| q.value.to_whole());
        let (reach, item): (i128, Box<dyn Fn(i128) -> Value>) =
            match (&first.value, &last.value, in_bytes(first).zip(in_bytes(last))) {
                (&Value::Address(a), &Value::Address(b), _) if a.kind == b.kind => {
                    (distance(b, a, span)?, Box::new(move |n| Value::Address(a.offset(n).unwrap_or(a))))
                }
                (.., Some((a, b))) => {
                    let (a, b): (u32, u32) = (a, b);
                    (i128::from(b) - i128::from(a), Box::new(move |n| Value::size(a as usize + n as usize)))
                }
                _ => {
                    let (a, b) = (first.integer()?, last.integer()?);
                    (b.saturating_sub(a), Box::new(move |n| Value::number(a + n)))
                }
            };
        if reach < -1 {
            self.report
                .add(warning(span, "this range is empty").help("a range counts up, so write the lower end first"));
        }
        let length = reach.saturating_add(1).max(0);
        check_length(length as u128, "range", span)?;
        self.charge(length as usize, span)?;
        Ok(Value::list((0..length).map(item).collect()))
    }

    /// Applies an operator now or, if an operand is a result, checks its units and leaves it for the judge.
    pub(crate) fn apply(&mut self, operator: Operator, operands: &[Given], span: Span) -> Outcome<Value> {
        let is_logic = |at: usize| {
            matches!(operator, Operator::And | Operator::Or | Operator::Not) || operator == Operator::If && at == 0
        };
        let mut samples = Vec::with_capacity(operands.len());
        for (at, operand) in operands.iter().enumerate() {
            samples.push(match scalar(operand) {
                Ok(ir::Value::Quantity(_)) | Err(_) if is_logic(at) => return operand.mismatch("true or false").fail(),
                sample => sample?,
            });
        }
        let refusal = |message| refusal(message, operands, span);
        let sample = operator.apply(&samples).map_err(refusal)?;
        if !operands.iter().any(|operand| matches!(operand.value, Value::Pending(_))) {
            return Ok(sample.into());
        }
        let sample = match (operator, &samples[..]) {
            (Operator::If, [_, ir::Value::Bool(_), ir::Value::Bool(_)]) => sample,
            (Operator::If, [_, branches @ ..]) => Operator::Max.apply(branches).map_err(refusal)?,
            _ => sample,
        };
        if operator.comparison().is_some() {
            self.check_comparison(&operands[0], &operands[1])?;
            self.check_comparison(&operands[1], &operands[0])?;
        }
        Pending::apply(operator, operands, &samples, sample, span)
    }
}

impl From<ir::Value> for Value {
    fn from(value: ir::Value) -> Self {
        match value {
            ir::Value::Bool(truth) => Self::Bool(truth),
            ir::Value::Quantity(quantity) => Self::Quantity(quantity),
        }
    }
}

/// The operand as the IR takes it. A result gives a sample of its unit.
fn scalar(given: &Given) -> Outcome<ir::Value> {
    match &given.value {
        Value::Bool(truth) => Ok(ir::Value::Bool(*truth)),
        Value::Pending(pending) => Ok(pending.sample),
        value => Ok(ir::Value::Quantity(value.quantity().ok_or_else(|| given.mismatch("a number"))?)),
    }
}

fn unit(given: &Given) -> Option<Unit> {
    Some(scalar(given).ok()?.quantity().ok()?.unit)
}

fn refusal(message: String, operands: &[Given], span: Span) -> Problem {
    let [left, right, ..] = operands else { return error(span, message) };
    if left.span == right.span || operands.len() > 3 {
        return error(span, message);
    }
    let lacks_unit = unit(left) != unit(right) && [unit(left), unit(right)].contains(&Some(Unit::Number));
    let problem = operands.iter().fold(Problem::error(&message), |problem, operand| match &operand.value {
        Value::Pending(pending) => problem.at(operand.span, pending.sample_value().kind()),
        value => problem.at(operand.span, value.describe()),
    });
    if lacks_unit && message.starts_with("cannot") { problem.help("give the bare number a unit") } else { problem }
}

fn offset(address: Address, by: i128, span: Span) -> Outcome<Value> {
    let message = || format!("{} {by:+} is not {}", Value::Address(address), address.kind.describe());
    Ok(Value::Address(address.offset(by).ok_or_else(|| error(span, message()))?))
}

fn distance(to: Address, from: Address, span: Span) -> Outcome<i128> {
    let size =
        i128::try_from(to.bits.abs_diff(from.bits)).map_err(|_| error(span, "these addresses are too far apart"))?;
    Ok(if to.bits < from.bits { -size } else { size })
}
