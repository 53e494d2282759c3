//! A replay's `only`, `skip`, `max_gap`, `mtu`, `push` and `pop`.

use super::replay::{a_millisecond_apart, conversations, exported, frame_of, pcap, read, replaying};
use super::tshark::dissect;
use crate::support::{Scratch, require};

/// A capture of one frame of each packet, whose outer Ethernet header is left out.
fn capture(packets: &[&str]) -> Vec<u8> {
    pcap(&a_millisecond_apart(frames(packets)))
}

fn frames(packets: &[&str]) -> Vec<Vec<u8>> {
    packets.iter().map(|packet| frame_of(&format!("eth() / {packet}"))).collect()
}

fn sent(scratch: &Scratch) -> Vec<Vec<u8>> {
    exported(scratch).into_iter().map(|(_, frame)| frame).collect()
}

#[test]
fn only_and_skip_choose_frames_which_keep_their_times() {
    let packets =
        ["arp()", "ipv4() / udp(dst = 53)", "ipv4() / tcp(dst = 22)", "vlan() / ipv6() / udp()", "ipv4() / tcp()"];
    let file = capture(&packets);
    let all = frames(&packets);
    let scratch = replaying(&file, "only = [ipv4(), ipv6()], skip = tcp(dst = [22, 23])", "send r");
    assert_eq!(exported(&scratch), [(0, all[1].clone()), (2_000_000, all[3].clone()), (3_000_000, all[4].clone())]);
    let scratch = replaying(&file, "skip = [arp(), icmp()]", "send r\nexpect r.received == 4");
    scratch.trafspec("run spec.traf").exits(0).complains("no frame of this capture matches `icmp()`");
}

#[test]
fn max_gap_shortens_only_longer_silences() {
    let frame = frame_of("eth() / ipv4() / udp()");
    let file = pcap(&[0, 2, 5002, 5008].map(|milliseconds| (milliseconds * 1_000_000, frame.clone())).into());
    for (attributes, times) in [("max_gap = 4ms", [0, 2, 6, 10]), ("max_gap = 4ms, speed = 2", [0, 1, 5, 8])] {
        let sent = exported(&replaying(&file, attributes, "send r"));
        assert_eq!(Vec::from_iter(sent.iter().map(|(nanos, _)| *nanos)), times.map(|time| time * 1_000_000));
    }
}

#[test]
fn tags_and_labels_are_pushed_and_popped() {
    let ip = "ipv4() / udp(), size = 100B +";
    let ipv6 = "ipv6() / udp(), size = 100B +";
    for (before, attributes, after) in [
        (format!("{ip} 0B"), "push = vlan(id = 4, pcp = 5)", format!("vlan(id = 4, pcp = 5) / {ip} 4B")),
        (
            format!("vlan(id = 1) / {ip} 0B"),
            "push = vlan(tpid = 0x88a8, id = 4), rewrite = vlan(id = 9)",
            format!("vlan(tpid = 0x88a8, id = 4) / vlan(id = 9) / {ip} 4B"),
        ),
        (
            format!("vlan(id = 1) / {ipv6} 0B"),
            "push = vlan(id = 2) / mpls(label = 16) / mpls(label = 17)",
            format!("vlan(id = 2) / vlan(id = 1) / mpls(label = 16) / mpls(label = 17) / {ipv6} 12B"),
        ),
        (format!("vlan(tpid = 0x88a8) / vlan(id = 2) / {ip} 4B"), "pop = vlan()", format!("vlan(id = 2) / {ip} 0B")),
        (format!("vlan() / mpls() / mpls() / {ipv6} 8B"), "pop = mpls() / mpls()", format!("vlan() / {ipv6} 0B")),
        (
            format!("mpls(label = 16) / mpls(label = 17) / {ip} 0B"),
            "pop = mpls(label = 16), push = mpls(label = 99)",
            format!("mpls(label = 99) / mpls(label = 17) / {ip} 0B"),
        ),
    ] {
        assert_eq!(sent(&replaying(&capture(&[&before]), attributes, "send r")), frames(&[&after]), "{attributes}");
    }
    let scratch =
        replaying(&capture(&[&format!("{ip} 0B")]), "loops = 2, push = vlan(id = inc(7, count = 2))", "send r");
    assert_eq!(sent(&scratch), frames(&[&format!("vlan(id = 7) / {ip} 4B"), &format!("vlan(id = 8) / {ip} 4B")]));
}

#[test]
fn frames_that_an_attribute_leaves_alone_are_counted() {
    let file =
        capture(&["vlan(id = 1) / ipv4() / gre(key = 1)", "vlan(id = 2) / ipv6() / gre()", "arp(), size = 200B"]);
    for (attributes, words) in [
        ("rewrite = ipv4(ttl = 9)", "2 of 3 frames have no `ipv4` header"),
        ("rewrite = [ipv4(ttl = 9), ipv6(hop_limit = 9)]", "1 of 3 frames have no `ipv4` or `ipv6` header"),
        ("rewrite = gre(key = 2)", "2 of 3 frames have no `gre` header with these fields"),
        ("pop = vlan(id = 2)", "2 of 3 frames have no `vlan(id = 2)` to pop"),
        ("push = mpls(label = 16)", "1 of 3 frames carry neither IP nor a label"),
        ("mtu = 100B", "1 of 3 frames are over the `mtu`"),
    ] {
        replaying(&file, attributes, "send r").trafspec("check spec.traf").exits(0).complains(words);
    }
    let scratch = replaying(&file, "skip = arp(), rewrite = [ipv4(ttl = 9), ipv6(hop_limit = 9)]", "send r");
    assert_eq!(scratch.trafspec("check spec.traf").exits(0).stderr, "");
}

#[test]
fn mtu_cuts_segments_into_the_frames_that_a_nic_sends() {
    if !require("tshark") {
        return;
    }
    let mut captured = frames(&[
        "vlan() / ipv4(id = 65535) / tcp(dst = 61000, seq = 1000, flags = [cwr, ack, psh, fin]), size = 3062B, payload = random",
        "ipv6() / udp(dst = 61000), size = 2066B, payload = random",
        "ipv4() / udp() / vxlan() / eth() / ipv4() / tcp(dst = 61000), size = 2108B, payload = random",
        "ipv4(length = 0) / tcp(dst = 61000), size = 1058B",
    ]);
    captured[3].resize(54 + 200_000, 7);
    let payloads = [58, 62, 104, 54].into_iter().zip(&captured).flat_map(|(start, frame)| frame[start..].to_vec());
    let payloads = trafspec_wire::bits::hex(&Vec::from_iter(payloads));
    let scratch = replaying(&large_pcap(captured), "mtu = 1500B", "send r\nexpect r.received == 3 + 2 + 2 + 137");
    scratch.trafspec("run spec.traf").exits(0);
    let lengths = Vec::from_iter(sent(&scratch).iter().map(Vec::len));
    assert_eq!(lengths[..8], [1518, 1518, 138, 1514, 610, 1514, 694, 1514]);

    let statuses = ["ip.checksum.status", "tcp.checksum.status", "udp.checksum.status"];
    let fields = [&statuses[..], &["ip.id", "tcp.seq_raw", "tcp.flags", "data.data"]].concat();
    let frames = dissect(&scratch, "out/t/a.pcap", &[], &fields);
    for frame in &frames {
        assert!(statuses.iter().flat_map(|status| frame.all(status)).all(|status| status == "1"), "{frame:?}");
    }
    let column = |field| Vec::from_iter(frames[..3].iter().map(|frame| frame.number(field)));
    assert_eq!(
        ["ip.id", "tcp.seq_raw", "tcp.flags"].map(column),
        [[65535, 0, 1], [1000, 2460, 3920], [0x90, 0x10, 0x19]]
    );
    assert!(String::from_iter(frames.iter().map(|frame| frame.outer("data.data"))) == payloads.replace(' ', ""));
}

/// The same as `pcap`, for frames over 64KiB.
fn large_pcap(frames: Vec<Vec<u8>>) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x4_0002, 0, 0, 262_144, 1].map(u32::to_le_bytes).concat();
    for (second, frame) in (0..).zip(frames) {
        file.extend([second, 0, frame.len() as u32, frame.len() as u32].map(u32::to_le_bytes).concat());
        file.extend(frame);
    }
    file
}

#[test]
fn a_lost_frame_is_named_by_its_number_in_the_file() {
    let packets = ["arp()", "ipv4() / tcp(), size = 400B", "ipv4() / icmp(), size = 9000B"];
    let test = "dut d { forwards_oversize = false }\nsend r\nexpect r.lost == 0";
    let scratch = replaying(&capture(&packets), "skip = arp(), mtu = 100B", test);
    scratch.trafspec("run spec.traf").exits(1).prints("frame 3 of in.pcap");
}

#[test]
fn both_sides_of_a_split_get_the_tags_and_the_prefix() {
    let attributes = "split = true, push = vlan(id = 4), rewrite = ipv4(src = 192.0.2.0/24), skip = tcp(flags = [syn])";
    let scratch = replaying(&conversations(), attributes, "send r");
    assert!(sent(&scratch).iter().all(|frame| frame[15] == 4 && frame[30..38] == [192, 0, 2, 1, 10, 0, 0, 2]));
    let replies = read(&scratch.read("out/t/b.pcap"));
    assert_eq!(replies.len(), 9);
    assert!(replies.iter().all(|(_, frame)| frame[15] == 4 && frame[30..38] == [10, 0, 0, 2, 192, 0, 2, 1]));
    assert_eq!(scratch.trafspec("compile spec.traf -o -").exits(0).json()["format"], 2);
}

#[test]
fn what_would_change_nothing_or_cannot_be_done_is_refused() {
    let file = capture(&["arp()"]);
    for (attributes, words) in [
        ("only = ipv4()", "leave none of its frames"),
        ("only = []", "no frame would be sent"),
        ("pop = vlan()", "has a `vlan()` to pop"),
        ("push = mpls()", "can take a label"),
        ("push = mpls() / vlan()", "VLAN tags, and then MPLS labels"),
        ("pop = ipv4()", "VLAN tags, and then MPLS labels"),
        ("max_gap = 1ms, rate = 1%", "not both"),
        ("max_gap = 0s", "less than 1ns"),
        ("mtu = 20B", "from 64B"),
        ("rewrite = arp(op = [1, 2])", "needs one value"),
        ("rewrite = tcp(options = [sack_ok])", "cannot change the layout"),
    ] {
        replaying(&file, attributes, "send r").trafspec("check spec.traf").exits(2).complains(words);
    }
}
