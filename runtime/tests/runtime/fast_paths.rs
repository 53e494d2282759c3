//! The analyser's short cuts must give what its full inspection gives.

use proptest::prelude::*;
use trafspec_ir::frames::Offered;
use trafspec_ir::program::{PortId, scramble};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_runtime::analyser::{Analyser, Arrival};
use trafspec_runtime::results::TesterReport;
use trafspec_wire::signature::TrialTag;

use crate::support::*;

const STACKS: [&str; 7] = [
    "ipv4() / tcp(src = inc(1, count = 9)), size = 73B",
    "ipv4() / udp(src = inc(1, count = 9), dst = 7), size = 93B, payload = incrementing",
    "ipv4(src = inc(10.0.0.1, count = 7)) / udp(src = 7, dst = 7), size = 64B",
    "vlan(id = 3) / ipv6() / tcp(src = inc(1, count = 9)), size = 151B, payload = incrementing",
    "ipv4() / udp() / vxlan() / eth() / ipv4(id = inc(1, count = 5)) / udp(src = 7, dst = 7), size = 121B",
    "ipv4() / udp(checksum = 0) / vxlan() / eth() / ipv6() / icmpv6(type = 128) / raw(\"aa bb cc\")",
    "ipv4(ttl = 9) / udp(src = 7, dst = 7), arrives = eth() / ipv4(ttl = 9) / udp()",
];

fn trial(stack: &str, count: usize) -> Trial {
    first_trial(&compile(&spec(&format!("packet = eth() / {stack}, count = {count}"), "")))
}

fn arrival(frame: &Frame) -> Arrival<'_> {
    Arrival { port: frame.port, bytes: &frame.bytes, time: Nanos(frame.arrival), checksum_pending: false }
}

#[test]
fn a_flipped_bit_is_judged_alike_in_the_first_frame_and_after_many() {
    for stack in STACKS {
        let trial = trial(stack, 9);
        let sent = frames(&trial);
        for bit in 0..sent[8].bytes.len() * 8 {
            let mut damaged = sent.clone();
            damaged[8].bytes[bit / 8] ^= 0x80 >> (bit % 8);
            let [alone, after_many] = [&damaged[8..], &damaged].map(|frames| {
                let mut analyser = Analyser::new(&trial, TrialTag::default());
                analyser.frames(frames.len(), |at| arrival(&frames[at]));
                (frames.len() as u64 - analyser.recognised(), analyser.take_flaw().map(|flawed| flawed.flaw))
            });
            assert_eq!(alone, after_many, "{stack}: bit {bit}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn bursts_give_the_results_of_single_frames(seed: u64, stack in 0..STACKS.len()) {
        let trial = trial(STACKS[stack], 3000);
        let mut sent = frames(&trial);
        for (at, frame) in (0..).zip(&mut sent) {
            frame.arrival += scramble(seed ^ (at / (1 + seed % 90))) % 300_000;
        }
        for step in 0..30 {
            let (draw, kind) = (scramble(seed.wrapping_add(step)) as usize, step % 6);
            let at = draw % (sent.len() - 70);
            match kind {
                0 => drop(sent.drain(at..at + draw % 9)),
                1 => sent.insert(at + draw % 70, sent[at].clone()),
                2 => sent.swap(at, at + draw % 70),
                3 => sent[at].bytes[draw % 60] ^= 1,
                4 => sent[at].port = PortId(2),
                _ => sent[at].bytes.push(0),
            }
        }
        let [single, bursts] = [1, 100].map(|burst| {
            let mut analyser = Analyser::new(&trial, TrialTag::default());
            for frames in sent.chunk_by(|a, b| a.port == b.port).flat_map(|frames| frames.chunks(burst)) {
                match frames {
                    [only] => _ = analyser.frame(arrival(only)),
                    _ => analyser.frames(frames.len(), |at| arrival(&frames[at])),
                }
            }
            let offered = Offered { stream: Default::default(), frames: 3000, lateness: Nanos(0) };
            format!("{:?}", analyser.finish([offered], TesterReport::default()))
        });
        prop_assert!(single == bursts);
    }
}
