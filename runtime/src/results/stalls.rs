//! Time that frames spent waiting for the tester's own CPUs, and that would otherwise pass for the device's latency.

use trafspec_ir::program::{Metric, ResultRef, Statistic};
use trafspec_ir::units::{Exact, Nanos, Quantity};

use super::{Summary, TrialResults};

pub(super) const STALLED: &str = "the tester's own threads were held up for long enough to account for it\n\
    run on an idle host, or give the tester isolated CPUs";

/// Stalls between a frame's time being written and its leaving, or between its arrival and the reading of the clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stalls {
    /// No frame was held up for longer than this.
    pub longest: Nanos,
    /// No more frames than this were held up.
    pub frames: u64,
}

impl Stalls {
    /// A shorter wait is taken for the tester's ordinary software path, which every live latency includes.
    pub(crate) const SHORTEST: Nanos = Nanos(1_000_000);

    pub(crate) fn add(&mut self, length: Nanos, frames: u64) {
        if frames > 0 {
            self.longest = self.longest.max(length);
            self.frames += frames;
        }
    }

    /// Joins the stalls of threads that each handle other frames.
    pub(crate) fn of_threads(threads: impl Iterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for thread in threads {
            all.add(thread.longest, thread.frames);
        }
        all
    }

    /// Joins the stalls of two stages, both of which one frame may have met.
    pub(crate) fn then(self, later: Self) -> Self {
        Self { longest: Nanos(self.longest.0 + later.longest.0), frames: self.frames + later.frames }
    }
}

impl TrialResults {
    /// The least that a latency or jitter may have been without the stalls. `None` if they cannot have changed it.
    ///
    /// Say that 20 of 10,000 frames were held up by at most 4ms. The maximum may then be 4ms too high, and the mean
    /// 8us. The 99th percentile is set by the slowest 100 frames, of which they may be a fifth, so it may be too high as
    /// well. The median is set by 5,000, and stands. No latency is taken below the minimum, so a device that delays
    /// every frame fails however long the tester stalled.
    pub(super) fn least_without_stalls(
        &self,
        result: &ResultRef,
        measured: Quantity,
        summary: &Summary,
    ) -> Option<Quantity> {
        let Stalls { longest, frames } = self.tester.stalls;
        if frames == 0 {
            return None;
        }
        let (statistic, spoilt_values) = match result.metric {
            Metric::Latency(statistic) => (statistic, frames),
            // A frame's latency is part of two values of jitter.
            Metric::Jitter(statistic) => (statistic, 2 * frames),
            _ => return None,
        };
        let received = summary.get(Metric::Received).value()?.value.max(Exact::ONE);
        let spoilt_share = (Exact::from(spoilt_values) / received).min(Exact::ONE);
        let error = match statistic {
            Statistic::Min => return None,
            Statistic::Mean => longest.time().0 * spoilt_share,
            Statistic::Max => longest.time().0,
            Statistic::PerMille(rank) => {
                let slower_share = Exact::ONE - Exact::from(u64::from(rank)) / Exact::from(1000_u64);
                if spoilt_share * Exact::from(10_u64) < slower_share {
                    return None;
                }
                longest.time().0
            }
        };
        let floor = match result.metric {
            Metric::Latency(_) => summary.get(Metric::Latency(Statistic::Min)).value()?.value,
            _ => Exact::ZERO,
        };
        Some(Quantity { value: (measured.value - error).max(floor).min(measured.value), ..measured })
    }
}
