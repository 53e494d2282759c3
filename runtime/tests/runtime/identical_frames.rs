//! A second copy of a frame never stands in for an identical frame that was lost.

use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};

use crate::faulty_devices::run_and_verify;
use crate::support::*;

fn delay_all(frames: &mut [Frame], nanos: u64) {
    frames.iter_mut().for_each(|frame| frame.arrival += nanos);
}

#[test]
fn no_pair_of_a_loss_and_a_copy_passes() {
    let text = spec("signature = false, count = 6", "s.lost == 0\ns.duplicates == 0");
    for extra_latency in [0, 2_400_000] {
        for (lost, copied) in (0..6).flat_map(|lost| (0..6).map(move |copied| (lost, copied))) {
            let outcomes = run_and_verify(&text, |frames| {
                delay_all(frames, extra_latency);
                if lost != copied {
                    frames.push(Frame { arrival: frames[copied].arrival + 700, ..frames[copied].clone() });
                    frames.remove(lost);
                }
            });
            for outcome in outcomes {
                let passes = verdicts(&outcome).into_iter().filter(|&verdict| verdict == Pass).count();
                assert_eq!(passes, if lost == copied { 2 } else { 0 }, "{lost} lost, {copied} copied, {extra_latency}");
            }
        }
    }
}

#[test]
fn a_queue_that_stalls_is_not_taken_for_a_copy() {
    let outcomes = run_and_verify(&spec("signature = false", "s.lost == 0 and s.duplicates == 0"), |frames| {
        for (place, frame) in (0..).zip(&mut frames[3..7]) {
            frame.arrival = 6_400_000 + 700 * place;
        }
    });
    outcomes.iter().for_each(assert_passes);
}

fn acknowledgements(steps: &str, criteria: &str) -> String {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    format!(
        "{PORTS}flow f {{ from = a, to = b, rate = 2cps, count = 3, steps = {steps}
            packet = eth() / ipv4() / tcp(src = inc(1024, count = 50)) }}
        test t {{ send f\n{expects} }}"
    )
}

#[test]
fn a_repeated_acknowledgement_does_not_complete_a_conversation() {
    let text = acknowledgements("[client(syn), client(), wait(50ms), client()]", "f.lost == 0\nf.completed == 3");
    for (lost, copied) in [(1, 2), (2, 1)] {
        let outcomes = run_and_verify(&text, |frames| {
            frames.push(Frame { arrival: frames[copied].arrival + 700, ..frames[copied].clone() });
            frames.remove(lost);
        });
        assert!(outcomes.iter().all(|outcome| !verdicts(outcome).contains(&Pass)), "{lost} lost");
    }
}

#[test]
fn a_fault_among_identical_steps_is_the_flows_and_no_one_steps() {
    let criteria = "f.misdirected == 0\nf.step(2).lost == 0\nf.step(1).lost == 0";
    for outcome in run_and_verify(&acknowledgements("[client(syn), client(), client()]", criteria), |frames| {
        frames[1].port = PortId(2)
    }) {
        assert_eq!(verdicts(&outcome), [Fail, Invalid, Pass]);
    }
}

#[test]
fn a_thousand_identical_steps_are_each_counted_and_timed() {
    let text =
        acknowledgements("[handshake, repeat(500, [client(), server()])]", "f.completed == 3\nf.latency.max == 5us");
    run_and_verify(&text, |_| {}).iter().for_each(assert_passes);
}

#[test]
fn an_empty_segment_is_timed_from_when_it_left_and_not_from_when_it_was_due() {
    let text = format!(
        "port a {{ speed = 10Mbps }}\nport b {{ speed = 10Mbps }}
        stream first {{ from = a, to = none, packet = {UDP}, size = 1500B, rate = 50pps, count = 4 }}
        flow f {{ from = a, to = b, rate = 50cps, count = 4, steps = client(syn)
            packet = eth() / ipv4() / tcp(src = inc(1024, count = 50)) }}
        test t {{ send first, f\nexpect f.latency.min == 5us and f.latency.max == 5us }}"
    );
    run_and_verify(&text, |frames| frames.retain(|frame| frame.bytes.len() == 60)).iter().for_each(assert_passes);
}

fn twins(first: &str, second: &str) -> String {
    format!(
        "{PORTS}stream s {{ from = a, to = b, packet = eth() / {first} / udp(), size = 128B, rate = 1kpps, count = 8, signature = false }}
        stream u like s {{ to = c, packet = eth() / {second} / udp() }}
        test t {{ send s, u\nexpect all.lost == 0\nexpect all.misdirected == 0 }}"
    )
}

#[test]
fn unsigned_twins_do_not_pass_on_each_others_ports() {
    let ip = |dscp| format!("ipv4(src = 198.18.0.1, dst = 198.19.0.1, dscp = {dscp})");
    let tagged = |id| format!("vlan(id = {id}) / {}", ip("be"));
    for text in [twins(&ip("ef"), &ip("be")), twins(&tagged(5), &tagged(6))] {
        for (is_swapped, expected) in [(false, Pass), (true, Invalid)] {
            let outcomes = run_and_verify(&text, |frames| {
                for frame in frames {
                    frame.bytes[6..12].fill(2);
                    if is_swapped {
                        frame.port = PortId(3 - frame.port.0);
                    }
                }
            });
            outcomes.iter().for_each(|outcome| assert_eq!(verdicts(outcome), [expected; 2], "{text}"));
        }
    }
    // Without their tags, nothing shows which frames went where.
    let untag = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|frame| drop(frame.bytes.drain(12..16)));
    for outcome in run_and_verify(&twins(&tagged(5), &tagged(6)), untag) {
        assert_eq!(verdicts(&outcome), [Invalid; 2]);
    }
}

#[test]
fn a_copy_is_not_hidden_among_more_losses() {
    let outcomes = run_and_verify(&spec("signature = false, count = 8", "s.duplicates == 0"), |frames| {
        frames.push(Frame { arrival: frames[4].arrival + 700, ..frames[4].clone() });
        frames.drain(..4);
        frames[0].arrival += 300;
    });
    for outcome in outcomes {
        assert_ne!(verdicts(&outcome), [Pass]);
    }
}

#[test]
fn a_frame_that_its_twin_overtook_is_not_called_lost() {
    let packet = "packet = eth() / ipv4(id = inc(0, count = 4)) / udp()";
    let text = spec(&format!("signature = false, count = 8, {packet}"), "s.lost == 0");
    for outcome in run_and_verify(&text, |frames| frames[2].arrival += 6_500_000) {
        assert_ne!(verdicts(&outcome), [Fail]);
    }
}
