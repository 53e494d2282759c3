//! Replays as their export holds them, read back by pcap-file and tshark.

use std::fs;
use std::time::Duration;

use pcap_file::pcap::{PcapHeader, PcapPacket, PcapReader, PcapTsResolution, PcapWriter};
use trafspec_wire::MacAddr;

use super::tshark::dissect;
use crate::support::{Scratch, finish, public_captures, require};

const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\n";

type Frame = (u64, Vec<u8>);
type Frames = Vec<Frame>;

pub(super) fn read(bytes: &[u8]) -> Frames {
    let packets = PcapReader::new(bytes).unwrap().into_iter().map(Result::unwrap);
    packets.map(|packet| (packet.timestamp().as_nanos() as u64, packet.data().to_vec())).collect()
}

pub(super) fn pcap(frames: &Frames) -> Vec<u8> {
    let header = PcapHeader { ts_resolution: PcapTsResolution::NanoSecond, ..PcapHeader::default() };
    let mut writer = PcapWriter::with_header(Vec::new(), header).unwrap();
    for (nanos, bytes) in frames {
        writer
            .write_packet(&PcapPacket::new(Duration::from_nanos(*nanos), bytes.len() as u32, &bytes[..]).unwrap())
            .unwrap();
    }
    writer.into_inner()
}

/// What port `a` sends in this test.
fn sent(test: &str) -> Frames {
    let scratch = Scratch::with_spec(&format!("{PORTS}{test}"));
    read(&scratch.trafspec("export spec.traf --to pcap -o - --port a").exits(0).bytes)
}

pub(super) fn stream(attributes: &str) -> Frames {
    sent(&format!("stream s {{ from = a, to = b, {attributes} }}\ntest t {{ send s }}"))
}

/// Three TCP connections from 10.0.0.1 to 10.0.0.2, as one end would capture them: its short frames are not padded.
pub fn conversations() -> Vec<u8> {
    let mut frames = sent(
        "flow f { from = a, to = a, rate = 100cps, count = 3, step_delay = 2ms
           packet = eth() / ipv4(src = 10.0.0.1, dst = 10.0.0.2) / tcp(src = inc(61000, count = 3), dst = 61080)
           steps = [handshake, client(size = 201B), server(size = 1000B), teardown] }
         test t { send f }",
    );
    for (nanos, bytes) in &mut frames {
        *nanos += 1_573_830_016_444_223_380;
        bytes.truncate(14 + usize::from(u16::from_be_bytes([bytes[16], bytes[17]])));
    }
    pcap(&frames)
}

pub(super) fn replaying(capture: &[u8], attributes: &str, test: &str) -> Scratch {
    let replay = format!("replay r {{ from = a, to = b, file = \"in.pcap\"\n{attributes} }}");
    let scratch = Scratch::with_spec(&format!("{PORTS}{replay}\ntest t {{ {test} }}"));
    scratch.write("in.pcap", capture);
    scratch
}

pub(super) fn exported(scratch: &Scratch) -> Frames {
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    read(&scratch.read("out/t/a.pcap"))
}

#[test]
fn unchanged_frames_go_out_byte_for_byte_at_their_own_times() {
    let file = conversations();
    let original = read(&file);
    let from_zero = |speed: u64| -> Frames {
        original.iter().map(|(nanos, bytes)| ((nanos - original[0].0) / speed, bytes.clone())).collect()
    };
    assert_eq!(original[0].1.len(), 54);
    // Frames of two connections that are due together are already a slot apart in the file.
    assert_eq!(exported(&replaying(&file, "", "send r")), from_zero(1));
    let slow = exported(&replaying(&file, "speed = 50%", "send r"));
    assert!(slow.iter().zip(from_zero(1)).all(|(slow, (nanos, _))| slow.0 == 2 * nanos));
}

#[test]
fn loops_rates_and_durations_are_those_of_a_stream() {
    let packet = "packet = eth() / ipv4() / udp(), size = imix, signature = false";
    let times = |frames: Frames| frames.into_iter().map(|(nanos, bytes)| (nanos, bytes.len())).collect::<Vec<_>>();
    let file = pcap(&stream(&format!("{packet}, rate = 1000pps, count = 12")));
    for (rate, attributes) in [("2000pps", "speed = 2"), ("3kpps", ""), ("7%", ""), ("l2(9Mbps)", "")] {
        let attributes = if attributes.is_empty() { format!("rate = {rate}") } else { attributes.to_owned() };
        let expected = sent(&format!(
            "stream s {{ from = a, to = b, {packet}, rate = {rate} }}\ntest t {{ send s after 1ms for 20ms }}"
        ));
        let replayed = exported(&replaying(&file, &format!("{attributes}, loops = 1000"), "send r after 1ms for 20ms"));
        assert_eq!(times(replayed), times(expected), "{rate}");
    }
}

#[test]
fn a_rewrite_mends_checksums_at_every_depth_and_touches_nothing_else() {
    if !require("tshark") {
        return;
    }
    let inner = "ipv4(src = 10.0.0.1, dst = 10.0.0.2)";
    let stacks = [
        format!("vlan(id = 5) / {inner} / tcp(dst = 61000)"),
        // As a capture on the sending host has it.
        format!("{inner} / udp(dst = 61000, checksum = 0x1234)"),
        format!("ipv6() / udp() / vxlan() / eth() / {inner} / tcp(dst = 61000)"),
        "ipv6(src = 2001:db8::1) / icmpv6(type = 128)".to_owned(),
    ];
    let frame =
        |stack| stream(&format!("packet = eth() / {stack}, size = 201B, payload = random, rate = 1pps, count = 1"));
    let original: Frames = stacks.iter().flat_map(frame).collect();
    let rewrite = "loops = 2, rewrite = [ipv4(src = inc(192.0.2.1, count = 2)), ipv6(src = 2001:db8::99)]";
    let scratch = replaying(&pcap(&original), rewrite, "send r");
    let changed = |(new, old): (&Frame, &Frame)| new.1.iter().zip(&old.1).filter(|(a, b)| a != b).count();
    let changes: Vec<_> = exported(&scratch).iter().zip(&original).map(changed).collect();
    assert!(changes.iter().zip([8, 8, 16, 3]).all(|(&count, most)| count <= most), "{changes:?}");
    let statuses = ["ip.checksum.status", "tcp.checksum.status", "udp.checksum.status", "icmpv6.checksum.status"];
    let frames = dissect(&scratch, "out/t/a.pcap", &[], &[&statuses[..], &["ip.src"]].concat());
    for (number, frame) in frames.iter().enumerate() {
        let statuses: String = statuses.iter().flat_map(|status| frame.all(status)).collect();
        assert_eq!(statuses, ["11", "11", "111", "1"][number % 4], "{frame:?}");
    }
    assert_eq!([frames[2].outer("ip.src"), frames[6].outer("ip.src")], ["192.0.2.1", "192.0.2.2"]);
}

#[test]
fn a_fragmented_datagram_verifies_after_a_rewrite() {
    if !require("tshark") {
        return;
    }
    let packet = "packet = eth() / ipv4(src = 10.0.0.1, dst = 10.0.0.2, id = 7) / udp(dst = 61000)";
    let whole = stream(&format!("{packet}, size = 278B, payload = random, rate = 1pps, count = 1")).remove(0).1;
    let fragment = |(number, content): (usize, &[u8])| {
        let mut bytes = [&whole[..34], content].concat();
        (bytes[16], bytes[17], bytes[20], bytes[21]) = (0, 100, if number < 2 { 0x20 } else { 0 }, number as u8 * 10);
        (number as u64 * 1_000_000, bytes)
    };
    let original: Frames = whole[34..].chunks(80).enumerate().map(fragment).collect();
    let scratch = replaying(&pcap(&original), "rewrite = ipv4(src = 192.0.2.1)", "send r");
    let rewritten = exported(&scratch);
    assert!((1..3).all(|number| rewritten[number].1[34..] == original[number].1[34..]));
    let frames = dissect(&scratch, "out/t/a.pcap", &["ip.defragment:true"], &["udp.checksum.status", "ip.src"]);
    assert_eq!((frames[2].outer("udp.checksum.status"), frames[2].outer("ip.src")), ("1", "192.0.2.1"));
}

#[test]
fn a_split_capture_crosses_a_connection_table_as_conversations() {
    let table = "dut d { connections = table(size = 2) }\nsend r\n";
    for split in ["true", "10.0.0.1"] {
        let attributes = format!("split = {split}, rewrite = ipv4(src = 192.0.2.1)");
        let test = format!("{table}expect b.received == 15\nexpect a.received == 9\nexpect r.lost == 0");
        let scratch = replaying(&conversations(), &attributes, &test);
        scratch.trafspec("run spec.traf").exits(0);
        scratch.trafspec("plan spec.traf").exits(0).prints("r server");
        assert!(exported(&scratch).iter().all(|(_, bytes)| bytes[26..30] == [192, 0, 2, 1]));
        assert!(read(&scratch.read("out/t/b.pcap")).iter().all(|(_, bytes)| bytes[30..34] == [192, 0, 2, 1]));
    }
    let test = format!("{}expect r.lost == 0", table.replace("size = 2", "size = 1"));
    replaying(&conversations(), "split = true", &test).trafspec("run spec.traf").exits(1);
}

#[test]
fn a_file_too_large_to_preload_is_sent_whole_and_counted() {
    let frames = stream("packet = eth() / ipv4() / udp(), size = random(4000B, 9000B), rate = 50%, count = 6000");
    let scratch = replaying(&pcap(&frames), "loops = 2, speed = 1", "send r\nexpect r.received == 12000");
    scratch.trafspec("run spec.traf").exits(0);
    let replayed = exported(&scratch);
    assert!(replayed[..6000] == frames && replayed[6000..].iter().map(|it| &it.1).eq(frames.iter().map(|it| &it.1)));
}

#[test]
fn an_ir_file_moves_with_its_capture() {
    let scratch = replaying(&conversations(), "", "send r\nexpect r.received == 24");
    scratch.write("ir/keep", "");
    scratch.trafspec("compile spec.traf -o ir/spec.json").exits(0);
    scratch.write("moved/ir/spec.json", scratch.read("ir/spec.json"));
    fs::rename(scratch.path("in.pcap"), scratch.path("moved/in.pcap")).unwrap();
    scratch.trafspec("run moved/ir/spec.json").exits(0);
    scratch.trafspec("run ir/spec.json").exits(2).complains("cannot read");
}

#[test]
fn what_cannot_be_replayed_is_refused_at_its_line() {
    let file = conversations();
    for target in ["ixexplorer", "otg", "trex", "xena"] {
        let ran = replaying(&file, "", "send r").trafspec(&format!("export spec.traf --to {target} -o out"));
        ran.exits(2).complains("cannot be given a replay").complains("spec.traf:3");
    }
    for (capture, attributes, words) in [
        (&file[..], "speed = 2, rate = 1%", "not both"),
        (&file, "speed = 1Gbps", "use `rate`"),
        (&file, "speed = 100000", "of its speed"),
        (&file, "rewrite = [ipv4(ttl = 1), ipv4(id = 2)]", "has a `ipv4[1]` header"),
        (&file, "reply_rewrite = ipv4(ttl = 1)", "not split"),
        (&file, "rewrite = vlan(id = 20)", "has a `vlan` header"),
        (&file[..24], "", "no packets"),
        (b"this is not a capture file at all", "", "cannot read"),
    ] {
        replaying(capture, attributes, "send r").trafspec("check spec.traf").exits(2).complains(words);
    }
    let ran = replaying(&file[..file.len() - 9], "", "send r\nexpect r.sent == 23").trafspec("run spec.traf");
    ran.exits(0).complains("ends in the middle");
}

#[test]
#[ignore = "needs ../shared"]
fn public_captures_replay_whole_or_are_refused_with_a_reason() {
    for (path, row) in public_captures() {
        let test = format!("send r\nexpect r.received == {}\nexpect r.duplicates == 0", row["packets"]);
        let scratch = replaying(&fs::read(&path).unwrap(), "", &test);
        // One of them runs at 2.8Gbps.
        scratch.write("spec.traf", String::from_utf8(scratch.read("spec.traf")).unwrap().replace("1Gbps", "10Gbps"));
        let ran = scratch.trafspec("run spec.traf");
        println!("{}", path.display());
        match (&*row["packets"], &*row["link types"]) {
            ("0", _) => ran.exits(2).complains("no packets"),
            (_, "253") => ran.exits(2).complains("Ethernet form"),
            _ => ran.exits(0),
        };
    }
}

/// One frame of this packet.
pub(super) fn frame_of(packet: &str) -> Vec<u8> {
    stream(&format!("packet = {packet}, rate = 1pps, count = 1, signature = false")).remove(0).1
}

pub(super) fn a_millisecond_apart(frames: impl IntoIterator<Item = Vec<u8>>) -> Frames {
    (0..).map(|number| number * 1_000_000).zip(frames).collect()
}

fn destination_macs(scratch: &Scratch) -> Vec<String> {
    let macs = exported(scratch).into_iter().map(|(_, bytes)| MacAddr(bytes[..6].try_into().unwrap()));
    macs.map(String::from).collect()
}

#[test]
fn a_cooked_packet_gets_the_mac_that_a_host_would_send_it_to() {
    const TO_HOST: u8 = 0;
    const BROADCAST: u8 = 1;
    const OUTGOING: u8 = 4;
    let packets = [
        (OUTGOING, "ipv4(dst = 239.129.2.3) / udp()", "01:00:5e:01:02:03"),
        (OUTGOING, "ipv6(dst = ff02::fb) / udp()", "33:33:00:00:00:fb"),
        (OUTGOING, "ipv4(dst = 255.255.255.255) / udp()", "ff:ff:ff:ff:ff:ff"),
        (BROADCAST, "ipv4(dst = 10.0.0.255) / udp()", "ff:ff:ff:ff:ff:ff"),
        (OUTGOING, "arp(op = 1)", "ff:ff:ff:ff:ff:ff"),
        (TO_HOST, "ipv4(dst = 10.0.0.2) / udp()", "02:00:00:00:00:02"),
    ];
    let cooked = packets.map(|(kind, packet, _)| {
        [&[0, kind, 0, 1, 0, 6, 2, 0, 0, 0, 0, 9, 0, 0], &frame_of(&format!("eth() / {packet}"))[12..]].concat()
    });
    let mut file = pcap(&a_millisecond_apart(cooked));
    let link_type = if file[0] == 0xa1 { 23 } else { 20 };
    file[link_type] = 113;
    assert_eq!(destination_macs(&replaying(&file, "", "send r")), packets.map(|(_, _, mac)| mac));
}

#[test]
fn a_rewritten_destination_gets_a_mac_that_fits() {
    let packets =
        ["eth(dst = 02:00:00:00:09:09) / ipv4(dst = 10.0.0.2)", "eth() / vlan(id = 3) / ipv4(dst = 239.0.0.1)"];
    let file = pcap(&a_millisecond_apart(packets.map(frame_of)));
    for (rewrite, macs) in [
        ("ipv4(dst = 239.0.0.77)", ["01:00:5e:00:00:4d", "01:00:5e:00:00:4d"]),
        ("ipv4(dst = 10.0.0.77)", ["02:00:00:00:09:09", "02:00:00:00:00:02"]),
        ("ipv4(src = 10.0.0.77)", ["02:00:00:00:09:09", "01:00:5e:00:00:01"]),
        ("[eth(dst = 02:00:00:00:07:07), ipv4(dst = 239.0.0.77)]", ["02:00:00:00:07:07", "02:00:00:00:07:07"]),
    ] {
        assert_eq!(destination_macs(&replaying(&file, &format!("rewrite = {rewrite}"), "send r")), macs, "{rewrite}");
    }
}

#[test]
fn the_host_that_opens_a_conversation_is_the_client_whoever_spoke_first() {
    let client = "eth(src = 02:00:00:00:0c:0c)";
    let server = "eth(src = 02:00:00:00:05:05)";
    let from_client = format!("{client} / ipv4(src = 10.0.0.1, dst = 10.0.0.2)");
    let from_server = format!("{server} / ipv4(src = 10.0.0.2, dst = 10.0.0.1)");
    let syn = format!("{from_client} / tcp(src = 40000, dst = 8080, flags = [syn])");
    let query = format!("{from_client} / udp(src = 40000, dst = 5060)");
    for (first, opening) in [
        (format!("{server} / arp(op = 1, sender_ip = 10.0.0.2, target_ip = 10.0.0.1)"), &query),
        (format!("{server} / ipv4(src = 10.0.0.2, dst = 224.0.0.251) / udp()"), &query),
        (format!("{from_server} / udp(src = 53, dst = 40001)"), &query),
        (format!("{from_server} / icmp(type = 8)"), &syn),
        (server.to_owned(), &syn),
    ] {
        let reply = format!("{from_server} / udp(src = 5060, dst = 40000)");
        let frames = [frame_of(&first), frame_of(opening), frame_of(&reply)];
        let scratch = replaying(&pcap(&a_millisecond_apart(frames.clone())), "split = true", "send r");
        assert_eq!(exported(&scratch)[0].1, frames[1], "{first}");
        assert_eq!(read(&scratch.read("out/t/b.pcap"))[0].1, frames[0], "{first}");
    }
}

#[test]
fn a_clock_that_is_set_back_does_not_overrun_a_slow_device() {
    let mut frames = stream("packet = eth() / ipv4() / udp(), size = 500B, rate = 100pps, count = 50");
    for (nanos, _) in &mut frames[..5] {
        *nanos += 3_600_000_000_000;
    }
    let test = "dut slow { forwarding = 200pps, buffer = 1KiB }\nsend r\nexpect r.lost == 0";
    replaying(&pcap(&frames), "", test).trafspec("run spec.traf").exits(0).complains("steps back");
}

#[test]
fn a_replay_that_ends_before_its_time_gets_a_warning() {
    let file = pcap(&stream("packet = eth() / ipv4() / udp(), rate = 100pps, count = 10"));
    let warned = replaying(&file, "", "send r for 950ms").trafspec("run spec.traf").exits(0);
    warned.complains("`r` ends after 100ms, so it is not sent for 950ms").complains("`loops = 10`");
    assert_eq!(replaying(&file, "loops = 10", "send r for 950ms").trafspec("check spec.traf").exits(0).stderr, "");
}

#[test]
fn every_command_reads_compressed_captures() {
    for tool in ["gzip", "zstd", "lz4"] {
        if !require(tool) {
            continue;
        }
        let scratch = replaying(&conversations(), "", "send r\nexpect r.received == 24");
        let plain = exported(&scratch);
        let compress = |path: &str| finish(scratch.command(tool).args(["-c", path])).exits(0).bytes;
        scratch.write("in.pcap", compress("in.pcap"));
        scratch.write("rx", compress("out/t/a.pcap"));
        assert_eq!(exported(&scratch), plain, "{tool}");
        scratch.trafspec("verify spec.traf --rx b=rx").exits(0);
        scratch.trafspec("import in.pcap").exits(0).prints("Replays 24 frames");
        assert_eq!(scratch.trafspec("inspect --json rx").exits(0).json()["files"][0]["compression"], tool);
    }
}
