//! Finds which frame of which stream an arrival is, when it has no signature to say so.

pub(super) mod by_content;
pub(super) mod doubts;
pub(super) mod empty_tcp;
mod fingerprint;
