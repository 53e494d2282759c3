//! The model of the device, from which `plan` predicts and which the simulator runs.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Switching;
use crate::source::Span;
use crate::units::{BitRate, FrameRate, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dut {
    /// `None` when the spec has no `dut`, and this is the default switch.
    pub name: Option<String>,
    pub span: Span,
    /// Sizes the wait for the fabric. Unset, the ports declared.
    pub ports: Option<u32>,
    pub latency: Time,
    pub fabric: Option<BitRate>,
    /// In bytes.
    pub max_frame: u32,
    pub forwarding: Option<FrameRate>,
    /// Bytes in each egress queue.
    pub buffer: u64,
    /// The queues of each egress port. Exactly one takes the rest.
    pub queues: Vec<Queue>,
    pub connections: Option<ConnectionTable>,
    /// So long after a link goes down, `any(…)` stops using it. Unset, it never does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub translation: Option<Translation>,
    #[serde(default, skip_serializing_if = "ErroredFrames::is_default")]
    pub errored_frames: ErroredFrames,
    #[serde(default, skip_serializing_if = "Switching::is_default")]
    pub switching: Switching,
}

/// What the device does with errored frames. By default it drops those with a bad FCS and runts, as a switch must.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ErroredFrames {
    pub forwards_bad_fcs: bool,
    pub forwards_runts: bool,
    /// Whether it forwards frames over `max_frame`. Unset, they go where their stream's `to` says.
    pub forwards_oversize: Option<bool>,
}

impl ErroredFrames {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// How the device translates the conversations of flows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Translation {
    /// Clients get this address, and a port from the pool. Unset, they keep their own.
    pub address: Option<IpAddr>,
    /// The size of the pool.
    pub ports: u16,
    /// Requests are sent on to this address. Unset, they keep their destination.
    pub server: Option<IpAddr>,
    /// Each connection's TCP sequence numbers are shifted by amounts of its own.
    pub shift: bool,
    /// Once the pool is empty, ports that are in use are given out again, which is a fault.
    pub reuse: bool,
    pub span: Span,
}

impl Translation {
    pub const FIRST_PORT: u16 = 1024;
    pub const MOST_PORTS: u16 = u16::MAX - Self::FIRST_PORT + 1;
}

/// What is unset has no limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionTable {
    pub size: Option<u64>,
    /// New entries a second.
    pub rate: Option<FrameRate>,
    pub aging: Option<Time>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    /// Outer DSCPs. `None` is the rest, which includes frames without IP.
    pub classes: Option<Vec<u8>>,
    pub priority: i32,
    pub weight: u32,
    /// At layer 1.
    pub limit: Option<BitRate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meter: Option<Meter>,
    pub span: Span,
}

/// The colour-blind two-rate meter of RFC 4115. It counts frame bytes with the FCS, so its rates are at layer 2.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Meter {
    /// The committed rate, and its burst size in bytes.
    pub cir: BitRate,
    pub cbs: u64,
    /// The excess rate, and its burst size in bytes.
    pub eir: BitRate,
    pub ebs: u64,
}

impl Meter {
    pub const DEFAULT_BURST: u64 = 64 * 1024;
}

impl Default for Dut {
    fn default() -> Self {
        Self {
            name: None,
            span: Span::default(),
            ports: None,
            latency: Time::ZERO,
            fabric: None,
            max_frame: 1518,
            forwarding: None,
            buffer: 512 * 1024,
            queues: vec![Queue::default()],
            connections: None,
            failover: None,
            translation: None,
            errored_frames: ErroredFrames::default(),
            switching: Switching::default(),
        }
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self { classes: None, priority: 0, weight: 1, limit: None, meter: None, span: Span::default() }
    }
}

impl Dut {
    /// The index of the queue for frames with this outer DSCP.
    pub(crate) fn queue_of(&self, dscp: Option<u8>) -> usize {
        let named = |queue: &Queue| queue.classes.as_ref().zip(dscp).is_some_and(|(all, dscp)| all.contains(&dscp));
        let rest = || self.queues.iter().position(|queue| queue.classes.is_none());
        self.queues.iter().position(named).or_else(rest).unwrap_or(0)
    }
}
