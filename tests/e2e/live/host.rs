//! What the tester's own host does to frames neither fails a sound device nor passes a broken one.

use crate::support::lab::{Lab, Run, on_both_drivers, on_router_ports};
use crate::support::{require, require_that};

on_both_drivers!(
    frames_that_the_host_keeps_back_pass_no_open_router,
    a_shaper_that_only_delays_leaves_no_verdict,
    harmless_qdiscs_and_ingress_filters_change_no_verdict,
    reordering_is_the_devices_unless_the_host_spreads_flows,
    a_second_run_on_an_interface_is_refused_until_the_first_has_died,
);

const IP: &str = "eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2)";
/// The plain router forwards these frames, so the test can pass only if they never reach it.
const FIREWALL: &str = "send denied for 100ms\n settle 100ms\n expect denied.misdirected == 0";
const FORWARDS: &str = "send s for 100ms\n settle 300ms\n expect s.lost == 0";

fn spec(statements: &str) -> String {
    on_router_ports(&format!(
        "stream s {{ from = a, to = b, packet = {IP} / udp(dst = 23), size = 200B, rate = 1000pps }}
         stream denied like s {{ to = none }}
         test t {{\n{statements}\n}}"
    ))
}

/// A lab whose frames pass through the qdiscs, and which needs no answer from the router to send.
fn lab(driver: &str, setup: &str) -> Lab {
    let mut lab = Lab::new(driver).edit("[ports.a]", "[ports.a]\ngateway = '02:00:00:00:01:01'");
    lab.file = lab.file.replace("iface=t0", "iface=t0,qdisc_bypass=0");
    lab.script(&format!("{setup}\nrun"))
}

#[track_caller]
fn has_fault(run: Run, code: &str) -> Run {
    let run = run.exits(3);
    let faults = run.results["tests"][0]["trials"][0]["tester"]["codes"]["faults"].as_array().unwrap();
    assert!(faults.contains(&code.into()), "no {code} in {faults:?}\n{}", run.output);
    run
}

fn frames_that_the_host_keeps_back_pass_no_open_router(driver: &str) {
    let stuck = "tbf rate 8bit burst 300 limit 1000000";
    let redirect = "tc qdisc add dev t0 clsact
        tc filter add dev t0 egress u32 match u32 0 0 action mirred egress redirect dev";
    for (setup, code) in [
        (format!("tc qdisc add dev t0 root {stuck}"), "qdisc_held"),
        (
            format!(
                "tc qdisc add dev t0 root handle 1: htb default 1; tc class add dev t0 parent 1: classid 1:1 htb rate 1gbit
                 tc qdisc add dev t0 parent 1:1 handle 2: {stuck}; tc qdisc add dev t0 parent 2:1 pfifo_head_drop limit 2"
            ),
            "qdisc_held",
        ),
        (format!("ip link add ifb9 up type ifb; tc qdisc add dev ifb9 root {stuck}; {redirect} ifb9"), "qdisc_held"),
        (format!("ip link add x0 up type veth peer name x1; ip link set x1 up; {redirect} x0"), "tx_dropped"),
    ] {
        has_fault(lab(driver, &setup).run(&spec(FIREWALL)), code);
    }
}

#[test]
fn what_the_hosts_qdisc_drops_does_not_pass_for_the_devices_policing() {
    let setup = "tc qdisc add dev t0 root handle 1: tbf rate 400kbit burst 2000 limit 3000
        tc qdisc add dev t0 parent 1:1 pfifo_head_drop limit 2";
    let policed = spec("send s for 200ms\n settle 300ms\n expect s.rx.bps <= 1Mbps");
    has_fault(lab("linux", setup).run(&policed), "qdisc_dropped").says("tc qdisc del dev t0 root");
}

#[cfg(feature = "dpdk")]
#[test]
fn the_qdisc_beneath_net_pcap_counts_too() {
    let lab = lab("dpdk", "tc qdisc add dev t0 root tbf rate 8bit burst 300 limit 1000000");
    has_fault(
        lab.edit("net_af_packet0,iface=t0,qdisc_bypass=0", "net_pcap0,iface=t0").run(&spec(FIREWALL)),
        "qdisc_held",
    );
}

#[test]
fn a_qdisc_beneath_the_interface_counts_too() {
    let setup =
        "ip link add m0 link t0 up type macvlan; tc qdisc add dev t0 root tbf rate 8bit burst 300 limit 1000000";
    has_fault(lab("linux", setup).edit("\"t0\"", "'m0'").run(&spec(FIREWALL)), "qdisc_held");
}

#[test]
fn an_egress_filter_that_refuses_frames_is_named() {
    let setup = "nft 'table netdev t { chain out { type filter hook egress device t0 priority 0; drop; }; }'";
    let run = lab("linux", setup).edit("'3s'", "'50ms'").run(&spec(FIREWALL));
    has_fault(run, "wrong_frame_count").says("egress filter");
}

fn a_shaper_that_only_delays_leaves_no_verdict(driver: &str) {
    // Every frame leaves before the trial ends, but at half the planned rate.
    let setup = "tc qdisc add dev t0 root tbf rate 800kbit burst 300 limit 1000000";
    let test = spec("send s for 100ms\n settle 1s\n expect s.lost == 0\n expect s.latency.max < 50ms");
    let run = has_fault(lab(driver, setup).run(&test), "qdisc_delayed");
    assert_eq!(run.count("s", "received"), 100);
}

fn harmless_qdiscs_and_ingress_filters_change_no_verdict(driver: &str) {
    let setup = "tc qdisc add dev t0 root tbf rate 1gbit burst 1m limit 1m; tc qdisc add dev t0 clsact
        nft 'table netdev t { chain in { type filter hook ingress device t1 priority 0; drop; }; }'";
    lab(driver, setup).run(&spec(FORWARDS)).exits(0);
    assert_eq!(lab(driver, setup).run(&spec(FIREWALL)).exits(1).count("denied", "sent"), 100);
}

fn reordering_is_the_devices_unless_the_host_spreads_flows(driver: &str) {
    if !require_that(std::thread::available_parallelism().unwrap().get() > 1, "there is only one CPU") {
        return;
    }
    // The router delays every frame with an odd IP id.
    let reorders = "tc qdisc add dev r1 root handle 1: htb
        tc class add dev r1 parent 1: classid 1:1 htb rate 400kbit burst 300 cburst 300
        tc filter add dev r1 parent 1: protocol ip u32 match u16 1 1 at 4 flowid 1:1";
    // trafspec keeps the /sys of another namespace, in which this setting does not show.
    let rps = "unshare -m sh -c 'mount -t sysfs none /sys; echo 3 >/sys/class/net/t1/queues/rx-0/rps_cpus'";
    let spec = on_router_ports(
        "let ip = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2, id = inc(0, count = 100))
         stream one { from = a, to = b, packet = ip / udp(src = 7), size = 200B, rate = 1000pps }
         stream many like one { packet = ip / udp(src = inc(1024, count = 100)) }
         test t { send one, many for 50ms\n settle 400ms\n expect one.reordered == 0\n expect many.reordered == 0 }",
    );
    for (setup, of_many) in [("", "fail"), (rps, "invalid"), ("tc qdisc add dev t0 root htb", "invalid")] {
        let run = lab(driver, setup).with("--device", reorders).run(&spec).exits(1);
        let checks = &run.results["tests"][0]["checks"];
        assert_eq!([&checks[0]["verdict"], &checks[1]["verdict"]], ["fail", of_many], "{setup}\n{}", run.output);
    }
}

#[test]
fn offloads_that_merge_udp_are_refused() {
    if !require("ethtool") {
        return;
    }
    lab("linux", "ethtool -K t1 gro on").run(&spec(FORWARDS)).exits(0);
    for feature in ["rx-udp-gro-forwarding", "rx-gro-list"] {
        let run = lab("linux", &format!("ethtool -K t1 gro on {feature} on")).run(&spec(FORWARDS));
        run.exits(3).says(&format!("ethtool -K t1 {feature} off"));
    }
    let tcp = spec(FORWARDS).replace("udp(dst", "tcp(dst");
    lab("linux", "ethtool -K t1 gro on").run(&tcp).exits(3).says("ethtool -K t1 gro off");
}

fn a_second_run_on_an_interface_is_refused_until_the_first_has_died(driver: &str) {
    let script = r#"run --set time=50s & first=$!; sending
        (run) || echo "the second ended with $?"
        ip link add m0 link t0 up type macvlan; sed 's/\bt0/m0/' lab.toml >above.toml
        "$TRAFSPEC" run spec.traf --lab above.toml || true
        ip link del m0; kill -KILL $first; wait $first || true
        run"#;
    let test = format!("param time = 50ms\n{}", spec("send s for time\n settle 300ms\n expect s.lost == 0"));
    let run = Lab::new(driver).script(script).run(&test).exits(0);
    run.says("another run of trafspec is using t0").says("the second ended with 2").says("shares its link with m0");
}

#[cfg(feature = "dpdk")]
#[test]
fn a_stall_of_the_receiver_is_not_the_devices_latency() {
    // The router's shaper keeps frames arriving while the tester is frozen. The worst real latency is about 300ms.
    let test = "send s for 300ms\n settle 2500ms\n expect s.latency.max < 900ms\n expect s.latency.max < 1ns";
    let run = Lab::new("dpdk")
        .with("--device", "tc qdisc add dev r1 root tbf rate 800kbit burst 300 limit 1m")
        .script("run & sending; sleep 0.05; kill -STOP $!; sleep 1.2; kill -CONT $!; wait $!")
        .run(&spec(test))
        .exits(1);
    let checks = &run.results["tests"][0]["checks"];
    assert_ne!(checks[0]["verdict"], "fail", "{}", run.output);
    assert_eq!(checks[1]["verdict"], "fail", "{}", run.output);
}

#[test]
fn a_device_that_slows_the_tester_down_does_not_pass() {
    // Frames that wait in the router's shaper still fill the tester's socket.
    let shaper = "tc qdisc add dev r1 root tbf rate 2mbit burst 5k limit 2m";
    let surge = "stream surge like s { size = 1000B, rate = 8Mbps }
        send s for 2s\n send surge for 300ms\n settle 500ms\n expect all.lost == 0";
    let bridge = "ip link add br0 up type bridge; for n in 0 1; do ip link set r$n master br0; done
        echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables || true";
    let lab = Lab::new("linux").with("--device", &format!("{bridge}; {shaper}")).edit("'3s'", "'300ms'");
    let spec = spec(surge).replace("eth()", "eth(dst = b.mac)").replace("1000pps", "10pps");
    lab.run(&spec).exits(3).says("would not take frames as fast as planned");
}

#[test]
fn a_macvlan_does_not_show_that_nothing_leaks() {
    let lab = lab("linux", "ip link add m2 link t2 up type macvlan mode bridge").edit("\"t2\"", "'m2'");
    lab.run(&spec(&FORWARDS.replace("s.lost", "s.misdirected"))).exits(3).says("macvlan");
}

#[cfg(feature = "dpdk")]
#[test]
fn net_pcap_hears_none_of_its_own_frames_and_knows_its_link() {
    let pcap = |setup: &str| {
        lab("dpdk", setup).edit("net_af_packet0,iface=t0,qdisc_bypass=0", "net_pcap0,rx_iface=t0,tx_iface=t0")
    };
    pcap("").run(&spec(&FORWARDS.replace("s.lost", "s.lost + s.misdirected"))).exits(0);
    let without_carrier = "ip link add x0 up type veth peer name x1";
    let lab = lab("dpdk", without_carrier).edit("net_af_packet1,iface=t1", "net_pcap1,iface=x0");
    lab.run(&spec(FIREWALL)).exits(3).says("link");
}

#[cfg(feature = "dpdk")]
#[test]
fn net_af_packet_holds_no_tag_to_its_tpid() {
    let test = "stream tagged like s { arrives = eth() / vlan(tpid = 0x8100) / ipv4() / udp() }
        send tagged for 100ms\n settle 100ms\n expect tagged.altered == 0";
    let bridge = "ip link add br0 up type bridge; for n in 0 1; do ip link set r$n master br0; done";
    let tagged = spec(test).replace("packet = eth()", "packet = eth(dst = b.mac) / vlan(id = 5)");
    lab("dpdk", "").with("--device", bridge).run(&tagged).exits(3).says("its TPID cannot be checked");
    // The router sends the frames on with no tag at all.
    lab("dpdk", "").run(&spec(test)).exits(1);
}
