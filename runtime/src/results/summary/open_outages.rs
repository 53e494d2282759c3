//! Finds the end of the outages that took a stream's last frames of a part.
//!
//! A plain stream has nothing more to show. But a step of a flow is followed by others, and a later frame that the same
//! side sent, and that was received, ends the outage. The other side's frames say nothing of this direction.

use std::collections::{HashMap, HashSet};

use trafspec_ir::program::{Destination, Side, Subject, TrafficId};
use trafspec_ir::units::Nanos;

use super::part::{PartFigures, span_of};
use crate::results::{OpenOutage, PartCounts, StreamResults, Tally, TrialResults};

/// The open outage of one copy of one stream.
pub(super) struct Open<'a> {
    pub stream: &'a StreamResults,
    pub copy: usize,
    pub outage: OpenOutage,
}

/// A flow, and whether the side is its client.
type Sender = (TrafficId, bool);

fn sender_of(stream: &StreamResults) -> Option<Sender> {
    Some((stream.traffic, stream.step.as_ref()?.side == Side::Client))
}

/// When the frames that were received of one step were due.
#[derive(Clone, Copy)]
struct Received {
    first: Nanos,
    last: Nanos,
    /// From the first to the last, no two in succession were further apart than this.
    longest_gap: Nanos,
}

/// What was received of all the steps that one side sent.
#[derive(Default)]
struct Steps {
    /// These are in the order of their first frames.
    received: Vec<Received>,
    /// For each of those, this is the one that lasted longest of it and all before it.
    lasting: Vec<Received>,
}

impl Steps {
    fn sort(&mut self) {
        self.received.sort_unstable_by_key(|step| step.first);
        for &step in &self.received {
            let before = self.lasting.last().copied().filter(|before| before.last >= step.last);
            self.lasting.push(before.unwrap_or(step));
        }
    }

    /// Returns a time by which a frame that was due after `time` had been sent, and was then received.
    fn next_after(&self, time: Nanos) -> Option<Nanos> {
        let begun = self.received.partition_point(|step| step.first <= time);
        let of_next = self.received.get(begun).map(|step| step.first);
        let running = self.lasting[..begun].last().filter(|step| step.last > time);
        let of_running = running.map(|step| step.last.min(Nanos(time.0 + step.longest_gap.0)));
        of_next.into_iter().chain(of_running).min()
    }
}

/// Gathers the steps of a part by their sender and the number of their copy.
fn steps_of(counts: &[PartCounts<'_>]) -> HashMap<(Sender, usize), Steps> {
    let mut all: HashMap<_, Steps> = HashMap::new();
    for part in counts {
        let Some(sender) = sender_of(part.stream) else { continue };
        let destinations = part.stream.to.ports();
        let ports_per_copy = if matches!(part.stream.to, Destination::Any(_)) { destinations.len() } else { 1 };
        for (copy, ports) in destinations.chunks(ports_per_copy).enumerate() {
            if let Some([first, last]) = ports.iter().map(|&port| part.received_due(port)).fold(None, span_of) {
                let longest_gap = Nanos(part.sent.longest_interval.0 + part.outage(copy).longest.0);
                all.entry((sender, copy)).or_default().received.push(Received { first, last, longest_gap });
            }
        }
    }
    all.values_mut().for_each(Steps::sort);
    all
}

impl TrialResults {
    /// Adds the open outages of the part that has these `counts` to its figures.
    pub(super) fn end_outages(&self, figures: &mut PartFigures, counts: &[PartCounts<'_>], open: &[Open<'_>]) {
        if open.is_empty() {
            return;
        }
        let steps = steps_of(counts);
        let whole_steps = counts.iter().filter(|part| part.selection.request.selectors.during.is_none());
        let counted: HashSet<*const StreamResults> = whole_steps.map(|part| std::ptr::from_ref(part.stream)).collect();
        let mut uncounted_until = HashMap::new();
        for &Open { stream, copy, outage } in open {
            let Some(over_at) = outage.over_at else {
                figures.is_outage_end_unseen = true;
                continue;
            };
            let Some(sender) = sender_of(stream) else {
                figures.outage_never_ended = true;
                continue;
            };
            if let Some(end) = steps.get(&(sender, copy)).and_then(|steps| steps.next_after(over_at)) {
                figures.longest_outage = figures.longest_outage.max(Nanos(end.0 - outage.first_lost.0));
                continue;
            }
            // The selectors may have left out the steps that show its end.
            let last_two = uncounted_until.entry(sender).or_insert_with(|| self.last_uncounted(sender, &counted));
            let is_later = |other: &&StreamResults| (other.start + other.window).nanos() > outage.last_lost;
            if last_two.iter().any(|other| !std::ptr::eq(*other, stream) && is_later(other)) {
                figures.is_outage_end_unseen = true;
            } else {
                figures.outage_never_ended = true;
            }
        }
    }

    /// Returns the two last steps of a side of which frames were received that the part may not count. There are two
    /// because one may be the step that is asked about.
    fn last_uncounted(&self, sender: Sender, counted: &HashSet<*const StreamResults>) -> Vec<&StreamResults> {
        let mut steps = self.streams_of(&Subject::Traffic(vec![sender.0]));
        steps.retain(|&step| sender_of(step) == Some(sender) && !counted.contains(&std::ptr::from_ref(step)));
        steps.into_iter().rev().filter(|step| step.total(Tally::received) > 0).take(2).collect()
    }
}
