//! `listen`, on the ICMP errors and the ARP of the Linux router.

use crate::cli::schemas::assert_valid;
use crate::support::lab::{Lab, Run, example, on_both_drivers, on_router_ports};
use crate::support::{Scratch, require};

on_both_drivers!(a_sound_router_passes_the_icmp_spec);

/// Three probes of each kind stay within the bursts that Linux allows its errors.
fn router(driver: &str, mtu: u16) -> Lab {
    let lab = Lab::new(driver).with("--device", &format!("ip link set r1 mtu {mtu}"));
    lab.script("run --set rate=100pps --set settle_time=200ms")
}

/// The criteria that failed, each after the name of its test.
fn failed(run: &Run) -> Vec<String> {
    let mut failed = Vec::new();
    for test in run.results["tests"].as_array().unwrap() {
        for check in test["checks"].as_array().unwrap().iter().filter(|check| check["verdict"] != "pass") {
            assert_eq!(check["verdict"], "fail", "{}", run.output);
            let result = check["source"].as_str().unwrap().split([' ', '(']).next().unwrap();
            failed.push(format!("{} {result}", test["name"].as_str().unwrap()));
        }
    }
    failed
}

fn a_sound_router_passes_the_icmp_spec(driver: &str) {
    let run = router(driver, 1400).run(&example("icmp.traf")).exits(0).says("listen too_big: 3 received, from");
    assert_eq!(run.results["tests"][0]["trials"][0]["listens"]["too_big"]["ports"]["a"]["received"], 3);
}

pub(super) fn a_router_that_drops_in_silence_or_gives_a_wrong_mtu_fails(driver: &str) {
    let output =
        |rules: &str| format!("table inet planted {{ chain out {{ type filter hook output priority 0\n{rules}\n}}; }}");
    let silent = output("ip protocol icmp drop; icmpv6 type 1-3 drop");
    let run = router(driver, 1400).with("--nft", &silent).run(&example("icmp.traf")).exits(1);
    let on_mtu = ["too_big.received", "too_big.distinct", "too_big.arrived"];
    let mut expected = Vec::new();
    for test in ["path_mtu_v4", "path_mtu_v6"] {
        expected.extend(on_mtu.map(|result| format!("{test} {result}")));
    }
    let others = ["ttl_expiry expired", "ttl_expiry expired6", "no_route unreachable", "no_route unreachable6"];
    expected.extend(others.map(|listen| format!("{listen}.received")));
    assert_eq!(failed(&run), expected, "{}", run.output);

    let lying = output("icmp type 3 icmp code 4 icmp mtu set 1500");
    let lab = router(driver, 1400).with("--nft", &lying);
    let lab = lab.script("run --set rate=100pps --set settle_time=200ms --test path_mtu_v4");
    assert_eq!(failed(&lab.run(&example("icmp.traf")).exits(1)), ["path_mtu_v4 too_big.arrived"]);
}

#[cfg(feature = "dpdk")]
#[test]
fn dpdk_fails_a_router_that_drops_in_silence_or_gives_a_wrong_mtu() {
    a_router_that_drops_in_silence_or_gives_a_wrong_mtu_fails("dpdk");
}

/// The capture on the router's side has both directions, and the ARP of the tester as well as the router's.
const CAPTURED: &str = r#"
"$LABS/device.sh" dumpcap -q -i r0 -a duration:60 -w - >"$FOLDER/r0.pcapng" 2>dumpcap.log &
until [ -s "$FOLDER/r0.pcapng" ]; do kill -0 $!; sleep 0.02; done
(run --capture "$FOLDER/run")
device bash -c "echo the-end >/dev/udp/198.18.0.10/1"
until grep -q the-end "$FOLDER/r0.pcapng"; do kill -0 $!; sleep 0.02; done
kill $!
wait
tshark -r "$FOLDER/r0.pcapng" -Y 'icmp.type == 11' 2>/dev/null | wc -l | sed 's/^/tshark counts /'
"#;

#[test]
fn a_run_its_record_and_a_capture_of_the_cable_hear_what_tshark_does() {
    if !require("dumpcap") || !require("tshark") {
        return;
    }
    let spec = on_router_ports(
        "stream s {
           from = a, to = none, rate = 200pps, count = 20
           packet = eth() / ipv4(src = inc(198.18.0.10, count = 20), dst = 198.18.1.2, ttl = 1) / udp()
         }
         stream control like s { to = b, packet = eth() / ipv4(src = 198.18.0.10, dst = 198.18.1.2) / udp() }
         listen expired { on = a, match = ipv4() / icmp(type = 11) }
         listen answers { on = a, match = arp(op = 2, sender_ip = 198.18.0.8/29) }
         test t {
           send s, control, settle 300ms
           expect expired.received == 20 and expired.distinct(ipv4.dst) == 20
           expect expired.first_arrival < 1h and expired.last_arrival < 1h
           expect answers.received == 0
         }",
    );
    let scratch = Scratch::with_spec(&spec);
    let lab = Lab::new("linux").script(&format!("FOLDER='{}'{CAPTURED}", scratch.path("").display()));
    let run = lab.run(&spec).exits(0).says("tshark counts 20");
    // A stall of the host would make a criterion with a lower limit on a time invalid.
    let time = |name: &str| run.results["tests"][0]["trials"][0]["listens"]["expired"][name].as_f64().unwrap();
    assert!(time("first_arrival") < time("last_arrival") && time("last_arrival") >= 90e6, "{}", run.output);
    assert_valid("results", &[run.results.to_string().into_bytes()]);
    for capture in ["a=r0.pcapng", "a=run/t/arrived.pcapng b=run/t/arrived.pcapng"] {
        scratch.trafspec(&format!("verify spec.traf --rx {capture}")).exits(0).prints("expired: 20 received");
    }
    scratch.trafspec("verify spec.traf --rx b=run/t/arrived.pcapng").exits(3).prints("which has no capture");
}
