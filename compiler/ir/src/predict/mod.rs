//! What a `dut` will do with a trial, worked out without sending a frame.

mod classes;

pub use classes::Classifier;
