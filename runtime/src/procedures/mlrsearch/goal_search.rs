//! Picks the loads for one goal. RFC 9971 says how a load is judged, and leaves this open.
//!
//! Most of a search's time goes into repeats, so only two neighbouring loads are ever repeated: those between which the
//! limit best fits all the trials so far. Each trial may move that place, so one unlucky trial costs only a few more.
//! While there are untried loads at that place, single trials close the gap, led by the rate that the device forwarded.

use std::collections::BTreeMap;

use trafspec_ir::units::{Exact, Time};

use super::classify::{Goal, LoadClass, LoadTrials, TrialLoss};
use super::grid::LoadGrid;
use crate::procedures::search::is_near_testers_limit;

/// A guess that proves too low is left faster than one that proves too high, since the first trial that fails on the
/// way up gives a new guess.
const GROWTH_UPWARD: usize = 8;
const GROWTH_DOWNWARD: usize = 2;

const TOO_MANY_DOUBTS: &str = "too many trials lost frames while the tester was late, or may have dropped some";

#[derive(Clone, Copy, Debug)]
pub struct NextTrial {
    /// Its number on the grid.
    pub load: usize,
    /// It only looks for where the limit lies, and so may be short.
    pub is_initial: bool,
}

/// How many loads the last trial moved from a guess that had proved wrong.
#[derive(Clone, Copy)]
enum Stride {
    None,
    Up(usize),
    Down(usize),
}

pub struct GoalSearch {
    goal: Goal,
    grid: LoadGrid,
    tried: BTreeMap<usize, LoadTrials>,
    /// The lowest load that the tester failed to offer, and why.
    beyond_tester: Option<(usize, String)>,
    stride: Stride,
}

impl GoalSearch {
    pub fn new(goal: Goal, grid: LoadGrid) -> Self {
        Self { goal, grid, tried: BTreeMap::new(), beyond_tester: None, stride: Stride::None }
    }

    pub fn record(&mut self, load: usize, trial: TrialLoss) {
        let trials = self.tried.entry(load).or_insert_with(|| LoadTrials::new(self.goal));
        trials.add(trial);
        if trials.is_left_in_doubt() {
            self.record_beyond_tester(load, TOO_MANY_DOUBTS.to_owned());
        }
    }

    /// Records a trial that lost too much for this goal, perhaps through the tester.
    pub(super) fn record_doubtful(&mut self, load: usize, duration: Time) {
        self.tried.entry(load).or_insert_with(|| LoadTrials::new(self.goal)).add_doubtful(duration);
    }

    /// The search goes on below this load.
    pub(super) fn record_beyond_tester(&mut self, load: usize, why: String) {
        if self.beyond_tester.as_ref().is_none_or(|(lowest, _)| load < *lowest) {
            self.beyond_tester = Some((load, why));
        }
    }

    pub(super) fn loss(&self) -> Exact {
        self.goal.loss
    }

    pub(super) fn trials_at(&self, load: usize) -> Option<&LoadTrials> {
        self.tried.get(&load)
    }

    /// The relevant upper bound, which is the lowest.
    pub fn upper_bound(&self) -> Option<usize> {
        self.tried.iter().find(|(_, trials)| trials.class() == LoadClass::UpperBound).map(|(&load, _)| load)
    }

    /// The relevant lower bound, which is the highest below that. A pass above a load that failed is taken for luck.
    pub fn lower_bound(&self) -> Option<usize> {
        let below_ceiling = self.tried.range(..self.ceiling());
        below_ceiling.rev().find(|(_, trials)| trials.class() == LoadClass::LowerBound).map(|(&load, _)| load)
    }

    /// The load that the tester could not offer, and why, if the device has failed at none as low.
    pub(super) fn testers_limit(&self) -> Option<(usize, &str)> {
        let (load, why) = self.beyond_tester.as_ref()?;
        self.upper_bound().is_none_or(|upper| *load < upper).then_some((*load, why))
    }

    /// The lowest load that is out of the question. It may be the one after the top.
    fn ceiling(&self) -> usize {
        let of_tester = self.testers_limit().map(|(load, _)| load);
        of_tester.or(self.upper_bound()).unwrap_or(self.grid.top + 1)
    }

    /// Returns `None` if the search has ended. A trial for another goal can open it again.
    pub fn next_trial(&mut self) -> Option<NextTrial> {
        let lower = self.lower_bound().unwrap_or(0);
        let ceiling = self.ceiling();
        let (below, above) = self.likeliest_limit(lower, ceiling);
        let is_up_to_tester = above == ceiling && self.testers_limit().is_some();
        let is_near_tester = is_up_to_tester && is_near_testers_limit(self.grid.share(below), self.grid.share(above));
        if below + 1 == above || is_near_tester {
            self.stride = Stride::None;
            let undecided = [above, below].into_iter().filter(|load| lower < *load && *load < ceiling);
            let least_sure = undecided.min_by_key(|load| self.tried[load].excess().abs())?;
            return Some(NextTrial { load: least_sure, is_initial: false });
        }
        let load = if above > self.grid.top {
            self.grid.top
        } else if is_up_to_tester {
            self.grid.at_or_below((self.grid.share(below) + self.grid.share(above)) / 2.into())
        } else {
            self.guess_between(below, above)
        };
        Some(NextTrial { load: load.clamp(below + 1, above - 1), is_initial: true })
    }

    /// The two tried loads, or ends of the range, between which a limit would contradict the least trial time.
    fn likeliest_limit(&self, lower: usize, ceiling: usize) -> (usize, usize) {
        let mut above = ceiling;
        let mut excess = Exact::ZERO;
        let mut greatest_excess = Exact::ZERO;
        for (&load, trials) in self.tried.range(lower + 1..ceiling).rev() {
            excess += trials.excess();
            if excess > greatest_excess {
                greatest_excess = excess;
                above = load;
            }
        }
        let below = self.tried.range(lower + 1..above).next_back().map_or(lower, |(&load, _)| load);
        (below, above)
    }

    /// A load between one that looks good, or 0, and one that does not.
    fn guess_between(&mut self, below: usize, above: usize) -> usize {
        let middle = below.midpoint(above);
        let forwarded = self.grid.share(above) * (Exact::ONE - self.tried[&above].median_loss());
        if !forwarded.is_positive() {
            return middle;
        }
        // A device with a sharp limit loses just what the goal allows at this load.
        let guess = self.grid.at_or_below(forwarded / (Exact::ONE - self.goal.loss));
        if below > 0 && guess <= below {
            let stride = if let Stride::Up(last) = self.stride { last.saturating_mul(GROWTH_UPWARD) } else { 1 };
            self.stride = Stride::Up(stride);
            return below.saturating_add(stride).min(middle);
        }
        // A device that loses a little over a wide range would have each guess just below the last.
        let stride = if let Stride::Down(last) = self.stride { last.saturating_mul(GROWTH_DOWNWARD) } else { 1 };
        let by_stride = above.saturating_sub(stride).max(middle);
        self.stride = if guess < by_stride { Stride::None } else { Stride::Down(stride) };
        guess.min(by_stride)
    }
}
