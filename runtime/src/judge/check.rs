//! Judges one criterion.

use trafspec_ir::program::{Criterion, Expr, Figure, Metric, Operator, ResultRef, Subject, Value};
use trafspec_ir::units::{Exact, Quantity};

use super::bounds::Bounds;
use super::{Check, TestOutcome, Verdict};
use crate::results::Reading;

/// A criterion with more inexact results than this is invalid, rather than tried with every mix of their limits.
const MOST_MARGINS: usize = 12;

/// Why an expression has no value, and the verdict that follows.
type Blank = (Verdict, String);

pub(crate) fn judge(criterion: &Criterion, outcome: &TestOutcome, bounds: &Bounds) -> Check {
    let results = criterion.condition.results();
    let read = |result| bounds.read(result).unwrap_or_else(|| read(result, outcome));
    let evaluator = Evaluator { readings: results.iter().map(|&result| (result, read(result))).collect() };
    let (mut verdict, mut reason) = match evaluator.value(&criterion.condition) {
        Ok(Value::Bool(true)) => (Verdict::Pass, None),
        Ok(_) => (Verdict::Fail, None),
        Err((verdict, reason)) => (verdict, Some(reason)),
    };
    if let Some(why) = evaluator.deciding_margin(&criterion.condition, outcome).filter(|_| verdict != Verdict::Invalid)
    {
        (verdict, reason) = (Verdict::Invalid, Some(why));
    }
    let reservations: Vec<_> = results.iter().map(|result| reservations(result, outcome)).collect();
    let mut objection = reservations.iter().find_map(|found| found.fault.clone());
    if objection.is_none() && verdict == Verdict::Fail {
        objection = reservations.iter().find_map(|found| found.doubt.clone());
    }
    if objection.is_some() {
        verdict = Verdict::Invalid;
        reason = objection;
    }
    let (observed, bound) = evaluator.deciding(&criterion.condition).unwrap_or_default();
    let mut readings: Vec<_> =
        evaluator.readings.into_iter().map(|(result, read)| (result.text.clone(), read)).collect();
    readings.dedup_by(|a, b| a.0 == b.0);
    let Criterion { source, binding, span, .. } = criterion;
    Check { source: source.clone(), binding: binding.clone(), span: *span, verdict, observed, bound, readings, reason }
}

/// The tester's first fault and first doubt in the step that a result comes from.
#[derive(Default)]
struct Reservations {
    fault: Option<String>,
    doubt: Option<String>,
}

fn reservations(result: &ResultRef, outcome: &TestOutcome) -> Reservations {
    // A prediction owes nothing to the tester.
    if result.metric == Metric::Figure(Figure::WorstLatency) {
        return Reservations::default();
    }
    if let Some(trial) = outcome.trials.iter().find(|trial| trial.step == result.step) {
        let tester = &trial.results.tester;
        return Reservations {
            fault: tester.faults().next().map(ToString::to_string),
            doubt: tester.doubts().next().map(ToString::to_string),
        };
    }
    match outcome.measures.iter().find(|measure| measure.step == result.step) {
        Some(measure) => Reservations { fault: measure.invalid.clone(), doubt: measure.doubts.first().cloned() },
        None => Reservations::default(),
    }
}

fn read(result: &ResultRef, outcome: &TestOutcome) -> Reading {
    if let Some(measure) = outcome.measures.iter().find(|measure| measure.step == result.step) {
        return measure.read(result.load, &result.subject, result.metric);
    }
    let Some(trial) = outcome.trials.iter().find(|trial| trial.step == result.step) else {
        return Reading::Unmeasured("the step that gives it was not run".to_owned());
    };
    match &result.subject {
        Subject::Probe(name) => {
            let probe = trial.results.probes.iter().find(|probe| probe.name == *name);
            let value = probe.and_then(|probe| probe.figure(result.metric));
            value.map_or_else(|| Reading::Unmeasured("the probe was not read".to_owned()), Reading::Value)
        }
        subject => trial.results.summary(subject, result.at).get(result.metric),
    }
}

fn constants(expr: &Expr) -> Vec<Exact> {
    match expr {
        Expr::Value(Value::Quantity(constant)) => vec![constant.value],
        Expr::Apply(_, operands) => operands.iter().flat_map(constants).collect(),
        _ => Vec::new(),
    }
}

struct Evaluator<'a> {
    readings: Vec<(&'a ResultRef, Reading)>,
}

impl Evaluator<'_> {
    fn value(&self, expr: &Expr) -> Result<Value, Blank> {
        match expr {
            Expr::Value(value) => Ok(*value),
            Expr::Result(result) => match self.readings.iter().find(|(known, _)| std::ptr::eq(*known, &**result)) {
                Some((_, Reading::Value(value))) => Ok(Value::Quantity(*value)),
                Some((_, Reading::Unmeasured(why))) => Err((Verdict::Invalid, format!("`{}`: {why}", result.text))),
                _ => Err((
                    Verdict::Fail,
                    format!(
                        "`{}` has no value, because nothing arrived of a stream or step that it covers",
                        result.text
                    ),
                )),
            },
            Expr::Apply(operator, operands) => {
                let values: Vec<_> = operands.iter().map(|operand| self.value(operand)).collect();
                match (operator, &values[..]) {
                    (Operator::Or, _) if values.contains(&Ok(Value::Bool(true))) => Ok(Value::Bool(true)),
                    (Operator::And, _) if values.contains(&Ok(Value::Bool(false))) => Ok(Value::Bool(false)),
                    (Operator::If, [Ok(Value::Bool(condition)), yes, no]) => if *condition { yes } else { no }.clone(),
                    _ => {
                        let blank = values.iter().filter_map(|value| value.as_ref().err()).min_by_key(|blank| blank.0);
                        blank.cloned().map_or(Ok(()), Err)?;
                        let values: Vec<Value> = values.into_iter().flatten().collect();
                        // Units were checked by the compiler. What is left is a result of 0 used as a divisor.
                        operator.apply(&values).map_err(|why| (Verdict::Fail, why))
                    }
                }
            }
        }
    }

    /// Why the results are not exact enough, if values within their margins would give another verdict.
    fn deciding_margin(&self, condition: &Expr, outcome: &TestOutcome) -> Option<String> {
        let loose = self.readings.iter().enumerate().filter_map(|(at, &(result, ref reading))| {
            let trial = outcome.trials.iter().find(|trial| trial.step == result.step)?;
            trial.results.limits(result, reading.value()?).map(|(limits, why)| (at, limits, why))
        });
        let loose: Vec<_> = loose.collect();
        let &(first, _, why) = loose.first()?;
        let holds = |evaluator: &Evaluator<'_>| evaluator.value(condition) == Ok(Value::Bool(true));
        let differs = |corner: u32| {
            let mut moved = Evaluator { readings: self.readings.clone() };
            for (bit, &(at, limits, _)) in loose.iter().enumerate() {
                moved.readings[at].1 = Reading::Value(limits[(corner >> bit & 1) as usize]);
            }
            holds(&moved) != holds(self)
        };
        // `==` and `~=` can be false at both limits and true between them.
        let differs_within = |&(at, [least, most], _): &(usize, [Quantity; 2], &str)| {
            constants(condition).into_iter().filter(|value| (least.value..=most.value).contains(value)).any(|value| {
                let mut moved = Evaluator { readings: self.readings.clone() };
                moved.readings[at].1 = Reading::Value(Quantity { value, ..least });
                holds(&moved) != holds(self)
            })
        };
        (loose.len() > MOST_MARGINS || (0..1 << loose.len()).any(differs) || loose.iter().any(differs_within))
            .then(|| format!("`{}`: {why}", self.readings[first].0.text))
    }

    /// The observed value and the bound of the comparison that a reader should look at.
    fn deciding(&self, expr: &Expr) -> Option<(Option<Value>, Option<String>)> {
        let Expr::Apply(operator, operands) = expr else { return None };
        let holds = |operand: &Expr| self.value(operand) == Ok(Value::Bool(true));
        match (operator, &operands[..]) {
            (Operator::And, [first, second]) => self.deciding(if holds(first) { second } else { first }),
            (Operator::Or, [first, second]) => self.deciding(if holds(second) { second } else { first }),
            (Operator::If, [condition, yes, no]) => self.deciding(if holds(condition) { yes } else { no }),
            (Operator::Not, [inner]) => {
                self.deciding(inner).map(|(observed, bound)| (observed, bound.map(|bound| format!("not {bound}"))))
            }
            (_, [left, right, tolerance @ ..]) => {
                let mut sign = operator.comparison()?.to_owned();
                let (mut observed, mut bound) = (left, right);
                if left.results().is_empty() && !right.results().is_empty() {
                    (observed, bound) = (right, left);
                    sign = sign
                        .chars()
                        .map(|c| {
                            if c == '<' {
                                '>'
                            } else if c == '>' {
                                '<'
                            } else {
                                c
                            }
                        })
                        .collect();
                }
                let within = tolerance.iter().flat_map(|tolerance| self.value(tolerance));
                let within: String = within.map(|tolerance| format!(" within {tolerance}")).collect();
                Some((self.value(observed).ok(), self.value(bound).ok().map(|bound| format!("{sign} {bound}{within}"))))
            }
            _ => None,
        }
    }
}
