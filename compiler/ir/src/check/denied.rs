//! Warns of streams with `to = none` that a device drops as malformed, whatever its rules allow.

use trafspec_wire::Protocol;

use crate::program::{Destination, Port, Traffic};
use crate::source::Problem;

pub(super) fn check(traffic: &Traffic, ports: &[Port]) -> Option<Problem> {
    if traffic.to.value != Destination::None || traffic.flow.is_some() || traffic.replay.is_some() {
        return None;
    }
    segment_without_flags(traffic).or_else(|| packet_without_source(traffic, ports.get(traffic.from.0)?))
}

fn segment_without_flags(traffic: &Traffic) -> Option<Problem> {
    let last = traffic.packet.value.layers.last()?;
    if last.protocol() != Some(Protocol::Tcp) || last.get("flags").is_some() {
        return None;
    }
    let problem = Problem::warning(format!("the TCP header of `{}` has no flags", traffic.name));
    let problem = problem.at(traffic.packet.span, "a firewall drops this whatever its rules are");
    Some(problem.help("write `flags = [syn]` to test a rule, or `flags = []` to test this very segment"))
}

fn packet_without_source(traffic: &Traffic, from: &Port) -> Option<Problem> {
    let packet = &traffic.packet.value;
    let ip = packet.layers.iter().find(|layer| layer.protocol().is_some_and(Protocol::is_ip))?;
    // These need no source, and are not routed.
    let is_membership = matches!(packet.innermost(), Some(Protocol::Igmp | Protocol::Mld));
    if ip.get("src").is_some() || is_membership || !from.has_gateway() {
        return None;
    }
    let problem = Problem::warning(format!("the IP header of `{}` has no source", traffic.name));
    let problem = problem.at(traffic.packet.span, "a router drops a packet from address 0 whatever its rules are");
    Some(problem.help("set `src`"))
}
