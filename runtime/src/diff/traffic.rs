//! The facts of a stream, a flow or a replay.

use trafspec_ir::program::{Destination, Program, Traffic, TrafficId};
use trafspec_ir::source::Problem;

use super::captures::Captures;
use super::change::Kind;
use super::equivalent;
use super::facts::{Item, paired};
use crate::notation::{Hint, Names, Node};

pub(super) fn item(program: &Program, id: TrafficId, captures: &mut Captures) -> Result<Item, Problem> {
    let traffic = program.traffic(id);
    let meant = equivalent::traffic(program, traffic);
    let mut item = flattened(program, &meant);
    if meant != *traffic {
        let as_written = flattened(program, traffic);
        let pairs = paired(&as_written.facts, &item.facts, |fact| &fact.key);
        let written: Vec<Option<Node>> = pairs.iter().map(|[written, _]| written.map(|it| it.value.clone())).collect();
        item.facts.iter_mut().zip(written).for_each(|(fact, written)| fact.written = written);
    }
    for fact in &mut item.facts {
        match (fact.key.as_str(), &traffic.replay) {
            ("rate", _) if traffic.flow.is_some() => fact.hint = Hint::Conversations,
            ("file", Some(replay)) => {
                let content = captures.describe(&replay.file.value).map_err(|cause| {
                    Problem::error(format!("cannot read {}: {cause}", replay.file.value.display()))
                        .help("`diff` compares a replay by what its capture holds, so it needs both files")
                })?;
                fact.value = Node::Text(content);
                fact.written = None;
            }
            _ => {}
        }
    }
    // Frames that must be dropped are addressed to the first other port that is declared.
    if traffic.to.value == Destination::None && equivalent::leaves_out_mac(&traffic.packet.value, "dst") {
        let other = program.ports.iter().enumerate().find(|(id, _)| *id != traffic.from.0);
        let name = other.map_or(Node::Unset, |(_, port)| Node::Text(port.name.clone()));
        item.add_whole("addressed to", name, Hint::Plain);
    }
    Ok(item)
}

fn flattened(program: &Program, traffic: &Traffic) -> Item {
    let kind = match (&traffic.flow, &traffic.replay) {
        (Some(_), _) => Kind::Flow,
        (_, Some(_)) => Kind::Replay,
        _ => Kind::Stream,
    };
    Item::of_record(kind, Names::new(program).resolved(Node::of(traffic)))
}
