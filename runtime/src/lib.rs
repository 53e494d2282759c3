//! Back ends, the analyser, verdicts and reports.

mod analyser;
mod backend;
mod judge;
#[cfg(target_os = "linux")]
pub mod live;
mod results;
mod simulator;

pub use analyser::{Analyser, Arrival};
pub use backend::{Backend, BackendError, Control, Observer, Progress};
pub use judge::{Check, TestOutcome, TrialOutcome, Verdict, run_test};
pub use results::{Histogram, Reading, Summary, TesterReport, TrialResults};
pub use simulator::Simulator;

pub mod report;
