//! What a trial asks that its ports cannot do, found before anything is sent.

use trafspec_ir::program::{Expected, Packet, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::{FCS_LEN, Protocol};

use super::drivers::device::Capabilities;
use super::open_ports::OpenPort;
use crate::results::{Doubt, Remark, TrialResults, Uncertainty};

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
fn mtu_for(size: usize, packet: &Packet) -> usize {
    size.saturating_sub(FCS_LEN + ETHERNET_HEADER + if is_dot1q(packet) == Some(true) { TAG } else { 0 })
}

/// The MTU that those frames need once the device has given them the headers of `arrives`.
fn arriving_mtu(size: usize, packet: &Packet, arrives: Option<&Packet<Expected>>) -> usize {
    let Some(arrives) = arrives else { return mtu_for(size, packet) };
    let tag = arrives.layers.get(1).filter(|layer| layer.protocol() == Some(Protocol::Vlan));
    let may_be_dot1q = tag.is_some_and(|tag| match tag.get("tpid") {
        Some(Expected::Value(tpid)) => tpid.constant() == Some(DOT1Q),
        Some(Expected::AnyOf(_)) | None => true,
    });
    let size = (size + arrives.header_len()).saturating_sub(packet.header_len());
    size.saturating_sub(FCS_LEN + ETHERNET_HEADER + if may_be_dot1q { TAG } else { 0 })
}

/// An MTU that is enough for every frame that the program may send or expect, and no less than the standard one.
#[cfg(feature = "dpdk")]
pub(super) fn largest_mtu(program: &trafspec_ir::program::Program) -> usize {
    const STANDARD_MTU: usize = 1500;
    let mut measured_sizes = Vec::new();
    program.visit_tests_and_rounds(|test| {
        measured_sizes.extend(test.measures().filter_map(|(_, measure)| measure.size.clone()));
    });
    measured_sizes.dedup();
    let mut mtu = STANDARD_MTU;
    for traffic in &program.traffic {
        let packet = &traffic.packet.value;
        let step_sizes = traffic.flow.iter().flat_map(|flow| &flow.steps).filter_map(|step| step.size.as_ref());
        let sizes = traffic.size.iter().chain(step_sizes).chain(&measured_sizes);
        let largest = sizes.filter_map(|size| size.value.bounds()).map(|(_, most)| most as usize).max();
        let replayed = traffic.replay.as_ref().and_then(|replay| replay.largest_untagged());
        let mut directions = vec![(packet, &traffic.arrives)];
        if let Some(flow) = &traffic.flow {
            directions.push((flow.reply.as_ref().map_or(packet, |reply| &reply.value), &flow.reply_arrives));
        }
        for (packet, arrives) in directions {
            let size = largest.max(replayed.map(|size| size as usize)).unwrap_or(0);
            let size = size.max(packet.default_size(traffic.signature)).min(trafspec_wire::MAX_FRAME);
            let arrives = arrives.as_ref().map(|arrives| &arrives.value);
            mtu = mtu.max(mtu_for(size, packet)).max(arriving_mtu(size, packet, arrives));
        }
    }
    mtu
}

/// Refuses errored frames that a port would mend as it sends them, or would discard unseen if the device forwarded them.
fn errored_frames_refusal(stream: &Stream, ports: &[OpenPort]) -> Option<Problem> {
    let help = "export the test with `--to ixexplorer` or `--to xena`, or rehearse it in the simulator";
    if stream.bad_fcs {
        let port = &ports[stream.from.0].name;
        let message = format!("port `{port}` cannot send a wrong FCS, as `fcs = bad` on `{}` asks", stream.name);
        return Some(Problem::error(message).at(stream.spans.name, "in this stream").help(help));
    }
    if !stream.has_runts() {
        return None;
    }
    let OpenPort { name, capabilities, .. } = ports.iter().find(|port| !port.capabilities.carries_runts)?;
    let message = format!("port `{name}` ({}) would pad or discard the runts of `{}`", capabilities.name, stream.name);
    let help = format!("only veths carry runts; for a cable, {help}");
    Some(Problem::error(message).at(stream.spans.size, "under 64B").help(help))
}

pub(super) fn refusal(stream: &Stream, ports: &[OpenPort]) -> Option<Problem> {
    if let Some(problem) = errored_frames_refusal(stream, ports) {
        return Some(problem);
    }
    let size = stream.largest_on_link() as usize;
    let untagged = stream.replay.as_ref().map_or(size, |playback| playback.file.largest_untagged() as usize);
    let needed = mtu_for(untagged, &stream.packet);
    let needed_on_arrival = arriving_mtu(untagged, &stream.packet, stream.arrives.as_ref());
    let arriving = stream.to.ports().iter().map(|&to| (to, needed_on_arrival));
    for (PortId(at), mtu) in [(stream.from, needed)].into_iter().chain(arriving) {
        let OpenPort { name, capabilities, .. } = &ports[at];
        if mtu > capabilities.mtu {
            let once_grown = if mtu > needed { " with the headers of `arrives`" } else { "" };
            let message = format!(
                "the {size}B frames of `{}` need an MTU of {mtu}{once_grown}, but port `{name}` ({}) has an MTU of {}",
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

/// Refuses fragments from a port that also reflects, since each needs a sender of its own.
pub(super) fn fragments_beside_reflection(trial: &Trial, stream: &Stream) -> Option<Problem> {
    let fragment = stream.fragmentation.as_ref()?.mtu;
    let (_, step) = trial.streams_from(stream.from).find(|(_, other)| other.is_reflected())?;
    let port = &trial.port(stream.from).name;
    let problem = Problem::error(format!("port `{port}` cannot send fragments beside a flow with `reply = reflect`"));
    let problem = problem.at(fragment.span, "the fragments").at(step.spans.name, "the flow");
    Some(problem.help("send them from different ports, or in different trials"))
}

/// Refuses requests that would go to the MAC of the port that sends them, since the host's is not known.
pub(super) fn unaddressed_request(trial: &Trial, stream: &Stream) -> Option<Problem> {
    stream.answer.as_ref()?;
    let port = trial.port(stream.from);
    let destination = stream.packet.layers.first()?.get("dst")?.constant()?;
    if stream.next_hop.is_some() || destination != port.mac.to_bits() {
        return None;
    }
    let problem = Problem::error(format!("the requests of `{}` have no MAC to go to", stream.name));
    let help = format!("give port `{}` a `gateway`, which is the host or the router before it", port.name);
    Some(problem.at(stream.spans.packet, "this sets no `eth(dst = …)`").help(help))
}

/// What the reader of this trial's results should know about its ports.
pub(super) fn caveats(trial: &Trial, ports: &[OpenPort]) -> Vec<Remark> {
    let mut caveats: Vec<Remark> = ports.iter().flat_map(|port| port.capabilities.caveats.clone()).collect();
    for stream in &trial.streams {
        let change = match is_dot1q(&stream.packet) {
            Some(false) => "turns the outer tag into 802.1Q",
            _ if stream.replay.is_some() => "changes any 802.1ad tags",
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

/// A port that makes every outer tag 802.1Q cannot hold one to the TPID that `arrives` asks for.
pub(super) fn doubt_hidden_tags(trial: &Trial, ports: &[OpenPort], results: &mut TrialResults) {
    for (id, stream) in trial.numbered() {
        let tag = stream.arrives.as_ref().and_then(|arrives| arrives.layers.get(1));
        let Some(tag) = tag.filter(|layer| layer.protocol() == Some(Protocol::Vlan)) else { continue };
        let asks_for_other = match tag.get("tpid") {
            Some(Expected::Value(tpid)) => tpid.constant() != Some(DOT1Q),
            Some(Expected::AnyOf(_)) => true,
            None if is_dot1q(&stream.packet) == Some(false) => true,
            None => continue,
        };
        for &to in stream.to.ports().iter().filter(|to| ports[to.0].capabilities.alters_arrivals) {
            let doubt = Doubt::HiddenTpid { asks_for_other };
            results.uncertain.push(Uncertainty { port: Some(to), doubt, streams: vec![id], frames: stream.count });
        }
    }
}

#[cfg(all(test, feature = "dpdk"))]
mod tests {
    use trafspec_compiler::{Input, compile};

    use super::*;

    fn mtu_of(kind: &str, attributes: &str, test: &str) -> usize {
        let text = format!(
            "port a {{ speed = 1Gbps }}\nport b {{ speed = 1Gbps }}
             {kind} s {{ from = a, to = b, packet = eth() / ipv4() / udp(), {attributes} }}
             test t {{ {test} }}"
        );
        let input = Input { name: "spec", text: &text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let compiled = compile(&input);
        largest_mtu(&compiled.program.unwrap_or_else(|| panic!("{:#?}", compiled.diagnostics)))
    }

    #[test]
    fn the_mtu_fits_frames_as_they_arrive() {
        let arriving = |tags| {
            let attributes = format!("rate = 1pps, size = 1518B, arrives = eth() / {tags} / ipv4() / udp()");
            mtu_of("stream", &attributes, "send s for 1s")
        };
        assert_eq!(arriving("vlan()"), 1500);
        assert_eq!(arriving("vlan() / vlan()"), 1504);
        assert_eq!(arriving("vlan(tpid = 0x88a8) / vlan()"), 1508);
        assert_eq!(arriving("ipv4() / udp() / vxlan() / eth()"), 1550);
    }

    #[test]
    fn the_mtu_fits_the_sizes_of_steps_and_procedures() {
        let steps = "rate = 1cps, steps = [client(size = 100B), server(size = 4018B)]";
        assert_eq!(mtu_of("flow", steps, "send s for 1s"), 4000);
        assert_eq!(mtu_of("stream", "rate = 1pps", "measure m = throughput(s, size = 9018B)"), 9000);
    }
}
