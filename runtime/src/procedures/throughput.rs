//! RFC 2544 26.1, and the same for one class at a time.

use trafspec_ir::program::Subject;
use trafspec_ir::units::Exact;

use super::search::{Attempt, highest};
use super::session::{Session, Stop, TrialRequest};

pub(super) fn attempt(session: &mut Session<'_, '_>, request: TrialRequest<'_>) -> Result<Attempt, Stop> {
    let trial = session.traffic.trial(request.rates)?;
    let Subject::Traffic(judged) = session.subject(request.member) else { return Ok(Attempt::Failed) };
    // A trial too slow to hold a frame would pass on any device.
    if !trial.streams.iter().any(|stream| judged.contains(&stream.traffic)) {
        return Ok(Attempt::Failed);
    }
    session.run_trial(&trial, request).map(Attempt::from)
}

pub(super) fn whole(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let most = session.traffic.first_rates();
    let rates = |share: Exact| most.iter().map(|&rate| rate * share).collect::<Vec<_>>();
    let found = highest(session.measure.resolution(), |share| {
        attempt(session, TrialRequest { allowed_loss, ..TrialRequest::lossless(&rates(share)) })
    })?;
    conclude(session, &rates(found));
    Ok(())
}

/// Earlier classes run at their result, and later ones at their own rate.
pub(super) fn by_class(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let mut rates = session.traffic.declared_rates();
    for class in 0..rates.len() {
        let most = session.traffic.room_for(class, &rates);
        let found = highest(session.measure.resolution(), |share| {
            rates[class] = most * share;
            attempt(session, TrialRequest { member: Some(class), allowed_loss, ..TrialRequest::lossless(&rates) })
        })?;
        rates[class] = most * found;
    }
    conclude(session, &rates);
    Ok(())
}

fn conclude(session: &mut Session<'_, '_>, rates: &[Exact]) {
    session.outcome.rows = session.rate_rows(rates);
    if session.traffic.scaled_to_line_rate(rates, true).iter().zip(rates).any(|(most, rate)| rate > most) {
        let note = "this is more than a receiving port can keep up: buffers held the excess until the trial ended";
        session.note(note.to_owned());
    }
}
