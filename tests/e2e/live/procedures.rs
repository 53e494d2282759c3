//! Searches find the rates that the kernel's shapers were given.

use serde_json::Value;

use crate::support::lab::{Lab, Run, on_both_drivers, on_router_ports};

on_both_drivers!(
    throughput_finds_a_token_bucket,
    class_throughput_finds_htb_classes,
    a_search_stops_at_the_testers_limit,
    a_suite_keeps_its_finished_tests,
);

const STREAM: &str =
    "stream s { from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(), rate = 1000pps }";

/// A trial that loses frames after a longer stall than this is tried again.
fn punctual(lab: Lab, lateness: &str) -> Lab {
    lab.edit("'50%'", "'1%'").edit("'3s'", &format!("'{lateness}'"))
}

fn measure(run: &Run) -> &Value {
    &run.results["tests"][0]["measures"]["t"]
}

#[track_caller]
fn assert_near(run: &Run, found: &Value, expected: f64, within: f64) {
    println!("found {found} for {expected}\n{}", run.output);
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() <= within);
}

fn throughput_finds_a_token_bucket(driver: &str) {
    // The bucket and the queue hold 50ms together: enough for a stall, and too little to pass a rate 3% too high.
    let shaper = "tc qdisc add dev r1 root stab overhead 24 tbf rate 20mbit burst 62500 limit 62500";
    let test = "test tbf { measure t = throughput(s, size = 512B, duration = 2s, settle = 100ms, resolution = 1%) }";
    // A slower port would need fewer trials, but leave a sender that stalled no room to catch up.
    let spec = on_router_ports(&format!("{STREAM}\n{test}")).replace("1Gbps", "50Mbps");
    let run = punctual(Lab::new(driver), "30ms").with("--device", shaper).run(&spec).exits(0);
    assert_near(&run, &measure(&run)["pps"], 4699.0, 0.02);
}

fn class_throughput_finds_htb_classes(driver: &str) {
    // Each port is three times as fast as its class, so six trials settle each.
    let spec = "port ingress for i in 1..3 { speed = (4 - i) * 12Mbps }
        port egress { speed = 100Mbps }
        let marked(code) = eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.2, dscp = code) / udp()
        stream gold { from = ingress[1], to = egress, packet = marked(af41), size = 512B, rate = 45% }
        stream silver like gold { from = ingress[2], packet = marked(af21) }
        stream bronze like gold { from = ingress[3], packet = marked(be) }
        test classes {
          do qos_off
          trial plain { send bronze for 500ms\n settle 100ms }
          do qos_on
          measure t = class_throughput([gold, silver, bronze], duration = 2s, settle = 120ms, resolution = 4%)
          expect plain.bronze.lost == 0
        }";
    let run = punctual(Lab::htb(driver), "60ms").run(spec).exits(0);
    for (class, bps) in [("gold", 12e6), ("silver", 8e6), ("bronze", 4e6)] {
        assert_near(&run, &measure(&run)[class]["bps"], bps, 0.08);
    }
}

fn a_search_stops_at_the_testers_limit(driver: &str) {
    let test = "test fast { measure t = throughput(s, duration = 20ms, settle = 10ms, resolution = 50%) }";
    let spec = on_router_ports(&format!("{STREAM}\n{test}")).replace("1Gbps", "100Gbps");
    let run = punctual(Lab::new(driver), "10ms").run(&spec).exits(3).says("the tester's own limit");
    assert_eq!(run.results["verdict"], "invalid");
    assert!(measure(&run).is_object() && measure(&run)["pps"].is_null(), "{}", run.results);
}

fn a_suite_keeps_its_finished_tests(driver: &str) {
    let tests = "test done { measure t = throughput(s, size = 1000B, duration = 50ms, settle = 200ms) }
        test broken { do bad\n send s for 1s }
        test long { finally do tidy\n measure t = throughput(s, size = 1000B, duration = 30s, before = [begin]) }
        test never { send s for 1s }";
    let actions = "[actions]\nbad = ['false']\nbegin = ['touch', 'began']\ntidy = ['touch', 'tidied']\n[tolerance]";
    let script = "run & until [ -e began ]; do sleep 0.02; done; sleep 0.1; kill -INT $!; wait $! || status=$?
        [ -e tidied ]; exit $status";
    let spec = on_router_ports(&format!("{STREAM}\n{tests}")).replace("1Gbps", "8.16Mbps");
    let run = Lab::new(driver).edit("[tolerance]", actions).script(script).run(&spec).exits(3);
    let tests = run.results["tests"].as_array().unwrap();
    let verdicts: Vec<_> = tests.iter().map(|test| &test["verdict"]).collect();
    assert_eq!(verdicts, ["measured", "invalid", "invalid", "invalid"]);
    assert_eq!(measure(&run)["pps"].as_f64(), Some(1000.0));
    assert!(tests[2]["measures"]["t"]["pps"].is_null());
}
