//! End-to-end tests of the binary, in one executable because linking is slow.

mod actions;
mod capture_files;
mod cli;
mod daily;
mod docs;
mod evidence;
mod failures;
mod fmt;
mod formats;
mod hero;
mod import;
mod lsp;
mod plan;
mod schemas;
mod specs;
mod spellings;
pub mod support;

mod live;
mod live_actions;
#[cfg(feature = "dpdk")]
mod live_cores;
mod live_evidence;
mod live_failures;
mod live_flows;
mod live_procedures;
mod live_replay;
mod live_tester;
mod live_verify;
mod otg_driver;
mod published;
mod replay;
mod reports;
mod targets;
mod tshark;
mod tutorials;
mod verify;
