//! Traffic that would not have arrived through an open device either, so that its absence shows no rule.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::net::IpAddr;

use trafspec_ir::program::{Destination, PortId, Prefix, Program, TrafficId};
use trafspec_ir::trial::{Stream, Topology, Trial};
use trafspec_wire::Protocol;

use super::{Doubt, Tally, TrialResults, Uncertainty};

const UNANSWERED: &str = "the device asked for the MAC of a host that no port has, so it may only have lacked an answer \
                          to forward these frames; `--capture` shows which, to add to the `address` of its port";
const ANSWERED: &str = "replies to these frames came back, so they may have reached a host in the device; give the \
                        stream an `answer` to count those";

const LOOKED_UP: &str = "the device asked for the MACs of the hosts that these frames go to, and a router may drop the \
                         frame that makes it ask; send each host several frames";

/// Whether some hosts may get only one of a stream's frames.
fn sends_once_to_a_host(stream: &Stream) -> bool {
    let Some(destination) = stream.packet.outer_ip().and_then(|ip| ip.get("dst")) else { return stream.count < 2 };
    let Some((least, most)) = destination.bounds() else { return false };
    let in_range = u64::try_from(most - least).unwrap_or(u64::MAX).saturating_add(1);
    let hosts = destination.period().map_or(in_range, |period| period.min(in_range));
    stream.count / 2 < hosts
}

/// Whether the device needs this host's MAC to forward a stream's frames, or to answer them.
fn needs_host(stream: &Stream, host: IpAddr) -> bool {
    let version = if host.is_ipv4() { Protocol::Ipv4 } else { Protocol::Ipv6 };
    let bits = *Prefix::host(host).range().start();
    let field = if stream.answer.is_some() { "src" } else { "dst" };
    let ip_headers = stream.packet.layers.iter().filter(|layer| layer.protocol() == Some(version));
    ip_headers.filter_map(|ip| ip.get(field)?.bounds()).any(|(least, most)| (least..=most).contains(&bits))
}

impl TrialResults {
    /// Puts the missing frames of such traffic in doubt, since any of them might have got through.
    pub(crate) fn allow_for_untested_denials(&mut self, program: &Program, trial: &Trial) {
        let device = &self.clues.device;
        let asked_for: HashSet<TrafficId> = device.questions.keys().flat_map(|(_, traffic)| traffic).copied().collect();
        let ports_asked = self.ports_asked_for_other_hosts(trial);
        let topology = LazyCell::new(|| Topology::of(program));
        for (id, stream) in trial.numbered() {
            let is_denied = stream.to == Destination::None;
            let traffic = program.traffic(stream.traffic);
            // A gateway has no part in frames that are not IP.
            if traffic.replay.is_some() && !self.replays_with_ip.contains(&stream.traffic) {
                continue;
            }
            let mut is_unanswered = asked_for.contains(&stream.traffic);
            let mut why = None;
            // That none of any other stream arrived may as well be asked for, as in `received == 0`.
            if is_denied || self.streams[id.index()].total(Tally::received) == 0 {
                is_unanswered |= device.asked_earlier.iter().any(|&host| needs_host(stream, host));
                is_unanswered |= trial.port(stream.from).has_gateway()
                    && ports_asked.iter().any(|&port| port != stream.from || stream.answer.is_some());
                why = topology.why_never_forwarded(traffic, &trial.ports);
                why = device.answered.contains(&id).then_some(ANSWERED).or(why);
            }
            if let Some(&questions) = device.lookups.get(&id)
                && sends_once_to_a_host(stream)
            {
                let frames = questions.min(stream.count);
                let doubt = Doubt::NeverForwarded(LOOKED_UP);
                self.uncertain.push(Uncertainty { port: None, doubt, streams: vec![id], frames });
            }
            let Some(why) = is_unanswered.then_some(UNANSWERED).or(why) else { continue };
            let frames = if is_denied { stream.count } else { self.streams[id.index()].lost() };
            if frames > 0 {
                let doubt = Doubt::NeverForwarded(why);
                self.uncertain.push(Uncertainty { port: None, doubt, streams: vec![id], frames });
            }
        }
    }

    /// On these the device asked in vain for a host that no stream is sent to: a next hop, the destination of a replay
    /// or of a translation, or a client.
    fn ports_asked_for_other_hosts(&self, trial: &Trial) -> Vec<PortId> {
        let mut ports = Vec::new();
        for ((id, traffic), questions) in &self.clues.device.questions {
            let port = trial.port(*id);
            let is_device_known = port.gateway.ipv4.is_some() || port.gateway.ipv6.is_some();
            // A router may solicit from its link-local address.
            let is_device = |asker: &IpAddr| {
                port.is_gateway(*asker) || matches!(asker, IpAddr::V6(asker) if asker.is_unicast_link_local())
            };
            let is_from_device = !is_device_known || questions.askers.values.iter().any(is_device);
            if traffic.is_empty() && is_from_device {
                ports.push(*id);
            }
        }
        ports
    }
}
