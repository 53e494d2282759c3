//! The parts of a test as flat lists of named values, and the differences between two such lists.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use super::change::{Change, Kind, told_apart};
use crate::notation::{Hint, Node, Notation, Record, field_hint, header_name};

/// Records of these types read best as one value. The fields of any other struct are facts of their own.
const WHOLE_TYPES: [&str; 8] =
    ["Time", "BitRate", "FrameRate", "Quantity", "Pattern", "FieldRef", "Action", "ResultRef"];

/// These fields, by type, are called something else in a spec. Those with no name there add nothing to a key.
const SPELLINGS: &[(&str, &str, &str)] = &[
    ("Traffic", "flow", ""),
    ("Traffic", "replay", ""),
    ("Traffic", "packet", ""),
    ("Port", "addresses", "address"),
    ("Listen", "pattern", "match"),
    ("Send", "duration", "for"),
    ("TrialSpec", "actions", "do"),
    ("TrialSpec", "watches", "watch"),
    ("TrialSpec", "links", ""),
    ("LinkPlan", "allowed", "allow down"),
    ("LinkPlan", "changes", "link"),
    ("Measure", "traffic", "streams"),
    ("Gateway", "mac", ""),
    ("Gateway", "ipv4", ""),
    ("Gateway", "ipv6", ""),
    ("Test", "tags", "tag"),
    ("Search", "rounds", "values"),
    ("SearchGoals", "losses", "loss"),
    ("Dut", "switching", ""),
    ("Dut", "errored_frames", ""),
    ("Layer", "layout", ""),
];

/// A stream, a trial, a port or the like.
pub(super) struct Item {
    pub kind: Kind,
    pub name: String,
    pub facts: Vec<Fact>,
}

pub(super) struct Fact {
    pub key: String,
    pub value: Node,
    pub hint: Hint,
    /// This is the value as the spec has it, if another that means the same is compared in its place.
    pub written: Option<Node>,
    /// The value is a list of items whose coming and going is reported by itself, so only their order counts here.
    is_order: bool,
}

impl Item {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), facts: Vec::new() }
    }

    /// Takes its name from the record's `name`, and a fact from every other field.
    pub fn of_record(kind: Kind, mut record: Node) -> Self {
        let mut item = Self::new(kind, record.take("name").text());
        item.add("", record, Hint::Plain);
        item
    }

    pub fn add_whole(&mut self, key: &str, value: Node, hint: Hint) {
        self.facts.push(Fact { key: key.to_owned(), value, hint, written: None, is_order: false });
    }

    pub fn add_order(&mut self, key: &str, names: Vec<Node>) {
        let value = Node::List(names);
        self.facts.push(Fact { key: key.to_owned(), value, hint: Hint::Plain, written: None, is_order: true });
    }

    /// Adds a fact for each field of a struct or of a packet, and otherwise one for the whole value.
    fn add(&mut self, key: &str, value: Node, hint: Hint) {
        match value {
            packet if packet.is_list_of("Layer") => self.add_packet(key, packet.into_items()),
            Node::Record(record) if record.type_name == "Procedure" => {
                self.add_whole(key, Node::Text(record.variant.to_owned()), Hint::Plain);
                self.add_fields("", record);
            }
            Node::Record(record) if record.variant.is_empty() && !WHOLE_TYPES.contains(&record.type_name) => {
                // A struct may mean something though none of its fields is set, as `connections = table()` does.
                if record.fields.is_empty() && record.type_name != "Gateway" {
                    self.add_whole(key, Node::Text("set".to_owned()), Hint::Plain);
                }
                self.add_fields(key, record);
            }
            value => self.add_whole(key, value, hint),
        }
    }

    fn add_fields(&mut self, prefix: &str, record: Record) {
        for (key, value) in record.fields {
            let spelled =
                SPELLINGS.iter().find(|(type_name, known, _)| (*type_name, *known) == (record.type_name, key));
            let name = spelled.map_or(key, |(.., spelling)| spelling);
            self.add(&joined(prefix, name), value, Hint::of_field(record.type_name, key));
        }
    }

    /// The keys are as a spec names fields: `ipv4.dst`, or `vlan[1].id` for the second tag.
    fn add_packet(&mut self, prefix: &str, layers: Vec<Node>) {
        let stack: Vec<&str> = layers.iter().map(|layer| header_name(layer.get("header"))).collect();
        let key = if prefix.is_empty() { "packet" } else { prefix };
        self.add_whole(key, Node::Text(stack.join(" / ")), Hint::Plain);
        let mut seen: HashMap<String, usize> = HashMap::new();
        for mut layer in layers {
            let header = layer.take("header");
            let name = header_name(&header);
            let earlier = seen.entry(name.to_owned()).or_default();
            let label = if *earlier == 0 { name.to_owned() } else { format!("{name}[{earlier}]") };
            let label = joined(prefix, &label);
            *earlier += 1;
            for mut field in layer.take("fields").into_items() {
                let name = field.take("name");
                let key = joined(&label, name.text());
                self.add_whole(&key, field.take("value"), field_hint(&header, name.text()));
                self.add_remaining(&key, field);
            }
            self.add_remaining(&label, layer);
            if header.variant() != "standard" {
                self.add_whole(&label, header, Hint::Plain);
            }
        }
    }

    /// Adds the fields that are left in a record once those that are known have been taken out.
    pub fn add_remaining(&mut self, prefix: &str, record: Node) {
        if let Node::Record(record) = record {
            self.add_fields(prefix, record);
        }
    }

    fn summary(&self) -> String {
        let facts = self.facts.iter().filter(|fact| fact.value != Node::List(Vec::new()));
        let facts = facts.map(|fact| format!("{} = {}", fact.key, Notation::BRIEF.show(fact.shown(), fact.hint)));
        facts.collect::<Vec<_>>().join(", ")
    }
}

impl Fact {
    fn shown(&self) -> &Node {
        self.written.as_ref().unwrap_or(&self.value)
    }
}

fn joined(prefix: &str, key: &str) -> String {
    if prefix.is_empty() || key.is_empty() { format!("{prefix}{key}") } else { format!("{prefix}.{key}") }
}

/// Pairs each new item with the old one of the same key, and then lists the old ones that are left. Items that share a
/// key are paired in order.
pub(super) fn paired<'a, T, K: Hash + Eq>(
    old: &'a [T],
    new: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> Vec<[Option<&'a T>; 2]> {
    let mut waiting: HashMap<K, VecDeque<usize>> = HashMap::new();
    for (at, item) in old.iter().enumerate() {
        waiting.entry(key(item)).or_default().push_back(at);
    }
    let mut unpaired: Vec<Option<&T>> = old.iter().map(Some).collect();
    let mut pairs = Vec::new();
    for item in new {
        let partner = waiting.get_mut(&key(item)).and_then(VecDeque::pop_front);
        pairs.push([partner.and_then(|at| unpaired[at].take()), Some(item)]);
    }
    pairs.extend(unpaired.into_iter().flatten().map(|item| [Some(item), None]));
    pairs
}

pub(super) fn compare_items(old: &[Item], new: &[Item]) -> Vec<Change> {
    let mut changes = Vec::new();
    for pair in paired(old, new, |item| (item.kind, &item.name)) {
        match pair {
            [Some(old), Some(new)] => {
                let facts = paired(&old.facts, &new.facts, |fact| &fact.key);
                changes.extend(facts.into_iter().filter_map(|facts| compare_facts(new, facts)));
            }
            [None, Some(added)] => changes.push(Change::of_whole(added.kind, &added.name, added.summary(), true)),
            [Some(gone), None] => changes.push(Change::of_whole(gone.kind, &gone.name, gone.summary(), false)),
            [None, None] => {}
        }
    }
    changes
}

fn compare_facts(item: &Item, facts: [Option<&Fact>; 2]) -> Option<Change> {
    let fact = facts[1].or(facts[0])?;
    let unset = Node::Unset;
    let values = facts.map(|fact| fact.map_or(&unset, |fact| &fact.value));
    if values[0] == values[1] || fact.is_order && have_same_order(values[0].items(), values[1].items()) {
        return None;
    }
    let written = facts.map(|fact| fact.map_or(&unset, Fact::shown));
    // What is written alike can only differ through another fact, as `10%` does through its port's speed.
    if written[0] == written[1] {
        return None;
    }
    let [old, new] = told_apart(written, fact.hint);
    let (name, field) = (item.name.clone(), fact.key.clone());
    Some(Change { kind: item.kind, name, field, old: Some(old), new: Some(new), form: None })
}

/// Whether the members that both lists have come in the same order.
fn have_same_order(old: &[Node], new: &[Node]) -> bool {
    let in_old: HashSet<&Node> = old.iter().collect();
    let in_new: HashSet<&Node> = new.iter().collect();
    old.iter().filter(|member| in_new.contains(member)).eq(new.iter().filter(|member| in_old.contains(member)))
}
