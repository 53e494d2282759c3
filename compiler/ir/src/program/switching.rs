//! What a `dut` learns from the frames that it gets: where each MAC is, and who has joined each multicast group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::source::Span;
use crate::units::{FrameRate, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Switching {
    /// With this, the destination MAC of a frame says where it goes, and not the `to` of its stream.
    pub addresses: Option<MacTable>,
    /// With this, IP multicast goes to the members of its group.
    pub groups: Option<Snooping>,
    /// The action that empties both. The simulator carries it out itself.
    pub flush: Option<String>,
}

/// What is unset has no limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MacTable {
    pub size: Option<u64>,
    /// New addresses a second.
    pub rate: Option<FrameRate>,
    pub aging: Option<Time>,
    pub span: Span,
}

/// IGMP and MLD snooping.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snooping {
    /// The most groups. Unset, there is no limit.
    pub size: Option<u64>,
    pub join_delay: Time,
    pub leave_delay: Time,
    /// Whether a group without members is flooded. Otherwise it is dropped.
    pub floods_unknown: bool,
    pub span: Span,
}

impl Switching {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_flushed_by(&self, action: &str) -> bool {
        self.flush.as_deref() == Some(action)
    }
}
