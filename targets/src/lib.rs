//! Exports of a trial for other tools.
