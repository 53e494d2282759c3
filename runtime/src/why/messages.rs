//! Lines about what the device itself sent: ICMP errors, TCP resets, questions for neighbours, and its VLAN tags.

use std::collections::{BTreeSet, HashMap, HashSet};

use trafspec_ir::program::{Port, PortId, TrafficId};
use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;

use super::words::{self, count, counted, first_few};
use super::{Explainer, Subject};
use crate::results::{Questions, RejectionKind, Remark, Tally, WhyCode};

/// Returns the outer VLAN that every frame of a stream has, which is `Some(None)` if they have no tag.
pub(super) fn constant_vlan(stream: &Stream) -> Option<Option<u16>> {
    if stream.replay.is_some() {
        return None;
    }
    let Some(tag) = stream.packet.layers.get(1).filter(|layer| layer.protocol() == Some(Protocol::Vlan)) else {
        return Some(None);
    };
    let id = tag.get("id").map_or(Some(0), |id| id.constant())?;
    // A tag with the id 0 gives only a priority.
    Some((id != 0).then_some(id as u16))
}

/// Returns the code and the name of an error, from RFC 792, RFC 1812 and RFC 4443.
fn describe(kind: RejectionKind) -> (WhyCode, String) {
    use RejectionKind::{Icmp, Icmpv6, TcpReset};
    use WhyCode::{IcmpOther, IcmpProhibited, IcmpTimeExceeded, IcmpTooBig, IcmpUnreachable};

    let (protocol, number, detail) = match kind {
        Icmp { kind, code } => ("ICMP", kind, code),
        Icmpv6 { kind, code } => ("ICMPv6", kind, code),
        TcpReset => return (WhyCode::TcpReset, "TCP reset".to_owned()),
    };
    let (code, name) = match kind {
        Icmp { kind: 3, code: 0 } => (IcmpUnreachable, "network unreachable"),
        Icmp { kind: 3, code: 1 } => (IcmpUnreachable, "host unreachable"),
        Icmp { kind: 3, code: 2 } => (IcmpUnreachable, "protocol unreachable"),
        Icmp { kind: 3, code: 3 } | Icmpv6 { kind: 1, code: 4 } => (IcmpUnreachable, "port unreachable"),
        Icmp { kind: 3, code: 4 } => (IcmpTooBig, "fragmentation needed"),
        Icmp { kind: 3, code: 9 | 10 | 13 } | Icmpv6 { kind: 1, code: 1 } => {
            (IcmpProhibited, "administratively prohibited")
        }
        Icmpv6 { kind: 1, code: 0 } => (IcmpUnreachable, "no route to destination"),
        Icmpv6 { kind: 1, code: 3 } => (IcmpUnreachable, "address unreachable"),
        Icmpv6 { kind: 1, code: 5 } => (IcmpProhibited, "source address failed policy"),
        Icmpv6 { kind: 1, code: 6 } => (IcmpProhibited, "reject route to destination"),
        Icmp { kind: 3, .. } | Icmpv6 { kind: 1, .. } => {
            return (IcmpUnreachable, format!("{protocol} \"destination unreachable\" with code {detail}"));
        }
        Icmpv6 { kind: 2, .. } => (IcmpTooBig, "packet too big"),
        Icmp { kind: 11, code: 0 } => (IcmpTimeExceeded, "TTL exceeded in transit"),
        Icmpv6 { kind: 3, code: 0 } => (IcmpTimeExceeded, "hop limit exceeded in transit"),
        Icmp { kind: 11, code: 1 } | Icmpv6 { kind: 3, code: 1 } => (IcmpTimeExceeded, "reassembly time exceeded"),
        Icmp { kind: 5, .. } => (IcmpOther, "redirect"),
        Icmp { kind: 12, .. } | Icmpv6 { kind: 4, .. } => (IcmpOther, "parameter problem"),
        _ => return (IcmpOther, format!("{protocol} of type {number} and code {detail}")),
    };
    (code, format!("{protocol} \"{name}\""))
}

fn is_of_closed_port(kind: RejectionKind) -> bool {
    use RejectionKind::{Icmp, Icmpv6, TcpReset};
    matches!(kind, TcpReset | Icmp { kind: 3, code: 3 } | Icmpv6 { kind: 1, code: 4 })
}

impl Explainer<'_> {
    /// A message about traffic that lost nothing explains no harm, as when a firewall rightly rejects a stream.
    fn lossy_among(&self, traffic: &[TrafficId]) -> Vec<TrafficId> {
        traffic.iter().copied().filter(|traffic| self.lossy_traffic.contains(traffic)).collect()
    }

    pub(super) fn explain_rejections(&mut self) {
        let senders: HashSet<_> = self.trial.streams.iter().map(|stream| (stream.traffic, stream.from)).collect();
        for (rejection, heard) in &self.clues.device.rejections {
            let (code, name) = describe(rejection.kind);
            let is_reset = rejection.kind == RejectionKind::TcpReset;
            let what = if is_reset { counted(heard.frames, &name) } else { format!("{} {name}", count(heard.frames)) };
            let mtu = match &heard.mtus {
                Some(mtus) if mtus.start() == mtus.end() => format!(", with an MTU of {}", mtus.start()),
                Some(mtus) => format!(", with MTUs from {} to {}", mtus.start(), mtus.end()),
                None => String::new(),
            };
            for traffic in self.lossy_among(&rejection.traffic) {
                let declared = self.program.traffic(traffic);
                let kind = match (&declared.flow, &declared.replay) {
                    (Some(_), _) => "flow",
                    (_, Some(_)) => "replay",
                    _ => "stream",
                };
                let others = rejection.traffic.iter().filter(|&&other| other != traffic);
                let others: Vec<String> =
                    others.map(|&other| format!("`{}`", self.program.traffic(other).name)).collect();
                let quoted = if others.is_empty() {
                    format!("this {kind}")
                } else {
                    format!("headers that this {kind} shares with {}", words::short_list(others, "and"))
                };
                let closed = if declared.answer.is_some() && is_of_closed_port(rejection.kind) {
                    ", which is how a closed port refuses"
                } else {
                    ""
                };
                let text = format!(
                    "{what} {} on {} from {}, {} {quoted}{mtu}{closed}",
                    if senders.contains(&(traffic, rejection.port)) { "came back" } else { "arrived" },
                    self.trial.port(rejection.port).name,
                    first_few(&heard.senders),
                    if is_reset { "answering" } else { "quoting" },
                );
                self.add(&self.traffic_subject(traffic), code, text);
            }
        }
    }

    pub(super) fn explain_questions(&mut self) {
        let lossy_ports: BTreeSet<PortId> =
            self.lossy.iter().flat_map(|&id| self.trial.stream(id).to.ports()).copied().collect();
        for ((port, traffic), questions) in &self.clues.device.questions {
            let text = self.question_text(*port, questions);
            for traffic in self.lossy_among(traffic) {
                self.add(&self.traffic_subject(traffic), WhyCode::NeighbourUnanswered, &text);
            }
            // No stream is sent to a next hop's address, and a replay's addresses are not in the spec.
            if traffic.is_empty() && lossy_ports.contains(port) {
                let subject = Subject { traffic: None, name: format!("port {}", self.trial.port(*port).name) };
                self.add(&subject, WhyCode::NeighbourUnanswered, &text);
            }
        }
    }

    fn question_text(&self, port: PortId, questions: &Questions) -> String {
        let Questions { askers, targets } = questions;
        let asked = self.trial.port(port);
        let is_device = !askers.has_more && askers.values.iter().all(|&asker| asked.is_gateway(asker));
        let asker = if is_device { "the device".to_owned() } else { first_few(askers) };
        let has_a_target = |port: &&Port| {
            targets.values.iter().any(|&target| port.addresses.iter().any(|prefix| prefix.contains(target)))
        };
        let owner = self.trial.ports.iter().find(has_a_target);
        let answer = match (targets.values.len(), owner) {
            (1, None) => "and no port has that `address`".to_owned(),
            (1, Some(owner)) => format!("which is an `address` of {}, not of {}", owner.name, asked.name),
            _ => format!("and none is an `address` of {}", asked.name),
        };
        format!("{asker} asked on {} who has {}, {answer}", asked.name, first_few(targets))
    }

    /// Tells of signs that the device is on another VLAN, for the streams of which nothing was received.
    pub(super) fn explain_vlans(&mut self) {
        let mut silent_gateways = HashMap::new();
        for remark in &self.results.tester.remarks {
            if let Remark::GatewaySilentOnVlan { gateway, name, vlan } = remark {
                silent_gateways.insert((name, vlan), gateway);
            }
        }
        let mut explained = HashSet::new();
        for id in self.lossy.clone() {
            let (stream, results) = self.stream(id);
            let Some(sent) = constant_vlan(stream) else { continue };
            if results.total(Tally::received) > 0 || !explained.insert((stream.traffic, stream.from)) {
                continue;
            }
            let port = &self.trial.port(stream.from).name;
            let subject = self.traffic_subject(stream.traffic);
            if let Some(vlan) = sent.map(|sent| format!("VLAN {sent}"))
                && let Some(gateway) = silent_gateways.get(&(port, &vlan))
            {
                let text = format!("it is sent on {vlan}, where the gateway {gateway} of {port} did not answer");
                self.add(&subject, WhyCode::OtherVlan, text);
            }
            if let Some(heard) = self.clues.device.vlans.get(&stream.from)
                && !heard.has_more
                && sent.is_none_or(|sent| !heard.values.contains(&sent))
            {
                let text = format!(
                    "it is sent with {}, and every tagged frame that {port} heard from others had vlan.id {}",
                    words::vlan(sent),
                    words::list(&heard.values, "or")
                );
                self.add(&subject, WhyCode::OtherVlan, text);
            }
        }
    }
}
