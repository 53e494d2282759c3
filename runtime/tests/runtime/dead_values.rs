//! A search must not pass a device by slowing down until its trials end before the frames that the device drops.

use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};

use crate::search_ends::{QUICK, assert_simulated, assert_verdicts, text};
use crate::support::*;

/// A trial of the most has 1,000 frames.
const FLOWS: &str = "stream x like s { packet = eth() / ipv4() / udp(src = inc(0, count = 800)) }";

fn source_port(frame: &Frame) -> u16 {
    u16::from_be_bytes([frame.bytes[34], frame.bytes[35]])
}

#[test]
fn every_search_fails_a_device_that_drops_or_floods_one_flow() {
    let measures = format!(
        "measure m = throughput(x, resolution = 2%, {QUICK})
        measure l = latency(at = m, trials = 1, {QUICK})
        measure each = class_throughput(x, resolution = 2%, {QUICK})
        measure ndr = mlrsearch(x, loss = [0%], duration_sum = 100ms, width = 5%, {QUICK})
        measure burst = back_to_back(x, trials = 1, resolution = 2%, {QUICK})"
    );
    let criteria = ["m.pps > 0", "l.lost == 0", "each.pps > 0", "ndr[0%].pps > 0", "burst.frames > 0"];
    let criteria = criteria.map(|criterion| (criterion, Fail));
    let text = text(FLOWS, &measures, &criteria);
    assert_passes(&through(&text, |_| {}));
    for dead in [5, 300] {
        assert_verdicts(&through(&text, |frames| frames.retain(|frame| source_port(frame) != dead)), &criteria);
    }
    let floods = |frames: &mut Vec<Frame>| {
        let copy = frames.iter().find(|frame| source_port(frame) == 300).cloned();
        frames.extend(copy.map(|frame| Frame { port: PortId(2), ..frame }));
    };
    assert_verdicts(&through(&text, floods), &criteria);
}

#[test]
fn so_does_a_dead_random_value_or_a_rare_size() {
    let measure = format!("measure m = throughput(x, {QUICK})");
    let criteria = [("m.pps > 0", Fail)];
    let drawn = text(&FLOWS.replace("inc(0, count = 800)", "random(0, 60000)"), &measure, &criteria);
    let mut dead = None;
    let drops_one = |frames: &mut Vec<Frame>| {
        let dead = *dead.get_or_insert_with(|| source_port(&frames[300]));
        frames.retain(|frame| source_port(frame) != dead);
    };
    assert_verdicts(&through(&drawn, drops_one), &criteria);
    let rare = text("stream x like s { size = mix([105B, 1518B], [799, 1]) }", &measure, &criteria);
    assert_verdicts(&through(&rare, |frames| frames.retain(|frame| frame.bytes.len() < 1000)), &criteria);
}

#[test]
fn a_slow_device_keeps_its_figure_unless_it_also_drops_later_flows() {
    let measure = format!("measure m = throughput(x, {QUICK})\nmeasure burst = back_to_back(x, {QUICK})");
    let slow = |more: &str| format!("{FLOWS}\ndut d {{ forwarding = 2kpps, buffer = 420B, {more} }}");
    let criteria = [("m.pps ~= 2kpps within 3%", Pass), ("burst.frames >= 4", Pass)];
    assert_simulated(&slow(""), &measure, &criteria);
    assert_simulated(&slow("").replace("inc(0, count = 800)", "random(0, 60000)"), &measure, &criteria);
    assert_simulated(&slow("connections = table(size = 799)"), &measure, &[("m.pps > 0", Fail)]);
}

#[test]
fn a_figure_that_holds_only_for_the_first_values_is_inexact() {
    let declarations = format!("{FLOWS}\ndut d {{ forwarding = 2kpps, buffer = 10500B }}");
    let criteria = [("m.pps >= 1400pps", Pass), ("m.pps >= 2800pps", Invalid), ("m.pps >= 4kpps", Fail)];
    assert_simulated(&declarations, &format!("measure m = throughput(x, {QUICK})"), &criteria);
}

#[test]
fn a_number_of_connections_is_not_taken_for_a_rate() {
    let declarations = |table: &str| {
        format!(
            "dut d {{ connections = table({table}) }}
            flow f {{ from = a, to = b, packet = eth() / ipv4() / udp(src = inc(1, count = 60000)), rate = 1kcps }}"
        )
    };
    let measure = format!("measure r = connection_rate(f, {QUICK})");
    assert_simulated(&declarations("size = 300"), &measure, &[("r.cps >= 1kcps", Invalid)]);
    assert_simulated(&declarations("size = 300, rate = 2kcps"), &measure, &[("r.cps >= 1kcps", Pass)]);
}

#[test]
fn mlrsearch_does_not_forgive_a_confirming_trial_that_is_not_clean() {
    let measure = format!("measure ndr = mlrsearch(x, loss = [0%], duration_sum = 100ms, width = 5%, {QUICK})");
    let text = text(FLOWS, &measure, &[("ndr[0%].pps >= 2500pps", Invalid)]);
    let device = |copies_once: bool| {
        let mut has_copied = !copies_once;
        move |frames: &mut Vec<Frame>| {
            // It forwards 3kpps.
            if frames.len() > 1 && frames[1].arrival - frames[0].arrival < 333_000 {
                frames.pop();
            } else if frames.len() > 700 && !std::mem::replace(&mut has_copied, true) {
                frames.push(frames[700].clone());
            }
        }
    };
    assert_passes(&through(&text, device(false)));
    assert_eq!(verdicts(&through(&text, device(true))), [Invalid]);
}
