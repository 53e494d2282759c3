//! The specs that judge each route and each flow, through a Linux router.

use serde_json::{Value, json};

use super::broken_devices::{KNOWS_NEXT_HOPS, without_long_settling};
use crate::support::lab::{Lab, Run, on_both_drivers};

on_both_drivers!(one_dead_route_of_256_fails_the_failover, spraying_fails_ecmp_and_hashing_passes);

/// A router whose routes go through port b until `fail_primary` runs.
pub(super) fn failover_lab(driver: &str, flags: &str, fail_primary: &str) -> Lab {
    let action = |command: &str| format!("['labs/device.sh', 'sh', '-ec', '{command}']");
    let primary = "ip route replace 198.19.0.0/16 via 198.18.1.2";
    let restore = format!("{primary}; ip route flush 198.19.7.0/24");
    let mut lab = Lab::new(driver).script(&format!("run --test converges {flags}"));
    lab.file += &format!("[actions]\nfail_primary = {}\nrestore_primary = {}", action(fail_primary), action(&restore));
    lab.with("--device", primary).with("--device", KNOWS_NEXT_HOPS)
}

pub(super) const TO_BACKUP: &str = "ip route replace 198.19.0.0/16 via 198.18.2.2";

fn check<'a>(run: &'a Run, source: &str) -> &'a Value {
    let tests = run.results["tests"].as_array().unwrap();
    let mut checks = tests.iter().flat_map(|test| test["checks"].as_array().unwrap());
    checks.find(|check| check["source"] == source).unwrap_or_else(|| panic!("no `{source}` in {}", run.output))
}

fn one_dead_route_of_256_fails_the_failover(driver: &str) {
    let spec = without_long_settling("failover.traf");
    // The bounds are loose, because the host may stall. An outage that never ends exceeds any.
    let flags =
        "--set duration=800ms --set rate=5120pps --set max_outage=5s --set max_revert=5s --set max_convergence=5s";
    let sound = failover_lab(driver, flags, TO_BACKUP).run(&spec).exits(0);
    assert_eq!(check(&sound, "route.longest_outage <= max_outage")["parts"]["count"], 256);

    let loses_one = format!("ip route add blackhole 198.19.7.0/24; {TO_BACKUP}");
    let broken = failover_lab(driver, flags, &loses_one).run(&spec).exits(1);
    let broken =
        broken.says("1 of 256 parts failed; the worst is ipv4.dst 198.19.7.1: observed an outage that never ended");
    let parts = &check(&broken, "route.longest_outage <= max_outage")["parts"];
    assert_eq!((&parts["failed"], &parts["worst"][0]["values"]), (&json!(1), &json!(["198.19.7.1"])));
    let tracked = &broken.results["tests"][0]["trials"][1]["parts"]["probe"];
    assert_eq!((&tracked["harmed"], &tracked["parts"][0]["values"]), (&json!(1), &json!(["198.19.7.1"])));
    assert_eq!(tracked["parts"][0]["received_by_port"]["c"], 0);
}

/// A router that hashes flows over two paths, the first of which has this weight.
pub(super) fn ecmp_lab(driver: &str, weight: u8, tests: &str) -> Lab {
    let routes = format!(
        "echo 1 >/proc/sys/net/ipv4/fib_multipath_hash_policy
         ip route add 198.19.0.0/16 nexthop via 198.18.1.2 weight {weight} nexthop via 198.18.2.2"
    );
    // Linux seeds its hash at random. Of 2,000 flows, a share is 15% off less than once in a billion runs.
    let lab =
        Lab::new(driver).script(&format!("run {tests} --set duration=400ms --set rate=5kpps --set tolerance=15%"));
    lab.with("--device", &routes).with("--device", KNOWS_NEXT_HOPS)
}

fn spraying_fails_ecmp_and_hashing_passes(driver: &str) {
    let spec = without_long_settling("ecmp.traf");
    ecmp_lab(driver, 1, "").run(&spec).exits(0);

    let marks = "table ip planted { chain in { type filter hook prerouting priority -150
        meta mark set numgen inc mod 2 offset 1; }; }";
    let by_mark =
        "for n in 1 2; do ip rule add fwmark $n table $n; ip route add default via 198.18.$n.2 table $n; done";
    let lab = ecmp_lab(driver, 1, "--test shares_evenly --test keeps_a_flow_together");
    let sprayed = lab.with("--nft", marks).with("--device", by_mark).run(&spec).exits(1);
    assert_eq!(sprayed.results["tests"][0]["verdict"], "pass", "spraying shares the load evenly: {}", sprayed.output);
    assert_eq!(check(&sprayed, "few_flows.each(udp.src).ports == 1")["parts"]["failed"], 64);
}

#[cfg(feature = "dpdk")]
#[test]
fn parts_are_counted_exactly_on_several_queues_and_cores() {
    let rules = "table ip faults { chain in { type filter hook prerouting priority 0
        udp sport 2007 drop
        udp sport 2009 dup to 198.18.1.2 device r1
        udp sport 2011 ip dscp set cs1
    }; }";
    let spec = crate::support::lab::on_router_ports(
        "stream s { from = a, to = b, rate = 800pps, count = 640
           packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(src = inc(2000, count = 64), dst = 1000) }
         stream other like s { packet = eth() / ipv4(src = 198.18.0.3, dst = 198.18.1.2) / udp(src = inc(3000, count = 64)) }
         test t { send s, other\nsettle 200ms
           expect sum(s.each(udp.src).lost) == 10 and s.where(udp(src = 2007)).lost == 10
           expect s.where(udp(src = 2009)).duplicates == 10 and s.during(0s, 400ms).duplicates == 5
           expect s.arrived(ipv4(dscp = cs1)).received == 10 and s.arrived(ipv4(dscp = cs1)).distinct(udp.src) == 1
           expect all.distinct(udp.src) == 127 and other.each(udp.src).longest_outage == 0s }",
    );
    super::cores::on_cores(Lab::new("dpdk").with("--nft", rules), 2, 2, true).run(&spec).exits(0);
}
