//! Back ends, the analyser, verdicts and reports.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

pub mod actions;
pub mod analyser;
pub mod backend;
pub mod backends;
pub mod diff;
pub mod evidence;
pub mod judge;
mod notation;
pub mod plan;
pub mod procedures;
mod reflection;
pub mod report;
pub mod results;
pub mod runner;
mod why;
