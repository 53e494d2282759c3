//! The outer headers as IxExplorer's own objects. From the first that it cannot build, the rest are protocol pad.

use std::net::{Ipv4Addr, Ipv6Addr};

use trafspec_ir::program::{Generator, Layer};
use trafspec_wire::{Protocol, bits};

use super::object::{Object, hex};
use crate::export::tester::{Blueprint, Variation};

const PRECEDENCES: [&str; 8] =
    ["routine", "priority", "immediate", "flash", "flashOverride", "criticEcp", "internetControl", "networkControl"];
/// After IPv4, IxExplorer adds a header of its own for these protocols.
const BUILT_PROTOCOLS: [u128; 9] = [1, 2, 4, 6, 17, 41, 47, 58, 89];

pub(super) struct Headers {
    pub stream: Object,
    /// In ScriptGen's order.
    pub objects: Vec<Object>,
    /// How many layers are objects.
    pub native: usize,
    /// The offsets of tag types that have no name here, which a UDF must write.
    pub odd_tag_types: Vec<usize>,
    tags: usize,
}

/// A layer, with its bytes in the first frame.
#[derive(Clone, Copy)]
struct Placed<'a> {
    layer: &'a Layer,
    start: usize,
    frame: &'a [u8],
}

impl Placed<'_> {
    fn is(self, protocol: Protocol) -> bool {
        self.layer.protocol() == Some(protocol)
    }

    fn read(self, field: &str) -> u128 {
        self.layer.place(field).map_or(0, |place| bits::read(self.frame, place.within(self.start), place.width))
    }

    fn sets(self, field: &str) -> bool {
        self.layer.get(field).is_some_and(|value| *value != Generator::BadChecksum)
    }

    /// The card's own objects are used only for headers without options.
    fn has_options(self) -> bool {
        self.layer.protocol().is_some_and(|protocol| self.layer.size() > protocol.blank().len())
    }

    fn by_checksum<'a>(self, right: &'a str, bad: &'a str) -> &'a str {
        if self.layer.get("checksum") == Some(&Generator::BadChecksum) { bad } else { right }
    }
}

impl Headers {
    pub fn new(blueprint: &Blueprint<'_>) -> Self {
        let (packet, frame) = (&blueprint.stream.packet, &blueprint.frame(0)[..]);
        let layers: Vec<_> = packet.placed().map(|(start, layer)| Placed { layer, start, frame }).collect();
        let run = |from: usize, protocol| layers.iter().skip(from).take_while(|it| it.is(protocol)).count();
        let ethernet = layers.first().is_some_and(|it| it.is(Protocol::Eth));
        let tags = if ethernet { &layers[1..=run(1, Protocol::Vlan)] } else { &[] };
        let type_end = 14 + 4 * tags.len();
        let ether_type = bits::read(frame, (type_end - 2) * 8, 16);
        let labelled = ethernet && ether_type == 0x8847;
        let labels = if labelled { &layers[1 + tags.len()..][..run(1 + tags.len(), Protocol::Mpls)] } else { &[] };
        let link = usize::from(ethernet) + tags.len() + labels.len();
        let next_protocol = |ip: &&Placed<'_>| {
            ethernet && (!labels.is_empty() || ether_type == if ip.is(Protocol::Ipv4) { 0x0800 } else { 0x86dd })
        };
        let network = layers.get(link).filter(next_protocol).and_then(|&ip| network(ip, layers.get(link + 1).copied()));
        let (name, mut objects) = network.unwrap_or(("mac", Vec::new()));
        let native = link + objects.len();

        let mut stream = Object::new("stream").with("da", hex(&frame[..6])).with("sa", hex(&frame[6..12]));
        stream.put("frameType", hex(&frame[type_end - 2..type_end]));
        let pad_start = layers.get(native).map_or(packet.header_len(), |it| it.start).max(14);
        let pad = frame.get(pad_start..packet.header_len()).unwrap_or_default();
        let protocol = Object::new("protocol")
            .with("name", name)
            .with("ethernetType", "ethernetII")
            .with("enable802dot1qTag", ["vlanNone", "vlanSingle", "vlanStacked"][tags.len().min(2)])
            .with("enableMPLS", !labels.is_empty())
            .with("enableProtocolPad", !pad.is_empty());
        objects.insert(0, protocol);
        objects.extend(vlans(tags).into_iter().chain(mpls(labels)));
        if !pad.is_empty() {
            objects.push(Object::new("protocolPad").with("dataBytes", hex(pad)).set_on_port());
        }
        let odd_tag_types = tags.iter().filter(|tag| tag_type(**tag).is_none()).map(|tag| tag.start - 2).collect();
        Self { stream, objects, native, odd_tag_types, tags: tags.len() }
    }

    /// Gives a field to its header's own counter, if there is one that can do it.
    pub fn count(&mut self, blueprint: &Blueprint<'_>, field: &Variation<'_>) -> bool {
        let Generator::Counter { step, count, every: 1, down, .. } = field.generator else { return false };
        if field.layer >= self.native || blueprint.is_shuffled(field) || count.max(step as u64) > i32::MAX as u64 {
            return false;
        }
        let way = |up: &'static str, back: &'static str| if down { back } else { up };
        match (blueprint.stream.packet.layers[field.layer].protocol(), field.name) {
            (Some(Protocol::Eth), "src" | "dst") => {
                let side = if field.name == "src" { "sa" } else { "da" };
                self.stream.put(&format!("{side}RepeatCounter"), way("increment", "decrement"));
                self.stream.put(&format!("num{}", side.to_uppercase()), count);
                self.stream.put(&format!("{side}Step"), step);
            }
            (Some(Protocol::Vlan), "id") if self.tags == 1 => {
                let Some(vlan) = self.objects.iter_mut().find(|it| it.is("vlan")) else { return false };
                vlan.put("mode", way("vIncrement", "vDecrement"));
                vlan.put("repeat", count);
                vlan.put("step", step);
            }
            (Some(Protocol::Ipv4), "src" | "dst") if step == 1 && field.changing().len() <= 24 => {
                let Some(ip) = self.objects.iter_mut().find(|it| it.is("ip")) else { return false };
                let side = if field.name == "src" { "source" } else { "dest" };
                ip.put(&format!("{side}IpMask"), "255.0.0.0");
                ip.put(&format!("{side}Class"), "classA");
                ip.put(&format!("{side}IpAddrMode"), way("ipIncrHost", "ipDecrHost"));
                ip.put(&format!("{side}IpAddrRepeatCount"), count);
            }
            _ => return false,
        }
        true
    }
}

/// The protocol's name, and an object each for IP and what it carries.
fn network(ip: Placed<'_>, next: Option<Placed<'_>>) -> Option<(&'static str, Vec<Object>)> {
    let version4 = ip.is(Protocol::Ipv4);
    if !version4 && !ip.is(Protocol::Ipv6) || ip.sets("length") || ip.sets("checksum") || ip.has_options() {
        return None;
    }
    if !version4 && ip.start + ip.layer.size() + ip.read("length") as usize != ip.frame.len() {
        return None;
    }
    let number = ip.read(if version4 { "proto" } else { "next_header" });
    let (carried, transport) = next.and_then(|next| transport(number, next)).unzip();
    let (name, object) = match carried {
        Some(carried) if version4 => ("ipV4", ipv4(ip, carried)),
        Some(carried) => ("ipV6", ipv6(ip, carried)),
        None if version4 && !BUILT_PROTOCOLS.contains(&number) => ("ipV4", ipv4(ip, &number.to_string())),
        None => return None,
    };
    Some((name, [object].into_iter().chain(transport).map(Object::set_on_port).collect()))
}

fn ipv4(ip: Placed<'_>, carried: &str) -> Object {
    let service = ip.frame[ip.start + 1];
    let mut object = Object::new("ip").with("qosMode", "ipV4ConfigTos");
    object.put("precedence", PRECEDENCES[usize::from(service >> 5)]);
    for (option, bit) in [("delay", 4), ("throughput", 3), ("reliability", 2), ("cost", 1), ("reserved", 0)] {
        object.put(option, service >> bit & 1);
    }
    // Ethernet pads an empty TCP segment, and the padding is no part of the datagram.
    if ip.start + ip.read("length") as usize != ip.frame.len() {
        object.put("lengthOverride", true);
        object.put("totalLength", ip.read("length"));
    }
    object
        .with("identifier", ip.read("id"))
        .with("fragment", if ip.read("df") == 1 { "dont" } else { "may" })
        .with("lastFragment", if ip.read("mf") == 1 { "more" } else { "last" })
        .with("fragmentOffset", ip.read("offset"))
        .with("ttl", ip.read("ttl"))
        .with("ipProtocol", carried)
        .with("useValidChecksum", ip.by_checksum("ipV4ValidChecksum", "ipV4InvalidChecksum"))
        .with("sourceIpAddr", Ipv4Addr::from_bits(ip.read("src") as u32))
        .with("destIpAddr", Ipv4Addr::from_bits(ip.read("dst") as u32))
}

fn ipv6(ip: Placed<'_>, carried: &str) -> Object {
    let address = |field| Ipv6Addr::from_bits(ip.read(field)).segments().map(|part| format!("{part:X}")).join(":");
    Object::new("ipV6")
        .with("trafficClass", ip.read("dscp") << 2 | ip.read("ecn"))
        .with("flowLabel", ip.read("flow_label"))
        .with("hopLimit", ip.read("hop_limit"))
        .with("sourceAddr", address("src"))
        .with("destAddr", address("dst"))
        .then("clearAllExtensionHeaders")
        .then(format!("addExtensionHeader {carried}"))
}

fn transport(number: u128, header: Placed<'_>) -> Option<(&'static str, Object)> {
    let ports =
        |command| Object::new(command).with("sourcePort", header.read("src")).with("destPort", header.read("dst"));
    if number == 17 && header.is(Protocol::Udp) && !header.sets("length") {
        let mut udp = ports("udp").with("checksumMode", header.by_checksum("validChecksum", "invalidChecksum"));
        if header.sets("checksum") {
            udp.put("enableChecksumOverride", true);
            udp.put("checksum", hex(&header.frame[header.start + 6..][..2]));
        }
        return Some(("ipV4ProtocolUdp", udp));
    }
    let flags = header.read("flags");
    (number == 6 && header.is(Protocol::Tcp) && !header.sets("checksum") && flags < 64 && !header.has_options()).then(
        || {
            let mut tcp = ports("tcp")
                .with("sequenceNumber", header.read("seq"))
                .with("acknowledgementNumber", header.read("ack"))
                .with("window", header.read("window"));
            let names = [
                "finished",
                "synchronize",
                "resetConnection",
                "pushFunctionValid",
                "acknowledgeValid",
                "urgentPointerValid",
            ];
            names.iter().enumerate().for_each(|(bit, name)| tcp.put(name, flags >> bit & 1 == 1));
            ("ipV4ProtocolTcp", tcp.with("useValidChecksum", header.by_checksum("true", "false")))
        },
    )
}

fn tag_type(tag: Placed<'_>) -> Option<u128> {
    Some(tag.read("tpid")).filter(|tpid| [0x8100, 0x9100, 0x9200].contains(tpid))
}

fn vlans(tags: &[Placed<'_>]) -> Vec<Object> {
    let vlan = |tag: Placed<'_>| {
        Object::new("vlan")
            .with("vlanID", tag.read("id"))
            .with("userPriority", tag.read("pcp"))
            .with("cfi", if tag.read("dei") == 1 { "setCFI" } else { "resetCFI" })
            .with("protocolTagId", format!("vlanProtocolTag{:x}", tag_type(tag).unwrap_or(0x8100)))
    };
    if tags.len() < 2 {
        return tags.iter().map(|&tag| vlan(tag).set_on_port()).collect();
    }
    let mut objects = vec![Object::new("stackedVlan")];
    for (position, &tag) in (1..).zip(tags) {
        let call = if position <= 2 { format!("setVlan {position}") } else { "addVlan".to_owned() };
        objects.extend([vlan(tag), Object::resumed("stackedVlan").then(call)]);
    }
    objects.push(Object::resumed("stackedVlan").set_on_port());
    objects
}

fn mpls(labels: &[Placed<'_>]) -> Vec<Object> {
    if labels.is_empty() {
        return Vec::new();
    }
    let stack = Object::new("mpls").with("forceBottomOfStack", false).with("enableAutomaticallySetLabel", false);
    let labels = (1..).zip(labels).map(|(position, label)| {
        Object::new("mplsLabel")
            .with("label", label.read("label"))
            .with("experimentalUse", label.read("tc"))
            .with("bottomOfStack", label.read("bos") == 1)
            .with("timeToLive", label.read("ttl"))
            .then(format!("set {position}"))
    });
    [stack].into_iter().chain(labels).chain([Object::resumed("mpls").set_on_port()]).collect()
}
