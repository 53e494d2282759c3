//! The simulated device: the default switch, and each attribute of a `dut`.

use std::sync::atomic::AtomicBool;

use trafspec_runtime::backend::{Control, Observer};
use trafspec_runtime::backends::simulator::Simulator;
use trafspec_runtime::judge::Verdict;
use trafspec_runtime::runner::run_test;

use crate::random_spec::random_spec;
use crate::support::*;

#[test]
fn a_lone_stream_at_line_rate_takes_its_wire_time_in_and_out() {
    let criteria = "s.lost == 0\ns.latency.min == 2 * wire_time(1Gbps, 64B)\ns.jitter.max == 0";
    assert_passes(&simulate(&spec("rate = 100%, count = 100k", criteria)));
}

#[test]
fn two_full_ports_into_one_share_the_loss_and_fill_the_buffer() {
    assert_passes(&simulate(&format!(
        "{PORTS}stream x {{ from = a, to = c, packet = {UDP}, size = 1000B, rate = 100%, count = 50k }}
        stream y like x {{ from = b }}
        test t {{
          send x, y
          expect all.received == 50k + floor(512KiB / 1000B)
          expect x.lost ~= y.lost within 3%
          expect all.latency.max ~= 525 * wire_time(1Gbps, 1000B) within 1%
        }}"
    )));
}

#[test]
fn frames_still_queued_after_settling_are_lost() {
    assert_passes(&simulate(&format!(
        "port a {{ speed = 1Gbps }}\nport b {{ speed = 1Mbps }}
        stream s {{ from = a, to = b, packet = {UDP}, size = 105B, rate = 100%, count = 100 }}
        test t {{ send s\n settle 10ms\n expect s.received == 10 }}"
    )));
}

#[test]
fn altered_is_refused_before_anything_is_sent() {
    let outcome = simulate(&spec("arrives = eth() / ipv4(ttl = 63) / udp()", "s.altered == 0"));
    assert_eq!((outcome.verdict(), outcome.trials.len()), (Verdict::Invalid, 0));
}

/// `x` is class `ef` and `y` is best effort; each sends 1000 bits a frame at 1Gbps to `c`, so one frame takes 1us.
pub fn contest(dut: &str, test: &str) -> String {
    format!(
        "{PORTS}dut d {{ {dut} }}
        let marked(code) = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1, dscp = code) / udp()
        stream x {{ from = a, to = c, packet = marked(ef), size = 105B, rate = 100% }}
        stream y like x {{ from = b, packet = marked(be) }}
        test t {{ {} }}",
        test.replace("; ", "\n")
    )
}

#[track_caller]
fn holds(dut: &str, test: &str) {
    assert_passes(&simulate(&contest(dut, test)));
}

#[test]
fn latency_is_added_last_and_takes_no_buffer() {
    let criteria = "expect x.lost == 0; expect x.latency.min == 5002us; expect x.jitter.max == 0";
    holds("latency = 5ms, buffer = 105B", &format!("send x for 10ms; {criteria}"));
    holds("latency = 5ms", "send x for 10ms; settle 1ms; expect x.received == 5999");
}

#[test]
fn the_fabric_writes_and_reads_each_frame() {
    holds("fabric = 8.4Gbps", "send x for 1ms; expect x.latency.max ~= 2.2us within 1ns");
    holds("fabric = 840Mbps, buffer = 1050B", "send x for 10ms; expect x.received ~= 5010 within 1");
}

#[test]
fn frames_hold_their_buffer_while_they_wait_to_be_forwarded() {
    let criteria = "expect x.received ~= 2600 within 1; expect x.latency.min == 2us";
    holds("forwarding = 250kpps, buffer = 10500B", &format!("send x for 10ms; {criteria}"));
}

#[test]
fn a_policer_passes_its_limit_and_one_millisecond_more() {
    let dut = "queues = [queue([ef], limit = 100Mbps), queue(rest)]";
    holds(dut, "send x for 10ms; expect x.received ~= 1100 within 1; expect x.latency.max == 2us");
    holds(dut, "send y for 10ms; expect y.lost == 0");
}

#[test]
fn priority_starves_the_rest_but_does_not_preempt() {
    let dut = "buffer = 1050B, queues = [queue([ef], priority = 1), queue(rest)]";
    holds(dut, "send x, y for 10ms; expect x.lost == 0; expect y.received <= 11");
    let large = "stream z like y { size = 1230B, count = 1 }; send z; send x after 10us for 1us";
    holds(dut, &format!("{large}; expect x.latency.max == 11us"));
}

#[test]
fn weights_share_bits_and_an_idle_queue_saves_no_credit() {
    let dut = "buffer = 4KiB, queues = [queue([ef], weight = 3), queue(rest)]";
    holds(dut, "stream z like y { size = 1000B }; send x, z for 50ms; expect x.rx.bps ~= 3 * z.rx.bps within 1%");
    holds(dut, "send y for 40ms; send x after 20ms for 20ms; expect x.rx.bps ~= 750Mbps within 1%");
}

#[test]
fn each_frame_joins_the_queue_of_its_own_dscp() {
    let stream = "stream z like x { packet = marked(cycle([ef, be, be, be])), order = shuffled }; send z for 20ms";
    let criteria = "expect class(be).lost == 0; expect class(ef).received ~= 2100 within 1";
    holds("queues = [queue([ef], limit = 100Mbps), queue(rest)]", &format!("{stream}; {criteria}"));
}

#[test]
fn a_backlog_lasts_into_the_next_trial_and_drains_in_a_wait() {
    let trials = |wait: &str| format!("trial p {{ send x, y for 1ms; settle 0s }}; {wait}trial q {{ send x for 1us }}");
    holds("", &format!("{}; expect q.x.latency.max ~= 1ms within 3us; expect q.x.received == 1", trials("")));
    holds("", &format!("{}; expect q.x.latency.max ~= 400us within 3us", trials("wait 600us; ")));
    holds("", &format!("{}; expect q.x.latency.max == 2us", trials(&"wait 720h; ".repeat(9))));
}

#[test]
fn a_tagged_frame_may_be_as_short_as_any_other() {
    for tags in ["vlan(id = 5)", "mpls(label = 16)"] {
        let packet = format!("packet = eth() / {tags} / ipv4() / udp()");
        assert_passes(&simulate(&spec(
            &format!("{packet}, size = 64B"),
            "s.received == 10\ns.rx.l2_bps == l2(512kbps)",
        )));
        assert_passes(&simulate(&spec(&format!("{packet}, size = imix"), "s.received == 10")));
        assert_passes(&simulate(&spec(&packet, "s.rx.l2_bps == l2(544kbps)")));
        assert!(try_compile(&spec(&format!("{packet}, size = 63B"), "")).program.is_none());
    }
    let stacked = "packet = eth() / vlan() / vlan() / ipv4() / udp(), size = 64B";
    assert!(try_compile(&spec(stacked, "")).program.is_none());
    assert_passes(&simulate(&spec(&format!("{stacked}, signature = false"), "s.received == 10")));
}

/// Asks for a capture, for which every frame is built and inspected.
struct Capturing;

impl Observer for Capturing {
    fn capture_limit(&self) -> Option<usize> {
        Some(1 << 16)
    }
}

#[test]
fn frames_that_are_not_built_are_counted_as_if_they_were() {
    for seed in 0..200 {
        let text = random_spec(seed, seed % 2 == 0).replace("port b { speed = 1Gbps }", "port b { speed = 90Mbps }");
        let program = compile(&format!("{text}\ndut small {{ buffer = 20KiB }}"));
        let stop = AtomicBool::new(false);
        let mut control = Control { stop: &stop, observer: &mut Capturing, commands: &Default::default() };
        let built = run_test(&program, &program.tests[0], &mut Simulator::new(&program.ports), &mut control);
        let unbuilt = run_on(&program, &mut Simulator::new(&program.ports));
        let [built, unbuilt] = [built, unbuilt].map(|outcome| format!("{:?}", outcome.trials[0].results));
        // The streams come first, and the maps after them are printed in no fixed order.
        assert!(built.split_once("by_traffic").unwrap().0 == unbuilt.split_once("by_traffic").unwrap().0, "{text}");
    }
}

#[test]
fn a_meter_passes_both_its_rates_and_drops_yellow_frames_first() {
    let through_meter = |speed, criteria| {
        simulate(&format!(
            "port a {{ speed = 10Mbps }}\nport b {{ speed = {speed} }}
            dut d {{ buffer = 20kB, queues = [queue(rest, cir = l2(800kbps), cbs = 2kB, eir = l2(1.6Mbps), ebs = 3kB)] }}
            stream s {{ from = a, to = b, packet = {UDP}, size = 1000B, rate = 1000pps }}
            test t {{ send s for 2s\n expect {criteria} }}"
        ))
    };
    // The buckets fill with 100 and 200 frames a second, and start with 5.
    assert_passes(&through_meter("10Mbps", "s.received ~= 605 within 2"));
    assert_passes(&through_meter("1.6Mbps", "s.latency.max ~= 12 * wire_time(1.6Mbps, 1000B) within 15%"));
}
