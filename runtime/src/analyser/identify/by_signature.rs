//! Finds a signature that padding or a trailer follows.

use trafspec_wire::signature::Signature;

/// This much padding or trailer may follow a signature.
const LONGEST_TRAILER: usize = 64;

/// Returns the signature that ends a frame, or else any that a trailer may follow, each with its end.
pub(crate) fn signatures(frame: &[u8]) -> impl Iterator<Item = (Signature, usize)> {
    let trailer = if Signature::at_end(frame).is_some() { 0 } else { LONGEST_TRAILER };
    let ends = frame.len().saturating_sub(trailer)..=frame.len();
    ends.rev().filter_map(|end| Some((Signature::at_end(&frame[..end])?, end)))
}
