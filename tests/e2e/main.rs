//! End-to-end tests of the binary, in one executable because linking is slow.

mod cli;
mod docs;
mod specs;
pub mod support;

mod live;
mod live_tester;
mod published;
mod reports;
mod tshark;
