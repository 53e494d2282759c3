//! One difference, in words.

use trafspec_ir::program::Test;

use crate::notation::{Hint, Node, Notation};

/// The kind of thing that changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Spec,
    Test,
    Port,
    Stream,
    Flow,
    Replay,
    Listen,
    Dut,
    /// A step with a name or with facts of its own, by its keyword: `trial`, `measure` and the like.
    Step(&'static str),
    Send,
    Expect,
}

impl Kind {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Spec => "spec",
            Self::Test => "test",
            Self::Port => "port",
            Self::Stream => "stream",
            Self::Flow => "flow",
            Self::Replay => "replay",
            Self::Listen => "listen",
            Self::Dut => "dut",
            Self::Step(keyword) => keyword,
            Self::Send => "send",
            Self::Expect => "expect",
        }
    }

    pub fn is_traffic(self) -> bool {
        matches!(self, Self::Stream | Self::Flow | Self::Replay)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Change {
    pub kind: Kind,
    /// This is empty for what has no name, such as a criterion.
    pub name: String,
    /// This is empty if the whole was added or removed, and for a criterion.
    pub field: String,
    /// This is `None` if the whole was added.
    pub old: Option<String>,
    /// This is `None` if the whole was removed.
    pub new: Option<String>,
    /// Only a criterion has this.
    pub form: Option<GeneralChange>,
}

/// A change of a criterion in general terms, which is the same wherever one edited function was called.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct GeneralChange {
    /// The old and new text, with `*` for whose results they read.
    pub for_any_subject: [Option<String>; 2],
    /// The same without constants either.
    pub for_any_value: [Option<String>; 2],
}

impl Change {
    pub fn of_whole(kind: Kind, name: &str, summary: String, is_added: bool) -> Self {
        let (old, new) = if is_added { (None, Some(summary)) } else { (Some(summary), None) };
        Self { kind, name: name.to_owned(), field: String::new(), old, new, form: None }
    }

    pub fn of_whole_test(test: &Test, is_added: bool) -> Self {
        Self::of_whole(Kind::Test, &test.family, String::new(), is_added)
    }
}

/// Two values that differ, in the plainest notation that tells them apart.
pub(super) fn told_apart(values: [&Node; 2], hint: Hint) -> [String; 2] {
    for notation in [Notation::FULL, Notation::EXACT] {
        let [old, new] = values.map(|value| notation.show(value, hint));
        if old != new {
            return [old, new];
        }
    }
    values.map(|value| format!("{value:?}"))
}
