//! How a stall of the tester, or copies of a frame, limit what a result shows.

use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Metric, ResultRef};
use trafspec_ir::units::{Exact, Nanos};

use super::estimate::Estimate;
use crate::results::Summary;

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
