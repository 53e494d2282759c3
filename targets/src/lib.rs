//! Exports of a trial for other tools, and specs imported from their files.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod common;
pub mod export;
pub mod import;
