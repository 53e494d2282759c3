//! The 14 bytes at the end of a payload that say which frame this is and when it left.
//!
//! | Bits | Field |
//! |---|---|
//! | 2 | format version |
//! | 10 | trial tag |
//! | 36 | departure in nanoseconds on the trial's clock, modulo 2^36 |
//! | 16 | stream |
//! | 32 | index, modulo 2^32 |
//! | 16 | check |
//!
//! The check brings the ones' complement sum of all 14 bytes to [`SUM`]. That tells a signature from other bytes, and
//! it keeps every checksum over the frame independent of what the signature says. The version leads because it is never
//! zero: leading zeros would let a signature that is followed by padding pass the check a few bytes further on.

use crate::checksum::{fold, fold_short};

pub const LEN: usize = 14;
/// Both bytes are equal, so the sum is the same at an odd offset.
pub const SUM: u16 = 0x7474;
pub const TIME_BITS: u32 = 36;
const TIME_MASK: u64 = (1 << TIME_BITS) - 1;
const VERSION: u64 = 1;

/// Tells a trial's frames from those of the trials before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrialTag(u16);

impl TrialTag {
    /// Takes the low ten bits.
    pub fn new(number: u64) -> Self {
        Self((number & 0x3ff) as u16)
    }

    pub fn number(self) -> u16 {
        self.0
    }

    pub fn next(self) -> Self {
        Self::new(u64::from(self.0) + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    pub trial: TrialTag,
    pub stream: u16,
    pub index: u32,
    /// Nanoseconds; only the low [`TIME_BITS`] travel.
    pub departure: u64,
}

/// The part of a signature that the frames of one burst share.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    bits: u64,
    sum: u16,
}

impl Stamp {
    #[inline]
    pub fn new(trial: TrialTag, departure: u64) -> Self {
        let bits = VERSION << 46 | u64::from(trial.0) << TIME_BITS | departure & TIME_MASK;
        Self { bits, sum: fold(bits + u64::from(!SUM)) }
    }

    #[inline]
    pub fn sign(self, stream: u16, index: u32, out: &mut [u8; LEN]) {
        let (total, carry) = index.overflowing_add(u32::from(self.sum) + u32::from(stream));
        let check = !fold_short(total + u32::from(carry));
        out[..8].copy_from_slice(&(self.bits << 16 | u64::from(stream)).to_be_bytes());
        out[8..12].copy_from_slice(&index.to_be_bytes());
        out[12..].copy_from_slice(&check.to_be_bytes());
    }
}

impl Signature {
    /// Reads the signature that ends `bytes`, if one does.
    #[inline]
    pub fn at_end(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; LEN] = bytes.last_chunk()?;
        let stamp = u64::from_be_bytes(*bytes.first_chunk()?) >> 16;
        let tail = u64::from_be_bytes(*bytes.last_chunk()?);
        let identity = tail >> 16;
        (stamp >> 46 == VERSION && fold(identity + stamp + (tail & 0xffff)) == SUM).then(|| Self {
            trial: TrialTag::new(stamp >> TIME_BITS),
            stream: (identity >> 32) as u16,
            index: identity as u32,
            departure: stamp & TIME_MASK,
        })
    }

    /// Returns the departure, if `bytes` end in the signature of this very frame. It is quicker than [`Self::at_end`].
    #[inline(always)]
    pub fn departure_if(bytes: &[u8], trial: TrialTag, stream: u16, index: u32) -> Option<u64> {
        let bytes: &[u8; LEN] = bytes.last_chunk()?;
        let stamp = u64::from_be_bytes(*bytes.first_chunk()?) >> 16;
        let tail = u64::from_be_bytes(*bytes.last_chunk()?);
        let identity = u64::from(stream) << 32 | u64::from(index);
        let is_this_frame = stamp >> TIME_BITS == VERSION << 10 | u64::from(trial.0) && tail >> 16 == identity;
        (is_this_frame && fold(identity + stamp + (tail & 0xffff)) == SUM).then_some(stamp & TIME_MASK)
    }

    /// Whether a signature that ended `bytes` would be of this stream.
    #[inline]
    pub fn names(bytes: &[u8], stream: u16) -> bool {
        bytes.last_chunk::<LEN>().is_some_and(|bytes| bytes[6..8] == stream.to_be_bytes())
    }

    /// The streams that a damaged signature of this trial may have named, if the damage is within one of its parts.
    pub fn salvage(bytes: &[u8], trial: TrialTag) -> impl Iterator<Item = u16> {
        let guesses = bytes.last_chunk::<LEN>().map(|bytes| {
            let word = |at: usize| u16::from_be_bytes([bytes[at], bytes[at + 1]]);
            let tag = (VERSION as u16) << 10 | trial.0;
            let rest = u64::from(crate::checksum::sum(&bytes[8..])) + u64::from(crate::checksum::sum(&bytes[2..6]));
            let (first, stream) = (word(0), word(6));
            if first >> 4 == tag {
                return [Some(stream), Some(!fold(rest + u64::from(first) + u64::from(!SUM)))];
            }
            // With the tag mended, only the top four bits of the time can be unknown.
            let mends = |time: u16| fold(rest + u64::from(stream) + u64::from(tag << 4 | time)) == SUM;
            [(0..16).any(mends).then_some(stream), None]
        });
        guesses.into_iter().flatten().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checksum::sum;

    fn signed() -> [u8; LEN] {
        let mut bytes = [0; LEN];
        Stamp::new(TrialTag::new(0x155), 0xa_bcde_f012).sign(0x0102, 0x0304_0506, &mut bytes);
        bytes
    }

    #[test]
    fn format_1_is_fixed() {
        assert_eq!(signed()[..12], [0x55, 0x5a, 0xbc, 0xde, 0xf0, 0x12, 1, 2, 3, 4, 5, 6]);
        assert_eq!(sum(&signed()), SUM);
        let read = Signature::at_end(&signed()).unwrap();
        assert_eq!((read.trial.number(), read.stream, read.index), (0x155, 0x0102, 0x0304_0506));
        assert_eq!(read.departure, 0xa_bcde_f012);
        assert_eq!(Signature::departure_if(&signed(), read.trial, read.stream, read.index), Some(read.departure));
    }

    #[test]
    fn any_flipped_bit_is_noticed() {
        for bit in 0..LEN * 8 {
            let mut bytes = signed();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Signature::at_end(&bytes), None);
            assert_eq!(Signature::departure_if(&bytes, TrialTag::new(0x155), 0x0102, 0x0304_0506), None);
            assert!(Signature::salvage(&bytes, TrialTag::new(0x155)).any(|stream| stream == 0x0102), "{bit}");
        }
    }
}
