//! ARP and neighbour discovery for TRex ports. The server answers for only one IPv4 address, and asks for nothing on a
//! client's behalf, so we capture the questions and answers that arrive, and push our own frames.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::program::{Port, PortId, Prefix};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_targets::export::tester::{Findings, Network, Tester};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{MacAddr, Protocol};

use super::capture::Capture;
use super::ports::Ports;
use crate::backends::neighbour::{Message, Neighbour, split};

const ASK_EVERY: Duration = Duration::from_millis(250);
const ASK_FOR: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);
const WAITING_FRAMES: u64 = 4096;
/// The gateway is told of this many of an interface's hosts before a trial. It must ask for any others.
const ANNOUNCED_HOSTS: usize = 256;
/// A stream's VLANs are those of so many of its first frames.
const SAMPLED_FRAMES: u64 = 4096;

/// A gateway as one port reaches it: the port, the gateway's address, and the VLAN ids from the outside in.
type Gateway = (PortId, IpAddr, Vec<u16>);

pub(super) struct Neighbours {
    /// By `PortId`.
    ports: Vec<Neighbour>,
    /// By server. There is none while a server's cards count streams.
    captures: Vec<Option<Capture>>,
    known: BTreeMap<Gateway, MacAddr>,
    answers_heard: usize,
    /// By `PortId`: the frames that the device has sent of its own accord, as far as they are known for such.
    pub control_frames: Vec<u64>,
    /// The IP destinations of the trial's streams. The filter for control frames passes some multicast streams too.
    destinations: Vec<RangeInclusive<u128>>,
}

/// Passes ARP and neighbour discovery behind up to two VLAN tags, and frames for the groups that stay on one link.
///
/// It uses no `vlan` keyword, because that would shift the offsets of any filter that the server joins to this one.
/// The tests that read furthest come last, because a read past a frame's end rejects the frame.
fn control_filter() -> String {
    let groups = ["ether[0:4] = 0x0180c200", "ether[0:4] = 0x33330000", "ether[0:4] = 0x01000ccc"].map(str::to_owned);
    let local_ipv4 = "(ether[0:4] = 0x01005e00 and ether[4] = 0)".to_owned();
    let behind_tags = |at: usize, test: String| match at {
        12 => format!("({test})"),
        _ => format!("((ether[{0}:2] = 0x8100 or ether[{0}:2] = 0x88a8) and {test})", at - 4),
    };
    let arp = [12, 16, 20].map(|at| behind_tags(at, format!("ether[{at}:2] = 0x0806")));
    let discovery = [12, 16, 20].map(|at| {
        let (next_header, kind) = (at + 8, at + 42);
        let is_icmp = format!("ether[{at}:2] = 0x86dd and ether[{next_header}] = 58");
        behind_tags(at, format!("{is_icmp} and ether[{kind}] >= 135 and ether[{kind}] <= 136"))
    });
    [&groups[..], &[local_ipv4], &arp, &discovery].concat().join(" or ")
}

/// The IP destination of a frame. A report of membership has none here, since it may go to a stream's own group.
fn group_of_data(frame: &[u8]) -> Option<u128> {
    const IGMP: u8 = 2;
    const HOP_BY_HOP: u8 = 0;
    match split(frame)? {
        (_, [0x08, 0x00], ip) if *ip.get(9)? != IGMP => Some(u32::from_be_bytes(*ip.get(16..)?.first_chunk()?).into()),
        (_, [0x86, 0xdd], ip) if *ip.get(6)? != HOP_BY_HOP => Some(u128::from_be_bytes(*ip.get(24..)?.first_chunk()?)),
        _ => None,
    }
}

/// A tag of VLAN 0 gives only a priority.
fn vlan_ids(tags: &[u8]) -> Vec<u16> {
    tags.chunks_exact(4).map(|tag| u16::from_be_bytes([tag[2], tag[3]]) & 0xfff).filter(|&id| id != 0).collect()
}

/// Each gateway that the stream's frames go to, with the tags on which to ask for it.
fn gateways_of(id: StreamId, stream: &Stream) -> BTreeMap<Gateway, Vec<u8>> {
    let Some(address) = stream.next_hop else { return BTreeMap::new() };
    let vlan_varies = stream.packet.outer_tags().filter_map(|tag| tag.get("id")).any(|id| id.constant().is_none());
    let builder = FrameBuilder::new(id, stream);
    let mut gateways = BTreeMap::new();
    for index in 0..if vlan_varies { stream.count.min(SAMPLED_FRAMES) } else { 1 } {
        let frame = builder.frame(index, Stamp::new(TrialTag::default(), 0));
        let tags = split(&frame).map_or(&[][..], |(tags, ..)| tags);
        gateways.insert((stream.from, address, vlan_ids(tags)), tags.to_vec());
    }
    gateways
}

impl Neighbours {
    pub fn new(ports: &[Port], servers: usize) -> Self {
        Self {
            ports: ports.iter().map(|port| Neighbour::new(port, ports)).collect(),
            captures: (0..servers).map(|_| None).collect(),
            known: BTreeMap::new(),
            answers_heard: 0,
            control_frames: vec![0; ports.len()],
            destinations: Vec::new(),
        }
    }

    /// From here on, a frame that may be one of this trial's is not taken for the device's own.
    pub fn expect(&mut self, trial: &Trial) {
        let destinations = |stream: &Stream| {
            let (_, ip) = stream.packet.placed().find(|(_, layer)| layer.protocol().is_some_and(Protocol::is_ip))?;
            let (least, most) = ip.get("dst")?.bounds()?;
            Some(least..=most)
        };
        self.destinations = trial.streams.iter().filter_map(destinations).collect();
    }

    /// The server's ports must be in service mode.
    pub fn listen(&mut self, ports: &mut Ports, server: usize) -> Result<(), Problem> {
        if self.captures[server].is_none() {
            let numbers = ports.numbers_on(server);
            let capture = Capture::start(&mut ports.servers[server], &[], &numbers, &control_filter(), WAITING_FRAMES)?;
            self.captures[server] = Some(capture);
        }
        Ok(())
    }

    pub fn stop_listening(&mut self, ports: &mut Ports, server: usize) -> Result<(), Problem> {
        match self.captures[server].take() {
            Some(capture) => ports.servers[server].remove_capture(capture.id),
            None => Ok(()),
        }
    }

    /// Answers the questions that have arrived, and takes in the answers.
    pub fn serve(&mut self, ports: &mut Ports) -> Result<(), Problem> {
        let mut replies: BTreeMap<PortId, Vec<Vec<u8>>> = BTreeMap::new();
        for (server, capture) in self.captures.iter_mut().enumerate() {
            let Some(capture) = capture else { continue };
            let (frames, _) = capture.fetch(&mut ports.servers[server])?;
            for frame in frames {
                let Some(port) = ports.id_of(server, frame.port) else { continue };
                let message = Message::read(&frame.bytes);
                let may_be_ours = message.is_none()
                    && group_of_data(&frame.bytes)
                        .is_some_and(|to| self.destinations.iter().any(|it| it.contains(&to)));
                self.control_frames[port.0] += u64::from(!may_be_ours);
                match message {
                    Some(Message::Answer { address, mac }) => {
                        let vlans = split(&frame.bytes).map(|(tags, ..)| vlan_ids(tags)).unwrap_or_default();
                        self.known.insert((port, address, vlans), mac);
                        self.answers_heard += 1;
                    }
                    Some(question) => replies.entry(port).or_default().extend(self.ports[port.0].answer(question)),
                    None => {}
                }
            }
        }
        replies.into_iter().try_for_each(|(port, frames)| ports.push(port, &frames))
    }

    /// Serves for at most this long, until `is_done` holds.
    fn serve_until(
        &mut self,
        ports: &mut Ports,
        most: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<(), Problem> {
        let started = Instant::now();
        while !is_done(self) && started.elapsed() < most {
            thread::sleep(POLL);
            self.serve(ports)?;
        }
        Ok(())
    }

    /// Gives every stream its gateway's MAC, unless the run is stopped first.
    pub fn resolve(&mut self, ports: &mut Ports, trial: &mut Trial, stop: &AtomicBool) -> Result<(), Problem> {
        // An action may have given a gateway another MAC since the last trial.
        self.serve(ports)?;
        self.known.clear();
        let by_stream: Vec<_> = trial.numbered().map(|(id, stream)| gateways_of(id, stream)).collect();
        let wanted: BTreeMap<&Gateway, &Vec<u8>> = by_stream.iter().flatten().collect();
        let started = Instant::now();
        while let Some(&(port, address, vlans)) = wanted.keys().find(|&&it| !self.known.contains_key(it)) {
            if stop.load(Relaxed) {
                return Ok(());
            }
            if started.elapsed() > ASK_FOR {
                let port = trial.port(*port);
                let on: String = vlans.iter().map(|id| format!(" on VLAN {id}")).collect();
                let message = format!("gateway {address} of port `{}` did not answer{on} in {ASK_FOR:?}", port.name);
                let help = "check the cable and the address, or give the gateway's MAC as the port's `gateway`";
                return Err(Problem::error(message).at(port.span, "this port asked").help(help));
            }
            let mut questions: BTreeMap<PortId, Vec<Vec<u8>>> = BTreeMap::new();
            for (&(port, address, _), tags) in wanted.iter().filter(|(it, _)| !self.known.contains_key(it)) {
                questions.entry(*port).or_default().push(self.ports[port.0].ask(tags, *address));
            }
            questions.into_iter().try_for_each(|(port, frames)| ports.push(port, &frames))?;
            self.serve_until(ports, ASK_EVERY, |this| wanted.keys().all(|&it| this.known.contains_key(it)))?;
        }
        for (stream, gateways) in trial.streams.iter_mut().zip(&by_stream) {
            let macs: BTreeSet<[u8; 6]> = gateways.keys().map(|gateway| self.known[gateway].0).collect();
            if macs.len() > 1 {
                let message = format!("the gateway of `{}` has different MACs on its VLANs", stream.name);
                return Err(Problem::error(message)
                    .at(stream.spans.packet, "here")
                    .help("send a stream for each VLAN"));
            }
            if let Some(&mac) = macs.first() {
                stream.set_next_hop(MacAddr(mac));
            }
        }
        Ok(())
    }

    /// Asks for each port's gateway from the addresses that frames are about to be sent to, which teaches it their
    /// MACs. Our answers take a poll, and a router would drop much of what waited for them.
    pub fn announce(&mut self, ports: &mut Ports, trial: &Trial) -> Result<(), Problem> {
        let network = Network::new(&[trial], &mut Findings::new(Tester::Trex, true));
        let mut expected = self.answers_heard;
        for id in trial.receiving_ports() {
            let mut questions = Vec::new();
            for interface in network.interfaces(id) {
                let Some(gateway) = interface.gateway else { continue };
                let tags = interface.vlans.iter().flat_map(|vlan| [vlan.tpid, vlan.id]).flat_map(u16::to_be_bytes);
                let tags: Vec<u8> = tags.collect();
                let hosts = interface.hosts.iter().flat_map(|range| range.addresses());
                for host in std::iter::once(interface.address).chain(hosts).take(ANNOUNCED_HOSTS) {
                    let as_host = Port { addresses: vec![Prefix::host(host)], ..trial.port(id).clone() };
                    questions.push(Neighbour::new(&as_host, &[]).ask(&tags, gateway));
                }
            }
            expected += questions.len();
            ports.push(id, &questions)?;
        }
        self.serve_until(ports, ASK_EVERY, |this| this.answers_heard >= expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_group(ether_type: [u8; 2], protocol: (usize, u8), destination: (usize, &[u8])) -> Vec<u8> {
        let mut ip = [0; 40];
        ip[protocol.0] = protocol.1;
        ip[destination.0..][..destination.1.len()].copy_from_slice(destination.1);
        [&[1; 12][..], &ether_type, &ip].concat()
    }

    #[test]
    fn data_for_a_group_is_told_from_a_report_of_membership() {
        let v4 = |protocol| group_of_data(&to_group([0x08, 0x00], (9, protocol), (16, &[239, 0, 0, 1])));
        assert_eq!([v4(17), v4(2)], [Some(0xef00_0001), None]);
        let group = 0xff05 << 112 | 1_u128;
        let v6 = |next_header| group_of_data(&to_group([0x86, 0xdd], (6, next_header), (24, &group.to_be_bytes())));
        assert_eq!([v6(17), v6(0)], [Some(group), None]);
    }
}
