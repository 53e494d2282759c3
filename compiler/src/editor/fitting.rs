//! The kind of value that fits after `from =`, `dscp =` and the like.

use trafspec_grammar::tree::BlockKind;
use trafspec_wire::{DSCP_NAMES, TCP_FLAGS};

use super::typing::Slot;

/// What completion offers in place of every name. Variables are always offered, since their values are not known.
#[derive(Default)]
pub(super) struct Fitting {
    /// Blocks of these kinds fit, and each `let` or `param` that holds some.
    pub blocks: Vec<BlockKind>,
    pub words: Vec<&'static str>,
    pub functions: Vec<&'static str>,
    /// Every `let` and `param` may fit.
    pub takes_any_let: bool,
}

const TRAFFIC: [BlockKind; 3] = [BlockKind::Stream, BlockKind::Flow, BlockKind::Replay];

impl Fitting {
    /// `block` is the kind of the block that the slot is in. Returns `None` if any name may fit.
    pub fn of(slot: Slot, block: Option<BlockKind>) -> Option<Self> {
        let blocks = |kinds: &[BlockKind]| Self { blocks: kinds.to_vec(), ..Self::default() };
        let words = |words: &[&'static str]| Self { words: words.to_vec(), takes_any_let: true, ..Self::default() };
        let ports = blocks(&[BlockKind::Port]);
        let code_points = words(&DSCP_NAMES.map(|(name, _)| name));
        Some(match slot {
            Slot::Attribute(_) if block.is_none_or(|kind| kind == BlockKind::Header) => return None,
            Slot::Attribute("to") if block == Some(BlockKind::Stream) => {
                Self { words: vec!["none"], functions: vec!["any"], ..ports }
            }
            Slot::Attribute("from" | "to" | "on") => ports,
            Slot::AfterKeyword("allow" | "link") | Slot::FirstArgumentOf("at" | "link") => ports,
            Slot::AfterKeyword("send") | Slot::Label("background" | "tagged") => blocks(&TRAFFIC),
            // The word follows `like`, and this is the keyword of its block.
            Slot::AfterKeyword(keyword) => {
                blocks(&[BlockKind::ALL.into_iter().find(|kind| kind.keyword() == keyword && keyword != "header")?])
            }
            Slot::Label("dscp") => Self { functions: vec!["cycle", "inc", "dec", "random", "mix"], ..code_points },
            Slot::FirstArgumentOf("class") => code_points,
            Slot::FirstArgumentOf("queue") => words(&[&code_points.words[..], &["rest"]].concat()),
            Slot::Label("flags") => words(&TCP_FLAGS.map(|(name, _)| name)),
            Slot::Attribute("payload") => words(&["zeros", "incrementing", "random"]),
            Slot::Attribute("order") => words(&["sequential", "shuffled"]),
            Slot::Attribute("fcs") => words(&["bad"]),
            Slot::Attribute("cut") => words(&["pad", "skip"]),
            Slot::Attribute("signature" | "reassemble" | "readdress" | "runt") => words(&["true", "false"]),
            _ => return None,
        })
    }
}
