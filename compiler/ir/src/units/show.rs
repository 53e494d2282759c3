//! Quantities as people read them.

use std::fmt;

use super::{Exact, Quantity, Unit};

/// Three decimals unless the format asks for another precision, and more where a small value would show as 0.
impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, suffix) = self.scaled();
        let text = format!("{}{suffix}", decimal(value, out.precision().unwrap_or(3)));
        // `pad` would take the precision as a length to cut at.
        match (out.width(), out.align()) {
            (Some(width), Some(fmt::Alignment::Left)) => write!(out, "{text:<width$}"),
            (Some(width), _) => write!(out, "{text:>width$}"),
            (None, _) => out.write_str(&text),
        }
    }
}

impl Quantity {
    /// An expression of literals that has exactly this value.
    pub fn spelling(self) -> Option<String> {
        let Self { value, unit } = self;
        let base_unit = match unit {
            Unit::L2BitRate => return Some(format!("l2({})", Self::new(value, Unit::BitRate).spelling()?)),
            Unit::Rate => return Some(format!("{} / 1s", Self::number(value).spelling()?)),
            Unit::Number => "",
            Unit::Ratio => "%",
            Unit::Size => "B",
            Unit::Time => "s",
            Unit::BitRate => "bps",
            Unit::FrameRate => "pps",
            Unit::ConnectionRate => "cps",
        };
        let decimal = format!("{self:.18}").replace(',', "");
        if decimal.trim_start_matches('-').parse() == Ok(Self::new(value.abs(), unit)) {
            return Some(decimal);
        }
        // No decimal is exact, as for a third of a second.
        let count = if unit == Unit::Ratio { value.checked_mul(Exact::from(100))? } else { value };
        Some(format!("{}{base_unit} / {}", count.numerator(), count.denominator()))
    }

    fn scaled(self) -> (Exact, String) {
        let among = |spellings: &[&'static str], extra: &str| {
            let sized = spellings.iter().filter_map(|&spelling| Some((Self::of_unit(spelling).ok()?.value, spelling)));
            let fitting = sized.reduce(|best, next| if next.0 <= self.value.abs() { next } else { best });
            let (one, spelling) = fitting.unwrap_or((Exact::ONE, ""));
            (self.value / one, format!("{spelling}{extra}"))
        };
        const BIT_RATES: &[&str] = &["bps", "kbps", "Mbps", "Gbps", "Tbps"];
        match self.unit {
            Unit::Number => among(&[""], ""),
            Unit::Ratio => among(&["%"], ""),
            Unit::Size => among(&["B"], ""),
            Unit::Time if self.value.is_zero() => among(&["s"], ""),
            Unit::Time => among(&["ns", "us", "ms", "s"], ""),
            Unit::BitRate => among(BIT_RATES, ""),
            Unit::L2BitRate => among(BIT_RATES, " at layer 2"),
            Unit::Rate => among(&[""], "/s"),
            Unit::FrameRate => among(&["pps"], ""),
            Unit::ConnectionRate => among(&["cps"], ""),
        }
    }
}

fn decimal(value: Exact, precision: usize) -> String {
    let scaled = |places: usize| (value.abs() * Exact::whole(10i128.pow(places as u32))).round().numerator();
    let mut places = if value.denominator() == 1 { 0 } else { precision.min(18) };
    while places < 18 && value.abs() < Exact::ONE && !value.is_zero() && scaled(places) < 100 {
        places += 1;
    }
    let digits = format!("{:0>width$}", scaled(places), width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let mut text = String::from(if value.is_negative() { "-" } else { "" });
    for (at, digit) in whole.chars().enumerate() {
        if at > 0 && (whole.len() - at) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    match fraction.trim_end_matches('0') {
        "" => text,
        fraction => format!("{text}.{fraction}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_is_shown_at_a_readable_scale() {
        let shown = |text: &str| text.parse::<Quantity>().unwrap().to_string();
        assert_eq!(shown("1488095.2381pps"), "1,488,095.238pps");
        assert_eq!(shown("2500Mbps"), "2.5Gbps");
        assert_eq!(shown("0.0816ms"), "81.6us");
        assert_eq!(shown("0.0000012%"), "0.0000012%");
        assert_eq!(shown("0s"), "0s");
    }
}
