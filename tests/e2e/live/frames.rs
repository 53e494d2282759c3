//! Errored frames and fragments, against the kernel.

use crate::support::lab::{Lab, on_router_ports};

const UDP: &str = "eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(src = 7, dst = 9)";

#[test]
fn a_veth_carries_runts_and_no_driver_sends_a_bad_fcs() {
    let spec = |error: &str| {
        on_router_ports(&format!(
            "stream s {{ from = a, to = b, packet = {UDP}, rate = 1kpps, count = 20, {error} }}
             test t {{ send s\nsettle 200ms\nexpect s.received == 0 }}"
        ))
    };
    // Linux leaves it to its NICs to drop runts, so on veths it forwards them.
    let run = Lab::new("linux").run(&spec("runt = true, size = 61B")).exits(1);
    assert_eq!(run.count("s", "received"), 20);
    Lab::new("linux").run(&spec("fcs = bad")).exits(3).says("cannot send a wrong FCS");
}

#[test]
fn the_kernel_reassembles_our_fragments_or_passes_them_on() {
    let spec = on_router_ports(&format!(
        "stream v4 {{ from = a, to = b, packet = {UDP}, size = random(700B, 1500B), fragment = 576B
           payload = random, rate = 1kpps, count = 100 }}
         stream v6 like v4 {{ packet = eth() / ipv6(src = 2001:2::2, dst = 2001:2:0:1::2) / udp(src = 7, dst = 9) }}
         test t {{ send v4, v6\nsettle 200ms\nexpect all.lost == 0 and all.corrupted == 0 }}"
    ));
    // With connection tracking the kernel reassembles each packet, and only a whole one is long enough for this rule.
    let whole_packets_only = "table inet t { chain c { type filter hook forward priority 0; policy drop;
        ct state new udp dport 9 meta length > 600 accept; }; }";
    for lab in [Lab::new("linux"), Lab::new("linux").with("--nft", whole_packets_only)] {
        let run = lab.run(&spec).exits(0);
        assert_eq!([run.count("v4", "received"), run.count("v6", "received")], [100, 100]);
    }
}

#[test]
fn the_kernel_accepts_pings_that_it_got_in_fragments() {
    let spec = on_router_ports(
        "stream v4 { from = a, to = none, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.0.1) / icmp(type = 8)
           size = inc(1001B, count = 50), fragment = 200B, payload = random, rate = 1kpps, count = 50 }
         stream v6 like v4 { packet = eth() / ipv6(src = 2001:2::2, dst = 2001:2::1) / icmpv6(type = 128) }
         test t { send v4, v6\nsettle 200ms\nexpect all.sent == 100 }",
    );
    // The kernel counts an echo request once it has checked the checksum of the whole.
    let script = "(run)\n$LABS/device.sh nstat -asz IcmpInEchos Icmp6InEchos | awk '{ print $1, $2 }'";
    Lab::new("linux").script(script).run(&spec).exits(0).says("IcmpInEchos 50").says("Icmp6InEchos 50");
}
