//! The rows of one goal, from the bounds at which its search ended.

use trafspec_ir::program::{Figure, Metric, SearchGoals};
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::goal_search::GoalSearch;
use super::grid::LoadGrid;
use crate::procedures::outcome::{Imprecision, Row};
use crate::procedures::search::{SearchEnd, SearchResult, why_tester_ended_search};
use crate::procedures::session::Session;
use crate::procedures::throughput::{RATE_FIGURES, bound_rates, scaled};
use crate::results::Reading;

const UPPER: Metric = Metric::Figure(Figure::UpperPps);
const TIMED_OUT: &str = "the search reached its `timeout` before the bounds were within the `width`; raise either";
const TOO_WIDE: &str = "the device's limit lies somewhere between the two bounds; lower `width`, or raise `timeout`";

/// Where the search for a goal ended. The error says why the tester kept it from a result.
pub(super) fn result(search: &GoalSearch, grid: LoadGrid) -> Result<SearchResult, String> {
    let lower = search.lower_bound().unwrap_or(0);
    let share = grid.share(lower);
    if let Some((load, why)) = search.testers_limit() {
        return Err(why_tester_ended_search(share, grid.share(load), why));
    }
    let upper = search.upper_bound();
    let failed_at = upper.map(|load| grid.share(load));
    let end = match upper.and_then(|load| search.trials_at(load)) {
        _ if lower == grid.top => SearchEnd::Top,
        Some(trials) if !trials.is_clean() => SearchEnd::Unclean,
        Some(trials) if upper == Some(1) && trials.median_loss() < Exact::ONE => {
            SearchEnd::Bottom { failed_at: grid.share(1) }
        }
        Some(_) if upper == Some(lower + 1) => SearchEnd::DeviceLimit,
        _ => SearchEnd::TrafficLimit { why: TIMED_OUT.to_owned(), failed_at },
    };
    Ok(SearchResult::new(share, failed_at.unwrap_or(share), end))
}

/// The row of the whole and one for each member. `most` has the rates at the top of the grid.
pub(super) fn rows(
    session: &mut Session<'_, '_>,
    goals: &SearchGoals,
    search: &GoalSearch,
    found: &SearchResult,
    most: &[Exact],
) -> Vec<Row> {
    let at_lower_bound = search.lower_bound().and_then(|load| search.trials_at(load));
    let forwarded = Exact::ONE - at_lower_bound.map_or(Exact::ONE, |trials| trials.conditional_loss());
    let is_sharp = matches!(found.end, SearchEnd::DeviceLimit | SearchEnd::Unclean | SearchEnd::Top);
    let is_coarse = goals.width > Exact::ratio(1, 100);
    let rates = scaled(most, found.share);
    let mut rows = session.rate_rows(&rates);
    for (row, mut top) in rows.iter_mut().zip(session.rate_rows(most)) {
        let most_pps = top.get(Metric::Figure(Figure::Pps)).value().map_or(Exact::ZERO, |pps| pps.value);
        row.set(Figure::ConditionalPps, most_pps * found.share * forwarded);
        top.set(Figure::ConditionalPps, most_pps);
        bound_rates(session, row, &top, found);
        if search.upper_bound().is_none() {
            row.figures.push((UPPER, Reading::Unmeasured("no load failed, so there is no upper bound".to_owned())));
            continue;
        }
        row.set(Figure::UpperPps, most_pps * found.failed_at);
        let gap = found.failed_at - found.share;
        if is_coarse || !is_sharp {
            row.imprecise.push(Imprecision { metric: UPPER, below: most_pps * gap, above: Exact::ZERO, why: TOO_WIDE });
        }
        for metric in RATE_FIGURES.into_iter().filter(|_| is_coarse && is_sharp) {
            if let Some(at_top) = top.get(metric).value() {
                row.imprecise.push(Imprecision {
                    metric,
                    below: Exact::ZERO,
                    above: at_top.value * gap,
                    why: TOO_WIDE,
                });
            }
        }
    }
    session.mark_untested_in_search(&mut rows, &rates);
    if let Some(how) = irregularity(found) {
        session.note(format!("the result for a loss of {} is irregular: {how}", percent(search.loss())));
    }
    rows
}

/// The rows of a goal that has no result, though another has.
pub(super) fn unmeasured_rows(session: &mut Session<'_, '_>, loss: Exact, why: &str) -> Vec<Row> {
    session.note(format!("there is no result for a loss of {}: {why}", percent(loss)));
    let results = session.measure.procedure.results();
    let subjects = std::iter::once(None).chain(session.measure.traffic.iter().copied().map(Some));
    let figures: Vec<_> = results.into_iter().map(|metric| (metric, Reading::Unmeasured(why.to_owned()))).collect();
    subjects.map(|traffic| Row { figures: figures.clone(), ..Row::new(traffic) }).collect()
}

/// RFC 9971 asks that a result be marked unless it has both bounds, within the width of each other.
fn irregularity(found: &SearchResult) -> Option<&'static str> {
    match found.end {
        SearchEnd::Top => Some("the most that the ports allow passed, so there is no upper bound"),
        SearchEnd::TrafficLimit { .. } => Some("the search timed out"),
        _ if found.share.is_zero() => Some("no load passed, so there is no lower bound"),
        _ => None,
    }
}

fn percent(ratio: Exact) -> Quantity {
    Quantity::new(ratio, Unit::Ratio)
}
