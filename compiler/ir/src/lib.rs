//! What a test means: units, programs, trials, frames and their times.

pub mod lab;
pub mod limits;
mod program;
mod source;
mod units;

pub use program::*;
pub use source::{Problem, Severity, Source, SourceLine, Span, Spanned};
pub use units::*;
