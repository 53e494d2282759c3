//! `plan` as it is read in a review: its diffs, and its decoded frames.

use std::collections::HashSet;

use serde_json::Value;
use trafspec_wire::signature;

use crate::support::{Scratch, finish, require};

const PORTS: &str = "\
port a { speed = 1Gbps }
port b { speed = 1Gbps }
port c { speed = 100Gbps }
port d { speed = 100Gbps }
";

fn plan(spec: &str, flags: &str) -> String {
    Scratch::with_spec(&format!("{PORTS}{spec}")).trafspec(&format!("plan spec.traf {flags}")).exits(0).stdout
}

/// The lines of `new` that `old` lacks.
fn added<'a>(old: &str, new: &'a str) -> Vec<&'a str> {
    let old: HashSet<&str> = old.lines().collect();
    new.lines().filter(|line| !old.contains(line)).map(str::trim).collect()
}

fn two_streams(rate: &str, more: &str) -> String {
    let sent = if more.is_empty() { String::new() } else { format!("{more}, ") };
    let declared = if more.is_empty() { String::new() } else { format!("stream {more} like bulk {{ size = 900B }}") };
    format!(
        "stream voice {{ from = a, to = b, packet = eth() / ipv4(src = random(10.0.0.1, 10.9.9.9)) / udp(), rate = 10% }}
         stream bulk {{ from = c, to = d, packet = eth() / ipv4() / udp(), rate = {rate} }}
         {declared}
         test t {{ send {sent}voice, bulk for 100s }}"
    )
}

#[test]
fn a_change_touches_only_the_lines_that_it_affects() {
    const LONG: &str = "a_stream_with_a_name_far_longer_than_any_column_has_room_for";
    let before = plan(&two_streams("1pps", ""), "--frames 1");
    let bystanders = ["voice", "port a", "port b", "frame rate", "offered", "eth(", "ipv4(", "udp("];

    // Every figure of the stream grows by many digits.
    let faster = plan(&two_streams("99.9%", ""), "--frames 1");
    let changed = added(&before, &faster);
    let expected = ["trial:", "stream bulk", "port c tx", "port d rx", "port d queue"];
    assert_eq!(changed.len(), expected.len(), "{changed:#?}");
    assert!(changed.iter().zip(expected).all(|(line, start)| line.starts_with(start)), "{changed:#?}");

    let wider = plan(&two_streams("1pps", LONG), "--frames 1");
    let lost = added(&wider, &before);
    assert!(lost.iter().all(|line| !bystanders.iter().any(|word| line.contains(word))), "{lost:#?}");
    assert!(!lost.iter().any(|line| line.starts_with("stream bulk") || line.starts_with("bulk")), "{lost:#?}");
    assert!(added(&before, &wider).iter().any(|line| line.starts_with(&format!("stream {LONG}  "))));
}

#[test]
fn the_text_is_the_same_from_any_folder_and_from_the_ir() {
    let spec = format!("{PORTS}{}", two_streams("1%", "third"));
    let scratch = Scratch::with_spec(&spec);
    scratch.write("deep/er/other.traf", format!("# A comment moves every line.\n{spec}"));
    scratch.trafspec("compile spec.traf -o spec.json").exits(0);
    let [first, moved, compiled] = ["spec.traf", "deep/er/other.traf", "spec.json"]
        .map(|path| scratch.trafspec(&format!("plan {path} --frames 2")).exits(0).stdout);
    assert_eq!(first, moved);
    assert_eq!(first, compiled);
}

const VARIED: &str = "\
stream s {
  from = a, to = b, rate = 30%, size = mix([68B, 594B, 1518B], [7, 4, 1]), payload = random, count = 50
  packet = eth() / vlan(id = inc(10, count = 3)) / ipv4(src = random(10.0.0.1, 10.9.9.9), dscp = cycle([ef, be]))
         / udp(src = dec(900, count = 7), dst = 9)
}
flow f { from = c, to = d, rate = 10kcps, count = 5, packet = eth() / ipv4(src = inc(10.0.0.1, count = 5)) / tcp(dst = 80) }
test t { send s, f }
";

/// Every field of ours that tshark has too, by its name there.
const FIELDS: [(&str, &str, &str); 12] = [
    ("eth", "src", "eth.src"),
    ("vlan", "id", "vlan.id"),
    ("ipv4", "src", "ip.src"),
    ("ipv4", "dscp", "ip.dsfield.dscp"),
    ("ipv4", "length", "ip.len"),
    ("ipv4", "checksum", "ip.checksum"),
    ("udp", "src", "udp.srcport"),
    ("udp", "checksum", "udp.checksum"),
    ("tcp", "flags", "tcp.flags"),
    ("tcp", "seq", "tcp.seq_raw"),
    ("tcp", "ack", "tcp.ack_raw"),
    ("tcp", "checksum", "tcp.checksum"),
];

fn first_frames(plan: &Value, traffic: &str) -> Vec<Value> {
    plan["tests"][0]["trials"][0]["traffic"][traffic]["first_frames"].as_array().unwrap().clone()
}

#[test]
fn decoded_frames_are_those_that_tshark_reads_from_the_export() {
    if !require("tshark") {
        return;
    }
    let scratch = Scratch::with_spec(&format!("{PORTS}{VARIED}"));
    scratch.trafspec("export spec.traf --to pcapng -o out").exits(0);
    let plan = scratch.trafspec("plan spec.traf --frames 99 --json").exits(0).json();
    let ours = [first_frames(&plan, "s"), first_frames(&plan, "f")].concat();
    let mut ours: Vec<String> = (ours.iter())
        .map(|frame| {
            let headers = frame["headers"].as_array().unwrap();
            let fields = FIELDS.iter().map(|(header, field, _)| {
                let header = headers.iter().find(|known| known["name"] == *header);
                header.map_or(String::new(), |header| header["fields"][field].to_string().replace('"', ""))
            });
            let (due, captured) = (frame["due"].as_f64().unwrap() as u64, frame["size"].as_u64().unwrap() - 4);
            [due.to_string(), captured.to_string()].into_iter().chain(fields).collect::<Vec<_>>().join(" ")
        })
        .collect();

    let mut tshark = scratch.command("tshark");
    tshark.args(["-n", "-r", "out/t/traffic.pcapng", "-T", "fields", "-e", "frame.time_epoch", "-e", "frame.len"]);
    let listed = finish(tshark.args(FIELDS.iter().flat_map(|(.., name)| ["-e", name]))).exits(0).stdout;
    let cell = |(column, text): (usize, &str)| match text.strip_prefix("0x") {
        _ if column == 0 => text.replace('.', "").parse::<u64>().unwrap().to_string(),
        Some(digits) => u64::from_str_radix(digits, 16).unwrap().to_string(),
        None => text.to_owned(),
    };
    let row = |line: &str| line.split('\t').enumerate().map(cell).collect::<Vec<_>>().join(" ");
    let mut theirs: Vec<String> = listed.lines().map(row).collect();
    ours.sort();
    theirs.sort();
    assert_eq!(ours.len(), 50 + 5 * 6);
    assert_eq!(ours, theirs);
}

#[test]
fn a_replay_decodes_as_the_stream_that_was_captured() {
    let scratch = Scratch::with_spec(&format!("{PORTS}{VARIED}"));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    let replay = "replay r { from = a, to = b, file = \"out/t/a.pcap\" }\ntest t { send r }";
    scratch.write("replay.traf", format!("{PORTS}{replay}"));
    let [sent, replayed] = [("spec", "s"), ("replay", "r")].map(|(spec, traffic)| {
        first_frames(&scratch.trafspec(&format!("plan {spec}.traf --frames 12 --json")).exits(0).json(), traffic)
    });
    assert_eq!(replayed.len(), 12);
    for (sent, replayed) in sent.iter().zip(&replayed) {
        assert_eq!((&sent["headers"], &sent["size"]), (&replayed["headers"], &replayed["size"]));
        assert_eq!(
            sent["payload"]["start"].as_str().unwrap()[..8],
            replayed["payload"]["start"].as_str().unwrap()[..8]
        );
        assert!((sent["due"].as_f64().unwrap() - replayed["due"].as_f64().unwrap()).abs() < 1.0);
    }
}

#[test]
fn a_decoded_frame_pasted_into_a_spec_gives_the_same_bytes() {
    let packets = [
        "eth() / vlan(tpid = 0x88a8, id = 5) / vlan(pcp = 3) / mpls(label = 9) / ipv6(src = 2001:2::1) / tcp(flags = [syn, ece])",
        "eth() / ipv4(df = true, checksum = bad) / gre(key = 7) / ipv4() / gre() / ipv4(dscp = af21) / icmp(type = 8)",
        "eth() / ipv4() / udp() / vxlan(vni = 3) / eth() / own(id = 77) / raw(\"de ad\")",
        "eth() / pfc(quanta = [1, 0, 0, 0, 0, 0, 0, 8])",
    ];
    let spec = |packet: &str| {
        format!(
            "header own {{ kind = bits(3, default = 5), id = bits(21) }}
             stream s {{ from = a, to = b, size = 200B, rate = 1%, count = 1, packet = {packet}\n}}\ntest t {{ send s }}"
        )
    };
    let exported = |packet: &str| {
        let scratch = Scratch::with_spec(&format!("{PORTS}{}", spec(packet)));
        let pcap = scratch.trafspec("export spec.traf --to pcap --port a -o -").exits(0).bytes;
        pcap[..pcap.len() - signature::LEN].to_vec()
    };
    for packet in packets {
        let text = plan(&spec(packet), "--frames 1");
        let lines = text.lines().skip_while(|line| line.trim() != "s frame 0: 200B, due at 0s").skip(1);
        let pasted = lines.take_while(|line| !line.trim().starts_with('#')).collect::<Vec<_>>().join("\n");
        assert_eq!(exported(&pasted), exported(packet), "{pasted}");
    }
}

#[test]
fn frames_are_shown_only_when_asked_for_and_within_a_limit() {
    assert!(!plan(VARIED, "--json").contains("first_frames"));
    assert!(plan(VARIED, "--frames 2").contains("f step 2 (server syn+ack) frame 1: 64B, due at 1.1ms"));
    let measured =
        two_streams("1%", "").replace("send voice, bulk for 100s", "measure m = throughput(voice, size = 256B)");
    assert!(plan(&measured, "--frames 1").contains("voice frame 0: 256B\n"));
    let scratch = Scratch::with_spec(&format!("{PORTS}{}", two_streams("1%", "")));
    scratch.trafspec("plan spec.traf --frames 18446744073709551615").exits(2).complains("over 100,000 frames");
}

#[test]
fn packets_and_criteria_are_shown_as_their_functions_make_them() {
    let spec = "\
let frame(n) = eth() / vlan(id = n) / ipv4(src = inc(10.0.0.1, count = 50), dscp = ef) / udp()
let clean(s) = s.lost == 0 and (s.reordered == 0 or s.latency.max - s.latency.min < 2 * 5us)
stream s { from = a, to = b, packet = frame(100), rate = 1%, arrives = eth() / ipv4(dst = 10.1.0.0/16) / udp() }
test t { send s for 1s, expect clean(s), expect s.sent > 0 }
test u { measure m = throughput(s, size = cycle([100B, 200B])) }
";
    let packet = "eth() / vlan(id = 100) / ipv4(src = inc(10.0.0.1, count = 50), dscp = ef) / udp()";
    let condition = "s.lost == 0 and (s.reordered == 0 or s.latency.max - s.latency.min < 10us)";
    let text = plan(spec, "");
    assert_eq!(text.matches(&format!("      s.packet = {packet}\n")).count(), 2, "{text}");
    assert!(text.contains("s.arrives = eth() / ipv4(dst = 10.1.0.0/16) / udp()\n"), "{text}");
    assert!(text.contains("s.size = cycle([100B, 200B])\n"), "{text}");
    assert!(
        text.contains(&format!("  expect clean(s)\n    that is {condition}\n  expect s.sent > 0\n  takes")),
        "{text}"
    );

    let json: Value = serde_json::from_str(&plan(spec, "--json")).unwrap();
    assert_eq!(json["tests"][0]["trials"][0]["traffic"]["s"]["contents"]["packet"], packet);
    assert_eq!(json["tests"][0]["criteria"][0], "clean(s)");
    assert_eq!(json["tests"][0]["conditions"][0], condition);
}
