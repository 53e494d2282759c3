//! Capture files, written and read.

mod evidence;
mod files;
mod import;
pub mod replay;
pub mod tshark;
mod verify;
