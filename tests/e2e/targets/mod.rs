//! Exports for other testers, held against the vendors' libraries and against our own pcap.

mod common;
mod compare;
mod draw;
mod ixexplorer;
mod ixexplorer_against_run;
mod ixexplorer_verdicts;
mod ixexplorer_whole_tests;
mod membership;
mod otg;
mod otg_driver;
mod random;
mod trex;
mod xena;

use std::path::PathBuf;
use std::process::Command;

pub use compare::{Sent, assert_same_as_pcap};
pub use random::{FLOWS, HOSTILE, hold_to_pcap};

use crate::support::{project, require_that};

/// Runs a script of tests/checkers with the vendors' libraries, which tests/run installs. `None` without them.
pub fn checker(script: &str) -> Option<Command> {
    let python =
        std::env::var_os("TRAFSPEC_PYTHON").map_or_else(|| project("target/checkers/bin/python"), PathBuf::from);
    require_that(python.is_file(), "the vendors' libraries are not installed; tests/run does that").then(|| {
        let mut command = Command::new(python);
        command.arg(project("tests/checkers").join(script)).env("PYTHONDONTWRITEBYTECODE", "1");
        command
    })
}
