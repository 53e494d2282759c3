//! Says what the tester saw of a trial's harm, as the `why` lines of the reports.
//!
//! A line states evidence and never a cause. "Every lost frame had…" is said only if every one had, and only if chance
//! would hardly have made it so. All the work is done here, after the trial, from the counters and the analyser's clues.

mod answers;
mod arrivals;
mod fields;
mod loss;
mod messages;
mod ports;
mod reflection;
mod replay;
mod times;
mod words;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use trafspec_ir::program::{Metric, PortId, Program, TrafficId};
use trafspec_ir::trial::{Stream, StreamId, Trial};

use crate::results::{Clues, Doubt, StreamResults, Tally, TrialResults, Why, WhyCode};

/// A pattern among the lost frames is reported only if chance alone would give one less often than this.
const CHANCE: f64 = 1e-5;

/// How many frames may be looked at for patterns, in all the streams of a trial together.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// For a trial that the spec spells out.
    Full = 1 << 20,
    /// For each of the many trials of a procedure.
    Brief = 1 << 15,
}

/// Returns the lines for a trial. It takes the clues out of the results, so that their memory is not kept.
pub(crate) fn explain(program: &Program, trial: &Trial, results: &mut TrialResults, effort: Effort) -> Vec<Why> {
    let clues = std::mem::take(&mut results.clues);
    if results.streams.len() != trial.streams.len() {
        return Vec::new();
    }
    let as_sent = answers::as_sent(trial, clues.tag);
    let trial = as_sent.as_ref().unwrap_or(trial);
    let mut explainer = Explainer::new(program, trial, results, &clues, effort);
    explainer.explain_tester();
    explainer.explain_rejections();
    explainer.explain_non_answers();
    explainer.explain_questions();
    explainer.explain_vlans();
    explainer.explain_oversubscription();
    for (id, _) in trial.numbered() {
        explainer.explain_arrivals(id);
    }
    explainer.explain_reflection();
    explainer.explain_frames_in_doubt();
    for streams in sends(trial) {
        explainer.explain_loss(streams);
    }
    let Explainer { mut lines, first_streams, .. } = explainer;
    lines.sort_by_key(|line| (line.traffic.map(|traffic| first_streams[&traffic]), line.code));
    lines
}

/// Returns the streams of each thing that is sent: all the steps of a flow together, and any other stream alone.
fn sends(trial: &Trial) -> Vec<Range<usize>> {
    let mut sends: Vec<Range<usize>> = Vec::new();
    for (at, stream) in trial.streams.iter().enumerate() {
        match sends.last_mut() {
            Some(steps) if stream.step.as_ref().is_some_and(|step| step.number > 0) => steps.end = at + 1,
            _ => sends.push(at..at + 1),
        }
    }
    sends
}

/// What a line is about.
#[derive(Clone)]
struct Subject {
    traffic: Option<TrafficId>,
    name: String,
}

struct Explainer<'a> {
    program: &'a Program,
    trial: &'a Trial,
    results: &'a TrialResults,
    clues: &'a Clues,
    first_streams: HashMap<TrafficId, StreamId>,
    /// The trial sends these more than once, so their names alone do not say which frames are meant.
    sent_again: HashSet<TrafficId>,
    /// These streams are known to have lost frames.
    lossy: Vec<StreamId>,
    lossy_traffic: HashSet<TrafficId>,
    /// It is not certain which frame each arrival of these streams was.
    muddled: HashSet<StreamId>,
    /// Unknown frames may be those of these streams.
    in_doubt: HashSet<StreamId>,
    /// Some frame was received on the second port of each pair from the first.
    working_paths: HashSet<(PortId, PortId)>,
    /// For each lossy stream, this many frames may be looked at.
    frames_to_examine: u64,
    lines: Vec<Why>,
}

impl<'a> Explainer<'a> {
    fn new(
        program: &'a Program,
        trial: &'a Trial,
        results: &'a TrialResults,
        clues: &'a Clues,
        effort: Effort,
    ) -> Self {
        let mut first_streams = HashMap::new();
        let mut names = HashSet::new();
        let mut sent_again = HashSet::new();
        let mut working_paths = HashSet::new();
        for (id, stream) in trial.numbered() {
            first_streams.entry(stream.traffic).or_insert(id);
            let received = results.streams[id.index()].by_port(Tally::received);
            working_paths.extend(received.into_iter().map(|(port, _)| (stream.from, port)));
            if !names.insert((stream.traffic, &stream.name)) {
                sent_again.insert(stream.traffic);
            }
        }
        let has_lost = |id: &StreamId| results.streams[id.index()].lost() > 0 && results.measures(*id, Metric::Lost);
        let lossy: Vec<StreamId> = trial.numbered().map(|(id, _)| id).filter(has_lost).collect();
        Self {
            program,
            trial,
            results,
            clues,
            first_streams,
            sent_again,
            lossy_traffic: lossy.iter().map(|&id| trial.stream(id).traffic).collect(),
            muddled: results.muddled_streams(),
            in_doubt: results
                .uncertain
                .iter()
                .filter(|it| !matches!(it.doubt, Doubt::NeverForwarded(_)))
                .flat_map(|it| &it.streams)
                .copied()
                .collect(),
            working_paths,
            frames_to_examine: effort as u64 / lossy.len().max(1) as u64,
            lossy,
            lines: Vec::new(),
        }
    }

    fn add(&mut self, subject: &Subject, code: WhyCode, words: impl AsRef<str>) {
        self.lines.push(Why { code, traffic: subject.traffic, text: format!("{}: {}", subject.name, words.as_ref()) });
    }

    fn stream(&self, id: StreamId) -> (&'a Stream, &'a StreamResults) {
        (self.trial.stream(id), &self.results.streams[id.index()])
    }

    fn is_lossy(&self, id: StreamId) -> bool {
        self.lossy.binary_search(&id).is_ok()
    }

    /// All that the trial sends of one stream, flow or replay.
    fn traffic_subject(&self, traffic: TrafficId) -> Subject {
        Subject { traffic: Some(traffic), name: self.program.traffic(traffic).name.clone() }
    }

    /// One stream, one step of a flow, or one side of a replay.
    fn stream_subject(&self, id: StreamId) -> Subject {
        let stream = self.trial.stream(id);
        let name = match &stream.step {
            Some(step) => format!("{} {}", self.program.traffic(stream.traffic).name, words::step(step)),
            None => stream.name.clone(),
        };
        self.with_start(stream, name)
    }

    fn with_start(&self, stream: &Stream, mut name: String) -> Subject {
        if self.sent_again.contains(&stream.traffic) {
            name += &format!(" from {}", stream.start);
        }
        Subject { traffic: Some(stream.traffic), name }
    }
}
