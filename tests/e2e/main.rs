//! End-to-end tests of the binary, in one executable because linking is slow.

pub mod support;

mod published;
mod tshark;
