//! Finds a signature that padding or a trailer follows.

use trafspec_wire::signature::Signature;

/// Returns the signature that ends a frame, or else any that padding or a trailer may follow, each with its end.
pub(crate) fn signatures(frame: &[u8]) -> impl Iterator<Item = (Signature, usize)> {
    let first_end = if Signature::at_end(frame).is_some() { frame.len() } else { 0 };
    (first_end..=frame.len()).rev().filter_map(|end| Some((Signature::at_end(&frame[..end])?, end)))
}
