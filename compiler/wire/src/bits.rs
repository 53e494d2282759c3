//! Big-endian bit fields of up to 128 bits, at any bit offset.

/// The largest value of a field `width` bits wide.
pub fn max_value(width: u32) -> u128 {
    u128::MAX.checked_shr(128 - width).unwrap_or(0)
}

/// Panics if the field does not lie within `bytes`.
pub fn read(bytes: &[u8], offset: usize, width: u32) -> u128 {
    let end = offset + width as usize;
    (offset / 8..end.div_ceil(8)).fold(0, |value, at| {
        let (bits, below) = part_of_byte(at, offset, end);
        value << bits | u128::from(bytes[at] >> below) & max_value(bits)
    })
}

/// Writes the low `width` bits of `value`. Panics if the field does not lie within `bytes`.
pub fn write(bytes: &mut [u8], offset: usize, width: u32, mut value: u128) {
    let end = offset + width as usize;
    for at in (offset / 8..end.div_ceil(8)).rev() {
        let (bits, below) = part_of_byte(at, offset, end);
        let mask = (max_value(bits) as u8) << below;
        bytes[at] = bytes[at] & !mask | (value as u8) << below & mask;
        value >>= bits;
    }
}

/// As a spec writes bytes: `de ad be ef`.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

/// How many bits of byte `at` belong to the field, and how many lie below them.
fn part_of_byte(at: usize, start: usize, end: usize) -> (u32, u32) {
    let (from, to) = (start.max(at * 8), end.min(at * 8 + 8));
    ((to - from) as u32, (at * 8 + 8 - to) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_leaves_its_neighbours_alone() {
        let mut bytes = [0xff; 4];
        write(&mut bytes, 4, 20, 0x12345);
        assert_eq!(bytes, [0xf1, 0x23, 0x45, 0xff]);
        assert_eq!(read(&bytes, 4, 20), 0x12345);
    }

    #[test]
    fn the_widest_field_survives_any_offset() {
        for offset in 0..8 {
            let mut bytes = [0; 17];
            write(&mut bytes, offset, 128, u128::MAX - 5);
            assert_eq!(read(&bytes, offset, 128), u128::MAX - 5);
        }
    }
}
