//! When in a trial its frames were lost, as far as the running totals show.

use trafspec_ir::program::{Statistic, TrafficId};

use crate::results::{StreamResults, TrialResults};

/// The frames that were due in one interval of the trial, and how many of them never came.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct IntervalLoss {
    /// In seconds on the trial's clock.
    pub start: f64,
    pub end: f64,
    pub due: f64,
    pub lost: f64,
}

impl TrialResults {
    /// Sums the chosen traffic, except for that which should not arrive.
    pub(crate) fn loss_over_time(&self, is_chosen: impl Fn(TrafficId) -> bool) -> Vec<IntervalLoss> {
        let Some(first) = self.streams.first() else { return Vec::new() };
        let width = first.timeline.interval as f64 / 1e9;
        let blank =
            |at: usize| IntervalLoss { start: at as f64 * width, end: (at + 1) as f64 * width, due: 0.0, lost: 0.0 };
        let mut intervals: Vec<IntervalLoss> = (0..first.timeline.most / 2).map(blank).collect();
        for stream in self.streams.iter().filter(|stream| is_chosen(stream.traffic) && stream.to.copies() > 0) {
            stream.add_losses(&mut intervals);
        }
        intervals
    }
}

impl StreamResults {
    /// A frame that is overdue may only be waiting in a queue. So the loss by some time is taken as the fewest frames
    /// that were overdue at that time or any later one: overdue counts of 0, 4, 1, 6, 6 give losses of 0, 1, 1, 6, 6.
    fn add_losses(&self, intervals: &mut [IntervalLoss]) {
        let tallies = self.classes.iter().flat_map(|class| &class.arrivals);
        let delay = tallies.filter_map(|(_, tally)| tally.latency.statistic(Statistic::Min)).min();
        let delay = delay.unwrap_or_default().0.to_f64();
        let mut due_by_end = self.sent_before(f64::MAX)[0];
        let mut lost_by_end = self.lost() as f64;
        for (at, interval) in intervals.iter_mut().enumerate().rev() {
            let due_by_start = self.sent_before(interval.start - delay)[0];
            let overdue = due_by_start - self.timeline.received(at)[0];
            let lost_by_start = overdue.clamp(0.0, lost_by_end);
            interval.due += due_by_end - due_by_start;
            interval.lost += lost_by_end - lost_by_start;
            due_by_end = due_by_start;
            lost_by_end = lost_by_start;
        }
    }
}
