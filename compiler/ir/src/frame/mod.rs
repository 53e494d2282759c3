//! Frame n of a stream, and the order and times in which a port sends.

mod builder;
mod departures;
mod payload;
mod recipe;
mod schedule;
mod sender;
mod shuffle;
mod values;

pub use builder::{FrameBuilder, SLACK};
pub use departures::{Departed, DepartureLog};
pub use payload::PayloadSource;
pub use schedule::{Departure, Schedule};
pub use sender::{Burst, Filled, Offered, Sender};
pub use shuffle::Shuffle;
pub use values::Values;
pub(crate) use values::draw;
