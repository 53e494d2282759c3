//! Connections at scale: their plan, their warnings, the simulator's table, and flows as tshark reads them.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::captures::tshark::dissect;
use crate::support::{Scratch, require, shared};

const SCALED: &str = "--set cps=5kcps --set held=15k --set duration=10s --set speed=100Mbps";
const TABLE: &str = "table(size = 40M, rate = 8Mcps, aging = aging)";
const PORTS: &str = "port a { speed = 10Gbps }\nport b { speed = 10Gbps }\n";

/// The outside example with this table.
fn hero(table: &str) -> Scratch {
    let text = std::fs::read_to_string(shared("examples/hero.traf")).unwrap();
    assert!(text.contains(TABLE));
    Scratch::with_spec(&text.replace(TABLE, table))
}

#[track_caller]
fn number(json: &Json) -> f64 {
    json.as_f64().unwrap_or_else(|| panic!("{json} is no number"))
}

fn plan(scratch: &Scratch, sets: &str) -> Json {
    scratch.trafspec(&format!("plan spec.traf --json {sets}")).exits(0).json()["tests"][0]["trials"][0].take()
}

fn run(scratch: &Scratch, sets: &str, code: i32) -> Json {
    scratch.trafspec(&format!("run spec.traf --json out.json {sets}")).exits(code);
    scratch.json("out.json")["tests"][0]["trials"][0].take()
}

fn lost_by_step(trial: &Json, flow: &str) -> Vec<f64> {
    trial["steps"][flow].as_array().unwrap().iter().map(|step| number(&step["lost"])).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn full_scale_fills_both_links_with_no_warning() {
    let scratch = hero(TABLE);
    for sets in ["", SCALED] {
        let checked = scratch.trafspec(&format!("check spec.traf {sets}")).exits(0);
        assert!(!checked.stderr.contains("warning"), "{}", checked.stderr);
    }
    let trial = plan(&scratch, "");
    for port in ["local", "remote"] {
        assert!((number(&trial["ports"][port]["tx"]["bps"]) - 99e9).abs() < 1.0, "{}", trial["ports"]);
    }
    assert_eq!(trial["traffic"].as_object().unwrap().len(), 5);
    let churn = &trial["traffic"]["churn"];
    assert_eq!([&churn["client"]["frames"], &churn["server"]["frames"]].map(number), [2e9, 1e9]);
    // The held, 5ms of churn, and the bulk streams' tuples, which both directions share.
    let connections = &trial["connections"];
    assert_eq!(connections["peak"], 30_000_000 + 25_000 + 64);
    assert_eq!([&connections["flow_operations"], &connections["last"]].map(number), [20e6, 0.0]);
    scratch.trafspec("plan spec.traf").exits(0).prints("at most 30,025,064 open").prints("flow churn server");
}

#[test]
#[ignore = "needs ../shared"]
fn scaled_down_it_passes_and_the_probe_follows_the_prediction() {
    let scratch = hero(TABLE);
    let (predicted, trial) = (number(&plan(&scratch, SCALED)["connections"]["peak"]), run(&scratch, SCALED, 0));
    assert_eq!(predicted, 30_089.0);
    assert!((number(&trial["probes"]["connections"]["max"]) - predicted).abs() <= 2.0, "{}", trial["probes"]);
}

#[test]
#[ignore = "needs ../shared"]
fn a_table_too_small_refuses_new_connections() {
    let scratch = hero("table(size = 20k, aging = aging)");
    scratch.trafspec(&format!("check spec.traf {SCALED}")).exits(0).complains("holds 20,000 connections, and 30,089");
    let trial = run(&scratch, SCALED, 1);
    assert_eq!(number(&trial["probes"]["connections"]["max"]), 20_000.0);
    let lost = lost_by_step(&trial, "held_tcp");
    assert!((lost[0] - 5000.0).abs() <= 2.0 && lost.iter().all(|&step| step == lost[0]), "{lost:?}");
}

#[test]
#[ignore = "needs ../shared"]
fn ageing_shorter_than_the_keepalive_drops_the_second_round() {
    let scratch = hero("table(aging = 4s)");
    scratch
        .trafspec(&format!("check spec.traf {SCALED}"))
        .exits(0)
        .complains("silent for 4.899s, and ages out after 4s");
    let trial = run(&scratch, SCALED, 1);
    assert_eq!(lost_by_step(&trial, "held_tcp")[..7], [0.0, 0.0, 0.0, 0.0, 0.0, 15_000.0, 15_000.0]);
    assert_eq!(trial["traffic"]["churn"]["lost"], 0);
}

#[test]
#[ignore = "needs ../shared"]
fn a_table_too_slow_opens_only_its_rate() {
    let scratch = hero("table(rate = 4kcps, aging = aging)");
    scratch.trafspec(&format!("check spec.traf {SCALED}")).exits(0).complains("the table opens 4,000cps");
    let trial = run(&scratch, SCALED, 1);
    let lost = lost_by_step(&trial, "churn");
    assert!(lost[0] >= 9_990.0 && lost.iter().all(|&step| step == lost[0]), "{lost:?}");
}

#[test]
fn the_table_lasts_through_trials_and_waits() {
    let stream = |name: &str, headers: &str| {
        format!("stream {name} {{ from = a, to = b, rate = 1kpps, count = 10, packet = eth() / ipv4() / {headers} }}\n")
    };
    let tcp = |flag: &str| stream(&format!("{flag}s"), &format!("tcp(src = inc(1, count = 10), flags = [{flag}])"));
    let spec = [PORTS.to_owned(), tcp("syn"), tcp("ack"), tcp("rst"), stream("ping", "icmp()")].concat()
        + "dut d { connections = table(aging = 10s) }
        test t {
          trial unknown { send acks, ping }
          trial opened { send syns }
          wait 7s
          trial known { send acks, ping \n watch connections every 5ms }
          wait 9s
          trial aged { send acks }
          trial reset { send syns \n send rsts after 1s \n watch connections every 5ms }
          expect unknown.acks.lost == 10 and unknown.ping.lost == 0
          expect known.all.lost == 0 and known.connections.min == 10 and known.connections.max == 10
          expect aged.acks.lost == 10
          expect reset.all.lost == 0 and reset.connections.max == 10 and reset.connections.last == 0
        }";
    Scratch::with_spec(&spec).trafspec("run spec.traf").exits(0);
}

#[test]
fn check_shows_the_arithmetic_of_a_flow_that_cannot_work() {
    let check = |dut: &str, src: &str, rest: &str, test: &str| {
        let packet = format!("eth() / ipv4(src = {src}) / udp(src = inc(1024, count = 64512), dst = 53)");
        let flow = format!("flow f {{ from = a, to = b, rate = 300kcps, packet = {packet}, {rest} }}");
        Scratch::with_spec(&format!("{PORTS}dut d {{ {dut} }}\n{flow}\ntest t {{ {test} }}"))
            .trafspec("check spec.traf")
    };
    let (aging, one, alone) = ("connections = table(aging = 5s)", "198.18.0.1", "steps = [client()]");
    let (both, send) = ("steps = [client(), server()]", "send f for 10s");
    check(aging, one, alone, send)
        .exits(2)
        .complains("needs 1,500,000 tuples, has 64,512; 24 client addresses would do");
    check(aging, "inc(198.18.0.1, count = 24, every = 64512)", alone, send).exits(0);
    check(aging, "inc(198.18.0.1, count = 24)", alone, send).exits(2).complains("come round together");
    check(aging, one, alone, "send f for 200ms").exits(0);
    check(aging, "random(198.18.0.1, 198.18.0.200)", alone, send).exits(0).complains("a tuple that is still open");
    check("latency = 2ms", one, both, send).exits(0).complains("raise `step_delay`");
    check("", one, both, "measure m = connection_rate(f)").exits(0).complains("nothing empties the table");
    check("connections = table(aging = 0s)", one, both, send).exits(2).complains("`aging`");
}

#[test]
fn tshark_flags_nothing_in_exported_flows() {
    if !require("tshark") {
        return;
    }
    let v4 = "ipv4(src = inc(198.18.0.1, count = 7), dst = 198.19.0.1)";
    let v6 = "ipv6(src = inc(2001:2::1, count = 7), dst = 2001:2::1:1)";
    let tunnel = "ipv4(src = 192.0.2.1, dst = 192.0.2.2) / udp(src = 50000) / vxlan(vni = 5) / eth()";
    let data = "repeat(3, [client(psh, ack, size = 301B), server(size = 900B), server(size = 200B), client()])";
    let flows = [
        (v4.to_owned(), "handshake, teardown".to_owned(), 6),
        (v6.to_owned(), format!("handshake, {data}, teardown"), 18),
        (format!("{tunnel} / {v4}"), format!("handshake, {data}, teardown"), 18),
        (format!("{tunnel} / {v6}"), "handshake, server(fin, ack), client(fin, ack), server()".to_owned(), 6),
        (v4.to_owned(), format!("handshake, {data}, server(fin, ack), client(fin, ack), server()"), 18),
    ];
    let mut spec = format!("{PORTS}test t {{\n");
    for (at, (headers, steps, _)) in flows.iter().enumerate() {
        spec += &format!(
            "flow f{at} {{ from = a, to = b, rate = 3kcps, count = 50, order = shuffled, steps = [{steps}]\n\
             packet = eth() / {headers} / tcp(src = inc(20000, count = 50), dst = 61000 + {at}) }}\nsend f{at}\n"
        );
    }
    let scratch = Scratch::with_spec(&(spec + "}\n"));
    scratch.trafspec("export spec.traf --to pcapng -o out").exits(0);
    let fields = [
        "frame.interface_id",
        "tcp.stream",
        "tcp.analysis.flags",
        "tcp.analysis.acks_frame",
        "tcp.checksum.status",
        "ip.checksum.status",
        "udp.checksum.status",
        "_ws.expert.severity",
    ];
    let frames = dissect(&scratch, "out/t/traffic.pcapng", &["tcp.analyze_sequence_numbers:true"], &fields);
    assert_eq!(frames.len(), flows.iter().map(|flow| 50 * flow.2).sum::<usize>());
    let distinct = |field| frames.iter().map(|frame| frame.number(field)).collect::<BTreeSet<_>>().len();
    assert_eq!([distinct("frame.interface_id"), distinct("tcp.stream")], [2, 250]);
    // The analysis ran: it paired at least each SYN and FIN with its acknowledgement.
    assert!(frames.iter().filter(|frame| !frame.all("tcp.analysis.acks_frame").is_empty()).count() >= 4 * 250);
    const WARNING: u64 = 0x60_0000;
    for frame in &frames {
        assert!(frame.all("tcp.analysis.flags").is_empty(), "{frame:?}");
        assert!(frame.numbers("_ws.expert.severity").iter().all(|&severity| severity < WARNING), "{frame:?}");
        assert_eq!(frame.numbers("tcp.checksum.status"), [1], "{frame:?}");
        assert!(frame.numbers("ip.checksum.status").iter().all(|&status| status == 1), "{frame:?}");
        assert!(!frame.numbers("udp.checksum.status").contains(&0), "{frame:?}");
    }
}
