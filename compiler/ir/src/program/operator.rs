//! The operators and numeric functions of the language. The compiler and the judge both evaluate through these.

use std::cmp::Ordering;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{BitRate, Exact, Quantity, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Bool(bool),
    Quantity(Quantity),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    /// Any number of operands, so it is `sum` too.
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `x ~= y within t`. A ratio `t` is a share of `y`.
    Near,
    And,
    Or,
    Not,
    If,
    /// One operand or more.
    Min,
    Max,
    Abs,
    Floor,
    Ceil,
    Round,
    Mod,
    LineRate,
    WireTime,
    /// These four have one operand, and take it for each part of its `.each`.
    MinOfParts,
    MaxOfParts,
    SumOfParts,
    CountOfParts,
}

impl Value {
    pub fn truth(self) -> Result<bool, String> {
        match self {
            Self::Bool(truth) => Ok(truth),
            Self::Quantity(quantity) => Err(format!("expected true or false, found {}", quantity.unit.describe())),
        }
    }

    pub fn quantity(self) -> Result<Quantity, String> {
        match self {
            Self::Quantity(quantity) => Ok(quantity),
            Self::Bool(truth) => Err(format!("expected a number, found `{truth}`")),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(truth) => write!(out, "{truth}"),
            Self::Quantity(quantity) => quantity.fmt(out),
        }
    }
}

impl Operator {
    /// The spelling of a comparison; `None` for other operators.
    pub fn comparison(self) -> Option<&'static str> {
        Some(match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Near => "~=",
            _ => return None,
        })
    }

    /// If it sums up the parts of an `.each`, the operator that joins their values. Counting adds 1 for each part.
    pub fn over_parts(self) -> Option<Self> {
        match self {
            Self::MinOfParts => Some(Self::Min),
            Self::MaxOfParts => Some(Self::Max),
            Self::SumOfParts | Self::CountOfParts => Some(Self::Add),
            _ => None,
        }
    }

    /// The error is a message for the user. Units are checked whatever the values, except that a bare 0 fits any unit.
    pub fn apply(self, operands: &[Value]) -> Result<Value, String> {
        Ok(match (self, operands) {
            (Self::And, [a, b]) => Value::Bool(a.truth()? & b.truth()?),
            (Self::Or, [a, b]) => Value::Bool(a.truth()? | b.truth()?),
            (Self::Not, [a]) => Value::Bool(!a.truth()?),
            (Self::If, [condition, yes, no]) => *(if condition.truth()? { yes } else { no }),
            (Self::Equal, [Value::Bool(a), Value::Bool(b)]) => Value::Bool(a == b),
            (Self::NotEqual, [Value::Bool(a), Value::Bool(b)]) => Value::Bool(a != b),
            (_, [a, b]) => self.on_quantities(&[a.quantity()?, b.quantity()?])?,
            _ => self.on_quantities(&operands.iter().map(|value| value.quantity()).collect::<Result<Vec<_>, _>>()?)?,
        })
    }

    fn on_quantities(self, operands: &[Quantity]) -> Result<Value, String> {
        let holds = |test: fn(Ordering) -> bool, a: &Quantity, b: &Quantity| Ok(Value::Bool(test(a.try_cmp(*b)?)));
        Ok(Value::Quantity(match (self, operands) {
            (Self::Equal, [a, b]) => return holds(Ordering::is_eq, a, b),
            (Self::NotEqual, [a, b]) => return holds(Ordering::is_ne, a, b),
            (Self::Less, [a, b]) => return holds(Ordering::is_lt, a, b),
            (Self::LessOrEqual, [a, b]) => return holds(Ordering::is_le, a, b),
            (Self::Greater, [a, b]) => return holds(Ordering::is_gt, a, b),
            (Self::GreaterOrEqual, [a, b]) => return holds(Ordering::is_ge, a, b),
            (Self::Near, [a, b, tolerance]) => return near(*a, *b, *tolerance).map(Value::Bool),
            (Self::Add, _) => operands.iter().try_fold(Quantity::number(0), |total, term| total.try_add(*term))?,
            (Self::Subtract, [a, b]) => a.try_sub(*b)?,
            (Self::Multiply, [a, b]) => a.try_mul(*b)?,
            (Self::Divide, [a, b]) => a.try_div(*b)?,
            (Self::Negate, [a]) => Quantity::new(-a.value, a.unit),
            (Self::Abs, [a]) => Quantity::new(a.value.abs(), a.unit),
            (Self::Floor, [a]) => a.to_grain(Exact::floor),
            (Self::Ceil, [a]) => a.to_grain(Exact::ceil),
            (Self::Round, [a]) => a.to_grain(Exact::round),
            (Self::Min, [first, rest @ ..]) => extreme(*first, rest, Ord::min)?,
            (Self::Max, [first, rest @ ..]) => extreme(*first, rest, Ord::max)?,
            (Self::Mod, [a, b]) => {
                let unit = a.shared_unit(*b, "take the remainder of")?;
                let times = Quantity::number(a.value).try_div(Quantity::number(b.value))?.value.floor();
                Quantity::new(a.value - b.value * times, unit)
            }
            (Self::LineRate, [speed, size]) => link_speed(*speed)?.line_rate(frame_size(*size)?).into(),
            (Self::WireTime, [speed, size]) => link_speed(*speed)?.wire_time(frame_size(*size)?).into(),
            _ => return Err(format!("this operation cannot take {} values", operands.len())),
        }))
    }
}

fn near(value: Quantity, target: Quantity, tolerance: Quantity) -> Result<bool, String> {
    value.try_cmp(target)?;
    if tolerance.value.is_negative() {
        return Err("a tolerance cannot be negative".to_owned());
    }
    let allowed = if tolerance.unit == Unit::Ratio {
        tolerance.value * target.value.abs()
    } else {
        value.try_cmp(tolerance)?;
        tolerance.value
    };
    Ok((value.value - target.value).abs() <= allowed)
}

fn extreme(first: Quantity, rest: &[Quantity], pick: fn(Exact, Exact) -> Exact) -> Result<Quantity, String> {
    rest.iter().try_fold(first, |best, next| {
        Ok(Quantity::new(pick(best.value, next.value), best.shared_unit(*next, "compare")?))
    })
}

fn link_speed(speed: Quantity) -> Result<BitRate, String> {
    if speed.unit == Unit::BitRate && speed.value.is_positive() {
        Ok(BitRate(speed.value))
    } else {
        Err(format!("the first argument is a link's speed, such as 10Gbps, but this is {speed}"))
    }
}

fn frame_size(size: Quantity) -> Result<Exact, String> {
    if matches!(size.unit, Unit::Size | Unit::Number) && size.value.is_positive() {
        Ok(size.value)
    } else {
        Err(format!("the second argument is a frame's size, such as 64B, but this is {size}"))
    }
}
