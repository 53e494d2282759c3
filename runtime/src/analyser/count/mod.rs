//! Counts the identified frames of each stream: loss, duplicates, order and delay.

mod classes;
pub(super) mod tracker;
mod window;
