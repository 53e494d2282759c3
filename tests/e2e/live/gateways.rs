//! Each VLAN is a link of its own, on which the gateway may have another MAC.

use crate::support::lab::{Lab, on_both_drivers};

on_both_drivers!(each_frame_goes_to_the_gateways_mac_on_its_own_vlan);

/// Ports `b` and `c` play two routers with the same addresses.
const PORTS: &str = "
    port a { speed = 1Gbps, address = [198.18.0.2, 2001:2::2], gateway = [198.18.0.1, 2001:2::1] }
    port b { speed = 1Gbps, address = [198.18.0.1, 2001:2::1] }
    port c { speed = 1Gbps, address = [198.18.0.1, 2001:2::1] }
    let v4 = ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp()
    let v6 = ipv6(src = 2001:2::2, dst = 2001:2:0:1::2) / udp()
    stream base { from = a, to = b, packet = eth() / v4, size = 128B, rate = 1000pps, count = 40 }";

/// A switch that carries VLAN 10 to `b` and VLAN 20 to `c`, and drops what is sent to the other's MAC.
fn switch(driver: &str) -> Lab {
    let bridge = "ip link add name br0 up type bridge mcast_snooping 0
        for n in 0 1 2; do ip address flush dev r$n; ip link set dev r$n master br0; done";
    let vlans = "table bridge t { chain f { type filter hook forward priority 0; policy drop
        oifname r0 accept; oifname r1 vlan id 10 accept; oifname r2 vlan id 20 accept; }; }";
    Lab::new(driver).with("--device", bridge).with("--nft", vlans)
}

fn each_frame_goes_to_the_gateways_mac_on_its_own_vlan(driver: &str) {
    let spec = format!(
        "{PORTS}
         stream fixed for ip in [v4, v6], id in [10, 20] like base {{
           to = if id == 10 then b else c, packet = eth() / vlan(id = id, pcp = 3) / ip }}
         stream stacked like base {{ to = c, packet = eth() / vlan(id = 20) / vlan(id = 10) / v4 }}
         stream varying for ip in [v4, v6] like base {{
           to = any([b, c]), packet = eth() / vlan(id = cycle([10, 20], every = 20)) / vlan(id = random(5, 6)) / ip }}
         test t {{ send fixed, stacked, varying\n settle 300ms\n expect all.lost == 0 and all.misdirected == 0 }}"
    );
    switch(driver).run(&spec).exits(0);
}

#[test]
fn a_vlan_without_a_gateway_blames_nobody_and_can_still_be_tested_for_leaks() {
    let spec = format!(
        "{PORTS}
         stream good like base {{ packet = eth() / vlan(id = 10) / v4 }}
         stream unanswered like base {{ packet = eth() / vlan(id = 30) / v4 }}
         stream denied like unanswered {{ to = none }}
         test filters {{ send good, denied\n settle 300ms\n expect good.lost == 0 and denied.misdirected == 0 }}
         test forwards {{ send good, unanswered\n settle 300ms\n expect unanswered.lost == 0 }}"
    );
    let run = switch("linux").run(&spec).exits(3).says("did not answer on VLAN 30");
    assert_eq!([0, 1].map(|at| run.results["tests"][at]["verdict"].clone()), ["pass", "invalid"], "{}", run.output);
}

#[test]
fn an_open_router_does_not_pass_for_want_of_a_neighbour() {
    let spec = "port a { speed = 1Gbps, address = 198.18.0.2, gateway = 198.18.0.1 }
        port b { speed = 1Gbps, address = 198.18.1.2, gateway = 198.18.1.1 }
        stream denied { from = a, to = none, rate = 100pps, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.77) / udp() }
        stream stranger { from = a, to = none, rate = 100pps, answer = icmp(type = 0)
          packet = eth() / ipv4(src = 198.18.0.77, dst = 198.18.0.1) / icmp(type = 8) }
        test t for s in [denied, stranger] {
          trial learn { send s for 50ms, settle 200ms }
          trial judged { send s for 50ms, settle 50ms\n expect s.misdirected == 0 }
        }";
    Lab::new("linux").run(spec).exits(3).says("2 invalid").says("lacked an answer");
}
