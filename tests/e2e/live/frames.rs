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
    Lab::new("linux").run(&spec("fcs = bad")).exits(2).says("cannot send a wrong FCS");
}
