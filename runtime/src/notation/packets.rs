//! Packets, patterns and generators as text.

use trafspec_wire::{FieldKind, Protocol};

use super::text::{Hint, Notation, hex};
use super::tree::{Node, Record};

/// `ipv4`, `raw`, or the name of the user's own header.
pub(crate) fn header_name(header: &Node) -> &str {
    match header.variant() {
        "standard" => header.content().variant(),
        "custom" => header.content().get("name").text(),
        other => other,
    }
}

pub(crate) fn field_hint(header: &Node, field: &str) -> Hint {
    let protocol = Protocol::from_name(header.content().variant());
    let layout = protocol.and_then(|protocol| protocol.field(field));
    layout.map_or(Hint::Plain, |layout| Hint::Field(layout.kind, layout.width))
}

impl Notation {
    pub(super) fn packet(self, layers: &[Node]) -> String {
        let layers: Vec<String> = layers.iter().filter_map(Node::record).map(|layer| self.layer(layer)).collect();
        layers.join(" / ")
    }

    pub(super) fn layer(self, layer: &Record) -> String {
        let header = layer.get("header");
        let mut arguments = Vec::new();
        if header.variant() == "raw" {
            arguments.push(format!("\"{}\"", hex(header.content())));
        }
        for field in layer.get("fields").items().iter().filter_map(Node::record) {
            let name = field.get("name").text();
            let value = match field.get("value") {
                Node::Unset => self.ranges(field.get("any_of"), field_hint(header, name)),
                value => self.show(value, field_hint(header, name)),
            };
            arguments.push(self.with_others(format!("{name} = {value}"), field, &["name", "value", "any_of"]));
        }
        // The segments are among the fields, so their number says nothing more.
        for (key, value) in layer.get("layout").record().iter().flat_map(|layout| layout.others(&["segments"])) {
            arguments.push(format!("{key} = {}", self.show(value, Hint::of_key(key))));
        }
        self.call(header_name(header), arguments, layer, &["header", "fields", "layout"])
    }

    /// A header's bytes or layout, apart from the fields that a packet sets in it.
    pub(super) fn header(self, header: &Record) -> String {
        let content = header.get(Record::CONTENT);
        match header.variant {
            "raw" => format!("\"{}\"", hex(content)),
            "custom" => {
                let fields = content.get("fields").items().iter().filter_map(Node::record).map(|field| {
                    let bits = self.call("bits", vec![self.plain(field.get("bits"))], field, &["name", "bits"]);
                    format!("{} = {bits}", field.get("name").text())
                });
                format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
            }
            _ => self.plain(content),
        }
    }

    pub(super) fn field_ref(self, field: &Record) -> String {
        let header = header_name(field.get("header"));
        let name = field.get("name").text();
        let text = match field.get("occurrence").number() {
            None | Some(0) => format!("{header}.{name}"),
            Some(occurrence) => format!("{header}[{occurrence}].{name}"),
        };
        self.with_others(text, field, &["header", "name", "occurrence"])
    }

    /// An address of a rewrite, of which only the high bits replace those of the capture.
    pub(super) fn prefix(self, prefix: &Record, hint: Hint) -> String {
        let (Hint::Field(_, width), Some(kept)) = (hint, prefix.get("bits").number()) else {
            return self.unknown(prefix, hint);
        };
        let text = format!("{}/{}", self.show(prefix.get("value"), hint), u128::from(width).saturating_sub(kept));
        self.with_others(text, prefix, &["value", "bits"])
    }

    /// Pairs of a first and a last value.
    pub(super) fn ranges(self, ranges: &Node, hint: Hint) -> String {
        match ranges.items() {
            [only] => self.range(only, hint),
            several => self.list(several, |range| self.range(range, hint)),
        }
    }

    fn range(self, range: &Node, hint: Hint) -> String {
        let [start @ Node::Number(first), end @ Node::Number(last)] = range.items() else { return self.plain(range) };
        let host_bits = first ^ last;
        let is_prefix = first & host_bits == 0 && host_bits & host_bits.wrapping_add(1) == 0;
        match hint {
            _ if first == last => self.show(start, hint),
            Hint::Field(FieldKind::Ipv4 | FieldKind::Ipv6, width) if is_prefix => {
                format!("{}/{}", self.show(start, hint), width.saturating_sub(host_bits.count_ones()))
            }
            _ => format!("{}..{}", self.show(start, hint), self.show(end, hint)),
        }
    }

    pub(super) fn generator(self, generator: &Record, hint: Hint) -> String {
        let (name, values): (&str, &[&str]) = match generator.variant {
            "constant" => return self.show(generator.get(Record::CONTENT), hint),
            "bad_checksum" => return "bad".to_owned(),
            "counter" if *generator.get("down") == Node::Bool(true) => ("dec", &["start"]),
            "counter" => ("inc", &["start"]),
            "cycle" | "mix" => (generator.variant, &["values"]),
            "random" => ("random", &["min", "max"]),
            _ => return self.unknown(generator, hint),
        };
        let mut arguments: Vec<String> = values.iter().map(|key| self.show(generator.get(key), hint)).collect();
        let mut shown = [values, &["down"]].concat();
        if generator.variant == "counter" {
            arguments.push(format!("count = {}", self.plain(generator.get("count"))));
            shown.push("count");
        }
        shown.extend(["step", "every"].into_iter().filter(|key| *generator.get(key) == Node::Number(1)));
        self.call(name, arguments, generator, &shown)
    }
}
