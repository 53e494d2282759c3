//! The buffer that a lossless burst implies (RFC 9004), and how far from it the real one may be.
//!
//! The buffer is the small difference between two large numbers: the frames that were sent, and those that the device
//! forwarded meanwhile. So an error of 0.1% in the throughput can be several times the whole buffer.

use trafspec_ir::program::{Figure, Metric, Procedure};
use trafspec_ir::units::{Exact, Time};

use super::TrialEnd;
use super::outcome::{Imprecision, MeasureOutcome, Row};

const INEXACT: &str = "the buffer is worked out from a throughput and a burst that are not known exactly enough; give \
                       the search that `at` names a lower `resolution`, a longer `duration` and no `loss`, or send \
                       the bursts from a faster port";

/// What a search found out about the rate at which the device forwards. Each list has a rate for each member.
pub(super) struct Throughput {
    passed: Vec<Exact>,
    failed: Vec<Exact>,
    /// The highest rate at which frames of all members together got through, in any trial.
    most_forwarded: Exact,
    allowed_loss: Exact,
    duration: Time,
}

/// The longest burst without loss.
pub(super) struct Burst {
    pub frames: Exact,
    /// The search did not try the lengths between `frames` and this.
    pub most_frames: Exact,
    pub rate: Exact,
}

/// One member's rate, or with `None` the sum of all.
pub(super) fn rate_of(member: Option<usize>, rates: &[Exact]) -> Exact {
    member.map_or_else(|| rates.iter().copied().sum(), |member| rates[member])
}

impl Throughput {
    pub fn new(search: &MeasureOutcome, passed: Vec<Exact>) -> Self {
        let allowed_loss = match search.procedure {
            Procedure::Throughput { loss } | Procedure::ClassThroughput { loss } => loss,
            _ => Exact::ZERO,
        };
        let of_all = search.log.iter().filter(|trial| trial.traffic.is_none() && trial.end == TrialEnd::Lossy);
        let forwarded =
            of_all.map(|trial| trial.pps * (Exact::ONE - Exact::from(trial.lost) / trial.sent.max(1).into()));
        let most_forwarded = forwarded.max().unwrap_or(Exact::ZERO);
        Self { passed, failed: search.failed_rates.clone(), most_forwarded, allowed_loss, duration: search.duration }
    }

    /// Gives the row of a member, or of the whole, its `buffer_frames` and `buffer_time`.
    pub fn add_buffer(&self, row: &mut Row, member: Option<usize>, burst: &Burst) {
        // The device forwards at its throughput all through the burst; only the excess was buffered.
        let excess = |frames: Exact, forwarded: Exact| frames * (Exact::ONE - forwarded / burst.rate).max(Exact::ZERO);
        let passed = rate_of(member, &self.passed);
        let buffered = excess(burst.frames, passed);
        let mut fastest = rate_of(member, &self.failed);
        // A device that loses a frame now and then has a throughput far below the rate at which it drains its buffer.
        if member.is_none() || self.passed.len() == 1 {
            fastest = fastest.max(self.most_forwarded);
        }
        let least = excess(burst.frames, fastest).min(buffered);

        // A trial of the search ends with the buffer full, so the device may forward `buffer / duration` less than the
        // rate that passed. Putting that rate into the formula above, and solving for the buffer, gives this divisor.
        let divisor = Exact::ONE - burst.most_frames / (burst.rate * self.duration.0);
        let mut most = burst.most_frames;
        if divisor.is_positive() {
            most = most.min(excess(burst.most_frames, passed * (Exact::ONE - self.allowed_loss)) / divisor);
        }

        for (figure, scale) in [(Figure::BufferFrames, Exact::ONE), (Figure::BufferTime, Exact::ONE / burst.rate)] {
            row.set(figure, buffered * scale);
            row.imprecise.push(Imprecision {
                metric: Metric::Figure(figure),
                below: (buffered - least) * scale,
                above: (most - buffered) * scale,
                why: INEXACT,
            });
        }
    }
}
