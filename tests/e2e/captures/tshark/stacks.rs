//! Lengths, checksums and next-header values, at every depth.

use std::collections::BTreeSet;

use super::{BAD, Frame, GOOD, dissect_streams};
use crate::support::require;

/// What follows the outer `eth`. `keyed` is GRE with a key, and `qinq` an 802.1ad tag.
const STACKS: &[&str] = &[
    "ipv4 udp",
    "ipv4 tcp",
    "ipv4 icmp",
    "ipv6 udp",
    "ipv6 tcp",
    "ipv6 icmpv6",
    "arp",
    "pause",
    "pfc",
    "raw",
    "ipv4 raw",
    "ipv4 udp probe",
    "ipv6 tcp raw probe",
    "vlan ipv4 udp",
    "qinq vlan ipv6 tcp",
    "vlan arp",
    "mpls ipv4 udp",
    "vlan mpls mpls mpls ipv6 udp",
    "ipv4 udp vxlan eth ipv4 udp",
    "ipv4 udp vxlan eth ipv6 tcp",
    "ipv6 udp vxlan eth vlan ipv4 icmp",
    "ipv4 udp vxlan eth arp",
    "ipv4 udp geneve eth ipv4 tcp",
    "ipv6 udp geneve ipv6 icmpv6",
    "ipv4 gre ipv4 udp",
    "ipv6 gre mpls ipv4 tcp",
    "ipv4 keyed ipv6 udp",
    "ipv4 keyed eth ipv4 tcp",
    "ipv4 udp keyed ipv4 icmp",
    "ipv4 udp gtpu ipv4 tcp",
    "ipv6 udp gtpu ipv6 udp",
    "ipv4 mpls ipv4 udp",
    "ipv6 udp mpls mpls ipv6 tcp",
    "ipv4 ipv4 udp",
    "ipv4 ipv6 icmpv6",
    "ipv6 ipv4 tcp",
    "ipv6 ipv6 udp",
    "ipv4 udp vxlan eth ipv6 udp geneve eth ipv4 tcp",
    "vlan ipv6 udp geneve eth ipv4 udp gtpu ipv6 udp probe",
    "mpls ipv4 keyed eth ipv4 udp vxlan eth ipv6 icmpv6",
];

/// A generator for every field, in which `$` is the field's least value, and the stream's other attributes.
const VARIATIONS: &[(&str, &str)] = &[
    ("$", "payload = zeros"),
    ("$", "size = 255B, payload = random"),
    ("inc($, count = 23)", "size = 256B, payload = incrementing"),
    ("inc($, count = 9, step = 11, every = 2)", "size = inc(241B, count = 19), payload = \"de ad be\""),
    ("dec($ + 60, count = 21, step = 3)", "size = dec(1518B, count = 7, step = 201B), payload = incrementing"),
    ("cycle([$, $ + 99, $ + 16])", "size = cycle([240B, 9001B, 241B, 2049B]), payload = random"),
    ("random($, $ + 99)", "size = random(240B, 700B), payload = random"),
    ("mix([$ + 50, $], [3, 2])", "size = mix([241B, 594B, 1518B], [7, 4, 1])"),
    ("inc($, count = 29)", "order = shuffled, size = random(240B, 301B), payload = \"ff\""),
    ("inc($, count = 29)", "signature = false, size = inc(240B, count = 5), payload = random"),
];

const FRAMES: usize = 24;

/// The header as a spec writes it, with `<least>` for each value to vary; its length; and tshark's name for it.
/// Most values start just below a carry.
fn header(name: &str, carries_header: bool) -> (&'static str, u64, &'static str) {
    match name {
        "eth" => ("eth(src = <02:00:00:00:ff:f0>, dst = <02:00:ff:ff:ff:f8>)", 14, "eth"),
        "vlan" => ("vlan(id = <250>, pcp = 5)", 4, "vlan"),
        "qinq" => ("vlan(id = <1020>, tpid = 0x88a8)", 4, "ieee8021ad"),
        "mpls" => ("mpls(label = <65530>, ttl = <60>)", 4, "mpls"),
        "ipv4" => ("ipv4(src = <198.18.255.240>, dst = <198.19.0.250>, id = <250>, ttl = <60>, dscp = ef)", 20, "ip"),
        "ipv6" => {
            ("ipv6(src = <2001:2::ffff:fff0>, dst = <2001:2::ffff:ffff:ffff:fff8>, flow_label = <65530>)", 40, "ipv6")
        }
        "udp" if carries_header => ("udp(src = <62200>)", 8, "udp"),
        "udp" => ("udp(src = <61170>, dst = <61430>)", 8, "udp"),
        "tcp" => ("tcp(src = <61170>, dst = 61000, seq = <0xfffff0>, ack = <0xfff0>, flags = [ack])", 20, "tcp"),
        "icmp" => ("icmp(type = 8, id = <250>, seq = <1>)", 8, "icmp"),
        "icmpv6" => ("icmpv6(type = 128, id = <250>, seq = <1>)", 8, "icmpv6"),
        "arp" => ("arp(op = 1, sender_mac = <02:00:00:00:00:f0>, sender_ip = <198.18.0.240>)", 28, "arp"),
        "vxlan" => ("vxlan(vni = <65530>)", 8, "vxlan"),
        "geneve" => ("geneve(vni = <65530>)", 8, "geneve"),
        "gre" => ("gre()", 4, "gre"),
        "keyed" => ("gre(key = <0xfffff0>)", 8, "gre"),
        "gtpu" => ("gtpu(teid = <0xfffff0>)", 8, "gtp"),
        "pause" => ("pause(quanta = <250>)", 4, "macc"),
        "pfc" => ("pfc(quanta = [1, 0, 0, 65535, 0, 0, 0, 0])", 20, "macc"),
        "raw" => ("raw(\"de ad be ef 01\")", 5, "data"),
        "probe" => ("probe(id = <250>)", 3, "data"),
        _ => panic!("no header {name}"),
    }
}

fn headers(stack: &str) -> Vec<(&'static str, u64, &'static str)> {
    let names: Vec<_> = stack.split(' ').collect();
    let is_header = |next: &&str| !["raw", "probe"].contains(next);
    names.iter().enumerate().map(|(at, name)| header(name, names.get(at + 1).is_some_and(is_header))).collect()
}

fn stream(stack: &str, (generator, attributes): (&str, &str)) -> String {
    let packet: String = headers(stack).iter().map(|(text, ..)| format!("/ {text} ")).collect();
    let vary = |(at, part): (usize, &str)| if at % 2 == 1 { generator.replace('$', part) } else { part.to_owned() };
    format!("{}, {attributes}", packet.split(['<', '>']).enumerate().map(vary).collect::<String>())
}

/// tshark's name for a header, its length field, and the bytes that the field leaves out.
const LENGTHS: [(&str, &str, u64); 5] = [
    ("ip", "ip.len", 0),
    ("ipv6", "ipv6.plen", 40),
    ("udp", "udp.length", 0),
    ("tcp", "tcp.len", 20),
    ("gtp", "gtp.length", 8),
];

const CHECKSUMS: [(&str, &str); 5] = [
    ("ip", "ip.checksum.status"),
    ("udp", "udp.checksum.status"),
    ("tcp", "tcp.checksum.status"),
    ("icmp", "icmp.checksum.status"),
    ("icmpv6", "icmpv6.checksum.status"),
];

fn fields() -> Vec<&'static str> {
    let general = ["frame.len", "frame.protocols", "_ws.malformed", "_ws.expert.severity", "_ws.expert.message"];
    [&general[..], &LENGTHS.map(|length| length.1), &CHECKSUMS.map(|checksum| checksum.1)].concat()
}

fn assert_sound(frame: &Frame, stack: &str, spec: &str) {
    const WARNING: u64 = 0x60_0000;
    let context = || format!("\n{spec}\n{frame:?}");
    let mut remaining = frame.number("frame.len") - 14;
    let mut layers = Vec::new();
    for (_, length, name) in headers(stack) {
        layers.push((name, remaining));
        remaining -= length;
    }
    let named = |wanted: &'static str| layers.iter().filter(move |(name, _)| *name == wanted);

    // tshark lists a run of labels once, and adds steps that are no headers.
    let is_header = |name: &&str| !["ethertype", "data"].contains(name);
    let mut written: Vec<_> = layers.iter().map(|layer| layer.0).filter(is_header).collect();
    written.dedup_by(|a, b| a == b && *a == "mpls");
    let read: Vec<_> = frame.outer("frame.protocols").split(':').skip(1).filter(is_header).collect();
    assert_eq!(read, written, "{}", context());

    for (name, field, left_out) in LENGTHS {
        let expected: Vec<_> = named(name).map(|(_, remaining)| remaining - left_out).collect();
        assert_eq!(frame.numbers(field), expected, "{field}{}", context());
    }
    for (name, field) in CHECKSUMS {
        assert_eq!(frame.all(field), vec![GOOD; named(name).count()], "{field}{}", context());
    }
    assert!(frame.all("_ws.malformed").is_empty(), "{}", context());
    assert!(frame.numbers("_ws.expert.severity").iter().all(|&severity| severity <= WARNING), "{}", context());
}

#[test]
fn every_length_and_checksum_is_right_in_every_stack_under_every_generator() {
    if !require("tshark") {
        return;
    }
    let cases: Vec<_> = STACKS.iter().flat_map(|stack| VARIATIONS.iter().map(move |&how| (*stack, how))).collect();
    let streams: Vec<_> = cases.iter().map(|&(stack, how)| stream(stack, how)).collect();
    for (((stack, _), spec), frames) in cases.iter().zip(&streams).zip(dissect_streams(&streams, FRAMES, &fields())) {
        frames.iter().for_each(|frame| assert_sound(frame, stack, spec));
        let parities: BTreeSet<_> = frames.iter().map(|frame| frame.number("frame.len") % 2).collect();
        let size = spec.split_once("size = ").map_or("", |(_, size)| size);
        assert_eq!(parities.len(), if size.starts_with(char::is_alphabetic) { 2 } else { 1 }, "{spec}");
    }
}

#[test]
fn a_bad_checksum_is_wrong_in_every_frame_and_spoils_no_other() {
    if !require("tshark") {
        return;
    }
    const TUNNEL: &str = "ipv4 udp vxlan eth ipv4 tcp";
    // The stack, the header to spoil, and then the statuses in the order of `CHECKSUMS`.
    let cases: [(&str, &str, [&[&str]; 5]); 7] = [
        ("ipv4 udp", "ipv4(", [&[BAD], &[GOOD], &[], &[], &[]]),
        ("ipv6 udp", "udp(", [&[], &[BAD], &[], &[], &[]]),
        ("ipv4 icmp", "icmp(", [&[GOOD], &[], &[], &[BAD], &[]]),
        ("ipv6 icmpv6", "icmpv6(", [&[], &[], &[], &[], &[BAD]]),
        (TUNNEL, "ipv4(", [&[BAD, BAD], &[GOOD], &[GOOD], &[], &[]]),
        (TUNNEL, "udp(", [&[GOOD, GOOD], &[BAD], &[GOOD], &[], &[]]),
        (TUNNEL, "tcp(", [&[GOOD, GOOD], &[GOOD], &[BAD], &[], &[]]),
    ];
    let cases: Vec<_> = cases.iter().flat_map(|case| VARIATIONS.iter().map(move |&how| (case, how))).collect();
    let spoil = |text: String, header: &str| text.replace(header, &format!("{header}checksum = bad, "));
    let streams: Vec<_> = cases.iter().map(|&(case, how)| spoil(stream(case.0, how), case.1)).collect();
    for ((((.., statuses), _), spec), frames) in
        cases.iter().zip(&streams).zip(dissect_streams(&streams, FRAMES, &fields()))
    {
        for frame in frames {
            assert_eq!(CHECKSUMS.map(|(_, field)| frame.all(field)), *statuses, "{spec}");
        }
    }
}

/// Ones' complement has two zeros, and UDP takes one of them to mean "no checksum".
#[test]
fn checksums_hold_at_every_value_that_they_can_take() {
    if !require("tshark") {
        return;
    }
    let every = "id = inc(0, count = 65536)";
    let streams = [
        format!(
            "/ ipv4({every}) / udp(src = 62200) / vxlan(vni = inc(0, count = 65536)) / eth() \
             / ipv4({every}, checksum = bad) / udp(src = 61000, dst = 61000, checksum = bad) / probe({every})"
        ),
        format!("/ ipv4() / tcp(src = 61000, dst = 61000, flags = [ack]) / probe({every})"),
    ];
    let fields = ["ip.checksum.status", "udp.checksum.status", "tcp.checksum.status", "udp.checksum", "tcp.checksum"];
    let streams = dissect_streams(&streams, 65536, &fields);
    let (tunnelled, tcp) = (&streams[0], &streams[1]);
    for frame in tunnelled {
        assert_eq!([frame.all("ip.checksum.status"), frame.all("udp.checksum.status")], [[GOOD, BAD]; 2], "{frame:?}");
    }
    assert!(tcp.iter().all(|frame| frame.outer("tcp.checksum.status") == GOOD));
    for (frames, field, depth) in
        [(tunnelled, "udp.checksum", 0), (tunnelled, "udp.checksum", 1), (tcp, "tcp.checksum", 0)]
    {
        let seen: BTreeSet<_> = frames.iter().map(|frame| frame.numbers(field)[depth]).collect();
        assert_eq!(seen.len(), 65535, "{field}");
    }
}
