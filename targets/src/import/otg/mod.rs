//! An OTG config as the text of a spec.

mod ends;
mod flow;
mod node;
mod optional;
mod packet;
mod pattern;

use std::collections::HashMap;

use node::Node;
use serde_json::Value as Json;
use trafspec_ir::limits;
use trafspec_ir::source::Problem;
use trafspec_ir::units::BitRate;

use super::Imported;
use super::spec_text::{Names, one_line};
use crate::common::otg_model::SPEEDS;

/// The most that the compiler reads.
const MOST_TEXT: usize = 4 << 20;
/// YAML's aliases can make a small file stand for a huge one, so its values are counted as they are expanded.
const MOST_YAML_VALUES: usize = 2_000_000;

struct Port {
    name: String,
    /// Bits a second.
    speed: f64,
    /// The default of a spec.
    mac: Option<u128>,
}

#[derive(Default)]
struct Notes {
    all: Vec<String>,
    printed: usize,
}

impl Notes {
    fn add(&mut self, node: &Node, text: &str) {
        self.all.push(format!("`{}` {text}", one_line(&node.path)));
    }

    fn unknown(&mut self, node: &Node, known: &[&str]) {
        for member in node.keys().filter(|key| !known.contains(key)).filter_map(|key| node.get(key).ok()) {
            self.add(&member, "is left out");
        }
    }

    /// Those added since the last call.
    fn comments(&mut self) -> String {
        let from = std::mem::replace(&mut self.printed, self.all.len());
        self.all[from..].iter().map(|note| format!("# {note}.\n")).collect()
    }
}

/// Reads a config in JSON or YAML. The error says why the text is neither.
pub fn parse(text: &str) -> Result<Json, String> {
    let text = text.trim_start_matches('\u{feff}');
    let not_json = match serde_json::from_str(text) {
        Ok(config) => return Ok(config),
        Err(cause) => cause,
    };
    let options = serde_saphyr::options! {
        // A port may be named `y` or `on`, which YAML 1.1 would take for true.
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MOST_YAML_VALUES,
            max_events: 2 * MOST_YAML_VALUES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|not_yaml| {
        if text.trim_start().starts_with('{') { not_json.to_string() } else { not_yaml.to_string() }
    })
}

/// The spec may still ask for the impossible, such as more than a port's speed: compile it to find out.
pub fn import(config: &Json) -> Result<Imported, Problem> {
    let (root, mut notes, mut names) = (Node::root(config), Notes::default(), Names::new());
    if config.get("flows").and_then(Json::as_array).is_none_or(|flows| !(1..=limits::STREAMS).contains(&flows.len())) {
        return Err(Problem::error("this is not an OTG config with 1 to 65,535 `flows`")
            .help("save the output of snappi's `config.serialize()`, or of the controller's `GET /config`"));
    }
    notes.unknown(&root, &["ports", "layer1", "flows"]);
    let mut head = format!("# Imported from an Open Traffic Generator config.\n{}\n", notes.comments());
    let (mut body, mut ports, mut speeds) = (String::new(), HashMap::new(), HashMap::new());
    for layer1 in root.get("layer1")?.items()?.iter().filter(|layer1| layer1.keys().any(|key| key == "speed")) {
        let speed = layer1.get("speed")?;
        let known = SPEEDS.iter().find(|(name, _)| speed.text().is_ok_and(|text| text == *name));
        let (_, mbps) = known.ok_or_else(|| speed.wrong("a speed such as `speed_10_gbps`"))?;
        for name in layer1.get("port_names")?.items()? {
            speeds.insert(name.text()?, mbps * 1_000_000);
        }
    }
    for (number, node) in (1..).zip(root.get("ports")?.items()?) {
        let (given, location) = (node.get("name")?.text()?, node.get("location")?);
        let speed = speeds.get(given).copied().unwrap_or_else(|| {
            notes.add(&node, "has no speed in `layer1`; it is taken as 10Gbps");
            10_000_000_000
        });
        let name = names.identifier(given, "port");
        body += &format!("{}port {name} {{ speed = {} }}", notes.comments(), BitRate(speed.into()));
        if location.is_set() {
            body += &format!("  # for the lab file: location = \"{}\"", one_line(location.text()?));
        }
        body.push('\n');
        let port = Port { name, speed: speed as f64, mac: (number < 256).then_some(0x0200_0000_0000 + number) };
        if ports.insert(given, port).is_some() {
            return Err(node.get("name")?.wrong("a name that no other port has"));
        }
    }

    names.reserve_results();
    let (mut sends, mut endless) = (String::new(), false);
    for (number, node) in (1..).zip(root.get("flows")?.items()?) {
        let given = node.get("name")?.text()?;
        // Our own exports number their flows.
        let given = given.strip_prefix(&format!("{number}-")).unwrap_or(given);
        let (from, to) = ends::read(&root, &node.get("tx_rx")?, &ports, &mut notes)?;
        let (name, flow) = (names.identifier(given, "flow"), flow::read(&node, from, &to, &mut notes)?);
        let renamed = if name == given { String::new() } else { format!("# Flow \"{}\"\n", one_line(given)) };
        body += &format!("\n{renamed}{}stream {name} {{\n{}}}\n", notes.comments(), flow.body);
        sends += &format!("  send {name}{}\n", flow.timing);
        endless |= flow.endless;
        if body.len() + sends.len() > MOST_TEXT {
            return Err(Problem::error("the spec would be over the limit of 4MiB").help("import fewer flows at a time"));
        }
    }
    if endless {
        head += "param duration = 10s\n\n";
    }
    let test = format!(
        "# A config has no criteria. Add yours, such as `expect all.lost == 0`.\ntest imported {{\n{sends}}}\n"
    );
    Ok(Imported::new(format!("{head}{body}\n{test}"), notes.all))
}
