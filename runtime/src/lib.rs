//! Back ends, the analyser, verdicts and reports.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod analyser;
mod backend;
pub mod captures;
mod commands;
mod evidence;
mod judge;
#[cfg(target_os = "linux")]
pub mod live;
pub mod otg;
mod procedures;
mod results;
mod simulator;

pub use analyser::{Analyser, Analyst, Arrival, Flaw, Flawed};
pub use backend::{Backend, BackendError, Control, Observer, Progress};
pub use commands::Commands;
pub use evidence::Evidence;
pub use judge::{Check, TestOutcome, TrialOutcome, Verdict, run_test};
pub use procedures::{LoggedTrial, MeasureOutcome, Row, TrialEnd, most_frames};
pub use results::{Histogram, ProbeSamples, Reading, Summary, TesterReport, TrialResults};
pub use simulator::Simulator;

pub mod report;
