//! Deals a replay's frames out over several transmit queues, keeping each conversation on one.

use trafspec_wire::dissect;

use super::chunk::Entry;
use crate::program::scramble;

/// The frames of a replay that one of several queues sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// The lowest and the highest [`pair_hash`] that it holds.
    first: u8,
    last: u8,
}

impl Share {
    pub const ALL: Self = Self { first: 0, last: u8::MAX };
    pub const MOST: usize = 256;

    /// Share `number`, counted from 0, of up to [`Self::MOST`].
    pub fn new(number: usize, of: usize) -> Self {
        Self { first: (number * Self::MOST / of) as u8, last: ((number + 1) * Self::MOST / of - 1) as u8 }
    }

    /// Gives a bit for each of 1 to 64 frames, which is set if it holds that one. A branch for each would be mispredicted.
    #[inline(always)]
    pub(super) fn among(self, entries: &[Entry]) -> u64 {
        if self == Self::ALL {
            return u64::MAX >> (u64::BITS as usize - entries.len());
        }
        let holds = |entry: &Entry| entry.pair_hash.wrapping_sub(self.first) <= self.last - self.first;
        entries.iter().rev().fold(0, |bits, entry| 2 * bits + u64::from(holds(entry)))
    }
}

/// A hash of the two outer IP addresses, whichever sends. Fragments, ICMP errors between the two hosts, and connections
/// that depend on each other, as FTP's do, thus stay together. Frames that are not IP all have one hash.
pub(super) fn pair_hash(frame: &[u8]) -> u8 {
    let Some(ip) = dissect::headers(frame).find(|header| header.protocol.is_ip()) else { return 0 };
    let Some(addresses) = frame[ip.start..].get(ip.protocol.addresses()) else { return 0 };
    let (source, destination) = addresses.split_at(addresses.len() / 2);
    let hash = |address: &[u8]| {
        address.as_chunks().0.iter().fold(0, |hash, &word| scramble(hash ^ u64::from(u32::from_be_bytes(word))))
    };
    hash(source).wrapping_add(hash(destination)) as u8
}
