//! Counts the identified frames of each stream: loss, duplicates, order and delay.

mod classes;
mod parts;
pub(super) mod tracker;
mod window;
