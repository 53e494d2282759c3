//! `send … at`.

use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};

use crate::support::*;

fn with_streams(test: &str) -> String {
    format!(
        "port a {{ speed = 10Mbps }}\nport b {{ speed = 10Mbps }}
        stream s {{ from = a, to = b, packet = {UDP}, size = 105B, rate = 75% }}
        stream u like s {{ rate = 2500pps }}
        stream back like s {{ from = b, to = a, rate = 50% }}
        flow f {{ from = a, to = b, packet = {UDP}, steps = [client(size = 105B), server(size = 105B)], rate = 1cps }}
        test t {{\n{test}\n}}"
    )
}

fn first_error(test: &str) -> String {
    let compiled = try_compile(&with_streams(test));
    assert!(compiled.program.is_none(), "{test}");
    format!("{:?}", compiled.diagnostics)
}

#[test]
fn the_total_is_shared_in_the_proportions_of_the_streams_own_rates() {
    // A frame takes 1,000 bits, so a port carries 10kpps.
    for (send, criterion) in [
        ("s, u at 400pps", "s.sent == 300 and u.sent == 100"),
        ("s, u at 400kbps", "s.sent == 300 and u.sent == 100"),
        ("s, u at l2(336kbps)", "s.sent == 300 and u.sent == 100"),
        ("s, u, back at 4%", "s.sent == 300 and u.sent == 100 and back.sent == 200"),
        ("f at 20cps", "f.started == 20"),
        ("f at 20pps", "f.started == 10"),
    ] {
        assert_passes(&simulate(&with_streams(&format!("send {send} for 1s\nexpect {criterion}"))));
    }
}

#[test]
fn each_send_of_a_trial_has_its_own_rate() {
    let test = "send s at 1% for 1s\nsend u for 100ms\nsend back after 1s for 1s at 2%
        expect s.sent == 100 and u.sent == 250 and back.sent == 200";
    assert_passes(&simulate(&with_streams(test)));
}

const MEASURED: &str = "dut d { forwarding = 4kpps, buffer = 1KiB }\nmeasure m = throughput(s, duration = 500ms)";

#[test]
fn a_rate_may_follow_a_measure() {
    let test = format!(
        "{MEASURED}
        trial half {{ send s at 50% * m.pps for 1s, expect s.sent ~= 2000 within 2%, expect s.lost == 0 }}
        trial over {{ send s at 110% * m.load for 1s, expect s.lost == 0 }}"
    );
    assert_eq!(verdicts(&simulate(&with_streams(&test))), [Pass, Pass, Fail]);
}

#[test]
fn a_rate_may_be_searched_for_and_then_used() {
    let test = "dut d { forwarding = 4kpps, buffer = 1KiB }
        search load in [i * 10% for i in 1..10] { send s at load for 100ms, expect s.lost == 0 }
        trial half { send s at load / 2 for 100ms, expect s.sent == 200 }";
    assert_passes(&simulate(&with_streams(test)));
}

#[test]
fn a_trial_whose_rate_cannot_be_sent_is_invalid_and_the_test_goes_on() {
    for rate in ["3 * m.pps", "m.pps - m.pps"] {
        let test = format!(
            "{MEASURED}
            trial first {{ send s at {rate} for 1s, expect s.lost == 0 }}
            trial second {{ send s at 1% for 1s, expect s.lost == 0 }}"
        );
        assert_eq!(verdicts(&simulate(&with_streams(&test))), [Invalid, Pass], "{rate}");
    }
    let unjudged = format!("{MEASURED}\nsend s at 3 * m.pps for 1s\nexpect m.pps > 1kpps");
    assert_eq!(simulate(&with_streams(&unjudged)).verdict(), Invalid);
}

#[test]
fn a_device_that_forwards_nothing_gives_no_rate_to_send_at() {
    let test = "measure m = throughput(s, duration = 20ms, rest = 0s)\nsend s at max(m.pps, 100pps) for 1s
        expect s.misdirected == 0\nexpect m.pps >= 1pps";
    let outcome = through(&with_streams(test), Vec::clear);
    assert!(outcome.trials.is_empty());
    assert_eq!(verdicts(&outcome), [Invalid, Fail]);
}

#[test]
fn nothing_is_sent_at_the_figure_of_an_unfinished_search() {
    let verdict = |arguments: &str| {
        let search = format!("mlrsearch(s, loss = [0%], duration = 1s, duration_sum = 1s, settle = 20ms, {arguments})");
        let text = format!(
            "port a {{ speed = 10Mbps }}\nport b {{ speed = 10Mbps }}\ndut d {{ forwarding = 1000pps, buffer = 64KiB }}
            stream s {{ from = a, to = b, packet = eth() / ipv4() / udp(), size = 500B, rate = 100% }}
            test t {{ measure m = {search}\nsend s at m[0%].pps for 1s\nexpect s.latency.p99 < 5ms }}"
        );
        simulate(&text).verdict()
    };
    assert_eq!(["width = 0.5%", "timeout = 3s", "width = 50%"].map(verdict), [Fail, Invalid, Invalid]);
}

#[test]
fn a_rate_that_cannot_work_is_refused() {
    for (test, error) in [
        ("send s at 101% for 1s", "101%"),
        ("send s at 0% for 1s", "nothing can be sent at 0%"),
        ("send s at 5 for 1s", "a frame rate"),
        ("send s at 5cps for 1s", "`s` is not a flow"),
        ("send s at 1% at 2% for 1s", "`at` is given twice"),
        ("send s at m.pps for 1s\nmeasure m = throughput(s)", "`m` has not run yet"),
        ("trial x { send s for 1s }\ntrial y { send s at x.s.rx.pps for 1s }", "not the results of a trial"),
        ("measure m = throughput(s)\nsend s at m.u.pps for 1s", "`m` does not measure this"),
        ("measure m = back_to_back(s)\nsend s at m.frames for 1s", "a frame rate"),
        ("measure m = throughput(s)\nsend s at m.pps for 1s\nexpect s.latency.max < worst_latency(s)", "predicted"),
    ] {
        assert!(first_error(test).contains(error), "{test}: {}", first_error(test));
    }
}

#[test]
fn at_is_still_a_name_and_only_the_clause_needs_format_2() {
    let named = compile(&with_streams("stream at like u {}\nsend at for 1s"));
    assert_eq!(named.least_format(), 1);
    let both = compile(&with_streams("stream at like u {}\nsend at at 1% for 1s"));
    assert_eq!((both.least_format(), first_trial(&both).frames()), (2, 100));
}
