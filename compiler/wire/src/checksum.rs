//! The Internet checksum (RFC 1071) and the Ethernet FCS.

/// The ones' complement sum of `bytes` as big-endian words, an odd last byte padded with zero.
#[inline]
pub fn sum(bytes: &[u8]) -> u16 {
    // The sum commutes with byte order, so wide little-endian loads need one swap at the end.
    let (words, rest) = bytes.as_chunks::<4>();
    let mut total: u64 = words.iter().map(|word| u64::from(u32::from_le_bytes(*word))).sum();
    for (at, &byte) in rest.iter().enumerate() {
        total += u64::from(byte) << (8 * at);
    }
    fold(total).swap_bytes()
}

/// Reduces a sum of words to 16 bits. Only zero folds to zero.
#[inline]
pub fn fold(total: u64) -> u16 {
    fold_short((total.wrapping_add(total.rotate_right(32)) >> 32) as u32)
}

/// The same for a sum of 32 bits.
#[inline(always)]
pub fn fold_short(total: u32) -> u16 {
    // Adding a word to its own rotation leaves the end-around sum of its halves in the upper half.
    (total.wrapping_add(total.rotate_right(16)) >> 16) as u16
}

/// The sum of a transport pseudo-header; `addresses` is source then destination, of either IP version.
pub fn pseudo_header(addresses: &[u8], protocol: u8, length: usize) -> u64 {
    u64::from(sum(addresses)) + u64::from(protocol) + length as u64
}

/// The frame check sequence, in the order that it follows the frame.
pub fn fcs(frame: &[u8]) -> [u8; 4] {
    crc32fast::hash(frame).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_rfc_1071() {
        assert_eq!(sum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), 0xddf2);
    }

    #[test]
    fn an_odd_byte_is_the_high_half_of_a_word() {
        assert_eq!(sum(&[0x12, 0x34, 0x56]), 0x6834);
    }

    #[test]
    fn folding_keeps_the_remainder_and_never_invents_zero() {
        for total in [1, 0xffff, 0x1_0000, 0xffff_ffff, 0x1_0000_fffe, u64::MAX, u64::MAX - 1] {
            assert_eq!(u64::from(fold(total)) % 0xffff, total % 0xffff);
            assert_ne!(fold(total), 0);
        }
    }
}
