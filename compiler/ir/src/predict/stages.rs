//! The longest that the forwarding engine and the fabric can hold a frame.

use std::collections::{BTreeMap, HashSet};

use super::envelope::{Cost, Source, size_range};
use crate::program::Dut;
use crate::units::{Exact, Time};

/// Both keep frames in order, so the bunching that they cause is not paid for again in a queue.
#[derive(Clone, Copy)]
pub(super) struct Stages {
    pub forwarding: Time,
    pub fabric: Time,
}

impl Stages {
    pub fn new(dut: &Dut, sources: &[Source<'_>]) -> Self {
        let sources: Vec<_> = sources.iter().filter(|source| source.stream.to.copies() > 0).collect();
        let forwarding = dut.forwarding.map(|rate| {
            let cost = Cost { frame: Time(Exact::ONE / rate.0), byte: Time::ZERO };
            match backlog(&sources, cost) {
                // A frame waits for those before it, and takes no time itself.
                Some(work) => (work - cost.frame).max(Time::ZERO),
                // The engine is still busy with a frame that has left its buffer, so one more stands before this one.
                None => full_buffers(dut, &sources, cost),
            }
        });
        let fabric = dut.fabric.map(|rate| {
            let cost = Cost { frame: Time::ZERO, byte: rate.byte_time() * 2.into() };
            backlog(&sources, cost).unwrap_or_else(|| full_buffers(dut, &sources, cost))
        });
        Self { forwarding: forwarding.unwrap_or_default(), fabric: fabric.unwrap_or_default() }
    }
}

/// The most work that can pile up. `None` under overload.
///
/// Each sending port brings work at most at its line rate, and only until its streams' bursts are spent.
fn backlog(sources: &[&Source<'_>], cost: Cost) -> Option<Time> {
    let mut by_port: BTreeMap<_, Vec<_>> = BTreeMap::new();
    sources.iter().for_each(|&source| by_port.entry(source.stream.from).or_default().push(source));
    let (mut work, mut growth, mut slowdowns) = (Time::ZERO, -Exact::ONE, Vec::new());
    for sent in by_port.values() {
        let sizes = size_range(sent);
        let [small, large] = sizes.map(|size| cost.of(size).0 / sent[0].link.of(size).0);
        let (first, line_load) = (cost.of(sizes[1]), small.max(large));
        let (mut bursts, mut load) = (Time::ZERO, Exact::ZERO);
        for envelope in sent.iter().map(|source| source.envelope(cost)) {
            (bursts, load) = (bursts + envelope.burst + envelope.excess, load + envelope.load);
        }
        (work, growth) = (work + first, growth + line_load);
        if load < line_load {
            slowdowns.push((Time((bursts - first).0 / (line_load - load)), line_load - load));
        }
    }
    slowdowns.sort_unstable();
    let mut now = Time::ZERO;
    for (at, less) in slowdowns {
        if growth.is_positive() {
            (work, growth, now) = (work + (at - now) * growth, growth - less, at);
        }
    }
    (!growth.is_positive()).then_some(work)
}

/// The work in all the buffers that are in use, since a frame holds its place in one all the way.
fn full_buffers(dut: &Dut, sources: &[&Source<'_>], cost: Cost) -> Time {
    let mut used = HashSet::new();
    for source in sources {
        source.stream.to.ports().iter().for_each(|port| used.extend(source.queues.iter().map(|queue| (port, queue))));
    }
    let frames = dut.buffer / u64::from(size_range(sources)[0]);
    (cost.frame * frames.into() + cost.byte * dut.buffer.into()) * used.len().into()
}
