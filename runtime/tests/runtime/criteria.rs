//! Every kind of criterion passes on a good device and fails on a bad one.

use std::collections::HashSet;

use trafspec_ir::program::{Metric, PortId};
use trafspec_ir::units::Nanos;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};

use crate::mangle::fragment;
use crate::support::*;

fn bad_device(frames: &mut Vec<Frame>) {
    frames.iter_mut().zip(1..).for_each(|(frame, n)| frame.arrival += n * n * 1_000);
    frames[1].port = PortId(2);
    frames[2].bytes[43] ^= 1;
    route(&mut frames[3]);
    frames.swap(5, 6);
    frames.push(frames[9].clone());
}

fn fragmenting_device(frames: &mut Vec<Frame>) {
    let last = frames.pop().unwrap();
    frames.extend(fragment(&last.bytes, 14, 8).into_iter().map(|bytes| Frame { bytes, ..last.clone() }));
}

#[test]
fn each_result_can_pass_and_can_fail() {
    let attributes = "arrives = eth() / ipv4(ttl = 64) / udp()";
    for &(name, metric) in Metric::ALL.iter().filter(|(_, metric)| !metric.is_of_flows()) {
        let good = match name.split_once('.') {
            Some(("latency", _)) => "~= 5us within 0.1%",
            Some((_, "pps")) => "== 1000pps",
            Some((_, "bps")) => "== 672kbps",
            Some((_, "l2_bps")) => "== 512kbps",
            _ if matches!(metric, Metric::Sent | Metric::Received) => "== 10",
            _ => "== 0",
        };
        let criterion = format!("s.{name} {good}");
        assert_passes(&through(&spec(attributes, &criterion), |_| {}));
        // No device changes what is sent; another stream does.
        let other = if name == "sent" || name.starts_with("tx.") { "rate = 999pps, count = 11" } else { attributes };
        let device = if metric == Metric::Fragmented { fragmenting_device } else { bad_device };
        assert_eq!(through(&spec(other, &criterion), device).verdict(), Fail, "{criterion}");
    }
}

#[test]
fn each_subject_and_operator_can_fail() {
    let criteria = "all.lost < 1\nb.lost <= 1\nclass(be).received > 8\ns.at(b).received >= 9\nc.misdirected != 1
        s.received ~= 10 within 1\ns.loss ~= 10% within 2%\nnot s.lost > 0\ns.lost == 0 or s.duplicates == 0
        s.sent == 10 and s.lost == 0\nif s.lost > 0 then s.outage < 1ms else true\nmax(s.lost, s.duplicates) * 2 < 3";
    assert_eq!(verdicts(&through(&spec("", criteria), bad_device)), [Fail; 12]);
}

#[test]
fn a_failed_criterion_gives_the_observed_value_and_the_bound() {
    let outcome = through(&spec("", "s.sent == 10 and 20us > s.latency.max"), bad_device);
    let check = &outcome.checks[0];
    assert_eq!((check.observed.unwrap().to_string(), check.bound.as_deref()), ("105us".to_owned(), Some("< 20us")));
}

#[test]
fn latency_of_nothing_fails_however_it_is_asked() {
    let outcome = through(&spec("", "s.latency.max < 1s\nnot s.latency.max > 1s\nall.jitter.max < 1s"), Vec::clear);
    assert_eq!(verdicts(&outcome), [Fail; 3]);
}

#[test]
fn a_late_tester_keeps_passes_and_voids_failures_and_a_faulty_one_voids_both() {
    let program = compile(&spec("", "s.sent == 10\ns.lost == 0"));
    let mut bench = FakeDevice::new(&program, bad_device);
    (bench.tester.late, bench.tester.max_lateness) = (true, Nanos(20_000_000));
    assert_eq!(verdicts(&run_on(&program, &mut bench)), [Pass, Invalid]);
    bench.tester.add(trafspec_runtime::results::Remark::Interrupted);
    assert_eq!(verdicts(&run_on(&program, &mut bench)), [Invalid, Invalid]);
}

#[test]
fn a_test_without_criteria_is_measured() {
    assert_eq!(through(&spec("", ""), bad_device).verdict(), Verdict::Measured);
}

#[test]
fn a_criterion_on_nothing_does_not_compile() {
    for criterion in ["base.lost == 0", "class(ef).lost == 0", "c.lost == 0", "s.at(c).loss == 0", "s.altered == 0"] {
        assert!(try_compile(&spec("", criterion)).program.is_none(), "{criterion}");
    }
}

#[test]
fn a_layer_1_result_cannot_be_held_to_a_layer_2_bound() {
    for criterion in ["s.rx.bps >= l2(1kbps)", "l2(1kbps) < s.rx.bps", "s.rx.bps ~= 64B * 1kpps within 1%"] {
        assert!(try_compile(&spec("", criterion)).program.is_none(), "{criterion}");
    }
    assert_passes(&through(&spec("", "s.rx.l2_bps == 64B * 1kpps"), |_| {}));
}

#[test]
fn a_share_of_a_count_is_an_amount_as_a_tolerance() {
    let criteria = "s.received ~= s.sent within 1% * s.sent\ns.received ~= 1000 within 1% * 1000
        s.received ~= s.sent within max(5, 1% * s.sent)\ns.received ~= s.sent within 2% * s.sent / 2
        s.received ~= s.sent within 2 * 0.5%\ns.received ~= s.sent within 1% * s.sent / all.sent";
    let text = spec("count = 1000", criteria);
    assert_passes(&through(&text, |frames| frames.truncate(990)));
    assert_eq!(verdicts(&through(&text, |frames| frames.truncate(989))), [Fail; 6]);
    for slip in ["s.loss <= 1% * s.sent", "s.loss <= 0.1% * 2000", "s.rx.pps ~= 1kpps within 1% * s.sent"] {
        assert!(try_compile(&spec("", slip)).program.is_none(), "{slip}");
    }
    let tight = spec("count = 1000", "s.received ~= 1000 within 0.01% * 1000");
    assert_eq!(verdicts(&through(&tight, |frames| frames.truncate(999))), [Fail]);
    for mixed in ["s.rx.bps >= 99% * s.tx.l2_bps", "s.rx.bps / l2(1Mbps) >= 99%"] {
        assert!(format!("{:?}", try_compile(&spec("", mixed)).diagnostics).contains("preamble and gap"), "{mixed}");
    }
    let ambiguous = try_compile(&spec("", "s.received ~= 50 within 1% * 50"));
    assert!(format!("{:?}", ambiguous.diagnostics).contains("allows 50% of the target"));
}

#[test]
fn a_criterion_that_reads_no_result_is_no_evidence() {
    assert_eq!(through(&spec("", "1 < 2"), Vec::clear).verdict(), Verdict::Measured);
    assert_eq!(through(&spec("", "1 > 2\ns.lost == 0"), |_| {}).verdict(), Fail);
    assert_passes(&through(&spec("", "1 < 2\ns.lost == 0"), |_| {}));

    let of_nothing = spec("", "sum([s.lost for n in 1..3 if n > 3]) == 0");
    assert!(format!("{:?}", try_compile(&of_nothing).diagnostics).contains("nothing is checked"));
    assert!(through(&of_nothing, Vec::clear).checks.is_empty());

    let search = spec("", "").replace("send s", "search n in 1..3 { send s, expect n < 3 }\nexpect n >= 2");
    assert_eq!(through(&search, Vec::clear).verdict(), Invalid);
}

#[test]
fn a_multiple_of_a_dead_stream_sets_no_limit_whatever_the_factor() {
    let criteria = "s.received >= base.received * (90% * s.sent / base.sent)
        s.received >= base.received / (base.sent / s.sent * 1.1)
        base.received / base.sent <= s.received / s.sent";
    let text = spec("", criteria).replace("send s", "send s, base");
    assert_passes(&through(&text, |_| {}));
    let outcome = through(&text, |frames| frames.retain(|frame| frame.departure.stream.index() == 0));
    assert_eq!(verdicts(&outcome), [Fail, Fail, Pass]);
}

#[test]
fn no_spelling_of_a_difference_or_a_multiple_passes_dead_streams() {
    let differences = "s.received + -base.received <= 5\nsum([s.received, -1 * base.received]) == 0";
    let multiples = "s.received >= 90% * round(base.received * s.sent / base.sent)
        s.received / s.sent >= 90% * (base.received / base.sent + base.received / base.sent) / 2";
    for (criteria, survivors) in [(differences, 0), (multiples, 1)] {
        let text = spec("", criteria).replace("send s", "send s, base");
        assert_passes(&through(&text, |_| {}));
        let outcome = through(&text, |frames| frames.retain(|frame| frame.departure.stream.index() < survivors));
        assert_eq!(verdicts(&outcome), [Fail; 2], "{criteria}");
    }
}

#[test]
fn no_two_tests_have_one_name() {
    let mut program = compile(&spec("", "s.lost == 0"));
    program.tests.push(program.tests[0].clone());
    assert!(program.problems().iter().any(|problem| format!("{problem:?}").contains("the same name")));

    let family = spec("", "s.lost == 0").replace("test t", "test t for list in [1..99, [1..98, 0], 1..100]");
    let names: HashSet<String> = compile(&family).tests.into_iter().map(|test| test.name).collect();
    assert_eq!(names.len(), 3);
}
