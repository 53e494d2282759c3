//! The arguments of `mlrsearch`, which is RFC 9971.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{Exact, Time};

/// The search goals, which differ only in their loss. Their final trial duration is the measure's `duration`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SearchGoals {
    /// In rising order.
    pub losses: Vec<Exact>,
    /// The length of the trials that only look for where the limit lies. Unset, they are as long as the others.
    pub initial_duration: Option<Time>,
    /// The trial time over which a load is judged.
    pub duration_sum: Time,
    /// The share of that time in which a load may lose too much and still pass.
    pub exceed: Exact,
    /// How far apart the two bounds may be, as a share of the upper one.
    pub width: Exact,
    /// For the whole search, pauses included.
    pub timeout: Time,
}

/// These are the NDR and PDR of FD.io CSIT.
impl Default for SearchGoals {
    fn default() -> Self {
        Self {
            losses: vec![Exact::ZERO, Exact::ratio(1, 200)],
            initial_duration: None,
            duration_sum: Time::millis(21_000),
            exceed: Exact::ratio(1, 2),
            width: Exact::ratio(1, 200),
            timeout: Time::millis(1_200_000),
        }
    }
}
