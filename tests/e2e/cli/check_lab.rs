//! `check --lab` refuses what `run` would, as far as that is known without touching the host.

use crate::support::{Finished, Scratch};

const SPEC: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
    stream s { from = a, to = b, packet = eth() / ipv4() / udp(), size = 128B, rate = 1000pps }
    test t { do reset\n send s for 1s\n watch depth every 100ms\n expect s.lost == 0 }";
const COMMANDS: &str = "[actions]\nreset = ['true']\n[probes]\ndepth = ['echo', '1']\n";
// No host has these interfaces, and `check` must not look for them.
const LINUX_A: &str = "[ports.a]\ndriver = 'linux'\ninterface = 'absent0'\n";
const LINUX_B: &str = "[ports.b]\ndriver = 'linux'\ninterface = 'absent1'\n";

fn tester_port(name: &str, driver: &str) -> String {
    format!("[ports.{name}]\ndriver = '{driver}'\nlocation = '{name}'\n")
}

fn check(lab: &[&str], flags: &str) -> Finished {
    let scratch = Scratch::with_spec(SPEC);
    scratch.write("lab.toml", lab.concat());
    scratch.trafspec(&format!("check spec.traf --lab lab.toml {flags}"))
}

#[test]
fn a_lab_that_does_not_fit_the_spec_is_refused() {
    let otg_a = tester_port("a", "otg");
    let otg_b = tester_port("b", "otg");
    let no_interface = "[ports.b]\ndriver = 'dpdk'\ndevice = 'net_af_packet0'\n";
    let dpdk_mistake = if cfg!(feature = "dpdk") { "names no interface" } else { "built without DPDK" };
    let xdp_b = LINUX_B.replace("linux", "xdp");
    for (lab, words) in [
        ([LINUX_A, &xdp_b.replace("absent1", "absent0"), COMMANDS], "already belongs to port `a`"),
        ([LINUX_A, &xdp_b, "queues = 2\n"], "does not apply to the `xdp` driver"),
        ([LINUX_A, "", COMMANDS], "no port `b`"),
        ([LINUX_A, &tester_port("b", "xena"), COMMANDS], "cannot use the `xena` driver"),
        ([LINUX_A, no_interface, COMMANDS], dpdk_mistake),
        ([LINUX_A, &otg_b, COMMANDS], "`otg` driver"),
        ([&otg_a, &otg_b, COMMANDS], "[otg]"),
        ([LINUX_A, LINUX_B, &COMMANDS.replace("reset", "rest")], "`reset`"),
        ([LINUX_A, LINUX_B, &COMMANDS.replace("depth", "deep")], "`depth`"),
        (["", "", &COMMANDS.replace("reset", "rest")], "`reset`"),
    ] {
        check(&lab, "").exits(2).complains(words);
    }
}

#[test]
fn a_lab_that_fits_is_accepted_without_its_hardware() {
    check(&[LINUX_A, LINUX_B, COMMANDS], "").exits(0);
    check(&[LINUX_A, &LINUX_B.replace("linux", "xdp"), COMMANDS], "").exits(0);
    check(&[LINUX_A, LINUX_B, &COMMANDS.replace("reset", "rest")], "--skip-actions").exits(0);
    check(&["[ports.a]\ndriver = 'xena'\n[ports.b]\ndriver = 'xena'\n"], "").exits(0);
}

#[test]
fn a_spec_reads_the_mac_that_the_lab_gives_a_port() {
    let scratch = Scratch::with_spec(&SPEC.replace("size = 128B", "arrives = eth(dst = b.mac) / ipv4() / udp()"));
    scratch.write("lab.toml", [LINUX_A, LINUX_B, "mac = '02:00:00:00:00:77'\n", COMMANDS].concat());
    scratch
        .write("asks.traf", "import \"spec.traf\"\nexpect b.mac == 02:00:00:00:00:77 and a.mac == 02:00:00:00:00:01");
    scratch.trafspec("check asks.traf --lab lab.toml").exits(0);
    scratch.trafspec("check asks.traf").exits(2);

    scratch.trafspec("compile spec.traf --lab lab.toml -o ours.json").exits(0);
    scratch.trafspec("check ours.json --lab lab.toml").exits(0);
    scratch.trafspec("compile spec.traf -o plain.json").exits(0);
    scratch.trafspec("check plain.json --lab lab.toml").exits(2).complains("the lab gives port `b` the MAC");
}
