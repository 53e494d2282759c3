//! `burst_rate` and `burst_gap`.

use crate::support::{PORTS, UDP, assert_passes, compile, first_trial, frames, simulate, try_compile, verdicts};
use trafspec_runtime::judge::Verdict;

fn spec(attributes: &str, rest: &str) -> String {
    format!("{PORTS}stream s {{ from = a, to = b, packet = {UDP}, {attributes} }}\ntest t {{ {rest} }}")
}

/// When each frame starts, in nanoseconds. A frame of 105B takes 1us of these links.
fn starts(attributes: &str) -> Vec<u64> {
    let trial = first_trial(&compile(&spec(attributes, "send s")));
    frames(&trial).iter().map(|frame| frame.departure.start.nanos().0).collect()
}

#[test]
fn frames_leave_at_the_burst_rate_and_bursts_at_the_gap() {
    let bursts = "size = 105B, count = 5, burst = 3";
    assert_eq!(starts(&format!("{bursts}, burst_rate = 50%, rate = 10%")), [0, 2000, 4000, 30_000, 32_000]);
    assert_eq!(starts(&format!("{bursts}, burst_gap = 7us")), [0, 1000, 2000, 10_000, 11_000]);
    assert_eq!(starts(&format!("{bursts}, burst_rate = 250kpps, burst_gap = 0s")), [0, 4000, 8000, 12_000, 16_000]);
    let two_sizes = "size = cycle([105B, 230B]), count = 7, burst = 3, burst_rate = 50%, burst_gap = 10us";
    assert_eq!(starts(two_sizes), [0, 2000, 6000, 18_000, 22_000, 24_000, 38_000]);
}

#[test]
fn the_schedule_keeps_to_the_due_times_over_many_batches() {
    let trial =
        first_trial(&compile(&spec("size = imix, count = 9000, burst = 700, burst_rate = 80%, rate = 1%", "send s")));
    for frame in frames(&trial) {
        assert_eq!(frame.departure.start.nanos(), trial.streams[0].due(frame.departure.index).nanos());
    }
}

#[test]
fn a_small_buffer_takes_a_slow_burst_and_not_a_fast_one() {
    let through_a_slow_port = |burst_rate: &str| {
        let attributes = format!("size = 1000B, count = 200, burst = 100, burst_rate = {burst_rate}, burst_gap = 20ms");
        let text = spec(&attributes, "dut d { buffer = 4000B }\nsend s\nexpect s.lost == 0");
        simulate(&text.replace("port b { speed = 1Gbps }", "port b { speed = 100Mbps }"))
    };
    assert_passes(&through_a_slow_port("10%"));
    assert_eq!(verdicts(&through_a_slow_port("20%")), [Verdict::Fail]);
}

#[test]
fn impossible_bursts_are_refused() {
    for (attributes, words) in [
        ("burst_gap = 1us", "needs a `burst`"),
        ("rate = 1%, burst_rate = 5%", "needs a `burst`"),
        ("burst = 2, rate = 1%, burst_gap = 1us", "not both"),
        ("burst = 2, rate = 6%, burst_rate = 5%", "would overlap"),
        ("burst = 2, rate = 1%, burst_rate = 2Mpps", "more than its port can send"),
        ("burst = 2, rate = 1%, burst_rate = 0%", "more than 0"),
        ("burst = 2, rate = 1%, burst_rate = fill(50%)", "must be a ratio"),
    ] {
        let said = format!("{:?}", try_compile(&spec(attributes, "send s for 1s")).diagnostics);
        assert!(said.contains(words), "{attributes}: {said}");
    }
}

#[test]
fn a_gap_replaces_the_rate_of_a_stream_that_this_one_is_like() {
    let trial = first_trial(&compile(&crate::support::spec("size = 105B, burst = 2, burst_gap = 3us", "")));
    assert_eq!(trial.streams[0].due(2).nanos().0, 5000);
}
