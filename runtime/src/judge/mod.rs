//! From criteria and results to verdicts.

mod bounds;
mod check;
mod outcome;

pub(crate) use bounds::Bounds;
pub(crate) use check::judge;
pub use outcome::{Check, TestOutcome, TrialOutcome, Verdict};
