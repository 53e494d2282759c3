//! What a test means: units, programs, trials, frames and their times.
