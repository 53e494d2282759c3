//! The ranges of the arguments of `mlrsearch`.

use crate::limits;
use crate::program::{Measure, SearchGoals};
use crate::units::Exact;

const MOST_GOALS: usize = 16;
const MOST_TRIALS_OF_A_LOAD: u64 = 10_000;

/// What is wrong with the goals, if anything is.
pub(super) fn mistake(goals: &SearchGoals, measure: &Measure) -> Option<&'static str> {
    let is_under_one = |ratio: &Exact| (Exact::ZERO..Exact::ONE).contains(ratio);
    let duration = measure.duration();
    if !(1..=MOST_GOALS).contains(&goals.losses.len()) {
        Some("`loss` takes from 1 to 16 ratios")
    } else if !goals.losses.iter().all(is_under_one) {
        Some("each `loss` must be at least 0% and less than 100%")
    } else if !goals.losses.is_sorted_by(|one, next| one < next) {
        Some("each `loss` may be given only once")
    } else if !is_under_one(&goals.exceed) {
        Some("`exceed` must be at least 0% and less than 100%")
    } else if !(Exact::ratio(1, 10_000)..=Exact::ratio(1, 2)).contains(&goals.width) {
        Some("`width` must be between 0.01% and 50%")
    } else if goals.initial_duration.is_some_and(|initial| !initial.0.is_positive() || initial > duration) {
        Some("`initial_duration` must be above 0s, and no longer than `duration`")
    } else if !goals.duration_sum.0.is_positive() || goals.duration_sum > duration * MOST_TRIALS_OF_A_LOAD.into() {
        Some("`duration_sum` must be above 0s, and at most 10,000 times `duration`, which must be above 0s too")
    } else if goals.timeout < duration.max(goals.duration_sum) || goals.timeout > limits::TRIAL_TIME {
        Some("`timeout` must be at least `duration` and `duration_sum`, and at most 30 days")
    } else {
        None
    }
}
