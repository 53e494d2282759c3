//! How units are written.

use std::str::FromStr;

use super::{Exact, Quantity, Unit};

/// Spellings in which case matters, with their value as a fraction of the base unit.
const CASED: &[(&str, Unit, i128, i128)] = &[
    ("", Unit::Number, 1, 1),
    ("k", Unit::Number, 1_000, 1),
    ("K", Unit::Number, 1_000, 1),
    ("M", Unit::Number, 1_000_000, 1),
    ("G", Unit::Number, 1_000_000_000, 1),
    ("%", Unit::Ratio, 1, 100),
    ("B", Unit::Size, 1, 1),
    ("kB", Unit::Size, 1_000, 1),
    ("KB", Unit::Size, 1_000, 1),
    ("MB", Unit::Size, 1_000_000, 1),
    ("GB", Unit::Size, 1_000_000_000, 1),
    ("KiB", Unit::Size, 1 << 10, 1),
    ("kiB", Unit::Size, 1 << 10, 1),
    ("MiB", Unit::Size, 1 << 20, 1),
    ("GiB", Unit::Size, 1 << 30, 1),
    ("ns", Unit::Time, 1, 1_000_000_000),
    ("us", Unit::Time, 1, 1_000_000),
    ("\u{b5}s", Unit::Time, 1, 1_000_000),
    ("\u{3bc}s", Unit::Time, 1, 1_000_000),
    ("ms", Unit::Time, 1, 1_000),
    ("s", Unit::Time, 1, 1),
    ("min", Unit::Time, 60, 1),
    ("h", Unit::Time, 3_600, 1),
];

/// Rates take a prefix in either case: nobody means millibits.
const RATES: &[(&str, Unit)] = &[
    ("bps", Unit::BitRate),
    ("b/s", Unit::BitRate),
    ("bit/s", Unit::BitRate),
    ("pps", Unit::FrameRate),
    ("fps", Unit::FrameRate),
    ("cps", Unit::ConnectionRate),
];
const PREFIXES: [&str; 5] = ["", "k", "M", "G", "T"];

/// The usual spelling of every unit, for "did you mean".
pub fn unit_spellings() -> Vec<String> {
    let rates = RATES.iter().flat_map(|(rate, _)| PREFIXES.map(|prefix| format!("{prefix}{rate}")));
    CASED.iter().skip(1).map(|(spelling, ..)| (*spelling).to_owned()).chain(rates).collect()
}

impl Quantity {
    /// One of the unit spelled so: `ms` is 0.001 seconds. The empty spelling is the number 1.
    pub fn of_unit(spelling: &str) -> Result<Self, String> {
        if let Some(&(_, unit, numerator, denominator)) = CASED.iter().find(|(known, ..)| *known == spelling) {
            return Ok(Self::new(Exact::ratio(numerator, denominator), unit));
        }
        if let Some(prefix) = ["Bps", "B/s", "BPS"].iter().find_map(|bytes| spelling.strip_suffix(bytes)) {
            return Err(format!(
                "`{spelling}` could mean bits or bytes a second; write `{prefix}bps` for bits, \
                 or eight times the number in `{prefix}bps` for bytes"
            ));
        }
        let lower = spelling.to_lowercase();
        let rate = RATES.iter().find_map(|&(rate, unit)| {
            let prefix = lower.strip_suffix(rate)?;
            let power = PREFIXES.iter().position(|known| known.eq_ignore_ascii_case(prefix))?;
            Some(Self::new(1000u64.pow(power as u32), unit))
        });
        rate.ok_or_else(|| format!("`{spelling}` is not a unit"))
    }
}

/// Reads a decimal number and its unit, such as `10ms` or `1 %`.
impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (digits, spelling) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').unwrap_or(text.len()));
        let number = Exact::from_decimal(digits).ok_or_else(|| format!("`{text}` does not start with a number"))?;
        if spelling.strip_prefix(',').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            return Err(format!("`{text}` has a decimal comma or a thousands separator; a fraction takes a point"));
        }
        Self::of_unit(spelling.trim_start())?.try_mul(Self::number(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_bit_rate_is_the_same() {
        for text in ["10Gbps", "10 Gbps", "10gbps", "10Gb/s", "10Gbit/s", "10_000Mbps"] {
            assert_eq!(text.parse(), Ok(Quantity::new(10_000_000_000u64, Unit::BitRate)), "{text}");
        }
        assert!("10GBps".parse::<Quantity>().unwrap_err().contains("bits or bytes"));
    }
}
