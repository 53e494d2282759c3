//! Divides a stream's frames into the parts that selectors ask for.
//!
//! When a frame is due, and what its fields hold, are both functions of its index. So a [`Partition`] tells the part of
//! a frame from its index alone, whatever the device has done to its headers, and a lost frame has a part too.

mod clock;
mod numbering;
mod partition;
mod requests;
mod selection;
mod sent_fields;

pub use clock::PlanClock;
pub use partition::{NO_PART, Partition, SentPart};
pub(crate) use requests::requests;
pub use requests::results_of_parts;
pub(crate) use selection::Selection;
pub use sent_fields::{PartKeys, SentFields};
