//! What the device itself sends, such as ICMP errors and hellos.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Direction, FieldRef, Metric, Pattern, PortId, ResultRef, Subject};
use crate::source::Span;

/// An index into `Program::listens`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ListenId(pub usize);

/// Counts the arrivals that are no stream's own and match its pattern.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Listen {
    pub name: String,
    pub span: Span,
    /// In rising order.
    pub on: Vec<PortId>,
    pub pattern: Pattern,
}

/// One thing that a trial's criteria ask of a `listen`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ListenQuery {
    pub listen: ListenId,
    /// A frame must match these too.
    pub arrived: Vec<Pattern>,
    /// The fields whose different values are counted.
    pub distinct: Vec<FieldRef>,
}

impl ListenQuery {
    /// Asks for everything that the `listen` hears.
    pub fn whole(listen: ListenId) -> Self {
        Self { listen, arrived: Vec::new(), distinct: Vec::new() }
    }

    /// What must be counted to give a result, if it is a `listen`'s.
    pub fn of(result: &ResultRef) -> Option<Self> {
        let Subject::Listen(listen) = result.subject else { return None };
        Some(Self { listen, arrived: result.selectors.arrived.clone(), distinct: result.selectors.distinct.clone() })
    }
}

impl Metric {
    pub const OF_LISTENS: [Self; 7] = [
        Self::Received,
        Self::Pps(Direction::Rx),
        Self::Bps(Direction::Rx),
        Self::L2Bps(Direction::Rx),
        Self::FirstArrival,
        Self::LastArrival,
        Self::Distinct,
    ];
}
