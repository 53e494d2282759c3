//! The drivers, and the one interface behind which they stand.

pub(super) mod device;
#[cfg(feature = "dpdk")]
pub(super) mod dpdk;
pub(super) mod link_guard;
pub(super) mod linux;
pub(super) mod xdp;
