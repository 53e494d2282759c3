//! Whether a trial's actions and probes ran while the traffic that a criterion reads was being sent.

use std::collections::BTreeMap;

use trafspec_ir::program::{Metric, ResultRef, Subject, TrafficId};
use trafspec_ir::units::{Exact, Time};

use super::{ActionRun, ProbeSamples, StreamResults, TrialResults};

/// A busy host can hold up any command for less than this.
const HELD_UP_MILLIS: u64 = 500;

fn frames_sent(stream: &StreamResults) -> u64 {
    stream.classes.iter().map(|class| class.frames).sum()
}

/// The time from one of a stream's frames, or bursts, to the next.
fn slot(stream: &StreamResults) -> Time {
    let slots = frames_sent(stream).div_ceil(stream.cadence.burst.max(1)).max(1);
    Time(stream.window.0 / slots.into())
}

/// When the last frame that a result reads of a stream left, and when its slot ended. `None` if it reads none.
fn ending(stream: &StreamResults, result: &ResultRef) -> Option<(Time, Time)> {
    let mut end = stream.start + stream.window;
    if let Some((from, to)) = result.selectors.during {
        if to <= stream.start || end <= from {
            return None;
        }
        end = end.min(to);
    }
    Some((end - slot(stream), end))
}

/// Any of the traffic may be what provokes the frames of a `listen`.
fn traffic_behind(subject: &Subject) -> &Subject {
    if matches!(subject, Subject::Listen(_)) { &Subject::All } else { subject }
}

impl TrialResults {
    /// Why a pass on this result says nothing of an action or a `link` statement, if it does not.
    ///
    /// A command may take effect only as it ends. Traffic that was to go on beyond the start of an action, and sent no
    /// frame after its end, may never have met it.
    pub(crate) fn why_action_unmet(&self, result: &ResultRef) -> Option<String> {
        let subject = &result.subject;
        if (self.events.actions.is_empty() && self.events.links.is_empty())
            || matches!(subject, Subject::Probe(_) | Subject::Action(_) | Subject::Link(_))
        {
            return None;
        }
        if matches!(result.metric, Metric::Outage | Metric::LongestOutage) && self.acts_only_after_traffic() {
            return Some(
                "every timed action came after the traffic had ended, so no frame could show its outage; lower its \
                 `after`, or send for longer"
                    .to_owned(),
            );
        }
        let subject = traffic_behind(subject);
        // A flow lasts until its last step.
        let mut endings: BTreeMap<TrafficId, (Time, Time)> = BTreeMap::new();
        for stream in self.streams_of(subject) {
            let is_covered = match subject {
                Subject::Class(code) => stream.classes.iter().any(|class| class.dscp == Some(*code)),
                Subject::Port(port) => stream.to.ports().is_empty() || stream.to.ports().contains(port),
                _ => true,
            };
            if is_covered && let Some(ending) = ending(stream, result) {
                let latest = endings.entry(stream.traffic).or_default();
                *latest = ending.max(*latest);
            }
        }
        let remedy = if result.selectors.during.is_some() { "end the `.during` later" } else { "send it for longer" };
        for ActionRun { name: action, first_due, end: ended, .. } in &self.events.actions {
            let Some(due) = first_due else { continue };
            if let Some((last_frame, _)) = endings.values().find(|(last_frame, end)| due < end && last_frame < ended) {
                return Some(format!(
                    "the action `{action}` was due at {due} and ended at {ended}, but traffic that this reads sent its \
                     last frame at {last_frame}, so it may never have met the action; {remedy}"
                ));
            }
        }
        for change in self.events.links.iter().flat_map(|link| &link.changes).filter(|change| change.by_tester) {
            if let Some((last_frame, _)) =
                endings.values().find(|(last_frame, end)| *last_frame < change.at && change.at < *end)
            {
                return Some(format!(
                    "a link went {} at {}, but traffic that this reads sent its last frame at {last_frame}, so it never \
                     met the change; {remedy}",
                    change.state(),
                    change.at
                ));
            }
        }
        None
    }

    /// Whether the trial has timed actions, and neither they nor a link did anything while it sent.
    fn acts_only_after_traffic(&self) -> bool {
        let end = self.streams.iter().map(|stream| stream.start + stream.window).max().unwrap_or_default();
        let mut actions = self.events.actions.iter();
        let mut changes = self.events.links.iter().flat_map(|link| &link.changes);
        !self.events.actions.is_empty()
            && actions.all(|run| run.first_due.unwrap_or(run.start) >= end)
            && changes.all(|change| change.earliest >= end)
    }

    /// How many of a result's frames a late tester may have held back while an action or a link change took effect.
    ///
    /// The effect may come at any time after the event, so only lateness that was over by then is harmless.
    pub(crate) fn frames_late_for_event(&self, result: &ResultRef) -> Option<Exact> {
        if !self.tester.late {
            return None;
        }
        let actions = self.events.actions.iter().map(|run| run.start);
        let changes = self.events.links.iter().flat_map(|link| &link.changes).map(|change| change.earliest);
        let first_event = actions.chain(changes).min()?;
        if self.tester.late_until.is_some_and(|until| until.time() < first_event) {
            return None;
        }
        let mut frames = Exact::ZERO;
        for stream in self.streams_of(traffic_behind(&result.subject)) {
            let slot = slot(stream);
            if slot.0.is_positive() && ending(stream, result).is_some_and(|(_, end)| end > first_event) {
                let slots = (self.tester.max_lateness.time().0 / slot.0).floor() + Exact::ONE;
                frames += slots * (stream.cadence.burst * stream.to.copies().max(1)).into();
            }
        }
        frames.is_positive().then_some(frames)
    }

    /// Why the samples of a probe may have missed what the traffic did to it, if they may.
    pub(crate) fn why_unwatched(&self, probe: &ProbeSamples) -> Option<String> {
        // This has the start, the end and the frames of each stream or flow. A flow loads the device between its steps too.
        let mut sends: BTreeMap<TrafficId, (Time, Time, u64)> = BTreeMap::new();
        for stream in &self.streams {
            let (start, end, frames) = sends.entry(stream.traffic).or_insert((stream.start, stream.start, 0));
            *start = stream.start.min(*start);
            *end = (stream.start + stream.window).max(*end);
            *frames += frames_sent(stream);
        }
        let start = sends.values().map(|&(start, ..)| start).min()?;
        let end = sends.values().map(|&(_, end, _)| end).max()?;
        // A device that is too busy to answer is at the very peak that the probe is there to find.
        let quickest = probe.durations.iter().copied().min().unwrap_or_default();
        let longest_usual =
            (probe.every * Exact::whole(2)).max(quickest * Exact::whole(4)) + Time::millis(HELD_UP_MILLIS);
        let mut readings = Vec::new();
        for (number, &(began, _)) in probe.samples.iter().enumerate() {
            let took = probe.durations.get(number).copied().unwrap_or_default();
            if took > longest_usual && began < end && began + took > start {
                return Some(format!(
                    "the probe gave no answer for {took} from {began} on, while traffic was being sent; use a command \
                     that answers under load, or raise `every` if such a gap does not matter"
                ));
            }
            // The first sample is due before any frame.
            if number > 0 {
                readings.push((began, began + took));
            }
        }
        // A sample beside a trickle says nothing of the load, but a few frames that teach addresses need none.
        let mut watched_frames = 0;
        let mut unwatched_frames = 0;
        for (start, end, frames) in sends.into_values() {
            let next = readings.get(readings.partition_point(|&(began, _)| began <= start));
            if next.is_some_and(|&(_, ended)| ended <= end) {
                watched_frames += frames;
            } else {
                unwatched_frames += frames;
            }
        }
        if watched_frames >= unwatched_frames {
            return None;
        }
        Some(
            "the probe gave no sample while most of the traffic was being sent; lower `every`, or send for longer"
                .to_owned(),
        )
    }
}
