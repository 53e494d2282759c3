//! `run --capture` beside a Linux router that harms frames, read back with tshark.

use crate::support::lab::{Lab, on_both_drivers, on_router_ports};
use crate::support::require;

on_both_drivers!(harmed_frames_are_kept_past_the_limit_and_name_their_field);

const V4: &str = "eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2, dscp = af11)";
const ARRIVES: &str = "eth() / ipv4(dscp = af11, ttl = 63) / udp()";
const NTH: &str = "numgen inc mod 100 == 50";

/// A stream's name and `arrives`, what the router does to it, and the comment on its first harmed frame.
#[rustfmt::skip]
const CASES: [(&str, &str, &str, &str); 8] = [
    ("remarked", ARRIVES, "ip dscp set cs0", "50 altered: ipv4.dscp: expected af11, got be\n"),
    ("astray", ARRIVES, "meta mark set 1", "50 misdirected: port: expected b, got c\n"),
    ("flipped", ARRIVES, "@th,160,8 set 0xff", "50 corrupted: payload byte 12: expected 0x00, got 0xff\n"),
    ("unmended", ARRIVES, "@th,48,16 set 0x1234", "50 corrupted: udp.checksum: expected 0x"),
    ("stretched", ARRIVES, "@th,32,16 set 80", "50 corrupted: udp.length: expected 90, got 80\n"),
    ("unsigned", ARRIVES, "@th,704,16 set 0", "unknown corrupted: signature: expected "),
    ("untagged", "eth() / vlan(id = 7) / ipv4(ttl = 63) / udp()", "accept",
     "0 altered: vlan: missing header; headers: expected eth / vlan / ipv4 / udp, got eth / ipv4 / udp\n"),
    ("routed", "eth()", "accept", "0 altered: ipv4: extra header; headers: expected eth, got eth / ipv4 / udp\n"),
];

fn harmed_frames_are_kept_past_the_limit_and_name_their_field(driver: &str) {
    if !require("tshark") {
        return;
    }
    let (mut streams, mut rules) = (String::new(), String::new());
    for (port, (name, arrives, fault, _)) in (61000..).zip(CASES) {
        rules += &format!("udp dport {port} {NTH} {fault}\n");
        streams += &format!(
            "stream {name} {{ from = a, to = b, rate = 1000pps, count = 100, size = 128B
               packet = {V4} / udp(src = 7, dst = {port}), arrives = {arrives} }}\n"
        );
    }
    let test =
        format!("test t {{ send {}\n settle 300ms\n expect all.lost == 0 }}", CASES.map(|case| case.0).join(", "));
    let run = Lab::new(driver)
        .with(
            "--nft",
            &format!("table ip faults {{ chain in {{ type filter hook prerouting priority 0\n{rules} }}; }}"),
        )
        .with("--device", "ip rule add fwmark 1 table 7; ip route add default via 198.18.2.2 table 7")
        .script(
            "(run --capture kept --capture-limit 4KiB) || status=$?
             tshark -n -r kept/t/arrived.pcapng -T fields -e frame.interface_name -e frame.comment
             exit $status",
        )
        .run(&on_router_ports(&(streams + &test)))
        .exits(1)
        .says("leaves out");
    for (name, _, _, comment) in CASES {
        let line = format!("\n{}\tstream {name} frame {comment}", if name == "astray" { "c" } else { "b" });
        assert!(run.output.contains(&line), "no {line:?} in:\n{}", run.output);
    }
    // Six frames were harmed, and two streams give ten examples each. 4KiB has room for 25 frames.
    let frames = run.output.lines().filter(|line| matches!(line.split_once('\t'), Some(("a" | "b" | "c", _))));
    let (annotated, plain): (Vec<_>, Vec<_>) = frames.partition(|line| line.contains("stream"));
    assert_eq!(annotated.len(), 26, "{}", run.output);
    assert!((1..50).contains(&plain.len()), "{}", run.output);
    assert!(!annotated.iter().any(|line| line.contains("ttl") || line.contains("eth.")), "{}", run.output);
}
