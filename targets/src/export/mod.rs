//! A trial as files for other tools, with a folder for each target.

mod ixexplorer;
pub mod otg;
mod output_paths;
pub mod pcap;
pub mod tester;
pub mod trex;
mod xena;

pub use ixexplorer::TestJob;
pub use output_paths::OutputPaths;
