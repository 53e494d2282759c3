//! One run of several specs opens the lab for each of them in turn.

use crate::support::lab::{Lab, on_both_drivers, on_router_ports};

on_both_drivers!(each_spec_gets_its_own_ports_and_verdict);

fn each_spec_gets_its_own_ports_and_verdict(driver: &str) {
    let traffic = "param port_number = 1
        stream s { from = a, to = b, rate = 1000pps, count = 50
          packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(src = 7, dst = port_number) }
        test t { send s, settle 300ms, expect s.lost == 0 }";
    // The first spec lacks port c, and the router drops the frames of the second.
    let script = r#"
        sed '/^port c/,/^}/d' spec.traf > fewer.traf
        echo 'include "spec.traf" { port_number = 2 }' > dropped.traf
        exec "$TRAFSPEC" run fewer.traf dropped.traf spec.traf --lab lab.toml --json results.json"#;
    let rules = "table ip faults { chain in { type filter hook prerouting priority 0; udp dport 2 drop; }; }";
    let run = Lab::new(driver).with("--nft", rules).script(script).run(&on_router_ports(traffic)).exits(1);
    let tests = run.results["tests"].as_array().unwrap();
    let received: Vec<_> = tests.iter().map(|test| test["trials"][0]["traffic"]["s"]["received"].as_u64()).collect();
    assert_eq!(received, [Some(50), Some(0), Some(50)], "{}", run.output);
    assert_eq!(Vec::from_iter(tests.iter().map(|test| &test["verdict"])), ["pass", "fail", "pass"]);
    assert_eq!(run.results["backend"], driver);
}
