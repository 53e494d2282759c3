//! What a test means: units, programs, trials, frames and their times.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod check;
mod frame;
pub mod lab;
pub mod limits;
mod predict;
mod program;
mod replay;
mod source;
mod trial;
mod units;

pub use frame::*;
pub use predict::*;
pub use program::*;
pub use replay::{Reel, Tape};
pub use source::{Problem, Severity, Source, SourceLine, Span, Spanned};
pub use trial::*;
pub use units::*;
