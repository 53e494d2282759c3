//! `send … at RATE`.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::criterion::Postfix;
use super::{Expr, TrialSpec, Value};
use crate::source::Span;
use crate::units::{Quantity, Unit};

/// The total rate of the traffic of one `send`, which replaces their own rates and keeps their proportions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SendRate {
    /// The indices in `TrialSpec::sends` of the traffic that shares it.
    pub sends: Range<usize>,
    /// The rate as written: `50% * t.pps`.
    pub source: String,
    pub span: Span,
    /// Stored as the condition of a criterion is. It may read the measures ahead of its trial.
    #[schemars(with = "Vec<Postfix>")]
    pub total: Expr,
}

impl SendRate {
    /// Whether a quantity of this unit can be the rate of a `send`.
    pub fn takes(unit: Unit) -> bool {
        unit == Unit::Ratio || unit.is_bit_rate() || unit.is_per_second()
    }

    /// The total, unless it depends on results.
    pub fn known(&self) -> Option<Quantity> {
        match self.total {
            Expr::Value(Value::Quantity(total)) => Some(total),
            _ => None,
        }
    }

    pub fn set(&mut self, total: Quantity) {
        self.total = Expr::Value(Value::Quantity(total));
    }
}

impl TrialSpec {
    /// The rates that are known only once the test has run as far as this trial.
    pub fn measured_rates(&self) -> impl Iterator<Item = &SendRate> {
        self.rates.iter().filter(|rate| rate.known().is_none())
    }

    pub fn has_measured_rate(&self) -> bool {
        self.measured_rates().next().is_some()
    }
}
