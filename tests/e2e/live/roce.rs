//! The shipped RoCEv2 spec, against a Linux router that marks by rate, as a switch does by the depth of a queue.

use crate::support::lab::{Lab, example};

/// The light load is 90 frames a second, and the incast 1,000.
const SCRIPT: &str = "run --set speed=7.5Mbps --set duration=300ms --set settle_time=100ms";
const MARKS: &str = "ip ecn ect0 limit rate over 400/second burst 40 packets ip ecn set ce";

fn verdicts(rule: &str) -> Vec<String> {
    let rules = format!("table ip t {{ chain c {{ type filter hook forward priority 0; {rule}; }}; }}");
    let run = Lab::new("linux").with("--nft", &rules).script(SCRIPT).run(&example("roce.traf"));
    let tests = run.results["tests"].as_array().unwrap_or_else(|| panic!("{}", run.output));
    tests.iter().map(|test| test["verdict"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_router_that_marks_passes_and_broken_ones_fail() {
    assert_eq!(verdicts(MARKS), ["pass", "pass"]);
    // This one clears the marks of others, and makes none.
    assert_eq!(verdicts("ip ecn ce ip ecn set ect0"), ["fail", "fail"]);
    // The ICRC covers the identification, which no other checksum would show to have changed.
    assert_eq!(verdicts(&format!("{MARKS}; ip id set 7")), ["fail", "fail"]);
}
