//! What makes a result of one part less sure than its counters say, beyond what holds for any result.

use trafspec_ir::program::{Metric, ResultRef};
use trafspec_ir::units::{Exact, Nanos, Quantity};

use super::estimate::{Estimate, Strays, in_order};
use crate::procedures::UNBOUNDED;
use crate::results::{ENDLESS, PartFigures, Summary, TrialResults, port_asked_about};

pub(super) const UNPLACED: &str =
    "damaged or misdirected frames arrived whose part cannot be told; ask about the whole stream";

pub(super) const UNHEARD: &str = "frames were lost while a link that they needed was down, so the device may not have \
                                  dropped them; ask with `.during` about a time when the link was up";

/// Adds the limits and the strays that only a part's results have. `in_doubt` is as `possible_strays` gives it.
pub(super) fn allow_for_part(
    estimate: &mut Estimate,
    result: &ResultRef,
    results: &TrialResults,
    summary: &Summary,
    in_doubt: Option<(u64, &str)>,
) {
    let Some(part) = summary.part() else { return };
    let measured = estimate.measured;
    let port = port_asked_about(&result.subject, result.at);
    let [maybe_corrupted, maybe_misdirected] = part.unplaced.map(Exact::from);
    match result.metric {
        Metric::LongestOutage => allow_for_sampling(estimate, part, results.tester.max_lateness),
        Metric::FirstArrival | Metric::LastArrival => {
            allow_for_tester_delay(estimate, part.first_due, results);
            let is_first = result.metric == Metric::FirstArrival;
            let with_times = |[first, last]: [Nanos; 2]| {
                if is_first { measured.value.min(first.time().0) } else { measured.value.max(last.time().0) }
            };
            if let Some(times) = part.stray_times {
                estimate.strays = strays(measured, with_times(times), summary.why_strays_matter());
            }
            // A dead port's own margin is left out, or nothing could be asked of when traffic left a failed path.
            let unseen = results.margins.iter().find(|margin| margin.hides_strays(port)).map(|margin| &*margin.why);
            let why = if part.untimed_strays > 0 { Some(UNTIMED) } else { in_doubt.map(|(_, why)| why).or(unseen) };
            let any_time = if is_first { part.first_due.unwrap_or_default().time().0 } else { UNBOUNDED };
            estimate.possible_strays = match (why, part.unheard_times) {
                (None, Some(times)) => strays(measured, with_times(times), Some(UNHEARD.to_owned())),
                _ => strays(measured, any_time, why.map(str::to_owned)),
            };
        }
        Metric::Ports => {
            let reached = Exact::from(part.ports_reached.len());
            estimate.strays = strays(measured, reached, summary.why_strays_matter());
            let mut most = reached + in_doubt.map_or(0, |(frames, _)| frames).into();
            let mut why = in_doubt.map(|(_, why)| why);
            for margin in results.all_margins().filter(|margin| margin.hides_strays(port)) {
                match margin.port.or(port) {
                    Some(hidden) if part.ports_reached.contains(&hidden) => continue,
                    Some(_) => most += Exact::ONE,
                    None => most += margin.above,
                }
                why.get_or_insert(&margin.why);
            }
            estimate.possible_strays = strays(measured, most, why.map(str::to_owned));
        }
        Metric::Distinct => {
            if part.has_more_distinct {
                let why = "more values arrived than the tester remembers, which is 4,194,304 for a stream on a port";
                estimate.widen(measured.value, UNBOUNDED, why);
            }
            let with_strays = Exact::from(part.distinct_with_strays);
            estimate.strays = strays(measured, with_strays, summary.why_strays_matter());
            // Each frame that was not read may have had a value of its own.
            let mut unread: Vec<(Exact, &str)> = Vec::new();
            unread.extend((part.untimed_strays > 0).then_some((part.untimed_strays.into(), UNREAD)));
            unread.extend(in_doubt.map(|(frames, why)| (frames.into(), why)));
            let unseen = results.all_margins().filter(|margin| margin.hides_strays(port));
            unread.extend(unseen.map(|margin| (margin.above, &*margin.why)));
            let most = with_strays + unread.iter().map(|&(frames, _)| frames).sum::<Exact>();
            estimate.possible_strays = strays(measured, most, unread.first().map(|&(_, why)| why.to_owned()));
        }
        Metric::Corrupted | Metric::Fragmented if maybe_corrupted.is_positive() => {
            estimate.widen(measured.value, estimate.most().value + maybe_corrupted, UNPLACED);
        }
        Metric::Misdirected if maybe_misdirected.is_positive() => {
            estimate.widen(measured.value, estimate.most().value + maybe_misdirected, UNPLACED);
        }
        _ => {}
    }
}

const UNREAD: &str =
    "damaged or misdirected frames arrived too, whose fields or part are not known; look at them with `--capture`";
const UNTIMED: &str =
    "damaged or misdirected frames arrived too, whose time or part is not known; look at them with `--capture`";

/// Returns what a result would be if the frames that arrived and were not received counted too, if that differs.
pub(super) fn strays(measured: Quantity, if_counted: Exact, why: Option<String>) -> Option<Strays> {
    if if_counted == measured.value {
        return None;
    }
    let if_counted = Quantity { value: if_counted, ..measured };
    Some(Strays {
        if_counted,
        if_nothing_arrived: Quantity { value: Exact::ZERO, ..measured },
        range: in_order(measured, if_counted),
        forbids_extras: true,
        is_loss: false,
        why: why?,
    })
}

/// An outage is seen only by the frames that it takes.
///
/// Say that a part has a frame every 10ms, and 4 in a row are lost. That reads as 40ms, and the path was down for more
/// than 30ms and less than 50ms. Frames that left late sampled it at other times than the plan says.
fn allow_for_sampling(estimate: &mut Estimate, part: &PartFigures, lateness: Nanos) {
    if part.outage_never_ended {
        estimate.widen(ENDLESS[0], ENDLESS[1], "the outage never ended, so it has no length to compare");
        return;
    }
    if part.is_outage_end_unseen || part.surest_outage < part.longest_outage {
        let why = "the outage took the last frames of a step or of a `.during`, and it is not known closely enough \
                   when it ended; ask about the whole flow or a longer time, or send a stream too";
        let least = part.surest_outage.0.saturating_sub(part.longest_interval.0 + lateness.0);
        let most = if part.is_outage_end_unseen { UNBOUNDED } else { estimate.measured.value };
        estimate.widen(Nanos(least).time().0, most, why);
    }
    let interval = part.longest_interval.time();
    let mut why = format!("its frames are {interval} apart");
    if lateness > Nanos(0) {
        why += &format!(" and left up to {} late", lateness.time());
    }
    why += ", so the outage is not known closely enough for this bound; raise the rate, or send fewer parts";
    // The truth never reaches either end, so a bound that is exactly one interval away is decided.
    let margin = Nanos((part.longest_interval.0 + lateness.0).saturating_sub(1)).time().0;
    let measured = estimate.measured.value;
    estimate.widen((measured - margin).max(Exact::ZERO), measured + margin, &why);
}

/// A frame that left late, or whose arrival the tester noticed late, seems to have arrived later than it would have.
/// None can have arrived before `first_due`.
pub(super) fn allow_for_tester_delay(estimate: &mut Estimate, first_due: Option<Nanos>, results: &TrialResults) {
    let delay = Nanos(results.tester.max_lateness.0 + results.tester.stalls.longest.0).time();
    if delay.0.is_positive() {
        let measured = estimate.measured.value;
        let earliest = (measured - delay.0).max(first_due.unwrap_or_default().time().0);
        let why = format!("the tester itself held frames up by as much as {delay}, which is too much for this bound");
        estimate.widen(earliest, measured, &why);
    }
}
