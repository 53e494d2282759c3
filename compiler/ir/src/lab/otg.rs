//! Where an Open Traffic Generator controller is, and how to trust it.

use std::path::PathBuf;

use crate::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct OtgSettings {
    /// `http` or `https`, with no `/` at its end.
    pub url: String,
    /// The authorities to trust instead of the public ones: a PEM file, from the lab file's folder.
    pub ca: Option<PathBuf>,
    /// For each call.
    pub timeout: Time,
}
