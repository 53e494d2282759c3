//! The shipped specs hold a device to what their comments claim, even if it loses nothing.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use trafspec_ir::program::PortId;
use trafspec_ir::units::Time;
use trafspec_runtime::judge::TestOutcome;
use trafspec_runtime::results::ActionRun;

use crate::broken_devices::{MILLISECOND, assert_fails, forward, run, run_beside_actions};
use crate::headers::{double, mend};
use crate::support::{Frame, assert_passes, mend_ipv4};

const PORT_B: PortId = PortId(1);
const PORT_C: PortId = PortId(2);

/// These are places in an untagged frame.
const LAST_OF_MAC: usize = 5;
const TOS: usize = 15;
const TTL: usize = 22;

fn through(spec: &str, test: &str, sets: &str, device: impl Fn(&mut Vec<Frame>)) -> TestOutcome {
    run(spec, test, sets, |frames, _| device(frames))
}

/// Sends a frame out of a port, to that port's default MAC.
fn deliver(frame: &mut Frame, port: PortId) {
    frame.port = port;
    frame.bytes[LAST_OF_MAC] = port.0 as u8 + 1;
}

fn set_ipv4(frame: &mut Frame, at: usize, value: u8) {
    frame.bytes[at] = value;
    mend_ipv4(&mut frame.bytes, 14);
}

#[test]
fn quickstart_allows_flooding_and_no_duplicates() {
    let spec = include_str!("../../../specs/quickstart.traf").replace("for 1s", "for 5ms");
    let flood = |frames: &mut Vec<Frame>| {
        let copies: Vec<Frame> = frames.iter().map(|frame| Frame { port: PORT_B, ..frame.clone() }).collect();
        frames.extend(copies);
    };
    assert_passes(&through(&spec, "voice_under_load", "", flood));
    assert_fails(&through(&spec, "voice_under_load", "", double), "c.received <= all.sent");
}

#[test]
fn acl_holds_every_segment_fragment_and_copy_to_the_rules() {
    let spec = include_str!("../../../specs/acl.traf");
    let is_later_fragment = |bytes: &[u8]| bytes[21] != 0;
    let is_permitted = |bytes: &[u8]| {
        let port = u16::from_be_bytes([bytes[36], bytes[37]]);
        bytes[29] < 128 && !is_later_fragment(bytes) && matches!((bytes[23], port), (6, 443) | (17, 5000..=5099))
    };
    let filter = |keeps: &dyn Fn(&[u8]) -> bool| {
        through(spec, "filters", "duration=20ms", |frames| frames.retain(|frame| keeps(&frame.bytes)))
    };
    assert_passes(&filter(&is_permitted));
    assert_fails(&filter(&|bytes| is_permitted(bytes) && (bytes[23] == 17 || bytes[47] == 2)), "each.lost");
    let is_established = |bytes: &[u8]| bytes[23] == 6 && bytes[36..38] == [1, 187] && bytes[47] != 2;
    assert_fails(&filter(&|bytes| is_permitted(bytes) || is_established(bytes)), "each.misdirected");
    for protocol in [6, 253] {
        let leaks = filter(&|bytes| is_permitted(bytes) || is_later_fragment(bytes) && bytes[23] == protocol);
        assert_fails(&leaks, "each.misdirected");
    }
    let copies = through(spec, "filters", "duration=20ms", |frames| {
        frames.retain(|frame| is_permitted(&frame.bytes));
        double(frames);
    });
    assert_fails(&copies, "each.received <= each.sent");
}

#[test]
fn diffserv_needs_classes_in_order_and_chosen_by_dscp() {
    let spec = include_str!("../../../specs/diffserv.traf");
    let sets = "speed=2Mbps sizes=1518B classes=[cs7,af41] duration=1s latency_duration=100ms latency_trials=1 \
        burst=50ms burst_trials=1 resolution=2% loss_step=50%";
    let with_shares = |test: &str, class_of: fn(&Frame) -> u8, cs7: u64, af41: u64| {
        let speeds = HashMap::from([(56, cs7), (34, af41), (0, 300_000)]);
        let queue = |frame: &Frame| (usize::from(class_of(frame)), speeds[&class_of(frame)]);
        through(spec, test, sets, |frames| forward(frames, 10 * MILLISECOND, queue))
    };
    let by_dscp = |frame: &Frame| frame.bytes[TOS] >> 2;
    // The third byte of a source address is the DSCP that its port is meant for.
    let by_port = |frame: &Frame| frame.bytes[28];
    assert_passes(&with_shares("class_order", by_dscp, 1_000_000, 700_000));
    assert_fails(&with_shares("class_order", by_dscp, 700_000, 1_000_000), "load_of");
    assert_passes(&with_shares("two_classes", by_dscp, 1_000_000, 700_000));
    assert_fails(&with_shares("two_classes", by_port, 1_000_000, 700_000), "swapped.moved.pps");
}

#[test]
fn ecmp_needs_a_hash_of_every_field_and_each_next_hops_mac() {
    let spec = include_str!("../../../specs/ecmp.traf");
    // These are the last bytes of the two addresses and the two ports.
    let fields = [29, 33, 35, 37];
    let hash_without = |ignored: usize| {
        move |frames: &mut Vec<Frame>| {
            for frame in frames {
                let hash = fields.iter().filter(|&&at| at != ignored).fold(0, |hash, &at| hash ^ frame.bytes[at]);
                deliver(frame, if hash % 2 == 0 { PORT_B } else { PORT_C });
            }
        }
    };
    assert_passes(&through(spec, "hashes_on_every_field", "duration=100ms", hash_without(0)));
    for field in fields {
        assert_fails(&through(spec, "hashes_on_every_field", "duration=100ms", hash_without(field)), "s.at(path)");
    }
    let one_mac = through(spec, "keeps_a_flow_together", "duration=100ms", |frames| {
        hash_without(0)(frames);
        frames.iter_mut().for_each(|frame| frame.bytes[LAST_OF_MAC] = 2);
    });
    assert_fails(&one_mac, "path.mac");
    let sprays_tcp = through(spec, "keeps_a_flow_together", "duration=100ms", |frames| {
        hash_without(0)(frames);
        for frame in frames.iter_mut().filter(|frame| frame.bytes[23] == 6) {
            deliver(frame, if frame.departure.index % 2 == 0 { PORT_B } else { PORT_C });
        }
    });
    assert_fails(&sprays_tcp, "each(tcp.src)");
    // These are the last bytes of the ECN bits, the length and the id.
    for extra in [TOS, 17, 19] {
        let sprays = through(spec, "keeps_a_flow_together", "duration=100ms", |frames| {
            for frame in frames {
                deliver(frame, if (frame.bytes[35] ^ frame.bytes[extra]) % 2 == 0 { PORT_B } else { PORT_C });
            }
        });
        assert_fails(&sprays, "each(udp.src)");
    }
}

#[test]
fn failover_needs_routes_to_move_only_when_they_are_told_to() {
    let spec = include_str!("../../../specs/failover.traf");
    let sets = "routes=4 rate=1kpps duration=400ms";
    let start = Time::millis(100);
    let actions = ["fail_primary", "restore_primary"];
    let actions = actions.map(|name| ActionRun { name: name.to_owned(), first_due: Some(start), start, end: start });
    let moving_at = |to_backup: u64, to_primary: u64, mends_mac: bool| {
        let mut trials = [(PORT_B, 0, PORT_B), (PORT_B, to_backup, PORT_C), (PORT_C, to_primary, PORT_B)].into_iter();
        run_beside_actions(spec, "converges", sets, &actions, |frames, _| {
            let (before, millis, after) = trials.next().unwrap();
            for frame in frames {
                let port = if frame.arrival < millis * MILLISECOND { before } else { after };
                deliver(frame, if mends_mac { port } else { before });
                frame.port = port;
            }
        })
    };
    assert_passes(&moving_at(105, 105, true));
    assert_fails(&moving_at(105, 105, false), "is_addressed");
    assert_fails(&moving_at(50, 105, true), "probe.at(c).first_arrival >=");
    assert_fails(&moving_at(105, 50, true), "probe.at(b).first_arrival >=");

    assert_passes(&through(spec, "addresses_the_backup", sets, |_| {}));
    let stale = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|frame| frame.bytes[LAST_OF_MAC] = 2);
    assert_fails(&through(spec, "addresses_the_backup", sets, stale), "backup.altered");
}

#[test]
fn router_needs_both_macs_rewritten() {
    let spec = include_str!("../../../specs/router.traf");
    let with_macs = |destination: u8, source: u8| {
        through(spec, "rewrites_headers", "duration=10ms", |frames| {
            for frame in frames {
                frame.bytes[LAST_OF_MAC] = destination;
                frame.bytes[11] = source;
                if frame.bytes[12] == 8 {
                    set_ipv4(frame, TTL, 63);
                } else {
                    frame.bytes[21] = 63;
                }
            }
        })
    };
    assert_passes(&with_macs(2, 9));
    assert_fails(&with_macs(7, 9), "all.altered");
    assert_fails(&with_macs(2, 1), "eth(src = [a.mac");
    assert_fails(&with_macs(2, 2), "eth(src = [a.mac");
}

#[test]
fn vxlan_needs_one_copy_that_the_far_end_would_take() {
    let spec = include_str!("../../../specs/vxlan.traf");
    let gateway = |test: &str, fault: &dyn Fn(&mut Vec<Frame>)| {
        through(spec, test, "duration=10ms", |frames| {
            for frame in frames.iter_mut() {
                let side = frame.port.0 as u8;
                frame.bytes[26..34].copy_from_slice(&[198, 18, side, 1, 198, 18, side, 2]);
                frame.bytes[48] = 100 * (side + 1);
                mend(&mut frame.bytes);
            }
            fault(frames);
        })
    };
    let reflect = |frames: &mut Vec<Frame>| {
        let back = |frame: &Frame| Frame { port: PortId(1 - frame.port.0), ..frame.clone() };
        let copies: Vec<Frame> = frames.iter().map(back).collect();
        frames.extend(copies);
    };
    for test in ["connects", "rewrites_headers"] {
        assert_passes(&gateway(test, &|_| {}));
        assert_fails(&gateway(test, &double), "web.duplicates");
        assert_fails(&gateway(test, &reflect), "web.misdirected");
    }
    for at in [LAST_OF_MAC, TTL] {
        let clear = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|frame| set_ipv4(frame, at, 0));
        assert_fails(&gateway("rewrites_headers", &clear), "web.altered");
    }
}

#[test]
fn roce_needs_marks_from_before_the_first_drop_to_the_end_and_a_full_port() {
    let spec = include_str!("../../../specs/roce.traf");
    // The switch marks during these milliseconds. After the first 10, it drops one incast frame in so many.
    let switch = |marks: std::ops::Range<u64>, one_in: usize| {
        through(spec, "marks_congestion", "speed=20Mbps duration=200ms", |frames| {
            let mut count = 0;
            frames.retain_mut(|frame| {
                let millis = frame.arrival / MILLISECOND;
                if frame.bytes[TOS] & 3 != 2 {
                    return true;
                }
                if marks.contains(&millis) {
                    set_ipv4(frame, TOS, frame.bytes[TOS] | 3);
                }
                count += 1;
                millis < 10 || count % one_in != 0
            });
        })
    };
    assert_passes(&switch(5..200, 7));
    assert_fails(&switch(150..200, 7), "first(part).lost == 0");
    assert_fails(&switch(5..50, 7), "second_half");
    assert_fails(&switch(5..200, 3), "least_filled");
}

#[derive(Clone, Copy, PartialEq)]
enum Srv6Fault {
    None,
    IgnoresSegmentsLeft,
    IgnoresLastEntry,
    NoTunnelSource,
    NoHopsLeft,
    NoTtlLeft,
}

/// This is the node that srv6.traf describes, written without the product's dissector.
fn srv6_node(frame: &[u8], fault: Srv6Fault) -> Option<Vec<u8>> {
    let address = |text: &str| text.parse::<std::net::Ipv6Addr>().unwrap().octets();
    let next_sid = address("2001:2:0:b::1");
    if frame[12] == 8 {
        let source = address(if fault == Srv6Fault::NoTunnelSource { "::" } else { "2001:2:0:1::1" });
        let hops = if fault == Srv6Fault::NoHopsLeft { 0 } else { 64 };
        let [high, low] = (frame.len() as u16 - 14 + 40).to_be_bytes();
        let ipv6 = [&[0x86, 0xdd, 0x60, 0, 0, 0, high, low, 43, hops][..], &source, &next_sid].concat();
        let srh = [&[4, 4, 4, 1, 1, 0, 0, 0][..], &address("2001:2:0:b::4"), &next_sid].concat();
        return Some([&frame[..12], &ipv6, &srh, &frame[14..]].concat());
    }
    let (room, left, last_entry) = (frame[55] / 2, frame[57], frame[58]);
    let segment = |number: u8| 62 + 16 * usize::from(number);
    if left == 0 {
        let mut bytes = [&frame[..12], &[8, 0], &frame[segment(room)..]].concat();
        bytes[TTL] = if fault == Srv6Fault::NoTtlLeft { 0 } else { 63 };
        mend_ipv4(&mut bytes, 14);
        return Some(bytes);
    }
    if left > last_entry + 1 && fault != Srv6Fault::IgnoresSegmentsLeft
        || last_entry >= room && fault != Srv6Fault::IgnoresLastEntry
    {
        return None;
    }
    let mut bytes = frame.to_vec();
    bytes[21] -= 1;
    bytes[57] -= 1;
    bytes.copy_within(segment(left - 1)..segment(left), 38);
    // It has no route to anything else.
    (bytes[38..54] == next_sid).then_some(bytes)
}

#[test]
fn srv6_needs_checked_lists_and_packets_that_can_travel_on() {
    let spec = include_str!("../../../specs/srv6.traf");
    let node = |test: &str, fault: Srv6Fault| {
        through(spec, test, "duration=40ms", |frames| {
            frames.retain_mut(|frame| srv6_node(&frame.bytes, fault).map(|bytes| frame.bytes = bytes).is_some());
        })
    };
    for (fault, test, criterion) in [
        (Srv6Fault::IgnoresSegmentsLeft, "drops_broken_lists", "broken_list.misdirected"),
        (Srv6Fault::IgnoresLastEntry, "drops_broken_lists", "broken_list.misdirected"),
        (Srv6Fault::NoTunnelSource, "rewrites_headers", "entering.altered"),
        (Srv6Fault::NoHopsLeft, "rewrites_headers", "entering.altered"),
        (Srv6Fault::NoTtlLeft, "rewrites_headers", "leaving.altered"),
    ] {
        assert_passes(&node(test, Srv6Fault::None));
        assert_fails(&node(test, fault), criterion);
    }
}

#[test]
fn the_repositorys_qos_suite_needs_an_overload_and_bulk_that_gets_the_rest() {
    let network = include_str!("../../../specs/repository/lib/network.traf");
    let spec =
        include_str!("../../../specs/repository/suites/qos.traf").replace("import \"../lib/network.traf\"", network);
    let with_buffer = |speed: u64, millis: u64| {
        let queue = |frame: &Frame| if frame.bytes[TOS] == 0 { (0, speed) } else { (1, 10_000_000) };
        through(&spec, "protects_voice", "speed=10Mbps max_latency=5ms", |frames| {
            forward(frames, millis * MILLISECOND, queue)
        })
    };
    let with_bulk_at = |speed| with_buffer(speed, 10);
    assert_fails(&with_buffer(1_000_000, 1000), "bulk.rx.bps");
    assert_passes(&with_bulk_at(7_000_000));
    assert_fails(&with_bulk_at(10_000_000), "bulk.lost > 0");
    assert_fails(&with_bulk_at(1_000_000), "bulk.rx.bps");
}

#[test]
fn the_repositorys_forwarding_suite_needs_every_size_both_ways() {
    let network = include_str!("../../../specs/repository/lib/network.traf");
    let suite = include_str!("../../../specs/repository/suites/forwarding.traf");
    let spec = suite.replace("import \"../lib/network.traf\"", network);
    assert_passes(&through(&spec, "sustains", "duration=1ms", |_| {}));
    let one_way = |frames: &mut Vec<Frame>| frames.retain(|frame| frame.port == PORT_B || frame.bytes.len() < 600);
    assert_fails(&through(&spec, "sustains", "duration=1ms", one_way), "is_clean");
}

#[test]
fn rfc3918_keeps_one_groups_frames_from_the_members_of_another() {
    let spec = include_str!("../../../specs/rfc3918.traf");
    let switch = |tells_groups_apart: bool, filter_size: usize| {
        let members = RefCell::new(BTreeSet::new());
        through(spec, "group_capacity", "most_groups=96 least_groups=64", |frames| {
            let mut members = members.borrow_mut();
            for frame in std::mem::take(frames) {
                let group_at =
                    |at: usize| if tells_groups_apart { frame.bytes[at..at + 4].to_vec() } else { Vec::new() };
                // An IGMP message has a router alert, and comes from the MAC of its port.
                if frame.bytes[23] == 2 {
                    let membership = (group_at(42), usize::from(frame.bytes[11]) - 1);
                    if frame.bytes[38] == 0x17 {
                        members.remove(&membership)
                    } else {
                        members.insert(membership)
                    };
                    continue;
                }
                let is_full = |port: usize| members.iter().filter(|(_, member)| *member == port).count() > filter_size;
                let gets_it = |&port: &usize| is_full(port) || members.contains(&(group_at(30), port));
                let ports = (1..4).filter(|port| frame.bytes[30] == 224 || gets_it(port));
                frames.extend(ports.map(|port| Frame { port: PortId(port), ..frame.clone() }));
            }
        })
    };
    assert_passes(&switch(true, 64));
    assert_fails(&switch(true, 32), "capacity >= least_groups");
    assert_fails(&switch(false, 64), "others.misdirected == 0");
}

#[test]
fn y1564_holds_each_service_to_its_vlan() {
    let spec = include_str!("../../../specs/y1564.traf");
    let sets = "routed=false vlan_id=[100,200,300] performance_time=100ms";
    assert_passes(&through(spec, "performance", sets, |_| {}));
    let retags = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|frame| frame.bytes[15] ^= 1);
    assert_fails(&through(spec, "performance", sets, retags), "keeps_vlan");
}

#[test]
fn rfc2889_credits_no_learning_rate_to_a_switch_that_installs_addresses_later() {
    let spec = include_str!("../../../specs/rfc2889.traf");
    let switch = |nanos_for_an_address: u64| {
        let table = RefCell::new(HashMap::new());
        through(
            spec,
            "learning_rate",
            "learning_rates=[1kpps] least_addresses=100 least_learning_rate=1kpps",
            |frames| {
                let mut table = table.borrow_mut();
                // It has caught up by the start of each trial.
                table.values_mut().for_each(|(_, installed)| *installed = 0);
                let mut busy_until = 0;
                frames.sort_by_key(|frame| frame.arrival);
                for frame in std::mem::take(frames) {
                    // Only port 1 has more than one station.
                    let is_taught = frame.port == PORT_B && frame.bytes[0] & 1 == 0;
                    let from = if is_taught { PortId(0) } else { PORT_B };
                    table.entry(frame.bytes[6..12].to_vec()).or_insert_with(|| {
                        busy_until = frame.arrival.max(busy_until) + nanos_for_an_address;
                        (from, busy_until)
                    });
                    let known = table.get(&frame.bytes[..6]).filter(|(_, installed)| *installed <= frame.arrival);
                    let ports =
                        (0..4).map(PortId).filter(|&port| port != from && known.is_none_or(|(to, _)| *to == port));
                    frames.extend(ports.map(|port| Frame { port, ..frame.clone() }));
                }
            },
        )
    };
    assert_passes(&switch(MILLISECOND / 2));
    assert_fails(&switch(2 * MILLISECOND), "rate >= least_learning_rate");
}
