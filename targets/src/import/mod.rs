//! Other tools' files as the text of a spec.

pub mod otg;
pub mod pcap;
mod spec_text;

pub use spec_text::Imported;
