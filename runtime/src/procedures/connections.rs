//! RFC 9693 without address translation: how fast a device opens connections, and how many it holds.

use trafspec_ir::program::{Figure, Metric};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Quantity};

use super::Row;
use super::search::{Attempt, highest};
use super::session::{Session, Stop, TrialRequest};

/// A conversation on a tuple that is still open needs no new entry, so such a trial would flatter the device.
fn too_few_tuples(session: &Session<'_, '_>, trial: &Trial) -> Option<String> {
    let firsts = trial.streams.iter().filter(|stream| stream.step.as_ref().is_some_and(|step| step.number == 0));
    firsts.filter(|stream| session.measure.traffic.contains(&stream.traffic)).find_map(|stream| {
        let traffic = session.program.traffic(stream.traffic);
        let (flow, has) = (traffic.flow.as_ref()?, stream.tuple()?.distinct());
        let lingers = if flow.closes() { Some(trafspec_ir::units::Time::ZERO) } else { session.aging() };
        let open = lingers.map(|lingers| (stream.frame_rate().0 * (flow.length() + lingers).0).floor_u64() + 1);
        let needs = open.unwrap_or(u64::MAX).min(stream.count);
        let [needed, tuples] = [needs, has].map(Quantity::number);
        (needs > has).then(|| format!("`{}` would need {needed} different tuples, and has {tuples}", traffic.name))
    })
}

pub(super) fn rate(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let most = session.traffic.first_rates();
    let rates = |share: Exact| most.iter().map(|&rate| rate * share).collect::<Vec<_>>();
    let found = highest(session.measure.resolution(), |share| {
        let rates = rates(share);
        match too_few_tuples(session, &session.traffic.trial(&rates)?) {
            Some(why) => Ok(Attempt::BeyondTester(why)),
            None => {
                super::throughput::attempt(session, TrialRequest { allowed_loss, ..TrialRequest::lossless(&rates) })
            }
        }
    })?;
    let mut rows = session.rate_rows(&rates(found));
    for row in &mut rows {
        let per_second = row.get(Metric::Figure(Figure::Pps)).value().map_or(Exact::ZERO, |rate| rate.value);
        row.set_result(Metric::Cps, per_second);
    }
    session.outcome.rows = rows;
    Ok(())
}

/// Opens so many at the flow's own rate, holds them all, and then sends a frame each way on every one.
pub(super) fn capacity(session: &mut Session<'_, '_>) -> Result<(), Stop> {
    let (rates, most) = (session.traffic.declared_rates(), session.traffic.most_connections());
    let count = |share: Exact| (share * most.into()).floor_u64();
    let resolution = session.measure.resolution().max(Exact::ratio(1, 2) / most.into());
    let found = highest(resolution, |share| match count(share) {
        0 => Ok(Attempt::Passed),
        count => {
            let trial = session.traffic.holding_trial(count, session.aging())?;
            session.run_trial(&trial, TrialRequest::lossless(&rates)).map(Attempt::from)
        }
    })?;
    if found == Exact::ONE {
        session.note(format!(
            "the device held all {} connections that the flow's tuples, `count` and `rate * duration` allow, so its \
             table is at least that large",
            Quantity::number(most)
        ));
    }
    for traffic in [None, Some(session.measure.traffic[0])] {
        let mut row = Row::new(traffic);
        row.set(Figure::Connections, count(found).into());
        session.outcome.rows.push(row);
    }
    Ok(())
}
