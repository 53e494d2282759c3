//! Counts the identified frames of each stream: loss, duplicates, order and delay.

pub(super) mod tracker;
mod window;
