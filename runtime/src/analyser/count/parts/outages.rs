//! Finds each part's longest outage, once it is known which frames never came.
//!
//! This cannot be done as frames arrive, because a gap may yet be filled by one that was only overtaken.
//!
//! For example, two parts take turns, and frames 2, 3 and 4 are lost. The first part's outage opens at frame 2 and is
//! closed by frame 6. The second's opens at frame 3 and is closed by frame 5. Frames are visited only while some outage
//! is open, so a trial without loss costs nothing.

use std::collections::HashMap;
use std::ops::Range;

use trafspec_ir::parts::{Partition, PlanClock};
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Nanos;

use crate::results::{Missing, OpenOutage, PartOutage};

const NEVER: u64 = u64::MAX;
/// An outage is followed beyond `.during` for this many frames, or for as many as that time has if they are more.
const FRAMES_FOLLOWED: u64 = 1 << 18;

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
                outages[part].longest = outages[part].longest.max(length(&clock, losses.open_since, index));
                losses.open_since = NEVER;
                open -= 1;
            }
        }
        index = if open > 0 { index + 1 } else { lost.peek().copied().unwrap_or(NEVER) };
    }
    // The last round has the last frame of each part.
    for index in last_visited.max(end.saturating_sub(partition.period().unwrap_or(NEVER)))..end {
        if let Some(losses) = losses.get_mut(partition.part_of(index) as usize) {
            losses.last = index;
        }
    }
    for (outage, losses) in outages.iter_mut().zip(&losses) {
        outage.ends_in_loss = losses.open_since != NEVER;
        outage.may_recur = losses.last != NEVER && end - losses.last <= 2 * losses.longest_pause;
    }

    let arrivals_end = missing.silent_from().min(frames);
    let followed_until = arrivals_end.min(end.saturating_add(FRAMES_FOLLOWED.max(end - start)));
    follow_open_outages(partition, &clock, missing, end..followed_until, &mut losses, &mut outages);
    let first_due = stream.due(0).nanos();
    let due = |index| Nanos(first_due.0 + clock.between(0, index).0);
    for (outage, losses) in outages.iter_mut().zip(losses).filter(|(_, losses)| losses.open_since != NEVER) {
        outage.longest = outage.longest.max(length(&clock, losses.open_since, losses.last));
        let last_frame = if end == frames { losses.last } else { frames - 1 };
        let over_at = (followed_until == arrivals_end).then(|| due(last_frame));
        outage.open = Some(OpenOutage { first_lost: due(losses.open_since), last_lost: due(losses.last), over_at });
    }
    outages
}

/// The frames of a burst are all due at once, and yet a loss among them must not read as no outage.
fn length(clock: &PlanClock<'_>, first_lost: u64, end: u64) -> Nanos {
    clock.between(first_lost, end).max(Nanos(1))
}

/// Closes the open outages with the `later` frames, which come after the time of `.during`. Those frames have no
/// numbered part, so they are known by their values.
fn follow_open_outages(
    partition: &Partition,
    clock: &PlanClock<'_>,
    missing: &Missing,
    later: Range<u64>,
    losses: &mut [Losses],
    outages: &mut [PartOutage],
) {
    if later.is_empty() {
        return;
    }
    let mut key = Vec::new();
    let mut open = HashMap::new();
    for (part, losses) in losses.iter().enumerate() {
        if losses.open_since != NEVER && partition.key_at_any_time(losses.open_since, &mut key) {
            open.insert(key.clone(), part);
        }
    }
    let mut lost = missing.skipped_from(later.start).peekable();
    for index in later {
        if open.is_empty() {
            return;
        }
        let is_lost = lost.next_if_eq(&index).is_some();
        if !partition.key_at_any_time(index, &mut key) {
            continue;
        }
        let Some(&part) = open.get(&key) else { continue };
        if is_lost {
            losses[part].last = index;
        } else {
            outages[part].longest = outages[part].longest.max(length(clock, losses[part].open_since, index));
            losses[part].open_since = NEVER;
            open.remove(&key);
        }
    }
}

/// Returns the first and the last of these frames that did not arrive.
pub(super) fn first_and_last_lost(frames: Range<u64>, missing: &Missing) -> Option<[u64; 2]> {
    let mut skipped = missing.skipped_from(frames.start).take_while(|&index| index < frames.end);
    let first_skipped = skipped.next();
    let silent_from = missing.silent_from().max(frames.start);
    if silent_from < frames.end {
        return Some([first_skipped.unwrap_or(silent_from), frames.end - 1]);
    }
    first_skipped.map(|first| [first, skipped.last().unwrap_or(first)])
}
