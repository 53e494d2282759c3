//! Arithmetic on results that may not be exact.

use trafspec_ir::program::{Operator, Value};
use trafspec_ir::units::{Exact, Quantity};

/// A number in a criterion: a constant, a result, or what an operator makes of those.
#[derive(Clone)]
pub(super) struct Estimate {
    /// The value that the results give as they stand.
    pub measured: Quantity,
    /// This is `None` if the value is exact.
    pub limits: Option<Limits>,
    /// This is set if the value counts received or lost frames, and other frames of ours arrived beside those.
    pub strays: Option<Strays>,
    /// This is what `strays` would be if the frames in doubt were such frames too. Only a result has it.
    pub possible_strays: Option<Strays>,
    /// Whether this is a result that counts deliveries or losses, of traffic of which nothing was delivered.
    pub is_of_no_arrivals: bool,
    /// Whether it is moreover a count or a rate of deliveries that were due, so that any multiple of it is 0.
    pub is_empty_baseline: bool,
    /// Whether the tester's timing may have kept the device from losing frames that it would have lost.
    pub may_hide_loss: bool,
}

/// The true value lies somewhere from `least` to `most`.
#[derive(Clone)]
pub(super) struct Limits {
    pub least: Quantity,
    pub most: Quantity,
    pub why: String,
    /// Whether they come from a search in which the device kept up with a full port.
    pub is_line_rate: bool,
}

/// What a value would be if misdirected, corrupted and duplicate frames were counted as received.
#[derive(Clone)]
pub(super) struct Strays {
    pub if_counted: Quantity,
    /// The value if no frame had arrived of the results that have such frames.
    pub if_nothing_arrived: Quantity,
    /// The least and the most that it could be if such frames counted in some of its results and not in others.
    pub range: [Quantity; 2],
    /// Whether it counts all that reaches a port, or frames that must not arrive. An equality is then a limit too.
    pub forbids_extras: bool,
    /// Whether the results that have such frames are all losses or outages.
    pub is_loss: bool,
    pub why: String,
}

/// Why an operator gives no value.
pub(super) enum ArithmeticError {
    /// It has none for the measured values, as when a result of 0 is a divisor.
    Undefined(String),
    /// It has one for those, but the limits of an operand do not carry through it.
    Inexact(String),
}

impl Estimate {
    pub fn exact(measured: Quantity) -> Self {
        Self {
            measured,
            limits: None,
            strays: None,
            possible_strays: None,
            is_of_no_arrivals: false,
            is_empty_baseline: false,
            may_hide_loss: false,
        }
    }

    pub fn least(&self) -> Quantity {
        self.limits.as_ref().map_or(self.measured, |limits| limits.least)
    }

    pub fn most(&self) -> Quantity {
        self.limits.as_ref().map_or(self.measured, |limits| limits.most)
    }

    pub fn if_strays_counted(&self) -> Quantity {
        self.strays.as_ref().map_or(self.measured, |strays| strays.if_counted)
    }

    pub fn if_nothing_arrived(&self) -> Quantity {
        self.strays.as_ref().map_or(self.measured, |strays| strays.if_nothing_arrived)
    }

    /// The same value, with the range that its strays give in place of its limits.
    pub fn limited_by_strays(&self) -> Self {
        let limits = self.strays.as_ref().map(|strays| {
            let [least, most] = strays.range;
            Limits { least, most, why: String::new(), is_line_rate: false }
        });
        Self { limits, ..Self::exact(self.measured) }
    }

    /// Lets the true value lie from `least` to `most` as well. The first reason is kept.
    pub fn widen(&mut self, least: Exact, most: Exact, why: &str) {
        let least = Quantity { value: least.min(self.least().value), ..self.measured };
        let most = Quantity { value: most.max(self.most().value), ..self.measured };
        let why = self.limits.take().map_or_else(|| why.to_owned(), |limits| limits.why);
        self.limits = Some(Limits { least, most, why, is_line_rate: false });
    }

    /// Applies an operator that gives a number.
    pub fn apply(operator: Operator, operands: &[Self]) -> Result<Self, ArithmeticError> {
        let measured = calculate(operator, operands.iter().map(|operand| operand.measured));
        let mut estimate = Self::exact(measured.map_err(ArithmeticError::Undefined)?);
        estimate.may_hide_loss = operands.iter().any(|operand| operand.may_hide_loss);
        estimate.is_empty_baseline = match operator {
            Operator::Min => operands.iter().any(|operand| operand.is_empty_baseline),
            Operator::Add | Operator::Max => operands.iter().all(|operand| operand.is_empty_baseline),
            _ => false,
        };

        if let Some(limits) = operands.iter().find_map(|operand| operand.limits.as_ref()) {
            let Some([least, most]) = range(operator, operands) else {
                return Err(ArithmeticError::Inexact(limits.why.clone()));
            };
            estimate.limits = Some(Limits { least, most, ..limits.clone() });
        }
        if let Some(strays) = operands.iter().find_map(|operand| operand.strays.as_ref()) {
            // These two are only what-ifs, so one that divides by zero is no error.
            let what_if = |value: fn(&Self) -> Quantity| {
                calculate(operator, operands.iter().map(value)).unwrap_or(estimate.measured)
            };
            let if_counted = what_if(Self::if_strays_counted);
            let limited: Vec<Self> = operands.iter().map(Self::limited_by_strays).collect();
            let all_strays = || operands.iter().filter_map(|operand| operand.strays.as_ref());
            estimate.strays = Some(Strays {
                if_counted,
                range: range(operator, &limited).unwrap_or_else(|| in_order(estimate.measured, if_counted)),
                forbids_extras: all_strays().any(|strays| strays.forbids_extras),
                is_loss: all_strays().all(|strays| strays.is_loss),
                if_nothing_arrived: what_if(Self::if_nothing_arrived),
                why: strays.why.clone(),
            });
        }
        Ok(estimate)
    }
}

pub(super) fn in_order(one: Quantity, other: Quantity) -> [Quantity; 2] {
    if one.value <= other.value { [one, other] } else { [other, one] }
}

pub(super) fn apply_to(operator: Operator, operands: impl IntoIterator<Item = Quantity>) -> Result<Value, String> {
    let values: Vec<Value> = operands.into_iter().map(Value::Quantity).collect();
    operator.apply(&values)
}

fn calculate(operator: Operator, operands: impl IntoIterator<Item = Quantity>) -> Result<Quantity, String> {
    apply_to(operator, operands)?.quantity()
}

/// Every way to take either the least or the most of each operand.
pub(super) fn corners(operands: &[Estimate]) -> Vec<Vec<Quantity>> {
    let mut corners = vec![Vec::new()];
    for operand in operands {
        let mut extended = Vec::new();
        for corner in &corners {
            extended.push([corner.as_slice(), &[operand.least()]].concat());
            extended.push([corner.as_slice(), &[operand.most()]].concat());
        }
        corners = extended;
    }
    corners
}

/// The least and the most that an operator can give for operands within their limits, if that can be told.
///
/// Most operators move one way as each operand rises, so their extremes are at the corners. If `a` is from 2 to 3 and
/// `b` is from 1 to 5, the corners of `a - b` are 1, -3, 2 and -2, so it is from -3 to 2.
fn range(operator: Operator, operands: &[Estimate]) -> Option<[Quantity; 2]> {
    let may_be_zero = |operand: &Estimate| !operand.least().value.is_positive() && !operand.most().value.is_negative();
    let candidates = match (operator, operands) {
        // These take any number of operands, and rise with each, so two corners are enough.
        (Operator::Add | Operator::Min | Operator::Max, _) => {
            vec![operands.iter().map(Estimate::least).collect(), operands.iter().map(Estimate::most).collect()]
        }
        (Operator::Abs, [operand]) if may_be_zero(operand) => {
            vec![vec![operand.least()], vec![Quantity { value: Exact::ZERO, ..operand.measured }], vec![operand.most()]]
        }
        (Operator::Divide, [_, divisor]) if may_be_zero(divisor) => return None,
        (Operator::Mod, _) => return None,
        _ => corners(operands),
    };
    let values: Vec<Quantity> =
        candidates.into_iter().map(|corner| calculate(operator, corner).ok()).collect::<Option<_>>()?;
    let least = values.iter().min_by_key(|quantity| quantity.value)?;
    let most = values.iter().max_by_key(|quantity| quantity.value)?;
    Some([*least, *most])
}
