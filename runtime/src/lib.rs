//! Back ends, the analyser, verdicts and reports.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

pub mod actions;
pub mod analyser;
pub mod backend;
pub mod backends;
pub mod evidence;
pub mod judge;
pub mod plan;
pub mod procedures;
pub mod report;
pub mod results;
pub mod runner;
mod why;
