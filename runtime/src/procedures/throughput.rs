//! RFC 2544 26.1, and the same for one class at a time.

use trafspec_ir::program::{Figure, Metric};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::confirm::{Searched, confirm};
use super::outcome::{Bound, Imprecision, Row, UNBOUNDED, Untested};
use super::search::{Attempt, Search, SearchEnd, SearchResult};
use super::session::{Answer, Session, Stop, TrialRequest};
use crate::results::{Remark, TrialResults};

const UNCONFIRMED: &str = "the trial that passed did not send all the values of the fields that vary, and one that did \
                           passed only at a lower rate; raise `duration`";

/// The figures that rise in proportion with a rate.
pub(super) const RATE_FIGURES: [Metric; 5] = [
    Metric::Figure(Figure::ConditionalPps),
    Metric::Figure(Figure::Pps),
    Metric::Figure(Figure::Bps),
    Metric::Figure(Figure::Load),
    Metric::Cps,
];

pub(super) fn scaled(rates: &[Exact], share: Exact) -> Vec<Exact> {
    rates.iter().map(|&rate| rate * share).collect()
}

/// A search up to these rates, which are those of the members whose loss counts.
pub(super) fn search_up_to(session: &Session<'_, '_>, most: &[Exact]) -> Search {
    let frames = most.iter().copied().sum::<Exact>() * session.measure.duration().0;
    Search::for_rate(session.measure.resolution(), frames)
}

/// Whether the trial has no frame whose loss counts. It would then pass on any device.
pub(super) fn is_too_small(session: &Session<'_, '_>, trial: &Trial, member: Option<usize>) -> bool {
    !trial.streams.iter().any(|stream| session.is_judged(stream.traffic, member))
}

/// A trial that passes leaves its results in `last_passed`.
fn attempt(
    session: &mut Session<'_, '_>,
    request: TrialRequest<'_>,
    last_passed: &mut Option<TrialResults>,
) -> Result<Attempt, Stop> {
    let trial = session.traffic.trial(request.rates)?;
    if is_too_small(session, &trial, request.member) {
        return Ok(Attempt::TooSmall);
    }
    match session.run_trial(&trial, request)? {
        Answer::Valid { passed: true, results, .. } => {
            *last_passed = Some(*results);
            Ok(Attempt::Passed)
        }
        other => Ok(other.into()),
    }
}

pub(super) fn whole(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let most = session.traffic.first_rates();
    let search = search_up_to(session, &most);
    let receivable = session.traffic.scaled_to_line_rate(&most, true)[0] / most[0];
    let mut attempt_at = |share| {
        attempt(session, TrialRequest { allowed_loss, ..TrialRequest::lossless(&scaled(&most, share)) }, &mut None)
    };
    let mut found = search.run(&mut attempt_at)?;
    // Where several ports send to one, a device at wire speed has its limit at a share that bisection never tries.
    let is_in_gap = found.share.is_positive() && found.share < receivable && receivable < found.failed_at;
    if is_in_gap && matches!(found.end, SearchEnd::DeviceLimit) {
        match attempt_at(receivable)? {
            Attempt::Passed => found.share = receivable,
            Attempt::Failed => found.failed_at = receivable,
            _ => {}
        }
    }
    let rates_at = &|share| scaled(&most, share);
    confirm(session, &Searched { rates_at, member: None, allowed_loss, tries: 1 }, &mut found)?;
    let rates = scaled(&most, found.share);
    session.outcome.failed_rates = scaled(&most, found.failed_at);
    let mut rows = session.rate_rows(&rates);
    for (row, top) in rows.iter_mut().zip(session.rate_rows(&most)) {
        bound_rates(session, row, &top, &found);
    }
    session.mark_untested_in_search(&mut rows, &rates);
    conclude(session, rows, &rates);
    Ok(())
}

/// Earlier classes run at their result, and later ones at their own rate.
pub(super) fn by_class(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let mut rates = session.traffic.declared_rates();
    let mut tops = Vec::new();
    let mut searches = Vec::new();
    let mut last_passed = None;
    for class in 0..rates.len() {
        let most = session.traffic.room_for(class, &rates);
        let mut found = search_up_to(session, &[most]).run(|share| {
            rates[class] = most * share;
            let request = TrialRequest { member: Some(class), allowed_loss, ..TrialRequest::lossless(&rates) };
            attempt(session, request, &mut last_passed)
        })?;
        let rates_at = &|share| {
            let mut rates = rates.clone();
            rates[class] = most * share;
            rates
        };
        let mut found_alone = found.clone();
        confirm(session, &Searched { rates_at, member: Some(class), allowed_loss, tries: 1 }, &mut found)?;
        // A device that serves an earlier class may rightly leave nothing for this one.
        let mut may_be_starved = rates[..class].iter().any(|earlier| earlier.is_positive());
        if may_be_starved && matches!(found.end, SearchEnd::LostAtAnyRate) {
            // It is not starved if it loses the same frames with the device to itself.
            let rates_at = &|share| {
                let mut alone = vec![Exact::ZERO; rates.len()];
                alone[class] = most * share;
                alone
            };
            confirm(session, &Searched { rates_at, member: Some(class), allowed_loss, tries: 1 }, &mut found_alone)?;
            may_be_starved = !matches!(found_alone.end, SearchEnd::LostAtAnyRate);
        }
        rates[class] = most * found.share;
        session.outcome.failed_rates.push(most * found.failed_at);
        tops.push(most);
        searches.push((found, may_be_starved));
    }

    let mut rows = session.rate_rows(&rates);
    let held_rates = match &last_passed {
        Some(results) => total_what_held_together(session, &mut rows, &rates, allowed_loss, results),
        None => rates,
    };
    let top_rows = session.rate_rows(&tops);
    for (class, (found, may_be_starved)) in searches.iter().enumerate() {
        let row = &mut rows[class + 1];
        bound_rates(session, row, &top_rows[class + 1], found);
        if *may_be_starved && !row.ended_unclean {
            row.untested = None;
        }
    }
    rows[0].untested = rows[1..].iter().find_map(|row| row.untested);
    rows[0].ended_unclean = rows[1..].iter().any(|row| row.ended_unclean);
    let members: Vec<&Row> = rows[1..].iter().collect();
    let bounds = Row::summed_bounds(&members);
    let imprecise = Row::summed_imprecision(&members);
    rows[0].bounds = bounds;
    rows[0].imprecise = imprecise;
    if searches.iter().any(|(found, _)| found.confirmed < Exact::ONE) {
        rows[1..].iter_mut().for_each(leave_share_open);
    }
    conclude(session, rows, &held_rates);
    Ok(())
}

/// Makes the whole's figures and the shares those of the last trial that passed, and returns the rates behind them.
///
/// A later class may reach its result by pushing an earlier one out. Each figure is then true, but their sum is a rate
/// that the device never forwarded.
fn total_what_held_together(
    session: &mut Session<'_, '_>,
    rows: &mut [Row],
    rates: &[Exact],
    allowed_loss: Exact,
    last_passed: &TrialResults,
) -> Vec<Exact> {
    let mut held_rates = rates.to_vec();
    for (class, loss) in session.losses_beyond(allowed_loss, last_passed) {
        if rates[class].is_zero() {
            continue;
        }
        let kept = (Exact::ONE - loss).max(Exact::ZERO);
        held_rates[class] = rates[class] * kept;
        rows[class + 1].kept_together = kept;
        session.outcome.doubts.extend(last_passed.tester.doubts().map(Remark::to_string));
        session.note(format!(
            "`{}` lost {} once later streams ran at their results, so the total and the shares count only what arrived",
            session.program.traffic(session.measure.traffic[class]).name,
            Quantity::new(loss, Unit::Ratio)
        ));
    }
    let share = Metric::Figure(Figure::Share);
    for (row, held) in rows.iter_mut().zip(session.rate_rows(&held_rates)) {
        if row.traffic.is_none() {
            *row = held;
        } else {
            row.figures.retain(|(metric, _)| *metric != share);
            row.figures.push((share, held.get(share)));
        }
    }
    held_rates
}

/// Marks a row's rates as bounds, if the search did not end at the device's limit. `top` is the row at a share of 1.
pub(super) fn bound_rates(session: &mut Session<'_, '_>, row: &mut Row, top: &Row, found: &SearchResult) {
    mark_unconfirmed(row, found);
    let (failed_at, why) = match &found.end {
        SearchEnd::LostAtAnyRate => {
            row.untested = Some(Untested::LostAtAnyRate);
            return;
        }
        SearchEnd::DeviceLimit | SearchEnd::Unclean => {
            row.ended_unclean = matches!(found.end, SearchEnd::Unclean);
            if found.share.is_zero() {
                row.untested = Some(Untested::NothingPassed);
                return;
            }
            for metric in RATE_FIGURES {
                if let Some(figure) = row.get(metric).value() {
                    row.mark_coarse(session.measure, metric, figure.value * found.failed_at / found.share);
                }
            }
            return;
        }
        SearchEnd::Top => {
            let why = "the device kept up with all that the ports can offer, so its own limit is not known; use \
                       faster ports or smaller frames, or ask only for at least this figure";
            (None, why.to_owned())
        }
        SearchEnd::TrafficLimit { why, failed_at } => (*failed_at, format!("the figure is only a lower bound: {why}")),
        SearchEnd::Bottom { failed_at } => {
            let why = format!(
                "no rate passed, and none under {} of the most was tried, so the figure is below that and may not \
                 be 0; raise `duration` to search lower",
                Quantity::new(*failed_at, Unit::Ratio)
            );
            (Some(*failed_at), why)
        }
    };
    let is_line_rate = matches!(found.end, SearchEnd::Top);
    if !is_line_rate {
        session.note(why.clone());
    }
    for metric in RATE_FIGURES {
        let (Some(figure), Some(at_top)) = (row.get(metric).value(), top.get(metric).value()) else { continue };
        let most = match failed_at {
            Some(share) => at_top.value * share,
            // No device takes more than the whole of a port.
            None if metric == Metric::Figure(Figure::Load) => Exact::ONE,
            None => UNBOUNDED,
        };
        row.bounds.push((metric, Bound { above: most - figure.value, why: why.clone(), is_line_rate }));
    }
}

/// A rate may be as low as that of the longer trial which passed.
fn mark_unconfirmed(row: &mut Row, found: &SearchResult) {
    if found.confirmed == Exact::ONE {
        return;
    }
    for metric in RATE_FIGURES {
        if let Some(figure) = row.get(metric).value() {
            let below = figure.value * (Exact::ONE - found.confirmed);
            row.imprecise.push(Imprecision { metric, below, above: Exact::ZERO, why: UNCONFIRMED });
        }
    }
}

/// Every class's share depends on the rate of the one that was not confirmed.
fn leave_share_open(row: &mut Row) {
    let metric = Metric::Figure(Figure::Share);
    if let Some(share) = row.get(metric).value() {
        row.imprecise.push(Imprecision {
            metric,
            below: share.value,
            above: Exact::ONE - share.value,
            why: UNCONFIRMED,
        });
    }
}

fn conclude(session: &mut Session<'_, '_>, rows: Vec<Row>, rates: &[Exact]) {
    session.outcome.rows = rows;
    note_if_buffered(session, rates);
}

pub(super) fn note_if_buffered(session: &mut Session<'_, '_>, rates: &[Exact]) {
    if session.traffic.scaled_to_line_rate(rates, true).iter().zip(rates).any(|(most, rate)| rate > most) {
        let note = "this is more than a receiving port can keep up: buffers held the excess until the trial ended";
        session.note(note.to_owned());
    }
}
