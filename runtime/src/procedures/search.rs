//! Bisection for the most that a device takes, which never mistakes the tester's limit for the device's.

use trafspec_ir::units::{Exact, Quantity, Unit};

use super::session::{Answer, Stop};

/// A search gives up once the device has passed within this ratio of what the tester could not offer.
const NEAR_TESTERS_LIMIT: (i128, i128) = (7, 8);

/// A figure is found to within this many times the resolution, as a share of the figure itself.
const OWN_RESOLUTION: u64 = 10;

/// A trial of fewer frames shows too little to measure a rate by, since a small buffer holds all of it.
pub(super) const FEWEST_FRAMES_OF_A_RATE: u64 = 100;

pub(super) const NO_FRAME_FITS: &str =
    "not one frame fits in a trial at the most that the ports have room for; raise `duration`";

/// What one step of a search showed.
pub(super) enum Attempt {
    Passed,
    /// Too much was lost, and less may not be.
    Failed,
    /// Not one of the frames arrived.
    NothingArrived,
    /// Frames arrived that should not have, so the trial shows no limit to what the device lets through.
    Unclean,
    /// The trial would hold no frame, so it was not sent.
    TooSmall,
    /// The traffic as written cannot test so much, as when a flow has too few tuples. Holds what to change.
    BeyondTraffic(String),
    /// The tester failed to offer it. Holds the reason.
    BeyondTester(String),
}

impl From<Answer> for Attempt {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Valid { passed: true, .. } => Self::Passed,
            Answer::Valid { is_unclean: true, .. } => Self::Unclean,
            Answer::Valid { failed_outright: true, .. } => Self::NothingArrived,
            Answer::Valid { .. } => Self::Failed,
            Answer::BeyondTester(why) => Self::BeyondTester(why),
        }
    }
}

/// Where a search ended. Shares are of the most that it could try.
#[derive(Clone)]
pub(super) struct SearchResult {
    /// The highest share that passed, or 0.
    pub share: Exact,
    /// The lowest share at which the device failed. If it failed at none, this is `share`.
    pub failed_at: Exact,
    pub end: SearchEnd,
    /// The part of `share` at which the device is known to forward all the values of the traffic.
    pub confirmed: Exact,
}

impl SearchResult {
    pub fn new(share: Exact, failed_at: Exact, end: SearchEnd) -> Self {
        Self { share, failed_at, end, confirmed: Exact::ONE }
    }
}

#[derive(Clone)]
pub(super) enum SearchEnd {
    /// The device failed just above the share, so that is its figure.
    DeviceLimit,
    /// The trial just above the share was not clean, so the device may forward any amount more.
    Unclean,
    /// The device passed at the most that could be tried, so its own limit is not known.
    Top,
    /// The traffic, or the time allowed, could test no more, so the device's limit lies from the share up to where it failed, if it did.
    TrafficLimit { why: String, failed_at: Option<Exact> },
    /// Nothing passed, and the trials became too small to go on. The device's limit lies below where it failed.
    Bottom { failed_at: Exact },
    /// The device loses or harms some of the frames however slowly they come, so its figure is 0.
    LostAtAnyRate,
}

/// How many trials a search takes to reach its resolution. A figure under a tenth of the most takes a few more.
pub(super) fn most_trials(resolution: Exact) -> u32 {
    1 + (Exact::ONE / resolution).ceil().floor_u64().next_power_of_two().ilog2()
}

pub(super) fn is_near_testers_limit(passed: Exact, beyond_tester: Exact) -> bool {
    passed >= beyond_tester * Exact::ratio(NEAR_TESTERS_LIMIT.0, NEAR_TESTERS_LIMIT.1)
}

/// `why` says what was wrong with the trials at the share `beyond_tester`.
pub(super) fn why_tester_ended_search(passed: Exact, beyond_tester: Exact, why: &str) -> String {
    let percent = |share| Quantity::new(share, Unit::Ratio);
    format!(
        "the search reached the tester's own limit before the device's: the device passed at {} of the most that the \
         ports allow, and at {} {why}",
        percent(passed),
        percent(beyond_tester)
    )
}

pub(super) struct Search {
    /// As a share of the most.
    resolution: Exact,
    /// How many frames, or conversations, a trial of the most holds.
    frames: Exact,
    /// The search goes beyond its resolution only with trials of at least so many frames.
    fewest_frames: Exact,
}

impl Search {
    /// A search for a rate, at the top of which a trial holds so many frames.
    pub fn for_rate(resolution: Exact, frames: Exact) -> Self {
        Self { resolution, frames, fewest_frames: FEWEST_FRAMES_OF_A_RATE.into() }
    }

    /// A search for a number of frames or connections, up to `most`.
    pub fn for_count(resolution: Exact, most: Exact) -> Self {
        Self { resolution, frames: most, fewest_frames: Exact::ONE }
    }

    /// Tries the most first, and then bisects between the highest share that passed and the lowest that did not.
    ///
    /// A device that forwards 60% is tried at 100%, 50%, 75%, 62.5%, 56.25% and so on, until those two shares are
    /// within the resolution of each other.
    pub fn run(&self, mut attempt: impl FnMut(Exact) -> Result<Attempt, Stop>) -> Result<SearchResult, Stop> {
        let mut passed = Exact::ZERO;
        let mut ceiling = Exact::ONE;
        // What the attempt at the ceiling showed.
        let mut at_ceiling = Attempt::TooSmall;
        let mut failed_at = None;
        let mut share = Exact::ONE;
        loop {
            match attempt(share)? {
                Attempt::Passed if share == Exact::ONE => {
                    return Ok(SearchResult::new(share, share, SearchEnd::Top));
                }
                Attempt::Passed => passed = share,
                // This shows nothing of the device, so the attempt above it still explains the ceiling.
                Attempt::TooSmall => ceiling = share,
                other => {
                    if matches!(other, Attempt::Failed | Attempt::NothingArrived | Attempt::Unclean) {
                        failed_at = Some(share);
                    }
                    ceiling = share;
                    at_ceiling = other;
                }
            }
            let is_up_to_tester = matches!(at_ceiling, Attempt::BeyondTester(_));
            if (is_up_to_tester && is_near_testers_limit(passed, ceiling)) || self.is_close_enough(passed, ceiling) {
                break;
            }
            share = (passed + ceiling) / 2.into();
        }

        let end = match at_ceiling {
            Attempt::BeyondTester(why) => return Err(Stop::Invalid(why_tester_ended_search(passed, ceiling, &why))),
            Attempt::TooSmall => return Err(Stop::Invalid(NO_FRAME_FITS.to_owned())),
            Attempt::BeyondTraffic(why) if passed.is_zero() => return Err(Stop::Invalid(why)),
            Attempt::BeyondTraffic(why) => SearchEnd::TrafficLimit { why, failed_at },
            Attempt::Failed if passed.is_zero() => SearchEnd::Bottom { failed_at: failed_at.unwrap_or(ceiling) },
            Attempt::Unclean => SearchEnd::Unclean,
            Attempt::Passed | Attempt::Failed | Attempt::NothingArrived => SearchEnd::DeviceLimit,
        };
        Ok(SearchResult::new(passed, failed_at.unwrap_or(passed), end))
    }

    /// Whether the figure is known well enough, both as a share of the most and as a share of itself.
    ///
    /// On a 10Gbps port, 0.1% of the most is 14,880pps. A device that forwards 10kpps has passed nothing by then, so
    /// the search goes on until the two shares are within 1% of the one that passed.
    fn is_close_enough(&self, passed: Exact, ceiling: Exact) -> bool {
        let gap = ceiling - passed;
        if gap > self.resolution {
            return false;
        }
        let next = (passed + ceiling) / 2.into();
        let is_within_own_resolution = gap <= passed * self.resolution * OWN_RESOLUTION.into();
        let next_is_too_small = next * self.frames < self.fewest_frames;
        let is_within_one_frame = gap * self.frames <= Exact::ONE;
        is_within_own_resolution || next_is_too_small || is_within_one_frame
    }
}
