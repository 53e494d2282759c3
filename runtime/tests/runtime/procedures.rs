//! Each procedure finds the figure that was put into the `dut`, and never the tester's own.

use trafspec_runtime::judge::Verdict;
use trafspec_runtime::procedures::TrialEnd;

use crate::support::*;

/// `gold`, `silver` and `bronze` each fill a 10Mbps port of their own with 105B frames, which is 10kpps.
fn three_classes(dut: &str, statements: &str) -> String {
    format!(
        "port p for i in 1..4 {{ speed = 10Mbps }}
        dut d {{ {dut} }}
        let marked(code) = eth() / ipv4(dscp = code) / udp()
        stream gold {{ from = p[1], to = p[4], packet = marked(ef), size = 105B, rate = 100% }}
        stream silver like gold {{ from = p[2], packet = marked(af21) }}
        stream bronze like gold {{ from = p[3], packet = marked(be) }}
        test t {{ {statements} }}"
    )
}

#[test]
fn throughput_finds_the_forwarding_rate() {
    assert_passes(&simulate(&three_classes(
        "forwarding = 6789pps, buffer = 1kB",
        "measure m = throughput(gold, duration = 5s)
        expect m.pps ~= 6789pps within 10pps
        expect m.gold.pps == m.pps and m.bps == m.load * 10Mbps",
    )));
}

#[test]
fn throughput_reaches_the_top_on_a_slow_but_lossless_device_in_one_trial() {
    let outcome = simulate(&three_classes(
        "latency = 5ms, buffer = 1kB",
        "measure m = throughput(gold, size = 64B, duration = 1s)\nexpect m.pps == line_rate(10Mbps, 64B)",
    ));
    assert_passes(&outcome);
    assert_eq!(outcome.measures[0].log.len(), 1);
    assert!(outcome.measures[0].deviations.iter().any(|departure| departure.contains("each trial lasted 1s")));
}

#[test]
fn throughput_finds_a_policer_and_allows_the_loss_that_it_is_told_to() {
    assert_passes(&simulate(&three_classes(
        "queues = [queue([ef], limit = 3Mbps), queue(rest)]",
        "measure strict = throughput(gold, duration = 5s)
        measure lax = throughput(gold, duration = 5s, loss = 25%)
        expect strict.bps ~= 3Mbps within 10kbps
        expect lax.bps ~= 4Mbps within 10kbps",
    )));
}

#[test]
fn background_traffic_runs_unscaled_and_is_not_counted() {
    assert_passes(&simulate(&three_classes(
        "buffer = 1kB, queues = [queue([af21], priority = 1), queue(rest)]",
        "stream steady like silver { rate = 30% }
        stream hello like bronze { count = 5 }
        measure m = throughput(gold, duration = 5s, background = steady, warmup = 1s, before = [hello])
        expect m.load ~= 70% within 0.2%",
    )));
}

#[test]
fn class_throughput_finds_the_weights() {
    assert_passes(&simulate(&three_classes(
        "buffer = 1kB, queues = [queue([ef], weight = 5), queue([af21], weight = 3), queue(rest, weight = 2)]",
        "measure m = class_throughput([gold, silver, bronze], duration = 4s)
        expect m.gold.pps ~= 5kpps within 10pps
        expect m.silver.pps ~= 3kpps within 10pps
        expect m.bronze.pps ~= 2kpps within 20pps
        expect m.gold.share ~= 50% within 0.3% and m.pps ~= 10kpps within 10pps",
    )));
}

#[test]
fn strict_priority_starves_the_rest() {
    let outcome = simulate(&three_classes(
        "buffer = 1kB, queues = [queue([ef], priority = 1), queue(rest)]",
        "measure m = class_throughput([gold, bronze], duration = 2s)
        expect m.gold.load == 100%
        expect m.bronze.pps <= 10pps
        expect m.bronze.share >= 1%",
    ));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Pass, Verdict::Fail]);
}

#[test]
fn latency_finds_the_fixed_delay_and_sends_tagged_frames_elsewhere() {
    let outcome = simulate(&three_classes(
        "latency = 7us",
        "stream elsewhere like gold { to = p[2] }
        measure m = throughput(gold, duration = 1s)
        measure l = latency(at = m, duration = 1s)
        measure other = latency(at = m, duration = 1s, tagged = elsewhere)
        expect l.gold.latency.max == 207us and l.gold.tagged_latency == 207us and l.tagged_jitter == 0
        expect other.tagged_latency == 207us and other.sent == 10k + 2
        expect l.tagged_latency < 200us",
    ));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Pass, Verdict::Fail]);
    assert_eq!(outcome.measures[1].serialisation[0].1.to_string(), "200us");
}

#[test]
fn frame_loss_steps_down_until_two_steps_are_clean() {
    let outcome = simulate(&three_classes(
        "forwarding = 7.5kpps, buffer = 1kB",
        "measure f = frame_loss([gold, silver], duration = 2s)
        expect f[100%].pps == 10kpps and f[100%].loss ~= 25% within 1%
        expect f[80%].loss ~= 6.25% within 2% and f[70%].gold.lost == 0 and f[60%].loss == 0
        expect f[90%].loss == 0
        expect f[30%].loss == 0",
    ));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Pass, Verdict::Fail, Verdict::Pass]);
    // Below 70% and 60%, only the step that a criterion names is run.
    assert_eq!(outcome.measures[0].log.len(), 6);
}

#[test]
fn back_to_back_finds_the_buffer_by_rfc_9004() {
    let outcome = simulate(&three_classes(
        "forwarding = 6kpps, buffer = 21kB",
        "measure m = throughput(gold, duration = 60s)
        measure b = back_to_back(gold, at = m)
        expect b.frames ~= 500 within 3
        expect b.gold.buffer_frames * 105B ~= 21kB within 1%
        expect b.buffer_time ~= 20ms within 1%
        expect b.frames > 600",
    ));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Pass, Verdict::Pass, Verdict::Fail]);
}

const SEARCH: &str = "measure m = throughput(gold, duration = 100ms, rest = 0s, resolution = 1%)";

#[test]
fn a_search_that_meets_the_testers_limit_gives_no_figure() {
    let program = compile(&three_classes("", &format!("{SEARCH}\nmeasure l = latency(at = m)\nexpect m.pps > 0")));
    let mut bench = FakeDevice::new(&program, |_: &mut Vec<Frame>| {});
    bench.limit = 400;
    let outcome = run_on(&program, &mut bench);
    assert_eq!(outcome.verdict(), Verdict::Invalid);
    assert!(outcome.measures[0].invalid.as_ref().unwrap().contains("the tester's own limit"));
    assert!(outcome.measures.iter().all(|measure| measure.rows.is_empty()));
}

#[test]
fn a_device_slower_than_the_tester_is_still_found() {
    let program = compile(&three_classes("", &format!("{SEARCH}\nexpect m.pps ~= 1500pps within 100pps")));
    let mut bench = FakeDevice::new(&program, |frames: &mut Vec<Frame>| frames.truncate(150));
    bench.limit = 400;
    let outcome = run_on(&program, &mut bench);
    assert_passes(&outcome);
    assert!(matches!(outcome.measures[0].log[1].end, TrialEnd::Invalid(_)), "an invalid trial is tried again");
}

#[test]
fn loss_under_a_late_tester_is_not_the_devices() {
    let program = compile(&three_classes("", &format!("{SEARCH}\nexpect m.pps > 5kpps")));
    let mut bench = FakeDevice::new(&program, |frames: &mut Vec<Frame>| frames.truncate(150));
    bench.tester.late = true;
    assert_eq!(run_on(&program, &mut bench).verdict(), Verdict::Invalid);
}

#[test]
fn traffic_that_must_be_dropped_has_no_throughput() {
    let refused =
        try_compile(&three_classes("", "stream banned like gold { to = none }\nmeasure m = throughput(banned)"));
    assert!(refused.diagnostics.iter().any(|error| error.to_string().contains("never lost")));
}
