//! RFC 2544 26.1, and the same for one class at a time.

use trafspec_ir::program::Subject;
use trafspec_ir::units::Exact;

use super::search::{Step, highest};
use super::session::{Question, Session, Stop};

pub(super) fn attempt(session: &mut Session<'_, '_>, question: Question<'_>) -> Result<Step, Stop> {
    let trial = session.rig.trial(question.rates)?;
    let Subject::Traffic(judged) = session.subject(question.member) else { return Ok(Step::Failed) };
    // A trial too slow to hold a frame would pass on any device.
    if !trial.streams.iter().any(|stream| judged.contains(&stream.traffic)) {
        return Ok(Step::Failed);
    }
    session.ask(&trial, question).map(Step::from)
}

pub(super) fn whole(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let most = session.rig.first_rates();
    let rates = |share: Exact| most.iter().map(|&rate| rate * share).collect::<Vec<_>>();
    let found = highest(session.measure.resolution(), |share| {
        attempt(session, Question { allowed_loss, ..Question::lossless(&rates(share)) })
    })?;
    conclude(session, &rates(found));
    Ok(())
}

/// Earlier classes run at their result, and later ones at their own rate.
pub(super) fn by_class(session: &mut Session<'_, '_>, allowed_loss: Exact) -> Result<(), Stop> {
    let mut rates = session.rig.written();
    for class in 0..rates.len() {
        let most = session.rig.room_for(class, &rates);
        let found = highest(session.measure.resolution(), |share| {
            rates[class] = most * share;
            attempt(session, Question { member: Some(class), allowed_loss, ..Question::lossless(&rates) })
        })?;
        rates[class] = most * found;
    }
    conclude(session, &rates);
    Ok(())
}

fn conclude(session: &mut Session<'_, '_>, rates: &[Exact]) {
    session.outcome.rows = session.rate_rows(rates);
    if session.rig.filled(rates, true).iter().zip(rates).any(|(most, rate)| rate > most) {
        let note = "this is more than a receiving port can keep up: buffers held the excess until the trial ended";
        session.note(note.to_owned());
    }
}
