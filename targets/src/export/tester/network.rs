//! Each port as a host on its network: the addresses that it answers for, and the gateways that it must resolve.
//!
//! Our own drivers answer for a whole prefix, on any VLAN. Other testers want each VLAN and address named, so these
//! are worked out from the streams.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::Serialize;
use trafspec_ir::program::{Expected, Generator, Layer, Packet, Port, PortId, Prefix};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::values::Values;
use trafspec_wire::Protocol;

use super::Findings;

const CUSTOMER_TAG: u16 = 0x8100;
/// A counter that skips addresses is listed up to this count. A longer one is answered for from end to end.
const MOST_LISTED: u64 = 4096;

pub struct Network {
    ports: BTreeMap<PortId, Vec<Interface>>,
}

/// One IP version of one port on one VLAN. Its MAC is the port's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Interface {
    /// The outermost tag is first, and an untagged interface has none.
    pub vlans: Vec<Vlan>,
    /// The interface asks for its gateway from this address, and answers for it.
    pub address: IpAddr,
    pub prefix_length: u8,
    pub gateway: Option<IpAddr>,
    /// Whether some stream needs the MAC that the gateway has on this VLAN.
    pub resolves: bool,
    /// The other addresses to answer for, in rising order. No gateway is among them.
    pub hosts: Vec<HostRange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Vlan {
    pub tpid: u16,
    pub id: u16,
}

/// Addresses that follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct HostRange {
    pub first: IpAddr,
    /// The count is held at `u64::MAX`, which only an IPv6 range can pass.
    pub count: u64,
}

impl HostRange {
    pub fn addresses(self) -> impl Iterator<Item = IpAddr> {
        let version = Version::of(self.first);
        (0..self.count).map(move |step| version.address(number(self.first) + u128::from(step)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    V4,
    V6,
}

impl Version {
    fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    fn of_layer<V>(layer: &Layer<V>) -> Self {
        if layer.protocol() == Some(Protocol::Ipv4) { Self::V4 } else { Self::V6 }
    }

    fn address(self, number: u128) -> IpAddr {
        match self {
            Self::V4 => Ipv4Addr::from_bits(number as u32).into(),
            Self::V6 => Ipv6Addr::from_bits(number).into(),
        }
    }

    fn gateway(self, port: &Port) -> Option<IpAddr> {
        match self {
            Self::V4 => port.gateway.ipv4.map(IpAddr::V4),
            Self::V6 => port.gateway.ipv6.map(IpAddr::V6),
        }
    }
}

fn number(address: IpAddr) -> u128 {
    *Prefix::host(address).range().start()
}

/// What the streams ask of one interface.
#[derive(Default)]
struct Needs {
    resolves: bool,
    /// The first source address of a stream that needs the gateway.
    source: Option<u128>,
    /// The first and last of each run of addresses that frames are sent to.
    destinations: Vec<(u128, u128)>,
}

type NeedsOfPort = BTreeMap<(Version, Vec<Vlan>), Needs>;

impl Network {
    /// The trials must be of one program, so that they share their ports.
    pub fn new(trials: &[&Trial], findings: &mut Findings) -> Self {
        let all_ports = trials.first().map_or(&[][..], |trial| &trial.ports[..]);
        let streams = || trials.iter().flat_map(|trial| &trial.streams);
        let mut needs: BTreeMap<PortId, NeedsOfPort> = BTreeMap::new();
        for stream in streams() {
            note_sender(stream, needs.entry(stream.from).or_default(), findings);
        }
        for stream in streams() {
            for &to in stream.to.ports() {
                note_receiver(stream, all_ports, to, needs.entry(to).or_default(), findings);
            }
        }

        let gateways = [Version::V4, Version::V6].map(|version| all_ports.iter().map(move |it| version.gateway(it)));
        let mut gateways: Vec<IpAddr> = gateways.into_iter().flatten().flatten().collect();
        gateways.sort_unstable();
        gateways.dedup();
        let mut ports = BTreeMap::new();
        for (index, port) in all_ports.iter().enumerate() {
            let mut own = needs.remove(&PortId(index)).unwrap_or_default();
            for version in port.addresses.iter().map(|prefix| Version::of(prefix.address())) {
                if own.keys().all(|(known, _)| *known != version) {
                    own.insert((version, Vec::new()), Needs::default());
                }
            }
            let mut interfaces = Vec::new();
            for ((version, vlans), needs) in own {
                let built = interface(port, version, vlans, &needs, &gateways);
                if built.is_none() && needs.resolves {
                    let limit = "needs an address of the port's own from which to ask for the gateway";
                    findings.refuse(port.span, limit, "give the port an `address` on the gateway's network");
                }
                interfaces.extend(built);
            }
            ports.insert(PortId(index), interfaces);
        }
        Self { ports }
    }

    /// A port with no `address` and no gateway to resolve has none.
    pub fn interfaces(&self, port: PortId) -> &[Interface] {
        self.ports.get(&port).map_or(&[], Vec::as_slice)
    }

    /// Which of its port's interfaces resolves the stream's gateway. `None` if the stream's destination MAC is known.
    pub fn gateway_interface(&self, stream: &Stream) -> Option<usize> {
        let gateway = stream.next_hop?;
        let vlans = sent_vlans(stream);
        self.interfaces(stream.from).iter().position(|it| it.gateway == Some(gateway) && it.vlans == vlans)
    }
}

fn vlan_layers<V>(packet: &Packet<V>) -> impl Iterator<Item = &Layer<V>> {
    packet.outer_tags().take_while(|tag| tag.protocol() == Some(Protocol::Vlan))
}

fn first_value(generator: &Generator) -> u128 {
    Values::new(generator).at(0, 0)
}

/// The tags of the stream's first frame.
fn sent_vlans(stream: &Stream) -> Vec<Vlan> {
    let layers = &stream.packet.layers;
    let tag = |(before, layer): (&Layer, &Layer)| Vlan {
        tpid: layer.get("tpid").or(before.get("type")).map_or(CUSTOMER_TAG, |tpid| first_value(tpid) as u16),
        id: layer.get("id").map_or(0, |id| first_value(id) as u16),
    };
    layers.iter().zip(vlan_layers(&stream.packet)).map(tag).collect()
}

/// The tags that `arrives` states. `None` if it leaves an id open.
fn expected_vlans(arrives: &Packet<Expected>) -> Option<Vec<Vlan>> {
    let stated = |layer: &Layer<Expected>, name| match layer.get(name)? {
        Expected::Value(value) => value.constant().map(|value| value as u16),
        Expected::AnyOf(_) => None,
    };
    let tag = |layer| Some(Vlan { tpid: stated(layer, "tpid").unwrap_or(CUSTOMER_TAG), id: stated(layer, "id")? });
    vlan_layers(arrives).map(tag).collect()
}

fn note_sender(stream: &Stream, needs: &mut NeedsOfPort, findings: &mut Findings) {
    let ip = stream.packet.outer_ip();
    let Some(version) = stream.next_hop.map(Version::of).or(ip.map(Version::of_layer)) else { return };
    let needs = needs.entry((version, sent_vlans(stream))).or_default();
    if stream.next_hop.is_none() {
        return;
    }
    needs.resolves = true;
    let source = ip.filter(|ip| Version::of_layer(ip) == version).and_then(|ip| ip.get("src"));
    needs.source = needs.source.or(source.map(first_value).filter(|&address| address != 0));
    for id in vlan_layers(&stream.packet).filter_map(|tag| tag.field("id")) {
        if id.value.constant().is_none() {
            let limit = "resolves a stream's gateway on one VLAN";
            findings.differ(id.span, limit, "all its frames go to the MAC that the gateway has on the first");
        }
    }
}

fn note_receiver(stream: &Stream, ports: &[Port], to: PortId, needs: &mut NeedsOfPort, findings: &mut Findings) {
    let Some((version, destinations)) = destinations(stream) else { return };
    let port = &ports[to.0];
    if port.addresses.iter().all(|prefix| Version::of(prefix.address()) != version) {
        return;
    }
    let known: Vec<Vec<Vlan>> = needs.keys().filter(|key| key.0 == version).map(|key| key.1.clone()).collect();
    let is_routed = stream.next_hop.is_some() || ports[stream.from.0].gateway.mac.is_some();
    let stacks = if let Some(stated) = stream.arrives.as_ref().and_then(expected_vlans) {
        vec![stated]
    } else if !known.is_empty() {
        known
    } else if is_routed {
        if !sent_vlans(stream).is_empty() {
            let what = format!("is told to answer for the addresses of port `{}` without a VLAN tag", port.name);
            findings.warn(
                stream.spans.to,
                what,
                "if that port is tagged, say so with `arrives = eth() / vlan(id = …) / …`",
            );
        }
        vec![Vec::new()]
    } else {
        vec![sent_vlans(stream)]
    };
    for vlans in stacks {
        needs.entry((version, vlans)).or_default().destinations.extend(&destinations);
    }
}

/// The addresses for which the device will look on the receiving port: those of `arrives`, or else those sent.
fn destinations(stream: &Stream) -> Option<(Version, Vec<(u128, u128)>)> {
    if let Some(ip) = stream.arrives.as_ref().and_then(Packet::outer_ip) {
        match ip.get("dst") {
            Some(Expected::Value(value)) => return Some((Version::of_layer(ip), runs(value))),
            Some(Expected::AnyOf(ranges)) => return Some((Version::of_layer(ip), ranges.clone())),
            None => {}
        }
    }
    // A device that ends a tunnel routes by the inner header, which is then the outer one of `arrives`.
    let is_ip = |protocol: Option<Protocol>| protocol.is_some_and(Protocol::is_ip);
    let sent: Vec<&Layer> = stream.packet.layers.iter().filter(|layer| is_ip(layer.protocol())).collect();
    let arriving = stream.arrives.iter().flat_map(|it| &it.layers).filter(|layer| is_ip(layer.protocol())).count();
    let removed = if arriving == 0 { 0 } else { sent.len().saturating_sub(arriving) };
    let ip = sent.get(removed)?;
    Some((Version::of_layer(ip), runs(ip.get("dst")?)))
}

fn runs(generator: &Generator) -> Vec<(u128, u128)> {
    let bounds = generator.bounds();
    match (generator, bounds) {
        (Generator::Cycle { values, .. } | Generator::Mix { values, .. }, _) => {
            values.iter().map(|&value| (value, value)).collect()
        }
        (&Generator::Counter { step, count, .. }, Some((least, _))) if step > 1 && count <= MOST_LISTED => {
            (0..count).map(|turn| least + step * u128::from(turn)).map(|value| (value, value)).collect()
        }
        _ => bounds.into_iter().collect(),
    }
}

/// `None` if the port has no address of this version. `gateways` are those of all ports, in rising order.
fn interface(port: &Port, version: Version, vlans: Vec<Vlan>, needs: &Needs, gateways: &[IpAddr]) -> Option<Interface> {
    let gateway = version.gateway(port);
    let prefixes: Vec<Prefix> =
        port.addresses.iter().copied().filter(|it| Version::of(it.address()) == version).collect();
    // Another port's gateway is ours only if we name that very address, as ports cabled back to back do.
    let is_theirs = |&&other: &&IpAddr| Some(other) == gateway || !prefixes.contains(&Prefix::host(other));
    let not_ours: Vec<u128> =
        gateways.iter().filter(|it| Version::of(**it) == version).filter(is_theirs).copied().map(number).collect();

    let mut wanted = Vec::new();
    for prefix in &prefixes {
        let range = prefix.range();
        let within =
            needs.destinations.iter().map(|&(first, last)| (first.max(*range.start()), last.min(*range.end())));
        wanted.extend(within.filter(|(first, last)| first <= last));
        if !names_network(*prefix) {
            wanted.push((number(prefix.address()), number(prefix.address())));
        }
    }

    let distance = |address: u128| gateway.and_then(|gateway| (address ^ number(gateway)).checked_ilog2());
    let candidates = prefixes.iter().filter_map(|&prefix| Some((first_host(prefix, &not_ours)?, prefix)));
    let from_stream = needs.source.map(|source| (source, Prefix::host(version.address(source))));
    let (own, prefix) = candidates.min_by_key(|&(address, _)| distance(address)).or(from_stream)?;

    let mut left_out = not_ours;
    left_out.push(own);
    left_out.sort_unstable();
    let host_range = |(first, last): (u128, u128)| HostRange {
        first: version.address(first),
        count: u64::try_from(last - first).map_or(u64::MAX, |steps| steps.saturating_add(1)),
    };
    Some(Interface {
        vlans,
        address: version.address(own),
        prefix_length: prefix_length(prefix, gateway),
        gateway,
        resolves: needs.resolves,
        hosts: without(merged(wanted), &left_out).into_iter().map(host_range).collect(),
    })
}

/// Whether the prefix is written as a network, such as 198.18.0.0/24, and not as a host on it.
fn names_network(prefix: Prefix) -> bool {
    let range = prefix.range();
    number(prefix.address()) == *range.start() && range.end() - range.start() > 1
}

fn first_host(prefix: Prefix, not_ours: &[u128]) -> Option<u128> {
    let first = number(prefix.address()) + u128::from(names_network(prefix));
    (first..=*prefix.range().end()).find(|host| not_ours.binary_search(host).is_err())
}

/// A tester asks only for a gateway on its own network, so a prefix that does not reach the gateway is widened.
fn prefix_length(prefix: Prefix, gateway: Option<IpAddr>) -> u8 {
    let is_link_local = matches!(gateway, Some(IpAddr::V6(gateway)) if gateway.is_unicast_link_local());
    let reaches = |length: u8| {
        let widened = Prefix::new(prefix.address(), length);
        is_link_local || gateway.zip(widened).is_none_or(|(gateway, widened)| widened.contains(gateway))
    };
    if prefix != Prefix::host(prefix.address()) && reaches(prefix.length()) {
        return prefix.length().max(1);
    }
    let usual = if prefix.address().is_ipv4() { 24 } else { 64 };
    (1..=usual.min(prefix.length())).rev().find(|&length| reaches(length)).unwrap_or(1)
}

fn merged(mut runs: Vec<(u128, u128)>) -> Vec<(u128, u128)> {
    runs.sort_unstable();
    let mut merged: Vec<(u128, u128)> = Vec::new();
    for (first, last) in runs {
        match merged.last_mut() {
            Some(previous) if first <= previous.1.saturating_add(1) => previous.1 = previous.1.max(last),
            _ => merged.push((first, last)),
        }
    }
    merged
}

/// The runs with these addresses, which are in rising order, cut out of them.
fn without(runs: Vec<(u128, u128)>, addresses: &[u128]) -> Vec<(u128, u128)> {
    let mut kept = Vec::new();
    for (first, last) in runs {
        let mut next = Some(first);
        for &address in addresses.iter().filter(|address| (first..=last).contains(address)) {
            if let Some(start) = next.filter(|&start| start < address) {
                kept.push((start, address - 1));
            }
            next = address.checked_add(1);
        }
        if let Some(start) = next.filter(|&start| start <= last) {
            kept.push((start, last));
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_merged_and_gateways_are_cut_out_of_them() {
        let runs = merged(vec![(9, 9), (1, 4), (5, 6), (2, 3), (u128::MAX, u128::MAX)]);
        assert_eq!(runs, [(1, 6), (9, 9), (u128::MAX, u128::MAX)]);
        assert_eq!(without(runs, &[1, 3, 3, 9, u128::MAX]), [(2, 2), (4, 6)]);
    }

    #[test]
    fn a_prefix_is_widened_only_to_reach_its_gateway() {
        let length = |prefix: &str, gateway: &str| prefix_length(prefix.parse().unwrap(), gateway.parse().ok());
        assert_eq!(length("198.18.0.2/30", "198.18.0.1"), 30);
        assert_eq!(length("198.18.0.2", "198.18.0.1"), 24);
        assert_eq!(length("198.18.1.128/25", "198.18.0.1"), 23);
        assert_eq!(length("2001:2::2", "fe80::1"), 64);
        assert_eq!(length("198.18.0.0/16", "none"), 16);
    }
}
