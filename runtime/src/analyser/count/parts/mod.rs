//! Counts the parts of one stream that its criteria and `track` ask for.
//!
//! The tracker decides what each arrival is, and tells this module. A stream with no such request has none of this.

mod counter;
mod outages;

use std::ops::Range;
use std::sync::Arc;

use trafspec_ir::parts::SentFields;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Time;

use self::counter::SelectionCounter;
pub(super) use self::counter::{Received, Stray};
use crate::analyser::Arrival;
use crate::results::{Missing, SelectionResults};

/// A run of received frames has at most this many.
pub(super) const LONGEST_RUN: usize = 64;

pub(super) struct PartCounters {
    selections: Vec<SelectionCounter>,
    /// These are the selections whose times hold the frames of `active_for`. A trial that is cut into hundreds of times
    /// by `.during` then pays for one at each frame.
    active: Vec<usize>,
    active_for: Range<u64>,
    /// There is one for each copy that must arrive, if an outage or a time of arrival is wanted.
    missing: Vec<Missing>,
    /// This is room for the part of each frame of a run.
    parts_of_run: [u32; LONGEST_RUN],
}

impl PartCounters {
    /// Returns `None` if nothing is asked of the stream's parts.
    pub fn new(stream: &Stream) -> Option<Box<Self>> {
        if stream.parts.is_empty() {
            return None;
        }
        let mut fields = SentFields::new(stream);
        let selections: Vec<SelectionCounter> =
            stream.parts.iter().filter_map(|request| SelectionCounter::new(stream, &mut fields, request)).collect();
        let copies = if selections.iter().any(SelectionCounter::wants_lost_frames) { stream.to.copies() } else { 0 };
        Some(Box::new(Self {
            selections,
            active: Vec::new(),
            active_for: 0..0,
            missing: vec![Missing::default(); copies as usize],
            parts_of_run: [0; LONGEST_RUN],
        }))
    }

    /// Finds the selections that may take one of these frames, and for which other frames that list holds.
    #[cold]
    fn activate(&mut self, frames: Range<u64>) {
        self.active.clear();
        self.active_for = 0..u64::MAX;
        for (number, selection) in self.selections.iter().enumerate() {
            let range = selection.range();
            if range.end <= frames.start {
                self.active_for.start = self.active_for.start.max(range.end);
            } else if range.start >= frames.end {
                self.active_for.end = self.active_for.end.min(range.start);
            } else {
                self.active.push(number);
            }
        }
    }

    /// Counts frames with successive indices that were received on one port. `arrival` gives each by its place in the run.
    #[inline(never)]
    pub fn receive<'f>(&mut self, run: &Received<'_>, arrival: impl Fn(usize) -> Arrival<'f>) {
        let frames = run.first..run.first + run.latencies.len() as u64;
        if let Some(missing) = self.missing.get_mut(run.copy) {
            missing.arrived_in_turn(frames.clone());
        }
        // The list may hold selections that have ended, so it is also renewed whenever another begins.
        if frames.start < self.active_for.start || frames.end > self.active_for.end {
            self.activate(frames);
        }
        let parts = &mut self.parts_of_run[..run.latencies.len()];
        for &number in &self.active {
            self.selections[number].receive(run, parts, &arrival);
        }
    }

    /// Counts a frame that arrived and was not received.
    #[cold]
    pub fn count_stray(&mut self, stray: Stray<'_>, port: PortId) {
        for selection in &mut self.selections {
            selection.count_stray(stray, port);
        }
    }

    /// Notes that a frame which has been counted came in fragments.
    pub fn count_fragmented(&mut self, index: Option<u64>, port: PortId) {
        for selection in &mut self.selections {
            selection.count_fragmented(index, port);
        }
    }

    /// Takes in the damaged frames that another analyser counted of the same stream.
    pub fn add_damaged(&mut self, other: &Self) {
        for (ours, theirs) in self.selections.iter_mut().zip(&other.selections) {
            ours.add_damaged(theirs);
        }
    }

    /// `window` is the time for which the stream's `frames` were really sent. Finding what was sent of the parts may
    /// visit `most_visits` frames.
    pub fn finish(self, stream: &Stream, frames: u64, window: Time, most_visits: u64) -> Vec<Arc<SelectionResults>> {
        let finish = |selection: SelectionCounter| {
            Arc::new(selection.finish(stream, frames, window, most_visits, &self.missing))
        };
        self.selections.into_iter().map(finish).collect()
    }
}
