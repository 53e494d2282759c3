//! What a device can do to frames, and what each must count as.

use trafspec_runtime::judge::Verdict;
use trafspec_runtime::results::Reading;

use crate::support::*;

const COUNTS: &str = "s.lost + s.duplicates + s.reordered + s.misdirected + s.corrupted";

#[test]
fn the_reordering_examples_of_rfc_4737() {
    let cases: [(&[usize], _); 3] = [
        (&[1, 2, 3, 5, 6, 7, 8, 4, 9, 10], 1),
        (&[1, 2, 3, 4, 7, 5, 6, 8, 9, 10], 2),
        (&[1, 2, 3, 7, 8, 9, 10, 4, 5, 6, 11], 3),
    ];
    for (order, reordered) in cases {
        let criteria = format!("s.reordered == {reordered}\n{COUNTS} == {reordered}");
        assert_passes(&through(&spec(&format!("count = {}", order.len()), &criteria), arrive_as(order)));
    }
}

#[test]
fn latency_and_jitter_of_the_rfc_5481_delays() {
    let criteria = "s.latency.min == 10ms\ns.latency.max == 25ms\ns.latency.mean == 19ms
        s.latency.p50 ~= 20ms within 0.1%\ns.jitter.max == 10ms\ns.jitter.mean == 7.5ms";
    assert_passes(&through(&spec("count = 5, rate = 10pps", criteria), |frames| {
        for (frame, millis) in frames.iter_mut().zip([20, 10, 20, 25, 20]) {
            frame.arrival = frame.departure.start.nanos().0 + millis * 1_000_000;
        }
    }));
}

#[test]
fn a_flipped_bit_anywhere_after_the_macs_is_one_corrupted_frame() {
    for transport in ["udp(src = 7, dst = 7)", "tcp(src = 7, dst = 7)", "icmp(type = 8)"] {
        let packet = format!("packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / {transport}, size = 85B");
        let program = compile(&spec(&packet, "s.corrupted == 1 and s.received == 9 and s.lost == 1"));
        for bit in 14 * 8..81 * 8 {
            println!("{transport}: bit {bit}");
            let flip = |frames: &mut Vec<Frame>| frames[4].bytes[bit / 8] ^= 0x80 >> (bit % 8);
            assert_passes(&run_on(&program, &mut FakeDevice::new(&program, flip)));
        }
    }
}

#[test]
fn a_changed_payload_is_corrupted_even_with_its_checksum_mended() {
    assert_passes(&through(&spec("size = 128B, payload = incrementing", "s.corrupted == 1"), |frames| {
        frames[2].bytes.swap(50, 52);
    }));
}

#[test]
fn a_payload_cut_short_is_corrupted_even_with_its_lengths_mended() {
    assert_passes(&through(&spec("size = 128B", "s.corrupted == 1"), |frames| {
        let bytes = &mut frames[2].bytes;
        bytes.drain(60..62);
        (bytes[17], bytes[39], bytes[40], bytes[41]) = (bytes[17] - 2, bytes[39] - 2, 0, 0);
        mend_ipv4(bytes, 14);
    }));
}

#[test]
fn arrives_compares_the_named_fields_at_the_frames_own_index() {
    let attributes = "packet = eth() / ipv4(src = inc(198.18.0.1, count = 5), dst = 198.19.0.1) / udp(), order = shuffled
        arrives = eth() / ipv4(src = inc(198.18.0.1, count = 5), dst = 198.19.0.0/24, ttl = 63, dscp = [be, ef]) / udp()";
    assert_passes(&through(&spec(attributes, "s.altered == 2 and s.received == 10"), |frames| {
        (frames[1].bytes[15], frames[2].bytes[15]) = (46 << 2, 10 << 2);
        frames[1..].iter_mut().for_each(route);
    }));
}

#[test]
fn an_unexpected_tag_or_tunnel_is_altered() {
    assert_passes(&through(&spec("arrives = eth() / ipv4()", "s.altered == 3 and s.received == 10"), |frames| {
        frames[0].bytes.splice(12..12, [0x81, 0, 0, 5]);
        frames[3].bytes = wrap(&frames[3].bytes, 4789, &[8, 0, 0, 0, 0, 0, 1, 0]);
        frames[5].bytes = wrap(&frames[5].bytes, 9999, &[1, 2, 3]);
    }));
}

#[test]
fn an_icmp_error_that_quotes_a_dropped_frame_is_not_that_frame() {
    assert_passes(&through(&spec("to = none", "s.misdirected == 0 and s.lost == 0"), |frames| {
        for frame in frames {
            let mut bytes = wrap(&frame.bytes[14..], 0, &[]);
            (bytes[23], bytes[34], bytes[35]) = (1, 3, 13);
            frame.bytes = bytes;
        }
    }));
}

#[test]
fn frames_of_an_earlier_trial_are_foreign() {
    let text = spec("", "").replace("send s\n", "trial one { send s }\ntrial two { send s }\n");
    let text =
        text.replace("trial two { send s }", "trial two { send s }\nexpect two.s.lost == 10 and two.s.received == 0");
    let mut held = Vec::new();
    let outcome = through(&text, |frames| std::mem::swap(frames, &mut held));
    assert_passes(&outcome);
    assert_eq!(outcome.trials[1].results.foreign, 10);
}

#[test]
fn each_copy_counts_and_any_port_will_do() {
    let copies = "s.sent == 20 and s.lost == 3 and s.at(b).lost == 0 and s.at(c).lost == 3 and c.received == 7";
    assert_passes(&through(&spec("to = [b, c]", copies), |frames| {
        let to_c: Vec<_> =
            frames[3..].iter().map(|frame| Frame { port: trafspec_ir::program::PortId(2), ..frame.clone() }).collect();
        frames.extend(to_c);
    }));
    let shared = "s.lost == 0 and s.duplicates == 1 and s.at(c).received == 1\ns.reordered == 0";
    let outcome = through(&spec("to = any([b, c])", shared), |frames| {
        frames.push(Frame { port: trafspec_ir::program::PortId(2), ..frames[0].clone() });
        frames[5].port = trafspec_ir::program::PortId(2);
    });
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Invalid]);
}

#[test]
fn classes_within_one_stream_are_counted_apart() {
    let packet = "packet = eth() / ipv4(dscp = mix([ef, be], [1, 4])) / udp()";
    let criteria = "class(ef).sent == 2 and class(ef).lost == 2 and class(be).sent == 8 and class(be).lost == 0";
    assert_passes(&through(&spec(packet, criteria), |frames| frames.retain(|frame| frame.bytes[15] == 0)));
}

#[test]
fn unsigned_frames_are_counted_and_timed_through_a_router() {
    let attributes = "packet = eth() / ipv4(src = inc(198.18.0.1, count = 99)) / tcp(flags = [syn]), signature = false
        arrives = eth() / ipv4(ttl = 63) / tcp()";
    let criteria = "s.lost == 1 and s.duplicates == 1 and s.misdirected == 1 and s.altered == 0\ns.latency.max == 5us";
    assert_passes(&through(&spec(attributes, criteria), |frames| {
        frames.iter_mut().for_each(route);
        frames[2].port = trafspec_ir::program::PortId(2);
        frames.insert(6, frames[5].clone());
    }));
}

#[test]
fn identical_unsigned_frames_give_no_latency_after_a_loss() {
    let outcome =
        through(&spec("signature = false", "s.lost == 1\ns.latency.max < 1s"), |frames| drop(frames.remove(3)));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Invalid]);
}

#[test]
fn a_delay_longer_than_the_signatures_clock_is_not_mistaken_for_a_short_one() {
    let criteria = "s.latency.min == 5us\ns.latency.max ~= 68.72s within 0.1%";
    assert_passes(&through(&spec("rate = 0.05pps", criteria), |frames| frames[9].arrival += 1 << 36));
}

#[test]
fn an_arrival_beyond_the_window_invalidates_what_it_could_change() {
    let outcome = through(&spec("count = 1_050_000, rate = 50%", "s.lost == 1\ns.misdirected == 0"), |frames| {
        let first = frames.remove(0);
        frames.push(Frame { arrival: frames[frames.len() - 1].arrival, ..first });
    });
    assert_eq!(verdicts(&outcome), [Verdict::Invalid, Verdict::Pass]);
    assert!(matches!(total(&outcome, "reordered"), Reading::Unmeasured(_)));
}
