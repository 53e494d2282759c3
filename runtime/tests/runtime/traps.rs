//! Faults that other traffic generators have had.

use trafspec_ir::frames::{FrameBuilder, Offered};
use trafspec_ir::program::{Metric, PortId, Subject};
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::{Nanos, Quantity};
use trafspec_runtime::analyser::{Analyser, Arrival};
use trafspec_runtime::judge::Verdict;
use trafspec_runtime::results::TesterReport;
use trafspec_wire::coverage::{Coverage, State};
use trafspec_wire::dissect;
use trafspec_wire::signature::{Signature, Stamp, TrialTag};

use crate::support::*;

fn sent(attributes: &str) -> Vec<Frame> {
    frames(&first_trial(&compile(&spec(attributes, ""))))
}

#[test]
fn checksums_hold_with_the_signature_in_place() {
    let frames = sent("size = 128B, count = 100");
    assert_eq!(frames.len(), 100);
    for frame in frames {
        let found: Vec<_> = dissect::headers(&frame.bytes).collect();
        assert_eq!(Coverage::among(&frame.bytes, &found, 2).unwrap().state(&frame.bytes), State::Right);
        assert_eq!(Signature::at_end(&frame.bytes).unwrap().departure, frame.departure.start.nanos().0);
    }
}

#[test]
fn an_address_pool_is_used_evenly_and_never_left() {
    let mut uses = [0; 256];
    for frame in sent("packet = eth() / ipv4(src = inc(16.0.0.1, count = 255)) / udp(), count = 2550") {
        assert_eq!(frame.bytes[26..29], [16, 0, 0]);
        uses[usize::from(frame.bytes[29])] += 1;
    }
    assert_eq!((uses[0], &uses[1..]), (0, &[10; 255][..]));
}

#[test]
fn padding_does_not_hide_the_signature() {
    let attributes = "packet = eth() / ipv4() / ipv4() / udp(), count = 1000";
    assert_passes(&through(&spec(attributes, "s.received == 1000 and s.lost == 0"), |frames| {
        for frame in frames {
            frame.bytes.drain(14..34);
            assert!(frame.bytes.len() < 60);
            frame.bytes.resize(60, 0);
        }
    }));
}

#[test]
fn a_size_is_never_silently_enlarged() {
    assert_eq!(sent("packet = eth() / pfc(quanta = [0, 0, 0, 9, 0, 0, 0, 0]), size = 64B")[0].bytes.len(), 60);
    let refused = try_compile(&spec("packet = eth() / ipv6() / tcp(), size = 64B", ""));
    assert!(refused.program.is_none());
    assert!(refused.diagnostics.iter().any(|error| error.to_string().contains("at least 92B")));
}

#[test]
fn both_ends_count_the_fcs() {
    let criteria = "s.tx.l2_bps * 1s == 64_000B\ns.rx.l2_bps * 1s == 64_000B";
    assert_passes(&through(&spec("count = 1000", criteria), |frames| assert_eq!(frames[0].bytes.len(), 60)));
}

#[test]
fn vxlan_carries_no_inner_fcs() {
    let frame = &sent("packet = eth() / ipv4() / udp() / vxlan() / eth() / ipv6() / tcp(), size = 256B")[0];
    assert_eq!(frame.bytes[68..70], [0, 148]);
}

#[test]
fn tagged_frames_are_counted_with_and_without_their_tag() {
    let attributes = "packet = eth() / vlan(id = 100) / ipv4() / udp(), count = 1000
        arrives = eth() / vlan(id = 100) / ipv4() / udp()";
    assert_passes(&through(&spec(attributes, "s.received == 1000 and s.altered == 0"), |_| {}));
    assert_passes(&through(&spec(attributes, "s.received == 1000 and s.altered == 1000"), |frames| {
        frames.iter_mut().for_each(|frame| drop(frame.bytes.drain(12..16)));
    }));
}

#[test]
fn a_frame_keeps_its_identity_when_the_tunnel_is_replaced() {
    let attributes = format!("packet = eth() / ipv6() / gre(key = 5) / {UDP}, count = 1000");
    assert_passes(&through(&spec(&attributes, "s.received == 1000 and s.latency.max == 5us"), |frames| {
        frames.iter_mut().for_each(|frame| frame.bytes = wrap(&frame.bytes[62..], 4789, &[8, 0, 0, 0, 0, 0, 9, 0]));
    }));
}

#[test]
fn frames_over_2048_bytes_are_counted() {
    for size in [2048, 2100, 9000] {
        let criteria = format!("s.received == 100 and s.rx.l2_bps * 100ms == 100 * {size}B");
        assert_passes(&through(&spec(&format!("size = {size}B, count = 100"), &criteria), |_| {}));
    }
}

#[test]
fn a_duplicate_does_not_cancel_a_loss() {
    let criteria = "s.lost == 1 and s.duplicates == 1 and s.reordered == 0\ns.lost == 0";
    let outcome = through(&spec("", criteria), arrive_as(&[1, 2, 3, 5, 6, 2, 7, 8, 9, 10]));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Fail]);
}

#[test]
fn a_rate_that_was_never_offered_does_not_pass() {
    // A second's frames at 10kpps, of which the tester manages 5,882 in that second.
    let program = compile(&spec("rate = 10kpps, count = 10k", "s.lost == 0"));
    let mut bench = FakeDevice::new(&program, |_: &mut Vec<Frame>| {});
    (bench.limit, bench.lateness) = (5882, Nanos(411_800_000));
    let outcome = run_on(&program, &mut bench);
    assert_eq!(outcome.verdict(), Verdict::Invalid);
    assert!(outcome.checks[0].reason.as_ref().unwrap().contains("the tester did not offer"));
    assert_eq!(total(&outcome, "tx.pps").value().unwrap().to_string(), "5,882pps");
}

#[test]
fn frames_in_flight_at_the_end_are_not_lost() {
    assert_passes(&through(&spec("rate = 1Mpps, count = 20k", "s.lost == 0"), |frames| {
        frames.iter_mut().for_each(|frame| frame.arrival += 5_000_000);
    }));
}

#[test]
fn the_requested_rate_is_the_scheduled_rate() {
    let trial = first_trial(&compile(&spec("rate = 150kpps, count = 791_615", "")));
    let last = trafspec_ir::frames::Schedule::new(&trial, PortId(0)).last().unwrap();
    assert_eq!((last.index, last.start.nanos()), (791_614, Nanos(5_277_426_666)));
}

#[test]
fn pacing_and_tracking_survive_billions_of_frames() {
    let trial = first_trial(&compile(&spec("rate = 185kpps, count = 7G", "")));
    let stream = &trial.streams[0];
    assert_eq!(stream.due(6_000_000_000).nanos(), Nanos(32_432_432_432_432));

    let (builder, mut analyser) = (FrameBuilder::new(StreamId(0), stream), Analyser::new(&trial, TrialTag::default()));
    for index in [0, (1 << 32) - 1, 1 << 32, (1 << 32) + 1, 6_000_000_000] {
        let left = stream.due(index).nanos().0;
        let bytes = &builder.frame(index, Stamp::new(TrialTag::default(), left));
        assert!(analyser.frame(Arrival { port: PortId(1), bytes, time: Nanos(left + 700), checksum_pending: false }));
    }
    let offered = trafspec_ir::frames::Offered { stream: StreamId(0), frames: stream.count, lateness: Nanos(0) };
    let summary = analyser.finish([offered], Default::default()).summary(&trafspec_ir::program::Subject::All, None);
    let shown = |name| summary.get(trafspec_ir::program::Metric::from_name(name).unwrap()).value().unwrap().to_string();
    assert_eq!(["received", "duplicates", "reordered", "latency.max"].map(shown), ["5", "0", "0", "700ns"]);
}

#[test]
fn a_pending_checksum_must_hold_the_sum_of_the_pseudo_header() {
    let trial = first_trial(&compile(&spec("count = 1", "")));
    let sent = frames(&trial).remove(0);
    let sum_of = |bytes: &[u8]| trafspec_wire::checksum::sum(bytes);
    let pseudo_header = sum_of(&[&sent.bytes[26..34], &[0, 17], &sent.bytes[38..40]].concat());
    for (field, corrupted) in [(pseudo_header, 0), (pseudo_header ^ 1, 1)] {
        let mut bytes = sent.bytes.clone();
        bytes[40..42].copy_from_slice(&field.to_be_bytes());
        let mut analyser = Analyser::new(&trial, TrialTag::default());
        analyser.frame(Arrival { port: sent.port, bytes: &bytes, time: Nanos(sent.arrival), checksum_pending: true });
        let offered = Offered { stream: sent.departure.stream, frames: 1, lateness: Nanos(0) };
        let summary = analyser.finish([offered], TesterReport::default()).summary(&Subject::All, None);
        assert_eq!(summary.get(Metric::Corrupted).value(), Some(Quantity::number(corrupted)));
    }
}

#[test]
fn a_udp_checksum_of_zero_does_not_stand_for_all_ones_over_ipv6() {
    let packet = "packet = eth() / ipv6() / udp(src = inc(0, count = 65535)), rate = 1Mpps, count = 65535";
    let text = spec(packet, "s.corrupted == 1\ns.lost == 1");
    for comes_first in [false, true] {
        assert_passes(&through(&text, |frames| {
            let at = frames.iter().position(|frame| frame.bytes[60..62] == [0xff; 2]).unwrap();
            let mut frame = frames.remove(at);
            frame.bytes[60..62].fill(0);
            frames.insert(if comes_first { 0 } else { frames.len() }, frame);
        }));
    }
}
