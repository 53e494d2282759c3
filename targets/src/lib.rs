//! Exports of a trial for other tools.

mod layout;
pub mod pcap;

pub use layout::Layout;
