//! Several shards give the results of one analyser, whichever queues the frames arrive on.

use trafspec_ir::frames::Offered;
use trafspec_ir::program::{Metric, Subject, scramble};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_runtime::analyser::{Analyser, Arrival};
use trafspec_runtime::backends::live::shards::Shard;
use trafspec_runtime::results::{Reading, TesterReport, TrialResults};
use trafspec_wire::signature::TrialTag;

use crate::support::{Frame, PORTS, UDP, compile, first_trial, frames};

fn trial() -> Trial {
    first_trial(&compile(&format!(
        "{PORTS}stream spread {{ from = a, to = b, packet = {UDP}, rate = 10kpps, count = 1000 }}
        stream whole like spread {{ count = 600 }}
        test t {{ send spread, whole }}"
    )))
}

/// Of each 100 frames of a stream, one is lost, one comes twice, one has a damaged signature and one is foreign.
/// Each has a queue out of three: a copy of the first stream's frame never has its original's.
fn arrivals(trial: &Trial) -> Vec<(u16, Frame)> {
    let mut arrivals = Vec::new();
    for mut frame in frames(trial) {
        let (index, is_spread) = (frame.departure.index, frame.departure.stream.index() == 0);
        let queue = |copy| if is_spread { ((scramble(index) % 3 + copy) % 3) as u16 } else { 2 };
        frame.arrival += scramble(index) % 9_000;
        match index % 100 {
            10 => continue,
            20 => arrivals.push((queue(1), frame.clone())),
            30 => *frame.bytes.last_mut().unwrap() ^= 1,
            40 => arrivals.push((queue(1), Frame { bytes: vec![7; 60], ..frame.clone() })),
            _ => {}
        }
        arrivals.push((queue(0), frame));
    }
    arrivals
}

fn arrival(frame: &Frame) -> Arrival<'_> {
    Arrival { port: frame.port, bytes: &frame.bytes, time: Nanos(frame.arrival), checksum_pending: false }
}

fn offered(trial: &Trial) -> impl Iterator<Item = Offered> {
    trial.numbered().map(|(id, stream)| Offered { stream: id, frames: stream.count, lateness: Nanos(0) })
}

/// Each shard takes its turn at the mailboxes only now and then, as a thread that stalls would.
fn by_shards(trial: &Trial, size: usize, owners: [usize; 2]) -> TrialResults {
    let mut shards = Shard::for_threads(trial, TrialTag::default(), size, &owners);
    for (at, (queue, frame)) in (0..).zip(arrivals(trial)) {
        shards[usize::from(queue) % size].frame(queue, arrival(&frame));
        if let Some(shard) = shards.get_mut(scramble(at) as usize % 100) {
            assert!(shard.exchange());
        }
    }
    Shard::finish(shards, offered(trial), TesterReport::default())
}

#[test]
fn a_duplicate_on_another_queue_hides_no_loss() {
    let trial = trial();
    let mut alone = Analyser::new(&trial, TrialTag::default());
    arrivals(&trial).iter().for_each(|(_, frame)| _ = alone.frame(arrival(frame)));
    let alone = alone.finish(offered(&trial), TesterReport::default());
    for (size, owners) in [(1, [0, 0]), (2, [1, 0]), (3, [0, 2]), (3, [2, 1])] {
        let shards = by_shards(&trial, size, owners);
        assert_eq!((shards.foreign, shards.tester.has_faults()), (16, false));
        for (number, stream) in trial.streams.iter().enumerate() {
            let [shards, alone] =
                [&shards, &alone].map(|results| results.summary(&Subject::Traffic(vec![stream.traffic]), None));
            for (metric, in_100) in [(Metric::Lost, 2), (Metric::Duplicates, 1), (Metric::Corrupted, 1)] {
                let count = trafspec_ir::units::Quantity::new(in_100 * stream.count / 100, metric.unit());
                assert_eq!(shards.get(metric), Reading::Value(count), "{metric:?} by {size}");
            }
            for &(name, metric) in Metric::ALL {
                if number == 0 && matches!(metric, Metric::Reordered | Metric::Jitter(_)) {
                    assert!(matches!(shards.get(metric), Reading::Unmeasured(why) if why.contains("receive queues")));
                } else {
                    assert_eq!(shards.get(metric), alone.get(metric), "{name} of {} by {size}", stream.name);
                }
            }
        }
    }
}

#[test]
fn an_owner_that_stalls_stops_the_others_from_receiving() {
    let trial = trial();
    let mut shards = Shard::for_threads(&trial, TrialTag::default(), 2, &[1, 1]);
    let frame = &frames(&trial)[0];
    let held = (0..1_000_000).take_while(|_| {
        shards[0].frame(0, arrival(frame));
        shards[0].exchange()
    });
    assert!((10_000..100_000).contains(&held.count()));
    assert!(shards[1].exchange() && shards[0].exchange());
}
