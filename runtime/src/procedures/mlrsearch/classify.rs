//! What the trials at one load say of it, by appendices A and B of RFC 9971.

use trafspec_ir::units::{Exact, Time};

/// A search goal, as far as it bears on a single load.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub loss: Exact,
    /// A trial that is shorter than this can help to fail a load, but never to pass it.
    pub duration: Time,
    pub duration_sum: Time,
    pub exceed: Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadClass {
    LowerBound,
    UpperBound,
    Undecided,
}

#[derive(Clone, Copy, Debug)]
pub struct TrialLoss {
    pub duration: Time,
    pub loss: Exact,
    /// No frame was misdirected, duplicated, corrupted or altered.
    pub is_clean: bool,
}

/// Seconds of trials that lost no more than the goal allows, and of those that lost more.
#[derive(Clone, Copy, Default)]
struct Sums {
    low_loss: Exact,
    high_loss: Exact,
}

/// The trials at one load, in the light of one goal.
pub struct LoadTrials {
    goal: Goal,
    trials: Vec<TrialLoss>,
    full_length: Sums,
    short: Sums,
    /// Seconds of trials that lost too much while the tester was in doubt. They are in neither of those sums.
    doubtful: Exact,
    is_clean: bool,
}

impl LoadTrials {
    pub fn new(goal: Goal) -> Self {
        Self {
            goal,
            trials: Vec::new(),
            full_length: Sums::default(),
            short: Sums::default(),
            doubtful: Exact::ZERO,
            is_clean: true,
        }
    }

    pub fn add(&mut self, trial: TrialLoss) {
        let sums = if trial.duration >= self.goal.duration { &mut self.full_length } else { &mut self.short };
        if trial.loss > self.goal.loss {
            sums.high_loss += trial.duration.0;
        } else {
            sums.low_loss += trial.duration.0;
        }
        self.is_clean &= trial.is_clean;
        self.trials.push(trial);
    }

    /// Such a trial cannot fail the load. But to leave out only trials that lost would tilt the vote toward a pass.
    pub(super) fn add_doubtful(&mut self, duration: Time) {
        // With no exceed ratio there is no vote, and the trial is only repeated, as in any other search.
        if self.goal.exceed.is_positive() {
            self.doubtful += duration.0;
        }
    }

    /// Whether it has had all its trials, and would be a lower bound but for the doubtful ones.
    pub(super) fn is_left_in_doubt(&self) -> bool {
        let tried = self.full_length.low_loss + self.full_length.high_loss;
        tried >= self.goal.duration_sum.0 && self.class() == LoadClass::Undecided
    }

    pub(super) fn is_clean(&self) -> bool {
        self.is_clean
    }

    pub fn class(&self) -> LoadClass {
        // The exceed ratio forgives the loss that noise causes. Noise does not misdirect or corrupt a frame.
        if !self.is_clean {
            return LoadClass::UpperBound;
        }
        let Goal { exceed, duration_sum, .. } = self.goal;
        let forgiven = self.short.low_loss * exceed / (Exact::ONE - exceed);
        let high_loss = self.full_length.high_loss + (self.short.high_loss - forgiven).max(Exact::ZERO);
        let whole = duration_sum.0.max(self.full_length.low_loss + high_loss);
        let whole_with_doubtful = whole.max(self.full_length.low_loss + high_loss + self.doubtful);
        if high_loss > whole * exceed {
            LoadClass::UpperBound
        } else if whole_with_doubtful - self.full_length.low_loss <= whole_with_doubtful * exceed {
            // It would pass even if all the trials that are still to come lost too much.
            LoadClass::LowerBound
        } else {
            LoadClass::Undecided
        }
    }

    /// The loss by which the conditional throughput is less than the load. With an exceed ratio of 50%, it is the median.
    pub fn conditional_loss(&self) -> Exact {
        let mut full_length: Vec<_> = self.trials.iter().filter(|trial| trial.duration >= self.goal.duration).collect();
        full_length.sort_by_key(|trial| trial.loss);
        let whole = self.goal.duration_sum.0.max(self.full_length.low_loss + self.full_length.high_loss);
        let needed = whole * (Exact::ONE - self.goal.exceed);
        let mut covered = Exact::ZERO;
        for trial in full_length {
            covered += trial.duration.0;
            if covered >= needed {
                return trial.loss;
            }
        }
        Exact::ONE
    }

    /// By how many seconds the trials that lost too much exceed their share of all so far. Under 0, the load looks good.
    pub(super) fn excess(&self) -> Exact {
        let high_loss = self.full_length.high_loss + self.short.high_loss;
        let low_loss = self.full_length.low_loss + self.short.low_loss;
        high_loss - (high_loss + low_loss) * self.goal.exceed
    }

    pub(super) fn median_loss(&self) -> Exact {
        let mut losses: Vec<Exact> = self.trials.iter().map(|trial| trial.loss).collect();
        losses.sort();
        losses.get(losses.len().saturating_sub(1) / 2).copied().unwrap_or_default()
    }
}
