//! The binding to the system's DPDK.
