//! Sound frames, strays and means must not hide what a broken device did to other frames.

use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};

use crate::support::*;

const C: PortId = PortId(2);

/// Streams `s` and `u` of 1,000 frames each in one second. The first goes to `b`.
fn pair(u_to: &str, criteria: &str) -> String {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    format!(
        "{PORTS}stream s {{ from = a, to = b, packet = {UDP}, rate = 1000pps, count = 1000 }}
        stream u like s {{ to = {u_to} }}
        test t {{ send s, u\n{expects} }}"
    )
}

/// A device that drops the frames of `u` with these indices.
fn drops(indices: std::ops::Range<u64>) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.retain(|frame| frame.departure.stream.0 == 0 || !indices.contains(&frame.departure.index))
}

#[test]
fn a_stray_on_one_side_does_not_excuse_a_leak_on_the_other() {
    let text =
        pair("none", "u.received < s.received / 10\nu.received < 1% * all.received\nu.received / s.received < 10%");
    let with_duplicate = |leaked: u64| {
        through(&text, |frames| {
            drops(leaked..1000)(frames);
            let first = frames.iter().position(|frame| frame.departure.stream.0 == 0).unwrap();
            frames.insert(first, frames[first].clone());
        })
    };
    assert_passes(&with_duplicate(0));
    assert_eq!(verdicts(&with_duplicate(1000)), [Fail; 3]);
}

#[test]
fn an_equality_on_a_port_or_on_all_sees_a_leak() {
    let text = pair("none", "b.received == s.sent\nb.received - s.received == 0\nall.received == s.received");
    assert_passes(&through(&text, drops(0..1000)));
    assert_eq!(verdicts(&through(&text, |_| {})), [Fail; 3]);
}

#[test]
fn frames_that_went_astray_were_not_dropped() {
    let policed = "s.rx.pps ~= 500pps within 5%\ns.loss >= 45%\nnot s.loss < 45%";
    for (criteria, kept) in [(policed, 5), ("s.lost == s.sent\ns.loss == 100%\ns.lost > 9", 0)] {
        let text = spec("", criteria);
        assert_passes(&through(&text, |frames| frames.truncate(kept)));
        let misdirected = through(&text, |frames| frames[kept..].iter_mut().for_each(|frame| frame.port = C));
        assert_eq!(verdicts(&misdirected), [Fail; 3]);
        let damaged = through(&text, |frames| frames[kept..].iter_mut().for_each(|frame| frame.bytes[43] ^= 1));
        assert_eq!(verdicts(&damaged), [Fail; 3]);
    }
}

#[test]
fn one_frame_of_a_member_shows_no_order_or_jitter() {
    let text = pair("b", "all.reordered == 0\nall.jitter.max < 1ms");
    assert_passes(&through(&text, |_| {}));
    assert_eq!(verdicts(&through(&text, drops(1..1000))), [Fail; 2]);
}

#[test]
fn an_outage_is_that_of_the_worst_stream() {
    let text = pair("b", "all.outage <= 300ms");
    assert_passes(&through(&text, drops(200..500)));
    assert_eq!(verdicts(&through(&text, drops(200..700))), [Fail]);
}

#[test]
fn an_outage_is_that_of_the_worst_copy_and_must_end() {
    let text = spec("to = [b, c], count = 1000", "s.outage <= 300ms\ns.at(c).outage <= 300ms\ns.at(b).outage == 0s");
    let with_c_down = |down: std::ops::Range<u64>| {
        verdicts(&through(&text, |frames| {
            let copied = frames.iter().filter(|frame| !down.contains(&frame.departure.index));
            let copies: Vec<Frame> = copied.map(|frame| Frame { port: C, ..frame.clone() }).collect();
            frames.extend(copies);
            frames.sort_by_key(|frame| frame.arrival);
        }))
    };
    assert_eq!(with_c_down(500..750), [Pass; 3]);
    assert_eq!(with_c_down(250..750), [Fail, Fail, Pass]);
    assert_eq!(with_c_down(750..1000), [Invalid, Invalid, Pass]);
}

#[test]
fn a_class_or_a_route_that_never_comes_back_leaves_the_outage_open() {
    for (field, period, criterion) in [
        ("dscp = cycle([ef, be])", 2, "class(ef).outage <= 800ms"),
        ("dst = inc(198.19.0.1, count = 20)", 20, "s.outage <= 50ms"),
    ] {
        let text = spec(&format!("packet = eth() / ipv4({field}) / udp(), count = 1000"), criterion);
        for (back_at, verdict) in [(750, Pass), (1000, Invalid)] {
            let is_lost = |index: u64| index.is_multiple_of(period) && (250..back_at).contains(&index);
            let outcome = through(&text, |frames| frames.retain(|frame| !is_lost(frame.departure.index)));
            assert_eq!(verdicts(&outcome), [verdict], "{field}");
        }
    }
}

#[test]
fn neighbouring_routes_that_never_come_back_leave_the_outage_open() {
    let packet = "packet = eth() / ipv4(dst = inc(198.19.0.1, count = 256)) / udp()";
    let text = spec(&format!("{packet}, rate = 5kpps, count = 5000"), "s.outage <= 50ms");
    for dead in [0..8, 100..116, 240..256] {
        for (back_at, verdict) in [(3500, Pass), (5000, Invalid)] {
            let is_lost = |index: u64| dead.contains(&(index % 256)) && (1250..back_at).contains(&index);
            let outcome = through(&text, |frames| frames.retain(|frame| !is_lost(frame.departure.index)));
            assert_eq!(verdicts(&outcome), [verdict], "{dead:?}");
        }
    }
    let is_in_two_outages = |index: u64| (500..600).contains(&index) || (4000..4100).contains(&index);
    assert_passes(&through(&text, |frames| frames.retain(|frame| !is_in_two_outages(frame.departure.index))));
}

#[test]
fn a_slow_flow_that_never_comes_back_leaves_the_outage_open() {
    let text = format!(
        "{PORTS}flow f {{ from = a, to = b, rate = 20cps, count = 20, steps = [handshake, teardown]
          packet = eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.2) / tcp(src = inc(1024, count = 99), dst = 80) }}
        test t {{ send f\nexpect f.outage <= 400ms }}"
    );
    for (down, verdict) in [(5..12, Pass), (13..20, Invalid)] {
        let outcome = through(&text, |frames| {
            frames.sort_by_key(|frame| frame.arrival);
            frames.retain(|frame| !down.contains(&frame.departure.index));
        });
        assert_eq!(verdicts(&outcome), [verdict]);
    }
}

#[test]
fn a_firewall_that_lets_damaged_steps_through_has_not_blocked_them() {
    let text = format!(
        "{PORTS}flow f {{ from = a, to = b, rate = 100cps, count = 20, steps = [client(size = 200B), server(size = 200B)]
          packet = eth() / ipv4() / udp(src = inc(1024, count = 99), dst = 53) }}
        test t {{ send f\nexpect f.completed == 0\nexpect f.transactions == 0\nexpect f.cps < 10cps }}"
    );
    assert_passes(&through(&text, Vec::clear));
    let damaged = through(&text, |frames| {
        frames.sort_by_key(|frame| frame.arrival);
        frames.iter_mut().for_each(|frame| frame.bytes[100] ^= 1);
    });
    assert_eq!(verdicts(&damaged), [Fail; 3]);
}

/// Runs 200 sessions that each exchange two frames a second, through a device that is down for these milliseconds.
fn sessions_through(rate: &str, criteria: &str, down: std::ops::Range<u64>, port: Option<PortId>) -> Vec<Verdict> {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    let text = format!(
        "{PORTS}flow f {{ from = a, to = b, count = 200, rate = {rate}, steps = repeat(8, [client(), server()], every = 1s)
          packet = eth() / ipv4() / udp(src = inc(1024, count = 200), dst = 80) }}
        test t {{ send f\n{expects} }}"
    );
    verdicts(&through(&text, |frames| {
        frames.sort_by_key(|frame| frame.arrival);
        let is_cut = |frame: &Frame| port.is_none_or(|port| port == frame.port);
        frames.retain(|frame| !(is_cut(frame) && down.contains(&(frame.arrival / 1_000_000))));
    }))
}

#[test]
fn the_outage_of_long_sessions_is_as_long_as_the_blackout() {
    for (down, port) in [(2050..2450, None), (2800..3200, None), (2600..3000, None), (2800..3200, Some(PortId(0)))] {
        assert_eq!(sessions_through("200cps", "f.outage ~= 400ms within 15ms", down, port), [Pass]);
    }
    assert_eq!(sessions_through("200cps", "f.outage ~= 1.5s within 20ms", 1300..2800, None), [Pass]);
    assert_eq!(sessions_through("50cps", "f.outage ~= 700ms within 40ms", 3700..4400, None), [Pass]);
    assert_eq!(sessions_through("200cps", "f.outage < 1s", 7500..9000, None), [Invalid]);
    assert_eq!(sessions_through("200cps", "f.outage < 1s", 7500..9000, Some(PortId(1))), [Invalid]);
}

#[test]
fn an_outage_may_span_the_pause_between_the_rounds_of_a_flow() {
    let criteria = "f.outage <= 500ms\nf.outage <= 3s";
    assert_eq!(sessions_through("2000cps", criteria, 2050..3050, None), [Invalid, Pass]);
    assert_eq!(sessions_through("2000cps", criteria, 2010..2060, None), [Pass, Pass]);
}

#[test]
fn a_multiple_of_nothing_is_no_baseline() {
    let text = pair("b", "s.received >= 90% * u.received\ns.rx.bps > u.rx.bps / 2\ns.received - u.received * 0.9 >= 0");
    assert_passes(&through(&text, |_| {}));
    assert_eq!(verdicts(&through(&text, drops(0..1000))), [Fail; 3]);
    // These ask that little of `u` arrives.
    assert_passes(&through(&pair("b", "u.received < 10% * s.received\ns.received > u.received"), drops(0..1000)));
    assert_passes(&through(&pair("none", "10 * u.received < s.received"), drops(0..1000)));
}

#[test]
fn a_probe_that_is_not_read_under_load_shows_no_peak() {
    let watched = |every: &str| {
        verdicts(&simulate(&format!(
            "{PORTS}dut d {{ connections = table(aging = 100ms) }}
            flow f {{ from = a, to = b, rate = 100cps, packet = eth() / ipv4() / udp(src = inc(1024, count = 200)) }}
            test t {{ send f for 1s\nwatch connections every {every}
              expect connections.max <= 5\nexpect connections.max <= 50\nexpect connections.last == 0 }}"
        )))
    };
    assert_eq!(watched("400ms"), [Fail, Pass, Pass]);
    assert_eq!(watched("2s"), [Invalid, Invalid, Pass]);
}

#[test]
fn a_second_copy_with_the_wrong_headers_does_not_pass_for_unaltered() {
    let text =
        spec("count = 10, arrives = eth() / ipv4(ttl = 63) / udp()", "s.altered == 0\ns.altered <= 10\ns.lost == 0");
    let with_copies = |routes_copies: bool| {
        move |frames: &mut Vec<Frame>| {
            let mut copies = frames.clone();
            frames.iter_mut().for_each(route);
            if routes_copies {
                copies.iter_mut().for_each(route);
            }
            frames.extend(copies);
        }
    };
    assert_passes(&through(&text, with_copies(true)));
    assert_eq!(verdicts(&through(&text, with_copies(false))), [Verdict::Invalid, Verdict::Pass, Verdict::Pass]);
}
