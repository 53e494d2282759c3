//! Where an Open Traffic Generator controller is, and how to trust it.

use std::fmt;
use std::path::PathBuf;

use crate::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct OtgSettings {
    /// `http` or `https`, with no `/` at its end.
    pub url: String,
    /// The authorities to trust instead of the public ones: a PEM file, from the lab file's folder.
    pub ca: Option<PathBuf>,
    /// The one certificate to trust, instead of any authority.
    pub fingerprint: Option<Fingerprint>,
    /// For each call.
    pub timeout: Time,
}

/// The SHA-256 digest of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub [u8; 32]);

impl Fingerprint {
    /// Reads `sha256:HEX`. The digits may be capitals, and may have colons between them, as `openssl x509` prints them.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let letters = text.strip_prefix("sha256:")?.chars().filter(|&letter| letter != ':');
        let digits: Vec<u32> = letters.map(|letter| letter.to_digit(16)).collect::<Option<_>>()?;
        let (pairs, []) = digits.as_chunks::<2>() else { return None };
        let bytes: Vec<u8> = pairs.iter().map(|[high, low]| (high * 16 + low) as u8).collect();
        bytes.try_into().ok().map(Self)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("sha256:")?;
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}
