//! What a replay has beyond the attributes that it shares with a stream.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Layer, Prefix};
use crate::source::Spanned;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    /// In an IR file, relative to that file's folder.
    pub file: Spanned<PathBuf>,
    pub loops: Spanned<u64>,
    /// Each sets fields in the outermost header of its kind.
    pub rewrite: Vec<Layer>,
    /// For the servers' frames. Unset, the reverse of `rewrite`.
    pub reply_rewrite: Option<Vec<Layer>>,
    pub split: Option<Spanned<Split>>,
    /// Gives every frame the outer MACs that a stream would have.
    pub readdress: bool,
    pub cut: Cut,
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
