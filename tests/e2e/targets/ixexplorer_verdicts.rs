//! The IxExplorer script's verdicts, on a stand-in whose device and whose card can each be at fault.

use super::ixexplorer::{EXPORT, PORTS, exported, run, script, spec};
use crate::support::{Scratch, finish, require, require_that};

const PASS: i32 = 0;
const FAIL: i32 = 1;
const INVALID: i32 = 3;

/// Exports a test for each case. The faults must give its exit status and its words, and `sound` ones a pass.
fn assert_verdicts(declarations: &str, sends: &str, sound: &str, cases: &[(&str, &str, i32, &str)]) {
    let tests = cases.iter().enumerate().map(|(at, case)| format!("test t{at} {{ {sends}\n expect {} }}\n", case.0));
    let scratch = exported(Scratch::with_spec(&format!("{PORTS}{declarations}\n{}", tests.collect::<String>())));
    for (at, &(criterion, faults, code, words)) in cases.iter().enumerate() {
        let run = |faults: &str| finish(script(&scratch, &format!("t{at}/test.tcl")).env("IX_FAULTS", faults));
        if at == 0 || cases[at - 1].0 != criterion {
            run(sound).exits(PASS).prints("Verdict: pass");
        }
        let ran = run(&format!("{sound} {faults}"));
        let said = format!("{}{}", ran.stdout, ran.stderr);
        assert!(ran.code == Some(code) && said.contains(words), "`{criterion}` with {faults}: {:?}\n{said}", ran.code);
    }
}

const STREAM: &str = "stream s { from = a, to = b, rate = 1000pps, packet = eth() / ipv4() / udp(), size = 128B }";

#[test]
fn a_broken_device_fails_each_kind_of_criterion() {
    if !require("tclsh") {
        return;
    }
    let cases = [
        ("s.lost == 0", "lost 1", FAIL, "lost 1"),
        ("s.lost == 0", "lost 5 chatter 9", FAIL, "lost 5"),
        ("s.lost == 0", "lost 1 reversed 1", FAIL, ""),
        ("s.lost == 0", "cut 1", FAIL, ""),
        ("s.lost == 0", "cut 1 lacks portFeatureRxDataIntegrity", FAIL, ""),
        ("s.lost == 0", "damaged 1", FAIL, ""),
        ("s.lost == 0", "badChecksum 1", FAIL, ""),
        ("s.loss <= 1% and b.received > 0", "lost 12", FAIL, ""),
        ("s.duplicates == 0", "duplicates 1", FAIL, ""),
        ("s.corrupted == 0", "damaged 1", FAIL, "corrupted 1"),
        ("all.misdirected == 0", "astray 1", FAIL, ""),
        ("s.rx.pps ~= 1000pps within 1%", "lost 12", FAIL, ""),
        ("class(be).rx.bps >= 1184kbps", "lost 1", FAIL, ""),
        ("s.outage < 2ms", "lost 2", FAIL, ""),
        ("s.loss <= all.loss", "lost 1100", FAIL, "nothing arrived of any"),
        ("abs(s.received - b.received) <= 1% * s.sent", "lost 1100", FAIL, "nothing arrived of any"),
        ("s.latency.max < 7us", "latency 6000", FAIL, ""),
        ("s.latency.p99 < 7us", "latency 8000", FAIL, ""),
        ("s.lost == 1 or s.latency.mean == 5us", "lost 2 latency 6000", FAIL, ""),
    ];
    assert_verdicts(STREAM, "send s for 1.1s", "", &cases);
}

#[test]
fn what_the_counters_leave_open_is_no_pass() {
    if !require("tclsh") {
        return;
    }
    let cases = [
        ("s.lost == 0", "lost 1 duplicates 1", INVALID, "which frames were repeats"),
        ("s.lost == 0", "reversed 1", INVALID, "which frames were repeats"),
        ("s.lost == 0", "tags 1", INVALID, "did not recognise"),
        ("s.lost == 0", "report {maxLatency 2100000000}", INVALID, "longer than `settle`"),
        ("s.reordered == 0", "reversed 1", INVALID, ""),
        ("s.corrupted == 0", "lacks portFeatureRxDataIntegrity", INVALID, "data integrity"),
        ("s.corrupted == 0", "lacks udpChecksumErrors", INVALID, "does not count wrong checksums"),
        ("s.corrupted == 0", "disguised 1", INVALID, "did not recognise"),
        ("s.latency.p99 < 7us", "latency 6500", INVALID, "only the least, the mean and the greatest"),
        ("s.jitter.max <= 2us", "report {minLatency 1000}", INVALID, "only the least, the mean and the greatest"),
    ];
    assert_verdicts(STREAM, "send s for 1s", "", &cases);
}

#[test]
fn the_testers_word_is_taken_only_if_it_kept_the_plan_and_can_be_true() {
    if !require("tclsh") {
        return;
    }
    let back = "stream back like s { from = b, to = a }";
    let faults = [
        ("unsent 1", "sent 999 of 1000"),
        ("linkDown 1", "lost its link"),
        ("pace {1 9}", "port a sent more slowly"),
        ("pace {1 1.03}", "port a sent more slowly"),
        ("pace {2 1000000}", "port b sent more slowly"),
        ("pace {1 0.97}", "port a sent faster"),
        ("pace {2 0.5}", "port b sent faster"),
        ("latency -5000000", "one clock"),
        ("latency 1001", "one clock"),
        ("report {maxLatency 18446744073709000000}", "longer than the trial"),
        ("report {averageLatency 9000}", "not between"),
        ("lost -1", "too few of them were repeats"),
        ("lost 1001", "counted -1"),
        ("report {smallSequenceError 20000}", "more sequence errors"),
        ("report {framesReceived 5}", "fewer frames than its packet groups"),
        ("report {totalFrames N/A}", "gave `N/A`"),
    ];
    let cases = faults.map(|(faults, words)| ("s.lost == 0", faults, INVALID, words));
    assert_verdicts(&format!("{STREAM}\n{back}"), "send s for 1s\n send back after 5s for 5s", "pace {1 1.01}", &cases);
}

#[test]
fn nothing_passes_without_evidence() {
    if !require("tclsh") {
        return;
    }
    let others = "stream other like s { packet = eth() / ipv4() / udp(dst = 1) }
        stream denied like s { to = none, rate = 500kpps, packet = eth() / ipv4() / udp(dst = 23) }";
    let cases = [
        ("all.loss < 1%", "lost 1000", FAIL, "loss 0.5"),
        ("all.duplicates == 0", "lost 1000", FAIL, "nothing arrived"),
        ("all.reordered == 0", "lost 1000", FAIL, "nothing arrived"),
        ("all.corrupted == 0", "lost 1000", FAIL, "nothing arrived"),
        ("not (all.latency.max > 1ms)", "lost 1000", FAIL, "nothing arrived"),
        ("s.latency.mean - s.latency.min < 2us", "lost 1000", FAIL, "nothing arrived"),
        ("s.duplicates == 0", "tags 1", INVALID, "no frame of s was recognised"),
        ("other.received / s.received < 2", "lost 1000", FAIL, "divides by zero"),
    ];
    assert_verdicts(&format!("{STREAM}\n{others}"), "send s, other, denied for 1s", "deny denied", &cases);
}

#[test]
fn a_leak_is_seen_however_it_arrives() {
    if !require("tclsh") {
        return;
    }
    let declarations = format!(
        "port c {{ speed = 1Gbps }}\n{STREAM}
         stream denied like s {{ to = none, packet = eth() / ipv4() / udp(dst = 23) }}
         stream unsigned like denied {{ signature = false }}"
    );
    let cases = [
        ("denied.misdirected == 0", "deny unsigned", FAIL, "misdirected 1000"),
        ("denied.misdirected == 0", "deny unsigned tags 1", INVALID, "did not recognise"),
        ("denied.misdirected == 0", "deny unsigned lost 999 disguised 1", INVALID, "did not recognise"),
        ("denied.misdirected == 0", "report {fcsErrors 1}", INVALID, "did not recognise"),
        ("denied.misdirected == 0", "report {oversize 1}", INVALID, "did not recognise"),
        ("unsigned.misdirected == 0", "deny denied", INVALID, "did not recognise"),
        ("denied.received == 0", "deny unsigned", FAIL, "have arrived too"),
        ("denied.received == 0", "deny unsigned routes {1 3}", FAIL, "have arrived too"),
        ("c.received == 0", "floods 1", FAIL, "have arrived too"),
        ("c.received == 0", "floods 1 tags 1", INVALID, "did not recognise"),
        ("not (c.received > 0)", "floods 1", FAIL, "have arrived too"),
        ("b.received >= 1000", "deny {s unsigned}", FAIL, "received 0"),
    ];
    assert_verdicts(&declarations, "send denied, unsigned, s for 1s", "deny {denied unsigned} linkLocal 3", &cases);
}

#[test]
fn a_stream_whose_headers_change_is_counted_by_automatic_instrumentation() {
    if !require("tclsh") {
        return;
    }
    let tagged = "stream tagged like s { arrives = eth() / vlan(id = 7) / ipv4() / udp() }";
    let cases = [
        ("tagged.lost == 0 and tagged.rx.bps == 1216kbps", "lost 1", FAIL, ""),
        ("tagged.latency.max < 7us", "lacks portFeatureAutoDetectRx", INVALID, "no automatic instrumentation"),
    ];
    assert_verdicts(&format!("{STREAM}\n{tagged}"), "send tagged for 1s", "tags 1", &cases);
}

#[test]
fn what_is_not_judged_is_named_and_is_no_pass() {
    if !require("tclsh") {
        return;
    }
    let scratch = spec("arrives = eth() / ipv4(ttl = 63)", "expect s.lost == 0\n expect s.altered == 0");
    scratch.trafspec(EXPORT).exits(0).complains("`s.altered == 0` is not judged");
    run(&scratch, "").exits(INVALID).prints("PASS  s.lost").prints("NOT JUDGED  s.altered");
    run(&scratch, "lost 1").exits(FAIL);
    let short = spec("packet = eth() / ipv4() / tcp()", "expect s.lost == 0\n expect s.latency.max < 1ms");
    short.trafspec(EXPORT).exits(0).complains("send frames of 76B or more");
    run(&short, "").exits(INVALID).prints("PASS  s.lost").prints("no room for its timestamp");
    let unsigned = exported(spec("signature = false", "expect s.lost == 0"));
    run(&unsigned, "").exits(INVALID).prints("NOT JUDGED");
    run(&unsigned, "lost 1").exits(FAIL);
    let watched = exported(spec("", "watch table every 10ms\n expect s.lost == 0"));
    run(&watched, "warning {too fast}").prints("the probe `table` was not read").prints("port a warns: too fast");
}

#[test]
fn a_signal_stops_the_traffic_and_releases_the_ports() {
    if !require("tclsh") {
        return;
    }
    let probe = Scratch::default();
    let has_tclx = finish(probe.command("tclsh").arg(probe.write("probe.tcl", "package require Tclx"))).code == Some(0);
    if !require_that(has_tclx, "TclX, which catches signals, is not installed; tests/run does that") {
        return;
    }
    // The stand-in exits with 9 if a port still sends or has an owner.
    let scratch = Scratch::with_spec(&format!("{PORTS}{STREAM}\ntest t {{ send s for 1h\n finally do mend }}"));
    scratch.write("lab.toml", "[actions]\nmend = ['touch', 'mended']");
    scratch.trafspec(&format!("{EXPORT} --lab lab.toml")).exits(0);
    for signal in ["INT", "TERM", "HUP"] {
        run(&scratch, &format!("signal {signal}")).exits(INVALID).complains("interrupted");
        std::fs::remove_file(scratch.path("mended")).unwrap();
    }
}

#[test]
fn strays_and_means_do_not_hide_a_broken_device() {
    if !require("tclsh") {
        return;
    }
    let declarations = format!(
        "port c {{ speed = 1Gbps }}\n{STREAM}
         stream other like s {{ rate = 9000pps, packet = eth() / ipv4() / udp(dst = 1) }}"
    );
    let cases = [
        ("all.outage < 20ms", "lost 100", FAIL, "outage 0.1"),
        ("all.reordered == 0", "lost 999", FAIL, "only one frame"),
        ("s.rx.pps ~= 1000pps within 1%", "floods 1", FAIL, "have arrived too"),
        ("all.received == 10000", "floods 1", FAIL, "have arrived too"),
        ("other.received >= 9 * s.received", "floods 1", FAIL, "have arrived too"),
    ];
    assert_verdicts(&declarations, "send s, other for 1s", "", &cases);
    let policed =
        [("s.loss >= 50%", "floods 1", FAIL, "have arrived too"), ("s.outage >= 500ms", "floods 1", INVALID, "")];
    assert_verdicts(&declarations, "send s for 1s", "lost 600", &policed);
}

#[test]
fn an_unrecognised_frame_turns_off_no_rule_of_evidence() {
    if !require("tclsh") {
        return;
    }
    let others = "stream x like s { packet = eth() / ipv4() / udp(dst = 1) }";
    let cases = [
        ("s.loss <= x.loss + 1%", "deny {s x}", INVALID, "did not recognise"),
        ("s.received >= 90% * x.received", "deny x", INVALID, "did not recognise"),
        ("s.reordered == 0", "lost 999", FAIL, "only one frame"),
        ("s.lost == 0 and s.received == 1000", "lost 1", FAIL, ""),
    ];
    assert_verdicts(&format!("{STREAM}\n{others}"), "send s, x for 1s", "chatter 1", &cases);
    let copied = format!("port c {{ speed = 1Gbps }}\n{STREAM}\nstream m like s {{ to = [b, c] }}");
    let cases = [("m.latency.max < 1ms", "floods 0 chatter 1", INVALID, "no frame of m was recognised")];
    assert_verdicts(&copied, "send m for 1s", "floods 1", &cases);
}

#[test]
fn a_result_needs_sound_frames_however_it_is_asked_for() {
    if !require("tclsh") {
        return;
    }
    let declarations =
        format!("port c {{ speed = 1Gbps }}\n{STREAM}\nstream x like s {{ packet = eth() / ipv4() / udp(dst = 1) }}");
    let cases = [
        ("if c.received > 0 then false else true", "floods 1", FAIL, "have arrived too"),
        ("(c.received > 0) == false", "floods 1", FAIL, "have arrived too"),
        ("s.received >= 90% * min(x.received, s.received)", "deny x", FAIL, "sets no limit"),
        ("s.received >= 90% * s.sent / x.sent * x.received", "deny x", FAIL, "sets no limit"),
        ("s.received + -x.received <= 5", "deny {s x}", FAIL, "nothing arrived of any"),
        ("s.received / s.sent >= 90% * max(x.received / x.sent, x.received / s.sent)", "deny x", FAIL, "sets no limit"),
        ("s.latency.max < 1ms", "damaged 1000", INVALID, "damaged frames"),
        ("s.received ~= s.sent within 1% * s.sent", "lost 11", FAIL, ""),
        ("s.received * 128B / 1s >= 1024kbps", "lost 1", FAIL, ""),
        ("all.jitter.max < 1ms", "cut 1000", INVALID, "lost their timestamps"),
    ];
    assert_verdicts(&declarations, "send s, x for 1s", "", &cases);
    let untimed = format!("{STREAM}\nstream short like s {{ packet = eth() / ipv4() / tcp(), size = 72B }}");
    assert_verdicts(&untimed, "send short for 2s", "", &[("short.lost == 0", "latency 3500000000", FAIL, "")]);
}

#[test]
fn an_outage_must_be_seen_to_end() {
    if !require("tclsh") {
        return;
    }
    let cases = [
        ("s.outage < 200ms", "lost 0 dies 30", INVALID, "losses had ended"),
        ("s.outage < 200ms", "dies 30", INVALID, "losses had ended"),
        ("s.outage < 200ms", "lost 0 forwarding 950", INVALID, "losses had ended"),
        ("s.outage < 200ms", "dies 150", FAIL, ""),
    ];
    assert_verdicts(STREAM, "send s for 1s", "lost 100", &cases);
}

#[test]
fn a_frame_on_two_ports_of_any_is_a_duplicate() {
    if !require("tclsh") {
        return;
    }
    let declarations = format!("port c {{ speed = 1Gbps }}\n{STREAM}\nstream m like s {{ to = any(b, c) }}");
    let cases = [
        ("m.received <= 1000", "floods 1", FAIL, "have arrived too"),
        ("m.at(b).received >= 1000", "floods 1", INVALID, "had a repeated frame first"),
    ];
    assert_verdicts(&declarations, "send m for 1s", "", &cases);
}

#[test]
fn a_stream_with_wrong_checksums_does_not_excuse_those_of_another() {
    if !require("tclsh") {
        return;
    }
    let declarations = format!("{STREAM}\nstream bad like s {{ packet = eth() / ipv4() / udp(checksum = 1) }}");
    let cases = [("s.lost == 0", "badChecksum 1", FAIL, ""), ("s.lost == 0", "deny {} badChecksum 1000", INVALID, "")];
    assert_verdicts(&declarations, "send s, bad for 1s", "deny bad", &cases);
    assert_verdicts(&declarations, "send bad for 1s", "badChecksum 1000", &[("bad.lost == 0", "lost 1", FAIL, "")]);
}

#[test]
fn a_short_send_is_timed_as_a_burst() {
    if !require("tclsh") {
        return;
    }
    let cases = [("s.lost == 0", "pace {1 4}", INVALID, "stretched"), ("s.lost == 0", "pace {1 4} lost 1", FAIL, "")];
    assert_verdicts(&STREAM.replace("1000pps", "100%"), "send s for 2ms", "pace {1 1.1}", &cases);
}

#[test]
fn frames_that_are_missing_while_a_link_may_be_down_show_no_drop() {
    if !require("tclsh") {
        return;
    }
    for (criterion, code) in [("s.loss >= 50%", INVALID), ("b.received <= 500", INVALID), ("s.loss <= 70%", PASS)] {
        let scratch = exported(spec("", &format!("allow b down\n expect {criterion}")));
        run(&scratch, "lost 60").exits(code);
    }
}

#[test]
fn denied_frames_that_no_router_would_take_are_not_judged() {
    let scratch = Scratch::with_spec(
        "port a { speed = 1Gbps, gateway = 02:00:00:00:01:01 }\nport b { speed = 1Gbps }
        stream s { from = a, to = b, rate = 1000pps, packet = eth() / ipv4(dst = 198.18.1.2) / udp(), size = 128B }
        stream inbound like s { from = b, to = none }
        test t { send s, inbound for 1s\n expect inbound.misdirected == 0 }",
    );
    scratch.trafspec(EXPORT).exits(0).complains("is not judged").complains("`gateway`");
}

#[test]
fn jumbo_frames_hide_no_leak_on_either_kind_of_card() {
    if !require("tclsh") {
        return;
    }
    let denied = "stream denied like s { to = none, size = 128B, signature = false }";
    let declarations = format!("{}\n{denied}", STREAM.replace("128B", "9000B"));
    let cases = [("denied.misdirected == 0", "deny {}", INVALID, "did not recognise")];
    assert_verdicts(&declarations, "send s, denied for 1s", "receivesJumbos 0 deny denied", &cases);
    for card in ["receivesJumbos 0", "receivesJumbos 1"] {
        assert_verdicts(&declarations, "send s for 1s\n send denied for 500ms", &format!("{card} deny denied"), &cases);
    }
}
