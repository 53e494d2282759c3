//! The outer Ethernet addresses, and the source of MLD, that a spec leaves out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use trafspec_wire::{MacAddr, Protocol};

use super::denied::port_of_denied;
use crate::program::{Generator, Layer, Packet, Port, Traffic};
use crate::source::Problem;

/// Fills in the outer MACs, and returns the gateway that is still to be resolved, if there is one.
pub(super) fn address(packet: &mut Packet, traffic: &Traffic, ports: &[Port]) -> Result<Option<IpAddr>, Problem> {
    let from = &ports[traffic.from.0];
    if packet.innermost() == Some(Protocol::Mld)
        && let Some(ip) = packet.layers.iter_mut().rfind(|layer| layer.protocol() == Some(Protocol::Ipv6))
        && ip.get("src").is_none()
    {
        // Routers take MLD only from a link-local address (RFC 3810, section 5).
        ip.set("src", Generator::Constant(from.mac.link_local().to_bits()));
    }
    let content = packet.layers.get(1 + packet.outer_tags().count()).cloned();
    let Some(eth) = packet.layers.first_mut().filter(|layer| layer.protocol() == Some(Protocol::Eth)) else {
        return Ok(None);
    };
    if eth.get("src").is_none() {
        eth.set("src", constant(from.mac));
    }
    if eth.get("dst").is_some() {
        return Ok(None);
    }
    if let Some(group) = content.as_ref().map(group_mac).transpose()?.flatten() {
        eth.set("dst", group);
        return Ok(None);
    }
    let (ipv4, ipv6) = (from.gateway.ipv4.map(IpAddr::V4), from.gateway.ipv6.map(IpAddr::V6));
    let same_version = match content.as_ref().and_then(Layer::protocol) {
        Some(Protocol::Ipv4) => ipv4,
        Some(Protocol::Ipv6) => ipv6,
        _ => None,
    };
    let next_hop = same_version.or(ipv4.or(ipv6).filter(|_| from.gateway.mac.is_none()));
    let receiver = traffic.to.value.ports().first().map(|to| &ports[to.0]);
    let receiver = receiver.or_else(|| Some(&ports[port_of_denied(traffic, ports)?.0]));
    eth.set("dst", constant(from.gateway.mac.or(receiver.map(|port| port.mac)).unwrap_or(MacAddr::BROADCAST)));
    Ok(next_hop)
}

fn constant(mac: MacAddr) -> Generator {
    Generator::Constant(mac.to_bits())
}

fn group_mac(content: &Layer) -> Result<Option<Generator>, Problem> {
    let (address, groups, mask): (fn(u128) -> IpAddr, _, u128) = match content.protocol() {
        Some(Protocol::Pause | Protocol::Pfc) => return Ok(Some(constant(MacAddr::MAC_CONTROL))),
        Some(Protocol::Ipv4) => (|bits| Ipv4Addr::from_bits(bits as u32).into(), 0xe000_0000..=0xefff_ffff, 0x7f_ffff),
        Some(Protocol::Ipv6) => (|bits| Ipv6Addr::from_bits(bits).into(), 0xff << 120..=u128::MAX, 0xffff_ffff),
        _ => return Ok(None),
    };
    let Some(destination) = content.field("dst") else { return Ok(None) };
    if let Some(bits) = destination.value.constant() {
        return Ok(MacAddr::of_group(address(bits)).map(constant));
    }
    let (least, most) = destination.value.bounds().unwrap_or_default();
    if groups.contains(&least) && groups.contains(&most) {
        let base = MacAddr::of_group(address(least)).map_or(0, MacAddr::to_bits) & !mask;
        return Ok(Some(Generator::Masked { base, mask, source: Box::new(destination.value.clone()) }));
    }
    if least <= *groups.end() && most >= *groups.start() {
        return Err(Problem::error(
            "these destinations reach into the multicast range, so they have no one kind of MAC",
        )
        .at(destination.span, format!("from {} to {}", address(least), address(most)))
        .help("send the groups in a stream of their own, or set `eth(dst = …)`"));
    }
    Ok(None)
}
