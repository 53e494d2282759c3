//! MLRsearch (RFC 9971): the throughput at several loss ratios, on a device whose trials vary.
//!
//! `classify` judges one load, `goal_search` picks the next from the `grid`, and `figures` turns its bounds into rows.

mod classify;
mod figures;
mod goal_search;
mod grid;

use std::collections::{BTreeMap, HashMap};

pub use classify::{Goal, LoadClass, LoadTrials, TrialLoss};
pub use goal_search::{GoalSearch, NextTrial};
pub use grid::LoadGrid;
use trafspec_ir::program::{Measure, SearchGoals};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Quantity, Time, Unit};

use super::TrialEnd;
use super::confirm::{Searched, confirm};
use super::search::{FEWEST_FRAMES_OF_A_RATE, NO_FRAME_FITS};
use super::session::{Answer, Session, Stop, TrialRequest};
use super::throughput::{is_too_small, note_if_buffered, scaled};

/// About how many single trials a goal takes before its repeats begin.
const INITIAL_TRIALS: u32 = 6;

/// How often a trial that confirms a figure may lose frames, where `exceed` forgives some of the trials.
const CONFIRMING_TRIES: u32 = 3;

/// About how many trials a search takes on a device that is a little noisy. Its `timeout` is the only firm limit.
pub(super) fn usual_trials(goals: &SearchGoals, measure: &Measure, simulated: bool) -> u32 {
    // A lower bound takes the share of `duration_sum` that must pass, and an upper bound just over the rest.
    let repeats = if simulated { 0 } else { (goals.duration_sum.0 / measure.duration().0).ceil().floor_u64() + 1 };
    let usual = (u64::from(INITIAL_TRIALS) + repeats) * goals.losses.len() as u64;
    let until_timeout = (goals.timeout.0 / (measure.duration() + overhead(measure)).0).ceil().floor_u64();
    usual.min(until_timeout) as u32
}

/// The time around each trial.
fn overhead(measure: &Measure) -> Time {
    measure.warmup + measure.settle() + measure.rest()
}

struct MlrSearch<'g> {
    goals: &'g SearchGoals,
    /// The members' rates at the top of the grid.
    most: Vec<Exact>,
    grid: LoadGrid,
    searches: Vec<GoalSearch>,
    /// By goal and load, the worst loss of each member that lost more than the goal allows in a trial that passed.
    heavy_losses: HashMap<(usize, usize), BTreeMap<usize, Exact>>,
}

pub(super) fn run(session: &mut Session<'_, '_>, goals: &SearchGoals) -> Result<(), Stop> {
    session.note(format!(
        "the goals were trials of {}, up to {} at each load, an exceed ratio of {} and a width of {}",
        session.measure.duration(),
        goals.duration_sum.max(session.measure.duration()),
        Quantity::new(goals.exceed, Unit::Ratio),
        Quantity::new(goals.width, Unit::Ratio),
    ));
    let mut search = MlrSearch::new(session, goals);
    // This is the time as planned, so that the simulator gives up where a tester would.
    let mut elapsed = Time::ZERO;
    while elapsed < goals.timeout
        && let Some((goal, next)) = search.next_trial()
    {
        let attempts_before = session.outcome.log.len();
        let duration = search.run_trial(session, goal, next)?;
        let attempts = session.outcome.log.len() - attempts_before;
        elapsed = elapsed + (duration + overhead(session.measure)) * attempts.into();
    }
    search.conclude(session)
}

impl<'g> MlrSearch<'g> {
    fn new(session: &Session<'_, '_>, goals: &'g SearchGoals) -> Self {
        let most = session.traffic.first_rates();
        let duration = session.measure.duration();
        let mut least = Exact::from(FEWEST_FRAMES_OF_A_RATE) / (most.iter().copied().sum::<Exact>() * duration.0);
        // With many streams, even that many frames in all may come to less than one of each.
        let sends_a_frame = |share| (0..most.len()).any(|at| session.traffic.sends_a_frame(at, most[at] * share));
        while least < Exact::ONE && !sends_a_frame(least) {
            least = least * 2.into();
        }
        let grid = LoadGrid::new(goals.width, least);
        // The simulator gives the same result every time, so one trial stands for all its repeats.
        let duration_sum = if session.is_simulated() { duration } else { goals.duration_sum };
        let search = |&loss| GoalSearch::new(Goal { loss, duration, duration_sum, exceed: goals.exceed }, grid);
        Self { goals, most, grid, searches: goals.losses.iter().map(search).collect(), heavy_losses: HashMap::new() }
    }

    /// The trial that the strictest unfinished goal asks for, with that goal's index.
    fn next_trial(&mut self) -> Option<(usize, NextTrial)> {
        self.searches.iter_mut().enumerate().find_map(|(goal, search)| Some((goal, search.next_trial()?)))
    }

    /// The trial and its duration. A short one must have enough frames to show a rate, and some of every member.
    fn trial(&self, session: &Session<'_, '_>, rates: &[Exact], next: NextTrial) -> Result<(Trial, Time), Stop> {
        if let Some(initial) = self.goals.initial_duration.filter(|_| next.is_initial) {
            let short = session.traffic.trial_lasting(rates, initial)?;
            let judged = || short.streams.iter().filter(|stream| session.is_judged(stream.traffic, None));
            let frames: u64 = judged().map(|stream| stream.count).sum();
            if frames >= FEWEST_FRAMES_OF_A_RATE && judged().count() == rates.len() {
                return Ok((short, initial));
            }
        }
        let trial = session.traffic.trial(rates)?;
        if is_too_small(session, &trial, None) {
            return Err(Stop::Invalid(NO_FRAME_FITS.to_owned()));
        }
        Ok((trial, session.measure.duration()))
    }

    /// Runs a trial for one goal, and records it for every goal that it is valid for. Returns how long it was.
    fn run_trial(&mut self, session: &mut Session<'_, '_>, goal: usize, next: NextTrial) -> Result<Time, Stop> {
        let rates = scaled(&self.most, self.grid.share(next.load));
        let (trial, duration) = self.trial(session, &rates, next)?;
        let request = |allowed_loss| TrialRequest { allowed_loss, ..TrialRequest::lossless(&rates) };
        let (results, doubtful_losses) = match session.run_trial(&trial, request(self.goals.losses[goal]))? {
            Answer::Valid { results, doubtful_losses, .. } => (results, doubtful_losses),
            Answer::BeyondTester(why) => {
                self.searches[goal].record_beyond_tester(next.load, why);
                return Ok(duration);
            }
        };
        // A late tester may have caused a loss that one goal allows and another does not, so each judges the trial anew.
        for (goal, search) in self.searches.iter_mut().enumerate() {
            let judged = session.judge(&trial, &results, request(search.loss()));
            let loss = Exact::from(judged.lost) / judged.sent.max(1).into();
            let is_invalid = matches!(judged.end, TrialEnd::Invalid(_));
            for &doubtful in doubtful_losses.iter().chain(is_invalid.then_some(&loss)) {
                if doubtful > search.loss() {
                    search.record_doubtful(next.load, duration);
                }
            }
            if is_invalid {
                continue;
            }
            search
                .record(next.load, TrialLoss { duration, loss, is_clean: !matches!(judged.end, TrialEnd::Unclean(_)) });
            if judged.end == TrialEnd::Passed && judged.lost > 0 {
                let worst = self.heavy_losses.entry((goal, next.load)).or_default();
                for (member, loss) in session.losses_beyond(search.loss(), &results) {
                    worst.entry(member).and_modify(|worst| *worst = loss.max(*worst)).or_insert(loss);
                }
            }
        }
        Ok(duration)
    }

    fn conclude(mut self, session: &mut Session<'_, '_>) -> Result<(), Stop> {
        let mut results: Vec<_> = self.searches.iter().map(|search| figures::result(search, self.grid)).collect();
        let rates_at = &|share| scaled(&self.most, share);
        let tries = if self.goals.exceed.is_positive() { CONFIRMING_TRIES } else { 1 };
        for (search, result) in self.searches.iter().zip(&mut results) {
            if let Ok(found) = result {
                confirm(session, &Searched { rates_at, member: None, allowed_loss: search.loss(), tries }, found)?;
            }
        }
        if results.iter().all(Result::is_err)
            && let Some(Err(why)) = results.first()
        {
            return Err(Stop::Invalid(why.clone()));
        }
        for (goal, (search, result)) in self.searches.iter().zip(results).enumerate() {
            let rows = match result {
                Ok(found) => {
                    let heavy_losses = search.lower_bound().and_then(|load| self.heavy_losses.remove(&(goal, load)));
                    session.heavy_losses = heavy_losses.into_iter().flatten().collect();
                    note_if_buffered(session, &scaled(&self.most, found.share * (Exact::ONE - search.loss())));
                    figures::rows(session, self.goals, search, &found, &self.most)
                }
                Err(why) => figures::unmeasured_rows(session, search.loss(), &why),
            };
            for mut row in rows {
                row.load = Some(search.loss());
                session.outcome.rows.push(row);
            }
        }
        Ok(())
    }
}
