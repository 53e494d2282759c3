//! Values spelled as a spec would spell them, so that `--set` takes a recorded parameter back exactly.

use trafspec_ir::units::{Quantity, Unit};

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
            Self::Quantity(quantity) => quantity.spelling(),
            Self::Fill(load) => Some(format!("fill({})", Quantity::new(*load, Unit::Ratio).spelling()?)),
            Self::List(list) if list.weight <= HEAVIEST_LIST => {
                let items: Option<Vec<String>> = list.items.iter().map(Self::spelling).collect();
                Some(format!("[{}]", items?.join(", ")))
            }
            _ => None,
        }
    }
}
