//! A pass needs evidence: frames that were sent, and frames that arrived.

use std::sync::atomic::AtomicBool;

use trafspec_ir::program::PortId;
use trafspec_runtime::actions::Commands;
use trafspec_runtime::backend::Control;
use trafspec_runtime::backends::simulator::Simulator;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};
use trafspec_runtime::runner::run_test;

use crate::support::*;

const B: PortId = PortId(1);
const C: PortId = PortId(2);
const ARRIVES: &str = "arrives = eth() / ipv4(ttl = 64) / udp()";

/// Each holds on a sound device, and is about the content, order or delay of frames.
const ABOUT_ARRIVALS: [&str; 8] = [
    "altered == 0",
    "corrupted == 0",
    "duplicates == 0",
    "reordered == 0",
    "latency.max < 1s",
    "latency.p99 < 1s",
    "jitter.max < 1s",
    "outage <= 1s",
];

/// Streams `s[1]` and `s[2]` of ten frames each from `a` to `b`, and `denied`, which must be dropped.
fn family(criteria: &str) -> String {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    format!(
        "{PORTS}stream s for i in 1..2 {{ from = a, to = b, packet = {UDP}, {ARRIVES}, rate = 1000pps, count = 10 }}
        stream denied {{ from = a, to = none, packet = {UDP}, rate = 10kpps, count = 1000 }}
        test t {{ send s, denied\n{expects} }}"
    )
}

/// A device that forwards only the first so many of a trial's streams.
fn forwards(streams: u16) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.retain(|frame| frame.departure.stream.0 < streams)
}

fn copies_to(port: PortId) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.extend(frames.clone().into_iter().map(|frame| Frame { port, ..frame }))
}

#[test]
fn a_stream_that_never_arrived_fails_every_subject_that_covers_it() {
    for subject in ["s[2]", "s", "all", "b", "class(be)", "s.at(b)"] {
        let criteria = ABOUT_ARRIVALS.map(|criterion| format!("{subject}.{criterion}")).join("\n");
        assert_passes(&through(&family(&criteria), forwards(2)));
        assert_eq!(verdicts(&through(&family(&criteria), forwards(1))), [Fail; 8], "{subject}");
    }
    let about_the_other = ABOUT_ARRIVALS.map(|criterion| format!("s[1].{criterion}")).join("\n");
    assert_passes(&through(&family(&about_the_other), forwards(1)));
}

#[test]
fn no_operator_turns_missing_evidence_into_a_pass() {
    let criteria = "not s.altered > 0\ns.altered == 0 or s.reordered == 0\nmax(s.corrupted, s.duplicates) == 0
        s.altered * 0 == 0\nif s.reordered > 0 then false else true\nsum([s[1].altered, s[2].altered]) == 0
        s.altered ~= 0 within 1\n(s.altered == 0) == (s.reordered == 0)";
    assert_passes(&through(&family(criteria), forwards(2)));
    let outcome = through(&family(criteria), Vec::clear);
    assert_eq!(verdicts(&outcome), [Fail; 8]);
    assert!(outcome.checks[0].reason.as_ref().unwrap().contains("nothing arrived of a stream or step that it covers"));
}

#[test]
fn one_copy_does_not_vouch_for_another() {
    let text = spec(&format!("to = [b, c], {ARRIVES}"), "s.altered == 0\ns.latency.max < 1s\ns.at(b).altered == 0");
    assert_passes(&through(&text, copies_to(C)));
    assert_eq!(verdicts(&through(&text, |_| {})), [Fail, Fail, Pass]);
}

#[test]
fn one_frame_of_many_shows_no_order() {
    assert_eq!(verdicts(&through(&spec("", "s.reordered == 0"), arrive_as(&[4]))), [Fail]);
    assert_passes(&through(&spec("count = 1", "s.reordered == 0"), |_| {}));
}

#[test]
fn an_outage_that_outlasts_the_trial_is_only_a_lower_bound() {
    let text = spec("count = 1000", "s.outage <= 200ms\ns.outage <= 50ms");
    assert_eq!(verdicts(&through(&text, |frames| drop(frames.drain(800..900)))), [Pass, Fail]);
    assert_eq!(verdicts(&through(&text, |frames| frames.truncate(900))), [Invalid, Fail]);
}

#[test]
fn a_member_that_the_trial_does_not_send_is_warned_of() {
    let compiled = try_compile(&family("s.lost == 0").replace("send s,", "send s[1],"));
    assert!(compiled.diagnostics[0].to_string().contains("says nothing about `s[2]`"));
}

#[test]
fn a_class_whose_share_comes_to_no_frame_is_invalid() {
    let criteria = "class(ef).lost == 0\nclass(ef).misdirected == 0\nclass(ef).received == 0\nclass(ef).reordered == 0
        not class(ef).lost > 0\nclass(be).lost == 0";
    for classes in ["mix([be, ef], [999, 1])", "mix([ef, be], [1, 999])"] {
        let outcome = through(&spec(&format!("packet = eth() / ipv4(dscp = {classes}) / udp()"), criteria), |_| {});
        assert_eq!(verdicts(&outcome), [Invalid, Invalid, Invalid, Invalid, Invalid, Pass], "{classes}");
        assert!(outcome.checks[0].reason.as_ref().unwrap().contains("send for longer"));
    }
}

#[test]
fn frames_that_are_meant_to_be_dropped_dilute_nothing() {
    let criteria = "all.loss == 50%\nclass(be).loss == 50%\nall.outage == 5ms\nall.rx.pps == 1000pps\nall.sent == 1020";
    let loses_half = |frames: &mut Vec<Frame>| {
        frames.retain(|frame| frame.departure.stream.0 < 2 && frame.departure.index % 2 == 1);
    };
    assert_passes(&through(&family(criteria), loses_half));
    let about_denied = "denied.loss < 1%\ndenied.corrupted == 0\ndenied.latency.max < 1s\ndenied.misdirected == 0";
    assert_eq!(verdicts(&through(&family(about_denied), forwards(2))), [Invalid, Invalid, Invalid, Pass]);
}

#[test]
fn a_leak_is_seen_however_it_is_asked_about() {
    let criteria = "denied.received == 0\ndenied.rx.pps == 0\ndenied.rx.bps < 1kbps\ndenied.at(b).received == 0
        not denied.received > 0\nb.received <= 20\nall.received < 21\ndenied.lost == 0";
    assert_passes(&through(&family(criteria), forwards(2)));
    assert_eq!(verdicts(&through(&family(criteria), forwards(3))), [Fail, Fail, Fail, Fail, Fail, Fail, Fail, Invalid]);
}

#[test]
fn a_limit_on_what_is_received_counts_strays_and_a_demand_for_sound_frames_does_not() {
    let flooded = through(&spec("", "c.received == 0\ns.at(c).received < 1\nb.received == 10"), copies_to(C));
    assert_eq!(verdicts(&flooded), [Fail, Fail, Pass]);
    assert!(flooded.checks[0].reason.as_ref().unwrap().contains("10 misdirected"));

    let limits = "b.received <= 10\nb.rx.pps <= 1000pps\ns.rx.l2_bps <= 64B * 1kpps\nb.received >= 10";
    assert_passes(&through(&spec("", limits), |_| {}));
    assert_eq!(verdicts(&through(&spec("", limits), copies_to(B))), [Fail, Fail, Fail, Pass]);

    let damage = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|frame| frame.bytes[43] ^= 1);
    let damaged = through(&spec("", "b.received == 0\nb.received == b.sent\ns.corrupted == 10"), damage);
    assert_eq!(verdicts(&damaged), [Fail, Fail, Pass]);
}

#[test]
fn a_failure_shows_enough_digits_to_be_seen_as_one() {
    for (criterion, observed, bound) in [
        ("s.rx.bps >= 672.0001kbps", "672kbps", ">= 672.0001kbps"),
        ("s.rx.bps - 0.1bps >= 672kbps", "671.9999kbps", ">= 672kbps"),
        ("s.rx.bps + 327999.9bps >= 1Mbps", "999.9999kbps", ">= 1Mbps"),
        ("s.rx.bps + 0.1bps ~= 671kbps within 1kbps", "672.0001kbps", "~= 671kbps within 1kbps"),
    ] {
        let outcome = through(&spec("", criterion), |_| {});
        let check = &outcome.checks[0];
        assert_eq!(check.verdict, Fail);
        assert_eq!(check.observed_text.as_deref(), Some(observed));
        assert_eq!(check.bound.as_deref(), Some(bound));
    }
}

#[test]
fn a_probe_that_the_simulator_lacks_can_be_skipped_and_then_never_passes() {
    let text =
        spec("", "s.lost == 0\ncpu.max < 80\nnot cpu.last > 80").replace("send s", "watch cpu every 1ms\nsend s");
    assert!(simulate(&text).trials.is_empty(), "it is refused unless it is skipped");

    let program = compile(&text);
    let commands = Commands { skip_actions: true, ..Commands::default() };
    let mut control = Control { stop: &AtomicBool::new(false), observer: &mut (), commands: &commands };
    let outcome = run_test(&program, &program.tests[0], &mut Simulator::new(&program.ports), &mut control);
    assert_eq!(verdicts(&outcome), [Pass, Invalid, Invalid]);
    assert!(outcome.notes[0].contains("skipped") && outcome.notes[0].contains("cpu"));
}

#[test]
fn a_device_that_adds_or_strips_headers_is_not_called_impossible() {
    let warnings = |text: &str| try_compile(text).diagnostics.len();
    assert_eq!(warnings(&spec("", "s.rx.l2_bps == 80B * 1kpps")), 0);
    assert_eq!(warnings(&spec("", "s.rx.l2_bps == 800B * 1kpps")), 1);
    let into_slow_port = |packet: &str| {
        format!(
            "port a {{ speed = 1Gbps }}\nport b {{ speed = 100Mbps }}
            stream s {{ from = a, to = b, packet = {packet}, size = 114B, rate = 148kpps }}
            test t {{ send s for 10s\nexpect s.lost == 0 and s.rx.pps >= 148kpps and s.latency.max < 8us }}"
        )
    };
    assert_eq!(warnings(&into_slow_port(&format!("eth() / ipv4() / udp() / vxlan() / {UDP}"))), 0);
    assert_eq!(warnings(&into_slow_port(UDP)), 3);
}

#[test]
fn long_flows_in_many_tests_are_checked_once_or_refused_at_once() {
    let tests = |duration: &str| {
        format!(
            "{PORTS}flow f {{ from = a, to = b, packet = eth() / ipv4() / tcp(src = inc(1, count = 9999)), rate = 1kcps
                steps = repeat(2000, client(size = 100B)) }}
            test t for i in 1..1000 {{ send f for {duration}\nexpect f.lost == 0 }}"
        )
    };
    assert_eq!(compile(&tests("1ms")).tests.len(), 1000);
    let refused = try_compile(&tests("i * 1ms"));
    assert!(refused.diagnostics.iter().any(|error| error.to_string().contains("1,048,576 streams in all")));
}

#[test]
fn results_that_are_equal_only_because_nothing_arrived_do_not_pass() {
    let text = family(
        "s[1].received ~= s[2].received within 10%
        s[1].loss <= s[2].loss
        abs(s[1].rx.bps - s[2].rx.bps) < 1kbps
        not (s[1].lost > s[2].lost)
        s[1].rx.bps / s[1].tx.bps >= s[2].rx.bps / s[2].tx.bps
        abs(s[1].received - s[2].received) <= 5% * s.sent",
    );
    assert_passes(&through(&text, forwards(2)));
    assert_eq!(verdicts(&through(&text, forwards(0))), [Fail; 6]);
    // These ask that nothing arrives, and what was sent is their evidence.
    assert_passes(&through(&family("s[1].lost == s[1].sent\ns[1].received + s[2].received == 0"), forwards(0)));
}

#[test]
fn two_flows_are_not_alike_because_neither_completed() {
    let text = format!(
        "{PORTS}flow f for i in 1..2 {{ from = a, to = b, rate = 100cps, count = 10
          packet = eth() / ipv4() / udp(src = inc(1024, count = 99), dst = i) }}
        test t {{ send f\n expect f[1].completed == f[2].completed\n expect f[1].cps ~= f[2].cps within 1% }}"
    );
    assert_passes(&through(&text, |frames| frames.sort_by_key(|frame| frame.arrival)));
    assert_eq!(verdicts(&through(&text, Vec::clear)), [Fail; 2]);
}
