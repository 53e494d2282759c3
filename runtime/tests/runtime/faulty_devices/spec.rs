//! Draws a spec of up to three streams, replays or flows, with every kind of criterion.

use std::fmt::Write;
use std::path::Path;

use trafspec_ir::program::PortId;

use super::{Random, pcap};
use crate::mangle::{INSIDE_VXLAN, mend_checksums};
use crate::support::{Frame, wrap};

pub const A: PortId = PortId(0);
pub const B: PortId = PortId(1);
pub const C: PortId = PortId(2);
/// Nothing should arrive on this port.
pub const D: PortId = PortId(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Signed,
    Unsigned,
    Replay,
    UdpFlow,
    TcpFlow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stack {
    Udp,
    Tcp,
    Ipv6,
    Tagged,
    Tunnel,
    /// The stream sends ICMP errors itself.
    IcmpError,
    NotIp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum To {
    None,
    One,
    Both,
    Any,
}

impl To {
    pub fn ports(self) -> &'static [PortId] {
        match self {
            Self::None => &[],
            Self::One => &[B],
            Self::Both | Self::Any => &[B, C],
        }
    }
}

/// A stream, a replay or a flow.
#[derive(Debug)]
pub struct Traffic {
    pub kind: Kind,
    pub stack: Stack,
    pub to: To,
    /// Some of its frames have the same bytes.
    pub has_identical_frames: bool,
    /// Its `arrives` asks for the TTL that was sent.
    pub checks_ttl: bool,
    /// Its odd frames are in class `ef`.
    pub has_classes: bool,
    pub reassembles: bool,
    /// For each of its steps, this says whether the server sends it. A stream has one step.
    pub steps: Vec<bool>,
}

impl Traffic {
    pub fn is_flow(&self) -> bool {
        matches!(self.kind, Kind::UdpFlow | Kind::TcpFlow)
    }

    pub fn is_known_by_content(&self) -> bool {
        matches!(self.kind, Kind::Unsigned | Kind::Replay)
    }

    /// Returns where its outermost and its innermost IP headers start.
    pub fn ip_starts(&self) -> Option<(usize, usize)> {
        match self.stack {
            Stack::NotIp => None,
            Stack::Tagged => Some((18, 18)),
            Stack::Tunnel => Some((14, INSIDE_VXLAN + 14)),
            _ => Some((14, 14)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Traffic(usize),
    Port(PortId),
    ClassEf,
}

/// Each is a result, and a value that a sound device gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CriterionKind {
    NoneLost,
    AllReceived,
    NoneReceived,
    NoDuplicates,
    NoneReordered,
    NoneMisdirected,
    NoneCorrupted,
    NoneFragmented,
    NoneAltered,
    NoneLate,
    AllCompleted,
}

pub struct Spec {
    pub text: String,
    pub traffic: Vec<Traffic>,
    /// These are the criteria, in order.
    pub criteria: Vec<(Subject, CriterionKind)>,
    /// A sound device takes this many nanoseconds. It may be more than the time between two frames.
    pub latency: u64,
    /// All the traffic runs between the same two addresses, and only its ports differ.
    pub shares_addresses: bool,
    /// For each stream of the trial, these are its traffic and its step.
    streams: Vec<(usize, usize)>,
}

impl Spec {
    pub fn draw(random: &mut Random, folder: &Path) -> Self {
        let mut spec = Self {
            text: ["a", "b", "c", "d"].map(|port| format!("port {port} {{ speed = 1Gbps }}\n")).concat(),
            traffic: Vec::new(),
            criteria: Vec::new(),
            latency: random.pick(&[5_000, 5_000, 2_300_000]),
            shares_addresses: random.one_in(4),
            streams: Vec::new(),
        };
        for number in 0..1 + random.below(3) {
            spec.add_traffic(random, number, folder);
        }
        spec.add_test();
        spec
    }

    /// Returns the number of a frame's traffic, and of its step.
    pub fn origin(&self, frame: &Frame) -> (usize, usize) {
        self.streams[frame.departure.stream.index()]
    }

    pub fn sender_of(&self, frame: &Frame) -> PortId {
        let (number, step) = self.origin(frame);
        if self.traffic[number].steps[step] { B } else { A }
    }

    pub fn destinations(&self, number: usize, step: usize) -> &'static [PortId] {
        let traffic = &self.traffic[number];
        if traffic.steps[step] { &[A] } else { traffic.to.ports() }
    }

    fn add_traffic(&mut self, random: &mut Random, number: usize, folder: &Path) {
        use Stack::{IcmpError, Ipv6, NotIp, Tagged, Tcp, Tunnel, Udp};
        let kind =
            random.pick(&[Kind::Signed, Kind::Signed, Kind::Unsigned, Kind::Replay, Kind::UdpFlow, Kind::TcpFlow]);
        let stack = match kind {
            Kind::Signed | Kind::Unsigned => random.pick(&[Udp, Udp, Tcp, Ipv6, Tagged, Tunnel, IcmpError, NotIp]),
            Kind::Replay => random.pick(&[Udp, Tunnel]),
            Kind::UdpFlow => random.pick(&[Udp, Ipv6]),
            Kind::TcpFlow => Tcp,
        };
        let is_flow = matches!(kind, Kind::UdpFlow | Kind::TcpFlow);
        let to =
            if is_flow { To::One } else { random.pick(&[To::None, To::None, To::One, To::One, To::Both, To::Any]) };
        let may_be_identical = matches!(kind, Kind::Unsigned | Kind::Replay | Kind::TcpFlow);
        let mut traffic = Traffic {
            kind,
            stack,
            to,
            has_identical_frames: may_be_identical && (random.one_in(3) || stack == NotIp),
            checks_ttl: stack == Udp && !is_flow && kind != Kind::Replay && to != To::None && random.one_in(2),
            has_classes: kind == Kind::Signed && stack == Udp && to == To::One && random.one_in(2),
            reassembles: false,
            steps: vec![false],
        };
        let count = 4 + random.below(9);
        traffic.reassembles = kind == Kind::Signed && count.is_multiple_of(2);
        let host = if self.shares_addresses { 1 } else { number + 1 };
        let to = ["none", "b", "[b, c]", "any([b, c])"][to as usize];
        let (keyword, attributes) = match kind {
            Kind::Replay => {
                let path = folder.join(format!("{number}.pcap"));
                std::fs::write(&path, replayed(stack, host, number, count)).unwrap();
                ("replay", format!("file = {path:?}, loops = {}", 1 + u8::from(traffic.has_identical_frames)))
            }
            Kind::UdpFlow | Kind::TcpFlow => {
                let (steps, sides) = match (kind, traffic.has_identical_frames) {
                    (Kind::UdpFlow, _) => ("[client(size = 120B), server(size = 200B)]", vec![false, true]),
                    (_, true) => ("[client(syn), client(), client(), client()]", vec![false; 4]),
                    _ => ("[handshake, client(size = 120B), server()]", vec![false, true, false, false, true]),
                };
                traffic.steps = sides;
                let packet = packet(&traffic, host, number);
                ("flow", format!("packet = {packet}, rate = 100cps, count = {}, steps = {steps}", count / 2))
            }
            Kind::Signed | Kind::Unsigned => {
                let sizes = if traffic.has_identical_frames { 2 } else { 3 };
                let size = random.pick(&["150B", "333B", "cycle([150B, 700B, 201B])"][..sizes]);
                let payload = random.pick(&["zeros", "incrementing", "random"][..sizes]);
                let packet = packet(&traffic, host, number);
                let signed = kind == Kind::Signed;
                let arrives = if traffic.checks_ttl { ", arrives = eth() / ipv4(ttl = 64) / udp()" } else { "" };
                let frames = format!("size = {size}, payload = {payload}, signature = {signed}");
                let frames = format!("{frames}, reassemble = {}", traffic.reassembles);
                ("stream", format!("packet = {packet}, {frames}, rate = 1000pps, count = {count}{arrives}"))
            }
        };
        writeln!(self.text, "{keyword} t{number} {{ from = a, to = {to}, {attributes} }}").unwrap();
        self.streams.extend((0..traffic.steps.len()).map(|step| (number, step)));
        self.traffic.push(traffic);
    }

    fn add_test(&mut self) {
        use CriterionKind::*;
        for (number, traffic) in self.traffic.iter().enumerate() {
            let mut questions = vec![NoneMisdirected];
            if traffic.to == To::None {
                questions.push(NoneReceived);
            } else {
                questions.extend([NoneLost, AllReceived, NoDuplicates, NoneCorrupted, NoneFragmented]);
                // Nothing can show in which order identical frames arrived.
                if !traffic.has_identical_frames {
                    questions.push(NoneLate);
                    questions.extend((traffic.to != To::Any).then_some(NoneReordered));
                }
                questions.extend(traffic.checks_ttl.then_some(NoneAltered));
                questions.extend(traffic.is_flow().then_some(AllCompleted));
            }
            self.criteria.extend(questions.into_iter().map(|question| (Subject::Traffic(number), question)));
        }
        if self.traffic.iter().any(|traffic| traffic.has_classes) {
            self.criteria.extend([NoneLost, NoneCorrupted, NoneMisdirected].map(|asked| (Subject::ClassEf, asked)));
        }
        if self.traffic.iter().any(|traffic| traffic.to == To::None) {
            self.criteria.push((Subject::Port(D), NoneReceived));
        }

        let names: Vec<String> = (0..self.traffic.len()).map(|number| format!("t{number}")).collect();
        writeln!(self.text, "test t {{\nsend {}", names.join(", ")).unwrap();
        for &(subject, question) in &self.criteria {
            let name = match subject {
                Subject::Traffic(number) => &names[number],
                Subject::Port(_) => "d",
                Subject::ClassEf => "class(ef)",
            };
            let condition = match question {
                NoneLost => "lost == 0".to_owned(),
                AllReceived => format!("received == {name}.sent"),
                NoneReceived => "received == 0".to_owned(),
                NoDuplicates => "duplicates == 0".to_owned(),
                NoneReordered => "reordered == 0".to_owned(),
                NoneMisdirected => "misdirected == 0".to_owned(),
                NoneCorrupted => "corrupted == 0".to_owned(),
                NoneFragmented => "fragmented == 0".to_owned(),
                NoneAltered => "altered == 0".to_owned(),
                NoneLate => format!("latency.max <= {}ns", self.latency + super::model::SLACK),
                AllCompleted => format!("completed == {name}.started"),
            };
            writeln!(self.text, "expect {name}.{condition}").unwrap();
        }
        self.text.push('}');
    }
}

fn packet(traffic: &Traffic, host: usize, number: usize) -> String {
    let varies = traffic.is_flow() || !traffic.has_identical_frames;
    let source_port = if varies { "inc(2000, count = 50)" } else { "2000" };
    let ports = format!("src = {source_port}, dst = {}", 100 + number);
    let dscp = if traffic.has_classes { ", dscp = cycle([be, ef])" } else { "" };
    let ipv4 = format!("ipv4(src = 198.18.0.{host}, dst = 198.19.0.{host}{dscp})");
    match traffic.stack {
        Stack::Udp => format!("eth() / {ipv4} / udp({ports})"),
        Stack::Tcp => format!("eth() / {ipv4} / tcp({ports})"),
        Stack::Ipv6 => format!("eth() / ipv6(src = 2001:2::{host}, dst = 2001:2:0:1::{host}) / udp({ports})"),
        Stack::Tagged => format!("eth() / vlan(id = 7) / {ipv4} / udp({ports})"),
        Stack::Tunnel => {
            format!("eth() / ipv4(src = 10.0.0.1, dst = 10.0.0.2) / udp() / vxlan() / eth() / {ipv4} / udp({ports})")
        }
        Stack::IcmpError => {
            let id = if varies { "inc(0, count = 50)" } else { "0" };
            format!(
                "eth() / ipv4(src = 198.18.0.{host}, dst = 198.19.0.{host}, id = {id}) / icmp(type = {})",
                3 + number
            )
        }
        Stack::NotIp => format!("eth(type = {})", 0x9000 + number),
    }
}

/// Returns a capture of UDP frames that are 1ms apart.
fn replayed(stack: Stack, host: usize, number: usize, count: usize) -> Vec<u8> {
    let frame = |index: usize| {
        let mut bytes = wrap(&[index as u8 + 1; 90], 100 + number as u16, &[]);
        bytes[26..34].copy_from_slice(&[198, 18, 0, host as u8, 198, 19, 0, host as u8]);
        bytes[19] = index as u8;
        mend_checksums(&mut bytes, 14);
        if stack == Stack::Tunnel {
            bytes = wrap(&bytes, 4789, &crate::mangle::VXLAN);
            mend_checksums(&mut bytes, 14);
        }
        bytes
    };
    let frames: Vec<Vec<u8>> = (0..count).map(frame).collect();
    pcap((0..).step_by(1_000_000).zip(frames.iter().map(Vec::as_slice)))
}
