//! The text of a spec, for the importers.

mod generator;
mod layout;
mod packet;

use std::collections::HashMap;

pub use generator::{imix, show_field, show_size};
pub use layout::blank_like;
pub use packet::{Defaults, Header, Packet};
use trafspec_wire::{DSCP_NAMES, TCP_FLAGS};

/// Keywords, and the other names that an imported spec uses.
const TAKEN: &str = "if then else and or not for in like after every within true false all bad none incrementing \
    duration imported imix";
/// A port may have the name of a result, but a stream may not.
const RESULTS: &str = "sent received lost loss duplicates reordered misdirected corrupted altered tx rx latency \
    jitter outage started completed cps at";

pub struct Imported {
    pub spec: String,
    /// All that the spec cannot say as its source does. The spec repeats each in a comment.
    pub warnings: Vec<String>,
}

impl Imported {
    /// Text that the formatter refuses is kept as it is, so that compiling it says what is wrong.
    pub(crate) fn new(text: String, warnings: Vec<String>) -> Self {
        Self { spec: trafspec_grammar::format(&text).unwrap_or(text), warnings }
    }
}

pub fn one_line(text: &str) -> String {
    text.escape_debug().collect()
}

/// How often each name has been asked for.
pub struct Names(HashMap<String, usize>);

impl Names {
    pub fn new() -> Self {
        let constants = DSCP_NAMES.iter().chain(&TCP_FLAGS).map(|&(name, _)| name);
        Self(TAKEN.split_whitespace().chain(constants).map(|name| (name.to_owned(), 1)).collect())
    }

    /// Call this between the ports and the streams.
    pub fn reserve_results(&mut self) {
        self.0.extend(RESULTS.split_whitespace().map(|name| (name.to_owned(), 1)));
    }

    pub fn identifier(&mut self, text: &str, kind: &str) -> String {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut base = words.collect::<Vec<_>>().join("_");
        if !base.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            base = format!("{kind}_{base}").trim_end_matches('_').to_owned();
        }
        let mut name = base.clone();
        while self.0.contains_key(&name) {
            let asked = self.0.entry(base.clone()).or_default();
            *asked += 1;
            name = format!("{base}_{asked}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}

/// The lines between a stream's braces.
pub fn stream_body<const N: usize>(attributes: [(&str, Option<String>); N]) -> String {
    attributes.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}\n", value?))).collect()
}

pub fn show_time(seconds: f64) -> String {
    let (unit, each) =
        [("s", 1.0), ("ms", 1e-3), ("us", 1e-6)].into_iter().find(|&(_, each)| seconds >= each).unwrap_or(("ns", 1e-9));
    format!("{}{unit}", decimal(seconds / each))
}

/// Ten digits, cut off and not rounded up, so that shares of a port never come to more than the whole.
pub fn decimal(value: f64) -> f64 {
    let text = format!("{value:.13e}");
    let cut = text.split_once('e').and_then(|(digits, power)| format!("{}e{power}", digits.get(..11)?).parse().ok());
    cut.unwrap_or(value)
}
