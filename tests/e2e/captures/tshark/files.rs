//! The capture files themselves: frame check sequences, interfaces and timestamps.

use super::{BAD, Frame, GOOD, PORTS, dissect};
use crate::support::{Scratch, require};

/// From `a`, a rate whose slots are no whole number of nanoseconds, and later a bit rate with changing sizes.
/// From `b`, bursts.
fn scratch() -> Scratch {
    Scratch::with_spec(&format!(
        "{PORTS}
        stream steady {{
          from = a, to = b, rate = 7000pps, count = 70
          packet = eth() / ipv4(id = inc(0, count = 70)) / udp(src = 61000, dst = 61000)
          size = inc(64B, count = 70), payload = random
        }}
        stream sized like steady {{ rate = 8Mbps, count = 20, size = cycle([105B, 1480B]) }}
        stream bursts like steady {{ from = b, to = a, rate = 1000pps, count = 20, burst = 5, size = 105B }}
        test t {{
          send steady, bursts
          send sized after 3s
        }}"
    ))
}

fn due_on_a() -> Vec<u64> {
    let steady = (0..70).map(|n| n * 1_000_000_000 / 7000);
    // With preamble and gap, the two sizes take 125us and 1,500us at 8Mbps.
    steady.chain((0..20).map(|n| 3_000_000_000 + n / 2 * 1_625_000 + n % 2 * 125_000)).collect()
}

fn nanoseconds(frame: &Frame) -> u64 {
    let (seconds, fraction) = frame.outer("frame.time_epoch").split_once('.').unwrap();
    assert_eq!(fraction.len(), 9);
    format!("{seconds}{fraction}").parse().unwrap()
}

#[test]
fn a_pcap_holds_due_times_and_frame_check_sequences_that_verify() {
    if !require("tshark") {
        return;
    }
    let scratch = scratch();
    scratch.trafspec("export spec.traf --to pcap --fcs -o out").exits(0);
    let fields = ["frame.time_epoch", "frame.len", "eth.fcs.status", "udp.checksum.status"];
    let frames = dissect(&scratch, "out/t/a.pcap", &["eth.fcs:always"], &fields);
    assert_eq!(frames.iter().map(nanoseconds).collect::<Vec<_>>(), due_on_a());
    for (size, frame) in (64..134).chain([105, 1480].repeat(10)).zip(&frames) {
        assert_eq!(frame.number("frame.len"), size);
        assert_eq!([frame.outer("eth.fcs.status"), frame.outer("udp.checksum.status")], [GOOD; 2]);
    }
}

#[test]
fn a_pcapng_names_each_port_and_announces_its_frame_check_sequences() {
    if !require("tshark") {
        return;
    }
    let scratch = scratch();
    scratch.trafspec("export spec.traf --to pcapng --fcs -o out").exits(0);
    let fields = ["frame.time_epoch", "frame.interface_name", "eth.src", "eth.fcs.status"];
    let frames = dissect(&scratch, "out/t/traffic.pcapng", &[], &fields);
    assert_eq!(frames.len(), 110);
    assert!(frames.is_sorted_by_key(nanoseconds));
    assert!(frames.iter().all(|frame| frame.outer("eth.fcs.status") == GOOD));

    // Within a burst, 105B frames follow each other at 100ns.
    let due_on_b = (0..20).map(|n| n / 5 * 5_000_000 + n % 5 * 100).collect();
    for (port, mac, due) in [("a", "02:00:00:00:00:01", due_on_a()), ("b", "02:00:00:00:00:02", due_on_b)] {
        let sent = || frames.iter().filter(|frame| frame.outer("frame.interface_name") == port);
        assert_eq!(sent().map(nanoseconds).collect::<Vec<_>>(), due);
        assert!(sent().all(|frame| frame.outer("eth.src") == mac));
    }
}

#[test]
fn errored_frames_have_a_wrong_fcs_or_are_short_and_their_neighbours_are_sound() {
    if !require("tshark") {
        return;
    }
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}stream sound {{ from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1kpps, count = 3 }}
         stream crc like sound {{ fcs = bad, size = 100B }}
         stream runt like sound {{ runt = true, size = 61B }}
         test t {{ send crc, sound, runt }}"
    ));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(2).complains("add `--fcs`");
    for (format, file) in [("pcap", "out/t/a.pcap"), ("pcapng", "out/t/traffic.pcapng")] {
        scratch.trafspec(&format!("export spec.traf --to {format} --fcs -o out")).exits(0);
        let frames = dissect(&scratch, file, &["eth.fcs:always"], &["frame.len", "eth.fcs.status"]);
        let seen: Vec<_> = frames.iter().map(|it| (it.number("frame.len"), it.outer("eth.fcs.status"))).collect();
        assert_eq!(seen, [(100, BAD), (64, GOOD), (61, GOOD)].repeat(3));
    }
}

#[test]
fn fragments_reassemble_with_good_checksums_and_verify_counts_their_packets() {
    if !require("tshark") {
        return;
    }
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}stream v4 {{ from = a, to = b, packet = eth() / vlan() / ipv4() / udp(src = 61000, dst = 61001)
           size = inc(1490B, count = 90, step = 17), fragment = 1500B, payload = random, rate = 1kpps, count = 90 }}
         stream v6 like v4 {{ packet = eth() / ipv6() / udp(src = 61000, dst = 61001) }}
         stream options like v4 {{ packet = eth() / ipv4(options = [router_alert, raw(\"07 07 04 00000000\")]) / udp(dst = 61001) }}
         stream routed like v4 {{ packet = eth() / ipv6() / hop_by_hop() / srh(segments = [2001:2::1, 2001:2::2])
           / dest_options() / udp(dst = 61001) }}
         test t {{ send v4, v6, options, routed\nexpect all.received == 360 and all.corrupted == 0 }}"
    ));
    let exported = scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    let fields = ["frame.len", "udp.checksum.status", "_ws.expert.message"];
    let frames = dissect(&scratch, "out/t/a.pcap", &["ip.defragment:true"], &fields);
    exported.prints(&format!("{} frames", frames.len()));
    assert_eq!(frames.iter().filter(|frame| frame.all("udp.checksum.status") == [GOOD]).count(), 360);
    for frame in &frames {
        assert!((60..=1518).contains(&frame.number("frame.len")), "{frame:?}");
        assert!(frame.all("_ws.expert.message").is_empty(), "{frame:?}");
    }
    scratch.trafspec("verify spec.traf --rx b=out/t/a.pcap").exits(0);
    scratch.trafspec("verify spec.traf --tx a=out/t/a.pcap --rx b=out/t/a.pcap").exits(3).prints("give only `--rx`");
}
