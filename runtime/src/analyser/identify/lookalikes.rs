//! What identical frames leave in doubt, so that it cannot become a pass.

use trafspec_ir::program::{Destination, Need};
use trafspec_ir::trial::StreamId;

use crate::results::{Doubt, StreamResults, Uncertainty};

/// `lookalikes` are streams whose frames arrived looking alike. What became of each is known only if all their frames
/// came, and came once.
pub(crate) fn mark_lookalikes_unmeasured(lookalikes: &[usize], streams: &mut [StreamResults]) {
    let is_whole = |stream: &StreamResults| {
        stream.to != Destination::None && stream.lost() == 0 && stream.total(|tally| tally.duplicates) == 0
    };
    if lookalikes.iter().all(|&at| is_whole(&streams[at])) {
        return;
    }
    let why = "its unsigned frames arrive looking like another stream's; give each its own payload or IP `id`";
    for &at in lookalikes {
        streams[at].mark_unmeasured(Need::Arrivals, why);
        streams[at].mark_unmeasured(Need::Strays, why);
    }
}

/// Returns the doubt that a fault leaves among steps whose frames are identical: it may have been any of theirs.
/// `was_ambiguous` says that one of their frames arrived while two of them were on their way.
pub(crate) fn doubt_among_identical_steps(
    steps: &[StreamId],
    was_ambiguous: bool,
    streams: &mut [StreamResults],
) -> Option<Uncertainty> {
    let mut lost = 0;
    let mut extra = 0;
    for step in steps {
        let stream = &streams[step.index()];
        lost += stream.lost();
        extra += stream.total(|tally| tally.duplicates + tally.misdirected + tally.corrupted + tally.altered);
    }
    if lost > 0 && was_ambiguous {
        let why = "steps with identical frames were lost, and it is not known which; give each step a `size`";
        for step in steps {
            streams[step.index()].mark_unmeasured(Need::Timestamps, why);
            streams[step.index()].mark_unmeasured(Need::Order, why);
        }
    }
    let frames = lost + extra;
    (frames > 0).then(|| Uncertainty { port: None, doubt: Doubt::WhichStep, streams: steps.to_vec(), frames })
}

/// Returns the doubt that arises if `frames` of those that a stream received may be copies.
pub(crate) fn doubt_of_copies(id: StreamId, frames: u64, stream: &mut StreamResults) -> Uncertainty {
    let why = Doubt::MayBeCopies.reason();
    stream.mark_unmeasured(Need::Timestamps, why);
    stream.mark_unmeasured(Need::Order, why);
    // A search reads the counts without their limits, and must not take such a trial for a clean one.
    if stream.lost() == 0 && stream.total(|tally| tally.duplicates) == 0 {
        stream.mark_unmeasured(Need::Counts, why);
    }
    Uncertainty { port: None, doubt: Doubt::MayBeCopies, streams: vec![id], frames }
}

/// Returns the doubt that arises if a stream's duplicates may be the identical frames that it seems to have lost.
pub(crate) fn doubt_of_duplicates(id: StreamId, stream: &StreamResults) -> Option<Uncertainty> {
    let frames = stream.lost().min(stream.total(|tally| tally.duplicates));
    (frames > 0).then(|| Uncertainty { port: None, doubt: Doubt::MayBeLate, streams: vec![id], frames })
}

/// Returns the doubt that arises if a stream's device repeats frames, and a copy may have been taken for an identical
/// frame that came damaged.
pub(crate) fn doubt_of_damaged_twins(id: StreamId, stream: &StreamResults) -> Option<Uncertainty> {
    let frames = stream.total(|tally| tally.corrupted);
    let repeats_frames = stream.total(|tally| tally.duplicates) > 0;
    (frames > 0 && repeats_frames).then(|| Uncertainty {
        port: None,
        doubt: Doubt::MayBeCopies,
        streams: vec![id],
        frames,
    })
}

/// Returns the doubt that a fault leaves among a stream's classes, if its frames differ in nothing but their DSCP.
pub(crate) fn doubt_among_classes(id: StreamId, stream: &StreamResults) -> Option<Uncertainty> {
    let frames = stream.lost() + stream.total(|tally| tally.duplicates + tally.misdirected);
    (frames > 0).then(|| Uncertainty { port: None, doubt: Doubt::WhichClass, streams: vec![id], frames })
}
