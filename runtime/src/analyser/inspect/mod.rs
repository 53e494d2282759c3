//! Decides whether an identified frame is intact, and whether its headers are as `arrives` asks.

pub(super) mod headers;
pub(super) mod inspector;
mod masked_compare;
