//! specs/ndr-pdr.traf.

use super::{simulate, simulate_edited};

const SPEC: &str = "ndr-pdr.traf";
const SHORT: &str = "--set speed=5Mbps --set latency_duration=200ms --set sizes=64B";
const SMALL_BUFFER: [&str; 2] = ["buffer = 32KiB", "buffer = 256B"];

#[test]
fn latency_is_measured_at_shares_of_the_pdr() {
    let results = simulate_edited(SPEC, SMALL_BUFFER, &format!("{SHORT} --json -")).exits(0).json();
    let test = &results["tests"][0];
    let pdr = test["measures"]["m"]["0.5%"]["conditional_pps"].as_f64().unwrap();
    // The device forwards what one of the ports can send.
    assert!((pdr / 7440.0 - 1.0).abs() < 0.005, "{pdr}");
    for (trial, share) in [0.9, 0.5, 0.1].into_iter().enumerate() {
        let sent = test["trials"][trial]["all"]["sent"].as_f64().unwrap();
        assert!((sent - share * pdr * 0.2).abs() <= 2.0, "{sent} at {share}");
    }
}

#[test]
fn ndr_pdr_fails_a_device_that_forwards_too_little_or_too_late() {
    simulate(SPEC, &format!("{SHORT} --set least_ndr=60%")).exits(1).prints("FAIL     m[0%].load");
    simulate(SPEC, &format!("{SHORT} --set least_pdr=60%")).exits(1).prints("FAIL     m[pdr_loss].load");
    let late = simulate_edited(SPEC, ["latency = 10us", "latency = 2ms"], SHORT);
    late.exits(1).prints("FAIL     run.all.latency.p99 <= max_latency");
}
