//! Values spelled as a spec would spell them, so that `--set` takes a recorded parameter back exactly.

use trafspec_ir::units::{Exact, Quantity, Unit};

use super::Value;

/// A list that is longer would be unreadable in a report, and soon too long for a command line.
const HEAVIEST_LIST: usize = 1024;

impl Value {
    /// An expression of literals that has this value. `None` for a value that no short one gives, such as a packet.
    pub(crate) fn spelling(&self) -> Option<String> {
        match self {
            Self::Bool(_) | Self::Address(_) | Self::Word(_) => Some(self.to_string()),
            Self::Prefix(prefix) => Some(format!("{}/{}", prefix.address(), prefix.length())),
            Self::Text(text) if !text.contains(['"', '\n', '\r']) => Some(self.to_string()),
            Self::Quantity(quantity) => spell_quantity(*quantity),
            Self::Fill(load) => Some(format!("fill({})", spell_quantity(Quantity::new(*load, Unit::Ratio))?)),
            Self::List(list) if list.weight <= HEAVIEST_LIST => {
                let items: Option<Vec<String>> = list.items.iter().map(Self::spelling).collect();
                Some(format!("[{}]", items?.join(", ")))
            }
            _ => None,
        }
    }
}

fn spell_quantity(quantity: Quantity) -> Option<String> {
    let Quantity { value, unit } = quantity;
    let base_unit = match unit {
        Unit::L2BitRate => return Some(format!("l2({})", spell_quantity(Quantity::new(value, Unit::BitRate))?)),
        Unit::Rate => return Some(format!("{} / 1s", spell_quantity(Quantity::number(value))?)),
        Unit::Number => "",
        Unit::Ratio => "%",
        Unit::Size => "B",
        Unit::Time => "s",
        Unit::BitRate => "bps",
        Unit::FrameRate => "pps",
        Unit::ConnectionRate => "cps",
    };
    let decimal = format!("{quantity:.18}").replace(',', "");
    if decimal.trim_start_matches('-').parse() == Ok(Quantity::new(value.abs(), unit)) {
        return Some(decimal);
    }
    // No decimal is exact, as for a third of a second.
    let count = if unit == Unit::Ratio { value.checked_mul(Exact::from(100))? } else { value };
    Some(format!("{}{base_unit} / {}", count.numerator(), count.denominator()))
}
