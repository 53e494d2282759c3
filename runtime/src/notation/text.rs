//! A tree as the text that a spec would have. What no rule knows is written as `name(key = value)`.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use trafspec_ir::units::{Quantity, Unit};
use trafspec_wire::{FieldKind, bits};

use super::tree::{Node, Record};

/// What the plain numbers in a value stand for, which their type does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hint {
    Plain,
    Bytes,
    Ratio,
    /// A list of them is bytes.
    Hex,
    /// A rate of frames is one of conversations here.
    Conversations,
    /// The kind of a header's field, and its width in bits.
    Field(FieldKind, u32),
}

impl Hint {
    pub fn of_key(key: &str) -> Self {
        match key {
            "size" | "buffer" | "max_frame" | "fragment" | "mtu" | "cbs" | "ebs" => Self::Bytes,
            "loss" | "losses" | "resolution" | "step" | "load" | "width" | "exceed" => Self::Ratio,
            "options" => Self::Hex,
            "classes" => Self::Field(FieldKind::Dscp, 6),
            "flags" => Self::Field(FieldKind::TcpFlags, 8),
            _ => Self::Plain,
        }
    }

    /// For a field of a record of this type.
    pub fn of_field(type_name: &str, key: &str) -> Self {
        // A table's size is a number of entries.
        if matches!(type_name, "ConnectionTable" | "MacTable" | "Snooping") { Self::Plain } else { Self::of_key(key) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Notation {
    /// Quantities are otherwise rounded to three decimals.
    is_exact: bool,
    most_items: usize,
}

impl Notation {
    /// Long lists are cut short.
    pub const BRIEF: Self = Self { is_exact: false, most_items: 16 };
    pub const FULL: Self = Self { is_exact: false, most_items: usize::MAX };
    pub const EXACT: Self = Self { is_exact: true, most_items: usize::MAX };

    pub fn show(self, node: &Node, hint: Hint) -> String {
        match (node, hint) {
            (Node::Unset, _) => "unset".to_owned(),
            (Node::Bool(truth), _) => truth.to_string(),
            (Node::Number(number), Hint::Bytes) => format!("{number}B"),
            (Node::Number(number), Hint::Field(kind, _)) => kind.show(*number),
            (Node::Number(number), _) => number.to_string(),
            (Node::Text(_), Hint::Ratio) => self.quantity(node, Unit::Ratio),
            (Node::Text(text), _) => text.clone(),
            (Node::List(_), Hint::Hex) => format!("\"{}\"", hex(node)),
            (Node::List(items), _) => match items.first().map(Node::type_name) {
                Some("Layer" | "HeaderPattern") => self.packet(items),
                Some("Postfix") => self.expression(items),
                _ => self.list(items, |item| self.show(item, hint)),
            },
            (Node::Record(record), _) => self.record(record, hint),
        }
    }

    pub fn plain(self, node: &Node) -> String {
        self.show(node, Hint::Plain)
    }

    pub(super) fn list(self, items: &[Node], show: impl Fn(&Node) -> String) -> String {
        let mut shown: Vec<String> = items.iter().take(self.most_items).map(show).collect();
        if items.len() > self.most_items {
            shown.push(format!("and {} more", items.len() - self.most_items));
        }
        format!("[{}]", shown.join(", "))
    }

    fn record(self, record: &Record, hint: Hint) -> String {
        let content = record.get(Record::CONTENT);
        match (record.type_name, record.variant) {
            ("Time", _) => self.quantity(content, Unit::Time),
            ("BitRate", _) => self.quantity(content, Unit::BitRate),
            ("FrameRate", _) if hint == Hint::Conversations => self.quantity(content, Unit::ConnectionRate),
            ("FrameRate", _) => self.quantity(content, Unit::FrameRate),
            ("Quantity", _) => {
                let unit = Unit::deserialize(StrDeserializer::<Error>::new(record.get("unit").variant()));
                self.quantity(record.get("value"), unit.unwrap_or(Unit::Number))
            }
            ("RateSpec", "load") => self.quantity(content, Unit::Ratio),
            ("RateSpec", "fill") => format!("fill({})", self.quantity(content, Unit::Ratio)),
            ("RateSpec", "l2_bits") => format!("l2({})", self.plain(content)),
            ("RateSpec", "captured") => format!("as captured, at speed {}", self.quantity(content, Unit::Number)),
            ("RateSpec", "burst_gap") => format!("burst_gap = {}", self.plain(content)),
            ("RateSpec", "bits" | "frames") | ("Value" | "Preparation", _) | ("Expected", "value") => {
                self.show(content, hint)
            }
            ("Expected", "any_of") => self.ranges(content, hint),
            ("Destination", "each") if content.items().len() == 1 => self.plain(&content.items()[0]),
            ("Destination", "each") | ("Split", "clients") => self.plain(content),
            ("Payload", "repeat") => format!("\"{}\"", hex(content)),
            ("Generator", _) => self.generator(record, hint),
            ("KeptBits", _) => self.prefix(record, hint),
            ("Layer", _) => self.layer(record),
            ("Header", _) => self.header(record),
            ("FieldRef", _) => self.field_ref(record),
            ("Pattern", _) => self.with_others(self.plain(record.get("headers")), record, &["headers"]),
            ("Criterion", _) => self.with_others(self.plain(record.get("condition")), record, &["condition"]),
            ("ResultRef", _) => self.result(record),
            ("Round", _) if self.is_exact && *record.get("value") != Node::Unset => self.plain(record.get("value")),
            ("Round", _) => self.with_others(self.plain(record.get("label")), record, &["label", "value", "steps"]),
            ("Action", _) => self.with_others(self.plain(record.get("name")), record, &["name"]),
            ("AllowedDown", _) => self.with_others(self.plain(record.get("port")), record, &["port"]),
            ("TimedAction", _) => self.clauses(self.plain(record.get("action")), record, &["action"]),
            ("Watch", _) => self.clauses(self.plain(record.get("probe")), record, &["probe"]),
            ("PlannedLinkChange", _) => {
                let state = if *record.get("up") == Node::Bool(true) { "up" } else { "down" };
                self.clauses(format!("{} {state}", self.plain(record.get("port"))), record, &["port", "up"])
            }
            ("FlowStep", _) => {
                let frame = self.call(record.get("side").variant(), Vec::new(), record, &["side", "offset"]);
                format!("{frame} at {}", self.plain(record.get("offset")))
            }
            ("Queue", _) => {
                let classes = match record.get("classes") {
                    Node::Unset => "rest".to_owned(),
                    classes => self.show(classes, Hint::of_key("classes")),
                };
                self.call("queue", vec![classes], record, &["classes"])
            }
            _ => self.unknown(record, hint),
        }
    }

    pub(super) fn unknown(self, record: &Record, hint: Hint) -> String {
        let name = if record.variant.is_empty() { record.type_name.to_lowercase() } else { record.variant.to_owned() };
        match record.get(Record::CONTENT) {
            _ if record.fields.is_empty() => name,
            Node::Unset => self.call(&name, Vec::new(), record, &[]),
            content if record.variant.is_empty() => self.show(content, hint),
            content => format!("{name}({})", self.show(content, hint)),
        }
    }

    /// `name(arguments)`, with every field of the record that is not among `shown` as a further argument.
    pub(super) fn call(self, name: &str, mut arguments: Vec<String>, record: &Record, shown: &[&str]) -> String {
        for (key, value) in record.others(shown) {
            arguments.push(format!("{key} = {}", self.show(value, Hint::of_field(record.type_name, key))));
        }
        format!("{name}({})", arguments.join(", "))
    }

    /// The text, followed by the fields that are not among `shown`, if there are any.
    pub(super) fn with_others(self, text: String, record: &Record, shown: &[&str]) -> String {
        if record.others(shown).next().is_none() {
            return text;
        }
        self.call(&format!("{text} "), Vec::new(), record, shown)
    }

    /// As in `cut after 1s every 2s`.
    fn clauses(self, mut text: String, record: &Record, shown: &[&str]) -> String {
        for (key, value) in record.others(shown) {
            text += &format!(" {key} {}", self.plain(value));
        }
        text
    }

    fn quantity(self, value: &Node, unit: Unit) -> String {
        let Ok(exact) = value.text().parse() else { return self.plain(value) };
        let quantity = Quantity { value: exact, unit };
        if self.is_exact { quantity.spelling().unwrap_or_else(|| self.plain(value)) } else { quantity.to_string() }
    }
}

/// A list of bytes as hex digits.
pub(super) fn hex(bytes: &Node) -> String {
    let bytes: Vec<u8> = bytes.items().iter().filter_map(Node::number).map(|byte| byte as u8).collect();
    bits::hex(&bytes)
}
