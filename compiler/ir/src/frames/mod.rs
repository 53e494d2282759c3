//! Frame n of a stream, and the order and times in which a port sends.

mod builder;
mod decode;
mod payload;
mod recipe;
mod schedule;
mod send_log;
mod sender;
mod stride;
mod template;
mod tournament;
mod writer;

pub use builder::FrameBuilder;
pub use decode::{DecodedFrame, DecodedHeader};
pub use payload::PayloadSource;
pub use schedule::{Schedule, ScheduledFrame};
pub use send_log::{SendLog, SentFrame};
pub use sender::{Burst, Filled, Offered, Sender};
pub use template::SLACK;
