//! `worst_latency`, term by term.

use std::collections::{BTreeMap, HashMap};

use super::envelope::{Cost, Source};
use super::stages::Stages;
use super::wait::{Egress, Wait};
use crate::program::{Dut, PortId, Queue, Subject, TrafficId};
use crate::trial::{StreamId, Trial};
use crate::units::{Exact, Time};

/// One part of a bound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    /// Its key in JSON.
    pub name: &'static str,
    pub meaning: &'static str,
    pub time: Time,
}

#[derive(Clone, Debug)]
pub struct LatencyBound {
    /// Where the bound is greatest, if the stream goes to several ports.
    pub port: PortId,
    /// Always the same names in the same order. Most are zero in a simple case.
    pub terms: Vec<Term>,
}

impl LatencyBound {
    pub fn total(&self) -> Time {
        self.terms.iter().map(|term| term.time).sum()
    }
}

/// For each stream of a trial that starts on an empty device, its bound or why it has none.
pub struct LatencyBounds {
    streams: Vec<Result<LatencyBound, String>>,
    by_traffic: HashMap<TrafficId, Vec<usize>>,
}

impl LatencyBounds {
    pub fn new(dut: &Dut, trial: &Trial) -> Self {
        let sources = Source::all(dut, trial);
        let stages = Stages::new(dut, &sources);
        // The device chooses among the ports of `any`, so each may get all of it.
        let mut by_port: BTreeMap<PortId, Vec<&Source<'_>>> = BTreeMap::new();
        let mut by_traffic: HashMap<_, Vec<_>> = HashMap::new();
        for (at, source) in sources.iter().enumerate() {
            source.stream.to.ports().iter().for_each(|&port| by_port.entry(port).or_default().push(source));
            by_traffic.entry(source.stream.traffic).or_default().push(at);
        }
        let mut waits = HashMap::new();
        let mut bound = |source: &Source<'_>| {
            if source.stream.answer.is_some() {
                return Err(format!("`{}` has an `answer`, and a `dut` does not model a host", source.stream.name));
            }
            let mut bounds = Vec::new();
            for (&port, &queue) in
                source.stream.to.ports().iter().flat_map(|port| source.queues.iter().map(move |queue| (port, queue)))
            {
                let wait = waits.entry((port, queue)).or_insert_with(|| {
                    let staged = stages.forwarding + stages.fabric;
                    Egress::new(dut, trial.port(port).speed, by_port[&port].clone(), staged).wait(queue)
                });
                let wait = wait.as_ref().ok_or_else(|| starved(&dut.queues[queue], &trial.port(port).name, source))?;
                bounds.push(LatencyBound { port, terms: terms(dut, trial, source, port, stages, wait) });
            }
            let worst = bounds.into_iter().max_by_key(LatencyBound::total);
            worst.ok_or_else(|| format!("`{}` has `to = none`, so it is never delivered", source.stream.name))
        };
        Self { streams: sources.iter().map(&mut bound).collect(), by_traffic }
    }

    pub fn of_stream(&self, id: StreamId) -> Result<&LatencyBound, &str> {
        self.streams[id.index()].as_ref().map_err(String::as_str)
    }

    /// The greatest bound among the subject's streams.
    pub fn worst(&self, subject: &Subject) -> Result<Time, String> {
        let Subject::Traffic(ids) = subject else { return Err("only streams have a `worst_latency`".to_owned()) };
        let streams = ids.iter().filter_map(|id| self.by_traffic.get(id)).flatten();
        let totals = streams.map(|&at| self.streams[at].as_ref().map(LatencyBound::total).map_err(String::clone));
        let worst = totals.collect::<Result<Vec<_>, _>>()?.into_iter().max();
        worst.ok_or_else(|| "this trial does not send it".to_owned())
    }
}

fn starved(queue: &Queue, port: &str, source: &Source<'_>) -> String {
    let (priority, name) = (queue.priority, &source.stream.name);
    format!("queues above priority {priority} can fill port `{port}`, so `{name}` may never get a turn")
}

fn terms(dut: &Dut, trial: &Trial, source: &Source<'_>, port: PortId, stages: Stages, wait: &Wait) -> Vec<Term> {
    let (out, [least, most]) = (Cost::of_link(trial.port(port).speed), source.sizes);
    let ports = dut.ports.map_or(trial.ports.len().into(), Exact::from);
    let ahead = (ports * 2.into() - Exact::ONE) * dut.max_frame.into() + most.into();
    let fabric = dut.fabric.map_or(Time::ZERO, |rate| rate.byte_time() * ahead * 2.into());

    let (mut rivals, mut own_burst, mut jitter) = (wait.bursts, Time::ZERO, wait.jitter);
    if wait.counts_own {
        rivals = rivals - out.of(most) * source.burst.into();
        own_burst = out.of(most) * (source.burst - 1).into();
        // Its own later frames may pass this one, which need not be the largest.
        if source.queues.len() > 1 {
            jitter = jitter + out.of(most) - out.of(least);
        }
    }
    let queued = rivals + own_burst + jitter + wait.on_wire + wait.policed + wait.buffer + wait.weighted;
    let repeats = (stages.forwarding + stages.fabric + queued) * (wait.overtaking / (Exact::ONE - wait.overtaking));
    let terms = [
        ("in", "its own time in", source.link.of(most)),
        ("fabric", "twice the fabric wait", fabric),
        ("latency", "the device's fixed latency", dut.latency),
        ("rivals", "a burst of each rival", rivals),
        ("on_wire", "a frame already on the wire", wait.on_wire),
        ("out", "its own time out", out.of(most)),
        ("own_burst", "the rest of its own burst", own_burst),
        ("jitter", "frames that arrive bunched", jitter),
        ("repeats", "rivals that send again meanwhile", repeats),
        ("forwarding", "the wait for the forwarding engine", stages.forwarding),
        ("slow_fabric", "further backlog in the fabric", (stages.fabric - fabric).max(Time::ZERO)),
        ("policed", "what policers let through at once", wait.policed),
        ("buffer", "a full queue ahead of it", wait.buffer),
        ("weighted", "other queues' turns, by weight", wait.weighted),
    ];
    terms.map(|(name, meaning, time)| Term { name, meaning, time }).into()
}
