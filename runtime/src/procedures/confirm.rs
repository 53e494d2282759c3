//! The trials that tell a device that is slow from one that never forwards some routes, flows, classes or sizes.
//!
//! Every trial begins with a stream's first values, so a slower one also has fewer of them. A search would thus go down
//! until its trials end just before the first value that the device drops, and report that rate as clean. So the values
//! that the passing trial left out are sent in a longer trial, and more slowly while that fails.

use trafspec_ir::program::Procedure;
use trafspec_ir::units::{Exact, Quantity, Time};

use super::search::{SearchEnd, SearchResult};
use super::session::{Answer, Session, Stop, TrialRequest};

/// The rates of the longer trials, in percent of the rate found. The first leaves room for what a buffer added to it.
const PERCENTS: [i128; 3] = [90, 50, 25];

/// A longer trial has at most so many times the frames of the one that passed.
const LONGEST: u64 = 10;

/// The same for a stream with `random` values, which no trial sends all of.
const LONGEST_IF_RANDOM: u64 = 2;

const LOST_AT_ANY_RATE: &str = "the slower trials passed only because they ended before the frames that the device \
                                loses or harms at any rate; `track` the fields that vary in a trial to see which";

const TABLE_OR_TUPLES: &str = "the same conversations failed at a quarter of the rate, so the device's table is full \
                               or it never forwards some tuples; lower `duration` until a trial fits in the table";

const LOSS_VARIED: &str = "the trial that passed did not send all the values of the fields that vary, and longer ones \
                           lost frames even at a quarter of its rate; raise `duration`";

/// The trials of one search.
pub(super) struct Searched<'a> {
    /// The members' rates at a share of the most.
    pub rates_at: &'a dyn Fn(Exact) -> Vec<Exact>,
    /// The member whose loss counts; otherwise the loss of all.
    pub member: Option<usize>,
    pub allowed_loss: Exact,
    /// How often a longer trial may be run at one rate, for a search that forgives a loss now and then.
    pub tries: u32,
}

enum Shown {
    /// The longer trial passed at this part of the rate.
    PassedAt(Exact),
    /// The two slowest lost the same number of frames, or the slowest was not clean.
    LostAtAnyRate,
    /// Holds the reason.
    Undecided(String),
}

/// Lowers or withdraws what a search found, unless the device also forwards the values that its last pass left out.
pub(super) fn confirm(
    session: &mut Session<'_, '_>,
    searched: &Searched<'_>,
    found: &mut SearchResult,
) -> Result<(), Stop> {
    let is_bottom = matches!(found.end, SearchEnd::Bottom { .. });
    let share = if is_bottom { found.failed_at } else { found.share };
    let is_of_flows = session.measure.procedure.is_of_flows();
    let is_of_bursts = matches!(session.measure.procedure, Procedure::BackToBack { .. });
    if share.is_zero() || (is_of_flows && !matches!(found.end, SearchEnd::DeviceLimit | SearchEnd::Unclean)) {
        return Ok(());
    }
    // More conversations than the failed trial had could fill a sound table, and a burst is no claim about later frames.
    let reach = if is_of_flows || is_of_bursts { found.failed_at } else { Exact::ONE };
    let duration = if is_bottom {
        let varies = |member: usize| session.traffic.members[member].cycle != Some(1);
        judged_members(session, searched).any(varies).then(|| session.measure.duration())
    } else {
        time_for_all_values(session, searched, share, reach)
    };
    let Some(duration) = duration else { return Ok(()) };

    let heavy_losses = std::mem::take(&mut session.heavy_losses);
    let shown = run_longer_trials(session, searched, share, duration)?;
    session.heavy_losses = heavy_losses;
    match shown {
        Shown::LostAtAnyRate if is_of_flows => return Err(Stop::Invalid(TABLE_OR_TUPLES.to_owned())),
        Shown::LostAtAnyRate => {
            session.note(LOST_AT_ANY_RATE.to_owned());
            session.heavy_losses.clear();
            *found = SearchResult::new(Exact::ZERO, found.failed_at, SearchEnd::LostAtAnyRate);
        }
        // A figure of 0 has nothing to lower.
        _ if is_bottom => {}
        Shown::Undecided(why) => return Err(Stop::Invalid(why)),
        Shown::PassedAt(part) if part < Exact::ratio(PERCENTS[0], 100) => found.confirmed = part,
        Shown::PassedAt(_) => {}
    }
    Ok(())
}

fn judged_members(session: &Session<'_, '_>, searched: &Searched<'_>) -> std::ops::Range<usize> {
    searched.member.map_or(0..session.traffic.members.len(), |member| member..member + 1)
}

/// How long a trial at `share` takes to send the values of one at `reach`. `None` if it has sent them already.
fn time_for_all_values(
    session: &mut Session<'_, '_>,
    searched: &Searched<'_>,
    share: Exact,
    reach: Exact,
) -> Option<Time> {
    let duration = session.measure.duration().0;
    let rates = (searched.rates_at)(share);
    let mut longest = duration;
    for member in judged_members(session, searched) {
        let cycle = session.traffic.members[member].cycle;
        if cycle == Some(1) {
            continue;
        }
        let until_reach = duration * reach / share;
        let Some(cycle) = cycle else {
            longest = longest.max(until_reach.min(duration * LONGEST_IF_RANDOM.into()));
            continue;
        };
        let frames = (rates[member] * until_reach).min(cycle.into());
        let most_frames = rates[member] * duration * LONGEST.into();
        if frames > most_frames {
            session.note(format!(
                "no trial that passed sent more than the first {} frames of `{}`, whose values go on beyond those; \
                 raise `duration` to test the rest",
                Quantity::number(most_frames.floor_u64()),
                session.program.traffic(session.measure.traffic[member]).name,
            ));
        }
        longest = longest.max(frames.min(most_frames) / rates[member]);
    }
    // Whole microseconds keep the fractions of the trial's times small.
    let micros = Exact::from(1_000_000);
    (longest > duration).then(|| Time((longest * micros).ceil() / micros))
}

/// Each trial has the same frames: those that `share` sends in `duration`.
fn run_longer_trials(
    session: &mut Session<'_, '_>,
    searched: &Searched<'_>,
    share: Exact,
    duration: Time,
) -> Result<Shown, Stop> {
    session.note("a longer and slower trial followed the search, since the frames' values vary".to_owned());
    let mut shown = Shown::Undecided(LOSS_VARIED.to_owned());
    let mut faster_loss = None;
    for percent in PERCENTS {
        let part = Exact::ratio(percent, 100);
        let rates = (searched.rates_at)(share * part);
        let trial = session.traffic.trial_lasting(&rates, Time(duration.0 / part))?;
        let request = TrialRequest {
            member: searched.member,
            allowed_loss: searched.allowed_loss,
            ..TrialRequest::lossless(&rates)
        };
        let mut loss = None;
        for _ in 0..session.repeats(searched.tries) {
            let answer = session.run_trial(&trial, request)?;
            let is_unclean = matches!(answer, Answer::Valid { is_unclean: true, .. });
            shown = match answer {
                Answer::Valid { passed: true, .. } => return Ok(Shown::PassedAt(part)),
                Answer::Valid { is_unclean: true, .. } => Shown::LostAtAnyRate,
                Answer::Valid { excess_loss, .. } => {
                    loss = Some(loss.map_or(excess_loss, |least: Exact| least.min(excess_loss)));
                    if loss == faster_loss { Shown::LostAtAnyRate } else { Shown::Undecided(LOSS_VARIED.to_owned()) }
                }
                Answer::BeyondTester(why) => Shown::Undecided(format!("the trial that confirms it was invalid: {why}")),
            };
            // Only a loss is forgiven.
            if is_unclean {
                break;
            }
        }
        faster_loss = loss;
    }
    Ok(shown)
}
