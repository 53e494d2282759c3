//! Captures as traffic: frame n of a replay, and its due time, whatever the size of the file.

mod checksums;
mod chunk;
mod clock;
mod cursor;
mod file;
mod headers;
mod macs;
mod matches;
mod playback;
mod playhead;
mod prepare;
mod rewrite;
mod segments;
mod share;
mod sides;
mod tags;

pub(crate) use cursor::Selection;
pub use file::ReplayFile;
pub(crate) use matches::TargetMatch;
pub use playback::{PlaceInFile, Playback};
pub(crate) use playback::{PlaybackRate, Timing};
pub(crate) use playhead::Playhead;
pub(crate) use prepare::Preparation;
pub(crate) use rewrite::{Rewrite, Target};
pub use share::Share;
pub(crate) use tags::Pushed;
