//! What a test means: units, programs, trials, frames and their times.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod check;
pub mod frames;
pub mod lab;
pub mod limits;
pub mod predict;
pub mod program;
pub mod replay;
pub mod source;
pub mod trial;
pub mod units;
mod validate;
pub mod values;
