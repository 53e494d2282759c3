//! Finds a signature that padding or a trailer follows.

use trafspec_wire::signature::Signature;

/// The trailers of our own headers take no more than this.
const LONGEST_TRAILERS: usize = 64;

/// Returns each signature in a frame with its end, from the last to the first.
///
/// If one ends the frame, only those just before it follow, since one in 2^18 trailers passes for a signature by chance.
pub(crate) fn signatures(frame: &[u8]) -> impl Iterator<Item = (Signature, usize)> {
    let first_end = if Signature::at_end(frame).is_some() { frame.len().saturating_sub(LONGEST_TRAILERS) } else { 0 };
    (first_end..=frame.len()).rev().filter_map(|end| Some((Signature::at_end(&frame[..end])?, end)))
}
