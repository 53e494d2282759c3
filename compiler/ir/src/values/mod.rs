//! A generator's value at index n, and the order in which a stream takes its indices.

mod classes;
mod column;
mod divisor;
mod generator;
mod shuffle;

pub(crate) use classes::classes_of;
pub(crate) use column::{Column, ROWS, Rows, column};
pub(crate) use divisor::Divisor;
pub use generator::Values;
pub(crate) use generator::{Wheel, draw};
pub use shuffle::Shuffle;
