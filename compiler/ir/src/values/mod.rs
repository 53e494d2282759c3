//! A generator's value at index n, and the order in which a stream takes its indices.

mod classes;
mod divisor;
mod generator;
mod shuffle;

pub(crate) use classes::classes_of;
pub use generator::Values;
pub(crate) use generator::{Wheel, draw};
pub use shuffle::Shuffle;
