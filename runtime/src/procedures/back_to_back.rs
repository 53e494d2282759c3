//! RFC 2544 26.4 as RFC 9004 updates it: the longest burst without loss, and the buffer that it implies.

use std::collections::HashMap;

use trafspec_ir::program::{Figure, Measure, Metric};
use trafspec_ir::trial::{MeasureTraffic, Trial};
use trafspec_ir::units::{Exact, Quantity, Time};

use super::buffer::{Burst, Throughput, rate_of};
use super::confirm::{Searched, confirm};
use super::outcome::{Bound, Row, UNBOUNDED, Untested};
use super::search::{Attempt, Search, SearchEnd, SearchResult};
use super::session::{Answer, Session, Stop, TrialRequest};
use super::throughput::scaled;
use crate::results::{Reading, TrialResults};

const THROUGHPUT_UNKNOWN: &str = "a buffer is worked out from the device's throughput in frames of the same size, which \
                                  the search that `at` names did not find; give both the same `size`, and see how it ended";

/// One frame of the longest burst, unless the spec says otherwise.
pub(super) fn resolution(traffic: &MeasureTraffic<'_>, measure: &Measure) -> Exact {
    let fastest = traffic.first_rates().into_iter().max().unwrap_or_default();
    // Half a frame, so that rounding down cannot lose the last one.
    measure.resolution.unwrap_or(Exact::ratio(1, 2) / (fastest * measure.duration().0).max(Exact::ONE))
}

/// A sender that pauses lets the queue drain, so a burst that passed counts only if it was nearly unbroken.
fn stretched(trial: &Trial, results: &TrialResults) -> Option<String> {
    let wake_up = Time(Exact::ratio(1, 5_000));
    let burst = trial.streams.iter().map(|stream| stream.window).min().unwrap_or_default();
    let late = results.tester.max_lateness.time();
    (late > burst * Exact::ratio(1, 10) + wake_up).then(|| format!("the tester stretched a burst of {burst} by {late}"))
}

pub(super) fn run(session: &mut Session<'_, '_>, throughput: Option<Throughput>, trials: u32) -> Result<(), Stop> {
    let rates = session.traffic.first_rates();
    let members = rates.len();
    // For the whole and then each member, the figure of each repeat.
    let mut found = vec![Vec::new(); members + 1];
    // Likewise, the longest burst that each repeat did not rule out.
    let mut not_ruled_out = vec![Vec::new(); members + 1];
    // For the whole and then each member, whether a repeat lost nothing in the longest burst that was allowed.
    let mut reached_limit = vec![false; members + 1];
    // Likewise, whether a trial that was not clean ended a search.
    let mut ended_unclean = vec![false; members + 1];
    // Likewise, whether its bursts ended at a frame that the device loses at any rate.
    let mut lost_at_any_rate = vec![false; members + 1];
    for repeat in 0..session.repeats(trials) {
        let mut tried = HashMap::new();
        let mut shortest = Exact::ONE;
        let mut shortest_failed = Exact::ONE;
        for member in 0..members {
            let mut longest = longest_burst(session, &rates, member, &mut tried)?;
            if repeat == 0 {
                let rates_at = &|share| scaled(&rates, share);
                let searched = Searched { rates_at, member: Some(member), allowed_loss: Exact::ZERO, tries: 1 };
                confirm(session, &searched, &mut longest)?;
            }
            let SearchResult { share, failed_at, end, .. } = longest;
            if matches!(end, SearchEnd::LostAtAnyRate) {
                lost_at_any_rate[0] = true;
                lost_at_any_rate[member + 1] = true;
            }
            if matches!(end, SearchEnd::Unclean) {
                ended_unclean[0] = true;
                ended_unclean[member + 1] = true;
            }
            reached_limit[member + 1] |= share == Exact::ONE;
            shortest = shortest.min(share);
            shortest_failed = shortest_failed.min(failed_at);
            found[member + 1].push(frames_in_burst(session.measure, rates[member], share));
            not_ruled_out[member + 1]
                .push(frames_in_burst(session.measure, rates[member], failed_at).saturating_sub(1));
        }
        reached_limit[0] |= shortest == Exact::ONE;
        found[0].push(counts(session.measure, &rates, shortest).into_iter().sum());
        let failed: u64 = counts(session.measure, &rates, shortest_failed).into_iter().sum();
        not_ruled_out[0].push(failed.saturating_sub(members as u64));
    }

    let ids = std::iter::once(None).chain(session.measure.traffic.iter().copied().map(Some));
    for ((at, traffic), repeats) in ids.enumerate().zip(&found) {
        let member = at.checked_sub(1);
        let frames = mean(repeats);
        let burst = Burst { frames, most_frames: mean(&not_ruled_out[at]).max(frames), rate: rate_of(member, &rates) };
        let mut row = Row::new(traffic);
        row.set(Figure::Frames, frames);
        row.mark_coarse(session.measure, Metric::Figure(Figure::Frames), burst.most_frames);
        row.ended_unclean = ended_unclean[at];
        // The whole includes every member, so it has no figure if one of them has none.
        let passed_nothing = |row: usize| !reached_limit[row] && found[row].iter().all(|&frames| frames == 0);
        if passed_nothing(at) || (at == 0 && (1..=members).any(passed_nothing)) {
            row.untested = Some(Untested::NothingPassed);
        }
        if lost_at_any_rate[at] {
            row.untested = Some(Untested::LostAtAnyRate);
        }
        if let Some(throughput) = &throughput {
            throughput.add_buffer(&mut row, member, &burst);
        } else if session.measure.at.is_some() {
            for figure in [Figure::BufferFrames, Figure::BufferTime] {
                row.figures.push((Metric::Figure(figure), Reading::Unmeasured(THROUGHPUT_UNKNOWN.to_owned())));
            }
        }
        if reached_limit[at] {
            let why = format!(
                "the longest burst allowed, {}, lost nothing: the figure is that limit and not a buffer; raise \
                 `duration`, or send more than the device forwards",
                session.measure.duration()
            );
            session.note(why.clone());
            for figure in [Figure::Frames, Figure::BufferFrames, Figure::BufferTime] {
                row.bounds
                    .push((Metric::Figure(figure), Bound { above: UNBOUNDED, why: why.clone(), is_line_rate: false }));
            }
        }
        session.outcome.rows.push(row);
    }
    session.note(spread(&found[0]));
    Ok(())
}

fn mean(repeats: &[u64]) -> Exact {
    repeats.iter().map(|&frames| Exact::from(frames)).sum::<Exact>() / repeats.len().into()
}

fn counts(measure: &Measure, rates: &[Exact], share: Exact) -> Vec<u64> {
    rates.iter().map(|&rate| frames_in_burst(measure, rate, share)).collect()
}

fn frames_in_burst(measure: &Measure, rate: Exact, share: Exact) -> u64 {
    (rate * measure.duration().0 * share).floor_u64()
}

/// As a share of the limit. `tried` holds which members each burst left whole, for the other members' searches.
fn longest_burst(
    session: &mut Session<'_, '_>,
    rates: &[Exact],
    member: usize,
    tried: &mut HashMap<Vec<u64>, Vec<bool>>,
) -> Result<SearchResult, Stop> {
    let longest = rates[member] * session.measure.duration().0;
    Search::for_count(resolution(session.traffic, session.measure), longest).run(|share| {
        let counts = counts(session.measure, rates, share);
        if counts[member] == 0 {
            return Ok(Attempt::Passed);
        }
        if !tried.contains_key(&counts) {
            let trial = session.traffic.counted_trial(rates, &counts)?;
            let request = TrialRequest { member: Some(member), flaw: stretched, ..TrialRequest::lossless(rates) };
            let (passed, results) = match session.run_trial(&trial, request)? {
                Answer::Valid { passed, failed_outright: false, results, .. } => (passed, results),
                other => return Ok(other.into()),
            };
            // A trial that leaves a doubt either way answers only the question that was asked of it.
            if results.tester.has_doubts() || stretched(&trial, &results).is_some() {
                return Ok(if passed { Attempt::Passed } else { Attempt::Failed });
            }
            let whole = |at| {
                let summary = results.summary(&session.subject(Some(at)), None);
                summary.get(Metric::Lost).value().is_some_and(|lost| lost.value.is_zero())
            };
            tried.insert(counts.clone(), (0..rates.len()).map(whole).collect());
        }
        Ok(if tried[&counts][member] { Attempt::Passed } else { Attempt::Failed })
    })
}

/// The statistics that RFC 9004 asks a report to give.
fn spread(repeats: &[u64]) -> String {
    let count = repeats.len() as f64;
    let mean = repeats.iter().map(|&frames| frames as f64).sum::<f64>() / count;
    let deviation = (repeats.iter().map(|&frames| (frames as f64 - mean).powi(2)).sum::<f64>() / count).sqrt();
    let [least, most] =
        [repeats.iter().min(), repeats.iter().max()].map(|frames| Quantity::number(*frames.unwrap_or(&0)));
    format!("binary searches: {count}; least {least} frames, most {most}, standard deviation {deviation:.1}")
}
