//! The live drivers judge a Linux router: what it does right, and what it is made to do wrong.

mod actions;
mod answer;
mod bridge;
mod broken_devices;
#[cfg(feature = "dpdk")]
mod cores;
mod evidence;
mod failures;
mod flows;
mod frames;
mod gateways;
mod guest;
mod host;
mod links;
mod listen;
mod membership;
mod parts;
mod procedures;
mod reflect;
mod replay;
mod roce;
mod selftest;
mod several;
mod taps;
mod tester;
mod trex;
mod verify;
mod why;
mod xdp;

use crate::support::lab::{Lab, example, on_both_drivers, on_router_ports};

on_both_drivers!(
    the_example_passes,
    one_fault_in_100_is_counted_exactly,
    foreign_frames_and_those_of_earlier_trials_are_ignored,
    vlan_tags_arrive_and_gateways_are_found_on_them,
    jumbo_frames_pass_where_the_mtu_allows,
);

const IPV4: &str = "ipv4(src = 198.18.0.2, dst = 198.18.1.2, dscp = af11)";
const IPV6: &str = "ipv6(src = 2001:2::2, dst = 2001:2:0:1::2, dscp = af11)";

fn the_example_passes(driver: &str) {
    let run = Lab::new(driver).script("run --set duration=300ms").run(&example("router.traf")).exits(0);
    assert_eq!(run.results["simulated"], false);
    for stream in ["v4", "v6"] {
        assert_eq!((run.count(stream, "sent"), run.count(stream, "received")), (600, 600));
        let least = run.stream(stream)["latency"]["min"].as_f64().unwrap();
        assert!(0.0 < least && least < 1e9, "{least}ns");
    }
}

#[cfg(feature = "dpdk")]
#[test]
fn drivers_mix_in_one_lab_and_share_one_core() {
    let cpus = std::fs::read_to_string("/proc/self/status").unwrap();
    let cpus = cpus.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let first_cpu: String = cpus.chars().take_while(char::is_ascii_digit).collect();
    for port in 0..2 {
        let lab = Lab::new("dpdk")
            .edit(&format!("\"dpdk\"\ndevice = \"net_af_packet{port},iface="), "'linux'\ninterface = \"")
            .edit("[dpdk]", &format!("[dpdk]\ncores = [{first_cpu}]"));
        let run = lab.script("run --set duration=200ms").run(&example("router.traf")).exits(0);
        assert_eq!(run.count("v6", "received"), 400);
    }
}

fn one_fault_in_100_is_counted_exactly(driver: &str) {
    const FAULTS: [&str; 4] = ["lost", "duplicates", "altered", "misdirected"];
    let mut lab = Lab::new(driver);
    let (mut streams, mut names, mut criteria) = (String::new(), Vec::new(), String::new());
    for (version, family, header, via_b, via_c) in
        [(4, "ip", IPV4, "198.18.1.2", "198.18.2.2"), (6, "ip6", IPV6, "2001:2:0:1::2", "2001:2:0:2::2")]
    {
        let rules = format!(
            "table {family} faults {{ chain in {{ type filter hook prerouting priority 0
               udp dport 1000 numgen inc mod 100 == 50 drop
               udp dport 1001 numgen inc mod 100 == 50 dup to {via_b} device r1
               udp dport 1002 numgen inc mod 100 == 50 {family} dscp set cs1
               udp dport 1003 numgen inc mod 100 == 50 meta mark set 1
             }}; }}"
        );
        let detour =
            format!("ip -{version} rule add fwmark 1 table 7; ip -{version} route add default via {via_c} table 7");
        lab = lab.with("--nft", &rules).with("--device", &detour);
        for (port, fault) in (1000..).zip(FAULTS) {
            let name = format!("{fault}{version}");
            streams += &format!(
                "stream {name} {{ from = a, to = b, rate = 1000pps, count = 500
                   packet = eth() / {header} / udp(src = 7, dst = {port})
                   arrives = eth() / ipv{version}(dscp = af11) / udp() }}\n"
            );
            criteria += &format!("expect {name}.{fault} == 0\n");
            names.push(name);
        }
    }
    let test = format!("test faults {{ send {}\nsettle 500ms\n{criteria} }}", names.join(", "));
    let run = lab.run(&on_router_ports(&(streams + &test))).exits(1);
    for name in &names {
        let has = |fault: &str| name.starts_with(fault);
        // A frame that went to the wrong port never reached the right one.
        let expected = FAULTS.map(|fault| if has(fault) || fault == "lost" && has("misdirected") { 5 } else { 0 });
        assert_eq!(FAULTS.map(|fault| run.count(name, fault)), expected, "{name}: {}", run.output);
        assert_eq!((run.count(name, "sent"), run.count(name, "received")), (500, 500 - expected[0]), "{name}");
    }
    let checks = run.results["tests"][0]["checks"].as_array().unwrap();
    assert_eq!(checks.iter().filter(|check| check["verdict"] == "fail" && check["observed"] == 5).count(), 8);
}

fn foreign_frames_and_those_of_earlier_trials_are_ignored(driver: &str) {
    // The shaper holds most of the first trial's frames until the second is under way.
    let spec = on_router_ports(&format!(
        "stream s {{ from = a, to = b, packet = eth() / {IPV4} / udp(src = 7, dst = 9), size = 128B, rate = 400pps }}
         stream flood like s {{ rate = 20kpps }}
         test t {{
           trial first {{ send flood for 20ms\n settle 1ms }}
           trial second {{ send s for 500ms\n settle 1s }}
           expect second.s.received == 200 and second.s.duplicates == 0
           expect second.s.corrupted == 0 and second.s.misdirected == 0
         }}"
    ));
    let noise =
        "for n in $(seq 100); do echo $n >/dev/udp/198.18.1.2/9; echo $n >/dev/udp/198.18.2.2/9; sleep 0.005; done";
    let run = Lab::new(driver)
        .with("--device", "tc qdisc add dev r1 root tbf rate 1mbit burst 2k limit 1m")
        .script(&format!("run & sending; device bash -ec '{noise}'; wait $!"))
        .run(&spec)
        .exits(0);
    assert!(run.count("flood", "lost") > 0, "no frame of the first trial was late");
}

fn vlan_tags_arrive_and_gateways_are_found_on_them(driver: &str) {
    // Port b is a's gateway, across a bridge that passes only tagged frames.
    let bridge = "ip link add name br0 type bridge mcast_snooping 0; ip link set dev br0 up
                  for n in 0 1; do ip address flush dev r$n; ip link set dev r$n master br0; done";
    let tagged_only =
        "table bridge t { chain f { type filter hook forward priority 0; ether type { arp, ip, ip6 } drop; }; }";
    let outer = if driver == "dpdk" { "id = 7" } else { "id = 7, tpid = 0x88a8" };
    let spec = format!(
        "port a {{ speed = 1Gbps, address = [198.18.0.2, 2001:2::2], gateway = [198.18.0.77, 2001:2::77] }}
         port b {{ speed = 1Gbps, address = [198.18.0.77, 2001:2::77] }}
         stream one {{ from = a, to = b, rate = 1000pps, count = 100, size = 1522B
           packet = eth() / vlan(id = 100, pcp = 5) / {IPV4} / udp()
           arrives = eth(dst = b.mac) / vlan(id = 100, pcp = 5) / ipv4() / udp() }}
         stream zero like one {{ packet = eth() / vlan(id = 0) / {IPV4} / udp(), arrives = eth() / vlan(id = 0) / ipv4() / udp() }}
         stream two like one {{ size = 200B
           packet = eth() / vlan({outer}) / vlan(id = 8) / {IPV6} / udp()
           arrives = eth() / vlan({outer}) / vlan(id = 8) / ipv6() / udp() }}
         test t {{ send one, zero, two\n settle 300ms\n expect all.received == 300 and all.altered == 0 }}"
    );
    Lab::new(driver).with("--device", bridge).with("--nft", tagged_only).run(&spec).exits(0);
}

fn jumbo_frames_pass_where_the_mtu_allows(driver: &str) {
    let spec = on_router_ports(&format!(
        "stream s {{ from = a, to = b, packet = eth() / {IPV6} / udp(), payload = random
           size = cycle([2048B, 2100B, 9018B]), rate = 1000pps, count = 300 }}
         test t {{ send s\n settle 300ms\n expect s.received == 300 and s.corrupted == 0 }}"
    ));
    Lab::new(driver).with("--mtu", "9000").run(&spec).exits(0);
    Lab::new(driver).with("--mtu", "8999").run(&spec).exits(3).says("MTU of 8999").says("ip link set dev t0 mtu");
}
