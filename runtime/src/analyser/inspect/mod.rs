//! Decides whether an identified frame is intact, and whether its headers are as `arrives` asks.

pub(super) mod encapsulations;
mod ether_type;
pub(super) mod expected_headers;
mod header_mask;
pub(super) mod host_link;
pub(super) mod icmp_error;
pub(super) mod inspector;
pub(super) mod malformed;
mod masked_compare;
pub(super) mod named_fields;
pub(super) mod step_macs;
mod trailers;
mod tuple;
mod unusual_headers;

pub(crate) use self::tuple::TuplePlace;
