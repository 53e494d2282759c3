//! The simulated device's address table and multicast groups.

use crate::support::{PORTS, assert_passes, simulate};

const STATIONS: &str = "
let station(count) = inc(02:00:00:01:00:00, count = count)
stream hello { from = b, to = [a, c], packet = eth(dst = ff:ff:ff:ff:ff:ff) / ipv4() / udp(), rate = 1kpps, count = 1 }
stream teach { from = a, to = b, packet = eth(src = station(100)) / ipv4() / udp(), rate = 10kpps, count = 100 }
stream probe { from = b, to = a, packet = eth(dst = station(100)) / ipv4() / udp(), rate = 10kpps, count = 100 }
";

const GROUPS: &str = r#"
let message(type) = eth() / ipv4(dst = 239.1.0.1, proto = 2) / raw(type) / raw("000000 ef010001")
stream join { from = b, to = none, packet = message("16"), signature = false, rate = 1kpps, count = 1 }
stream leave like join { packet = message("17") }
stream video { from = a, to = b, packet = eth() / ipv4(dst = 239.1.0.1) / udp(), rate = 1kpps }
"#;

#[track_caller]
fn passes(dut: &str, streams: &str, test: &str) {
    assert_passes(&simulate(&format!("{PORTS}dut d {{ {dut} }}\n{streams}\ntest t {{\n{test}\n}}")));
}

/// Teaches 100 addresses, does `between`, and expects so many of them to be flooded.
#[track_caller]
fn floods(dut: &str, between: &str, flooded: u32) {
    let test = format!(
        "trial known {{ send hello, settle 1ms }}
        trial learn {{ send teach, settle 1ms }}
        {between}
        trial check {{ send probe }}
        expect known.hello.lost == 0 and check.probe.lost == 0
        expect check.probe.misdirected == {flooded} and check.probe.at(c).misdirected == {flooded}"
    );
    passes(dut, STATIONS, &test);
}

#[test]
fn addresses_that_were_not_learned_are_flooded() {
    floods("addresses = mac_table()", "", 0);
    // Port b's own address takes one entry.
    floods("addresses = mac_table(size = 61)", "", 40);
    floods("addresses = mac_table(size = 0)", "", 100);
    // Every other address finds a token, and the bucket has saved 1ms of them.
    floods("addresses = mac_table(rate = 5kpps)", "", 46);
    floods("latency = 1us", "", 0);
}

#[test]
fn the_table_lasts_through_a_test_until_it_ages_or_is_flushed() {
    floods("addresses = mac_table(aging = 10s)", "wait 9s", 0);
    floods("addresses = mac_table(aging = 10s)", "wait 10s", 100);
    floods("addresses = mac_table(), flush = \"clear\"", "do clear", 100);
}

#[test]
fn a_switch_follows_a_station_that_moves_and_keeps_vlans_apart() {
    let test = "
        stream moved like teach { from = c }
        stream tagged like probe { packet = eth(dst = station(100)) / vlan(id = 5) / ipv4() / udp() }
        stream local like probe { from = c, to = none }
        stream paused { from = a, to = none, packet = eth() / pause(), signature = false, rate = 1kpps, count = 1 }
        trial first { send teach }
        trial second { send moved }
        trial check {
          send probe, tagged, local, paused
          expect probe.at(a).received == 0 and probe.at(c).misdirected == 100
          expect tagged.received == 100 and tagged.misdirected == 100
          expect local.misdirected == 0 and paused.misdirected == 0
        }";
    passes("addresses = mac_table()", STATIONS, test);
}

#[test]
fn an_errored_frame_teaches_nothing() {
    let test = "
        stream broken like teach { fcs = bad, to = none }
        trial learn { send broken }
        trial check { send probe }
        expect learn.broken.misdirected == 0 and check.probe.misdirected == 100";
    passes("addresses = mac_table()", STATIONS, test);
}

#[test]
fn a_group_reaches_a_port_from_its_join_until_its_leave() {
    let test = "
        send video for 1s
        send join after 100.5ms
        send leave after 500.5ms
        expect video.first_arrival ~= 121ms within 0.1ms and video.last_arrival ~= 700ms within 0.1ms
        expect video.received == 580 and video.misdirected == 0";
    passes("groups = snooping(join_delay = 20ms, leave_delay = 200ms)", GROUPS, test);
}

#[test]
fn a_group_without_members_is_flooded_only_by_a_device_that_does_so() {
    for (dut, copies) in
        [("groups = snooping()", 0), ("groups = snooping(floods_unknown = true)", 20), ("addresses = mac_table()", 20)]
    {
        let test = format!(
            "stream unwanted like video {{ to = none }}\nsend unwanted for 10ms\nexpect unwanted.misdirected == {copies}"
        );
        passes(dut, GROUPS, &test);
    }
}

#[test]
fn a_full_table_takes_a_new_group_only_once_another_has_been_left() {
    // This is an IGMPv3 report that joins 239.1.0.2.
    let test = r#"
        stream join_other like join {
          packet = eth() / ipv4(dst = 224.0.0.22, proto = 2) / raw("22000000 00000001 04000000 ef010002")
        }
        stream other like video { packet = eth() / ipv4(dst = 239.1.0.2) / udp(), count = 10 }
        trial full {
          send join
          send join_other after 1ms
          send other after 2ms
        }
        trial freed {
          send leave
          send join_other after 20ms
          send other after 21ms
        }
        expect full.other.received == 0 and freed.other.received == 10"#;
    passes("groups = snooping(size = 1, leave_delay = 10ms)", GROUPS, test);
}
