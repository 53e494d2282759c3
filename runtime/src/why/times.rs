//! Finds loss that is confined to a part of the trial, or that repeats at a fixed interval.

use std::ops::Range;

use trafspec_ir::program::{Metric, Statistic};
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_ir::units::Time;

use super::words::{between, count};
use super::{CHANCE, Explainer, Subject};
use crate::evidence::frame_name;
use crate::results::{LostFrames, WhyCode};

/// So many runs of lost frames are each given with their times.
const FEW_RUNS: u64 = 3;
/// A pattern is looked for among so many runs, and must come round so many times.
const LONGEST_PATTERN: usize = 64;
const FEWEST_ROUNDS: usize = 5;

/// A pattern of losses that repeats.
#[derive(Clone, Copy)]
pub(super) struct Rhythm {
    /// Of every `period` frames from `first` to `last`, `lost` were lost.
    pub lost: u64,
    period: u64,
    first: u64,
    last: u64,
}

/// Returns the shortest pattern that all the known runs of lost frames follow.
pub(super) fn rhythm(lost: &LostFrames) -> Option<Rhythm> {
    let runs = lost.runs();
    let length = |run: &Range<u64>| run.end - run.start;
    for pattern in 1..=LONGEST_PATTERN.min(runs.len() / FEWEST_ROUNDS) {
        let period = runs[pattern].start - runs[0].start;
        let is_repeat = |(run, next): (&Range<u64>, &Range<u64>)| *next == (run.start + period..run.end + period);
        if runs.iter().zip(&runs[pattern..]).all(is_repeat) {
            let lost = runs[..pattern].iter().map(length).sum();
            return Some(Rhythm { lost, period, first: runs[0].start, last: runs.last()?.end - 1 });
        }
    }
    None
}

impl Rhythm {
    pub fn describe(self, stream: &Stream) -> String {
        format!(
            "{} in every {} {} lost, in the same pattern from {} to {}",
            count(self.lost),
            count(self.period),
            if self.lost == 1 { "was" } else { "were" },
            frame_name(stream, self.first),
            frame_name(stream, self.last),
        )
    }
}

impl Explainer<'_> {
    /// The times are those of the plan, which a late tester did not keep.
    pub(super) fn sent_or_due(&self) -> &'static str {
        if self.results.tester.late { "due" } else { "sent" }
    }

    pub(super) fn explain_times(&mut self, subject: &Subject, id: StreamId, lost: &LostFrames) {
        let (stream, results) = self.stream(id);
        let sent = results.frames_sent();
        let Some(span) = lost.span() else { return };
        let when = |frames: &Range<u64>| {
            let first = stream.due(frames.start);
            format!("{}{}", between(first, stream.due(frames.end - 1)), self.nearby_event(first))
        };
        let verb = self.sent_or_due();
        let runs = lost.run_count as f64;
        let share = (span.end - span.start) as f64 / sent as f64;
        let text = if lost.run_count == 1 {
            let which = match (span.start == 0, span.end == sent) {
                (true, _) => format!("they are the first {}", count(lost.frames)),
                (_, true) => format!("they are the last {}{}", count(lost.frames), self.long_latency(id)),
                _ => format!("they are {} in a row", count(lost.frames)),
            };
            format!("every lost frame was {verb} {}; {which}", when(&span))
        } else if lost.run_count <= FEW_RUNS {
            let each = lost.runs().iter().map(|run| format!("{} {verb} {}", count(run.end - run.start), when(run)));
            format!("the lost frames are {} runs: {}", lost.run_count, Vec::from_iter(each).join("; "))
        } else if runs.ln() + (runs - 1.0) * share.ln() < CHANCE.ln() {
            // That is the chance that all the runs lie within this share of the stream, wherever the first one is.
            let within = count(span.end - span.start);
            format!(
                "every lost frame was {verb} {}; they are {} of the {within} {verb} then",
                when(&span),
                count(lost.frames)
            )
        } else {
            return;
        };
        self.add(subject, WhyCode::LostInTime, text);
    }

    /// Frames that come after the trial has settled count as lost, so a latency of that order is worth knowing.
    fn long_latency(&self, id: StreamId) -> String {
        let tallies = self.stream(id).1.classes.iter().flat_map(|class| &class.arrivals);
        let longest = tallies.filter_map(|(_, tally)| tally.latency.statistic(Statistic::Max)).max();
        let settle = self.trial.settle;
        match longest {
            Some(longest)
                if longest + longest > settle && self.results.measures(id, Metric::Latency(Statistic::Max)) =>
            {
                format!("; others took up to {longest}, and `settle` is {settle}")
            }
            _ => String::new(),
        }
    }

    /// Names the action or the change of a link that is nearest to the start of a loss, if one is near.
    fn nearby_event(&self, loss: Time) -> String {
        let events = &self.results.events;
        let actions = events.actions.iter().map(|run| (run.start, run.end, format!("`{}` began", run.name)));
        let changes = events.links.iter().flat_map(|link| {
            let port = &self.trial.port(link.port).name;
            link.changes.iter().map(move |change| (change.at, change.latest, format!("{port} went {}", change.state())))
        });
        // Frames that left just before an event may still have been on their way, and a link is seen to change late.
        let is_near = |start: Time, end: Time| start <= loss + Time::millis(50) && loss <= end + Time::millis(1000);
        let near = actions.chain(changes).filter(|(start, end, _)| is_near(*start, *end));
        match near.min_by_key(|(start, ..)| loss.max(*start) - loss.min(*start)) {
            Some((start, _, what)) if start <= loss => format!(", starting {} after {what}", loss - start),
            Some((start, _, what)) => format!(", starting {} before {what}", start - loss),
            None => String::new(),
        }
    }
}
