//! Finds which frame of which stream an arrival is, when it does not end in a signature that says so.

pub(super) mod by_content;
pub(super) mod by_signature;
pub(super) mod copies;
pub(super) mod empty_tcp;
mod fingerprint;
pub(super) mod lookalikes;
mod segment;
mod sent_frames;
mod shifted;
mod tcp_step;
