//! Exports of a trial for other tools.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod ixexplorer;
mod layout;
pub mod otg;
pub mod pcap;
mod spec_text;
mod tester;
mod trex;
mod xena;

pub use layout::Layout;
pub use spec_text::Imported;
pub use tester::{Findings, Job, Templates, Tester, left_out};
