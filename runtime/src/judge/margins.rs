//! How a stall of the tester, its stretched bursts, or copies of a frame, limit what a result shows.

use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Direction, Metric, ResultRef, Statistic};
use trafspec_ir::units::{Exact, Nanos, Time};

use super::estimate::Estimate;
use super::observations::counts_conversations;
use crate::procedures::UNBOUNDED;
use crate::results::{Summary, TrialResults};

/// Lateness that any lab allows by default is a host's ordinary noise, and is not taken for a stall.
fn is_stall(lateness: Nanos) -> bool {
    lateness.time() > Tolerance::default().lateness
}

/// A stalled tester sends nothing, so an outage in that time takes no frames.
pub(super) fn allow_for_stall(estimate: &mut Estimate, metric: Metric, lateness: Nanos) {
    if metric == Metric::Outage && is_stall(lateness) {
        let stall = lateness.time();
        let why = format!("the tester was held up for {stall}, and sees no outage meanwhile; run on an idle host");
        estimate.widen(estimate.measured.value, estimate.most().value + stall.0, &why);
    }
}

/// The device may have been spared what would have made it lose or delay frames.
pub(super) fn allow_for_timing(estimate: &mut Estimate, result: &ResultRef, results: &TrialResults, summary: &Summary) {
    // A burst fills queues that any stream may share.
    if let Some(why) = results.tester.eased_load() {
        allow_for_spared_frames(estimate, result.metric, summary, UNBOUNDED, UNBOUNDED, &why);
        if let Metric::Pps(Direction::Tx) | Metric::Bps(Direction::Tx) | Metric::L2Bps(Direction::Tx) = result.metric {
            estimate.widen(Exact::ZERO, estimate.measured.value, &why);
        }
    }
    if let Some(frames) = results.frames_late_for_event(result) {
        let stall = results.tester.max_lateness.time();
        let why = why_event_was_missed(results);
        allow_for_spared_frames(estimate, result.metric, summary, frames, stall.0, &why);
        // A filter may as well have been open in that time, or a path doubled.
        let is_unwanted = matches!(
            result.metric,
            Metric::Misdirected | Metric::Duplicates | Metric::Corrupted | Metric::Altered | Metric::Reordered
        );
        let measured = estimate.measured.value;
        if is_unwanted {
            estimate.widen(measured, measured + frames, &why);
        } else if result.metric.counts_arrivals() && summary.expects_nothing() {
            estimate.widen(measured, summary.with_extra_frames(result.metric, frames), &why);
        }
    }
}

/// Frames may be missing only because they were still in a queue, and they would have been the slowest.
pub(super) fn allow_for_queued_frames(estimate: &mut Estimate, metric: Metric, settle: Time, summary: &Summary) {
    if !matches!(metric, Metric::Latency(statistic) if statistic != Statistic::Min) {
        return;
    }
    let lacks_frames = summary.get(Metric::Lost).value().is_some_and(|lost| lost.value > Exact::ZERO);
    let longest = summary.get(Metric::Latency(Statistic::Max)).value();
    if lacks_frames && longest.is_some_and(|longest| longest.value >= settle.0 * Exact::ratio(9, 10)) {
        let why = "frames took as long as `settle`, so the lost ones may still be queued; raise `settle`";
        estimate.widen(estimate.measured.value, UNBOUNDED, why);
    }
}

pub(super) fn why_event_was_missed(results: &TrialResults) -> String {
    format!(
        "the tester was held up for {}, so frames may have missed what an action or a link did to the device; run on an \
         idle host or, if that will do, raise `tolerance.lateness`",
        results.tester.max_lateness.time()
    )
}

/// Allows for up to `frames` more to be lost, or to be held for `time` longer.
fn allow_for_spared_frames(
    estimate: &mut Estimate,
    metric: Metric,
    summary: &Summary,
    frames: Exact,
    time: Exact,
    why: &str,
) {
    let count = |metric| summary.get(metric).value().map_or(Exact::ZERO, |count| count.value);
    let measured = estimate.measured.value;
    let frames = frames.min(count(Metric::Received));
    if frames.is_zero() {
        return;
    }
    match metric {
        Metric::Lost => estimate.widen(measured, measured + frames, why),
        Metric::Loss => {
            let due = count(Metric::Received) + count(Metric::Lost);
            estimate.widen(measured, measured + frames / due, why);
        }
        Metric::Latency(Statistic::Min) => {}
        // A few frames move only the worst figures.
        Metric::Latency(Statistic::Max) | Metric::Jitter(Statistic::Max) | Metric::Outage | Metric::LongestOutage => {
            estimate.widen(measured, measured + time, why);
            estimate.may_hide_loss = true;
        }
        Metric::Latency(_) | Metric::Jitter(_) if frames == count(Metric::Received) => {
            estimate.widen(measured, measured + time, why)
        }
        _ if metric.counts_arrivals() || counts_conversations(metric) => {
            let whole = match metric {
                Metric::Completed | Metric::Cps => count(Metric::Completed),
                Metric::Transactions | Metric::Tps => count(Metric::Transactions),
                _ => count(Metric::Received),
            };
            // What arrived does show that the device forwards, so `received > 0` stands.
            if whole > Exact::ONE {
                estimate.widen(measured * ((whole - frames).max(Exact::ONE) / whole), measured, why);
            }
        }
        _ => {}
    }
}

/// Says so if most frames of a `.during` may have left after its end.
pub(super) fn why_window_was_missed(result: &ResultRef, lateness: Nanos) -> Option<String> {
    let (from, to) = result.selectors.during?;
    let stall = lateness.time();
    if !is_stall(lateness) || stall + stall <= to - from {
        return None;
    }
    Some(format!(
        "the tester was held up for {stall}, so these frames may have left at another time; run on an idle host"
    ))
}

/// Damaged frames that may all be another stream's do not show that any frame of this one came in one piece.
pub(super) fn allow_for_frames_of_others(estimate: &mut Estimate, summary: &Summary, in_doubt: Option<(u64, &str)>) {
    let Some((frames, why)) = in_doubt else { return };
    let count = |metric| summary.get(metric).value().map_or(Exact::ZERO, |count| count.value);
    if count(Metric::Received).is_zero() && count(Metric::Corrupted) <= frames.into() {
        estimate.widen(estimate.measured.value, UNBOUNDED, why);
    }
}

/// `fragmented` counts arrivals. Copies must not stand in for frames that came in one piece, or not at all.
pub(super) fn allow_for_fragmented_copies(estimate: &mut Estimate, summary: &Summary) {
    let count = |metric| summary.get(metric).value().map_or(Exact::ZERO, |count| count.value);
    let copies = count(Metric::Duplicates) + (count(Metric::Corrupted) - count(Metric::Lost)).max(Exact::ZERO);
    let measured = estimate.measured.value;
    if copies.is_positive() && measured > Exact::ONE {
        let why = "some frames arrived more than once, and each arrival counts; see `duplicates` and `corrupted`";
        estimate.widen((measured - copies).max(Exact::ONE), measured, why);
    }
}

/// A second copy of a fragment makes no whole packet, and so counts as corrupted although its frame was received.
pub(super) fn allow_for_copied_fragments(estimate: &mut Estimate, summary: &Summary) {
    let count = |metric| summary.get(metric).value().map_or(Exact::ZERO, |count| count.value);
    let copies = (count(Metric::Corrupted) - count(Metric::Lost)).min(count(Metric::Fragmented));
    if copies.is_positive() {
        let why = "more frames arrived than were sent, and a copy whose fragments make no whole packet counts as \
                   corrupted; ask for `corrupted == 0` too";
        estimate.widen(estimate.measured.value, estimate.measured.value + copies, why);
    }
}

/// `altered` counts received frames, and the copy that came second may be the one with the wrong headers.
pub(super) fn allow_for_altered_copies(estimate: &mut Estimate, summary: &Summary, altered_copies: u64) {
    let duplicates = summary.get(Metric::Duplicates).value().map_or(Exact::ZERO, |count| count.value);
    let copies = duplicates.min(altered_copies.into());
    if copies.is_positive() {
        let why = "duplicates arrived that differ from `arrives`, and `altered` counts only received frames; ask for \
                   `duplicates == 0` too";
        estimate.widen(estimate.measured.value, estimate.measured.value + copies, why);
    }
}
