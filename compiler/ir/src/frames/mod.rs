//! Frame n of a stream, and the order and times in which a port sends.

mod builder;
mod columns;
mod decode;
mod fragmenting;
mod lane;
mod payload;
mod recipe;
mod reflecting;
mod rewrite;
mod run;
mod schedule;
mod send_log;
mod sender;
mod step_order;
mod stride;
mod template;
mod time_order;
mod trailers;
mod writer;

pub use builder::FrameBuilder;
pub use decode::{DecodedFrame, DecodedHeader};
pub use payload::PayloadSource;
pub use reflecting::{Decision, ReflectingSender};
pub use rewrite::{Endpoints, Rewrite, Rewriter};
pub use schedule::{Schedule, ScheduledFrame};
pub use send_log::{SendLog, SentFrame};
pub use sender::{Burst, Filled, Offered, Sender};
pub use step_order::first_early_answer;
pub use template::{SLACK, buffer_len};
