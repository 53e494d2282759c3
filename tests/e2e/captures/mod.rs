//! Capture files, written and read.

mod evidence;
mod files;
mod import;
pub mod replay;
mod replay_changes;
mod rewrite_checksums;
pub mod tshark;
mod verify;
