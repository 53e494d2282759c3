//! Replays through the kernel's router and its connection tracking.

use crate::captures::replay::conversations;
use crate::support::Scratch;
use crate::support::lab::{Lab, on_both_drivers, on_router_ports};

on_both_drivers!(a_split_capture_crosses_a_firewall_beside_a_stream);

fn a_split_capture_crosses_a_firewall_beside_a_stream(driver: &str) {
    let scratch = Scratch::default();
    let file = scratch.write("in.pcap", conversations());
    let spec = on_router_ports(&format!(
        "replay whole {{ from = a, to = b, file = {file:?}, loops = 5, split = true, readdress = true
           rewrite = ipv4(src = inc(198.18.0.10, count = 5), dst = 198.18.1.10) }}
         replay refused like whole {{ rewrite = ipv4(src = inc(198.18.0.20, count = 5), dst = 198.18.1.20) }}
         stream beside {{ from = a, to = b, rate = 1000pps, count = 100
           packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(src = 7, dst = 7) }}
         test t {{ send whole, refused, beside\nsettle 300ms\nexpect whole.lost == 0\nexpect refused.lost == 0 }}"
    ));
    // Without its SYN, the firewall lets nothing of a connection through.
    let rule =
        "table ip t { chain c { type filter hook forward priority 0; ip saddr 198.18.0.22 tcp flags syn drop; }; }";
    let run = Lab::firewall(driver).with("--nft", rule).run(&spec).exits(1);
    let received = ["whole", "refused", "beside"].map(|name| run.count(name, "received"));
    assert_eq!(received, [120, 96, 100], "{}", run.output);
    assert_eq!(["duplicates", "reordered", "corrupted"].map(|result| run.count("whole", result)), [0; 3]);
    assert!(run.stream("whole")["latency"]["max"].as_f64().is_some_and(|nanos| nanos > 0.0));
}
