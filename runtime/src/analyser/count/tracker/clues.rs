//! Keeps the first harmed frames of a stream, and which frames it lost. No intact frame in its turn comes here.

use super::Tracker;
use crate::analyser::{Arrival, Flaw};
use crate::results::{Example, HarmedFrames, StreamClues};

impl Tracker<'_> {
    fn harmed(&mut self) -> &mut HarmedFrames {
        self.harmed.get_or_insert_default()
    }

    /// Notes a frame that is being counted with this flaw.
    pub(super) fn note_flawed(&mut self, flaw: Flaw, index: Option<u64>, arrival: Arrival<'_>) {
        let harmed = self.harmed();
        let first = match flaw {
            Flaw::Misdirected => &mut harmed.misdirected,
            Flaw::Altered => &mut harmed.altered,
            Flaw::Corrupted => &mut harmed.corrupted,
        };
        let Arrival { port, bytes, time, checksum_pending } = arrival;
        first.get_or_insert_with(|| Example { index, port, time, bytes: bytes.to_vec(), checksum_pending });
    }

    /// Notes a corrupted or misdirected frame that has been counted, and whether it came in fragments.
    pub fn note_damaged(&mut self, index: Option<u64>, arrival: Arrival<'_>, was_fragmented: bool) {
        if !self.expects(arrival.port) {
            self.note_flawed(Flaw::Misdirected, index, arrival);
        } else if was_fragmented {
            self.harmed().in_fragments += 1;
        } else {
            self.note_flawed(Flaw::Corrupted, index, arrival);
        }
    }

    #[cold]
    pub(super) fn note_duplicate(&mut self, index: u64) {
        self.harmed().first_duplicate.get_or_insert(index);
    }

    /// `highest` is the highest index that had arrived on the frame's port.
    #[cold]
    pub(super) fn note_reordered(&mut self, index: u64, highest: u64) {
        let harmed = self.harmed();
        harmed.first_reordered.get_or_insert(index);
        harmed.furthest_behind = harmed.furthest_behind.max(highest - index);
    }

    /// Returns all that was kept. The copies of the stream share `most_runs` runs of lost frames.
    pub fn take_clues(&mut self, frames_sent: u64, most_runs: usize) -> StreamClues {
        let runs_for_a_copy = (most_runs / self.windows.len().max(1)).max(StreamClues::FEWEST_RUNS);
        let lost = self.windows.iter_mut().map(|window| window.take_lost(frames_sent, runs_for_a_copy)).collect();
        StreamClues { lost, harmed: self.harmed.take() }
    }
}
