//! End-to-end tests of the binary, in one executable because linking is slow.

mod captures;
mod cli;
mod docs;
mod language;
mod live;
mod suites;
pub mod support;
mod targets;
