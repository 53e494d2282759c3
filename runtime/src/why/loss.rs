//! Lines about lost frames: whether all were lost, and at which steps or ports. `fields` and `times` look closer.

use std::ops::Range;

use trafspec_ir::program::{Destination, Metric, PortId};
use trafspec_ir::trial::StreamId;

use super::fields::{self, ln_choose};
use super::words::{self, count, counted};
use super::{CHANCE, Explainer, Subject, times};
use crate::results::{LostFrames, StreamResults, Tally, WhyCode};

/// If a stream's ports lost different frames, so many of them are looked at.
const MOST_COPIES: usize = 4;
/// So many lost frames are each described. Of more, only the first is.
const FEW: u64 = 3;

fn has_any_arrival(results: &StreamResults) -> bool {
    results.total(|tally| tally.received() + tally.corrupted + tally.misdirected) > 0
}

/// Returns whether chance would hardly put `frames` losses into only `lossy` of `all` equal parts.
fn is_confined(frames: u64, lossy: usize, all: usize) -> bool {
    let (lossy, all) = (lossy as f64, all as f64);
    lossy < all && ln_choose(all, lossy) + frames as f64 * (lossy / all).ln() < CHANCE.ln()
}

impl<'a> Explainer<'a> {
    /// Returns which frames each copy of a stream lost, if that is known for certain.
    pub(super) fn lost_frames(&self, id: StreamId) -> Option<&'a [LostFrames]> {
        if self.results.tester.has_faults() || self.muddled.contains(&id) {
            return None;
        }
        Some(&self.clues.streams.get(id.index())?.lost)
    }

    /// `streams` are the steps of a flow, or any other stream alone.
    pub(super) fn explain_loss(&mut self, streams: Range<usize>) {
        let ids: Vec<StreamId> = streams.map(|at| StreamId(at as u16)).collect();
        let lossy: Vec<StreamId> = ids.iter().copied().filter(|&id| self.is_lossy(id)).collect();
        // What a faulty tester missed says nothing about the device.
        let Some(&first_lossy) = lossy.first().filter(|_| !self.results.tester.has_faults()) else { return };
        if ids.len() > 1 {
            let first = self.trial.stream(ids[0]);
            let subject = self.with_start(first, self.program.traffic(first.traffic).name.clone());
            if lossy == ids && !ids.iter().any(|&id| has_any_arrival(self.stream(id).1)) {
                return self.explain_silence(&subject, &ids);
            }
            self.explain_steps(&subject, &ids, &lossy);
        }
        // The later steps of a flow are mostly lost because an earlier one was.
        let subject = self.stream_subject(first_lossy);
        let (stream, results) = self.stream(first_lossy);
        if !has_any_arrival(results) {
            return self.explain_silence(&subject, &[first_lossy]);
        }
        self.explain_ports(&subject, first_lossy);
        if stream.replay.is_some() {
            self.explain_replay(&subject, first_lossy);
        }
        let Some(copies) = self.lost_frames(first_lossy) else { return };
        if copies.iter().all(|lost| *lost == copies[0]) {
            let each = if copies.len() > 1 { " at each port" } else { "" };
            let subject = Subject { name: format!("{}{each}", subject.name), ..subject };
            return self.explain_lost_frames(&subject, first_lossy, &copies[0]);
        }
        let lossy_copies = stream.to.ports().iter().zip(copies).filter(|(_, lost)| lost.frames > 0);
        for (&port, lost) in lossy_copies.take(MOST_COPIES) {
            let subject = Subject { name: format!("{} at {}", subject.name, self.trial.port(port).name), ..subject };
            self.explain_lost_frames(&subject, first_lossy, lost);
        }
    }

    fn explain_silence(&mut self, subject: &Subject, ids: &[StreamId]) {
        let sent: u64 = ids.iter().map(|&id| self.stream(id).1.frames_sent()).sum();
        if self.trial.stream(ids[0]).answer.is_some() {
            let requests = if sent == 1 {
                "its one request was not".to_owned()
            } else {
                format!("none of its {} requests was", count(sent))
            };
            return self.add(subject, WhyCode::NothingArrived, format!("{requests} answered as `answer` asks"));
        }
        let mut ports: Vec<PortId> = ids.iter().flat_map(|&id| self.trial.stream(id).to.ports()).copied().collect();
        ports.sort_unstable();
        ports.dedup();
        let is_in_doubt = ids.iter().any(|id| self.in_doubt.contains(id));
        let saw_every_port = ids.iter().all(|&id| self.results.measures(id, Metric::Misdirected))
            && !self.results.margins.iter().any(|margin| (margin.metrics)(Metric::Misdirected));
        let frames =
            if sent == 1 { "its one frame never".to_owned() } else { format!("none of its {} frames", count(sent)) };
        let names = words::ports(self.trial, ports, "or");
        let mut text = match (is_in_doubt, saw_every_port) {
            (true, _) => format!("{frames} arrived on {names} in a form that was recognised"),
            (false, true) => format!("{frames} arrived, on {names} or on any other port"),
            (false, false) => format!("{frames} arrived on {names}"),
        };
        let stream = self.trial.stream(ids[0]);
        if let [port] = *stream.to.ports()
            && self.working_paths.contains(&(stream.from, port))
        {
            let [from, to] = [stream.from, port].map(|port| &self.trial.port(port).name);
            text += &format!("; other traffic from {from} to {to} did");
        }
        self.add(subject, WhyCode::NothingArrived, text);
    }

    fn explain_steps(&mut self, subject: &Subject, steps: &[StreamId], lossy: &[StreamId]) {
        let is_certain = |&id: &StreamId| !self.muddled.contains(&id) && self.results.measures(id, Metric::Lost);
        if !steps.iter().all(is_certain) || lossy.len() == steps.len() {
            return;
        }
        let lost: u64 = lossy.iter().map(|&id| self.stream(id).1.lost()).sum();
        let is_total = lossy.iter().all(|&id| self.stream(id).1.total(Tally::received) == 0);
        if !is_total && !is_confined(lost, lossy.len(), steps.len()) {
            return;
        }
        let lossy_steps = || lossy.iter().filter_map(|&id| self.trial.stream(id).step.as_ref());
        let mut text =
            format!("every lost frame was of {}", words::short_list(lossy_steps().map(words::step).collect(), "or"));
        let sender = self.trial.stream(lossy[0]).from;
        if lossy.len() > 1 && lossy.iter().all(|&id| self.trial.stream(id).from == sender) {
            text += &format!(", all sent from {}", self.trial.port(sender).name);
        }
        self.add(subject, WhyCode::LostAtStep, text);
    }

    fn explain_ports(&mut self, subject: &Subject, id: StreamId) {
        let (stream, results) = self.stream(id);
        let received = results.by_port(Tally::received);
        let received_on = |port: PortId| received.iter().find(|it| it.0 == port).map_or(0, |it| it.1);
        let ports = stream.to.ports();
        let names = |ports: &[PortId], last_word| words::ports(self.trial, ports.iter().copied(), last_word);
        let text = if let Destination::Any(_) = stream.to {
            let (used, unused): (Vec<_>, Vec<_>) = ports.iter().partition(|&&port| received_on(port) > 0);
            if used.is_empty() || unused.is_empty() {
                return;
            }
            format!("frames were received on {}, and none on {}", names(&used, "and"), names(&unused, "or"))
        } else {
            let sent = results.frames_sent();
            let (lossy, whole): (Vec<_>, Vec<_>) = ports.iter().partition(|&&port| received_on(port) < sent);
            let is_total = lossy.iter().all(|&port| received_on(port) == 0);
            if whole.is_empty() || !(is_total || is_confined(results.lost(), lossy.len(), ports.len())) {
                return;
            }
            let none = if is_total { ", which received none" } else { "" };
            let whole = names(&whole, "and");
            format!(
                "every lost frame was a copy for {}{none}; {whole} received all {}",
                names(&lossy, "or"),
                count(sent)
            )
        };
        self.add(subject, WhyCode::LostAtPort, text);
    }

    /// Looks for what tells the lost frames of one copy from those that were received.
    fn explain_lost_frames(&mut self, subject: &Subject, id: StreamId, lost: &LostFrames) {
        let (stream, results) = self.stream(id);
        let sent = results.frames_sent();
        if lost.frames == 0 || lost.frames >= sent {
            return;
        }
        let rhythm = times::rhythm(lost);
        let confinements = fields::confinements(id, stream, lost, sent, self.frames_to_examine, rhythm);
        for found in &confinements {
            self.add(subject, found.code, &found.text);
        }
        // If every frame with some value was lost, then the times of the losses are only those of the value.
        if confinements.iter().any(|found| found.is_exact) {
            return;
        }
        if lost.frames > FEW {
            self.explain_times(subject, id, lost);
        }
        if !confinements.is_empty() {
            return;
        }
        if let Some(rhythm) = rhythm {
            self.add(subject, WhyCode::LostPeriodically, rhythm.describe(stream));
        }
        if stream.replay.is_none() {
            self.describe_first_lost(subject, id, lost);
        }
    }

    fn describe_first_lost(&mut self, subject: &Subject, id: StreamId, lost: &LostFrames) {
        let stream = self.trial.stream(id);
        let describe = |index: u64| {
            let values = fields::values_of(id, stream, index);
            let with = if values.is_empty() { String::new() } else { format!(" with {}", words::list(values, "and")) };
            format!("frame {index}, {} at {}{with}", self.sent_or_due(), stream.due(index))
        };
        let text = if lost.frames <= FEW {
            format!("{} lost: {}", count(lost.frames), Vec::from_iter(lost.indices().map(describe)).join("; "))
        } else {
            let runs = match (lost.run_count, lost.longest_run) {
                (1, _) => "in a row".to_owned(),
                (_, 1) => "one at a time".to_owned(),
                (runs, longest) => format!("in {} of at most {}", counted(runs, "run"), count(longest)),
            };
            let first: String = lost.indices().take(1).map(describe).collect();
            format!("{} lost, {runs}; the first is {first}", count(lost.frames))
        };
        self.add(subject, WhyCode::LostFrames, text);
    }
}
