//! An OTG config as the text of a spec.

mod flow;
mod node;
mod packet;
mod pattern;

use std::collections::{HashMap, HashSet};

use node::{Node, Read};
use serde_json::Value as Json;
use trafspec_ir::limits;
use trafspec_ir::source::Problem;
use trafspec_ir::units::BitRate;

use super::Imported;
use super::spec_text::{Names, one_line};
use crate::common::otg_model::SPEEDS;

/// The most that the compiler reads.
const MOST_TEXT: usize = 4 << 20;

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
        let (from, to) = ends(&root, &node.get("tx_rx")?, &ports, &mut notes)?;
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

/// The sending port, and at least one receiving port.
fn ends<'p>(
    root: &Node,
    tx_rx: &Node,
    ports: &'p HashMap<&str, Port>,
    notes: &mut Notes,
) -> Read<(&'p Port, Vec<&'p Port>)> {
    let (choice, ends) = tx_rx.chosen("port")?;
    let port = |name: &Node| ports.get(name.text()?).ok_or_else(|| name.wrong("the name of one of `ports`"));
    let (mut from, mut to) = (ends.get("tx_name")?, ends.get("rx_names")?.items()?);
    if choice == "device" {
        notes.add(&ends, "takes addresses from emulated devices, which are left out; only its first sender sends");
        let senders = ends.get("tx_names")?;
        from = port_of_device(root, senders.items()?.first().ok_or_else(|| senders.wrong("a list of names"))?)?;
        to = to.iter().map(|name| port_of_device(root, name)).collect::<Read<_>>()?;
    }
    to.extend(Some(ends.get("rx_name")?).filter(Node::is_set));
    let (from, mut to) = (port(&from)?, to.iter().map(port).collect::<Read<Vec<_>>>()?);
    let mut seen = HashSet::new();
    to.retain(|port| seen.insert(&port.name));
    if to.is_empty() {
        notes.add(&ends, "names no receiver; any port may receive");
        to.extend(ports.values().filter(|port| ports.len() == 1 || port.name != from.name));
        to.sort_by_key(|port| &port.name);
    } else if to.len() > 1 {
        notes.add(&ends, "has several receivers; remove `any` if each must get a copy");
    }
    Ok((from, to))
}

/// The name of the port behind an emulated interface or route.
fn port_of_device<'a>(root: &Node<'a>, name: &Node) -> Read<Node<'a>> {
    let wanted = name.text()?;
    if let Some(device) = root.get("devices")?.items()?.iter().find(|device| device.holds_name(wanted)) {
        let ethernets = device.get("ethernets")?.items()?;
        if let Some(ethernet) = ethernets.iter().find(|it| it.holds_name(wanted)).or(ethernets.first()) {
            return ethernet.at("connection.port_name");
        }
    }
    Err(name.wrong("a name within one of `devices`"))
}
