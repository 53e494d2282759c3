//! What holds for every target.
