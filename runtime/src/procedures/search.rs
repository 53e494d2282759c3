//! Bisection for the most that a device takes, which never mistakes the tester's limit for the device's.

use trafspec_ir::units::{Exact, Quantity, Unit};

use super::session::{Answer, Stop};

/// A search gives up once the device has passed within this ratio of what the tester could not offer.
const NEAR_TESTERS_LIMIT: (i128, i128) = (7, 8);

pub(super) enum Attempt {
    Passed,
    Failed,
    BeyondTester(String),
}

impl From<Answer> for Attempt {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Valid { passed: true, .. } => Self::Passed,
            Answer::Valid { passed: false, .. } => Self::Failed,
            Answer::BeyondTester(why) => Self::BeyondTester(why),
        }
    }
}

pub(super) fn most_trials(resolution: Exact) -> u32 {
    1 + (Exact::ONE / resolution).ceil().floor_u64().next_power_of_two().ilog2()
}

/// The highest share of the most that passes, to within `resolution`; 0 if none does.
pub(super) fn highest(
    resolution: Exact,
    mut attempt: impl FnMut(Exact) -> Result<Attempt, Stop>,
) -> Result<Exact, Stop> {
    let (mut passed, mut ceiling, mut share) = (Exact::ZERO, Exact::ONE, Exact::ONE);
    // Why the ceiling is the tester's, until the device fails below it.
    let mut testers = None;
    loop {
        match attempt(share)? {
            Attempt::Passed => passed = share,
            Attempt::Failed => (ceiling, testers) = (share, None),
            Attempt::BeyondTester(why) => (ceiling, testers) = (share, Some(why)),
        }
        let near = passed >= ceiling * Exact::ratio(NEAR_TESTERS_LIMIT.0, NEAR_TESTERS_LIMIT.1);
        match testers {
            Some(why) if near || ceiling - passed <= resolution => {
                let percent = |share| Quantity::new(share, Unit::Ratio);
                return Err(Stop::Invalid(format!(
                    "the search reached the tester's own limit before the device's: the device passed at {} of the \
                     most that the ports allow, and at {} {why}",
                    percent(passed),
                    percent(ceiling)
                )));
            }
            None if ceiling - passed <= resolution => return Ok(passed),
            _ => share = (passed + ceiling) / 2.into(),
        }
    }
}
