//! What a search may conclude at its ceiling, at its floor, and from trials that are not clean.

use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};
use trafspec_runtime::procedures::TrialEnd;

use crate::support::*;

/// Stream `s` fills a 10Mbps port with 10kpps. Each criterion is given with the verdict that it should get.
pub fn text(declarations: &str, measures: &str, criteria: &[(&str, Verdict)]) -> String {
    let expects: String = criteria.iter().map(|(criterion, _)| format!("expect {criterion}\n")).collect();
    format!(
        "port a {{ speed = 10Mbps }}\nport b {{ speed = 10Mbps }}\nport c {{ speed = 10Mbps }}
        stream s {{ from = a, to = b, packet = {UDP}, size = 105B, rate = 100% }}
        {declarations}
        test t {{ {measures}\n{expects} }}"
    )
}

#[track_caller]
pub fn assert_verdicts(outcome: &trafspec_runtime::judge::TestOutcome, criteria: &[(&str, Verdict)]) {
    assert_eq!(outcome.checks.len(), criteria.len());
    for (check, (_, expected)) in outcome.checks.iter().zip(criteria) {
        assert_eq!(check.verdict, *expected, "{check:#?}");
        assert!(check.verdict != Invalid || check.reason.is_some());
    }
}

#[track_caller]
pub fn assert_simulated(declarations: &str, measures: &str, criteria: &[(&str, Verdict)]) {
    assert_verdicts(&simulate(&text(declarations, measures, criteria)), criteria);
}

pub const QUICK: &str = "duration = 100ms, rest = 0s";

#[test]
fn a_device_that_keeps_up_with_the_port_has_only_a_lower_bound() {
    let criteria = [
        ("m.bps >= 10Mbps", Pass),
        ("m.pps == line_rate(10Mbps, 105B) and m.load == 100% and m.bps ~= 10Mbps within 1%", Pass),
        ("m.pps >= 95% * other.pps", Pass),
        ("m.bps < 10Mbps", Fail),
        ("m.bps ~= 5Mbps within 10%", Fail),
        ("m.bps <= 20Mbps", Invalid),
        ("m.s.bps >= 20Mbps", Invalid),
        ("not m.bps > 20Mbps", Invalid),
        ("m.bps == 20Mbps", Invalid),
        ("m.bps + other.bps <= 30Mbps", Invalid),
        ("abs(m.bps - 20Mbps) > 1Mbps", Invalid),
        ("m.bps <= 20Mbps or m.load == 100%", Pass),
    ];
    let measures = format!("measure m = throughput(s, {QUICK})\nmeasure other = class_throughput(s, {QUICK})");
    assert_simulated("", &measures, &criteria);
}

#[test]
fn background_traffic_lowers_the_ceiling_of_the_load() {
    let measure = format!("measure m = throughput(s, background = other, {QUICK})");
    let criteria = [("m.load >= 40%", Pass), ("m.load <= 50%", Invalid), ("m.load >= 50%", Invalid)];
    assert_simulated("stream other like s { to = c, rate = 60% }", &measure, &criteria);
}

#[test]
fn a_burst_that_lost_nothing_measures_no_buffer() {
    let measures = format!("measure m = throughput(s, {QUICK})\nmeasure burst = back_to_back(at = m, {QUICK})");
    let criteria = [
        ("burst.frames >= 1000", Pass),
        ("burst.frames < 1000", Fail),
        ("burst.frames == 1000", Invalid),
        ("burst.s.frames > 1000", Invalid),
        ("burst.buffer_frames <= 100", Invalid),
        ("burst.buffer_time < 1ms", Invalid),
    ];
    assert_simulated("", &measures, &criteria);
}

fn firewall(table: &str, transport: &str) -> String {
    format!(
        "dut d {{ connections = table({table}, aging = 30s) }}
        flow f {{ from = a, to = b, packet = eth() / ipv4() / {transport}, rate = 1kcps }}"
    )
}

#[test]
fn a_search_that_runs_out_of_tuples_has_only_a_lower_bound() {
    let declarations = firewall("size = 1M", "udp(src = inc(1024, count = 1000), dst = 80)");
    let criteria = [
        ("k.connections >= 1000", Pass),
        ("k.connections < 500", Fail),
        ("k.connections >= 100k", Invalid),
        ("k.connections <= 5000", Invalid),
        ("k.f.connections ~= 1000 within 1%", Invalid),
        ("r.cps >= 900cps", Pass),
        ("r.cps < 500cps", Fail),
        ("r.cps >= 2kcps", Invalid),
        ("r.cps <= 2kcps", Invalid),
    ];
    let measures = "measure k = connection_capacity(f)\nmeasure r = connection_rate(f, duration = 1s)";
    assert_simulated(&declarations, measures, &criteria);
}

#[test]
fn repeated_tuples_are_not_new_connections() {
    let capacity = "measure k = connection_capacity(f, duration = 10s)";
    let drawn = "udp(src = random(1, 3000), dst = 80)";
    // 3,000 draws among 3,000 ports give about 1,900 different ones.
    let criteria = [("k.connections >= 3000", Invalid), ("k.connections >= 1800", Pass)];
    assert_simulated(&firewall("size = 2000", drawn), capacity, &criteria);
    let criteria = [("k.connections ~= 1000 within 1%", Pass), ("k.connections > 1000", Fail)];
    assert_simulated(&firewall("size = 1000", drawn), capacity, &criteria);
    let listed = "udp(src = cycle([1, 1, 1, 2, 3]), dst = 80)";
    assert_simulated(&firewall("size = 1", listed), capacity, &[("k.connections >= 3", Invalid)]);

    // Two TCP conversations on one tuple spoil each other, which is no fault of the table.
    let criteria = [("k.connections >= 2500", Invalid)];
    assert_simulated(&firewall("size = 1M", &drawn.replace("udp", "tcp")), capacity, &criteria);
}

#[test]
fn flows_that_share_their_tuples_open_each_connection_once() {
    let same_tuples =
        firewall("size = 1M, rate = 500cps", "udp(src = inc(1, count = 60000), dst = 80)") + "\nflow g like f { }";
    let criteria = [("r.cps >= 900cps", Fail), ("r.cps ~= 500cps within 5%", Pass)];
    assert_simulated(&same_tuples, "measure r = connection_rate([f, g], duration = 1s, resolution = 1%)", &criteria);
    let criteria = [("all.cps >= 400cps", Invalid), ("all.cps >= 200cps", Pass)];
    assert_simulated(&same_tuples.replace("1kcps", "200cps"), "send f, g for 1s", &criteria);
}

#[test]
fn a_slow_device_on_a_fast_port_is_measured_to_a_share_of_its_own_rate() {
    let criteria = [("m.pps ~= 1kpps within 2%", Pass), ("m.pps > 1100pps", Fail)];
    let text =
        text("dut d { forwarding = 1kpps, buffer = 210B }", "measure m = throughput(s, duration = 200ms)", &criteria);
    assert_verdicts(&simulate(&text.replace("10Mbps", "2Gbps")), &criteria);

    let small_table = firewall("size = 7", "udp(src = inc(1, count = 10000), dst = 80)");
    let measure = "measure k = connection_capacity(f, duration = 10s, resolution = 1%)";
    assert_simulated(&small_table, measure, &[("k.connections == 7", Pass)]);
}

#[test]
fn a_search_in_which_nothing_passed_shows_only_that_the_device_is_slower() {
    let criteria = [
        ("m.pps >= 1kpps", Fail),
        ("m.pps < 1kpps", Pass),
        ("m.pps >= 1pps", Invalid),
        ("m.pps == 0", Invalid),
        ("m.share <= 100%", Fail),
        ("l.lost == 0", Fail),
        ("l.s.misdirected == 0", Fail),
        ("l.tagged_latency < 1s", Fail),
    ];
    let measures =
        "measure m = throughput(s, duration = 1s, resolution = 1%)\nmeasure l = latency(at = m, duration = 1s)";
    assert_simulated("dut d { forwarding = 2pps, buffer = 105B }", measures, &criteria);
}

#[test]
fn a_black_hole_has_a_throughput_of_exactly_nothing() {
    let criteria = [("m.pps > 0", Fail), ("l.altered + l.reordered == 0", Fail), ("f[100%].corrupted == 0", Fail)];
    let measures = format!(
        "measure m = throughput(x, {QUICK})\nmeasure l = latency(x, trials = 1, {QUICK})
        measure f = frame_loss(x, step = 100%, {QUICK})"
    );
    let declarations = "stream x like s { arrives = eth() / ipv4() }";
    assert_verdicts(&through(&text(declarations, &measures, &criteria), Vec::clear), &criteria);
}

#[test]
fn a_trial_with_stray_or_changed_frames_is_not_clean() {
    let measures = format!(
        "measure m = throughput(x, loss = 50%, resolution = 10%, {QUICK})
        measure each = class_throughput(x, resolution = 10%, {QUICK})
        measure burst = back_to_back(x, trials = 1, duration = 2ms, rest = 0s)"
    );
    let criteria = [("m.pps > 0", Fail), ("each.pps > 0", Fail), ("burst.frames > 0", Fail)];
    let text = text("stream x like s { arrives = eth() / ipv4(ttl = 64) }", &measures, &criteria);
    assert_passes(&through(&text, |_| {}));
    let faults: [fn(&mut Vec<Frame>); 4] = [
        |frames| frames.push(Frame { port: PortId(2), ..frames[0].clone() }),
        |frames| frames.push(frames[0].clone()),
        |frames| frames[0].bytes[43] ^= 1,
        |frames| route(&mut frames[0]),
    ];
    for fault in faults {
        let outcome = through(&text, fault);
        assert_verdicts(&outcome, &criteria);
        assert!(matches!(outcome.measures[0].log[0].end, TrialEnd::Unclean(_)));
    }
}

#[test]
fn a_member_too_slow_to_send_a_frame_has_no_results() {
    let declarations = "stream rare like s { rate = 10pps, packet = eth() / ipv4() / udp(src = 9) }
        stream common like s { rate = 9990pps }";
    let measures = format!(
        "measure m = throughput([common, rare], {QUICK})\nmeasure l = latency(at = m, trials = 1, {QUICK})
        measure f = frame_loss([common, rare], {QUICK})"
    );
    let criteria = [
        ("m.pps >= 4kpps and l.common.lost == 0", Pass),
        ("m.rare.pps > 0", Invalid),
        ("l.rare.lost == 0", Invalid),
        ("l.lost == 0", Invalid),
        ("f[50%].rare.lost == 0", Invalid),
    ];
    let only_common = |frames: &mut Vec<Frame>| frames.retain(|frame| frame.departure.stream.0 == 0);
    // The device is slow, but delivered `rare` in the first trial.
    let slow = |frames: &mut Vec<Frame>| {
        if frames.len() > 500 {
            frames.remove(100);
        }
    };
    assert_verdicts(&through(&text(declarations, &measures, &criteria), slow), &criteria);
    // This one never delivers `rare`, and passes only the trials that leave it out.
    let criteria = [("m.pps >= 4kpps", Invalid)];
    assert_verdicts(&through(&text(declarations, &measures, &criteria), only_common), &criteria);
}

#[test]
fn a_leak_of_denied_background_is_not_clean() {
    let measure = format!("measure m = throughput(s, background = denied, resolution = 10%, {QUICK})");
    let criteria = [("m.load >= 50%", Fail)];
    let text = text("stream denied like s { from = c, to = none, rate = 1% }", &measure, &criteria);
    assert_verdicts(&through(&text, |_| {}), &criteria);
    assert_passes(&through(&text, |frames| frames.retain(|frame| frame.departure.stream.0 == 0)));

    // This filter fails open only in the first trial, at line rate.
    let mut trials = 0;
    let fails_open = |frames: &mut Vec<Frame>| {
        trials += 1;
        frames.retain(|frame| frame.departure.stream.0 == 0 || trials == 1);
    };
    assert_verdicts(&through(&text, fails_open), &criteria);
}

#[test]
fn an_allowed_loss_does_not_excuse_a_member_that_never_arrives() {
    let measure = format!("measure m = throughput([s, small], loss = 5%, {QUICK})");
    let criteria = [("m.small.pps > 0", Fail), ("m.load == 100%", Fail), ("m.s.load >= 90%", Pass)];
    let text = text("stream small like s { rate = 2% }", &measure, &criteria);
    assert_passes(&through(&text, |_| {}));
    assert_verdicts(&through(&text, |frames| frames.retain(|frame| frame.departure.stream.0 == 0)), &criteria);
}

#[test]
fn a_search_in_which_no_trial_passed_meets_no_limit_and_no_comparison() {
    let measures = format!(
        "measure m = throughput(s, resolution = 10%, {QUICK})
        measure each = class_throughput(s, resolution = 10%, {QUICK})
        measure burst = back_to_back(s, trials = 1, duration = 2ms, rest = 0s)"
    );
    let criteria = [
        ("m.pps >= 85% * each.pps", Fail),
        ("m.s.load <= 60%", Fail),
        ("each.load <= 60%", Fail),
        ("burst.frames <= 100", Fail),
    ];
    let text = text("", &measures, &criteria);
    assert_verdicts(&through(&text, Vec::clear), &criteria);
    assert_verdicts(&through(&text, flood), &criteria);
    assert_passes(&through(&text, |frames| frames.truncate(if frames.len() > 20 { 500 } else { 10 })));
}

fn flood(frames: &mut Vec<Frame>) {
    frames.push(Frame { port: PortId(2), ..frames[0].clone() });
}

#[test]
fn a_search_that_ends_at_an_unclean_trial_meets_no_upper_limit() {
    let measure = format!("measure m = throughput(s, resolution = 10%, {QUICK})");
    let criteria = [("m.load <= 60%", Invalid), ("m.load >= 40%", Pass), ("m.load < 40%", Fail)];
    let floods_under_load = |frames: &mut Vec<Frame>| {
        if frames.len() > 500 {
            flood(frames);
        }
    };
    assert_verdicts(&through(&text("", &measure, &criteria), floods_under_load), &criteria);
}

#[test]
fn a_trial_does_not_pass_while_unknown_frames_may_be_a_leak() {
    let denied = "stream denied like s { to = none, rate = 1%, signature = false,
        packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / udp(src = 4000, dst = 23) }";
    let measure = format!("measure m = throughput(s, background = denied, resolution = 25%, {QUICK})");
    let criteria = [("m.load >= 50%", Invalid)];
    let text = text(denied, &measure, &criteria);
    let is_denied = |frame: &Frame| frame.bytes[37] == 23;
    let masquerade = |frames: &mut Vec<Frame>| {
        for frame in frames.iter_mut().filter(|frame| is_denied(frame)) {
            frame.bytes[29] = 99;
            frame.bytes[40..42].fill(0);
            mend_ipv4(&mut frame.bytes, 14);
        }
    };
    assert_verdicts(&through(&text, masquerade), &criteria);
    assert_passes(&through(&text, |frames| frames.retain(|frame| !is_denied(frame))));
}

#[test]
fn the_ecmp_spec_fails_a_router_that_floods_a_flow_to_both_paths() {
    let spec = include_str!("../../../specs/ecmp.traf").replace("= 10s", "= 100ms");
    let mut program = compile(&spec);
    program.tests.remove(0);
    let hashes = |frames: &mut Vec<Frame>| {
        for frame in frames {
            let path = frame.bytes[35] % 2;
            frame.port = PortId(1 + usize::from(path));
            // This is the last byte of that port's MAC.
            frame.bytes[5] = 2 + path;
        }
    };
    assert_passes(&run_on(&program, &mut FakeDevice::new(&program, hashes)));
    let floods = |frames: &mut Vec<Frame>| {
        let copies: Vec<Frame> = frames.iter().map(|frame| Frame { port: PortId(2), ..frame.clone() }).collect();
        frames.extend(copies);
    };
    assert_eq!(run_on(&program, &mut FakeDevice::new(&program, floods)).verdict(), Fail);
}

#[test]
fn a_buffer_is_not_worked_out_from_the_throughput_of_other_frames() {
    let device = "dut d { forwarding = 2kpps, buffer = 8KiB }";
    let measures = |size: &str| {
        format!(
            "measure t = throughput(s, size = {size}, duration = 2s, rest = 0s)
            measure m = back_to_back(at = t, size = 64B, {QUICK})"
        )
    };
    assert_simulated(device, &measures("1518B"), &[("m.buffer_time < 1ms", Invalid), ("m.frames > 100", Pass)]);
    assert_simulated(device, &measures("64B"), &[("m.buffer_time < 1ms", Fail)]);
}

#[test]
fn a_flow_of_which_no_conversation_completed_has_no_rate() {
    let flows = "flow f { from = a, to = b, rate = 1kcps
          packet = eth() / ipv4() / tcp(src = inc(1024, count = 60000)) }
        flow g like f { rate = 10cps, packet = eth() / ipv4(src = 1.1.1.3) / tcp(src = inc(1024, count = 60000))
          steps = [client(syn), server(rst), client(size = 100B)] }
        dut d { connections = table() }";
    let measure = "measure m = connection_rate([f, g], loss = 2%, duration = 1s, rest = 0s)";
    assert_simulated(flows, measure, &[("m.g.cps > 10cps", Fail), ("m.f.cps > 10cps", Pass)]);
}

#[test]
fn a_stream_is_not_credited_with_a_rate_at_which_it_took_all_the_loss() {
    let criteria = [("m.small.pps >= 100pps", Invalid), ("m.small.pps >= 10pps", Pass), ("m.pps >= 9kpps", Pass)];
    let measure = format!("measure m = throughput([s, small], loss = 3%, {QUICK})");
    let text = text("stream small like s { rate = 2% }", &measure, &criteria);
    let outcome = through(&text, |frames| {
        frames.retain(|frame| frame.departure.stream.0 == 0 || frame.departure.index % 10 == 0);
    });
    assert_verdicts(&outcome, &criteria);
    assert_passes(&through(&text, |_| {}));
}

#[test]
fn the_line_rate_of_a_port_that_several_send_to_is_tried() {
    let senders = "port d { speed = 10Mbps }\nstream x like s { from = c }\nstream y like s { from = d }";
    let measure = "measure m = throughput([s, x, y], duration = 300ms, resolution = 1%)";
    let device = |more: &str| format!("{senders}\ndut switch {{ buffer = 315B, {more} }}");
    assert_simulated(&device(""), measure, &[("m.bps == 10Mbps", Pass)]);
    assert_simulated(&device("forwarding = 9950pps"), &measure.replace("1%", "0.1%"), &[("m.bps >= 10Mbps", Fail)]);
}

#[test]
fn a_later_class_with_a_dead_host_is_not_taken_for_a_starved_one() {
    let guest =
        "stream guest like s { from = c, to = a, packet = eth() / ipv4(src = inc(2.2.2.1, count = 50)) / udp() }";
    let measure = format!("measure m = class_throughput([s, guest], resolution = 25%, {QUICK})");
    let criteria = [("m.guest.bps <= 1Mbps", Fail)];
    let text = text(guest, &measure, &criteria);
    assert_verdicts(&through(&text, |frames| frames.retain(|frame| frame.bytes[26..30] != [2, 2, 2, 7])), &criteria);
    let starves = |frames: &mut Vec<Frame>| {
        if frames.iter().any(|frame| frame.bytes[26] != 2) {
            frames.retain(|frame| frame.bytes[26..30] != [2, 2, 2, 7]);
        }
    };
    assert_passes(&through(&text, starves));
}

#[test]
fn the_load_of_all_classes_is_no_surer_than_their_rates() {
    let declarations = "dut d { buffer = 4KiB, queues = [queue(af11, limit = 2Mbps), queue(rest)] }
        stream mixed like s { packet = eth() / ipv4(dscp = cycle([be, af11], every = 2000)) / udp(), size = 64B }";
    let criteria = [("m.load >= 60%", Invalid), ("m.load >= 10%", Pass)];
    assert_simulated(declarations, "measure m = class_throughput(mixed, duration = 200ms)", &criteria);
}

#[test]
fn the_bursts_of_a_family_are_not_added_up() {
    let declarations = "port slow { speed = 5Mbps }
        dut d { buffer = 2KiB, queues = [queue(ef, priority = 1), queue(rest)] }
        stream f for i in 1..2 like s { to = slow, packet = eth() / ipv4(dscp = if i == 1 then ef else be) / udp()
          rate = 40% * i }";
    let criteria = [("m.f[1].frames >= 200", Pass), ("m.f.frames >= 200", Fail), ("m.f.frames == m.frames", Pass)];
    assert_simulated(declarations, "measure m = back_to_back(f, duration = 200ms)", &criteria);
}
