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
use crate::results::{Remark, TrialResults};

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

    /// A stream that should be dropped leaves no trace, so some other frame must show that its port sent at all.
    pub(super) fn check_dropped_streams_were_sent(&mut self, pass: &Pass<'_>) {
        if self.is_run_record {
            return;
        }
        let mut some_arrived = vec![false; self.trial.ports.len()];
        let mut some_left = vec![false; self.trial.ports.len()];
        for (stream, own) in self.trial.streams.iter().zip(&pass.conformance.streams) {
            some_arrived[stream.from.0] |= own.arrivals.seen > 0;
            some_left[stream.from.0] |= own.leaving > 0;
        }
        for (stream, own) in self.trial.streams.iter().zip(&pass.conformance.streams) {
            let from = stream.from.0;
            // A capture that has the port's other frames as they leave would have this stream's too.
            let may_have_been_sent = if some_left[from] { own.leaving > 0 } else { some_arrived[from] };
            if stream.to == Destination::None && pass.send_times.ports[from].is_none() && !may_have_been_sent {
                let port = &self.trial.port(stream.from).name;
                let why =
                    format!("nothing in the captures shows that `{}` was sent; give `--tx {port}=FILE`", stream.name);
                self.unproven.push(Unproven { scope: Scope::Dropped(stream.traffic), why });
            }
        }
    }

    /// Frames without a signature are known by their bytes, so those of another spec count as both foreign and lost.
    pub(super) fn check_unsigned_streams_were_found(&mut self, results: &TrialResults, send_times: &SendTimes) {
        let mut streams = self.trial.streams.iter().zip(&results.streams);
        let not_found = streams.find(|(stream, counted)| {
            let seen = counted.total(|tally| tally.received() + tally.corrupted + tally.misdirected);
            let may_be_foreign = seen == 0 && counted.lost() > 0 && 2 * results.foreign >= stream.count;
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
        if pass.arrived > 0 || any_transmitted || any_leaving || pass.arrivals.analyser.has_replies_instead() {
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
