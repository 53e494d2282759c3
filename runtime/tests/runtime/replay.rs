//! Replayed frames have no signature, and must be counted as exactly as those that do.

use tempfile::TempDir;
use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict;
use trafspec_wire::capture::{Encoder, Fcs, PcapEncoder};

use crate::support::*;

const COUNTS: &str = "r.lost + r.duplicates + r.reordered + r.misdirected";

/// A spec that replays, three times, what a stream of ten frames with these attributes sends.
fn replay_of(attributes: &str, sends: &str, criteria: &str) -> (TempDir, String) {
    let (mut encoder, mut file) = (PcapEncoder::new(Fcs::Omitted).unwrap(), Vec::new());
    for Frame { bytes, departure, .. } in frames(&first_trial(&compile(&spec(attributes, "")))) {
        encoder.push(0, departure.start.nanos().0, bytes.len(), 0)[..bytes.len()].copy_from_slice(&bytes);
    }
    encoder.drain(&mut file).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ten.pcap");
    std::fs::write(&path, file).unwrap();
    let text = spec(attributes, criteria).replace("send s", sends);
    (folder, format!("{text}\nreplay r {{ from = a, to = b, file = {path:?}, loops = 3 }}"))
}

#[track_caller]
fn passes(criteria: &str, device: impl FnMut(&mut Vec<Frame>)) {
    assert_passes(&through(&replay_of("size = 100B", "send r", criteria).1, device));
}

#[test]
fn loops_are_counted_and_timed_through_a_router() {
    let criteria = format!("r.received == 30\n{COUNTS} + r.corrupted == 0\nr.latency.max == 5us\nr.tx.pps == 1000pps");
    passes(&criteria, |frames| frames.iter_mut().for_each(route));
}

#[test]
fn a_later_loop_does_not_stand_in_for_a_lost_frame() {
    let criteria = format!("r.lost == 1\nr.duplicates == 1\n{COUNTS} == 2\nr.latency.max == 5us");
    passes(&criteria, |frames| {
        frames.insert(14, frames[13].clone());
        frames.remove(3);
    });
}

#[test]
fn a_late_frame_is_reordered() {
    passes(&format!("r.reordered == 1\n{COUNTS} == 1\nr.latency.max == 2005us"), |frames| {
        frames[12].arrival = frames[14].arrival;
        frames[12..15].rotate_left(1);
    });
}

#[test]
fn an_outage_of_over_a_loop_gives_its_count_and_no_latency() {
    let (_folder, text) = replay_of("", "send r", "r.lost == 13\nr.duplicates == 0\nr.latency.max < 1s");
    let outcome = through(&text, |frames| drop(frames.drain(4..17)));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Pass, Verdict::Invalid]);
}

#[test]
fn damage_to_a_payload_or_an_ip_header_is_corruption() {
    for byte in [22, 24, 50, 95] {
        passes("r.corrupted == 1\nr.lost == 1\nr.received == 29", |frames| frames[15].bytes[byte] ^= 4);
    }
}

#[test]
fn a_frame_on_the_wrong_port_is_misdirected() {
    passes("r.misdirected == 1\nr.lost == 1", |frames| frames[25].port = PortId(2));
}

#[test]
fn signatures_inside_a_capture_are_not_taken_for_the_trials_own() {
    let criteria = "s.received == 10\nr.received == 30\nall.duplicates == 0";
    assert_passes(&simulate(&replay_of("", "send s, r", criteria).1));
}

#[test]
fn each_frame_is_in_the_class_that_it_was_captured_in() {
    let packet = "packet = eth() / ipv4(dscp = mix([ef, be], [1, 4])) / udp()";
    assert_passes(&simulate(&replay_of(packet, "send r", "class(ef).received == 6\nclass(be).sent == 24").1));
}

#[test]
fn a_search_loops_a_replay_for_as_long_as_it_needs() {
    let test =
        "dut d { forwarding = 100kpps, buffer = 2kB }\nmeasure m = throughput(r, duration = 20ms, resolution = 0.5%)";
    assert_passes(&simulate(&replay_of("", test, "m.pps ~= 100kpps within 10%").1));
}

#[test]
fn a_leak_that_the_device_changed_beyond_knowing_is_no_pass() {
    let text = spec("signature = false, to = none", "s.misdirected == 0\ns.misdirected != 4");
    assert_passes(&through(&text, Vec::clear));
    let translated = through(&text, |frames| frames.iter_mut().for_each(|frame| frame.bytes[26] = 203));
    assert_eq!(verdicts(&translated), [Verdict::Invalid; 2]);
}

#[test]
fn one_streams_unsigned_frames_are_not_credited_to_another() {
    let marked =
        |dscp| format!("signature = false, packet = eth() / ipv4(dscp = {dscp}, id = inc(0, count = 10)) / udp()");
    let text = spec(&marked("ef"), "s.lost == 0").replace("send s", "send s, bulk");
    let text = format!("{text}\nstream bulk like base {{ {} }}", marked("be"));
    assert_passes(&through(&text, |frames| frames.iter_mut().for_each(route)));
    let starved = through(&text, |frames| {
        frames.retain(|frame| frame.departure.stream.0 == 1);
        frames.iter_mut().for_each(route);
    });
    assert_eq!(verdicts(&starved), [Verdict::Invalid]);
}

#[test]
fn a_frame_that_is_many_loops_late_is_not_taken_for_a_loss_and_a_copy() {
    let (_folder, text) = replay_of("", "send r", "r.reordered == 0\nr.latency.max < 50ms\nr.lost == 0");
    let outcome = through(&text.replace("loops = 3", "loops = 40"), |frames| {
        frames[13].arrival += 250_400_000;
        frames.sort_by_key(|frame| frame.arrival);
    });
    assert_eq!(verdicts(&outcome), [Verdict::Invalid; 3]);
}

#[test]
fn a_search_reaches_the_routes_of_later_loops() {
    let search = "measure m = throughput(r, duration = 1ms, settle = 1ms, rest = 0s, resolution = 2%)";
    let (_folder, text) = replay_of("size = 105B", search, "m.pps > 0");
    for change in ["rewrite = ipv4(dst = inc(198.19.0.0, count = 64))", "push = vlan(id = inc(256, count = 64))"] {
        let text = text.replace("loops = 3", &format!("loops = 64, rate = 1kpps, {change}"));
        let value_at = if change.starts_with("push") { 15 } else { 33 };
        assert_passes(&through(&text, |_| {}));
        let outcome = through(&text, |frames| frames.retain(|frame| frame.bytes[value_at] < 32));
        assert_eq!(verdicts(&outcome), [Verdict::Fail], "{change}");
    }
}
