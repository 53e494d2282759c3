//! Takes a test apart into its items, its criteria and the traffic that it sends.

use trafspec_ir::program::{Program, Step, Test, TrafficId};

use super::change::Kind;
use super::equivalent;
use super::facts::Item;
use crate::notation::{Hint, Names, Node, Notation, Record};

pub(super) struct TestFacts {
    pub items: Vec<Item>,
    pub criteria: Vec<Node>,
    /// Each has the label by which the items and criteria name it.
    pub traffic: Vec<(String, TrafficId)>,
    /// Whether a port's own MAC can show in a frame of this test.
    pub uses_port_macs: bool,
}

/// What bears on every test of a program. That includes each port, since any of them counts the frames that go astray.
pub(super) fn shared_items(program: &Program) -> Vec<Item> {
    let mut names = Names::new(program);
    let mut whole = program.clone();
    whole.sources.clear();
    whole.traffic.clear();
    whole.listens.clear();
    whole.tests.clear();
    let mut whole = Node::of(&whole);
    let ports = names.resolved(whole.take("ports")).into_items();
    let mut items: Vec<Item> = ports.into_iter().map(|port| Item::of_record(Kind::Port, port)).collect();
    // The value of a `param` counts only through what it changes.
    for key in ["format", "params"] {
        whole.take(key);
    }
    items.push(Item::of_record(Kind::Spec, names.resolved(whole)));
    items
}

impl TestFacts {
    /// The steps ahead of `first_step` only lend their names. The blocks of searches are left to the caller.
    pub fn new(program: &Program, test: &Test, first_step: usize) -> Self {
        let mut test = equivalent::test(program, test);
        for step in &mut test.steps {
            let Step::Search(search) = step else { continue };
            for round in &mut search.rounds {
                round.steps.clear();
                round.finally.clear();
                round.dut = None;
            }
        }
        let tree = Node::of(&test);
        let mut names = Names::of_test(program, &tree);
        let mut tree = names.resolved(tree);
        let mut facts = Self {
            items: vec![Item::of_record(Kind::Dut, tree.take("dut"))],
            criteria: Vec::new(),
            traffic: names.sent.iter().map(|&id| (names.of_traffic(id).to_owned(), id)).collect(),
            uses_port_macs: equivalent::uses_port_macs(program, &names.sent),
        };
        let mut own = Item::new(Kind::Test, "");
        facts.add_steps(&mut own, tree.take("steps").into_items().split_off(first_step));
        tree.take("name");
        own.add_remaining("", tree);
        facts.items.push(own);
        for (id, label) in names.listens.clone() {
            let listen = Item::of_record(Kind::Listen, names.resolved(Node::of(&program.listens[id.0])));
            facts.items.push(Item { name: label, ..listen });
        }
        facts
    }

    /// Gives `owner` the order of the steps. Where a criterion stands among them has no bearing on its verdict.
    fn add_steps(&mut self, owner: &mut Item, steps: Vec<Node>) {
        let mut order = Vec::new();
        for mut step in steps {
            let keyword = step.variant();
            let content = step.take(Record::CONTENT);
            match keyword {
                "expect" => self.criteria.push(content),
                "do" | "wait" => order.push(format!("{keyword} {}", Notation::EXACT.plain(&content))),
                _ => {
                    order.push(format!("{keyword} {}", content.get("name").text()).trim_end().to_owned());
                    self.add_step(keyword, if content == Node::Unset { step } else { content });
                }
            }
        }
        owner.add_whole("steps", Node::List(order.into_iter().map(Node::Text).collect()), Hint::Plain);
    }

    fn add_step(&mut self, keyword: &'static str, mut step: Node) {
        let mut item = Item::new(Kind::Step(keyword), step.take("name").text());
        let mut order = Vec::new();
        let mut sends = Vec::new();
        for mut send in step.take("sends").into_items() {
            let traffic = send.take("traffic");
            let name = match item.name.as_str() {
                "" => traffic.text().to_owned(),
                trial => format!("{trial}.{}", traffic.text()),
            };
            let mut sent = Item::new(Kind::Send, &name);
            sent.add_remaining("", send);
            sends.push(sent);
            order.push(traffic);
        }
        for mut rate in step.take("rates").into_items() {
            // The first of the sends that share a rate carries it for all.
            let shared = rate.take("sends");
            let [start, end] = ["start", "end"].map(|key| shared.get(key).number().unwrap_or_default() as usize);
            let owner = sends.get_mut(start).unwrap_or(&mut item);
            owner.add_whole("at", rate.take("total"), Hint::Plain);
            if let Some(others @ [_, ..]) = order.get(start + 1..end) {
                owner.add_whole("shares its rate with", Node::List(others.to_vec()), Hint::Plain);
            }
            owner.add_remaining("at", rate);
        }
        self.items.extend(sends);
        if !order.is_empty() {
            item.add_order("order of sends", order);
        }
        item.add_remaining("", step);
        self.items.push(item);
    }
}
