//! The drivers on PCI NICs that QEMU emulates, and so on the real NIC drivers of Linux and DPDK.
//!
//! A boot takes seconds, so each model has one test with many checks. No trial sends more frames than a receive ring
//! holds, so that no stall of this machine can lose one.

mod cable;
#[cfg(feature = "dpdk")]
mod dpdk;
mod machine;
mod srv6;

use cable::{BROKEN, SOUND, TUNNELS};
use machine::Guest;

use crate::support::lab::Run;

/// Each of these gets the checks that are common to all. `dpdk` comes last, since it takes the NICs from the kernel.
const DRIVERS: &[&str] = &[
    "linux",
    "xdp",
    #[cfg(feature = "dpdk")]
    "dpdk",
];

const NICS: [&str; 2] = ["0000:01:00.0", "0000:02:00.0"];
const LAB_SETTINGS: &str = "
[tolerance]
rate = '50%'
lateness = '20s'
burst = '20s'
[actions]
flap = ['sh', '-c', 'ask link off; sleep 0.02; ask link on']
overfill = ['sh', '-c', 'kill -STOP $PPID; ask flood 4200; kill -CONT $PPID']
";
const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }";

/// A spec in which `s` sends 200 frames of one flow from `a` to `b`.
fn one_stream(attributes: &str, statements: &str) -> String {
    format!(
        "{PORTS}
         stream s {{ from = a, to = b, rate = 2000pps, count = 200, packet = eth() / ipv4() / udp(), {attributes} }}
         test t {{ send s\n settle 500ms\n {statements} }}"
    )
}

/// The codes of the first trial's faults and doubts.
fn tester_codes(run: &Run) -> Vec<&str> {
    let codes = &run.results["tests"][0]["trials"][0]["tester"]["codes"];
    ["faults", "doubts"]
        .iter()
        .flat_map(|kind| codes[kind].as_array())
        .flatten()
        .flat_map(|code| code.as_str())
        .collect()
}

#[track_caller]
fn invalid_for(code: &str, run: Run) -> Run {
    assert!(tester_codes(&run).contains(&code), "no `{code}` in {:?}:\n{}", tester_codes(&run), run.output);
    run.exits(3)
}

impl Guest {
    /// Readies the NICs for a driver, as docs/nic.md says, and writes the lab file.
    fn use_driver(&mut self, driver: &str) {
        println!("with the `{driver}` driver");
        if driver == "dpdk" {
            self.bind("vfio-pci", &NICS);
            return self.write_lab(driver, "device", NICS);
        }
        self.must(
            "for nic in eth0 eth1; do
               ethtool -G $nic rx 4096 || true
               ethtool -L $nic combined 1 || true
               ethtool -K $nic gro off
               /usr/bin/ip link set dev $nic mtu 1500 up
             done",
        );
        if driver == "xdp" {
            self.must("for nic in eth0 eth1; do ethtool -K $nic rxvlan off; done");
        }
        self.write_lab(driver, "interface", ["eth0", "eth1"]);
    }

    fn bind(&mut self, kernel_driver: &str, addresses: &[&str]) {
        for address in addresses {
            self.must(&format!(
                "cd /sys/bus/pci
                 echo {kernel_driver} >devices/{address}/driver_override
                 echo {address} >devices/{address}/driver/unbind
                 echo {address} >drivers_probe"
            ));
        }
    }

    fn write_lab(&mut self, driver: &str, key: &str, [a, b]: [&str; 2]) {
        let ports =
            format!("[ports.a]\ndriver = '{driver}'\n{key} = '{a}'\n[ports.b]\ndriver = '{driver}'\n{key} = '{b}'");
        self.write("lab.toml", &format!("{ports}\n[dpdk]\ncores = [0]\n{LAB_SETTINGS}"));
    }
}

fn every_kind_of_frame_arrives(guest: &mut Guest) {
    let spec = format!(
        "{PORTS}
         let datagram = ipv4(src = inc(198.18.0.2, count = 20)) / udp()
         stream plain {{ from = a, to = b, rate = 400pps, count = 40, size = cycle([64B, 1518B])
           packet = eth() / ipv4() / udp() }}
         stream back like plain {{ from = b, to = a }}
         stream other_mac like plain {{ packet = eth(src = 02:00:00:00:aa:01, dst = 02:00:00:00:aa:02) / datagram }}
         stream group like plain {{ packet = eth() / ipv4(dst = 239.1.1.1) / udp() }}
         stream tagged like plain {{ size = 1522B, packet = eth() / vlan(id = 100, pcp = 5) / datagram
           arrives = eth() / vlan(id = 100, pcp = 5) / ipv4() / udp() }}
         stream stacked like plain {{ size = 200B, packet = eth() / vlan(id = 7, tpid = 0x88a8) / vlan(id = 8) / datagram
           arrives = eth() / vlan(id = 7, tpid = 0x88a8) / vlan(id = 8) / ipv4() / udp() }}
         test t {{ send plain, back, other_mac, group, tagged, stacked\n settle 500ms
           expect all.received == 240 and all.corrupted == 0 and all.altered == 0 and all.misdirected == 0
           expect plain.reordered == 0 }}"
    );
    guest.run(SOUND, &spec).exits(0);
    let sizes = guest.cable.sizes();
    let count = |size| sizes.iter().filter(|&&sent| sent == size).count();
    assert_eq!(([64, 200, 1518, 1522].map(count), sizes.len()), ([80, 40, 80, 40], 240));
}

/// `counts_drops` says whether the NIC can show that the loss was not its own.
fn a_broken_cable_does_not_pass(guest: &mut Guest, counts_drops: bool) {
    let run = guest.run(BROKEN, &one_stream("size = 200B", "expect s.lost == 0"));
    // A corrupted frame is lost too.
    assert_eq!(["lost", "corrupted"].map(|result| run.count("s", result)), [6, 2], "{}", run.output);
    if counts_drops {
        run.exits(1);
    } else {
        let run = invalid_for("drops_unknown", run);
        assert!(run.stream("s")["misdirected"].is_null(), "{}", run.results);
    }
}

fn jumbo_frames_arrive(guest: &mut Guest, driver: &str) {
    // These are just over a power of two, at which some NICs go on in another buffer. XDP takes only a page.
    let (mtu, odd_sizes) = if driver == "xdp" { (3000, "2053B") } else { (9000, "2053B, 4101B") };
    if driver != "dpdk" {
        guest.must(&format!("for nic in eth0 eth1; do /usr/bin/ip link set dev $nic mtu {mtu}; done"));
    }
    let sizes = format!("size = cycle([64B, {odd_sizes}, {}B]), payload = random", mtu + 18);
    guest.run(SOUND, &one_stream(&sizes, "expect s.received == 200 and s.corrupted == 0")).exits(0);
}

fn frames_that_the_device_enlarges_arrive_or_are_refused(guest: &mut Guest, driver: &str) {
    let arrives = "size = 1518B, arrives = eth() / ipv4() / udp() / vxlan(vni = 7) / eth() / ipv4() / udp()";
    let run = guest.run(TUNNELS, &one_stream(arrives, "expect s.received == 200 and s.altered == 0"));
    if driver == "dpdk" {
        run.exits(0);
    } else {
        run.exits(3).says("need an MTU of 1550 with the headers of `arrives`");
    }
}

fn a_short_loss_of_link_is_the_testers(guest: &mut Guest) {
    let spec = one_stream("size = 64B", "do flap after 20ms\n expect s.lost == 0").replace("2000pps", "200pps");
    invalid_for("link_lost", guest.run(SOUND, &spec));
}

/// A spec whose frames a NIC spreads over its receive queues.
fn many_flows() -> String {
    let spec = one_stream("size = 64B, burst = 50", "expect s.lost == 0\n expect s.reordered == 0");
    spec.replace("ipv4()", "ipv4(src = inc(198.18.0.2, count = 64))")
}

fn the_nics_own_queues_are_not_blamed_on_the_device(guest: &mut Guest) {
    guest.use_driver("linux");
    guest.must("ethtool -L eth1 combined 4");
    let run = guest.run(SOUND, &many_flows());
    assert_eq!(run.count("s", "received"), 200, "{}", run.output);
    // Whether the queues do change the order depends on how the NIC's interrupts fall.
    if run.code != Some(0) {
        run.exits(3).says("ethtool -L NAME combined 1");
    }
}

fn common_checks(guest: &mut Guest, driver: &str, counts_drops: bool) {
    guest.use_driver(driver);
    every_kind_of_frame_arrives(guest);
    a_broken_cable_does_not_pass(guest, counts_drops);
    frames_that_the_device_enlarges_arrive_or_are_refused(guest, driver);
    jumbo_frames_arrive(guest, driver);
    a_short_loss_of_link_is_the_testers(guest);
}

#[test]
fn igb() {
    let Some(mut guest) = Guest::boot("igb") else { return };
    #[cfg(feature = "dpdk")]
    dpdk::a_nic_that_is_unbound_or_absent_is_named(&mut guest);
    the_nics_own_queues_are_not_blamed_on_the_device(&mut guest);
    for &driver in DRIVERS {
        common_checks(&mut guest, driver, true);
    }
    #[cfg(feature = "dpdk")]
    dpdk::checks_on_igb(&mut guest);
}

#[test]
fn virtio() {
    let device = "virtio-net-pci,disable-legacy=on,iommu_platform=on,rx_queue_size=1024";
    let Some(mut guest) = Guest::boot(device) else { return };
    for &driver in DRIVERS {
        common_checks(&mut guest, driver, false);
    }
    #[cfg(feature = "dpdk")]
    dpdk::a_frame_too_large_for_the_nic_is_named(&mut guest);
}
