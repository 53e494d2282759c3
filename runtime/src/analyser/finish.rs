//! Turns the counters into a trial's results, once the last frame has arrived.

use trafspec_ir::frames::Offered;
use trafspec_ir::units::{Nanos, Quantity};

use super::Analyser;
use super::count::tracker::Tracker;
use super::identify::lookalikes::{
    doubt_among_classes, doubt_among_identical_steps, doubt_of_copies, doubt_of_damaged_twins, doubt_of_duplicates,
    mark_lookalikes_unmeasured,
};
use crate::results::{Clues, Remark, StreamClues, TesterReport, TrialResults, count_conversations};

impl Analyser<'_> {
    /// `offered` is what the senders report. A stream that it leaves out was not sent at all.
    pub fn finish(mut self, offered: impl IntoIterator<Item = Offered>, mut tester: TesterReport) -> TrialResults {
        self.count_held_fragments();
        self.salvage_remaining_fragments();
        let nothing_sent = self.trial.numbered().map(|(stream, _)| Offered { stream, frames: 0, lateness: Nanos(0) });
        let mut by_stream: Vec<Offered> = nothing_sent.collect();
        for sent in offered {
            // Several queues may have shared a replay.
            let total = &mut by_stream[sent.stream.index()];
            total.frames += sent.frames;
            total.lateness = total.lateness.max(sent.lateness);
        }
        self.report_tester_faults(&by_stream, &mut tester);
        let mut reflected = self.hosts.take().map(|hosts| hosts.finish(&mut tester)).unwrap_or_default();
        reflected.resize_with(self.trackers.len(), Default::default);
        for (tracker, step) in self.trackers.iter_mut().zip(&mut reflected) {
            step.refused.extend(tracker.take_misaddressed().refused);
        }

        let lookalikes: Vec<usize> = (0..self.trackers.len()).filter(|&at| self.trackers[at].has_lookalike).collect();
        let mut streams = Vec::new();
        let mut missing = Vec::new();
        let mut uncertain = self.salvager.take_uncertainties();
        let device = std::mem::take(&mut self.salvager.messages);
        let mut clues = Clues { tag: self.tag, device, ..Clues::default() };
        let most_runs = StreamClues::most_runs(self.trackers.len());
        for (mut tracker, sent) in self.trackers.into_iter().zip(by_stream) {
            clues.streams.push(tracker.take_clues(sent.frames, most_runs));
            let was_ever_ambiguous = tracker.was_ever_ambiguous;
            let may_be_other_class = tracker.may_be_other_class && tracker.has_several_classes();
            let (results, missing_steps) = tracker.finish(sent, tester.late);
            if was_ever_ambiguous {
                uncertain.extend(doubt_of_duplicates(sent.stream, &results));
                uncertain.extend(doubt_of_damaged_twins(sent.stream, &results));
            }
            if may_be_other_class {
                uncertain.extend(doubt_among_classes(sent.stream, &results));
            }
            streams.push(results);
            missing.push(missing_steps);
        }
        count_conversations(&self.trial.streams, &missing, &mut streams);
        mark_lookalikes_unmeasured(&lookalikes, &mut streams);

        for (steps, was_ambiguous) in self.empty_tcp.identical_steps() {
            uncertain.extend(doubt_among_identical_steps(steps, was_ambiguous, &mut streams));
        }
        if let Some(copies) = &self.copies {
            for ((id, _), stream) in self.trial.numbered().zip(&mut streams) {
                let frames = copies.possible_copies(id, stream.lost(), stream.total(|tally| tally.duplicates));
                if frames > 0 {
                    uncertain.push(doubt_of_copies(id, frames, stream));
                }
            }
        }
        if let Some(answers) = self.answers {
            clues.non_answers = answers.finish(&mut streams, &mut uncertain);
        }
        let mut results = TrialResults::new(streams, tester, self.foreign);
        results.uncertain = uncertain;
        results.listens = self.listeners.map(|listeners| listeners.finish()).unwrap_or_default();
        results.mark_parts_of_identical_frames_unmeasured();
        results.clues = clues;
        results.reflected = reflected;
        for (stream, counted) in self.trial.streams.iter().zip(&results.streams) {
            let sent_ip = counted.classes.iter().any(|class| class.dscp.is_some() && class.frames > 0);
            if stream.replay.is_some() && sent_ip {
                results.replays_with_ip.push(stream.traffic);
            }
        }
        results
    }

    /// Adds the faults of the tester that only the analyser can see.
    fn report_tester_faults(&self, by_stream: &[Offered], tester: &mut TesterReport) {
        if let Some(why) = self.trial.replay_failure() {
            tester.add(Remark::ReplayUnreadable { why: why.to_owned() });
        }
        let planned = self.trial.frames();
        let sent: u64 = by_stream.iter().map(|sent| sent.frames).sum();
        if sent < planned {
            tester.add(Remark::TooFewSent { sent: Quantity::number(sent), planned: Quantity::number(planned) });
        }
        if tester.late {
            tester.add(Remark::Late { by: tester.max_lateness.time() });
        }
        if self.trackers.iter().zip(by_stream).any(|(tracker, sent)| tracker.saw_beyond(sent.frames)) {
            tester.add(Remark::FramesNotSentHere);
        }
        if self.trackers.iter().any(Tracker::saw_time_run_backwards) {
            tester.add(Remark::ClocksDisagree);
        }
    }
}
