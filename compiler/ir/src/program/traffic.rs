//! Streams, flows and replays as a spec declares them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Expected, FieldRef, Generator, Packet, Pattern, PortId};
use crate::source::{Span, Spanned};
use crate::units::{BitRate, Exact, FrameRate, Time};

/// An index into `Program::traffic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct TrafficId(pub usize);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Traffic {
    /// `voice`, or `s[1, 2]` for a member of a family.
    pub name: String,
    /// Of the name in its declaration.
    pub span: Span,
    pub from: PortId,
    pub to: Spanned<Destination>,
    pub packet: Spanned<Packet>,
    /// In bytes, with the FCS. Unset, the least that the packet allows.
    pub size: Option<Spanned<Generator>>,
    pub rate: Spanned<RateSpec>,
    pub count: Option<Spanned<u64>>,
    pub burst: Option<Spanned<u64>>,
    /// The rate within a burst. Unset, it is the port's speed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst_rate: Option<Spanned<RateSpec>>,
    /// Every frame leaves with a wrong FCS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bad_fcs: bool,
    /// `size` may be under 64B.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub runt: bool,
    /// Each packet leaves as IP fragments of at most this many bytes, counted from the outer IP header on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fragment: Option<Spanned<u32>>,
    pub payload: Payload,
    pub signature: bool,
    pub order: Order,
    pub arrives: Option<Spanned<Packet<Expected>>>,
    /// Reports list one part for each value of these fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub track: Option<Spanned<Vec<FieldRef>>>,
    /// A frame that arrives in IP fragments is received if they make it whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reassemble: bool,
    /// The device is a host. A frame is received when a reply comes that belongs to it and matches this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Spanned<Pattern>>,
    /// `None` for a stream.
    pub flow: Option<super::Flow>,
    /// A replay has no signature, and its `packet` is the Ethernet header for frames that need one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "super::Replay")]
    pub replay: Option<super::Replay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// Each of these must get a copy. `to = b` is a list of one.
    Each(Vec<PortId>),
    /// One of these must get the frame.
    Any(Vec<PortId>),
    /// The device must drop it.
    None,
}

impl Destination {
    pub fn ports(&self) -> &[PortId] {
        match self {
            Self::Each(ports) | Self::Any(ports) => ports,
            Self::None => &[],
        }
    }

    /// How many arrivals each frame should give.
    pub fn copies(&self) -> u64 {
        match self {
            Self::Each(ports) => ports.len() as u64,
            Self::Any(_) => 1,
            Self::None => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RateSpec {
    /// A ratio of the sending port's speed.
    Load(Exact),
    Bits(BitRate),
    L2Bits(BitRate),
    Frames(FrameRate),
    /// Whatever brings the port's peak load up to this ratio.
    Fill(Exact),
    /// A replay's own timing, this many times as fast.
    Captured(Exact),
    /// Whatever leaves this much idle time between two bursts.
    BurstGap(Time),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Zeros,
    Incrementing,
    Random,
    Repeat(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Sequential,
    Shuffled,
}
