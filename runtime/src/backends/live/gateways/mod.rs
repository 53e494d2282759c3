//! Finds the MAC of each stream's gateway before a trial. As for a host, each VLAN is a link of its own, on which the
//! same gateway address may have another MAC.

mod per_frame;
mod vlans;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

pub(super) use per_frame::{GatewayMacs, Readdressing};
use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_wire::MacAddr;
use vlans::{StreamVlans, Vlan};

use super::clock::Clock;
use super::port_queues::PortQueues;
use crate::backends::neighbour::{Message, gateways, split};
use crate::results::Remark;

const POLL: Duration = Duration::from_millis(1);
/// Requests are spread out, because a device limits what it passes to its CPU.
const REQUESTS_PER_POLL: usize = 32;
const ASK_EVERY: Duration = Duration::from_millis(250);
/// Asking ends this long after the last new answer.
const ASK_FOR: Duration = Duration::from_secs(5);

/// A gateway's address, as one port reaches it.
type Gateway = (PortId, IpAddr);

/// What is kept from one trial to the next.
#[derive(Default)]
pub(super) struct Resolver {
    /// The VLANs on which a gateway has been waited for in vain. Later trials ask again, but do not wait as long.
    silent: BTreeSet<(Gateway, Vlan)>,
    /// The last trial's answers, which serve a port whose link is down.
    earlier: Answers,
}

#[derive(Default)]
struct Answers {
    by_vlan: BTreeMap<(Gateway, Vlan), MacAddr>,
    /// What stands in on a VLAN with no answer: the untagged answer, or else the first.
    fallbacks: BTreeMap<Gateway, MacAddr>,
}

/// A stream that is sent through a gateway.
struct Routed {
    stream: usize,
    gateway: Gateway,
    vlans: StreamVlans,
}

impl Resolver {
    /// Addresses every stream to its gateway, and returns what the trial's report must say about that.
    pub fn resolve(
        &mut self,
        port_queues: &mut PortQueues,
        trial: &mut Trial,
        down: &[PortId],
        stop: &AtomicBool,
    ) -> Result<Vec<Remark>, Problem> {
        for tx_path in port_queues.tx_paths.iter_mut().flatten() {
            tx_path.gateway_macs = None;
        }
        let mut routed = Vec::new();
        for (id, stream) in trial.numbered() {
            if let Some(address) = stream.next_hop {
                let vlans = StreamVlans::of(id, stream);
                routed.push(Routed { stream: id.index(), gateway: (stream.from, address), vlans });
            }
        }
        let answers = self.ask(port_queues, trial, &routed, down, stop);
        // The stop flag keeps the trial from sending anything.
        if stop.load(Relaxed) {
            return Ok(Vec::new());
        }
        let mut remarks = Vec::new();
        for routed in &routed {
            let (port, gateway) = (trial.port(routed.gateway.0), routed.gateway.1);
            if down.contains(&routed.gateway.0) && !answers.fallbacks.contains_key(&routed.gateway) {
                return Err(Problem::error(format!(
                    "port `{}` has no link, so it cannot ask for gateway {gateway}",
                    port.name
                ))
                .at(port.span, "this port is to send")
                .help("send from it in an earlier trial, while it is up, or give `gateway` as a MAC"));
            }
            if let Some(remark) = address_stream(routed, &answers, trial, port_queues)?
                && !remarks.contains(&remark)
            {
                remarks.push(remark);
            }
        }
        self.earlier = answers;
        Ok(remarks)
    }

    fn ask(
        &mut self,
        port_queues: &mut PortQueues,
        trial: &Trial,
        routed: &[Routed],
        down: &[PortId],
        stop: &AtomicBool,
    ) -> Answers {
        // Ports that only receive ask too, so that a router knows them in time.
        let mut requests: BTreeMap<(Gateway, Vlan), &[u8]> = BTreeMap::new();
        for (at, port) in trial.ports.iter().enumerate() {
            for address in gateways(port) {
                requests.insert(((PortId(at), address), Vlan::default()), &[]);
            }
        }
        let mut awaited = BTreeSet::new();
        for routed in routed {
            for (&vlan, tags) in &routed.vlans.tags {
                awaited.insert((routed.gateway, vlan));
                requests.insert((routed.gateway, vlan), tags);
            }
        }
        requests.retain(|((port, _), _), _| !down.contains(port));
        awaited.retain(|((port, _), _)| !down.contains(port));
        // A stream with only a priority tag shares the untagged link, on which the port also asks plainly.
        let has_priority_tag =
            |&(&(_, vlan), tags): &(&(Gateway, Vlan), &&[u8])| vlan == Vlan::default() && !tags.is_empty();
        let plain: Vec<_> = requests.iter().filter(has_priority_tag).map(|(&link, _)| (link, &[][..])).collect();
        let all_requests: Vec<_> = requests.iter().map(|(&link, &tags)| (link, tags)).chain(plain).collect();

        let clock = Clock::starting_now();
        let mut answers = std::mem::take(&mut self.earlier);
        answers.by_vlan.retain(|((port, _), _), _| down.contains(port));
        answers.fallbacks.retain(|(port, _), _| down.contains(port));
        let mut unsent = Vec::new();
        let mut round_ended: Option<Instant> = None;
        let mut last_answer = Instant::now();
        let mut rounds = 0;
        loop {
            if unsent.is_empty() && round_ended.is_none_or(|ended| ended.elapsed() >= ASK_EVERY) {
                unsent.extend(all_requests.iter().filter(|(link, _)| !answers.by_vlan.contains_key(link)).copied());
                rounds += 1;
            }
            for (((port, address), _), tags) in unsent.split_off(unsent.len().saturating_sub(REQUESTS_PER_POLL)) {
                port_queues.request_mac(port, tags, address);
                round_ended = Some(Instant::now());
            }
            thread::sleep(POLL);
            port_queues.serve(&clock, |port, frame| {
                let Some(Message::Answer { address, mac }) = Message::read(frame) else { return };
                let gateway = (port, address);
                let vlan = split(frame).map(|(tags, ..)| Vlan::of_tags(tags)).unwrap_or_default();
                if !requests.contains_key(&(gateway, Vlan::default())) {
                    return;
                }
                if vlan == Vlan::default() || !answers.fallbacks.contains_key(&gateway) {
                    answers.fallbacks.insert(gateway, mac);
                }
                if requests.contains_key(&(gateway, vlan)) {
                    answers.by_vlan.insert((gateway, vlan), mac);
                }
                if awaited.remove(&(gateway, vlan)) {
                    self.silent.remove(&(gateway, vlan));
                    last_answer = Instant::now();
                }
            });
            let can_do_without = |link: &(Gateway, Vlan)| {
                rounds > 1 && self.silent.contains(link) && answers.fallbacks.contains_key(&link.0)
            };
            let is_done = (unsent.is_empty() || rounds > 1) && awaited.iter().all(can_do_without);
            if is_done || last_answer.elapsed() > ASK_FOR || stop.load(Relaxed) {
                self.silent.extend(awaited);
                return answers;
            }
        }
    }
}

fn address_stream(
    routed: &Routed,
    answers: &Answers,
    trial: &mut Trial,
    port_queues: &mut PortQueues,
) -> Result<Option<Remark>, Problem> {
    let (port_id, gateway) = routed.gateway;
    let port = trial.port(port_id);
    let name = port.name.clone();
    let Some(&fallback) = answers.fallbacks.get(&routed.gateway) else {
        return Err(Problem::error(format!("gateway {gateway} of port `{name}` did not answer in {ASK_FOR:?}"))
            .at(port.span, "this port asked")
            .help("check the cable, the VLAN and the port's `address`, or give `gateway` as a MAC"));
    };
    let answer_on = |vlan: Vlan| answers.by_vlan.get(&(routed.gateway, vlan)).copied();
    let vlans = || routed.vlans.tags.keys().copied();
    let first_mac = vlans().next().and_then(answer_on).unwrap_or(fallback);
    let has_one_mac = vlans().all(|vlan| answer_on(vlan).unwrap_or(fallback) == first_mac);

    let stream = &mut trial.streams[routed.stream];
    if has_one_mac {
        stream.set_next_hop(first_mac);
    } else {
        stream.set_next_hop(per_frame::placeholder(gateway));
        for tx_path in &mut port_queues.tx_paths[port_id.0] {
            let macs = tx_path.gateway_macs.get_or_insert_default();
            macs.insert(gateway, None, fallback);
            for vlan in vlans() {
                macs.insert(gateway, Some(vlan), answer_on(vlan).unwrap_or(fallback));
            }
        }
    }

    if let Some(silent) = vlans().find(|&vlan| answer_on(vlan).is_none()) {
        let vlan = silent.to_string();
        // A test of a VLAN filter sends where the device is rightly silent, and any leak that it finds is real.
        if stream.to.ports().is_empty() {
            return Ok(Some(Remark::GatewaySilentOnDeniedVlan { gateway, name, vlan }));
        }
        return Ok(Some(Remark::GatewaySilentOnVlan { gateway, name, vlan }));
    }
    if !has_one_mac && !routed.vlans.is_complete {
        return Ok(Some(Remark::TooManyVlans { gateway, stream: stream.name.clone() }));
    }
    Ok(None)
}
