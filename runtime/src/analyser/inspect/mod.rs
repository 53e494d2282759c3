//! Decides whether an identified frame is intact, and whether its headers are as `arrives` asks.

pub(super) mod expected_headers;
mod header_mask;
mod icmp_error;
pub(super) mod inspector;
mod masked_compare;
