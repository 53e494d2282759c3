//! Any part of the IR as a plain tree, and as the text that a spec would have. `plan` and `diff` both use it.
//!
//! The tree comes from the IR's `Serialize`, so a field that is added to the IR is in it with no change here. A rule in
//! this room is only needed to make that field read better.

mod criteria;
mod names;
mod packets;
mod serializer;
mod text;
mod tree;

pub(crate) use names::{Names, family_of};
pub(crate) use packets::{field_hint, header_name};
pub(crate) use text::{Hint, Notation};
pub(crate) use tree::{Node, Record};
