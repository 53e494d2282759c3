//! The tester reports on its own work: what is its fault, or the lab's, is never a verdict on the device.

use crate::support::lab::{Lab, Run, on_both_drivers, on_router_ports};

on_both_drivers!(
    a_load_that_cannot_be_offered_is_invalid,
    a_short_send_that_takes_too_long_gives_no_pass,
    ctrl_c_reports_what_there_is_as_invalid,
    the_testers_own_drops_are_invalid,
    a_link_that_is_lost_is_invalid,
    fragments_do_not_pass_unseen,
    an_interface_that_is_down_is_invalid,
    an_interface_that_the_host_uses_is_refused,
);

fn spec(rate: &str, duration: &str) -> String {
    on_router_ports(&format!(
        "stream s {{ from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(), rate = {rate} }}
         test t {{ send s for {duration}\n settle 300ms\n expect s.lost == 0 }}"
    ))
}

#[track_caller]
fn invalid(run: Run) -> Run {
    let run = run.exits(3);
    assert_eq!(run.results["verdict"], "invalid", "{}", run.output);
    run
}

fn a_load_that_cannot_be_offered_is_invalid(driver: &str) {
    let spec = spec("100Mpps", "200ms").replace("1Gbps", "100Gbps");
    let run = invalid(Lab::new(driver).edit("'3s'", "'100ms'").run(&spec));
    assert!((1..20_000_000).contains(&run.count("s", "sent")));
    assert!(run.stream("s")["tx"]["pps"].as_f64().unwrap() < 50e6, "{}", run.results);
}

fn a_short_send_that_takes_too_long_gives_no_pass(driver: &str) {
    // No kernel takes 125 frames in the 3us that a quarter of this send may last.
    let spec = spec("100Mpps", "5us").replace("1Gbps", "100Gbps");
    invalid(Lab::new(driver).edit("'4s'", "'1us'").run(&spec)).says("stretched most bursts");
}

fn ctrl_c_reports_what_there_is_as_invalid(driver: &str) {
    let lab = Lab::new(driver).script("run & sending; sleep 0.1; kill -INT $!; wait $!");
    let run = invalid(lab.run(&spec("1000pps", "50s")));
    assert!((1..30_000).contains(&run.count("s", "received")));
}

fn the_testers_own_drops_are_invalid(driver: &str) {
    // While the tester is frozen, the router overfills its ring, which at this MTU holds 2,048 frames at most.
    let flood = "for ((n = 0; n < 3000; n++)); do echo; done >/dev/udp/198.18.1.2/9";
    let script = format!("run & sending; kill -STOP $!; device bash -c '{flood}'; kill -CONT $!; wait $!");
    invalid(Lab::new(driver).with("--mtu", "9000").script(&script).run(&spec("1000pps", "1500ms"))).says("dropped");
}

fn fragments_do_not_pass_unseen(driver: &str) {
    let whole = spec("1000pps", "50ms").replace("rate =", "size = 1000B, rate =");
    let run = Lab::new(driver).with("--device", "ip route add 198.18.1.2 dev r1 mtu 576").run(&whole);
    // DPDK's `net_af_packet` has the kernel reassemble them.
    if driver == "dpdk" {
        invalid(run).says("IPv4 fragments reached this host");
    } else {
        assert_eq!(run.exits(1).count("s", "corrupted"), 50);
    }
}

fn a_link_that_is_lost_is_invalid(driver: &str) {
    let lab = Lab::new(driver).script("run & sending; device ip link set dev r0 down; wait $!");
    let run = invalid(lab.run(&spec("1000pps", "50s"))).says("link");
    assert_eq!(run.results["tests"][0]["trials"][0]["tester"]["codes"]["faults"][0], "link_lost");
}

fn an_interface_that_is_down_is_invalid(driver: &str) {
    let lab = Lab::new(driver).script("ip link set dev t1 down; run");
    invalid(lab.run(&spec("1000pps", "50ms"))).says("t1 is down");
}

fn an_interface_that_the_host_uses_is_refused(driver: &str) {
    let spec = spec("1000pps", "50ms");
    let address = "ip address add 198.19.0.1/24 dev t1";
    for (setup, reason) in [
        (address, "t1: it holds the address 198.19.0.1/24"),
        ("ip route add 198.19.0.0/24 dev t1 table 9", "t1: it holds a route to 198.19.0.0/24"),
        (
            "ip link add name up0 up type bridge; ip link set dev t1 master up0; ip route add default dev up0",
            "carries up0",
        ),
    ] {
        let lab = Lab::new(driver).script(&format!("{setup}; run"));
        lab.run(&spec).exits(2).says(reason).says("allow_host_interface");
    }
    let allowed = Lab::new(driver).edit("[ports.b]", "[ports.b]\nallow_host_interface = true");
    assert_eq!(allowed.script(&format!("{address}; run")).run(&spec).exits(0).count("s", "received"), 50);
}

#[test]
fn a_gateway_that_does_not_answer_is_invalid() {
    let lab = Lab::new("linux").edit("[ports.a]", "[ports.a]\ngateway = '198.18.0.99'");
    lab.run(&spec("1000pps", "50ms")).exits(3).says("gateway 198.18.0.99 of port `a` did not answer");
}

#[test]
fn ports_says_which_interfaces_the_host_uses() {
    let lab = Lab::new("linux").script("ip address add 198.19.0.1/24 dev t1; \"$TRAFSPEC\" ports");
    let run = lab.run("").exits(0).says("t0").says("veth").says("holds the address 198.19.0.1/24");
    assert_eq!(run.output.matches("198.19.0.1").count(), 1);
    assert_eq!(run.output.contains("help: install libdpdk-dev"), !cfg!(feature = "dpdk"));
}

#[cfg(feature = "dpdk")]
#[test]
fn net_null_takes_a_stream_that_goes_nowhere() {
    let lab = "[ports.a]\ndriver = 'dpdk'\ndevice = 'net_null0,no-rx=1'\n[dpdk]\neal = ['--no-huge', '-m', '512']";
    let spec = "port a { speed = 100Gbps }
        stream s { from = a, to = none, packet = eth() / ipv4(src = inc(198.18.0.1, count = 100)) / udp(), rate = 1Mpps }
        test t { send s for 200ms\n settle 1ms\n expect s.misdirected == 0 }";
    assert_eq!(Lab::of_file(lab).run(spec).exits(0).count("s", "sent"), 200_000);
}
