//! End-to-end tests of the binary, in one executable because linking is slow.

mod cli;
mod docs;
mod specs;
pub mod support;

mod published;
mod tshark;
