//! Rids a tree of what depends on the order of declarations and on wording. Indices become names, sets are sorted, and
//! quoted source text goes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use trafspec_ir::program::{ListenId, Program, TrafficId};

use super::tree::{Node, Record};

/// These fields, by type, only repeat the source or other fields. Nothing is sent or judged by them.
const WORDING: &[(&str, &[&str])] = &[
    ("Criterion", &["source", "binding"]),
    ("ResultRef", &["text"]),
    ("SendRate", &["source"]),
    ("Test", &["slug", "family", "variables"]),
    ("Port", &["slug"]),
    ("Dut", &["name"]),
    ("TrialSpec", &["listens"]),
];

/// These lists, by type, mean the same in any order.
const SETS: &[(&str, &[&str])] = &[
    ("Layer", &["fields"]),
    ("HeaderPattern", &["fields"]),
    ("FieldPattern", &["any_of"]),
    ("Selectors", &["classes", "sent", "arrived"]),
    ("Listen", &["on"]),
    ("Replay", &["only", "skip"]),
    ("LinkPlan", &["allowed"]),
    ("TrialSpec", &["watches"]),
    ("Queue", &["classes"]),
];

/// These fields, by type, hold the index of a step.
const STEP_INDICES: &[(&str, &[&str])] = &[("ResultRef", &["step"]), ("Measure", &["at"])];

fn keys_in(table: &'static [(&str, &[&str])], type_name: &str) -> &'static [&'static str] {
    table.iter().find(|(known, _)| *known == type_name).map_or(&[], |(_, keys)| keys)
}

/// `mesh` for `mesh[1, 2]`.
pub(crate) fn family_of(name: &str) -> &str {
    name.split_once('[').map_or(name, |(family, _)| family)
}

/// The names of what one test uses.
pub(crate) struct Names<'p> {
    program: &'p Program,
    /// What the test sends, in the order in which it first does.
    pub sent: Vec<TrafficId>,
    labels: HashMap<TrafficId, String>,
    traffic_names: Namesakes,
    sent_by_family: HashMap<&'p str, usize>,
    /// These are the `listen`s that have been named so far, with their labels.
    pub listens: BTreeMap<ListenId, String>,
    listen_names: Namesakes,
}

/// A test may use two things of one name, such as its own stream and the top level's. The second is then `name#2`.
#[derive(Default)]
struct Namesakes(HashMap<String, usize>);

impl Namesakes {
    fn next_label(&mut self, name: &str) -> String {
        let count = self.0.entry(name.to_owned()).or_default();
        *count += 1;
        if *count == 1 { name.to_owned() } else { format!("{name}#{count}") }
    }
}

impl<'p> Names<'p> {
    /// For what belongs to no test.
    pub fn new(program: &'p Program) -> Self {
        Self {
            program,
            sent: Vec::new(),
            labels: HashMap::new(),
            traffic_names: Namesakes::default(),
            sent_by_family: HashMap::new(),
            listens: BTreeMap::new(),
            listen_names: Namesakes::default(),
        }
    }

    pub fn of_test(program: &'p Program, test: &Node) -> Self {
        let mut names = Self::new(program);
        names.find_sent(test);
        names
    }

    fn find_sent(&mut self, node: &Node) {
        match node.type_name() {
            // Each round of a search has traffic of its own, and is named as a test of its own.
            "ResultRef" | "Round" => {}
            "TrafficId" => self.add_sent(TrafficId(index(node))),
            _ => node.children().for_each(|child| self.find_sent(child)),
        }
    }

    fn add_sent(&mut self, id: TrafficId) {
        if self.labels.contains_key(&id) {
            return;
        }
        let name = self.program.traffic(id).name.as_str();
        self.labels.insert(id, self.traffic_names.next_label(name));
        *self.sent_by_family.entry(family_of(name)).or_default() += 1;
        self.sent.push(id);
    }

    pub fn of_traffic(&self, id: TrafficId) -> &str {
        self.labels.get(&id).unwrap_or(&self.program.traffic(id).name)
    }

    pub fn resolved(&mut self, mut node: Node) -> Node {
        self.resolve(&mut node, &[]);
        node
    }

    /// `steps` has the name of each step of the nearest list of steps.
    fn resolve(&mut self, node: &mut Node, steps: &[String]) {
        if node.is_list_of("Step") {
            let steps = step_labels(node.items());
            return node.children_mut().into_iter().for_each(|step| self.resolve(step, &steps));
        }
        let name = match (node.type_name(), node.variant()) {
            ("PortId", _) => self.program.ports[index(node)].name.clone(),
            ("TrafficId", _) => self.of_traffic(TrafficId(index(node))).to_owned(),
            ("ListenId", _) => {
                let id = ListenId(index(node));
                let label = || self.listen_names.next_label(&self.program.listens[id.0].name);
                self.listens.entry(id).or_insert_with(label).clone()
            }
            ("Subject", "traffic") => self.of_subject(node.content().items()),
            _ => {
                node.children_mut().into_iter().for_each(|child| self.resolve(child, steps));
                if let Node::Record(record) = node {
                    tidy(record, steps);
                }
                return;
            }
        };
        *node = Node::Text(name);
    }

    /// A result counts only traffic that is sent, and a family's name stands for all of its members that are.
    fn of_subject(&self, ids: &[Node]) -> String {
        let ids = ids.iter().map(|id| TrafficId(index(id)));
        let mut by_family: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for id in ids.filter(|id| self.labels.contains_key(id)) {
            by_family.entry(family_of(&self.program.traffic(id).name)).or_default().insert(self.of_traffic(id));
        }
        let mut names = Vec::new();
        for (family, members) in by_family {
            if members.len() > 1 && members.len() == self.sent_by_family[family] {
                names.push(family);
            } else {
                names.extend(members);
            }
        }
        if names.len() == 1 { names.concat() } else { format!("[{}]", names.join(", ")) }
    }
}

/// A step in the block of a search hides one of its name above the search, so the last of each name gets it plain.
fn step_labels(steps: &[Node]) -> Vec<String> {
    let mut names = Namesakes::default();
    let mut labels = vec![String::new(); steps.len()];
    for (label, step) in labels.iter_mut().zip(steps).rev() {
        if !matches!(step.variant(), "expect" | "do" | "wait") {
            *label = names.next_label(step.content().get("name").text());
        }
    }
    labels
}

fn index(id: &Node) -> usize {
    id.content().number().unwrap_or_default() as usize
}

/// The IR lists the lengths of a rewrite's prefixes apart from its fields. Each field gets its own entry as its value.
fn move_prefixes_to_fields(replay: &mut Record) {
    let mut unmatched = Vec::new();
    for kept in replay.take("kept_bits").into_items() {
        let rewrite = if *kept.get("of_reply") == Node::Bool(true) { "reply_rewrite" } else { "rewrite" };
        let layers = replay.get_mut(rewrite).map(Node::children_mut).unwrap_or_default();
        let layer = layers.into_iter().nth(kept.get("layer").number().unwrap_or_default() as usize);
        let fields = layer.and_then(|layer| layer.get_mut("fields")).map(Node::children_mut).unwrap_or_default();
        let field = fields.into_iter().find(|field| field.get("name") == kept.get("field"));
        match (field.and_then(|field| field.get_mut("value")), kept) {
            (Some(value), Node::Record(mut prefix)) => {
                prefix.fields.retain(|(key, _)| !matches!(*key, "of_reply" | "layer" | "field"));
                prefix.fields.push(("value", std::mem::take(value)));
                *value = Node::Record(prefix);
            }
            (_, kept) => unmatched.push(kept),
        }
    }
    if !unmatched.is_empty() {
        replay.fields.push(("kept_bits", Node::List(unmatched)));
    }
}

fn tidy(record: &mut Record, steps: &[String]) {
    for key in keys_in(WORDING, record.type_name) {
        record.take(key);
    }
    if record.type_name == "Replay" {
        move_prefixes_to_fields(record);
    }
    let sets = match (record.type_name, record.variant) {
        ("Expected", "any_of") => &[Record::CONTENT],
        (type_name, _) => keys_in(SETS, type_name),
    };
    for key in sets {
        if let Some(Node::List(items)) = record.get_mut(key) {
            items.sort();
        }
    }
    for key in keys_in(STEP_INDICES, record.type_name) {
        if let Some(step) = record.get_mut(key)
            && let Some(name) = step.number().and_then(|at| steps.get(at as usize))
        {
            *step = Node::Text(name.clone());
        }
    }
}
