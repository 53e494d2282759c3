//! Rewritten frames keep right checksums, whatever lies above IP and below it. tshark is the judge.

use std::fs;

use trafspec_wire::coverage::Coverage;

use super::replay::{a_millisecond_apart, exported, frame_of, pcap, replaying};
use super::tshark::dissect;
use crate::support::{Scratch, public_captures, require};

#[rustfmt::skip]
const STATUSES: [&str; 12] = [
    "ip.checksum.status", "tcp.checksum.status", "udp.checksum.status", "icmp.checksum.status",
    "icmpv6.checksum.status", "igmp.checksum.status", "gre.checksum.status", "sctp.checksum.status",
    "dccp.checksum.status", "vrrp.checksum.status", "pim.cksum.status", "hip.checksum.status",
];
const PREFERENCES: [&str; 3] = ["sctp.checksum:CRC-32C", "udplite.check_checksum:true", "dccp.check_checksum:true"];
const NEW_ADDRESSES: &str = "ipv4(src = 198.18.9.0/24, dst = 198.19.7.7) / ipv6(src = 2001:2:9::/48, dst = 2001:2::77)";

const UDP: &str = "ee48 ee49 000c ffff 61626364";
const TCP: &str = "ee48 ee49 00000001 00000001 5018 2000 0000 0000 616263";
const MACS: &str = "020000000002 020000000001";

fn bytes(hex: &str) -> Vec<u8> {
    let digits: Vec<char> = hex.chars().filter(char::is_ascii_hexdigit).collect();
    digits.chunks(2).map(|pair| u8::from_str_radix(&String::from_iter(pair), 16).unwrap()).collect()
}

fn ipv4(number: u8, options: &str, content: &str) -> String {
    let header_len = 20 + bytes(options).len();
    let len = header_len + bytes(content).len();
    format!("4{:x}00 {len:04x} 00010000 40{number:02x} 0000 0a000001 0a000102 {options} {content}", header_len / 4)
}

fn ipv6(number: u8, content: &str) -> String {
    format!("60000000 {:04x} {number:02x}40 {} {} {content}", bytes(content).len(), address(1), address(2))
}

fn address(host: u8) -> String {
    format!("20010db8 00000000 00000000 000000{host:02x}")
}

/// Returns a frame with this packet, whose checksums are filled in. tshark checks those too, before the rewrite.
fn framed(packet: &str) -> Vec<u8> {
    let ether_type = if packet.starts_with('4') { "0800" } else { "86dd" };
    let mut frame = bytes(&format!("{MACS} {ether_type} {packet}"));
    for coverage in Coverage::all(&frame).iter().rev() {
        Coverage { is_partial: false, ..coverage.clone() }.write(&mut frame);
    }
    frame
}

/// Returns tshark's statuses of each frame's checksums, as one text for each frame.
fn statuses(scratch: &Scratch, file: &str) -> Vec<String> {
    let frames = dissect(scratch, file, &PREFERENCES, &STATUSES);
    frames.iter().map(|frame| STATUSES.iter().flat_map(|status| frame.all(status)).collect()).collect()
}

#[test]
fn every_protocol_above_ip_keeps_a_right_checksum() {
    if !require("tshark") {
        return;
    }
    let two_hops = format!("{} {}", address(3), address(4));
    let mut packets = vec![
        ipv4(6, "01 830b04 0a000005 0a000006", TCP),
        ipv4(112, "", "3107 6401 0064 0000 0a0000fe"),
        ipv4(112, "", "2107 6401 0001 0000 0a0000fe 0000000000000000"),
        ipv4(2, "94040000", "1600 0000 ef010101"),
        ipv4(1, "", &format!("0303 0000 00000000 {}", ipv4(17, "", UDP))),
        ipv4(47, "", &format!("8000 86dd 00000000 {}", ipv6(17, UDP))),
        ipv4(51, "", &format!("0604 0000 00000100 00000001 {} {TCP}", "00".repeat(12))),
        ipv6(112, &format!("3107 6401 0064 0000 {}", address(9))),
        ipv6(43, &format!("1104 0401 01000000 {two_hops} {UDP}")),
        ipv6(43, &format!("1104 0400 01000000 {two_hops} {UDP}")),
        ipv6(43, &format!("0602 0201 00000000 {} {TCP}", address(3))),
        ipv6(60, &format!("1102 01020000 c910 {} {UDP}", address(5))),
        ipv6(58, &format!("0104 0000 00000000 {}", ipv6(17, UDP))),
    ];
    for (number, message) in [
        (33, "ee48 ee49 0400 0000 0500 0000 00000001 6162636465666768"),
        (33, "ee48 ee49 0402 0000 0500 0000 00000001 6162636465666768"),
        (136, "ee48 ee49 0000 0000 61626364"),
        (136, "ee48 ee49 0009 0000 61626364"),
        (103, "2000 0000 0001 0002 0069"),
        (103, &format!("2100 0000 00000000 {}", &hex(&framed(&ipv4(17, "", UDP))[14..]))),
        (132, "ee48 ee49 00000003 00000000 0b000004"),
        (139, &format!("3b04 0121 0000 0000 {two_hops}")),
    ] {
        packets.extend([ipv4(number, "", message), ipv6(number, message)]);
    }
    let frames = a_millisecond_apart(packets.iter().map(|packet| framed(packet)));
    let scratch = replaying(&pcap(&frames), &format!("rewrite = {NEW_ADDRESSES}"), "send r");
    let rewritten = exported(&scratch);
    let before = statuses(&scratch, "in.pcap");
    let after = statuses(&scratch, "out/t/a.pcap");
    for (number, packet) in packets.iter().enumerate() {
        let least = if packet.starts_with('4') { 2 } else { 1 };
        assert!(before[number].matches('1').count() >= least && !before[number].contains('0'), "{packet}");
        assert_eq!(after[number], before[number], "{packet}");
        assert_ne!(rewritten[number].1, frames[number].1, "{packet}");
    }
}

fn hex(bytes: &[u8]) -> String {
    trafspec_wire::bits::hex(bytes)
}

#[test]
fn ip_is_rewritten_whatever_lies_below_it() {
    let packet = |addresses: &str| hex(&frame_of(&format!("eth() / ipv4({addresses}) / udp()"))[14..]);
    let frames = |addresses: &str| {
        let below = [
            "8100 0005 8864 1100 0001 0030 0021".to_owned(),
            "8100 0005 0036 aaaa03 000000 0800".to_owned(),
            "8864 1100 0001 002f 21".to_owned(),
            "0036 aaaa03 0000f8 0800".to_owned(),
            "9200 0005 8100 0006 0800".to_owned(),
            "8926 00010002 0800".to_owned(),
            format!("88a8 0005 88e7 00000001 {MACS} 0800"),
            format!("8847 00010140 00000000 {MACS} 0800"),
            format!("8847 00010140 {MACS} 8100 0005 0800"),
        ];
        a_millisecond_apart(below.map(|below| bytes(&format!("{MACS} {below} {}", packet(addresses)))))
    };
    let scratch = replaying(&pcap(&frames("src = 10.0.0.9")), "rewrite = ipv4(src = 192.0.2.0/24)", "send r");
    assert_eq!(scratch.trafspec("check spec.traf").exits(0).stderr, "");
    assert_eq!(exported(&scratch), frames("src = 192.0.2.9"));
}

#[test]
fn what_a_host_left_for_its_nic_is_finished_in_every_rewritten_frame() {
    let frame = |mac: u8, fields: [&str; 2]| {
        let [ip, tcp] = fields;
        frame_of(&format!("eth(src = 02:00:00:00:00:0{mac}) / ipv4(src = 0.0.0.1, {ip}) / tcp({tcp}), size = 200B"))
    };
    let left = [
        ["dst = 0.0.0.2", "checksum = 1 + 2 + 6 + 162"],
        ["dst = 0.0.0.2, checksum = 0", "checksum = 1 + 2 + 6"],
        ["dst = 0.0.0.2, length = 0", "checksum = 0x1234"],
    ];
    let spoilt = ["dst = 0.0.0.2, checksum = bad", "checksum = bad"];
    let file = pcap(&a_millisecond_apart(left.into_iter().chain([spoilt]).map(|fields| frame(1, fields))));
    let right = [["dst = 0.0.0.2", ""]; 3].into_iter().chain([spoilt]).map(|fields| frame(7, fields));
    let scratch = replaying(&file, "rewrite = eth(src = 02:00:00:00:00:07)", "send r");
    assert_eq!(exported(&scratch), a_millisecond_apart(right));
}

#[test]
fn a_repeated_header_is_the_next_one_inward_and_may_be_a_quoted_one() {
    let tunnel = |tag: u16, inner: &str| {
        let outer = format!("eth() / vlan(id = 1) / vlan(id = {tag}) / ipv4(dst = 10.0.0.1) / udp() / vxlan()");
        frame_of(&format!("{outer} / eth() / ipv4(dst = {inner}) / tcp()"))
    };
    let error = |quoted: &str| {
        let quote = hex(&frame_of(&format!("eth() / ipv4(dst = {quoted}) / udp()"))[14..42]);
        frame_of(&format!("eth() / ipv4() / icmp(type = 11) / raw(\"{quote}\")"))
    };
    let file = pcap(&a_millisecond_apart([tunnel(2, "10.1.2.3"), error("10.1.2.4")]));
    let scratch = replaying(&file, "rewrite = vlan() / vlan(id = 77) / ipv4() / ipv4(dst = 172.16.0.0/16)", "send r");
    assert_eq!(exported(&scratch), a_millisecond_apart([tunnel(77, "172.16.2.3"), error("172.16.2.4")]));
    scratch.trafspec("check spec.traf").exits(0).complains("1 of 2 frames have no `vlan[1]` header");
}

#[test]
fn a_crc_follows_a_rewrite_only_if_it_was_one() {
    let notice = |icrc: &str| format!("c00012b7 00280000 8100ffff 40000001 00000000 {} {icrc}", "00".repeat(16));
    let frame = |source: &str, icrc: &str| {
        bytes(&format!("{MACS} 0800 4500003c 00004000 4011 0000 {source} c6130001 {}", notice(icrc)))
    };
    let mut roce = frame("0a000001", "00000000");
    Coverage::all(&roce).pop().unwrap().write(&mut roce);
    let file = pcap(&a_millisecond_apart([roce, frame("0a000001", "61626364")]));
    let sent = exported(&replaying(&file, "rewrite = ipv4(src = 198.18.0.1)", "send r"));
    // The first is the ICRC that Scapy gives this packet.
    assert_eq!([&sent[0].1[70..], &sent[1].1[70..]], [bytes("1c402090"), bytes("61626364")]);
}

#[test]
#[ignore = "needs ../shared"]
fn public_captures_have_no_more_bad_checksums_after_a_rewrite() {
    if !require("tshark") {
        return;
    }
    let mut captured = Vec::new();
    for (path, row) in public_captures() {
        if row["packets"] != "0" && row["link types"] != "253" {
            let scratch = replaying(&fs::read(path).unwrap(), "rate = 1kpps", "send r");
            captured.extend(exported(&scratch).into_iter().map(|(_, frame)| frame));
        }
    }
    let captured = a_millisecond_apart(captured);
    let scratch = replaying(&pcap(&captured), &format!("rewrite = {NEW_ADDRESSES}"), "send r");
    let changed = exported(&scratch).iter().zip(&captured).filter(|(new, old)| new.1 != old.1).count();
    assert!(changed > captured.len() * 9 / 10, "{changed} of {}", captured.len());
    let before = statuses(&scratch, "in.pcap");
    let after = statuses(&scratch, "out/t/a.pcap");
    assert_eq!([before.len(), after.len()], [captured.len(); 2]);
    for (number, (before, after)) in before.iter().zip(&after).enumerate() {
        let is_no_worse = |(old, new): (char, char)| new == old || (old, new) == ('0', '1');
        let is_right = before.len() == after.len() && before.chars().zip(after.chars()).all(is_no_worse);
        assert!(is_right, "frame {number} had {before}, and has {after}");
    }
}

#[test]
fn a_rewrite_of_a_group_sets_only_what_it_names() {
    let frames = |host: u8| {
        let igmp = format!("ipv4(src = 10.0.0.{host}, dst = 224.0.0.9, ttl = 5) / igmp(group = 239.0.0.{host})");
        let mld = format!("ipv6(dst = ff02::9) / mld(group = ff05::{host})");
        a_millisecond_apart([igmp, mld].map(|packet| frame_of(&format!("eth() / {packet}"))))
    };
    let rewrite = "rewrite = [ipv4(src = 10.0.0.2) / igmp(group = 239.0.0.2), mld(group = ff05::2)]";
    assert_eq!(exported(&replaying(&pcap(&frames(1)), rewrite, "send r")), frames(2));
}

#[test]
fn a_checksum_is_mended_in_whichever_fragment_holds_it() {
    let fragments = |source: &str| {
        let ip = format!("src = {source}, proto = 6");
        let whole = frame_of(&format!("eth() / ipv4({ip}) / tcp(dst = 80), size = 70B, payload = incrementing"));
        let fragment = |(number, part): (usize, &[u8])| {
            let place = format!("length = 28, offset = {number}, mf = {}", number < 3);
            frame_of(&format!("eth() / ipv4({ip}, {place}) / raw(\"{}\")", hex(part)))
        };
        a_millisecond_apart(whole[34..].chunks(8).enumerate().map(fragment))
    };
    let scratch = replaying(&pcap(&fragments("10.0.0.1")), "rewrite = ipv4(src = 192.0.2.7)", "send r");
    assert_eq!(exported(&scratch), fragments("192.0.2.7"));
}

#[test]
fn a_checksum_follows_the_final_destination_when_the_segments_left_are_rewritten() {
    let frames = |left: u8| {
        let routed =
            format!("ipv6(src = 2001:2::1, dst = 2001:2::a) / srh(segments = [2001:2::a, 2001:2::b], left = {left})");
        let stacks = [
            format!("{routed} / udp()"),
            format!("{routed} / ipv6_fragment(mf = true) / tcp()"),
            format!("ipv4() / udp() / vxlan() / eth() / {routed} / tcp()"),
        ];
        a_millisecond_apart(stacks.map(|stack| frame_of(&format!("eth() / {stack}"))))
    };
    for (before, after) in [(1, 0), (0, 1)] {
        let scratch = replaying(&pcap(&frames(before)), &format!("rewrite = srh(left = {after})"), "send r");
        assert_eq!(exported(&scratch), frames(after));
    }
}
