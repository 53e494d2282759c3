//! Captures as traffic: frame n of a replay, and its due time, whatever the size of the file.

mod chunk;
mod cursor;
mod reel;
mod rewrite;
mod sides;
mod tape;

pub(crate) use cursor::Selection;
pub use reel::Reel;
pub(crate) use reel::{Tempo, Timing};
pub use tape::Tape;
