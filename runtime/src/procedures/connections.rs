//! RFC 9693: how fast a device opens connections, and how many it holds. Through a translator, the flow must reflect.
//!
//! A conversation on a tuple that is still open needs no new entry in the device's table. So both procedures stop where
//! a flow runs out of tuples, and leave out of their figures the conversations that repeat one by chance.

use trafspec_ir::program::{Figure, Flow, Metric};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{Exact, Quantity, Time};

use super::confirm::{Searched, confirm};
use super::outcome::{Bound, Row, UNBOUNDED, Untested};
use super::search::{Attempt, Search, SearchEnd};
use super::session::{Answer, Session, Stop, TrialRequest};
use super::throughput::{bound_rates, is_too_small, scaled, search_up_to};

/// How long a conversation's entry stays in the table, or `None` if it stays until the table is flushed.
pub(crate) fn lifetime(flow: &Flow, aging: Option<Time>) -> Option<Time> {
    if flow.closes() { Some(flow.length()) } else { aging.map(|aging| flow.length() + aging) }
}

/// The first step of each flow that is measured, with the lifetime of its entries.
fn openings<'t>(session: &Session<'_, '_>, trial: &'t Trial) -> Vec<(&'t Stream, Option<Time>)> {
    let mut openings = Vec::new();
    for stream in trial.first_steps().filter(|stream| session.is_judged(stream.traffic, None)) {
        if let Some(flow) = &session.program.traffic(stream.traffic).flow {
            openings.push((stream, lifetime(flow, session.aging())));
        }
    }
    openings
}

fn too_few_tuples(session: &Session<'_, '_>, openings: &[(&Stream, Option<Time>)]) -> Option<String> {
    for &(stream, lifetime) in openings {
        let has = stream.tuple().map_or(1, |tuple| tuple.distinct());
        let open_at_once = lifetime.map_or(u64::MAX, |lifetime| (stream.frame_rate().0 * lifetime.0).floor_u64() + 1);
        let needs = open_at_once.min(stream.count);
        if needs > has {
            return Some(format!(
                "`{}` would need {} different tuples, and has {}; give it more addresses or ports",
                session.program.traffic(stream.traffic).name,
                Quantity::number(needs),
                Quantity::number(has)
            ));
        }
    }
    None
}

/// Runs one trial of either search.
///
/// A sound firewall may refuse a second SYN on an open connection, and the first FIN then closes both conversations.
/// So each repeated TCP tuple can cost two conversations, and a loss that small is not laid to the device.
fn attempt(
    session: &mut Session<'_, '_>,
    trial: &Trial,
    openings: &[(&Stream, Option<Time>)],
    request: TrialRequest<'_>,
) -> Result<Attempt, Stop> {
    let answer = session.run_trial(trial, request)?;
    // A translator that mixes up its conversations has reached its limit, so nothing above the figure is left open.
    if let Answer::Valid { results, .. } = &answer
        && results.has_no_harm_but_refusals()
    {
        return Ok(Attempt::Failed);
    }
    if let Answer::Valid { passed: false, failed_outright: false, excess_loss, .. } = answer {
        let tcp: Vec<_> = openings.iter().copied().filter(|(stream, _)| stream.tcp_flags().is_some()).collect();
        let repeats: u64 = Stream::repeated_tuples(&tcp).into_iter().sum();
        if excess_loss <= Exact::from(repeats) * 2.into() {
            return Ok(Attempt::BeyondTraffic(
                "conversations were lost that may have met others on the same tuple; give each its own tuple with \
                 `inc`, and `order = shuffled` in place of `random`"
                    .to_owned(),
            ));
        }
    }
    Ok(answer.into())
}

fn note_repeats(session: &mut Session<'_, '_>, repeats: u64) {
    if repeats > 0 {
        session.note(format!(
            "{} conversations of the last trial that passed had a tuple that was still open, and are not counted as \
             connections; give each its own tuple with `inc`",
            Quantity::number(repeats)
        ));
    }
}

pub(super) fn rate(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let most = session.traffic.first_rates();
    let mut found = search_up_to(session, &most).run(|share| {
        let rates = scaled(&most, share);
        let trial = session.traffic.trial(&rates)?;
        if is_too_small(session, &trial, None) {
            return Ok(Attempt::TooSmall);
        }
        let openings = openings(session, &trial);
        if let Some(why) = too_few_tuples(session, &openings) {
            return Ok(Attempt::BeyondTraffic(why));
        }
        attempt(session, &trial, &openings, TrialRequest { allowed_loss, ..TrialRequest::lossless(&rates) })
    })?;
    let rates_at = &|share| scaled(&most, share);
    confirm(session, &Searched { rates_at, member: None, allowed_loss, tries: 1 }, &mut found)?;

    let rates = scaled(&most, found.share);
    let new_rates = new_connection_rates(session, &rates)?;
    let mut rows = connection_rows(session, &rates, &new_rates);
    let top_rows = connection_rows(session, &most, &most);
    for (row, top) in rows.iter_mut().zip(&top_rows) {
        bound_rates(session, row, top, &found);
    }
    session.mark_untested_in_search(&mut rows, &rates);
    session.outcome.rows = rows;
    Ok(())
}

/// Of these rates of conversations, the part that opened connections.
fn new_connection_rates(session: &mut Session<'_, '_>, rates: &[Exact]) -> Result<Vec<Exact>, Stop> {
    let trial = session.traffic.trial(rates)?;
    let openings = openings(session, &trial);
    let repeats = Stream::repeated_tuples(&openings);
    note_repeats(session, repeats.iter().sum());
    let mut new_rates = rates.to_vec();
    for (&(stream, _), repeats) in openings.iter().zip(repeats) {
        if repeats > 0
            && let Some(member) = session.measure.traffic.iter().position(|&id| id == stream.traffic)
        {
            new_rates[member] = rates[member] * (stream.count - repeats).into() / stream.count.into();
        }
    }
    Ok(new_rates)
}

/// The rows for these rates of conversations, of which `new_rates` opened connections.
fn connection_rows(session: &Session<'_, '_>, rates: &[Exact], new_rates: &[Exact]) -> Vec<Row> {
    let mut rows = session.rate_rows(rates);
    rows[0].set_result(Metric::Cps, new_rates.iter().copied().sum());
    for (row, &rate) in rows[1..].iter_mut().zip(new_rates) {
        row.set_result(Metric::Cps, rate);
    }
    rows
}

/// Opens so many at the flow's own rate, holds them all, and then sends a frame each way on every one.
pub(super) fn capacity(session: &mut Session<'_, '_>) -> Result<(), Stop> {
    let rates = session.traffic.declared_rates();
    let most = session.traffic.most_connections();
    let conversations = |share: Exact| (share * most.into()).floor_u64();
    let resolution = session.measure.resolution().max(Exact::ratio(1, 2) / most.into());
    let found = Search::for_count(resolution, most.into()).run(|share| {
        if conversations(share) == 0 {
            return Ok(Attempt::Passed);
        }
        let trial = session.traffic.holding_trial(conversations(share), session.aging())?;
        attempt(session, &trial, &held_openings(session, &trial), TrialRequest::lossless(&rates))
    })?;

    let mut connections = conversations(found.share);
    if connections > 0 {
        let trial = session.traffic.holding_trial(connections, session.aging())?;
        let repeats = Stream::repeated_tuples(&held_openings(session, &trial)).into_iter().sum();
        note_repeats(session, repeats);
        connections -= repeats;
    }
    let untried = conversations(found.failed_at).saturating_sub(conversations(found.share) + 1);
    let ended_unclean = matches!(found.end, SearchEnd::Unclean);
    let bound = match found.end {
        SearchEnd::DeviceLimit | SearchEnd::Unclean | SearchEnd::Bottom { .. } | SearchEnd::LostAtAnyRate => None,
        SearchEnd::Top => {
            let why = format!(
                "the device held all {} connections that the flow's tuples, `count` and `rate * duration` allow, so \
                 its table is at least that large; raise those to find its size",
                Quantity::number(connections)
            );
            Some(Bound { above: UNBOUNDED, why, is_line_rate: false })
        }
        SearchEnd::TrafficLimit { why, failed_at } => {
            let above = failed_at.map_or(UNBOUNDED, |share| (conversations(share) - connections).into());
            Some(Bound { above, why: format!("the figure is only a lower bound: {why}"), is_line_rate: false })
        }
    };
    if let Some(bound) = &bound {
        session.note(bound.why.clone());
    }
    for traffic in [None, Some(session.measure.traffic[0])] {
        let mut row = Row::new(traffic);
        row.set(Figure::Connections, connections.into());
        row.ended_unclean = ended_unclean;
        row.mark_coarse(session.measure, Metric::Figure(Figure::Connections), (connections + untried).into());
        if connections == 0 && bound.is_none() {
            row.untested = Some(Untested::NothingPassed);
        }
        row.bounds.extend(bound.clone().map(|bound| (Metric::Figure(Figure::Connections), bound)));
        session.outcome.rows.push(row);
    }
    Ok(())
}

/// In a trial of `connection_capacity`, every connection stays open until the last has begun.
fn held_openings<'t>(session: &Session<'_, '_>, trial: &'t Trial) -> Vec<(&'t Stream, Option<Time>)> {
    openings(session, trial).into_iter().map(|(stream, _)| (stream, None)).collect()
}
