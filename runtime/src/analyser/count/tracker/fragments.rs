//! Counts the frames that arrived in IP fragments.

use trafspec_ir::program::{Need, PortId};

use super::Tracker;
use crate::results::StreamResults;

const OWN_FRAGMENTS: &str = "the stream sends fragments itself, and damaged ones cannot be told from the device's";

impl Tracker<'_> {
    /// Notes that a frame which has been counted came in fragments. On a wrong port it is only misdirected.
    pub fn count_fragmented(&mut self, index: u64, port: PortId) {
        self.count_fragmented_in(self.classes.of(index), Some(index), port);
    }

    pub(super) fn count_fragmented_in(&mut self, class: usize, index: Option<u64>, port: PortId) {
        let number = self.path_number(port);
        if number >= self.destinations {
            return;
        }
        self.paths[number].tallies[class].fragmented += 1;
        if let Some(parts) = &mut self.parts {
            parts.count_fragmented(index, port);
        }
    }
}

/// Takes `fragmented` away from a stream that may send fragments, unless none of its frames was counted there.
pub(super) fn doubt_own_fragments(sends_fragments: bool, results: &mut StreamResults) {
    if sends_fragments && results.total(|tally| tally.fragmented) > 0 {
        results.mark_unmeasured(Need::Fragments, OWN_FRAGMENTS);
    }
}
