//! Emulated devices, by which a port answers ARP and neighbour discovery, and resolves its gateways.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Port, PortId};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::FieldKind;

use super::{port_name, receivers, union};
use crate::export::tester::{Findings, Interface, Network, Vlan};

/// The model has no ranges of addresses, so each is written out, up to so many for one interface.
const MOST_HOSTS: usize = 1024;
const TAG_TYPES: [u16; 5] = [0x8100, 0x88a8, 0x9100, 0x9200, 0x9300];

/// A gateway that must be in an interface's neighbour cache before the traffic starts.
#[derive(Clone, Debug)]
pub struct Gateway {
    pub port: PortId,
    /// The name of the emulated Ethernet interface.
    pub ethernet: String,
    pub address: IpAddr,
}

pub(super) struct Devices<'a> {
    trial: &'a Trial,
    network: Network,
    /// Ports with no address, which need an Ethernet interface all the same, to be the end of a routed flow.
    bare_receivers: BTreeSet<PortId>,
}

/// As in `a vlan 7.100`.
fn link_name(port: &Port, vlans: &[Vlan]) -> String {
    let tag = |vlan: &Vlan| {
        if vlan.tpid == TAG_TYPES[0] { vlan.id.to_string() } else { format!("{:x}:{}", vlan.tpid, vlan.id) }
    };
    let tags: Vec<String> = vlans.iter().map(tag).collect();
    if tags.is_empty() { port_name(port) } else { format!("{} vlan {}", port_name(port), tags.join(".")) }
}

fn ethernet_name(port: &Port, vlans: &[Vlan]) -> String {
    format!("{} ethernet", link_name(port, vlans))
}

fn address_name(port: &Port, interface: &Interface, address: IpAddr) -> String {
    format!("{} {address}", link_name(port, &interface.vlans))
}

impl<'a> Devices<'a> {
    pub fn new(trial: &'a Trial, findings: &mut Findings) -> Self {
        Self { trial, network: Network::new(&[trial], findings), bare_receivers: BTreeSet::new() }
    }

    /// The `tx_rx` of a stream whose frames go to a gateway. Only a flow between devices has its MAC filled in.
    pub fn routed_ends(&mut self, stream: &Stream, findings: &mut Findings) -> Option<Json> {
        let sender = &self.network.interfaces(stream.from)[self.network.gateway_interface(stream)?];
        let receivers = receivers(self.trial, stream);
        let Some(&to) = receivers.first() else {
            findings.refuse(stream.spans.to, "needs a second port as the end of a routed flow", "declare one");
            return None;
        };
        let port = self.trial.port(to);
        // With several receivers, the tester would make a flow of its own for each.
        if receivers.len() > 1 {
            let what = format!("counts this routed stream only on port `{}`", port.name);
            findings.warn(stream.spans.to, what, "read the other ports' own metrics");
        }
        let same_version = |it: &&Interface| it.address.is_ipv4() == sender.address.is_ipv4();
        let receiver = match self.network.interfaces(to).iter().find(same_version) {
            Some(interface) => address_name(port, interface, interface.address),
            None => {
                findings.assume(stream.spans.to, "a routed flow may end at an Ethernet interface that has no address");
                self.bare_receivers.insert(to);
                ethernet_name(port, &[])
            }
        };
        let sender = address_name(self.trial.port(stream.from), sender, sender.address);
        Some(union("device", json!({ "tx_names": [sender], "rx_names": [receiver] })))
    }

    /// A device for each VLAN of the port. A port with no address has none, and so needs no protocol engine.
    pub fn of_port(&self, id: PortId, findings: &mut Findings) -> Vec<Json> {
        let port = self.trial.port(id);
        let mut by_vlans: BTreeMap<&[Vlan], Vec<&Interface>> = BTreeMap::new();
        for interface in self.network.interfaces(id) {
            by_vlans.entry(&interface.vlans).or_default().push(interface);
        }
        if self.bare_receivers.contains(&id) {
            by_vlans.entry(&[]).or_default();
        }
        by_vlans.into_iter().map(|(vlans, interfaces)| device(port, vlans, &interfaces, findings)).collect()
    }

    pub fn gateways(&self) -> Vec<Gateway> {
        let mut gateways = Vec::new();
        for port in self.trial.sending_ports() {
            for interface in self.network.interfaces(port).iter().filter(|interface| interface.resolves) {
                let ethernet = ethernet_name(self.trial.port(port), &interface.vlans);
                gateways.extend(interface.gateway.map(|address| Gateway { port, ethernet, address }));
            }
        }
        gateways
    }
}

fn device(port: &Port, vlans: &[Vlan], interfaces: &[&Interface], findings: &mut Findings) -> Json {
    let name = link_name(port, vlans);
    let mut ethernet = json!({
        "name": ethernet_name(port, vlans),
        "mac": FieldKind::Mac.show(port.mac.to_bits()),
        "connection": union("port_name", json!(port_name(port))),
    });
    if vlans.iter().any(|vlan| !TAG_TYPES.contains(&vlan.tpid)) {
        let limit = "has no interface on a VLAN with this `tpid`";
        findings.refuse(port.span, limit, "use 0x8100, 0x88a8, 0x9100, 0x9200 or 0x9300");
    }
    let tag = |(depth, vlan): (usize, &Vlan)| json!({ "name": format!("{name} tag {depth}"), "tpid": format!("x{:04X}", vlan.tpid), "id": vlan.id });
    if !vlans.is_empty() {
        ethernet["vlans"] = (1..).zip(vlans).map(tag).collect();
    }
    for interface in interfaces {
        let key = if interface.address.is_ipv4() { "ipv4_addresses" } else { "ipv6_addresses" };
        ethernet[key] = addresses(port, interface, findings).into();
    }
    json!({ "name": format!("{name} device"), "ethernets": [ethernet] })
}

fn addresses(port: &Port, interface: &Interface, findings: &mut Findings) -> Vec<Json> {
    let hosts = || interface.hosts.iter().flat_map(|range| range.addresses());
    if hosts().nth(MOST_HOSTS).is_some() {
        let what = format!("answers for only the first {MOST_HOSTS} addresses of port `{}` that get frames", port.name);
        findings.warn(
            port.span,
            what,
            format!("give the device a route to the others by way of {}", interface.address),
        );
    }
    if interface.gateway.is_none() {
        findings.assume(port.span, "an address with a `gateway_mac` needs no real `gateway`");
    }
    let entry = |address: IpAddr| {
        let mut entry = json!({
            "name": address_name(port, interface, address),
            "address": address,
            "prefix": interface.prefix_length,
            "gateway": interface.gateway,
        });
        // The model requires a gateway. One whose MAC is given is never asked for.
        if interface.gateway.is_none() {
            let mac = FieldKind::Mac.show(port.gateway.mac.map_or(0, |mac| mac.to_bits()));
            entry["gateway"] = json!(if address.is_ipv4() { "0.0.0.0" } else { "::" });
            entry["gateway_mac"] = union("value", json!(mac));
        }
        entry
    };
    [interface.address].into_iter().chain(hosts().take(MOST_HOSTS)).map(entry).collect()
}
