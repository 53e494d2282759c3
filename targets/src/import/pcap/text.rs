//! Ports for the streams, and the spec's text.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use trafspec_ir::program::Generator;
use trafspec_ir::units::BitRate;
use trafspec_wire::capture::CaptureInterface;
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, MacAddr, Protocol, signature};

use super::Side;
use super::frame::Fill;
use super::stream::Stream;
use super::timing::{Link, SPEEDS, round, roundest};
use crate::common::hex;
use crate::import::spec_text::{Defaults, Names, Packet, show_size, show_time, stream_body};

const LONGEST_NAME: usize = 32;
const COMMENT_WIDTH: usize = 118;

struct Port {
    name: String,
    speed: f64,
    mac: u128,
    default_mac: bool,
}

pub(super) struct Spec<'a> {
    streams: &'a [Stream],
    pub names: Vec<String>,
    ports: BTreeMap<Side, Port>,
    /// For each stream.
    receivers: Vec<Side>,
}

impl<'a> Spec<'a> {
    /// Each port is fast enough for `headroom` times its load.
    pub fn new(
        streams: &'a [Stream],
        links: &BTreeMap<Side, Link>,
        interfaces: &[CaptureInterface],
        headroom: f64,
    ) -> Self {
        let receiver = |stream: &Stream| {
            let (from, mac) = (stream.key.side, stream.mac("dst"));
            let owns = |other: &&Stream| other.key.side != from && mac.is_some() && other.mac("src") == mac;
            let owner = streams.iter().filter(owns).min_by_key(|other| other.key.side.interface != from.interface);
            owner.map_or(Side { far: !from.far, ..from }, |owner| owner.key.side)
        };
        let receivers: Vec<Side> = streams.iter().map(receiver).collect();
        let mut sides: Vec<Side> = streams.iter().map(|stream| stream.key.side).chain(receivers.clone()).collect();
        sides.sort_by_key(|side| (side.far, side.interface));
        sides.dedup();

        let speed = |side: Side| {
            let needed = links.get(&side).map_or(0.0, |link| link.speed).max(peak_load(streams, side) * headroom);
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
            let senders = incoming().map(|stream| speed(stream.key.side));
            let speed =
                if streams.iter().any(|it| it.key.side == side) { speed(side) } else { senders.fold(0.0, f64::max) };
            let default_mac = mac == default && number < 256;
            ports.insert(side, Port { name: names.identifier(&name, "port"), speed, mac, default_mac });
        }
        names.reserve_results();
        let names = streams.iter().map(|stream| names.identifier(&label(stream), "stream")).collect();
        Self { streams, names, ports, receivers }
    }

    /// `comments` has a list for each stream, or is empty.
    pub fn text(&self, head: &[String], comments: &[Vec<String>]) -> String {
        let mut text = comment(head) + "\n";
        let mut ports: Vec<_> = self.ports.iter().collect();
        ports.sort_by_key(|(side, _)| (side.far, side.interface));
        for (_, port) in ports {
            let mac =
                if port.default_mac { String::new() } else { format!(", mac = {}", MacAddr::from_bits(port.mac)) };
            text += &format!("port {} {{ speed = {}{mac} }}\n", port.name, BitRate((port.speed as u64).into()));
        }
        let mut sends = String::new();
        for (at, (stream, name)) in self.streams.iter().zip(&self.names).enumerate() {
            let (from, to) = (&self.ports[&stream.key.side], &self.ports[&self.receivers[at]]);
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
            let payload = match &stream.fill {
                Fill::Zeros | Fill::Prefix(_) => None,
                Fill::Incrementing => Some("incrementing".to_owned()),
                Fill::Repeat(bytes) => Some(format!("\"{}\"", hex(bytes))),
                Fill::Other(_) => Some("random".to_owned()),
            };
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
                ("payload", payload),
                ("signature", (!signed).then(|| "false".to_owned())),
            ];
            let notes = comments.get(at).map_or(String::new(), |lines| comment(lines));
            text += &format!("\n{notes}stream {name} {{\n{}}}\n", stream_body(attributes));
            let after = (timing.start > 0.0).then(|| format!(" after {}", show_time(timing.start / 1e9)));
            let length = duration.map(|duration| format!(" for {}", show_time(duration / 1e9)));
            sends += &format!("  send {name}{}\n", after.into_iter().chain(length).collect::<String>());
        }
        text + &format!(
            "\n# A capture has no criteria. Add yours, such as `expect all.lost == 0`.\ntest imported {{\n{sends}}}\n"
        )
    }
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
fn peak_load(streams: &[Stream], side: Side) -> f64 {
    let span = |stream: &Stream| {
        let (size, start) = (stream.mean_size(), stream.timing.start);
        let slot = stream.timing.slot(size);
        (start..start + slot * (stream.count as f64 - 1e-3), (size + FRAME_OVERHEAD as f64) * 8e9 / slot)
    };
    let spans: Vec<_> = streams.iter().filter(|stream| stream.key.side == side).map(span).collect();
    let load = |time| spans.iter().filter(|(span, _)| span.contains(&time)).map(|(_, load)| load).sum();
    spans.iter().map(|(span, _)| load(span.start)).fold(0.0, f64::max)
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
