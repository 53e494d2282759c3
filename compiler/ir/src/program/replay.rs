//! What a replay has beyond the attributes that it shares with a stream.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Layer, Pattern, Prefix};
use crate::source::Spanned;
use crate::units::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    /// In an IR file, relative to that file's folder.
    pub file: Spanned<PathBuf>,
    pub loops: Spanned<u64>,
    /// Each sets fields in the outermost header of its kind that `push` and the layers before it have not taken.
    pub rewrite: Vec<Layer>,
    /// For the servers' frames. Unset, the reverse of `rewrite`.
    pub reply_rewrite: Option<Vec<Layer>>,
    pub split: Option<Spanned<Split>>,
    /// Gives every frame the outer MACs that a stream would have.
    pub readdress: bool,
    pub cut: Cut,
    /// The addresses that `rewrite` and `reply_rewrite` give as prefixes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_bits: Vec<KeptBits>,
    /// If there are any, a frame is sent only if it matches one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<Spanned<Pattern>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip: Vec<Spanned<Pattern>>,
    /// The longest silence, on the capture's own clock. So this is the spec's `max_gap` times its `speed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_gap: Option<Spanned<Time>>,
    /// In bytes after the Ethernet header and its tags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mtu: Option<Spanned<u32>>,
    /// Tags and then labels, each outermost first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pop: Option<Spanned<Pattern>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub push: Vec<Layer>,
}

/// The low bits of an address that a rewrite leaves as they were captured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeptBits {
    /// Whether the address is in `reply_rewrite`.
    pub of_reply: bool,
    /// The number of its layer there, counted from 0.
    pub layer: usize,
    pub field: String,
    pub bits: u32,
}

impl Replay {
    pub(super) fn needs_format_2(&self) -> bool {
        let repeats_a_header = |layers: &Vec<Layer>| {
            (1..layers.len()).any(|at| layers[..at].iter().any(|outer| outer.header == layers[at].header))
        };
        let chooses_frames = !self.only.is_empty() || !self.skip.is_empty();
        let changes_tags = self.pop.is_some() || !self.push.is_empty();
        chooses_frames
            || changes_tags
            || self.max_gap.is_some()
            || self.mtu.is_some()
            || !self.kept_bits.is_empty()
            || [&self.rewrite].into_iter().chain(&self.reply_rewrite).any(repeats_a_header)
    }
}

/// Who the clients are. Their frames leave the `from` port, and all others the `to` port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// The hosts that speak first.
    Initiators,
    Clients(Vec<Prefix>),
}

/// What becomes of a frame of which the capture holds only the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    Pad,
    Skip,
}
