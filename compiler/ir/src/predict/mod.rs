//! What a `dut` will do with a trial, worked out without sending a frame.

mod bound;
mod classes;
mod envelope;
mod fluid;
mod stages;
mod wait;

pub use bound::{LatencyBound, LatencyBounds, Term};
pub use classes::Classifier;
pub use fluid::{Forecast, QueueForecast};
