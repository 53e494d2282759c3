//! Selectors, and the results that are counted only on request, against devices whose faults are known.

use std::collections::{BTreeMap, HashSet};

use trafspec_ir::program::PortId;
use trafspec_ir::units::Nanos;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};

use crate::faulty_devices::run_and_verify;
use crate::support::*;

/// Ten routes, each with a frame every 10ms for a second.
const ROUTES: &str = "count = 1000, packet = eth() / ipv4(dst = inc(198.19.0.1, count = 10, step = 256)) / udp()";

fn dropping(is_dropped: impl Fn(u64) -> bool) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.retain(|frame| !is_dropped(frame.departure.index))
}

/// Each row is a criterion and its verdict, on a run and on `verify` alike.
#[track_caller]
fn assert_verdicts(
    attributes: &str,
    device: impl FnMut(&mut Vec<Frame>),
    rows: &[(&str, trafspec_runtime::judge::Verdict)],
) {
    let criteria: Vec<&str> = rows.iter().map(|&(criterion, _)| criterion).collect();
    for outcome in run_and_verify(&spec(attributes, &criteria.join("\n")), device) {
        assert_eq!(outcome.checks.len(), rows.len(), "{:?}", outcome.problems);
        for (check, (_, verdict)) in outcome.checks.iter().zip(rows) {
            assert_eq!(check.verdict, *verdict, "{check:#?}");
        }
    }
}

#[test]
fn a_dead_route_fails_although_the_mean_outage_is_short() {
    let criteria = "s.each(ipv4.dst).longest_outage <= 1h\nmax(s.each(ipv4.dst).longest_outage) <= 1h
        s.where(ipv4(dst = 198.19.7.0/24)).lost == 0\ns.where(ipv4(dst = [198.19.6.1, 198.19.8.1])).outage <= 1ms";
    let outcome = through(&spec(ROUTES, criteria), dropping(|index| index > 900 && index % 10 == 7));
    assert_eq!(verdicts(&outcome), [Fail, Fail, Fail, Pass]);
    let parts = outcome.checks[0].parts.as_ref().unwrap();
    assert_eq!((parts.count, parts.failed, &*parts.worst[0].values.join(", ")), (10, 1, "198.19.7.1"));
    assert_eq!(outcome.checks[0].observed_text.as_deref(), Some("an outage that never ended"));
    assert!(outcome.checks[1].readings[0].0.ends_with("for ipv4.dst 198.19.7.1"));
}

/// The example of RFC 6413, section 4.2: the total rate is the same whichever route comes back first.
#[test]
fn routes_that_return_in_another_order_have_other_outages() {
    let two_routes = "count = 800, rate = 100pps, packet = eth() / ipv4(dst = inc(198.19.0.1, count = 2)) / udp()";
    for (returns, outages) in [([400, 600], ["3s", "4s"]), ([600, 400], ["5s", "2s"])] {
        let is_down = move |index: u64| (100 + index % 2 * 100..returns[index as usize % 2]).contains(&index);
        let criterion = |route: usize| {
            format!("s.where(ipv4(dst = 198.19.0.{})).longest_outage ~= {} within 20ms", route + 1, outages[route])
        };
        assert_verdicts(two_routes, dropping(is_down), &[(&criterion(0), Pass), (&criterion(1), Pass)]);
    }
}

#[test]
fn a_bound_within_one_interval_of_an_outage_is_invalid() {
    let rows = [
        ("s.each(ipv4.dst).longest_outage <= 50ms", Pass),
        ("s.each(ipv4.dst).longest_outage <= 49ms", Invalid),
        ("s.each(ipv4.dst).longest_outage <= 31ms", Invalid),
        ("s.each(ipv4.dst).longest_outage <= 30ms", Fail),
        ("s.longest_outage <= 41ms", Pass),
        ("s.longest_outage == 0s", Fail),
        ("s.during(0s, 500ms).longest_outage == 0s", Pass),
        ("s.during(0s, 500ms).each(ipv4.dst).longest_outage <= 5ms", Invalid),
        ("s.during(0s, 520ms).each(ipv4.dst).longest_outage <= 50ms", Pass),
        ("s.during(0s, 520ms).longest_outage <= 30ms", Fail),
        ("s.during(0s, 520ms).outage <= 1h", Invalid),
        ("s.during(0s, 520ms).longest_outage <= s.during(0s, 530ms).longest_outage", Invalid),
        ("s.during(500ms, 600ms).lost == 40 and s.during(540ms, 1s).lost == 0", Pass),
        ("s.during(500ms, 600ms).rx.pps == 600pps and s.during(500ms, 600ms).outage == 40ms", Pass),
        ("s.during(500ms, 1s).first_arrival ~= 540.005ms within 1us", Pass),
        ("s.during(0s, 540ms).last_arrival > 500ms", Fail),
    ];
    assert_verdicts(ROUTES, dropping(|index| (500..540).contains(&index)), &rows);
}

#[test]
fn a_route_that_never_returns_after_a_during_has_an_endless_outage() {
    let rows = [
        ("s.during(0s, 520ms).each(ipv4.dst).longest_outage <= 1h", Fail),
        ("s.during(0s, 520ms).longest_outage <= 5ms", Pass),
    ];
    assert_verdicts(ROUTES, dropping(|index| index > 500 && index % 10 == 9), &rows);
}

#[test]
fn a_loss_within_a_burst_is_an_outage() {
    assert_verdicts("count = 100, burst = 10", dropping(|index| index == 42), &[("s.longest_outage == 0s", Fail)]);
}

/// Each side sends 4 steps of 100 frames, one step after another if `every` is 100ms. `is_dropped` is given the time.
fn flow_verdicts(
    every: &str,
    criteria: &[&str],
    is_dropped: impl Fn(u64, &Frame) -> bool,
) -> Vec<trafspec_runtime::judge::Verdict> {
    let criteria: String = criteria.iter().map(|criterion| format!("expect {criterion}\n")).collect();
    let text = format!(
        "{PORTS}flow f {{ from = a, to = b, packet = eth() / ipv4() / udp(src = inc(1024, count = 100)), rate = 1000cps
           steps = [repeat(4, [client(), server()], every = {every})] }}
         test t {{ send f for 100ms\n{criteria} }}"
    );
    verdicts(&through(&text, |frames| frames.retain(|it| !is_dropped(it.departure.start.nanos().0 / 1_000_000, it))))
}

#[test]
fn an_outage_at_the_end_of_a_step_lasts_until_the_same_side_gets_through() {
    let criteria = ["f.longest_outage <= 15ms", "f.longest_outage <= 2ms", "f.step(3).longest_outage <= 15ms"];
    let short = |ms, _: &Frame| (195..205).contains(&ms);
    assert_eq!(flow_verdicts("100ms", &criteria, short), [Pass, Fail, Invalid]);
    // Nothing shows when it ended within the pause.
    assert_eq!(flow_verdicts("1s", &criteria[..1], |ms, _| (95..105).contains(&ms)), [Invalid]);
    // The server's frames do not end an outage of the client's.
    let one_way = |ms, frame: &Frame| frame.port == PortId(1) && (195..250).contains(&ms);
    assert_ne!(flow_verdicts("100ms", &criteria[..1], one_way), [Pass]);
    assert_eq!(flow_verdicts("100ms", &["f.longest_outage <= 1h"], |ms, _| ms >= 395), [Fail]);
}

#[test]
fn a_selector_does_not_shrink_the_outage_of_a_flow() {
    let criteria = ["f.outage <= 20ms", "f.where(udp()).outage <= 20ms", "f.during(50ms, 390ms).outage <= 20ms"];
    assert_eq!(flow_verdicts("100ms", &criteria, |ms, _| (120..170).contains(&ms)), [Fail; 3]);
    assert_eq!(flow_verdicts("100ms", &criteria, |ms, _| (120..130).contains(&ms)), [Pass; 3]);
    assert!(!flow_verdicts("100ms", &criteria, |ms, _| (185..215).contains(&ms)).contains(&Pass));
}

#[test]
fn a_multiple_of_parts_of_which_nothing_arrived_sets_no_limit() {
    let text = format!(
        "{PORTS}stream gold {{ from = a, to = b, rate = 1000pps, {ROUTES} }}
         stream bronze like gold {{ count = 100 }}
         test t {{ send gold, bronze
           expect gold.each(ipv4.dst).received >= 3 * bronze.each(ipv4.dst).received
           expect gold.received >= 3 * min(bronze.each(ipv4.dst).received)
           expect gold.received >= 3 * sum(bronze.each(ipv4.dst).received)
           expect gold.received >= sum(3 * bronze.each(ipv4.dst).received)
           expect gold.received >= 3 * (sum(bronze.each(ipv4.dst).received) / len(bronze.each(ipv4.dst))) }}"
    );
    let without_routes = |routes: u64| {
        verdicts(&through(&text, |frames| {
            frames.retain(|it| it.departure.stream.index() == 0 || it.departure.index % 10 >= routes)
        }))
    };
    assert_eq!(without_routes(0), [Pass; 5]);
    assert_eq!(without_routes(1), [Fail, Fail, Pass, Pass, Pass]);
    assert_eq!(without_routes(10), [Fail; 5]);
}

#[test]
fn the_values_of_strays_break_a_limit_on_distinct() {
    let with_copy = |port: usize, is_routed: bool| {
        move |frames: &mut Vec<Frame>| {
            let mut copy = Frame { port: PortId(port), arrival: 2_000_000_000, ..frames[5].clone() };
            if is_routed {
                route(&mut copy);
            }
            frames.push(copy);
        }
    };
    let limits = ["s.distinct(ipv4.ttl) == 1", "s.each(ipv4.dst).distinct(ipv4.ttl) <= 1"];
    for port in [1, 2] {
        assert_verdicts(ROUTES, with_copy(port, true), &limits.map(|criterion| (criterion, Fail)));
        assert_verdicts(ROUTES, with_copy(port, false), &limits.map(|criterion| (criterion, Pass)));
    }
    let cut = |frames: &mut Vec<Frame>| frames[5].bytes.truncate(50);
    assert_verdicts(ROUTES, cut, &[(limits[0], Invalid), ("s.distinct(ipv4.dst) >= 10", Pass)]);
}

#[test]
fn a_port_that_was_not_heard_may_have_had_strays() {
    let criteria = "s.each(ipv4.dst).ports == 1\ns.distinct(ipv4.ttl) == 1\ns.last_arrival < 2s
        s.ports >= 1 and s.at(b).distinct(ipv4.ttl) == 1 and s.at(b).last_arrival < 2s";
    let program = compile(&spec(ROUTES, criteria));
    let arrived = frames(&first_trial(&program));
    let sent: Vec<_> = arrived.iter().map(|frame| (PortId(0), frame.clone())).collect();
    let captured_on = |ports: &[usize]| verdicts(&crate::faulty_devices::verify_on(&program, &sent, &arrived, ports));
    assert_eq!(captured_on(&[0, 1, 2]), [Pass; 4]);
    assert_eq!(captured_on(&[0, 1]), [Invalid, Invalid, Invalid, Pass]);
    let dead = through(&spec(ROUTES, criteria).replace("send s", "send s, allow c down"), |_| {});
    assert_eq!(verdicts(&dead), [Invalid, Invalid, Pass, Pass]);
}

#[test]
fn a_frame_that_was_only_overtaken_is_no_outage() {
    let overtake = |frames: &mut Vec<Frame>| frames[103].arrival += 25_000_000;
    let rows = [
        ("s.each(ipv4.dst).longest_outage == 0s", Pass),
        ("sum(s.each(ipv4.dst).reordered) == 1", Pass),
        ("s.each(ipv4.dst).latency.max < 1ms", Fail),
        ("s.each(ipv4.dst).latency.p90 < 1ms", Pass),
        ("s.each(ipv4.dst).jitter.max < 1ms", Fail),
        ("s.where(ipv4(dst = 198.19.4.1)).jitter.max < 1ms", Pass),
    ];
    assert_verdicts(ROUTES, overtake, &rows);
}

#[test]
fn the_testers_lateness_widens_an_outage_and_a_time_of_arrival() {
    let criteria = "s.longest_outage <= 15ms\ns.longest_outage <= 25ms\ns.longest_outage == 0s
        s.last_arrival <= 990ms\ns.during(500ms, 1s).first_arrival >= 500ms";
    let program = compile(&spec(ROUTES, criteria));
    let mut bench = FakeDevice::new(&program, |_| {});
    bench.tester.max_lateness = Nanos(20_000_000);
    assert_eq!(verdicts(&run_on(&program, &mut bench)), [Invalid, Pass, Pass, Invalid, Pass]);
}

#[test]
fn nothing_passes_on_a_part_of_which_nothing_arrived() {
    let criteria = [
        "s.each(ipv4.dst).ports <= 1",
        "s.each(ipv4.dst).duplicates == 0",
        "s.each(ipv4.dst).distinct(ipv4.ttl) <= 1",
        "s.each(ipv4.dst).last_arrival < 1h",
        "not s.each(ipv4.dst).first_arrival > 1h",
        "max(s.each(ipv4.dst).latency.max) < 1h",
        "s.each(ipv4.dst).arrived(ipv4(dscp = ef)).received == 0",
    ];
    assert_verdicts(ROUTES, |_| {}, &criteria.map(|criterion| (criterion, Pass)));
    assert_verdicts(ROUTES, dropping(|index| index % 10 == 3), &criteria.map(|criterion| (criterion, Fail)));
    let even = "max(s.each(ipv4.dst).received) <= 2 * min(s.each(ipv4.dst).received)";
    assert_eq!(verdicts(&through(&spec(ROUTES, even), Vec::clear)), [Fail]);
}

#[test]
fn a_flow_that_is_copied_to_a_second_path_has_no_affinity() {
    let attributes = format!("{ROUTES}, to = any([b, c])");
    let hash = |frames: &mut Vec<Frame>| {
        frames.iter_mut().for_each(|it| it.port = PortId(1 + it.departure.index as usize % 2))
    };
    let rows =
        [("s.each(ipv4.dst).ports == 1", Pass), ("s.ports == 2", Pass), ("s.each(ipv4.dst).reordered == 0", Pass)];
    assert_verdicts(&attributes, hash, &rows);
    let copy =
        |frames: &mut Vec<Frame>| frames.push(Frame { port: PortId(2), arrival: 2_000_000_000, ..frames[5].clone() });
    assert_verdicts(&attributes, copy, &[("s.each(ipv4.dst).ports == 1", Fail), ("s.last_arrival < 1.5s", Fail)]);
}

#[test]
fn arrived_and_distinct_see_the_headers_as_the_device_left_them() {
    let rows = [
        ("s.arrived(ipv4(ttl = 63)).received == 100 and s.where(ipv4(ttl = 64)).received == 1000", Pass),
        ("s.arrived(ipv4(ttl = 63)).received == s.sent", Fail),
        ("s.arrived(ipv4(ttl = 63)).last_arrival < 100ms", Pass),
        ("s.distinct(ipv4.ttl) == 2 and s.distinct(ipv4.ttl, ipv4.dst) == 20", Pass),
        ("s.each(ipv4.dst).distinct(eth.src) == 1", Fail),
    ];
    assert_verdicts(ROUTES, |frames| frames[..100].iter_mut().for_each(route), &rows);
}

#[test]
fn a_damaged_frame_of_an_unknown_part_lets_no_part_pass() {
    let rows = [
        ("s.each(ipv4.dst).corrupted == 0", Invalid),
        ("s.during(0s, 1h).corrupted == 0", Fail),
        ("s.each(ipv4.dst).lost == 0", Fail),
    ];
    assert_verdicts(ROUTES, |frames| frames[5].bytes.truncate(50), &rows);
}

#[test]
fn parts_of_two_streams_are_paired_by_value() {
    let text = format!(
        "{PORTS}stream up {{ from = a, to = b, rate = 1000pps, count = 60
           packet = eth() / ipv4(id = inc(0, count = 2)) / udp(src = inc(1, count = 3)) }}
         stream down like up {{ count = 120, packet = eth() / ipv4(id = cycle([1, 0])) / udp(src = cycle([3, 1, 2])) }}
         stream more like up {{ packet = eth() / ipv4() / udp(src = inc(1, count = 4)) }}
         test t {{ send up, down, more
           expect 2 * up.each(udp.src, ipv4.id).received == down.each(ipv4.id, udp.src).received
           expect [up, down].each(udp.src).received == 60 and len(all.each(udp.src)) == 4
           expect up.each(udp.src).received >= more.each(udp.src).received
           expect up.each(udp.src).received == sum(up.each(udp.src).received) / len(up.each(udp.src)) }}"
    );
    assert_eq!(verdicts(&simulate(&text)), [Pass, Pass, Invalid, Pass]);
    let outcome =
        through(&text, |frames| frames.retain(|it| it.departure.stream.index() != 0 || it.departure.index != 4));
    let parts = outcome.checks[0].parts.as_ref().unwrap();
    assert_eq!((parts.count, parts.failed, &*parts.worst[0].values.join(", ")), (6, 1, "2, 0"));
}

/// Each row takes another way of numbering the parts, and the frames' own bytes say what is right.
#[test]
fn every_kind_of_generator_divides_the_frames_as_their_bytes_do() {
    for (source, destination, more) in [
        ("inc(1, count = 7)", "9", ""),
        ("dec(900, count = 7, step = 3, every = 5)", "inc(1, count = 3)", ""),
        ("inc(1, count = 40, every = 2)", "inc(1, count = 40, every = 4)", ""),
        ("inc(1, count = 40)", "inc(1, count = 60)", ", order = shuffled"),
        ("cycle([5, 9, 5, 2], every = 3)", "random(1, 4)", ", burst = 7"),
        ("random(1, 60000)", "random(1, 3)", ", size = imix"),
        ("inc(1, count = 60000)", "9", ", size = random(64B, 99B)"),
    ] {
        let attributes =
            format!("count = 700, packet = eth() / ipv4() / udp(src = {source}, dst = {destination}){more}");
        let is_dropped = |frame: &Frame| frame.departure.index % 97 < 3;
        let mut parts: BTreeMap<&[u8], (u64, u64)> = BTreeMap::new();
        let sent = frames(&first_trial(&compile(&spec(&attributes, ""))));
        for frame in &sent {
            let (frames, lost) = parts.entry(&frame.bytes[34..38]).or_default();
            *frames += 1;
            *lost += u64::from(is_dropped(frame));
        }
        let squares = |value: fn(&(u64, u64)) -> u64| parts.values().map(|part| value(part).pow(2)).sum::<u64>();
        let arrived: HashSet<_> =
            sent.iter().filter(|frame| !is_dropped(frame)).map(|frame| &frame.bytes[34..38]).collect();
        let each = "s.each(udp.src, udp.dst)";
        let criteria = [
            format!("len({each}) == {}", parts.len()),
            format!("sum({each}.sent * {each}.sent) == {}", squares(|part| part.0)),
            format!("sum({each}.lost * {each}.lost) == {}", squares(|part| part.1)),
            format!("sum({each}.tx.l2_bps) == s.tx.l2_bps and sum({each}.rx.l2_bps) == s.rx.l2_bps"),
            format!("s.distinct(udp.src, udp.dst) == {}", arrived.len()),
        ];
        let outcome = through(&spec(&attributes, &criteria.join("\n")), |frames| frames.retain(|it| !is_dropped(it)));
        assert_eq!(verdicts(&outcome), [Pass; 5], "{attributes}: {:#?}", outcome.checks);
    }
}

#[test]
fn hundreds_of_times_each_get_their_own_frames() {
    let criterion = "s.during(i * 5ms, i * 5ms + 5ms).received == (if i == 100 then 0 else 5) for i in 0..199";
    assert_passes(&through(&spec(ROUTES, criterion), dropping(|index| (500..505).contains(&index))));
}

#[test]
fn the_short_capture_of_a_very_long_plan_is_soon_judged() {
    let endless = "count = 200_000_000_000, rate = 1Mpps, packet = eth() / ipv4() / udp(src = inc(1, count = 10))";
    let program = compile(&spec(endless, "s.each(udp.src).longest_outage < 1s"));
    let mut bench = FakeDevice::new(&program, |_| {});
    bench.limit = 100;
    let outcome = run_on(&program, &mut bench);
    assert_eq!((outcome.verdict(), outcome.checks[0].parts.as_ref().unwrap().count), (Invalid, 10));

    let first_frames = frames(&first_trial(&compile(&spec(&endless.replace("200_000_000_000", "100"), ""))));
    let outcome = crate::faulty_devices::verify(&program, &[], &first_frames);
    assert_eq!(outcome.checks[0].parts.as_ref().unwrap().failed, 10);
}

#[test]
fn a_part_is_not_watched_before_its_first_frame_or_after_its_last() {
    let nested = ROUTES.replace("step = 256", "step = 256, every = 100");
    let rows = [("s.each(ipv4.dst).longest_outage <= 50ms", Invalid), ("s.each(ipv4.dst).longest_outage <= 1s", Pass)];
    assert_verdicts(&nested, |_| {}, &rows);
}

#[test]
fn parts_that_any_device_would_satisfy_do_not_pass() {
    let one_frame_each = format!("{}, to = any([b, c])", ROUTES.replace("count = 1000", "count = 10"));
    let rows = [
        ("s.each(ipv4.dst).ports == 1", Invalid),
        ("s.each(ipv4.dst).reordered == 0", Invalid),
        ("s.each(ipv4.dst).lost == 0", Pass),
        ("len(s.arrived(ipv4(dscp = ef)).each(ipv4.dst)) == 10", Invalid),
        ("sum(s.at(b).each(ipv4.dst).received) == len(s.at(b).each(ipv4.dst))", Pass),
    ];
    assert_verdicts(&one_frame_each, |_| {}, &rows);
}

#[test]
fn a_pattern_says_nothing_of_frames_behind_an_unknown_tag() {
    let tag = |frames: &mut Vec<Frame>| {
        frames.iter_mut().for_each(|frame| drop(frame.bytes.splice(12..12, [0x89, 0x09, 1, 1, 0, 1, 0, 7])));
    };
    let rows = [
        ("s.lost == 0", Pass),
        ("s.arrived(ipv4(ttl = 64)).received == 0", Invalid),
        ("s.distinct(ipv4.dst) <= 1", Invalid),
        ("s.arrived(eth(type = 0x8909)).received == s.sent", Pass),
    ];
    assert_verdicts(ROUTES, tag, &rows);
}

#[test]
fn frames_that_went_astray_make_no_outage_that_was_asked_for() {
    let text =
        spec("rate = 1kpps, count = 100", "s.outage >= 30ms\ns.longest_outage >= 30ms\ns.longest_outage <= 20ms");
    let is_held = |frame: &Frame| (20..60).contains(&frame.departure.index);
    assert_eq!(verdicts(&through(&text, |frames| frames.retain(|it| !is_held(it)))), [Pass, Pass, Fail]);
    let leaking = through(&text, |frames| {
        frames.iter_mut().filter(|it| is_held(it)).for_each(|it| it.port = PortId(2));
    });
    assert_eq!(verdicts(&leaking), [Fail; 3]);
}
