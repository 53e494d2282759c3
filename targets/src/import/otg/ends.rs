//! The ports at the two ends of a flow, which a config may name by way of a LAG or an emulated device.

use std::collections::{HashMap, HashSet};

use super::node::{Node, Read};
use super::{Notes, Port};

type Ports<'a> = HashMap<&'a str, Port>;

/// The sending port, and at least one receiving port.
pub(super) fn read<'p>(
    root: &Node,
    tx_rx: &Node,
    ports: &'p Ports<'_>,
    notes: &mut Notes,
) -> Read<(&'p Port, Vec<&'p Port>)> {
    let (choice, ends) = tx_rx.chosen("port")?;
    let mut sender = ends.get("tx_name")?;
    let mut receivers = ends.get("rx_names")?.items()?;
    if choice == "device" {
        notes.add(&ends, "takes addresses from emulated devices, which are left out; only its first sender sends");
        let senders = ends.get("tx_names")?;
        sender = link_of_device(root, senders.items()?.first().ok_or_else(|| senders.wrong("a list of names"))?)?;
        receivers = receivers.iter().map(|name| link_of_device(root, name)).collect::<Read<_>>()?;
    }
    receivers.extend(Some(ends.get("rx_name")?).filter(Node::is_set));

    let members = ports_of_link(root, &sender, ports)?;
    let from = members[0];
    if members.len() > 1 {
        notes.add(&sender, "is a LAG, which a spec does not have; all the frames leave by its first port");
    }
    let mut to = Vec::new();
    for receiver in &receivers {
        to.extend(ports_of_link(root, receiver, ports)?);
    }
    let mut seen = HashSet::new();
    to.retain(|port| seen.insert(&port.name));
    if to.is_empty() {
        notes.add(&ends, "names no receiver; any port may receive");
        to.extend(ports.values().filter(|port| ports.len() == 1 || port.name != from.name));
        to.sort_by_key(|port| &port.name);
    } else if to.len() > 1 && receivers.len() > 1 {
        notes.add(&ends, "has several receivers; remove `any` if each must get a copy");
    }
    Ok((from, to))
}

/// The port of this name, or the members of the LAG of this name. There is at least one.
fn ports_of_link<'p>(root: &Node, name: &Node, ports: &'p Ports<'_>) -> Read<Vec<&'p Port>> {
    let wanted = name.text()?;
    if let Some(port) = ports.get(wanted) {
        return Ok(vec![port]);
    }
    for lag in root.get("lags")?.items()? {
        if lag.get("name")?.text()? == wanted {
            let mut members = Vec::new();
            for member in lag.get("ports")?.items()? {
                let name = member.get("port_name")?;
                members.push(ports.get(name.text()?).ok_or_else(|| name.wrong("the name of one of `ports`"))?);
            }
            return if members.is_empty() { Err(lag.get("ports")?.wrong("a list of ports")) } else { Ok(members) };
        }
    }
    Err(name.wrong("the name of one of `ports` or `lags`"))
}

/// The name of the port or LAG behind an emulated interface or route.
fn link_of_device<'a>(root: &Node<'a>, name: &Node) -> Read<Node<'a>> {
    let wanted = name.text()?;
    let unknown = || name.wrong("a name within one of `devices` that has `ethernets`");
    let devices = root.get("devices")?.items()?;
    let ethernets =
        devices.iter().find(|device| device.holds_name(wanted)).ok_or_else(unknown)?.get("ethernets")?.items()?;
    let ethernet = ethernets.iter().find(|it| it.holds_name(wanted)).or(ethernets.first()).ok_or_else(unknown)?;
    // Older models have `port_name` on the interface itself.
    for path in ["connection.port_name", "connection.lag_name", "port_name"] {
        let link = ethernet.at(path)?;
        if link.is_set() {
            return Ok(link);
        }
    }
    Err(ethernet.get("connection")?.wrong("a connection to a port or a LAG"))
}
