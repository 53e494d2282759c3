//! What a test means: units, programs, trials, frames and their times.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod check;
pub mod frames;
pub mod lab;
pub mod limits;
pub mod matching;
pub mod parts;
pub mod predict;
pub mod program;
#[expect(clippy::disallowed_methods, reason = "a replay is read from its capture file")]
pub mod replay;
pub mod source;
pub mod trial;
pub mod units;
mod validate;
pub mod values;
