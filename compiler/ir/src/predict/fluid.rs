//! Each queue's share and loss, with traffic taken as a fluid.

use std::collections::BTreeMap;

use num_integer::Integer;
use trafspec_wire::FRAME_OVERHEAD;

use super::classes::{Classifier, queues_of};
use super::errored::ErrorFilter;
use crate::program::{Dut, PortId, Queue, scramble};
use crate::trial::{Stream, Trial};
use crate::units::{BitRate, Exact, Time};

/// Frames looked at, to see how a stream whose DSCP varies divides among the queues.
const SAMPLES: u64 = 4096;
/// A trial whose streams start and stop more often than this is averaged over longer stretches.
const STRETCHES: usize = 64;

pub struct Forecast {
    /// Those that get traffic, by port and then in the order of the `dut`.
    pub queues: Vec<QueueForecast>,
}

/// Rates are at layer 1, and are means over the time for which the queue gets traffic.
#[derive(Clone, Copy, Debug)]
pub struct QueueForecast {
    pub port: PortId,
    /// An index into `Dut::queues`.
    pub queue: usize,
    pub offered: BitRate,
    pub delivered: BitRate,
    /// Of all the bits that the port delivers.
    pub share: Exact,
    pub loss: Exact,
    /// The most frames that wait in it at once.
    pub most_frames: u64,
}

/// What one stream brings to one queue, each second.
struct Inflow {
    running: [f64; 2],
    bits: f64,
    frames: f64,
    /// The copies of a frame pass the engine and the fabric as one.
    copies: f64,
}

/// One queue during one stretch, in bits a second.
#[derive(Default)]
struct Lane {
    offered: f64,
    /// After the policer.
    allowed: f64,
    served: f64,
    frames_per_bit: f64,
    /// The share of each bit that is the frame's own, and so takes buffer and fabric.
    stored: f64,
    /// The share of its frames that the shared stages handle.
    staged: f64,
}

/// One queue over the trial, in bits.
#[derive(Default)]
struct Totals {
    seconds: f64,
    offered: f64,
    lost: f64,
    frames: f64,
    frames_lost: f64,
    backlog: f64,
    most_frames: f64,
}

type Key = (PortId, usize);

impl Forecast {
    pub fn new(dut: &Dut, trial: &Trial) -> Self {
        let inflows = inflows(dut, trial);
        let keys: Vec<Key> = inflows.keys().copied().collect();
        let mut totals: Vec<Totals> = keys.iter().map(|_| Totals::default()).collect();
        for [start, end] in stretches(trial) {
            let mut lanes: Vec<Lane> =
                inflows.iter().map(|(key, flows)| Lane::new(&dut.queues[key.1], flows, [start, end])).collect();
            serve(dut, trial, &keys, &mut lanes);
            totals.iter_mut().zip(&lanes).for_each(|(total, lane)| total.add(lane, end - start, dut.buffer as f64));
        }
        let mut by_port = vec![0.0; trial.ports.len()];
        keys.iter().zip(&totals).for_each(|((port, _), total)| by_port[port.0] += total.offered - total.lost);
        let queues = keys.into_iter().zip(totals).map(|((port, queue), total)| QueueForecast {
            port,
            queue,
            offered: BitRate(quotient(total.offered, total.seconds)),
            delivered: BitRate(quotient(total.offered - total.lost, total.seconds)),
            share: quotient(total.offered - total.lost, by_port[port.0]),
            loss: quotient(total.frames_lost, total.frames),
            most_frames: total.most_frames as u64,
        });
        Self { queues: queues.collect() }
    }
}

/// To nine decimals, which hides the noise of floating point; 0 if there is no whole.
fn quotient(part: f64, whole: f64) -> Exact {
    let value = if whole > 0.0 { part / whole } else { 0.0 };
    let grains = if value > 1e3 { 1e3 } else { 1e9 };
    Exact::ratio((value * grains).round() as i128, grains as i128)
}

fn stretches(trial: &Trial) -> Vec<[f64; 2]> {
    let mut edges: Vec<Time> = trial.streams.iter().flat_map(|stream| [stream.start, stream.end()]).collect();
    edges.sort_unstable();
    edges.dedup();
    let kept = edges.iter().step_by(edges.len() / STRETCHES + 1).chain(edges.last());
    let kept: Vec<f64> = kept.map(|edge| edge.0.to_f64()).collect();
    kept.windows(2).map(|pair| [pair[0], pair[1]]).filter(|[start, end]| start < end).collect()
}

/// Frames for `any` of several ports are taken to spread evenly.
fn inflows(dut: &Dut, trial: &Trial) -> BTreeMap<Key, Vec<Inflow>> {
    let mut inflows: BTreeMap<Key, Vec<Inflow>> = BTreeMap::new();
    for stream in trial.streams.iter().filter(|stream| !ErrorFilter::drops_all(dut, stream)) {
        let copies = stream.to.copies() as f64;
        let spread = copies / stream.to.ports().len() as f64;
        for (queue, [frames, bits]) in split(dut, stream) {
            let inflow = || Inflow {
                running: [stream.start, stream.end()].map(|time| time.0.to_f64()),
                bits: stream.bit_rate().0.to_f64() * bits * spread,
                frames: stream.frame_rate().0.to_f64() * frames * spread,
                copies,
            };
            stream.to.ports().iter().for_each(|&port| inflows.entry((port, queue)).or_default().push(inflow()));
        }
    }
    inflows
}

/// Each queue's share of the stream's frames, and of its bits.
fn split(dut: &Dut, stream: &Stream) -> BTreeMap<usize, [f64; 2]> {
    if let [only] = queues_of(dut, stream)[..] {
        return BTreeMap::from([(only, [1.0; 2])]);
    }
    let period = stream.shuffle.or(stream.dscp().and_then(|dscp| dscp.period())).unwrap_or(u64::MAX);
    let round = (period / period.gcd(&stream.sizes.round())).saturating_mul(stream.sizes.round()).min(stream.count);
    // A large capture can only be read in order.
    let round = if stream.replay.is_some() { round.min(SAMPLES) } else { round };
    let (classifier, mut shares, mut whole) = (Classifier::new(dut, stream), BTreeMap::new(), [0.0; 2]);
    for sample in 0..round.min(SAMPLES) {
        let index = if round <= SAMPLES { sample } else { scramble(sample) % stream.count };
        let bytes = f64::from(stream.sizes.at(index)) + FRAME_OVERHEAD as f64;
        for sum in [shares.entry(classifier.queue(index)).or_insert([0.0; 2]), &mut whole] {
            *sum = [sum[0] + 1.0, sum[1] + bytes];
        }
    }
    shares.into_iter().map(|(queue, [frames, bytes])| (queue, [frames / whole[0], bytes / whole[1]])).collect()
}

impl Lane {
    fn new(queue: &Queue, inflows: &[Inflow], [start, end]: [f64; 2]) -> Self {
        let (mut offered, mut frames, mut staged) = (0.0, 0.0, 0.0);
        for inflow in inflows {
            let part = (inflow.running[1].min(end) - inflow.running[0].max(start)).max(0.0) / (end - start);
            offered += inflow.bits * part;
            frames += inflow.frames * part;
            staged += inflow.frames * part / inflow.copies;
        }
        if offered == 0.0 {
            return Self { stored: 1.0, ..Self::default() };
        }
        let stored = 1.0 - frames / offered * (8 * FRAME_OVERHEAD) as f64;
        let metered = queue.meter.map(|meter| (meter.cir + meter.eir).0.to_f64() / stored);
        let limits = metered.into_iter().chain(queue.limit.map(|limit| limit.0.to_f64()));
        Self {
            offered,
            allowed: limits.fold(offered, f64::min),
            served: 0.0,
            frames_per_bit: frames / offered,
            stored,
            staged: staged / frames,
        }
    }
}

/// Behind an overloaded engine or fabric every frame waits as long, so full queues get equal bytes a second.
fn serve(dut: &Dut, trial: &Trial, keys: &[Key], lanes: &mut [Lane]) {
    let mut fits = |ceiling: f64| {
        schedule(dut, trial, keys, lanes, ceiling);
        let total = |per_bit: fn(&Lane) -> f64| lanes.iter().map(|l| l.served * l.staged * per_bit(l)).sum::<f64>();
        dut.forwarding.is_none_or(|rate| total(|lane| lane.frames_per_bit) <= rate.0.to_f64())
            && dut.fabric.is_none_or(|rate| total(|lane| 2.0 * lane.stored) <= rate.0.to_f64())
    };
    if !fits(f64::INFINITY) {
        let (mut low, mut high) = (0.0, 1e18);
        for _ in 0..90 {
            let middle = (low + high) / 2.0;
            if fits(middle) { low = middle } else { high = middle }
        }
        fits(low);
    }
}

/// Shares each port by priority and then by weight, when no queue gets more than `ceiling` stored bits a second.
fn schedule(dut: &Dut, trial: &Trial, keys: &[Key], lanes: &mut [Lane], ceiling: f64) {
    let mut lanes = lanes.iter_mut();
    for keys in keys.chunk_by(|a, b| a.0 == b.0) {
        let mut queues: Vec<_> = (keys.iter().zip(&mut lanes))
            .map(|(&(_, queue), lane)| {
                let (queue, demand) = (&dut.queues[queue], lane.allowed.min(ceiling / lane.stored));
                (queue.priority, f64::from(queue.weight), demand, lane)
            })
            .collect();
        queues.sort_by(|a, b| b.0.cmp(&a.0).then((a.2 / a.1).total_cmp(&(b.2 / b.1))));
        let mut left = trial.port(keys[0].0).speed.0.to_f64();
        for level in queues.chunk_by_mut(|a, b| a.0 == b.0) {
            let mut weights: f64 = level.iter().map(|queue| queue.1).sum();
            for (_, weight, demand, lane) in level {
                lane.served = demand.min(left * (*weight / weights));
                (left, weights) = (left - lane.served, weights - *weight);
            }
        }
    }
}

impl Totals {
    /// A buffer takes up an excess until it is full, and is taken to empty when the excess ends.
    fn add(&mut self, lane: &Lane, seconds: f64, buffer: f64) {
        let excess = (lane.allowed - lane.served) * seconds;
        let piled = if excess > 0.0 { self.backlog + excess } else { 0.0 };
        self.backlog = piled.min(8.0 * buffer / lane.stored);
        self.most_frames = self.most_frames.max(self.backlog * lane.frames_per_bit);
        let lost = (lane.offered - lane.allowed) * seconds + piled - self.backlog;
        self.seconds += if lane.offered > 0.0 { seconds } else { 0.0 };
        self.offered += lane.offered * seconds;
        self.frames += lane.offered * seconds * lane.frames_per_bit;
        self.lost += lost;
        self.frames_lost += lost * lane.frames_per_bit;
    }
}
