//! TRex profiles, as the client library loads them.

use std::process::Command;

use serde_json::Value;
use trafspec_targets::export::tester::Tester;

use super::{FLOWS, HOSTILE, Sent, assert_same_as_pcap, checker, hold_to_pcap};
use crate::support::{Scratch, finish};

/// What an interpreter prints for each folder of each scratch's only test.
pub fn interpret(mut command: Command, scratches: &[Scratch], last: &[&str]) -> Vec<Value> {
    let folders = scratches.iter().map(|scratch| scratch.path("out").join(&scratch.list("out")[0]));
    let finished = finish(command.args(folders).args(last)).exits(0);
    finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn sent(interpreted: &Value) -> Vec<Sent> {
    let frames: Vec<(String, f64, Vec<u8>)> = serde_json::from_value(interpreted["sent"].clone()).unwrap();
    frames.into_iter().map(|(port, time, bytes)| Sent { port, time, bytes }).collect()
}

/// The attributes are on line 3.
pub fn one_stream(attributes: &str) -> String {
    format!(
        "port a {{ speed = 1Gbps }}\nport b {{ speed = 1Gbps }}\nstream s {{ from = a, to = b, {attributes} }}
        test t {{ send s\n expect s.lost == 0 }}"
    )
}

pub fn exported(spec: &str, flags: &str) -> Scratch {
    let scratch = Scratch::with_spec(spec);
    scratch.trafspec(&format!("export spec.traf -o out --to {flags}")).exits(0);
    scratch
}

pub fn text(scratch: &Scratch, file: &str) -> String {
    String::from_utf8(scratch.read(&format!("out/t/{file}"))).unwrap()
}

/// Exports an IR file in which the stream's name is hostile.
pub fn hostile(target: &str) -> Scratch {
    let spec = one_stream("packet = eth() / ipv4() / udp(), rate = 1kpps, count = 2");
    let scratch = Scratch::with_spec(&spec.replace(" s ", " victim ").replace(" s\n expect s", " victim\n expect all"));
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    let program = String::from_utf8(scratch.read("ir.json")).unwrap();
    scratch.write("ir.json", program.replace("\"victim\"", &serde_json::to_string(HOSTILE).unwrap()));
    scratch.trafspec(&format!("export ir.json -o out --to {target}")).exits(0);
    scratch
}

#[test]
fn random_specs_send_what_the_pcap_holds() {
    if checker("trex_frames.py").is_some() {
        let command = || checker("trex_frames.py").unwrap();
        hold_to_pcap(Tester::Trex, 100, 50, |scratches| {
            interpret(command(), scratches, &["--"]).iter().map(sent).collect()
        });
    }
}

#[test]
fn flows_and_awkward_fields_are_exact() {
    let Some(command) = checker("trex_frames.py") else { return };
    let awkward = [
        "packet = eth() / ipv4() / icmp(type = 8, seq = inc(0, count = 7)), size = imix",
        "packet = eth() / ipv4(id = inc(1, count = 3), checksum = bad) / udp(src = dec(3, count = 2, step = 3))",
        "packet = eth() / ipv4() / udp() / vxlan() / eth() / ipv4(src = inc(10.0.0.1, count = 4)) / udp()",
        "packet = eth() / ipv6(src = inc(2001:2::1, count = 9, step = 0:0:0:1::), dst = random(::1, ff::)) / udp()",
        "packet = eth() / ipv4() / udp(), burst = 7",
        // The server lowers a high id or label in the template.
        "packet = eth() / ipv4(id = 0xfe01) / udp()",
        "packet = eth() / vlan() / ipv4(id = inc(0xfff0, count = 9), checksum = bad) / udp()",
        "packet = eth() / ipv4(id = dec(0xfc03, count = 9), checksum = 7) / udp(src = inc(1, count = 2))",
        "packet = eth() / ipv6(flow_label = 0x12345, ecn = inc(0, count = 4)) / udp()",
        "packet = eth() / ipv6(flow_label = inc(0xabcde, count = 3), dscp = cycle([ef, cs1])) / tcp()",
        // These fields share bytes.
        "packet = eth() / vlan(id = inc(250, count = 10), pcp = inc(0, count = 8, every = 10)) / ipv4() / udp()",
        "packet = eth() / mpls(label = inc(4090, count = 9), tc = inc(0, count = 8), ttl = dec(9, count = 5)) / ipv4()",
    ];
    let specs = awkward.map(|it| one_stream(&format!("{it}, rate = 1kpps, count = 40")));
    let scratches: Vec<_> = specs.iter().map(String::as_str).chain([FLOWS]).map(|it| exported(it, "trex")).collect();
    let interpreted = interpret(command, &scratches, &["--"]);
    assert_eq!(interpreted.len(), scratches.len());
    for (scratch, interpreted) in scratches.iter().zip(&interpreted) {
        assert_same_as_pcap(scratch, &sent(interpreted), 10e-6);
        assert_eq!(interpreted["streams"][0]["flow_stats"]["enabled"], false);
    }
}

#[test]
fn names_stay_text_and_tunables_work() {
    let Some(command) = checker("trex_frames.py") else { return };
    let loaded = interpret(command, &[hostile("trex"), exported(FLOWS, "trex")], &["--", "--stats", "--cores", "2"]);
    assert_eq!(loaded[0]["streams"][0]["name"], HOSTILE);
    assert_eq!(loaded[1]["streams"][1]["flow_stats"]["enabled"], true);
    assert_eq!(loaded[1]["streams"][1]["core_id"], 1);
}

#[test]
fn limits_are_named_at_their_line() {
    let udp = "packet = eth() / ipv4() / udp(), size = imix, rate = 1%, count = 99";
    let scratch = Scratch::with_spec(&one_stream(udp));
    scratch.trafspec("export spec.traf --to trex -o out").exits(2).complains("spec.traf:3").complains("evenly");
    let profile = text(&exported(&one_stream(udp), "trex --approximate"), "a.py");
    assert!(profile.contains("# spec.traf:3: approximated: TRex spaces") && profile.contains("is not judged"));

    let icmp = "packet = eth() / ipv4() / icmp(seq = inc(0, count = 60000)), rate = 1%, count = 60000";
    let refused = Scratch::with_spec(&one_stream(icmp)).trafspec("export spec.traf --to trex -o out --approximate");
    refused.exits(2).complains("spec.traf:3").complains("cannot compute this checksum");
}

#[test]
fn the_largest_frame_and_the_size_of_a_request_are_kept_to() {
    let sized = |size| one_stream(&format!("packet = eth() / ipv4() / udp(), size = {size}B, rate = 1kpps, count = 2"));
    let refused = Scratch::with_spec(&sized(9243)).trafspec("export spec.traf --to trex -o out --approximate");
    refused.exits(2).complains("at most 9242B");

    let wide = "random(8000::, ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff)";
    let packet = format!("packet = eth(dst = 02:00:00:00:00:09) / ipv6(src = {wide}, dst = {wide}) / udp()");
    let long_lists = one_stream(&format!("{packet}, rate = 1Mpps, count = 12000"));
    Scratch::with_spec(&long_lists).trafspec("export spec.traf --to trex -o out").exits(2).complains("lists at most");
    let Some(command) = checker("trex_frames.py") else { return };
    let scratches = [exported(&sized(9242), "trex"), exported(&long_lists, "trex --approximate")];
    let interpreted = interpret(command, &scratches, &["--"]);
    assert_eq!([sent(&interpreted[0]).len(), sent(&interpreted[1]).len()], [2, 12000]);
}

#[test]
fn approximated_random_values_cover_their_range() {
    let Some(command) = checker("trex_frames.py") else { return };
    let ports = "udp(src = random(1024, 65535), dst = random(100, 199))";
    let spec = one_stream(&format!("packet = eth() / ipv4() / {ports}, rate = 1Mpps, count = 16001"));
    let frames = sent(&interpret(command, &[exported(&spec, "trex --approximate")], &["--"])[0]);
    let port = |at: usize| frames.iter().map(move |frame| u16::from_be_bytes([frame.bytes[at], frame.bytes[at + 1]]));
    assert!(port(34).min() < Some(1100) && port(34).max() > Some(65400));
    assert_eq!([port(36).min(), port(36).max()], [Some(100), Some(199)]);
}

#[test]
fn statistics_leave_out_the_streams_that_trex_would_miscount() {
    let Some(command) = checker("trex_frames.py") else { return };
    let stacks = [
        "eth() / vlan() / ipv4() / udp()",
        "eth() / mpls() / ipv4() / udp()",
        "eth() / vlan() / vlan() / ipv4() / udp()",
        "eth() / ipv4(id = inc(1, count = 9)) / udp()",
        "eth() / ipv6(ecn = 2) / udp()",
    ];
    let export = |stack: &str| exported(&one_stream(&format!("packet = {stack}, rate = 1kpps, count = 2")), "trex");
    let scratches = stacks.map(export);
    let loaded = interpret(command, &scratches, &["--", "--stats"]);
    let counted: Vec<bool> = loaded.iter().map(|it| it["streams"][0]["flow_stats"]["enabled"] == true).collect();
    assert_eq!(counted, [true, false, false, false, false]);
    assert!(text(&scratches[4], "a.py").contains("`--stats` leaves out s: it needs its `ecn`"));
    assert!(text(&export("eth() / ipv4(id = 0xfc00)"), "a.py").contains("--stats would count wrongly"));
}

#[test]
fn any_port_or_test_name_gives_a_profile_that_loads() {
    let Some(command) = checker("trex_frames.py") else { return };
    let scratch = exported(
        "port time { speed = 1Gbps }\nport b { speed = 1Gbps }\nport p for n in [1.5] { speed = 1Gbps }
        stream s { from = time, to = b, packet = eth() / ipv4() / udp(), rate = 1kpps, count = 1 }
        stream u like s { from = p[1.5] }
        test t for mode in [\"encoding=pam4\"] { send s, u }",
        "trex",
    );
    assert_eq!(scratch.list(&format!("out/{}", scratch.list("out")[0])), ["port_p-1_5.py", "port_time.py"]);
    assert_eq!(sent(&interpret(command, &[scratch], &["--"])[0]).len(), 2);
}

#[test]
fn a_routed_test_exports_with_a_script_and_takes_its_gateways_mac() {
    let Some(command) = checker("trex_frames.py") else { return };
    let spec = one_stream("packet = eth() / vlan(id = 7) / ipv4() / udp(), rate = 1kpps, count = 1").replacen(
        "speed = 1Gbps",
        "speed = 1Gbps, address = 198.18.0.2, gateway = 198.18.0.1",
        1,
    );
    let scratch = exported(&spec, "trex");
    assert!(text(&scratch, "a.py").contains("run start_traffic.py"));
    assert!(text(&scratch, "start_traffic.py").contains(r#"gateways={"198.18.0.1%7": ("198.18.0.2", [[33024, 7]])}"#));
    let loaded = interpret(command, &[scratch], &["--", "--gateway", "198.18.0.1%7=02:00:00:00:01:09"]);
    assert_eq!(sent(&loaded[0])[0].bytes[..6], [2, 0, 0, 0, 1, 9]);
}

#[test]
fn check_finds_the_mistakes_of_a_trex_lab_without_a_server() {
    let spec = one_stream("packet = eth() / ipv4() / udp(), rate = 1kpps, count = 9");
    let scratch = Scratch::with_spec(&spec.replace("s.lost == 0", "s.latency.max < 1ms"));
    let check = |a: &str, b: &str| {
        scratch.write("lab.toml", format!("[ports.a]\ndriver = 'trex'\n{a}\n[ports.b]\ndriver = 'trex'\n{b}"));
        scratch.trafspec("check spec.traf --lab lab.toml")
    };
    let first = "location = '127.0.0.1:4501;0'";
    check(first, "location = '127.0.0.1;1'").exits(0);
    check(first, "location = '127.0.0.1:4503;0'").exits(2).complains("latency.max` cannot be measured");
    check(first, "location = '127.0.0.1;0'").exits(2).complains("same `location`");
    check(first, "location = '127.0.0.1'").exits(2).complains("does not name a TRex");
    check(first, "").exits(2).complains("has no `location`");
    // A lab that serves only for `export` needs no servers.
    check("", "").exits(0);
}
