//! The default store-and-forward switch.

use trafspec_runtime::Verdict;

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
