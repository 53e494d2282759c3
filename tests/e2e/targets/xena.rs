//! Xena port configurations, as xoa-driver parses them.

use std::collections::BTreeMap;

use serde_json::json;
use trafspec_targets::export::tester::Tester;
use trafspec_wire::checksum::sum;

use super::trex::{exported, hostile, interpret, one_stream, sent, text};
use super::{FLOWS, assert_same_as_pcap, checker, hold_to_pcap};
use crate::support::{Scratch, finish, project};

#[test]
fn random_specs_send_what_the_pcap_holds() {
    if checker("xena_frames.py").is_some() {
        let command = || checker("xena_frames.py").unwrap();
        hold_to_pcap(Tester::Xena, 150, 15, |scratches| {
            interpret(command(), scratches, &[]).iter().map(sent).collect()
        });
    }
}

#[test]
fn small_frames_nested_counters_and_short_conversations_are_exact() {
    let Some(command) = checker("xena_frames.py") else { return };
    let nested = "packet = eth() / ipv4(src = inc(10.0.255.254, count = 4), dscp = cycle([af21, af11]))
        / udp(src = inc(7, count = 3, every = 4)), size = 64B, rate = 100%, count = 40";
    let flow = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
        flow f { from = a, to = b, rate = 1kcps, count = 20, step_delay = 128us
          packet = eth() / ipv6(src = 2001:2::1, dst = 2001:2::2) / tcp(src = inc(1024, count = 20), dst = 80) }
        test t { send f }";
    let scratches = [exported(&one_stream(nested), "xena"), exported(flow, "xena"), hostile("xena")];
    let interpreted = interpret(command, &scratches, &[]);
    assert_eq!(interpreted.len(), scratches.len());
    scratches.iter().zip(&interpreted).for_each(|(scratch, it)| assert_same_as_pcap(scratch, &sent(it), 1e-7));
    assert!(text(&scratches[0], "b.xpc").contains("P_TPLDMODE MICRO"));
    assert!(text(&scratches[1], "a.xpc").contains("P_TXMODE BURST"));
    assert!(text(&scratches[2], "a.xpc").contains("PS_COMMENT [0] \"a'; exit 9;"));
}

#[test]
fn approximated_flows_are_still_conversations() {
    let Some(command) = checker("xena_frames.py") else { return };
    Scratch::with_spec(FLOWS).trafspec("export spec.traf --to xena -o out").exits(2).complains("only whole ports");
    let scratches = [exported(FLOWS, "xena --approximate")];
    assert!(text(&scratches[0], "a.xpc").contains("approximated: Xena delays only whole ports"));
    let mut frames = sent(&interpret(command, &scratches, &[])[0]);
    frames.sort_by(|a, b| a.time.total_cmp(&b.time));
    let mut conversations = BTreeMap::<_, Vec<_>>::new();
    for frame in &frames {
        let (address, port) = if frame.port == "a" { (26, 34) } else { (30, 36) };
        let key = (frame.bytes[23], &frame.bytes[address..][..4], &frame.bytes[port..][..2]);
        conversations.entry(key).or_default().push(frame);
        assert_eq!(sum(&frame.bytes[14..34]), 0xffff);
    }
    assert_eq!(conversations.len(), 60);
    for ((protocol, ..), steps) in conversations {
        assert!(steps.windows(2).all(|pair| pair[1].time - pair[0].time > 0.999e-3));
        let sides: String = steps.iter().map(|step| step.port.as_str()).collect();
        assert_eq!(sides, if protocol == 6 { "abaababa" } else { "ab" });
        // As a firewall would: each segment starts where its side stopped, and acknowledges all of the other's.
        let mut next = [None; 2];
        for step in steps.iter().filter(|_| protocol == 6) {
            let (side, bytes) = (usize::from(step.port == "b"), &step.bytes);
            let number = |at: usize| u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap());
            assert_eq!(next[side].unwrap_or(number(38)), number(38));
            assert_eq!(next[1 - side], (bytes[47] & 16 != 0).then(|| number(42)));
            let data = (number(14) & 0xffff) - 20 - 4 * u32::from(bytes[46] >> 4);
            next[side] = Some(number(38) + data + (bytes[47] & 3).count_ones());
        }
    }
}

#[test]
fn ports_answer_for_their_addresses_and_a_script_resolves_their_gateways() {
    let router = std::fs::read_to_string(project("specs/router.traf")).unwrap();
    let (streams, _) = router.split_once("test forwards").unwrap();
    let others = "stream near like v4 { packet = eth() / vlan(id = 7) / ipv4(dst = 198.18.0.9) / udp() }
        stream direct like v4 { packet = eth(dst = 02:00:00:00:00:77) / ipv4() / udp() }";
    let scratch = Scratch::with_spec(&format!("{streams}{others}\ntest t {{ send v4, v6, near, direct for 20ms }}"));
    scratch.trafspec("export spec.traf --to xena -o out").exits(0).complains("resolve_gateways.py");
    assert!(text(&scratch, "a.xpc").contains("must run at 1Gbps"));
    let run =
        |more: &[&str]| Some(finish(checker("xena_chassis.py")?.arg(scratch.path("out/t")).args(more)).exits(0).json());
    let Some(loaded) = run(&[]) else { return };
    assert_eq!(loaded["code"], 0, "{loaded:#}");
    assert_eq!(loaded["macs"]["a"], json!(["029900000001", "029900000001", "029900070001", "020000000077"]));
    let ipv4 = (2..12).map(|host| format!("198.18.1.{host}"));
    let ipv6 = (2..12).map(|host| format!("2001:2:0:1::{host:x}"));
    assert_eq!(loaded["answered"]["b"], json!(ipv4.chain(ipv6).collect::<Vec<_>>()));

    let unanswered = run(&["silent"]).unwrap();
    assert_eq!(unanswered["said"], "the gateway 198.18.0.1 did not answer port 'a'\n");
    assert_eq!(unanswered["macs"]["a"].as_array().unwrap().len(), 4, "the script's own stream is gone");
}

#[test]
fn an_approximated_rate_is_the_nearest_of_any_unit() {
    let spec = one_stream("packet = eth() / ipv4() / udp(), size = inc(100B, count = 9), rate = 1.25Mbps, count = 90");
    let file = text(&exported(&spec.replace("1Gbps", "100Gbps"), "xena --approximate"), "a.xpc");
    // The mean frame is 104B, which takes 124B on the wire.
    assert!(file.contains("PS_RATEL2BPS [0] 1048387\n"), "{file}");
}

#[test]
fn limits_are_named_at_their_line() {
    for (packet, limit) in [
        ("ipv4() / udp(src = cycle([1, 9, 2]))", "no lists of values"),
        ("ipv4() / icmp(seq = inc(0, count = 5))", "computes only right checksums"),
        ("ipv4(src = inc(10.0.255.255, count = 2, every = 2)) / udp()", "repeats a value only"),
    ] {
        let scratch = Scratch::with_spec(&one_stream(&format!("packet = eth() / {packet}, rate = 1%, count = 9")));
        let refused = scratch.trafspec("export spec.traf --to xena -o out --approximate");
        refused.exits(2).complains("spec.traf:3").complains(limit);
    }
    let imix = one_stream("packet = eth() / ipv4() / udp(), size = imix, rate = 1%, count = 99");
    let file = text(&exported(&imix, "xena --approximate"), "a.xpc");
    assert!(file.contains(";spec.traf:3: approximated: Xena mixes sizes"), "{file}");
    assert!(file.contains("P_MIXWEIGHTS 0 0 58 0 0 0 0 0 0 0 0 34 0 8 0 0\n"), "{file}");
}
