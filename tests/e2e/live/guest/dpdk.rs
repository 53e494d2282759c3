//! What only the `dpdk` driver meets on a PCI NIC: binding, memory, and the ways of each of DPDK's drivers.

use super::cable::{BROKEN, SOUND, TUNNELS};
use super::machine::Guest;
use super::{NICS, a_broken_cable_does_not_pass, invalid_for, jumbo_frames_arrive, many_flows, one_stream};

fn plain_spec() -> String {
    one_stream("size = 64B", "expect s.received == 200")
}

pub fn a_nic_that_is_unbound_or_absent_is_named(guest: &mut Guest) {
    guest.write_lab("dpdk", "device", NICS);
    guest.run(SOUND, &plain_spec()).exits(3).says("is not bound for DPDK").says("--bind=vfio-pci 0000:01:00.0");
    guest.write_lab("dpdk", "device", ["0000:09:00.0", NICS[1]]);
    guest.run(SOUND, &plain_spec()).exits(3).says("0000:09:00.0 is not in this machine");
}

pub fn checks_on_igb(guest: &mut Guest) {
    headers_that_the_spec_does_not_announce_fit(guest);
    a_full_ring_is_the_testers_though_the_nic_counts_nothing(guest);
    too_little_locked_memory_is_refused(guest);
    a_busy_nic_is_named(guest);
    hugepages_are_given_back_and_their_lack_is_named(guest);
    rss_spreads_flows_and_loses_none(guest);
}

fn headers_that_the_spec_does_not_announce_fit(guest: &mut Guest) {
    guest.run(TUNNELS, &one_stream("size = 1518B", "expect s.received == 200")).exits(0);
}

fn a_full_ring_is_the_testers_though_the_nic_counts_nothing(guest: &mut Guest) {
    // QEMU holds back what a full ring has no room for, so the cable does the dropping that a hypervisor's switch would.
    let spec = one_stream("size = 200B", "do overfill after 20ms\n expect s.lost == 0").replace("2000pps", "200pps");
    invalid_for("rx_ring_filled", guest.run(BROKEN, &spec));
}

fn too_little_locked_memory_is_refused(guest: &mut Guest) {
    // The second limit is found wanting only once DPDK has taken its memory.
    for kib in [8192, 40960] {
        let wrapper = format!("ulimit -l {kib}; /usr/bin/setpriv --bounding-set=-ipc_lock");
        guest.run_under(&wrapper, SOUND, &plain_spec()).exits(3).says(&format!("may lock only {kib}KiB"));
        assert_eq!(guest.cable.sizes(), [0; 0]);
    }
}

fn a_busy_nic_is_named(guest: &mut Guest) {
    let hold_group = format!("exec 7<>/dev/vfio/$(basename $(readlink /sys/bus/pci/devices/{}/iommu_group));", NICS[0]);
    guest.run_under(&hold_group, SOUND, &plain_spec()).exits(3).says("another program may have the NIC open");
}

fn hugepages_are_given_back_and_their_lack_is_named(guest: &mut Guest) {
    assert_eq!(guest.must("ls /dev/hugepages; cat /sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"), "128");
    guest.must("echo 8 >/proc/sys/vm/nr_hugepages");
    assert!(guest.must("trafspec ports").contains("only 16MiB of hugepages are free"));
    guest.run(SOUND, &plain_spec()).exits(3).says("reserve more hugepages");
    guest.must("echo 64 >/proc/sys/vm/nr_hugepages");
}

fn rss_spreads_flows_and_loses_none(guest: &mut Guest) {
    guest.must("sed -i '/ports.b/a queues = 2' lab.toml");
    let run = guest.run(SOUND, &many_flows()).exits(3);
    assert_eq!(run.count("s", "received"), 200);
    assert!(run.stream("s")["reordered"].is_null(), "{}", run.results);
}

/// DPDK starts only once. The second spec takes over the first one's NIC, and adds another.
fn two_specs_run_one_after_the_other(guest: &mut Guest) {
    let first = "port a { speed = 1Gbps }
        stream s { from = a, to = none, packet = eth() / ipv4() / udp(), rate = 2000pps, count = 5 }
        test t { send s, settle 100ms }";
    guest.write("first.traf", first);
    let both = r#"both() { shift 2; trafspec run first.traf "$@"; }; both"#;
    guest.run_under(both, SOUND, &plain_spec()).exits(0).says("1 passed, 1 measured");
    assert_eq!(guest.cable.sizes().len(), 205);
}

pub fn a_frame_too_large_for_the_nic_is_named(guest: &mut Guest) {
    let spec = one_stream("size = 9800B", "expect s.lost == 0");
    guest.run(SOUND, &spec).exits(3).says("9800B frames of `s` need an MTU of 9782").says("can carry no more");
}

/// Its driver chains the buffers of a jumbo frame. It is bound as on a machine with no IOMMU.
#[test]
fn e1000e() {
    let Some(mut guest) = Guest::boot("e1000e") else { return };
    guest.bind("uio_pci_generic", &NICS);
    guest.write_lab("dpdk", "device", NICS);
    jumbo_frames_arrive(&mut guest, "dpdk");
    a_broken_cable_does_not_pass(&mut guest, true);
    let pads_beyond_any_buffer = |_, frame: Vec<u8>| Some([frame, vec![0; 3000]].concat());
    invalid_for("rx_oversize", guest.run(pads_beyond_any_buffer, &plain_spec()));
}

/// The kernel keeps the second NIC, and DPDK receives on an untrusted virtual function of it.
#[test]
fn igb_virtual_function() {
    let Some(mut guest) = Guest::boot("igb") else { return };
    let mac = "52:54:00:00:00:77";
    guest.must(&format!(
        "/usr/bin/ip link set dev eth1 up
         echo 1 >/sys/class/net/eth1/device/sriov_numvfs
         /usr/bin/ip link set dev eth1 vf 0 mac {mac}
         until [ $(cat /sys/class/net/eth1/carrier) = 1 ]; do sleep 0.1; done"
    ));
    let nics = [NICS[0], "0000:02:10.0"];
    guest.bind("vfio-pci", &nics);
    guest.write_lab("dpdk", "device", nics);
    let run = invalid_for("nic_filters", guest.run(SOUND, &plain_spec())).says(&format!("mac = \"{mac}\""));
    assert_eq!((run.count("s", "received"), guest.cable.sizes().len()), (0, 200));

    // With its own MAC it receives, but it still cannot show that nothing strayed to it.
    guest.must(&format!("sed -i '/ports.b/a mac = \"{mac}\"' lab.toml"));
    let run =
        guest.run(SOUND, &one_stream("size = 64B", "expect s.received == 200\n expect s.misdirected == 0")).exits(3);
    let checks = &run.results["tests"][0]["checks"];
    assert_eq!([&checks[0]["verdict"], &checks[1]["verdict"]], ["pass", "invalid"], "{}", run.output);
}

/// Its driver fills two receive rings from one pool.
#[test]
fn vmxnet3() {
    let Some(mut guest) = Guest::boot("vmxnet3") else { return };
    guest.use_driver("dpdk");
    two_specs_run_one_after_the_other(&mut guest);
}
