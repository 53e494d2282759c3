//! `listen` and the ICMP spec, on the ICMP errors and the ARP of the Linux router.

use crate::cli::schemas::assert_valid;
use crate::support::lab::{Lab, Run, example, on_both_drivers, on_router_ports};
use crate::support::{Scratch, require};

on_both_drivers!(a_sound_router_passes_the_icmp_spec, the_routers_errors_are_heard_and_read);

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
    let run = router(driver, 1400).run(&example("icmp.traf")).exits(0);
    assert_eq!(run.count("jumbo", "received"), 3);
}

/// The router's link to port b must have an MTU of 1400.
pub(super) const TOO_BIG: &str = "
    stream jumbo { from = a, to = none, size = 1500B, rate = 100pps, count = 3
                   packet = eth() / ipv4(src = inc(198.18.0.10, count = 3), dst = 198.18.1.2, df = 1) / udp() }
    listen too_big { on = a, match = ipv4() / icmp(type = 3, code = 4) }
    test t {
      send jumbo, settle 200ms
      expect too_big.distinct(ipv4.dst) == 3
      expect too_big.arrived(icmp(seq = 1400) / ipv4(dst = 198.18.1.2)).received == too_big.received
    }";

fn the_routers_errors_are_heard_and_read(driver: &str) {
    let run = |mtu| router(driver, mtu).script("run").run(&on_router_ports(TOO_BIG));
    let sound = run(1400).exits(0).says("listen too_big: 3 received, from");
    assert_eq!(sound.results["tests"][0]["trials"][0]["listens"]["too_big"]["ports"]["a"]["received"], 3);
    assert_eq!(failed(&run(1300).exits(1)), ["t too_big.arrived"]);
}

pub(super) fn a_router_whose_errors_are_missing_wrong_or_misaddressed_fails(driver: &str) {
    // Each test meets one fault: a wrong MTU, silence, another host's address, and another host's MAC.
    let faults = "table inet planted { chain out { type filter hook postrouting priority 0
            icmp type 3 icmp code 4 icmp mtu set 1500
            icmpv6 type 2 drop
            icmp type 11 ip daddr set 198.18.0.201
        }; }
        table netdev planted { chain out { type filter hook egress device r0 priority 0
            icmpv6 type 1 ether daddr set 02:de:ad:00:00:01
        }; }";
    let run = router(driver, 1400).with("--nft", faults).run(&example("icmp.traf")).exits(1);
    let expected =
        ["path_mtu_v4 jumbo.lost", "path_mtu_v6 jumbo.lost", "ttl_expiry expiring.lost", "no_route unrouted.lost"];
    let on_loss: Vec<_> = failed(&run).into_iter().filter(|check| check.ends_with(".lost")).collect();
    assert_eq!(on_loss, expected, "{}", run.output);
    run.says("the answer is for another MAC");
}

#[cfg(feature = "dpdk")]
#[test]
fn dpdk_fails_a_router_whose_errors_are_missing_wrong_or_misaddressed() {
    a_router_whose_errors_are_missing_wrong_or_misaddressed_fails("dpdk");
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
