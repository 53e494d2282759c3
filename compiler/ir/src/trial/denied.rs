//! Where traffic with `to = none` is addressed. Only the device's rule must stop it, or its absence proves nothing.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use trafspec_wire::{MacAddr, Protocol};

use crate::program::{Destination, Port, PortId, Program, Traffic};

const NO_GATEWAY: &str = "the traffic goes to the MAC of a port whose own traffic is routed, so the router \
                          ignores it; give its port a `gateway`, or set `eth(dst = …)`";
const OTHER_HOST: &str = "traffic with `to = none` goes to the MAC of another port than the one that has its IP \
                          destination; set `eth(dst = PORT.mac)`, or give that port its `address`";
const CAPTURED_MACS: &str = "the replay keeps the MACs of its capture, which the port's gateway may \
                             ignore; give it `readdress = true`, or rewrite `eth(dst = …)`";

/// The least value of `src` or `dst` in the IP header that follows Ethernet and its tags.
fn outer_address(traffic: &Traffic, field: &str) -> Option<IpAddr> {
    let packet = &traffic.packet.value;
    let ip = packet.layers.get(1 + packet.outer_tags().count())?;
    let (least, _) = ip.get(field)?.bounds()?;
    match ip.protocol()? {
        Protocol::Ipv4 => Some(Ipv4Addr::from_bits(least as u32).into()),
        Protocol::Ipv6 => Some(Ipv6Addr::from_bits(least).into()),
        _ => None,
    }
}

fn leaves_mac_to_port(traffic: &Traffic) -> bool {
    traffic.replay.is_none() && traffic.packet.value.layers.first().is_some_and(|eth| eth.get("dst").is_none())
}

/// The port whose MAC denied traffic gets: the one that has its IP destination, or else the first but its own.
pub(super) fn port_of_denied(traffic: &Traffic, ports: &[Port]) -> Option<PortId> {
    let destination = outer_address(traffic, "dst");
    let others = || (0..ports.len()).map(PortId).filter(|&port| port != traffic.from);
    let has_destination =
        |port: &PortId| ports[port.0].addresses.iter().any(|own| destination.is_some_and(|it| own.contains(it)));
    others().find(has_destination).or_else(|| others().next())
}

/// What a program's permitted traffic shows of the network around the device.
pub struct Topology {
    /// Each pair is a port, and one that it sends to without naming a MAC.
    paths: HashSet<(PortId, PortId)>,
    /// These are the ports that send from each address.
    hosts: HashMap<IpAddr, BTreeSet<PortId>>,
}

impl Topology {
    pub fn of(program: &Program) -> Self {
        let mut paths = HashSet::new();
        let mut hosts: HashMap<IpAddr, BTreeSet<PortId>> = HashMap::new();
        for traffic in program.traffic.iter().filter(|traffic| traffic.to.value != Destination::None) {
            if leaves_mac_to_port(traffic) {
                paths.extend(traffic.to.value.ports().iter().map(|&to| (traffic.from, to)));
            }
            if let Some(source) = outer_address(traffic, "src") {
                hosts.entry(source).or_default().insert(traffic.from);
            }
        }
        Self { paths, hosts }
    }

    /// Says why no device would forward this traffic, whatever its rules, if the rest of the spec shows that.
    /// `ports` are as the lab binds them.
    pub fn why_never_forwarded(&self, traffic: &Traffic, ports: &[Port]) -> Option<&'static str> {
        let is_routed = ports[traffic.from.0].has_gateway();
        if let Some(replay) = &traffic.replay {
            let mut rewritten = replay.rewrite.iter().filter(|layer| layer.protocol() == Some(Protocol::Eth));
            let keeps_macs = !replay.readdress && !rewritten.any(|eth| eth.get("dst").is_some());
            return (is_routed && keeps_macs).then_some(CAPTURED_MACS);
        }
        if is_routed || !leaves_mac_to_port(traffic) {
            return None;
        }
        let destination = outer_address(traffic, "dst").filter(|&address| MacAddr::of_group(address).is_none())?;
        let receiver = traffic.to.value.ports().first().copied();
        let addressed = receiver.or_else(|| port_of_denied(traffic, ports))?;
        if ports[addressed.0].has_gateway() && self.paths.contains(&(addressed, traffic.from)) {
            return Some(NO_GATEWAY);
        }
        let hosts = self.hosts.get(&destination).filter(|_| receiver.is_none())?;
        (!hosts.contains(&addressed) && !hosts.contains(&traffic.from)).then_some(OTHER_HOST)
    }
}
