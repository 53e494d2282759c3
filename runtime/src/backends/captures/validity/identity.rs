//! Checks that the captures hold this trial, and no other like it.

use trafspec_ir::program::{Destination, Direction};
use trafspec_ir::units::Quantity;

use super::Validity;
use super::gaps::gaps;
use crate::backends::captures::pass::Pass;
use crate::backends::captures::run_record;
use crate::backends::captures::send_times::SendTimes;
use crate::backends::captures::source::Source;
use crate::backends::captures::unproven::{Scope, Unproven};
use crate::results::{Remark, StreamResults, TrialResults};

/// How many frames of a stream arrived, on any port and in any state.
fn arrivals(counted: &StreamResults) -> u64 {
    counted.total(|tally| tally.received() + tally.corrupted + tally.misdirected)
}

/// For each stream: whether the captures show its departures, or a host's refusal of its requests.
pub(super) fn shown_to_leave(pass: &Pass<'_>) -> Vec<bool> {
    let streams = pass.trial.numbered().zip(&pass.conformance.streams);
    let is_shown = streams.map(|((id, stream), own)| {
        pass.send_times.ports[stream.from.0].is_some()
            || own.leaving > 0
            || pass.arrivals.analyser.has_replies_instead(id)
    });
    is_shown.collect()
}

impl Validity<'_> {
    pub(super) fn check_identity(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        self.check_some_frame_was_seen(pass, sources);
        self.check_there_is_one_tag(pass);
    }

    /// What the tester did wrong in a run is just as wrong in the capture of that run.
    pub(super) fn check_recorded_runs(&mut self, sources: &[Source<'_>]) {
        for source in sources {
            let file = source.file.name.clone();
            if let Some(why) = run_record::fault(&source.file.reader) {
                self.tester.add(Remark::RunWasInvalid { file, why: why.to_owned() });
            } else if let Some(why) = run_record::doubt(&source.file.reader) {
                self.tester.add(Remark::RunWasInDoubt { file, why: why.to_owned() });
            }
        }
    }

    /// A stream that the device drops leaves no trace, and neither does one that was never sent. The arrivals of other
    /// streams prove nothing, because a test that lacks this one gives the same.
    pub(super) fn check_unseen_streams_were_sent(&mut self, results: &TrialResults, has_left: &[bool]) {
        if self.run_sent_this_trial {
            return;
        }
        let mut unseen = Vec::new();
        // The frames that one port replays come from one file, although those that are not IP are counted apart.
        let mut seen_replays = Vec::new();
        for ((stream, counted), &has_left) in self.trial.streams.iter().zip(&results.streams).zip(has_left) {
            if !has_left && arrivals(counted) == 0 {
                unseen.push(stream);
            } else if stream.replay.is_some() {
                seen_replays.push((stream.traffic, stream.from));
            }
        }
        unseen.retain(|stream| !seen_replays.contains(&(stream.traffic, stream.from)));
        for stream in unseen {
            let port = &self.trial.port(stream.from).name;
            let why = format!("nothing in the captures shows that `{}` was sent; give `--tx {port}=FILE`", stream.name);
            // A stream that is meant to arrive is also the load that the others were to be tested under.
            let scope = if stream.to == Destination::None { Scope::Unseen(stream.traffic) } else { Scope::Trial };
            self.unproven.push(Unproven { scope, why });
        }
    }

    /// Frames without a signature are known by their bytes, so those of another spec count as both foreign and lost.
    pub(super) fn check_unsigned_streams_were_found(&mut self, results: &TrialResults, send_times: &SendTimes) {
        let mut streams = self.trial.streams.iter().zip(&results.streams);
        let not_found = streams.find(|(stream, counted)| {
            let may_be_foreign = arrivals(counted) == 0 && counted.lost() > 0 && 2 * results.foreign >= stream.count;
            !stream.signed && stream.answer.is_none() && send_times.ports[stream.from.0].is_none() && may_be_foreign
        });
        if let Some((stream, _)) = not_found
            && !self.tester.has_faults()
            && !self.is_run_record
        {
            let foreign = Quantity::number(results.foreign);
            self.tester.add(Remark::UnsignedStreamNotFound { stream: stream.name.clone(), foreign });
        }
    }

    /// A device that drops everything and a capture of something else look alike, unless a departure was seen.
    fn check_some_frame_was_seen(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        let any_transmitted = pass.send_times.streams.iter().any(|stream| stream.frames > 0);
        let any_leaving = pass.observed.iter().any(|observed| observed.leaving > 0);
        let any_refused = self.trial.numbered().any(|(id, _)| pass.arrivals.analyser.has_replies_instead(id));
        if pass.arrived > 0 || any_transmitted || any_leaving || any_refused {
            return;
        }
        let all_gaps = gaps(sources, Direction::Rx).into_iter().chain(gaps(sources, Direction::Tx));
        let causes: String = all_gaps.map(|gap| format!("; {}", gap.why)).collect();
        self.tester.add(Remark::TrialNotInCaptures { causes });
    }

    fn check_there_is_one_tag(&mut self, pass: &Pass<'_>) {
        let Some(first) = pass.tag else { return };
        let describe = |(tag, &frames): (&u16, &u64)| format!("{tag} ({} frames)", Quantity::number(frames));
        let others: Vec<String> = pass.other_tags.iter().map(describe).collect();
        if !others.is_empty() {
            self.tester.add(Remark::SeveralTrials { first: first.number(), others: others.join(", ") });
        }
    }
}
