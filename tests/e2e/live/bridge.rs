//! The suites of RFC 2889 and RFC 3918, against a Linux bridge.

use serde_json::Value;

use crate::support::lab::{Lab, Run, example};
use crate::support::project;

fn run(suite: &str, setup: &str, flags: &str) -> Run {
    let script = format!("run --set 'sizes=[128B]' --set duration=100ms {flags}");
    Lab::bridge().with("--device", setup).script(&script).run(&example(&format!("{suite}.traf")))
}

fn test<'a>(run: &'a Run, family: &str) -> &'a Value {
    run.results["tests"].as_array().unwrap().iter().find(|test| test["family"] == family).unwrap()
}

#[track_caller]
fn assert_all_fail(run: &Run) {
    let verdicts: Vec<_> = run.results["tests"].as_array().unwrap().iter().map(|test| &test["verdict"]).collect();
    assert!(verdicts.iter().all(|&verdict| verdict == "fail"), "{verdicts:?}\n{}", run.output);
}

/// Linux has `fdb_max_learned` since 6.7. An older one ignores it.
fn can_limit_addresses() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let numbers: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    numbers[..2] >= [6, 7][..]
}

#[test]
fn a_bridge_passes_rfc_2889_and_its_limit_on_addresses_is_found() {
    let setup = format!("python3 '{}' br0 200", project("tests/e2e/live/limit_addresses.py").display());
    let run = run("rfc2889", &setup, "--set 'patterns=[\"one_way\"]' --set 'error_loads=[50%]'").exits(0);
    let found = &test(&run, "address_capacity")["searches"]["addresses"]["value"];
    assert_eq!(found, if can_limit_addresses() { 192 } else { 480 }, "{}", run.output);
}

#[test]
fn a_bridge_that_does_not_learn_fails_rfc_2889() {
    let setup = "for port in r0 r1 r2 r3; do bridge link set dev $port learning off; done";
    let tests = "--test full_mesh --test congestion_control --test address_capacity --test learning_rate";
    let short = "--set most_addresses=96 --set 'learning_rates=[2kpps]' --set resolution=20% --set loss_step=50%";
    let run = run("rfc2889", setup, &format!("{tests} {short} --set 'error_loads=[50%]'"));
    assert_all_fail(&run.exits(1).says("misdirected"));
}

#[test]
fn a_bridge_passes_rfc_3918_and_its_limit_on_groups_is_found() {
    // The bridge's own IP stack takes a few of the 64 places.
    let run = run("rfc3918", "ip link set br0 type bridge mcast_hash_max 64", "").exits(0);
    assert_eq!(test(&run, "group_capacity")["searches"]["capacity"]["value"], 48, "{}", run.output);
    // It sends two queries, 50ms apart, before it drops a port that has left.
    let leave_delay = test(&run, "leave_delay")["checks"][0]["observed"].as_f64().unwrap();
    assert!(leave_delay > 80e6, "{leave_delay}ns");
}

#[test]
fn a_bridge_that_does_not_snoop_fails_rfc_3918() {
    let flags = "--test leave_delay --test group_capacity --set most_groups=48";
    assert_all_fail(&run("rfc3918", "ip link set br0 type bridge mcast_snooping 0", flags).exits(1));
}

#[test]
fn a_monitor_that_would_see_no_flood_proves_nothing() {
    let hidden = "ip link set br0 type bridge mcast_snooping 0; bridge link set dev r3 mcast_flood off";
    assert_all_fail(
        &run("rfc3918", hidden, "--test group_capacity --set most_groups=32 --set least_groups=16").exits(1),
    );
    let hidden = "bridge link set dev r0 learning off; for port in r2 r3; do bridge link set dev $port flood off; done";
    let flags = "--test address_capacity --set most_addresses=64 --set least_addresses=32 --set 'error_loads=[50%]'";
    assert_all_fail(&run("rfc2889", hidden, flags).exits(1));
}

#[test]
fn ports_that_get_every_group_show_no_capacity() {
    let routers = "for port in r1 r2; do ip link set dev $port type bridge_slave mcast_router 2; done";
    let flags = "--test group_capacity --set most_groups=16 --set least_groups=16";
    run("rfc3918", routers, flags).exits(1).says("FAIL unjoined");
}
