//! Each shipped spec passes a sound Linux device, and fails the same device with a fault planted in it.
//!
//! Specs that need a device faster or richer than Linux on a busy host are in runtime/tests/runtime/broken_devices.rs.

use std::fs;

use super::parts::{TO_BACKUP, ecmp_lab, failover_lab};
use crate::support::lab::{Lab, example};
use crate::support::{project, project_files};

#[test]
fn every_shipped_spec_has_a_test_with_a_broken_device() {
    let files = [
        "tests/e2e/live/broken_devices.rs",
        "tests/e2e/live/answer.rs",
        "tests/e2e/live/reflect.rs",
        "tests/e2e/live/taps.rs",
        "tests/e2e/language/switching.rs",
        "tests/e2e/suites/ndr_pdr.rs",
        "tests/e2e/suites/rfc8239.rs",
        "tests/e2e/suites/y1564.rs",
        "runtime/tests/runtime/broken_devices.rs",
        "runtime/tests/runtime/headers.rs",
        "runtime/tests/runtime/recovery_and_reset.rs",
    ];
    let tests = files.map(|file| fs::read_to_string(project(file)).unwrap()).concat();
    for spec in project_files("specs", "traf") {
        let name = spec.file_stem().unwrap().to_str().unwrap().replace('-', "_");
        // The name of a function cannot start with a digit.
        let article = if name.starts_with(char::is_numeric) { "the_" } else { "" };
        let test = format!("\nfn {article}{name}_fails_");
        assert!(tests.contains(&test), "{} needs a test `{name}_fails_…` in one of {files:?}", spec.display());
    }
}

/// A shipped spec that waits less long after each trial than the default of 2s.
pub(super) fn without_long_settling(name: &str) -> String {
    example(name).replace(" for duration\n", " for duration\n settle 250ms\n")
}

fn router(flags: &str) -> Lab {
    Lab::new("linux").script(&format!("run {flags}"))
}

/// Rules that the device applies to what it routes, or with the `bridge` family to what it switches.
fn forwarding(family: &str, rules: &str) -> String {
    // A bridge that hands IP to netfilter skips its own chains of priority 0.
    format!("table {family} planted {{ chain forward {{ type filter hook forward priority -200\n{rules}\n}}; }}")
}

#[track_caller]
fn fails(lab: Lab, spec: &str, criterion: &str) {
    lab.run(spec).exits(1).says(&format!("FAIL {criterion}"));
}

#[test]
fn router_fails_one_that_loses_remarks_or_translates_frames() {
    let spec = example("router.traf");
    let lab = || router("--set duration=100ms --set settle_time=250ms");
    lab().run(&spec).exits(0);
    fails(lab().with("--nft", &forwarding("ip6", "numgen inc mod 100 == 50 drop")), &spec, "all.lost == 0");
    fails(lab().with("--nft", &forwarding("ip", "ip dscp set cs0")), &spec, "all.altered == 0");
    let masquerade = "table inet planted { chain out { type nat hook postrouting priority 100; masquerade; }; }";
    fails(lab().with("--nft", masquerade), &spec, "all.altered == 0");
}

#[test]
fn icmp_fails_a_router_whose_errors_are_missing_wrong_or_misaddressed() {
    super::listen::a_router_whose_errors_are_missing_wrong_or_misaddressed_fails("linux");
}

#[test]
fn acl_fails_a_rule_that_is_off_by_one() {
    let spec = without_long_settling("acl.traf");
    let lab = |last_port: u16| {
        let rules =
            format!("ip saddr 198.18.0.128/25 drop; tcp dport 443 accept; udp dport 5000-{last_port} accept; drop");
        router("--set duration=150ms").with("--nft", &forwarding("ip", &rules))
    };
    lab(5099).run(&spec).exits(0);
    fails(lab(5100), &spec, "each.misdirected == 0");
    fails(lab(5098), &spec, "each.lost == 0");
}

#[test]
fn acl_fails_rules_that_are_out_of_order_or_let_other_protocols_through() {
    let spec = without_long_settling("acl.traf");
    for rules in [
        "udp dport 5000-5099 accept; ip saddr 198.18.0.128/25 drop; tcp dport 443 accept; drop",
        "ip saddr 198.18.0.128/25 drop; tcp dport != 443 drop; udp dport != 5000-5099 drop",
    ] {
        fails(router("--set duration=150ms").with("--nft", &forwarding("ip", rules)), &spec, "each.misdirected == 0");
    }
}

/// parts.rs has the sound router for this spec and the next, and more faults.
#[test]
fn ecmp_fails_an_uneven_hash() {
    fails(
        ecmp_lab("linux", 3, "--test shares_evenly"),
        &without_long_settling("ecmp.traf"),
        "many_flows.at(path).received",
    );
}

/// The router holds few frames while it resolves a next hop, which a busy host may take long to answer.
pub(super) const KNOWS_NEXT_HOPS: &str =
    "for n in 1 2; do ip neighbour replace 198.18.$n.2 lladdr 02:00:00:00:00:0$((n + 1)) dev r$n; done";

#[test]
fn failover_fails_a_router_that_is_slow_to_find_its_backup() {
    let slowly = format!("ip route replace blackhole 198.19.0.0/16; sleep 0.4; {TO_BACKUP}");
    let lab = failover_lab("linux", "--set duration=1s --set routes=10 --set rate=1000pps", &slowly);
    fails(lab, &without_long_settling("failover.traf"), "route.longest_outage <= max_outage");
}

#[test]
fn firewall_fails_one_that_cuts_long_connections_short() {
    let spec = example("firewall.traf");
    // The host is too busy for the spec's bound on latency.
    let flags =
        "--test transactions --set duration=100ms --set settle_time=250ms --set web_rate=200cps --set slowest=1s";
    let lab = || Lab::firewall("linux").script(&format!("run {flags}"));
    lab().run(&spec).exits(0);
    let broken = lab().with("--device", "echo 1 >/proc/sys/net/netfilter/nf_conntrack_acct");
    fails(broken.with("--nft", &forwarding("inet", "ct packets > 12 drop")), &spec, "web.completed == web.started");
}

#[test]
fn firewall_fails_a_stateless_filter_and_a_wrong_next_hop() {
    let flags =
        "--test transactions[4] --set duration=200ms --set settle_time=200ms --set web_rate=100cps --set slowest=1s";
    let filter =
        "iifname r0 accept; ip saddr 198.18.1.2 tcp sport 80 tcp dport 1024-1100 tcp flags & ack == ack accept; drop";
    let lab = router(&format!("{flags} --skip-actions")).with("--nft", &forwarding("ip", filter));
    let lab = lab.with("--device", "ip neighbour replace 198.18.1.2 lladdr 02:de:ad:00:00:01 dev r1");
    let run = lab.run(&example("firewall.traf")).exits(1).says("FAIL all.misdirected").says("FAIL web.completed");
    run.says("20 arrived for another MAC than their host's");
}

#[test]
fn firewall_completes_no_conversation_whose_requests_go_into_a_tunnel() {
    let flags =
        "--test transactions[4] --set duration=100ms --set settle_time=200ms --set web_rate=100cps --set slowest=1s";
    let tunnel = "ip link add v type vxlan id 20 dstport 4789 remote 198.18.1.9 local 198.18.1.1 dev r1 noudpcsum
        ip neighbour replace 198.18.1.9 lladdr 02:00:00:00:00:02 dev r1
        ip link set v up; ip route add 198.18.1.2/32 dev v; ip neighbour add 198.18.1.2 lladdr 02:00:00:00:99:99 dev v";
    let lab = Lab::firewall("linux").script(&format!("run {flags}")).with("--device", tunnel);
    let run = lab.run(&example("firewall.traf")).exits(3);
    run.says("INVALID web.completed == web.started").says("in a tunnel that it lacks");
}

#[test]
fn firewall_fails_a_rule_that_is_open_to_high_ports_or_a_udp_service() {
    let flags =
        "--test transactions[4] --set duration=500ms --set settle_time=200ms --set web_rate=20cps --set slowest=1s";
    for open in ["tcp dport 32768-65535", "udp dport 161"] {
        let rule = format!("nft insert rule inet firewall forward iifname r1 {open} accept");
        let lab = Lab::firewall("linux").script(&format!("labs/device.sh {rule}\nrun {flags}"));
        fails(lab, &example("firewall.traf"), "all.misdirected == 0");
    }
}

#[test]
fn firewall_fails_open_rules_behind_a_screen_for_odd_segments() {
    let flags = "--test transactions[4] --skip-actions --set duration=200ms --set settle_time=200ms --set slowest=1s";
    for rules in [
        "tcp flags == syn ip length > 60 drop; iifname r0 accept; ct state established accept; tcp flags == syn accept",
        "iifname r0 accept; tcp ackseq 0 drop; tcp flags & ack == ack accept",
    ] {
        let lab = router(&format!("{flags} --set web_rate=100cps"));
        let lab = lab.with("--nft", &forwarding("ip", &format!("{rules}; drop")));
        fails(lab, &example("firewall.traf"), "all.misdirected == 0");
    }
}

#[test]
fn vxlan_fails_a_gateway_that_rewrites_the_tenants_frames() {
    let spec = example("vxlan.traf");
    let lab = || Lab::vxlan("linux").script("run --set duration=100ms --set settle_time=250ms");
    lab().run(&spec).exits(0);
    let rewrites = forwarding("bridge", "ether saddr set 02:00:00:00:00:99");
    fails(lab().with("--nft", &rewrites), &spec, "web.altered == 0");
    fails(lab().with("--nft", &forwarding("bridge", "iifname vx1 drop")), &spec, "web.completed == web.started");
}

#[test]
fn packets_per_second_fails_a_switch_that_is_slower_than_the_wire() {
    let spec = without_long_settling("packets-per-second.traf");
    let bridge = "ip link add name br0 up type bridge mcast_snooping 0
        for n in 0 1; do ip address flush dev r$n; ip link set dev r$n master br0; done";
    let lab = || router("--set speed=10Mbps --set duration=100ms --set max_backlog=1s").with("--device", bridge);
    lab().run(&spec).exits(0);
    let slow = forwarding("bridge", "limit rate over 100/second drop");
    fails(lab().with("--nft", &slow), &spec, "smallest.lost == 0");
}

#[test]
fn ecmp_fails_a_next_hop_that_is_mistyped() {
    let typo = "ip route replace 198.19.0.0/16 nexthop via 198.18.1.2 nexthop via 198.18.2.22";
    let lab = ecmp_lab("linux", 1, "--test shares_evenly").with("--device", typo);
    fails(lab, &without_long_settling("ecmp.traf"), "many_flows.lost == 0");
}
