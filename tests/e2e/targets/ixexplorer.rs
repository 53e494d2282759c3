//! The IxExplorer script, run by tclsh against the stand-in in tests/checkers/ixtclhal.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use trafspec_targets::export::tester::Tester;

use super::{FLOWS, HOSTILE, Sent, assert_same_as_pcap, hold_to_pcap};
use crate::support::{Finished, Scratch, finish, project, require};

pub(super) const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\n";
pub(super) const EXPORT: &str = "export spec.traf --to ixexplorer -o out";

pub(super) fn spec(attributes: &str, criteria: &str) -> Scratch {
    let packet = if attributes.contains("packet") { "" } else { "packet = eth() / ipv4() / udp()," };
    Scratch::with_spec(&format!(
        "{PORTS}stream s {{ from = a, to = b, rate = 1000pps, count = 100, {packet} {attributes} }}
         test t {{ send s\n {criteria} }}"
    ))
}

pub(super) fn exported(scratch: Scratch) -> Scratch {
    scratch.trafspec(EXPORT).exits(0);
    scratch
}

fn tclsh(scratch: &Scratch, test: &str) -> Command {
    script(scratch, &format!("{test}/test.tcl"))
}

/// Runs a script below `out`, with three ports on the stand-in.
pub(super) fn script(scratch: &Scratch, path: &str) -> Command {
    let mut command = scratch.command("tclsh");
    command.arg(format!("out/{path}")).env("TCLLIBPATH", format!("{{{}}}", project("tests/checkers").display()));
    command.envs((1..=3).map(|port| (format!("TRAFSPEC_PORT_{port}"), format!("stand-in;1;{port}"))));
    command
}

pub(super) fn run(scratch: &Scratch, faults: &str) -> Finished {
    finish(tclsh(scratch, "t").env("IX_FAULTS", faults))
}

pub(super) fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.read(&format!("out/{name}"))).unwrap()
}

pub(super) fn frames(scratch: &Scratch) -> Vec<Sent> {
    let finished = finish(tclsh(scratch, "t").env("IX_FRAMES", "1"));
    assert!(matches!(finished.code, Some(0 | 3)) && finished.stderr.is_empty(), "{}", finished.stderr);
    let frame = |line: &str| {
        let [port, time, hex] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        Sent { port: if port == "1" { "a" } else { "b" }.to_owned(), time: time.parse().unwrap(), bytes }
    };
    finished.stdout.lines().filter_map(|line| line.strip_prefix("frame ")).map(frame).collect()
}

#[test]
fn random_specs_send_what_the_pcap_holds() {
    if require("tclsh") {
        hold_to_pcap(Tester::IxExplorer, 60, 40, |all| all.iter().map(frames).collect());
    }
}

#[test]
fn flows_bursts_and_unusual_headers_send_what_the_pcap_holds() {
    if !require("tclsh") {
        return;
    }
    let streams = [
        "burst = 10",
        "packet = eth() / ipv4(dst = inc(10.0.0.1, count = 3)) / icmp(type = 8, seq = inc(1, count = 7))",
        "packet = eth() / arp(target_ip = inc(10.0.0.1, count = 9))",
        "packet = eth() / ipv4(checksum = bad, ecn = 3, df = true) / udp(checksum = bad)",
        "packet = eth() / vlan(id = inc(1, count = 4), pcp = inc(0, count = 3)) / ipv6() / tcp(flags = [ece])",
        "packet = eth() / ipv4() / udp() / vxlan() / eth() / ipv4() / udp(src = inc(1, count = 5))",
    ];
    for scratch in streams.map(|it| spec(it, "")).into_iter().chain([Scratch::with_spec(FLOWS)]).map(exported) {
        assert_same_as_pcap(&scratch, &frames(&scratch), 20e-6);
    }
}

#[test]
fn fields_that_share_a_byte_keep_their_own_bits() {
    if !require("tclsh") {
        return;
    }
    let headers = [
        "vlan(id = inc(250, count = 10), pcp = inc(0, count = 8, every = 10)) / ipv4()",
        "vlan(id = inc(1, count = 7), pcp = inc(0, count = 3), dei = cycle([false, true])) / ipv4()",
        "vlan(id = dec(513, count = 3), dei = cycle([false, true])) / vlan(id = inc(0, count = 5, step = 256)) / ipv4()",
        "mpls(label = inc(14, count = 5), tc = inc(0, count = 3)) / ipv4()",
        "mpls(label = inc(16, count = 5, step = 16), tc = inc(0, count = 3)) / ipv4()",
        "ipv4(dscp = inc(8, count = 5), ecn = inc(0, count = 3), df = cycle([false, true]))",
        "ipv6(dscp = inc(2, count = 5), ecn = inc(0, count = 3), flow_label = inc(65534, count = 7))",
        "ipv6(dst = inc(2001:2:0:fe::1, count = 5, step = 0:0:0:1::))",
    ];
    for headers in headers {
        let scratch = exported(spec(&format!("packet = eth() / {headers} / udp(), size = 128B"), ""));
        assert_same_as_pcap(&scratch, &frames(&scratch), 20e-6);
    }
}

#[test]
fn a_long_random_field_is_left_to_the_card_and_stays_in_its_range() {
    if !require("tclsh") {
        return;
    }
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}stream s {{ from = a, to = b, rate = 1Mpps, packet = eth() / vlan(id = random(100, 700), pcp = 5) / ipv4() / udp() }}
         test t {{ send s for 1s }}"
    ));
    scratch.trafspec(EXPORT).exits(2).complains("random values");
    scratch.trafspec(&format!("{EXPORT} --approximate")).exits(0).complains("from 256 to 511");
    let script = text(&scratch, "t/test.tcl");
    assert!(script.lines().count() < 150, "{script}");
    scratch.write("out/t/test.tcl", script.replace(" 1000000\n", " 200\n").replace("frames 1000000", "frames 200"));
    let tags: BTreeSet<u16> =
        frames(&scratch).iter().map(|it| u16::from_be_bytes([it.bytes[14], it.bytes[15]])).collect();
    assert!(tags.len() > 100 && tags.iter().all(|tag| (0xa100..=0xa1ff).contains(tag)), "{tags:x?}");
}

#[test]
fn every_failed_call_releases_the_ports() {
    if !require("tclsh") {
        return;
    }
    // The stand-in exits with 9 while it has an owner.
    let scratch = exported(spec("", "expect s.lost == 0"));
    for call in [
        "ixTakeOwnership*2*",
        "ixCheckLinkState*",
        "udp set *",
        "stream set *",
        "ixStartTransmit*",
        "ixStopPacketGroups*",
        "stat get *",
        "ixWriteConfig*-noP*",
    ] {
        run(&scratch, &format!("refuse {{{call}}}")).exits(3).complains("returned 1");
    }
    finish(tclsh(&scratch, "t").env_remove("TRAFSPEC_PORT_2")).exits(2).complains("port b needs a location");
    scratch.trafspec(&format!("{EXPORT} --config-only")).exits(0);
    run(&scratch, "refuse ixStartTransmit*").exits(0).prints("Nothing was sent");
}

#[test]
fn the_stand_in_rejects_unknown_words_and_wrong_order() {
    if !require("tclsh") {
        return;
    }
    let scratch = exported(spec("", ""));
    for (file, right, wrong, why) in [
        ("test", "-framesize", "-frameSize", "has no -frameSize"),
        ("test", "stopStream", "stop", "cannot be stop"),
        ("test", "check udp set", "check udp write", "has no write"),
        ("trafspec", "onPorts ixCheckLinkState", "#", "must come first"),
        ("trafspec", "check stream set", "check packetGroup setTx", "before its stream"),
        ("trafspec", "atEnd ixClearOwnership", "#", "still owned"),
        ("trafspec", "udf config -continuousCount true", "", "does not simply count"),
        ("trafspec", "waitUntil [largest $end 1]", "onPorts ixCheckTransmitDone 0", "first second"),
        ("trafspec", "[portNumbers] -noProtocolServer", "{}", "not written"),
    ] {
        let path = format!("t/{file}.tcl");
        let sound = text(&scratch, &path);
        assert!(sound.contains(right), "{right}");
        scratch.write(&format!("out/{path}"), sound.replace(right, wrong));
        run(&scratch, "").exits(9).complains("REJECTED").complains(why);
        scratch.write(&format!("out/{path}"), sound);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_stand_in_knows_only_published_words() {
    // The list is not ours to ship.
    let published = fs::read_to_string(crate::support::shared("reference/ixtclhal-vocabulary.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = published.lines().map(|line| line.split('\t').collect()).collect();
    for line in fs::read_to_string(project("tests/checkers/ixtclhal/words.txt")).unwrap().lines() {
        let (command, words) = line.split_once(' ').unwrap_or((line, ""));
        for word in words.split(' ') {
            let (name, values) = word.split_once('=').unwrap_or((word, ""));
            let row = rows.iter().find(|row| row[..2] == [command, name]).unwrap_or_else(|| panic!("{command} {name}"));
            assert!(values.split_terminator(',').all(|value| row[3].split(',').any(|it| it == value)), "{word}");
        }
    }
}

#[test]
fn the_labs_udf_count_is_checked_against_the_port() {
    if !require("tclsh") {
        return;
    }
    let long = "inc(1, count = 5000)";
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}stream s {{ from = a, to = b, rate = 1Mpps
           packet = eth() / ipv4(id = {long}) / tcp(src = {long}, dst = {long}, window = {long}) }}
         test t {{ send s for 1s }}"
    ));
    scratch.trafspec(EXPORT).exits(2).complains("no UDF left").complains("spec.traf:4");
    let port = |name, at| format!("[ports.{name}]\ndriver = 'ixexplorer'\nlocation = 'stand-in;1;{at}'\nudfs = 5\n");
    scratch.write("lab.toml", port("a", 1) + &port("b", 2));
    scratch.trafspec(&format!("{EXPORT} --lab lab.toml")).exits(0);
    finish(tclsh(&scratch, "t").env_remove("TRAFSPEC_PORT_1")).exits(3).complains("has 4 UDFs");
    run(&scratch, "udfs 5").exits(0);
}

#[test]
fn differences_are_refused_or_listed() {
    let scratch = spec("size = imix", "");
    scratch.trafspec(EXPORT).exits(2).complains("spec.traf:3");
    scratch.trafspec(&format!("{EXPORT} --approximate")).exits(0);
    assert!(text(&scratch, "t/test.tcl").contains("addPair 594 4"));
    for name in ["t/test.tcl", "t/streams.txt"] {
        assert!(text(&scratch, name).contains("spec.traf:3: approximated: IxExplorer has no order of sizes"));
    }
    assert!(text(&scratch, "t/streams.txt").contains("IPV4: [  22] ttl          = 64"));
}

#[test]
fn hostile_names_stay_text() {
    if !require("tclsh") {
        return;
    }
    let scratch = spec("", "expect s.lost == 0");
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    let (mut program, hostile) = (String::from_utf8(scratch.read("ir.json")).unwrap(), serde_json::json!(HOSTILE));
    for (key, value) in [("name", "s"), ("name", "a"), ("name", "t"), ("source", "s.lost == 0")] {
        let written = format!("\"{key}\": \"{value}\"");
        assert!(program.contains(&written), "{written}");
        program = program.replace(&written, &format!("\"{key}\": {hostile}"));
    }
    scratch.write("ir.json", program);
    scratch.trafspec("export ir.json --to ixexplorer -o out").exits(0);
    let ran = finish(&mut script(&scratch, "t/run.tcl")).exits(0).prints("PASS  a\"; exit 9; [exit 8] $x {\\\n");
    assert!(!ran.stdout.contains('\r'));
    let test = &scratch.json("out/t/results.json")["tests"][0];
    assert_eq!([&test["name"], &test["checks"][0]["source"]], [HOSTILE; 2]);
    assert_eq!(test["trials"][0]["traffic"][HOSTILE]["sent"], 100);
}

#[test]
fn the_hero_tests_connections_are_six_delayed_streams() {
    if !require("tclsh") {
        return;
    }
    let scratch = Scratch::with_spec(
        "port a { speed = 100Gbps }\nport b { speed = 100Gbps }
         flow churn { from = a, to = b, rate = 5Mcps, order = shuffled
           packet = eth() / ipv4() / udp() / vxlan(vni = inc(1, count = 64)) / eth()
                  / ipv4(src = inc(192.3.0.0, count = 65536)) / tcp(src = inc(1024, count = 60001), dst = 80) }
         test t { send churn after 1s for 100s\n expect all.lost == 0 }",
    );
    scratch.trafspec(EXPORT).exits(2);
    scratch.trafspec(&format!("{EXPORT} --approximate")).exits(0);
    let script = text(&scratch, "t/test.tcl");
    let delays = script.lines().filter_map(|line| line.trim().strip_prefix("stream config -startTxDelay "));
    let mut delays: Vec<f64> = delays.map(|delay| delay.trim().parse::<f64>().unwrap() / 1e6).collect();
    delays.sort_by(f64::total_cmp);
    assert_eq!(delays, [1000.0, 1001.0, 1002.0, 1003.0, 1004.0, 1005.0]);
    run(&scratch, "").exits(3).prints("sent 500000000");
    run(&scratch, "lost 1").exits(1);
}
