//! IGMP, MLD, ESP, SCTP and RoCEv2, with counters in their fields and sizes that vary.

use super::{Frame, GOOD, PORTS, dissect};
use crate::support::{Scratch, finish, require};
use crate::targets::checker;

const COUNT: u64 = 12;

/// Exports so many frames of each packet, one stream after the other.
fn exported(packets: &[&str]) -> Scratch {
    let mut spec = format!("{PORTS}let n(first) = inc(first, count = {COUNT})\ntest t {{\n");
    for (number, packet) in packets.iter().enumerate() {
        spec += &format!(
            "stream s{number} {{ from = a, to = b, rate = 1kpps, count = {COUNT}, size = inc(180B, count = {COUNT})
               packet = eth() / {packet} }}
             send s{number} after {number}s\n"
        );
    }
    let scratch = Scratch::with_spec(&(spec + "expect all.lost == 0 and all.corrupted == 0 }\n"));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    scratch.trafspec("verify spec.traf --rx b=out/t/a.pcap").exits(0);
    scratch
}

/// Each case is a packet, and the values of some fields. `N` in a value stands for the frame's number, from 1.
fn assert_decoded(preferences: &[&str], cases: &[(&str, &[(&'static str, &str)])]) {
    const STATUSES: [&str; 5] = [
        "ip.checksum.status",
        "udp.checksum.status",
        "igmp.checksum.status",
        "icmpv6.checksum.status",
        "sctp.checksum.status",
    ];
    const WARNING: u64 = 0x60_0000;

    let scratch = exported(&cases.iter().map(|case| case.0).collect::<Vec<_>>());
    let mut fields: Vec<_> = cases.iter().flat_map(|case| case.1).map(|value| value.0).collect();
    fields.extend(STATUSES.iter().chain(&["_ws.expert.severity", "_ws.expert.message"]));
    fields.sort_unstable();
    fields.dedup();
    let frames: Vec<Frame> = dissect(&scratch, "out/t/a.pcap", preferences, &fields);
    assert_eq!(frames.len(), cases.len() * COUNT as usize);
    for ((packet, values), frames) in cases.iter().zip(frames.chunks(COUNT as usize)) {
        for (number, frame) in (1u64..).zip(frames) {
            for (field, value) in *values {
                match *value {
                    "N" => assert_eq!(frame.number(field), number, "{packet}: {field}"),
                    _ => {
                        let text = if value.contains(':') { format!("{number:x}") } else { number.to_string() };
                        assert_eq!(frame.all(field), [value.replace('N', &text)], "{packet}: {field}");
                    }
                }
            }
            assert!(STATUSES.iter().flat_map(|field| frame.all(field)).all(|it| it == GOOD), "{packet}: {frame:?}");
            assert!(frame.numbers("_ws.expert.severity").iter().all(|&it| it < WARNING), "{packet}: {frame:?}");
        }
    }
}

#[test]
fn igmp_and_mld_are_decoded_as_written_with_the_ip_headers_that_they_need() {
    if !require("tshark") {
        return;
    }
    assert_decoded(
        &[],
        &[
            (
                "ipv4() / igmp(type = report, group = n(239.1.1.1))",
                &[
                    ("igmp.type", "0x16"),
                    ("igmp.maddr", "239.1.1.N"),
                    ("ip.dst", "239.1.1.N"),
                    ("ip.ttl", "1"),
                    ("ip.opt.ra", "0"),
                    ("ip.len", "32"),
                    ("igmp.checksum.status", GOOD),
                ],
            ),
            (
                "vlan() / ipv4() / igmp(type = leave, group = n(239.1.1.1))",
                &[("igmp.type", "0x17"), ("ip.dst", "224.0.0.2"), ("eth.dst", "01:00:5e:00:00:02")],
            ),
            ("ipv4() / igmp(version = 1, group = n(239.1.1.1))", &[("igmp.version", "1")]),
            (
                "ipv4() / igmp(type = query)",
                &[("igmp.version", "2"), ("igmp.max_resp", "100"), ("ip.dst", "224.0.0.1")],
            ),
            (
                "ipv4() / igmp(type = query, version = 3, group = n(239.1.1.1), interval = n(1), source = n(10.0.0.1))",
                &[
                    ("igmp.version", "3"),
                    ("igmp.qrv", "2"),
                    ("igmp.qqic", "N"),
                    ("igmp.saddr", "10.0.0.N"),
                    ("ip.dst", "239.1.1.N"),
                ],
            ),
            (
                "ipv4() / igmp(type = report, version = 3, group = n(239.1.1.1))",
                &[("igmp.record_type", "4"), ("igmp.maddr", "239.1.1.N"), ("ip.dst", "224.0.0.22")],
            ),
            (
                "ipv4() / igmp(type = leave, version = 3, group = 232.1.1.1, source = n(10.0.0.1))",
                &[("igmp.record_type", "6"), ("igmp.saddr", "10.0.0.N")],
            ),
            (
                "ipv6() / mld(group = n(ff0e::1))",
                &[
                    ("icmpv6.type", "131"),
                    ("icmpv6.mld.multicast_address", "ff0e::N"),
                    ("ipv6.dst", "ff0e::N"),
                    ("ipv6.src", "fe80::ff:fe00:1"),
                    ("ipv6.hlim", "1"),
                    ("ipv6.opt.router_alert", "0"),
                    ("ipv6.plen", "32"),
                    ("icmpv6.checksum.status", GOOD),
                ],
            ),
            ("ipv6() / mld(type = leave, group = n(ff0e::1))", &[("icmpv6.type", "132"), ("ipv6.dst", "ff02::2")]),
            (
                "ipv6() / mld(type = query, version = 2, max_response = n(1))",
                &[("icmpv6.mld.maximum_response_code", "N"), ("icmpv6.mld.qqi", "125"), ("ipv6.dst", "ff02::1")],
            ),
            (
                "ipv6() / mld(type = leave, version = 2, group = n(ff0e::1))",
                &[
                    ("icmpv6.mldr.mar.record_type", "3"),
                    ("icmpv6.mldr.mar.multicast_address", "ff0e::N"),
                    ("ipv6.dst", "ff02::16"),
                ],
            ),
        ],
    );
}

const ROCE: [&str; 3] = [
    "ipv4(id = n(1), ecn = 2) / udp(src = n(49152)) / bth(qp = 77, psn = n(1))",
    "vlan() / ipv6(flow_label = n(1), dscp = af31) / udp(src = 49152) / bth(opcode = 4, qp = n(1) , becn = true, pkey = 9)",
    "ipv4() / udp(src = 49152) / vxlan() / eth() / ipv4() / udp(src = 49152) / bth(psn = n(1))",
];

#[test]
fn esp_sctp_and_roce_are_decoded_as_written() {
    if !require("tshark") {
        return;
    }
    assert_decoded(
        &[],
        &[("ipv4() / esp(spi = 300, seq = n(1))", &[("esp.spi", "0x0000012c"), ("esp.sequence", "N")])],
    );
    // tshark reads ESP's trailer only if it is asked to, and can dissect what is inside.
    let preferences =
        ["sctp.checksum:CRC-32C", "sctp.tsn_analysis:false", "esp.enable_null_encryption_decode_heuristic:true"];
    assert_decoded(
        &preferences,
        &[
            (
                "ipv6() / esp(seq = n(1)) / ipv4() / udp(src = 61000, dst = 61000)",
                &[("esp.protocol", "0x04"), ("udp.checksum.status", GOOD)],
            ),
            (
                "ipv4() / esp(spi = 300, seq = n(1)) / ipv4() / sctp(src = 61000, dst = 61000, tag = n(1))",
                &[("esp.pad_len", "2"), ("sctp.verification_tag", "N"), ("sctp.checksum.status", GOOD)],
            ),
            (
                "ipv4() / sctp(src = 61000, dst = 61000, tag = n(1), tsn = n(1), stream_id = n(1), seq = n(1))",
                &[
                    ("sctp.verification_tag", "N"),
                    ("sctp.data_tsn_raw", "N"),
                    ("sctp.data_sid", "N"),
                    ("sctp.data_ssn", "N"),
                    ("sctp.checksum.status", GOOD),
                ],
            ),
            (
                "ipv6() / gre(checksum = good) / ipv6() / sctp(src = 61000, dst = 61001)",
                &[("sctp.dstport", "61001"), ("sctp.checksum.status", GOOD)],
            ),
            (ROCE[0], &[("infiniband.bth.opcode", "4"), ("infiniband.bth.psn", "N"), ("udp.checksum.status", GOOD)]),
            (ROCE[2], &[("infiniband.bth.psn", "N")]),
        ],
    );
}

#[test]
fn scapy_computes_the_same_icrc_and_sctp_crc() {
    let Some(mut command) = checker("scapy_crcs.py") else { return };
    let scratch = exported(&[&ROCE[..], &["ipv6() / sctp(tsn = n(1))"]].concat());
    finish(command.arg(scratch.path("out/t/a.pcap"))).exits(0).prints("36 ICRCs and 12 SCTP CRCs are right");
}
