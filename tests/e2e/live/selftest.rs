//! `selftest` on a veth pair, and on cables that are dead or that filter.

use serde_json::{Value, json};

use crate::support::Scratch;
use crate::support::lab::{Lab, Run, example, on_both_drivers};

on_both_drivers!(a_sound_cable_passes_with_a_rate_and_a_latency);

/// `cable RULES` makes the device a cable that applies these nftables rules. Their priority is below 0, at which
/// `br_netfilter` could take IP frames past them.
const TOOLS: &str = r#"
selftest() { "$TRAFSPEC" selftest --lab lab.toml --port a --port b --time 1s "$@"; }
cable() { device nft "flush ruleset; table bridge t { chain f { type filter hook forward priority -200; $1; }; }"; }
"#;
/// Joins the tester's ports to each other, in place of the router.
const VETH_PAIR: &str = "ip link del t0; ip link del t1; ip link add name t0 mtu 9000 type veth peer name t1 mtu 9000
    ip link set t0 up; ip link set t1 up; until ip -brief link show t0 | grep -q ' UP '; do sleep 0.02; done";
const BRIDGE: &str = "ip link add name br0 type bridge mcast_snooping 0; ip link set dev br0 up
    for n in 0 1; do ip address flush dev r$n; ip link set dev r$n master br0; done";

fn on_bridge(mtu: &str, script: &str) -> Run {
    Lab::new("linux").with("--mtu", mtu).with("--device", BRIDGE).script(&format!("{TOOLS}{script}")).run("")
}

/// The exit code and the JSON of a selftest for each pair of a cable's rules and flags. They share a lab to save time.
fn on_cables<const N: usize>(cases: [(&str, &str); N]) -> [(i64, Value); N] {
    let runs = cases.map(|(rules, flags)| {
        format!("cable '{rules}'; code=0; json=$(selftest --json {flags}) || code=$?; echo \"[$code, $json]\"")
    });
    let run = on_bridge("9000", &format!("{{ echo [; {}; echo ]; }} > results.json", runs.join("; echo ,; "))).exits(0);
    std::array::from_fn(|at| (run.results[at][0].as_i64().unwrap(), run.results[at][1].clone()))
}

fn checks_that(results: &Value, verdict: &str) -> Vec<String> {
    let checks = results["checks"].as_object().unwrap();
    let mut keys = Vec::from_iter(checks.keys().filter(|key| checks[*key]["verdict"] == verdict).cloned());
    keys.sort();
    keys
}

fn a_sound_cable_passes_with_a_rate_and_a_latency(driver: &str) {
    let script = format!("{TOOLS}{VETH_PAIR}\nselftest --json --sizes 64B > results.json");
    let results = Lab::new(driver).script(&script).run("").exits(0).results;
    let skipped = checks_that(&results, "skipped");
    assert_eq!(skipped, if driver == "dpdk" { vec!["service_vlan"] } else { vec![] });
    assert_eq!(checks_that(&results, "pass").len() + skipped.len(), 10);
    let size = &results["sizes"][0];
    let pps = size["lossless"]["pps"].as_u64().unwrap();
    assert!(pps > 0 && size["latency"]["min"].as_f64().unwrap() > 0.0, "{size}");
    assert_eq!(size["lossless"]["bps"], pps * 8 * (64 + 20));
    assert_ne!(size["lossless"]["limit"], "speed", "no veth pair carries 148Mpps");
}

#[test]
fn a_dead_or_one_way_cable_fails_and_is_not_flooded() {
    let script = "cable drop; selftest --json > results.json || cable 'iifname r1 drop'; selftest";
    let run = on_bridge("9000", script).exits(1);
    assert_eq!(checks_that(&run.results, "fail").len(), 10);
    assert_eq!(run.results["sizes"], json!([]));
    let run = run.says("plain frames: from `b` to `a`, 0 of 50 arrived").says("no rate was tried");
    assert!(!run.output.contains("from `a` to `b`") && !run.output.contains("ethtool -K"), "{}", run.output);
}

#[test]
fn each_filter_fails_its_own_checks() {
    let flags = "--sizes 1518B --speed 100Mbps";
    let [(code, dropping), (other_code, changing)] = on_cables([
        ("ether type { 8021q, 8021ad } drop; iifname r1 ether saddr 02:5e:1f:7e:57:01 drop", flags),
        (
            "meta pkttype multicast drop; meta length > 2000 drop; ether daddr 02:5e:1f:7e:57:02 ether daddr set 2:0:0:0:0:9",
            flags,
        ),
    ]);
    assert_eq!(checks_that(&dropping, "fail"), ["foreign_source", "service_vlan", "stacked_vlans", "vlan"]);
    assert_eq!(checks_that(&changing, "fail"), ["foreign_destination", "ipv4_multicast", "ipv6_multicast", "jumbo"]);
    assert_eq!([code, other_code], [1, 1]);
}

#[test]
fn under_load_loss_limits_the_rate_and_damage_fails() {
    let [(slow_code, slow), (damaging_code, damaging)] = on_cables([
        ("limit rate over 8000/second burst 120 packets drop", "--sizes 64B --speed 20Mbps --jumbo none"),
        // The light loads take at most 3000 frames, and the trial at line rate takes more than that again.
        ("numgen inc mod 1000000 > 3000 udp checksum set 1", "--sizes 64B --speed 100Mbps --jumbo none"),
    ]);
    let lossless = &slow["sizes"][0]["lossless"];
    // Each direction gets 4000pps, and half of the burst in a trial of 20ms.
    assert!(lossless["pps"].as_u64().unwrap() <= 7500 && lossless["limit"] != "speed", "{lossless}");
    let size = &damaging["sizes"][0];
    assert!(size["lossless"].is_null() && size["reason"].as_str().unwrap().contains("were damaged"), "{size}");
    assert_eq!([slow_code, damaging_code], [0, 1]);
}

#[test]
fn a_small_mtu_skips_jumbo_frames_unless_they_are_asked_for() {
    let run = on_bridge("1500", "for jumbo in '' --jumbo=4000B; do selftest --sizes 64B --speed 20Mbps $jumbo; done");
    let run = run.exits(3).says("PASS: keep tests within these rates, and without jumbo");
    run.says("ip link set dev t0 mtu").says("INVALID");
}

#[test]
fn ctrl_c_keeps_what_was_found_and_passes_nothing() {
    // The kinds of frame take at most 1500 frames, so the signal comes while rates are tried.
    let script = r#""$TRAFSPEC" selftest --lab lab.toml --port a --port b --time 30s --sizes 64B --json > results.json &
        until [ "$(device awk '$1 == "r0:" { print $3 }' /proc/net/dev)" -gt 1500 ]; do sleep 0.02; done
        kill -INT $!; wait $!"#;
    let run = on_bridge("1500", script).exits(3).says("was interrupted");
    assert_eq!(run.results["verdict"], "invalid");
    assert_eq!(checks_that(&run.results, "pass").len(), 9);
    assert_eq!(run.results["sizes"], json!([]));
}

#[test]
fn mistakes_are_refused_before_a_port_is_opened() {
    let scratch = Scratch::default();
    scratch.write("three.toml", example("labs/linux.toml"));
    scratch.write("none.toml", "");
    for (arguments, words) in [
        ("none.toml", "a lab file with two ports"),
        ("three.toml", "--port a --port b"),
        ("three.toml --port a --port a", "which two ports"),
        ("three.toml --port a --port d", "no port `d`"),
        ("three.toml --time 2h", "from 1s to 1h"),
        ("three.toml --sizes 64B,60B", "from 64B"),
        ("three.toml --jumbo 1518B", "from 1519B"),
    ] {
        scratch.trafspec(&format!("selftest --lab {arguments}")).exits(2).complains(words);
    }
}
