//! Ports for the streams, and the spec's text.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use trafspec_ir::program::Generator;
use trafspec_ir::units::BitRate;
use trafspec_wire::capture::CaptureInterface;
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, MIN_FRAME, MacAddr, Protocol, TCP_FLAGS, signature};

use super::Side;
use super::flow::Flow;
use super::frame::Fill;
use super::replay::Replay;
use super::stream::Stream;
use super::timing::{Link, SPEEDS, round, roundest};
use crate::common::hex;
use crate::import::spec_text::{Defaults, Names, Packet, decimal, show_size, show_time, stream_body};

const LONGEST_NAME: usize = 32;
const COMMENT_WIDTH: usize = 118;

struct Port {
    name: String,
    speed: f64,
    mac: u128,
    default_mac: bool,
}

/// What a spec sends.
pub(super) struct Traffic<'a> {
    pub streams: Vec<&'a Stream>,
    pub flows: &'a [Flow],
    pub replay: Option<Replay<'a>>,
}

pub(super) struct Spec {
    /// These are of the streams, then of the flows, and then of the replay.
    pub names: Vec<String>,
    ports: BTreeMap<Side, Port>,
    /// For each stream.
    receivers: Vec<Side>,
}

impl Spec {
    /// Each port is fast enough for `headroom` times its load.
    pub fn new(
        traffic: &Traffic,
        links: &BTreeMap<Side, Link>,
        interfaces: &[CaptureInterface],
        headroom: f64,
    ) -> Self {
        let mut streams = traffic.streams.clone();
        let receiver = |stream: &&Stream| {
            let (from, mac) = (stream.key.side, stream.mac("dst"));
            let owns = |other: &&&Stream| other.key.side != from && mac.is_some() && other.mac("src") == mac;
            let owner = streams.iter().filter(owns).min_by_key(|other| other.key.side.interface != from.interface);
            owner.map_or(Side { far: !from.far, ..from }, |owner| owner.key.side)
        };
        let mut receivers: Vec<Side> = streams.iter().map(receiver).collect();
        for flow in traffic.flows {
            streams.extend([&flow.client, &flow.server]);
            receivers.extend([flow.server.key.side, flow.client.key.side]);
        }
        let replay_sides: Vec<Side> = traffic.replay.iter().flat_map(|replay| [replay.from, replay.to]).collect();
        let mut sides: Vec<Side> = streams.iter().map(|stream| stream.key.side).chain(receivers.clone()).collect();
        sides.extend(&replay_sides);
        sides.sort_by_key(|side| (side.far, side.interface));
        sides.dedup();

        let speed = |side: Side| {
            // A replay's two sides may share its frames out otherwise than the capture's links did.
            let alike = if replay_sides.contains(&side) { &replay_sides[..] } else { &[side] };
            let captured = alike.iter().filter_map(|side| links.get(side)).map(|link| link.speed).fold(0.0, f64::max);
            let needed = captured.max(peak_load(traffic, side) * headroom);
            let known = |&(speed, common): &(f64, bool)| {
                speed >= needed && (common || links.get(&side).is_some_and(|it| it.speed == speed))
            };
            SPEEDS.into_iter().find(known).unwrap_or(SPEEDS[SPEEDS.len() - 1]).0
        };
        let (mut names, mut ports) = (Names::new(), BTreeMap::<Side, Port>::new());
        for (number, &side) in (1..).zip(&sides) {
            let given = interfaces.get(side.interface as usize).and_then(|interface| interface.name.as_deref());
            let name = match given.filter(|given| given.chars().any(|letter| letter.is_ascii_alphanumeric())) {
                Some(given) => {
                    given.chars().take(LONGEST_NAME).collect::<String>() + if side.far { " peer" } else { "" }
                }
                None if sides.len() == 2 => (if number == 1 { "a" } else { "b" }).to_owned(),
                None => format!("p{number}"),
            };
            let sent = streams.iter().filter(|stream| stream.key.side == side).map(|stream| stream.mac("src"));
            let incoming = || streams.iter().zip(&receivers).filter(|(_, to)| **to == side).map(|(stream, _)| stream);
            let default = 0x0200_0000_0000 + number;
            let free = |&mac: &u128| mac != 0 && mac >> 40 & 1 == 0 && ports.values().all(|port| port.mac != mac);
            let seen = sent.chain(incoming().map(|stream| stream.mac("dst"))).flatten().find(free);
            let mac = seen.or_else(|| (default..).find(free)).unwrap_or(default);
            let sends = replay_sides.contains(&side) || streams.iter().any(|stream| stream.key.side == side);
            let senders = incoming().map(|stream| speed(stream.key.side));
            let speed = if sends { speed(side) } else { senders.fold(0.0, f64::max) };
            let default_mac = mac == default && number < 256;
            ports.insert(side, Port { name: names.identifier(&name, "port"), speed, mac, default_mac });
        }
        names.reserve_results();
        let mut labels: Vec<String> = traffic.streams.iter().map(|stream| label(stream)).collect();
        labels.extend(traffic.flows.iter().map(|flow| label(&flow.client)));
        labels.extend(traffic.replay.iter().map(|_| "captured".to_owned()));
        let names = labels.iter().map(|label| names.identifier(label, "stream")).collect();
        Self { names, ports, receivers }
    }

    /// `comments` has a list for each of the names, or is empty.
    pub fn text(&self, traffic: &Traffic, head: &[String], comments: &[Vec<String>]) -> String {
        let mut text = comment(head) + "\n";
        let mut ports: Vec<_> = self.ports.iter().collect();
        ports.sort_by_key(|(side, _)| (side.far, side.interface));
        for (_, port) in ports {
            let mac =
                if port.default_mac { String::new() } else { format!(", mac = {}", MacAddr::from_bits(port.mac)) };
            text += &format!("port {} {{ speed = {}{mac} }}\n", port.name, BitRate((port.speed as u64).into()));
        }
        let streams = traffic.streams.iter().zip(&self.receivers).map(|(stream, &to)| self.stream(stream, to));
        let flows = traffic.flows.iter().map(|flow| self.flow(flow));
        let blocks = streams.chain(flows).chain(traffic.replay.iter().map(|replay| self.replay(replay)));
        let mut sends = String::new();
        for (at, (Block { kind, body, start, duration }, name)) in blocks.zip(&self.names).enumerate() {
            let notes = comments.get(at).map_or(String::new(), |lines| comment(lines));
            text += &format!("\n{notes}{kind} {name} {{\n{body}}}\n");
            let after = (start > 0.0).then(|| format!(" after {}", show_time(start / 1e9)));
            let length = duration.map(|duration| format!(" for {}", show_time(duration / 1e9)));
            sends += &format!("  send {name}{}\n", after.into_iter().chain(length).collect::<String>());
        }
        text + &format!(
            "\n# A capture has no criteria. Add yours, such as `expect all.lost == 0`.\ntest imported {{\n{sends}}}\n"
        )
    }

    fn stream(&self, stream: &Stream, receiver: Side) -> Block {
        let (from, to) = (&self.ports[&stream.key.side], &self.ports[&receiver]);
        let (mut packet, timing, duration) = (stream.packet(), &stream.timing, duration(stream));
        drop_group_mac(&mut packet);
        // Destinations of which only some are groups have no default MAC.
        let varies = packet.0.iter().any(|header| header.get("dst").is_some_and(|it| it.constant().is_none()));
        if let Some(field) = Protocol::Eth.field("dst").filter(|_| stream.key.made_header && varies) {
            packet.0[0].fields.push((field, Generator::Constant(to.mac)));
        }
        let size = stream.size.generator.constant().map(|size| size as usize);
        let signed = stream.key.signed.is_some();
        let least = packet.min_size().max(packet.header_len() + FCS_LEN + if signed { signature::LEN } else { 0 });
        // A stream's lengths are among its fields only where they must be written.
        let defaults = Defaults { source_mac: Some(from.mac), destination_mac: Some(to.mac), size: None };
        let attributes = [
            ("from", Some(from.name.clone())),
            ("to", Some(to.name.clone())),
            ("packet", Some(packet.show(&defaults))),
            ("size", (size != Some(least)).then(|| show_size(&stream.size.generator))),
            ("rate", Some(timing.show_rate())),
            ("count", duration.is_none().then(|| stream.count.to_string())),
            ("burst", (timing.burst > 1).then(|| timing.burst.to_string())),
            ("payload", show_payload(&stream.fill)),
            ("signature", (!signed).then(|| "false".to_owned())),
        ];
        Block { kind: "stream", body: stream_body(attributes), start: timing.start, duration }
    }

    fn flow(&self, flow: &Flow) -> Block {
        let from = &self.ports[&flow.client.key.side];
        let to = &self.ports[&flow.server.key.side];
        let show = |packet: &Packet, source: &Port, destination: &Port| {
            packet.show(&Defaults { source_mac: Some(source.mac), destination_mac: Some(destination.mac), size: None })
        };
        let reply = show(&flow.server.packet(), to, from);
        let is_reverse = reply == show(&reversed(flow.client.packet()), to, from);
        let gaps: Vec<f64> = flow.steps.windows(2).map(|pair| pair[1].offset - pair[0].offset).collect();
        let occurrences = |gap: &&f64| gaps.iter().filter(|other| other == gap).count();
        let step_delay = gaps.iter().rev().max_by_key(occurrences).copied().unwrap_or(0.0);
        let mut steps = Vec::new();
        for (step, &gap) in flow.steps.iter().zip([step_delay].iter().chain(&gaps)) {
            if gap != step_delay {
                steps.push(format!("wait({})", show_time(gap / 1e9)));
            }
            let flags = TCP_FLAGS.iter().filter(|&&(_, bit)| step.kind.flags & bit != 0);
            let mut arguments: Vec<String> = flags.map(|&(name, _)| name.to_owned()).collect();
            arguments.extend(step.kind.size.map(|size| format!("size = {size}B")));
            steps.push(format!("{}({})", if step.kind.is_clients { "client" } else { "server" }, arguments.join(", ")));
        }
        let body = stream_body([
            ("from", Some(from.name.clone())),
            ("to", Some(to.name.clone())),
            ("packet", Some(show(&flow.client.packet(), from, to))),
            ("reply", (!is_reverse).then_some(reply)),
            ("rate", Some(format!("{}cps", decimal(flow.rate())))),
            ("count", Some(flow.client.count.to_string())),
            ("payload", show_payload(&flow.fill)),
            ("step_delay", Some(show_time(step_delay / 1e9))),
            ("steps", Some(format!("[{}]", steps.join(", ")))),
        ]);
        Block { kind: "flow", body, start: flow.client.timing.start, duration: None }
    }

    fn replay(&self, replay: &Replay) -> Block {
        let skip: Vec<String> = replay.skip.iter().map(|pattern| format!("{pattern},\n")).collect();
        let body = stream_body([
            ("from", Some(self.ports[&replay.from].name.clone())),
            ("to", Some(self.ports[&replay.to].name.clone())),
            ("file", Some(format!("\"{}\"", replay.file))),
            ("split", replay.is_split.then(|| "true".to_owned())),
            ("skip", (!skip.is_empty()).then(|| format!("[\n{}]", skip.concat()))),
        ]);
        Block { kind: "replay", body, start: replay.start, duration: None }
    }
}

/// A declaration, and when it is sent. The times are in nanoseconds.
struct Block {
    kind: &'static str,
    body: String,
    start: f64,
    duration: Option<f64>,
}

fn show_payload(fill: &Fill) -> Option<String> {
    match fill {
        Fill::Zeros | Fill::Prefix(_) => None,
        Fill::Incrementing => Some("incrementing".to_owned()),
        Fill::Repeat(bytes) => Some(format!("\"{}\"", hex(bytes))),
        Fill::Other(_) => Some("random".to_owned()),
    }
}

/// Returns the reply that a TCP flow has by default, in which a tunnel keeps its UDP ports.
fn reversed(mut packet: Packet) -> Packet {
    for header in &mut packet.0 {
        let Some(protocol) = header.protocol.filter(|&protocol| protocol != Protocol::Udp) else { continue };
        for (field, _) in &mut header.fields {
            let opposite = match field.name {
                "src" => "dst",
                "dst" => "src",
                name => name,
            };
            *field = protocol.field(opposite).unwrap_or(field);
        }
    }
    packet
}

fn comment(sentences: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for sentence in sentences {
        lines.push("#".to_owned());
        for word in sentence.split(' ') {
            match lines.last_mut() {
                Some(line) if line.len() + word.len() < COMMENT_WIDTH => *line += &format!(" {word}"),
                _ => lines.push(format!("#   {word}")),
            }
        }
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// The innermost header, with the lower of its ports.
fn label(stream: &Stream) -> String {
    let packet = stream.packet();
    let Some((header, protocol)) = packet.0.iter().rev().find_map(|it| Some((it, it.protocol?))) else {
        return String::new();
    };
    let ports = ["src", "dst"].into_iter().filter_map(|name| header.constant(name)).filter(|&port| port > 0);
    match ports.min().filter(|_| matches!(protocol, Protocol::Udp | Protocol::Tcp)) {
        Some(port) => format!("{} {port}", protocol.name()),
        None => format!("{} frames", protocol.name()),
    }
}

/// A round time in which just the stream's frames fit.
fn duration(stream: &Stream) -> Option<f64> {
    let even = stream.timing.counts_frames() || stream.size.generator.constant().is_some();
    let slot = stream.timing.slot(stream.mean_size());
    let least = slot * stream.count as f64;
    let duration = roundest(least * (1.0 - 1e-14), least + slot * 0.999);
    // The rate as it is written must be the one that was reckoned with.
    let short_rate = stream.timing.show_rate().chars().filter(char::is_ascii_digit).count() < 9;
    (even && short_rate && stream.count >= 100 && duration >= least * (1.0 - 1e-14) && round(duration, 2) == duration)
        .then_some(duration)
}

/// In bits a second.
fn peak_load(traffic: &Traffic, side: Side) -> f64 {
    let span = |stream: &&Stream| {
        let (size, start) = (stream.mean_size(), stream.timing.start);
        let slot = stream.timing.slot(size);
        (start..start + slot * (stream.count as f64 - 1e-3), (size + FRAME_OVERHEAD as f64) * 8e9 / slot)
    };
    let spans: Vec<_> = traffic.streams.iter().filter(|stream| stream.key.side == side).map(span).collect();
    let load = |time| spans.iter().filter(|(span, _)| span.contains(&time)).map(|(_, load)| load).sum();
    let mut total = spans.iter().map(|(span, _)| load(span.start)).fold(0.0, f64::max);
    for flow in traffic.flows {
        let sizes = flow.steps.iter().filter(|step| step.kind.side == side).map(|step| step.kind.size);
        let bytes: usize = sizes.map(|size| size.map_or(MIN_FRAME, |size| size as usize) + FRAME_OVERHEAD).sum();
        total += bytes as f64 * 8.0 * flow.rate();
    }
    let replay = traffic.replay.as_ref().filter(|replay| replay.from == side || replay.to == side);
    total + replay.map_or(0.0, |replay| replay.load)
}

/// A multicast group's MAC goes without saying.
fn drop_group_mac(packet: &mut Packet) {
    let content = packet.0[1..].iter().find(|it| !matches!(it.protocol, Some(Protocol::Vlan | Protocol::Mpls)));
    let group = content.and_then(|header| match header.protocol? {
        Protocol::Ipv4 => MacAddr::of_group(Ipv4Addr::from_bits(header.constant("dst")? as u32).into()),
        Protocol::Ipv6 => MacAddr::of_group(Ipv6Addr::from_bits(header.constant("dst")?).into()),
        Protocol::Pause | Protocol::Pfc => Some(MacAddr::MAC_CONTROL),
        _ => None,
    });
    if group.is_some_and(|group| packet.0[0].constant("dst") == Some(group.to_bits())) {
        packet.0[0].fields.retain(|(field, _)| field.name != "dst");
    }
}
