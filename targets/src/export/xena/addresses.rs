//! The addresses for which a port answers ARP and neighbour discovery, and the gateways that a script resolves.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Port, PortId, Prefix};
use trafspec_ir::trial::Trial;

use super::schedule::Plan;
use crate::common::hex;
use crate::export::tester::{Findings, HostRange, Interface, Network};

/// The most entries that are written in a port's table of one IP version.
const MOST_ENTRIES: usize = 128;

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

/// The fewest prefixes that cover exactly this range, each as its first address and its count of host bits.
fn prefixes(range: HostRange) -> Vec<(u128, u32)> {
    let mut next = *Prefix::host(range.first).range().start();
    let mut left = range.count;
    let mut prefixes = Vec::new();
    while left > 0 {
        let host_bits = next.trailing_zeros().min(left.ilog2());
        prefixes.push((next, host_bits));
        next = next.wrapping_add(1 << host_bits);
        left -= 1 << host_bits;
    }
    prefixes
}

/// The port's settings for one IP version, or null. A port has one address and one table for all its VLANs.
pub(super) fn settings(port: &Port, interfaces: &[Interface], is_ipv4: bool, findings: &mut Findings) -> Json {
    let interfaces: Vec<&Interface> = interfaces.iter().filter(|it| it.address.is_ipv4() == is_ipv4).collect();
    let Some(first) = interfaces.first() else { return Json::Null };
    if interfaces.iter().any(|interface| !interface.vlans.is_empty()) {
        findings.assume(port.span, "a port answers ARP and neighbour discovery with the VLAN tags of the request");
    }
    let other_addresses = interfaces.iter().filter(|it| it.address != first.address);
    let other_addresses = other_addresses.map(|it| HostRange { first: it.address, count: 1 });
    let ranges = interfaces.iter().flat_map(|interface| interface.hosts.iter().copied()).chain(other_addresses);
    let entries: BTreeSet<(u128, u32)> = ranges.flat_map(prefixes).collect();
    if entries.len() > MOST_ENTRIES {
        let what =
            format!("answers for only the first {MOST_ENTRIES} prefixes of port `{}` that get frames", port.name);
        findings.warn(port.span, what, format!("give the device a route to the others by way of {}", first.address));
    }
    let width = if is_ipv4 { 32 } else { 128 };
    // An entry is an address, a prefix length, OFF for "the MAC does not vary with the address", and the MAC.
    let entry = |&(address, host_bits): &(u128, u32)| {
        let digits = width as usize / 4;
        format!("{address:0digits$X}{:04X}00{:012X}", width - host_bits, port.mac.to_bits())
    };
    let no_gateway = if is_ipv4 { "0.0.0.0" } else { "::" };
    let mask = u32::MAX.checked_shl(32_u32.saturating_sub(first.prefix_length.into())).unwrap_or(0);
    json!({
        "address": first.address,
        "mask": Ipv4Addr::from_bits(mask),
        "prefix_length": first.prefix_length,
        "gateway": first.gateway.map_or(no_gateway.to_owned(), |gateway| gateway.to_string()),
        "table": entries.iter().take(MOST_ENTRIES).map(entry).collect::<String>(),
    })
}

/// For the script: each gateway that the port's streams need, with the indices of those streams.
pub(super) fn gateways(trial: &Trial, network: &Network, id: PortId, plan: &Plan) -> Vec<Json> {
    let interface_of_turn: Vec<_> =
        plan.turns.iter().map(|turn| network.gateway_interface(&trial.streams[turn.stream])).collect();
    let mut gateways = Vec::new();
    for (number, interface) in network.interfaces(id).iter().enumerate() {
        let Some(gateway) = interface.gateway.filter(|_| interface.resolves) else { continue };
        let streams: Vec<usize> = (0..plan.turns.len()).filter(|&at| interface_of_turn[at] == Some(number)).collect();
        let mut segments = vec!["ETHERNET"];
        segments.extend(interface.vlans.iter().map(|_| "VLAN"));
        segments.push(if gateway.is_ipv4() { "IP" } else { "IPV6" });
        let header = hex(&header_to(gateway, trial.port(id), interface)).to_uppercase();
        gateways.push(json!({ "address": gateway, "segments": segments, "header": header, "streams": streams }));
    }
    gateways
}

/// `PS_ARPREQUEST` asks for a stream's destination if that is on the port's network, and a spec's frames go to the
/// gateway even then. So the script asks through a stream of its own, with this header.
fn header_to(gateway: IpAddr, port: &Port, interface: &Interface) -> Vec<u8> {
    let mut header = [[0; 6], port.mac.0].concat();
    for vlan in &interface.vlans {
        header.extend(vlan.tpid.to_be_bytes());
        header.extend(vlan.id.to_be_bytes());
    }
    if gateway.is_ipv4() {
        header.extend([0x08, 0x00, 0x45, 0, 0, 20, 0, 0, 0, 0, 64, 0xff, 0, 0]);
    } else {
        header.extend([0x86, 0xdd, 0x60, 0, 0, 0, 0, 0, 59, 64]);
    }
    header.extend(octets(interface.address));
    header.extend(octets(gateway));
    header
}
