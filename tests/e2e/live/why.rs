//! A Linux router is given one fault for each stream, and each fault gets its own `why` lines.

use crate::support::lab::{Lab, Run, on_both_drivers, on_router_ports};

on_both_drivers!(each_fault_of_a_router_has_its_own_lines, the_kernels_fragments_reassemble, a_wrong_vlan_shows);

const V4: &str = "ipv4(src = 198.18.0.2, dst =";
const V6: &str = "ipv6(src = 2001:2::2, dst =";

/// The kernel's limits on ICMP errors are lifted where a namespace may do so. The others leave some for every stream.
const FAULTS: &str = "echo 0 >/proc/sys/net/ipv4/icmp_ratemask; echo >/proc/sys/net/ipv6/icmp/ratemask
    ip link set dev r1 mtu 1300
    ip route add 198.19.0.0/24 dev r1; ip route add 2001:2:0:8::/64 dev r1
    ip route add 198.19.1.0/24 via 198.18.2.2";
const RULES: &str = "table ip faults { chain in { type filter hook prerouting priority 0
    udp dport 2001 ip dscp set cs1
    udp dport 2002 udp sport 1007 drop
}; }";

/// The code and the text of each line about a stream, in the first trial.
fn lines<'a>(run: &'a Run, stream: &str) -> Vec<(&'a str, &'a str)> {
    let all = run.results["tests"][0]["trials"][0]["why"].as_array().unwrap();
    let own = all.iter().filter(|line| line["traffic"] == stream);
    own.map(|line| (line["code"].as_str().unwrap(), line["text"].as_str().unwrap())).collect()
}

fn each_fault_of_a_router_has_its_own_lines(driver: &str) {
    let came_back = |error: &str, from: &str| format!("{error} came back on a from {from}, quoting this stream");
    let (router, router6) = ("198.18.0.1", "2001:2::1");
    let asked = |address: &str| format!("asked on b who has {address}, and no port has that `address`");
    #[rustfmt::skip]
    let cases = [
        ("no_route", format!("{V4} 198.19.9.9) / udp()"), "icmp_unreachable", came_back("ICMP \"network unreachable\"", router)),
        ("no_route6", format!("{V6} 2001:2:0:9::9) / udp()"), "icmp_unreachable", came_back("ICMPv6 \"no route to destination\"", router6)),
        ("no_neighbour", format!("{V4} 198.19.0.77) / udp()"), "neighbour_unanswered", asked("198.19.0.77")),
        ("no_neighbour6", format!("{V6} 2001:2:0:8::77) / udp()"), "neighbour_unanswered", asked("2001:2:0:8::77")),
        ("too_big", format!("{V4} 198.18.1.3, df = true) / udp(), size = 1400B"), "icmp_too_big", came_back("ICMP \"fragmentation needed\"", router) + ", with an MTU of 1300"),
        ("too_big6", format!("{V6} 2001:2:0:1::3) / udp(), size = 1400B"), "icmp_too_big", came_back("ICMPv6 \"packet too big\"", router6) + ", with an MTU of 1300"),
        ("expired", format!("{V4} 198.18.1.4, ttl = 1) / udp()"), "icmp_time_exceeded", came_back("ICMP \"TTL exceeded in transit\"", router)),
        ("expired6", format!("{V6} 2001:2:0:1::4, hop_limit = 1) / udp()"), "icmp_time_exceeded", came_back("ICMPv6 \"hop limit exceeded in transit\"", router6)),
        ("astray", format!("{V4} 198.19.1.1) / udp()"), "misdirected", "5 misdirected, all on c".to_owned()),
        ("remarked", format!("{V4} 198.18.1.5, dscp = ef) / udp(dst = 2001), arrives = eth() / ipv4(dscp = ef) / udp()"), "altered", "5 altered; the first has ipv4.dscp cs1, not ef".to_owned()),
        ("filtered", format!("{V4} 198.18.1.6) / udp(src = inc(1000, count = 20), dst = 2002), count = 200, rate = 2kpps"), "lost_by_field", "every lost frame had udp.src 1007, and every such frame was lost".to_owned()),
    ];
    let mut text = format!(
        "stream sound {{ from = a, to = b, rate = 100pps, count = 5, packet = eth() / {V4} 198.18.1.2) / udp() }}\n"
    );
    for (name, attributes, ..) in &cases {
        text += &format!("stream {name} like sound {{ packet = eth() / {attributes} }}\n");
    }
    let names: Vec<&str> = cases.iter().map(|case| case.0).collect();
    text += &format!("test t {{ send sound, {}\n settle 500ms\n expect all.lost == 0 }}", names.join(", "));
    let run = Lab::new(driver).with("--device", FAULTS).with("--nft", RULES).run(&on_router_ports(&text)).exits(1);

    assert_eq!(lines(&run, "sound"), [], "{}", run.output);
    for (name, _, code, words) in &cases {
        let mut found = lines(&run, name);
        let is_silent = run.count(name, "received") + run.count(name, "misdirected") == 0;
        if is_silent {
            assert_eq!(found.pop().map(|line| line.0), Some("nothing_arrived"), "{name}: {}", run.output);
        }
        // On a machine that stalls for 3s, the router gives up on the neighbour in time to say so.
        found.retain(|line| !name.starts_with("no_neighbour") || line.0 != "icmp_unreachable");
        assert!(matches!(found[..], [line] if line.0 == *code && line.1.ends_with(words)), "{name}: {}", run.output);
    }
    run.says("why astray: 5 misdirected, all on c");
}

fn the_kernels_fragments_reassemble(driver: &str) {
    let spec = on_router_ports(&format!(
        "stream whole {{ from = a, to = b, rate = 500pps, count = 50, size = 1518B, payload = random, reassemble = true
           packet = eth() / {V4} 198.18.1.2) / udp(src = inc(1000, count = 50)), arrives = eth() / ipv4(ttl = 63) / udp() }}
         stream split like whole {{ reassemble = false, packet = eth() / {V4} 198.18.1.3) / udp() }}
         test t {{ send whole, split\n settle 300ms
           expect whole.received == 50 and whole.fragmented == 50 and whole.corrupted == 0 and whole.altered == 0
           expect split.fragmented == 50 and split.corrupted == 50 }}"
    ));
    let lab = Lab::new(driver).with("--device", "ip route add 198.18.1.0/25 dev r1 mtu lock 576");
    if driver == "dpdk" {
        // `net_af_packet` has the kernel put the fragments together, so there is nothing to judge.
        lab.run(&spec).exits(3).says("IPv4 fragments reached this host");
        return;
    }
    let verify = "$TRAFSPEC verify spec.traf $(for port in a b c; do echo --rx $port=kept/t/arrived.pcapng; done)";
    let run = lab.script(&format!("(run --capture kept); {verify}")).run(&spec).exits(0);
    assert_eq!(lines(&run, "whole"), []);
    assert_eq!(Vec::from_iter(lines(&run, "split").iter().map(|line| line.0)), ["fragmented"]);
}

/// The router has no VLAN 7, so it drops those frames in silence. It does not answer ARP there either.
fn a_wrong_vlan_shows(driver: &str) {
    let spec = on_router_ports(&format!(
        "stream s {{ from = a, to = b, rate = 100pps, count = 5, packet = eth() / vlan(id = 7) / {V4} 198.18.1.2) / udp() }}
         test t {{ send s\n settle 100ms\n expect s.lost == 0 }}"
    ));
    let run = Lab::new(driver).run(&spec).exits(3);
    let silent = "s: it is sent on VLAN 7, where the gateway 198.18.0.1 of a did not answer";
    assert_eq!(lines(&run, "s").first(), Some(&("other_vlan", silent)), "{}", run.output);
}
