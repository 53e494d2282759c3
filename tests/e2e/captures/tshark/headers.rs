//! Options, extension headers and tunnels, with counters in their fields and varying sizes.

use std::fs::File;

use super::{GOOD, PORTS, dissect_with};
use crate::support::{Scratch, finish, require};
use crate::targets::checker;

const FRAMES: u64 = 12;
const SHIM: &str = "header shim { kind = bits(8), total = bits(16, computed = length), id = bits(8)
    sum = bits(16, computed = checksum) }";

/// In `packet`, `<x>` counts up from x. `IP4`, `IP6` and `UDP` stand for plain headers; in `scapy`, the last is `UDP_`.
struct Case {
    packet: &'static str,
    scapy: &'static str,
    /// The headers that tshark finds behind Ethernet.
    protocols: &'static str,
    /// Each is a field of tshark's, its value in the first frame, and what each later frame adds.
    fields: &'static [(&'static str, u64, u64)],
    /// Each is a length of tshark's, and how many of the frame's bytes it leaves out.
    lengths: &'static [(&'static str, u64)],
}

const CASES: &[Case] = &[
    Case {
        packet: "ipv4(src = 198.18.0.1, dst = 198.19.0.1, options = [router_alert(<250>), nop]) / UDP",
        scapy: "Ether(**macs) / IP(src='198.18.0.1', dst='198.19.0.1', id=0, \
                options=[IPOption_Router_Alert(alert=250 + n), IPOption_NOP()]) / UDP_",
        protocols: "ip:udp",
        fields: &[("ip.hdr_len", 28, 0), ("ip.opt.ra", 250, 1)],
        lengths: &[("ip.len", 14), ("udp.length", 42)],
    },
    Case {
        packet: "IP4 / tcp(src = 61000, dst = 61001, flags = [syn], \
                 options = [mss(<1275>), sack_ok, timestamps(<65530>, 0), window_scale(<1>)])",
        scapy: "Ether(**macs) / IP4 / TCP(sport=61000, dport=61001, window=65535, \
                options=[('MSS', 1275 + n), ('SAckOK', b''), ('Timestamp', (65530 + n, 0)), ('WScale', 1 + n)])",
        protocols: "ip:tcp",
        fields: &[
            ("tcp.hdr_len", 40, 0),
            ("tcp.options.mss_val", 1275, 1),
            ("tcp.options.timestamp.tsval", 65530, 1),
            ("tcp.options.wscale.shift", 1, 1),
        ],
        lengths: &[("tcp.len", 74)],
    },
    Case {
        packet: "IP6 / tcp(src = 61000, dst = 61001, flags = [ack], options = [nop, timestamps(7, <255>)])",
        scapy: "Ether(**macs) / IP6 / TCP(sport=61000, dport=61001, window=65535, flags='A', \
                options=[('NOP', None), ('Timestamp', (7, 255 + n))])",
        protocols: "ipv6:tcp",
        fields: &[("tcp.hdr_len", 32, 0), ("tcp.options.timestamp.tsecr", 255, 1)],
        lengths: &[("tcp.len", 86)],
    },
    Case {
        packet: "IP6 / hop_by_hop(options = [router_alert(<0>)]) / dest_options(options = [raw(\"1e 05 01 02 03 04 05\")]) \
                 / ipv6_fragment(id = <65530>) / UDP",
        scapy: "Ether(**macs) / IP6 / IPv6ExtHdrHopByHop(options=[RouterAlert(value=n)]) \
                / IPv6ExtHdrDestOpt(options=[HBHOptUnknown(otype=0x1e, optdata=bytes([1, 2, 3, 4, 5]))]) \
                / IPv6ExtHdrFragment(id=65530 + n) / UDP_",
        protocols: "ipv6:ipv6.hopopts:ipv6.dstopts:ipv6.fraghdr:udp",
        fields: &[("ipv6.opt.router_alert", 0, 1), ("ipv6.dstopts.len", 1, 0), ("ipv6.fraghdr.ident", 65530, 1)],
        lengths: &[("ipv6.plen", 54), ("udp.length", 86)],
    },
    Case {
        packet: "IP6 / ipv6_fragment(id = <9>, offset = <30>)",
        scapy: "Ether(**macs) / IP6 / IPv6ExtHdrFragment(nh=253, id=9 + n, offset=30 + n)",
        protocols: "ipv6:ipv6.fraghdr",
        fields: &[("ipv6.fraghdr.offset", 30, 1), ("ipv6.fraghdr.more", 0, 0)],
        lengths: &[("ipv6.plen", 54)],
    },
    Case {
        packet: "ipv6(src = 2001:2::1) / srh(segments = [<2001:2::a:0>, 2001:2::b, <2001:2::c:0>], tag = <250>) / UDP",
        scapy: "Ether(**macs) / IPv6(src='2001:2::1', dst=f'2001:2::a:{n:x}') / IPv6ExtHdrSegmentRouting(tag=250 + n, \
                addresses=[f'2001:2::c:{n:x}', '2001:2::b', f'2001:2::a:{n:x}']) / UDP_",
        protocols: "ipv6:ipv6.routing:udp",
        fields: &[("ipv6.routing.segleft", 2, 0), ("ipv6.routing.srh.last_entry", 2, 0), ("ipv6.routing.len", 6, 0)],
        lengths: &[("ipv6.plen", 54), ("udp.length", 110)],
    },
    Case {
        packet: "ipv6(src = 2001:2::1) / srh(segments = [2001:2::2, 2001:2::1, 2001:2::], left = inc(0, count = 3)) \
                 / tcp(src = 61000, dst = 61001, flags = [ack])",
        scapy: "Ether(**macs) / IPv6(src='2001:2::1', dst=f'2001:2::{n % 3}') / IPv6ExtHdrSegmentRouting(segleft=n % 3, \
                addresses=['2001:2::', '2001:2::1', '2001:2::2']) / TCP(sport=61000, dport=61001, window=65535, flags='A')",
        protocols: "ipv6:ipv6.routing:tcp",
        fields: &[("ipv6.routing.srh.last_entry", 2, 0)],
        lengths: &[("tcp.len", 130)],
    },
    Case {
        packet: "ipv6(src = 2001:2::1) / srh(segments = [2001:2::a, 2001:2::b], left = 0) / IP4 / UDP",
        scapy: "Ether(**macs) / IPv6(src='2001:2::1', dst='2001:2::b') \
                / IPv6ExtHdrSegmentRouting(nh=4, segleft=0, addresses=['2001:2::b', '2001:2::a']) / IP4 / UDP_",
        protocols: "ipv6:ipv6.routing:ip:udp",
        fields: &[("ipv6.routing.segleft", 0, 0)],
        lengths: &[("ip.len", 94)],
    },
    Case {
        packet: "vlan(id = 7) / pppoe(session = <250>) / IP6 / UDP",
        scapy: "Ether(**macs) / Dot1Q(vlan=7) / PPPoE(sessionid=250 + n) / Raw(b'\\x00\\x57') / IP6 / UDP_",
        protocols: "vlan:pppoes:ppp:ipv6:udp",
        fields: &[("pppoe.session_id", 250, 1), ("ppp.protocol", 0x57, 0)],
        lengths: &[("pppoe.payload_length", 24)],
    },
    Case {
        packet: "snap() / IP4 / UDP",
        scapy: "Dot3(**macs) / LLC() / SNAP() / IP4 / UDP_",
        protocols: "llc:ip:udp",
        fields: &[("llc.dsap", 0xaa, 0), ("llc.type", 0x800, 0)],
        lengths: &[("eth.len", 14)],
    },
    Case {
        packet: "mpls(label = 99) / control_word(seq = <250>) / eth(dst = 02:00:00:00:00:09) / IP4 / UDP",
        scapy: "Ether(**macs) / MPLS(label=99, ttl=64, s=1) / EoMCW(seq=250 + n) \
                / Ether(dst='02:00:00:00:00:09', src='00:00:00:00:00:00') / IP4 / UDP_",
        protocols: "mpls:eth:ip:udp",
        fields: &[("pweth.cw.sequence_number", 250, 1)],
        lengths: &[("ip.len", 36)],
    },
    Case {
        packet: "IP4 / udp(src = 50000) / vxlan_gpe(vni = <65530>) / IP6 / UDP",
        scapy: "Ether(**macs) / IP4 / UDP(sport=50000, dport=4790) / VXLAN(flags=0x0c, NextProtocol=2, vni=65530 + n) / IP6 / UDP_",
        protocols: "ip:udp:ipv6:udp",
        fields: &[("vxlan.vni", 65530, 1), ("vxlan.next_proto", 2, 0)],
        lengths: &[("udp.length", 34)],
    },
    Case {
        packet: "IP4 / udp(src = 2152) / gtpu(teid = <1>, qfi = <9>, seq = <250>) / IP4 / UDP",
        scapy: "Ether(**macs) / IP4 / UDP(sport=2152, dport=2152) \
                / GTP_U_Header(teid=1 + n, gtp_type=255, E=1, S=1, seq=250 + n, next_ex=0x85) \
                / GTPPDUSessionContainer(type=1, QFI=9 + n) / IP4 / UDP_",
        protocols: "ip:udp:gtp:ip:udp",
        fields: &[
            ("gtp.ext_hdr.pdu_ses_con.qos_flow_id", 9, 1),
            ("gtp.ext_hdr.pdu_ses_con.pdu_type", 1, 0),
            ("gtp.seq_number", 250, 1),
        ],
        lengths: &[("gtp.length", 50)],
    },
    Case {
        packet: "IP4 / gre(checksum = good, key = <250>, seq = <65530>) / IP4 / UDP",
        scapy: "Ether(**macs) / IP4 / GRE(chksum_present=1, key_present=1, seqnum_present=1, key=250 + n, \
                sequence_number=65530 + n) / IP4 / UDP_",
        protocols: "ip:gre:ip:udp",
        fields: &[("gre.key", 250, 1), ("gre.sequence_number", 65530, 1), ("gre.checksum.status", 1, 0)],
        lengths: &[("ip.len", 14)],
    },
    Case {
        packet: "IP4 / UDP / raw(\"07\") / shim(id = <240>)",
        scapy: "Ether(**macs) / IP4 / UDP_ / Raw(b'\\x07') / Shim(id=240 + n)",
        protocols: "ip:udp",
        fields: &[],
        lengths: &[("udp.length", 34)],
    },
];

/// Returns a folder whose `out/t/a.pcap` has every case, each from a MAC that ends in its number.
fn export(attributes: &str) -> Scratch {
    let mut spec = format!("{PORTS}{SHIM}\ntest t {{\n");
    for (number, case) in CASES.iter().enumerate() {
        let packet = case.packet.replace('<', "inc(").replace('>', &format!(", count = {FRAMES})"));
        let packet = packet.replace("IP4", "ipv4(src = 198.18.0.1, dst = 198.19.0.1)");
        let packet = packet.replace("IP6", "ipv6(src = 2001:2::1, dst = 2001:2::2)");
        let packet = packet.replace("UDP", "udp(src = 61000, dst = 61001)");
        spec += &format!(
            "stream s{number} {{ from = a, to = b, rate = 100pps, count = {FRAMES}, {attributes}
             packet = eth(src = 02:00:00:01:00:00 + {number}) / {packet} }}\nsend s{number}\n"
        );
    }
    let scratch = Scratch::with_spec(&(spec + "}\n"));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    scratch
}

#[test]
fn tshark_decodes_options_extension_headers_and_tunnels_as_written() {
    const WARNING: u64 = 0x60_0000;
    const CHECKSUMS: [(&str, &str); 3] =
        [("ip", "ip.checksum.status"), ("udp", "udp.checksum.status"), ("tcp", "tcp.checksum.status")];
    if !require("tshark") {
        return;
    }
    let mut fields =
        vec!["eth.src", "frame.len", "frame.protocols", "_ws.malformed", "_ws.expert.severity", "_ws.expert.message"];
    fields.extend(CHECKSUMS.map(|(_, status)| status));
    fields.extend(
        CASES.iter().flat_map(|case| case.fields.iter().map(|it| it.0).chain(case.lengths.iter().map(|it| it.0))),
    );
    fields.sort_unstable();
    fields.dedup();

    let scratch = export("size = inc(200B, count = 7, step = 101), payload = random");
    let arguments = ["-d", "mpls.label==99,pwethcw", "-o", "ipv6.defragment:false"];
    let mut counts = vec![0; CASES.len()];
    for frame in dissect_with(&scratch, "out/t/a.pcap", &arguments, &fields) {
        let number = usize::from_str_radix(&frame.outer("eth.src")[15..], 16).unwrap();
        let case = &CASES[number];
        let index = counts[number];
        counts[number] += 1;
        let context = format!("frame {index} of {}: {frame:?}", case.packet);

        let is_header = |name: &&str| !["ethertype", "data"].contains(name);
        let protocols: Vec<_> = frame.outer("frame.protocols").split(':').skip(1).filter(is_header).collect();
        assert_eq!(protocols.join(":"), case.protocols, "{context}");
        assert_eq!(frame.number("frame.len"), 196 + 101 * (index % 7), "{context}");
        for &(field, first, step) in case.fields {
            assert_eq!(frame.number(field), first + step * index, "{field} in {context}");
        }
        for &(field, left_out) in case.lengths {
            assert_eq!(frame.number(field), frame.number("frame.len") - left_out, "{field} in {context}");
        }
        for (name, status) in CHECKSUMS {
            let headers = protocols.iter().filter(|protocol| **protocol == name).count();
            assert_eq!(frame.all(status), vec![GOOD; headers], "{status} in {context}");
        }
        assert!(frame.all("_ws.malformed").is_empty(), "{context}");
        assert!(frame.numbers("_ws.expert.severity").iter().all(|&severity| severity < WARNING), "{context}");
    }
    assert_eq!(counts, vec![FRAMES; CASES.len()]);
}

#[test]
fn scapy_builds_the_same_options_extension_headers_and_tunnels() {
    let Some(mut scapy) = checker("scapy_headers.py") else { return };
    let expression = |case: &Case| {
        let expression = case.scapy.replace("IP4", "IP(src='198.18.0.1', dst='198.19.0.1', id=0)");
        expression
            .replace("IP6", "IPv6(src='2001:2::1', dst='2001:2::2')")
            .replace("UDP_", "UDP(sport=61000, dport=61001)")
    };
    let scratch = export("size = inc(200B, count = 7, step = 101), signature = false");
    let expressions = serde_json::to_string(&Vec::from_iter(CASES.iter().map(expression))).unwrap();
    scapy.arg(scratch.path("out/t/a.pcap")).stdin(File::open(scratch.write("expressions.json", expressions)).unwrap());
    finish(&mut scapy).exits(0).prints(&format!(
        "{} frames of {} streams agree",
        FRAMES * CASES.len() as u64,
        CASES.len()
    ));
}
