//! Frame n of a stream, and the order and times in which a port sends.

mod builder;
mod decode;
mod departures;
mod divisor;
mod payload;
mod recipe;
mod schedule;
mod sender;
mod shuffle;
mod stride;
mod template;
mod tournament;
mod values;
mod writer;

pub use builder::FrameBuilder;
pub use decode::{DecodedFrame, DecodedHeader};
pub use departures::{Departed, DepartureLog};
pub use payload::PayloadSource;
pub use schedule::{Departure, Schedule};
pub use sender::{Burst, Filled, Offered, Sender};
pub use shuffle::Shuffle;
pub use template::SLACK;
pub use values::Values;
pub(crate) use values::draw;
