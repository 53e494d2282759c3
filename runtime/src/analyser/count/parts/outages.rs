//! Finds each part's longest outage, once it is known which frames never came.
//!
//! This cannot be done as frames arrive, because a gap may yet be filled by one that was only overtaken.
//!
//! For example, two parts take turns, and frames 2, 3 and 4 are lost. The first part's outage opens at frame 2 and is
//! closed by frame 6. The second's opens at frame 3 and is closed by frame 5. Frames are visited only while some outage
//! is open, so a trial without loss costs nothing.

use trafspec_ir::parts::{Partition, PlanClock};
use trafspec_ir::trial::Stream;

use crate::results::{Missing, PartOutage};

const NEVER: u64 = u64::MAX;

/// What is known of one part's losses so far, as indices of frames.
#[derive(Clone, Copy)]
struct Losses {
    /// This is the first lost frame of the outage that is open.
    open_since: u64,
    last: u64,
    /// This is the greatest distance between two of its losses in succession.
    longest_pause: u64,
}

/// `frames` of the stream were sent, and `missing` has those of one copy that did not arrive. The list is empty if no
/// selected frame was lost.
pub(super) fn find_outages(partition: &Partition, stream: &Stream, frames: u64, missing: &Missing) -> Vec<PartOutage> {
    let start = partition.range().start;
    let end = partition.range().end.min(frames);
    // After the last arrival all is lost, and one round of the parts is enough to open an outage in each.
    let silent_from = missing.silent_from().max(start);
    let last_visited = end.min(silent_from.saturating_add(partition.period().unwrap_or(NEVER)));
    let mut lost = missing.skipped_from(start).chain(silent_from..).peekable();
    let mut index = lost.peek().copied().unwrap_or(NEVER);
    if index >= last_visited {
        return Vec::new();
    }

    let clock = PlanClock::new(stream);
    let mut outages = vec![PartOutage::default(); partition.parts()];
    let mut losses = vec![Losses { open_since: NEVER, last: NEVER, longest_pause: 0 }; partition.parts()];
    let mut open = 0;
    while index < last_visited {
        let is_lost = lost.next_if_eq(&index).is_some();
        let part = partition.part_of(index) as usize;
        if let Some(losses) = losses.get_mut(part) {
            if is_lost {
                open += u64::from(losses.open_since == NEVER);
                losses.open_since = losses.open_since.min(index);
                losses.longest_pause = losses.longest_pause.max(index.saturating_sub(losses.last));
                losses.last = index;
            } else if losses.open_since != NEVER {
                outages[part].longest = outages[part].longest.max(clock.between(losses.open_since, index));
                losses.open_since = NEVER;
                open -= 1;
            }
        }
        index = if open > 0 { index + 1 } else { lost.peek().copied().unwrap_or(NEVER) };
    }
    for (outage, losses) in outages.iter_mut().zip(losses) {
        outage.is_endless = losses.open_since != NEVER;
        outage.may_recur = losses.last != NEVER && end - losses.last <= 2 * losses.longest_pause;
    }
    outages
}
