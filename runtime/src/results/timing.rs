//! Whether a trial's actions and probes ran while the traffic that a criterion reads was being sent.

use std::collections::BTreeMap;

use trafspec_ir::program::{Subject, TrafficId};
use trafspec_ir::units::{Exact, Time};

use super::{ActionRun, ProbeSamples, StreamResults, TrialResults};

/// A busy host can hold up any command for less than this.
const HELD_UP_MILLIS: u64 = 500;

/// When the last frame of a stream left, and when its last slot ended.
fn ending(stream: &StreamResults) -> (Time, Time) {
    let end = stream.start + stream.window;
    let frames: u64 = stream.classes.iter().map(|class| class.frames).sum();
    let slots = frames.div_ceil(stream.cadence.burst.max(1)).max(1);
    (end - Time(stream.window.0 / slots.into()), end)
}

impl TrialResults {
    /// Why a pass on this subject says nothing of an action, if it does not.
    ///
    /// A command may take effect only as it ends. Traffic that was to go on beyond the start of an action, and sent no
    /// frame after its end, may never have met it.
    pub(crate) fn why_action_unmet(&self, subject: &Subject) -> Option<String> {
        if self.events.actions.is_empty()
            || matches!(subject, Subject::Probe(_) | Subject::Action(_) | Subject::Link(_))
        {
            return None;
        }
        // Any of the traffic may be what provokes the frames of a `listen`.
        let subject = if matches!(subject, Subject::Listen(_)) { &Subject::All } else { subject };
        // A flow lasts until its last step.
        let mut endings: BTreeMap<TrafficId, (Time, Time)> = BTreeMap::new();
        for stream in self.streams_of(subject) {
            let is_covered = match subject {
                Subject::Class(code) => stream.classes.iter().any(|class| class.dscp == Some(*code)),
                Subject::Port(port) => stream.to.ports().is_empty() || stream.to.ports().contains(port),
                _ => true,
            };
            if is_covered {
                let latest = endings.entry(stream.traffic).or_default();
                *latest = ending(stream).max(*latest);
            }
        }
        for ActionRun { name: action, first_due, end: ended, .. } in &self.events.actions {
            let Some(due) = first_due else { continue };
            if let Some((last_frame, _)) = endings.values().find(|(last_frame, end)| due < end && last_frame < ended) {
                return Some(format!(
                    "the action `{action}` was due at {due} and ended at {ended}, but traffic that this reads sent its \
                     last frame at {last_frame}, so it may never have met the action; send it for longer"
                ));
            }
        }
        None
    }

    /// Why the samples of a probe may have missed what the traffic did to it, if they may.
    pub(crate) fn why_unwatched(&self, probe: &ProbeSamples) -> Option<String> {
        let start = self.streams.iter().map(|stream| stream.start).min()?;
        let end = self.streams.iter().map(|stream| stream.start + stream.window).max()?;
        // A device that is too busy to answer is at the very peak that the probe is there to find.
        let quickest = probe.durations.iter().copied().min().unwrap_or_default();
        let longest_usual =
            (probe.every * Exact::whole(2)).max(quickest * Exact::whole(4)) + Time::millis(HELD_UP_MILLIS);
        let mut was_read_under_load = false;
        for (number, &(began, _)) in probe.samples.iter().enumerate() {
            let took = probe.durations.get(number).copied().unwrap_or_default();
            if took > longest_usual && began < end && began + took > start {
                return Some(format!(
                    "the probe gave no answer for {took} from {began} on, while traffic was being sent; use a command \
                     that answers under load, or raise `every` if such a gap does not matter"
                ));
            }
            // The first sample is due before any frame.
            was_read_under_load |= number > 0 && began > start && began + took <= end;
        }
        if was_read_under_load {
            return None;
        }
        Some("the probe gave no sample while traffic was being sent; lower `every`, or send for longer".to_owned())
    }
}
