//! Captures as traffic: frame n of a replay, and its due time, whatever the size of the file.

mod chunk;
mod clock;
mod cursor;
mod file;
mod macs;
mod playback;
mod playhead;
mod rewrite;
mod share;
mod sides;

pub(crate) use cursor::Selection;
pub use file::ReplayFile;
pub use playback::{PlaceInFile, Playback};
pub(crate) use playback::{PlaybackRate, Timing};
pub(crate) use playhead::Playhead;
pub use share::Share;
