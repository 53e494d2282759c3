//! What a `dut` will do with a trial, worked out without sending a frame.

mod bound;
mod classes;
mod connections;
mod entry;
mod envelope;
mod errored;
mod fluid;
mod stages;
mod wait;

pub use bound::{LatencyBound, LatencyBounds, Term};
pub use classes::Classifier;
pub use connections::Connections;
pub(crate) use connections::{Holding, lives};
pub use entry::Connection;
pub use errored::{ErrorFilter, Treatment};
pub use fluid::{Forecast, QueueForecast};
