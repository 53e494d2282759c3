//! What a trial asks that its ports cannot do, found before anything is sent.

use trafspec_ir::program::{Generator, Layer, Packet, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::{FCS_LEN, Protocol};

use super::drivers::device::Capabilities;
use super::open_ports::OpenPort;
use crate::results::Remark;

const ETHERNET_HEADER: usize = 14;
const TAG: usize = 4;
const DOT1Q: u128 = 0x8100;

fn has(stream: &Stream, protocol: Protocol) -> bool {
    stream.packet.layers.iter().any(|layer| layer.protocol() == Some(protocol))
}

/// Whether the outer tag is always 802.1Q; `None` with no tag.
fn is_dot1q(packet: &Packet) -> Option<bool> {
    let tag = packet.layers.get(1).filter(|layer| layer.protocol() == Some(Protocol::Vlan))?;
    Some(tag.get("tpid").is_none_or(|tpid| tpid.constant() == Some(DOT1Q)))
}

/// The MTU that frames of this size, with their FCS, need. One 802.1Q tag comes free.
pub(super) fn mtu_for(size: usize, packet: &Packet) -> usize {
    size.saturating_sub(FCS_LEN + ETHERNET_HEADER + if is_dot1q(packet) == Some(true) { TAG } else { 0 })
}

pub(super) fn refusal(stream: &Stream, ports: &[OpenPort]) -> Option<Problem> {
    let size = stream.sizes.max() as usize;
    let untagged = stream.replay.as_ref().map_or(size, |playback| playback.file.largest_untagged() as usize);
    let needed = mtu_for(untagged, &stream.packet);
    // What the device makes of a frame may be smaller, if the spec says that its headers change.
    let shrinks =
        stream.arrives.as_ref().map_or(0, |arrives| stream.packet.header_len().saturating_sub(arrives.header_len()));
    let arriving = stream.to.ports().iter().map(|&to| (to, needed.saturating_sub(shrinks)));
    for (PortId(at), needed) in [(stream.from, needed)].into_iter().chain(arriving) {
        let OpenPort { name, capabilities, .. } = &ports[at];
        if needed > capabilities.mtu {
            let message = format!(
                "the {size}B frames of `{}` need an MTU of {needed}, but port `{name}` ({}) has an MTU of {}",
                stream.name, capabilities.name, capabilities.mtu
            );
            return Some(Problem::error(message).at(stream.spans.size, "too large").help(&capabilities.mtu_help));
        }
    }
    let may_hold = |protocol| stream.replay.is_some() || has(stream, protocol);
    for to in stream.to.ports() {
        let Capabilities { name, merges_tcp, merges_udp, .. } = &ports[to.0].capabilities;
        for (protocol, what, offloads) in
            [(Protocol::Tcp, "TCP segments", merges_tcp), (Protocol::Udp, "UDP datagrams", merges_udp)]
        {
            if may_hold(protocol) && !offloads.is_empty() {
                return Some(
                    Problem::error(format!("{name} may merge the {what} of `{}`", stream.name))
                        .at(stream.spans.packet, "these would be miscounted")
                        .help(format!("run `ethtool -K {name} {} off`", offloads.join(" off "))),
                );
            }
        }
    }
    None
}

/// What the reader of this trial's results should know about its ports.
pub(super) fn caveats(trial: &Trial, ports: &[OpenPort]) -> Vec<Remark> {
    let mut caveats: Vec<Remark> = ports.iter().flat_map(|port| port.capabilities.caveats.clone()).collect();
    for stream in &trial.streams {
        let is_set = |ip: &Layer, field| ip.get(field).is_some_and(|value| *value != Generator::Constant(0));
        let fragments = stream.packet.outer_ip().is_some_and(|ip| is_set(ip, "mf") || is_set(ip, "offset"));
        let change = match is_dot1q(&stream.packet) {
            Some(false) => "turns the outer tag into 802.1Q",
            _ if stream.replay.is_some() => "changes any 802.1ad tags and IPv4 fragments",
            _ if fragments => "reassembles the fragments",
            _ => continue,
        };
        let altering = stream
            .to
            .ports()
            .iter()
            .map(|to| &ports[to.0].capabilities)
            .filter(|capabilities| capabilities.alters_arrivals);
        caveats.extend(altering.map(|capabilities| Remark::AfPacketAlters {
            device: capabilities.name.clone(),
            change,
            stream: stream.name.clone(),
        }));
    }
    caveats
}
