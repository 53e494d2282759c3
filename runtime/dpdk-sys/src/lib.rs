//! The binding to the system's DPDK: one call for each burst. Empty without the `link` feature.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]
#![cfg(feature = "link")]
#![allow(unsafe_code)]

mod eal;
mod ffi;
mod port;

pub use eal::{Eal, Error, Lcore};
pub use ffi::Counters;
pub use port::{BURST, Link, Port, PortConfig, PortInfo, Queues, RxQueue, TxQueue};
