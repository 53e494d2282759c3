//! TRex profiles, as the client library loads them.

use std::process::Command;

use serde_json::Value;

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
    let Some(command) = checker("trex_frames.py") else { return };
    hold_to_pcap("trex", 60, 40, |scratches| interpret(command, scratches, &["--"]).iter().map(sent).collect());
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
