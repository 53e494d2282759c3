//! Frames sent and received in each interval of a trial.

mod loss;

use trafspec_ir::program::{Statistic, TrafficId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_wire::FRAME_OVERHEAD;

use super::smoothing::{Total, straighten};
use super::{StreamResults, TrialResults};

const INTERVALS: usize = 100;
/// For all of a trial's streams together, which leaves 4 to each of the most that a trial can have.
const INTERVALS_IN_ALL: usize = 1 << 18;
/// The loss of fewer frames than this at the end of a trial is as likely to be chance.
pub(crate) const FEWEST_FRAMES_OF_OUTAGE: f64 = 10.0;

/// A stream's running totals of frames and bytes received, as they stood at the end of each interval.
///
/// They are copied from counters that the analyser keeps anyway, so a frame costs one comparison.
#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    interval: u64,
    /// Twice the trial's own, since queues drain after the last frame is sent. Later arrivals are left out.
    most: usize,
    closes_at: u64,
    totals: Vec<(u64, u64)>,
    /// If the totals were only sampled: how many frames may have been lost at the stream's end, between the samples.
    pub polled_losses_at_end: f64,
}

/// When a stream's frames were due.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cadence {
    pub pps: f64,
    pub burst: u64,
}

/// Frames a second, and bits a second at layer 1.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rate {
    pub pps: f64,
    pub bps: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    /// In seconds on the trial's clock.
    pub start: f64,
    pub end: f64,
    /// By the schedule, for as many frames as were offered.
    pub sent: Rate,
    pub received: Rate,
}

impl Timeline {
    pub fn new(trial: &Trial) -> Self {
        Self::over(trial.end().nanos(), trial.streams.len())
    }

    fn over(Nanos(length): Nanos, streams: usize) -> Self {
        let intervals = (INTERVALS_IN_ALL / streams.max(1)).clamp(1, INTERVALS);
        let interval = length.div_ceil(intervals as u64).max(1);
        Self { interval, most: 2 * intervals, closes_at: interval, totals: Vec::new(), polled_losses_at_end: 0.0 }
    }

    #[inline]
    pub fn has_moved_on(&self, now: Nanos) -> bool {
        now.0 >= self.closes_at
    }

    pub fn closes_at(&self) -> Nanos {
        Nanos(self.closes_at)
    }

    /// Closes the intervals before `now`. `totals` does not count the frame that arrives then.
    pub fn advance(&mut self, now: Nanos, totals: (u64, u64)) {
        let closed = (now.0 / self.interval).min(self.most as u64);
        self.totals.resize(closed as usize, totals);
        self.closes_at = if self.totals.len() < self.most { (closed + 1) * self.interval } else { u64::MAX };
    }

    /// For totals that are only sampled: spreads what arrived between two samples evenly.
    pub fn interpolate(&mut self, (then, before): (Nanos, (u64, u64)), (now, after): (Nanos, (u64, u64))) {
        while self.has_moved_on(now) {
            let share = self.closes_at.saturating_sub(then.0) as f64 / now.0.saturating_sub(then.0).max(1) as f64;
            let between = |from: u64, to: u64| from + (to.saturating_sub(from) as f64 * share) as u64;
            self.advance(Nanos(self.closes_at), (between(before.0, after.0), between(before.1, after.1)));
        }
    }

    pub fn finish(&mut self, totals: (u64, u64)) {
        if self.totals.len() < self.most {
            self.totals.push(totals);
        }
    }

    /// By the end of that many intervals.
    fn received(&self, intervals: usize) -> [f64; 2] {
        let (frames, bytes) = self.totals.iter().take(intervals).next_back().copied().unwrap_or_default();
        [frames as f64, bytes as f64]
    }
}

impl StreamResults {
    /// How many frames were sent after the last arrival, if they are a run of losses that lasted to its end.
    pub(super) fn frames_missing_at_end(&self) -> f64 {
        let totals = &self.timeline.totals;
        let received = self.total(super::Tally::received);
        let Some(last_arrival) = totals.iter().position(|&(frames, _)| frames >= received) else { return 0.0 };
        let silent_from = (last_arrival + 1) as f64 * self.timeline.interval as f64 / 1e9;
        let sent_since = self.sent_before(f64::MAX)[0] - self.sent_before(silent_from)[0];
        // One frame is no run, or else the loss of a flow's last conversation would be taken for an outage.
        let run = if self.lost() as f64 >= sent_since { sent_since } else { 0.0 };
        let missing = run.max(self.timeline.polled_losses_at_end);
        if missing > 1.0 { missing } else { 0.0 }
    }

    /// Whether losses kept their pace until it ended, as they do when one copy, class or route never comes back.
    ///
    /// If a frame is lost every 40ms to the end, the last 3 losses take about as long as the 3 before them. If the
    /// losses stopped earlier, the last 3 reach much further back from the end.
    pub(super) fn is_still_losing(&self) -> bool {
        let width = self.timeline.interval as f64 / 1e9;
        let end = (self.start + self.window).0.to_f64();
        let last = ((end / width - 1e-6).ceil() as usize).saturating_sub(1).min(self.timeline.most);
        let tallies = self.classes.iter().flat_map(|class| &class.arrivals);
        let delay = tallies.filter_map(|(_, tally)| tally.latency.statistic(Statistic::Min)).min();
        let delay = delay.unwrap_or_default().0.to_f64();
        let missing_by = |intervals: usize| {
            self.sent_before(intervals as f64 * width - delay)[0] - self.timeline.received(intervals)[0]
        };
        // Frames that were only waiting in a queue are not lost.
        let lost = missing_by(last).min(self.lost() as f64);
        let start_of_last = |frames: f64| (0..last).rev().find(|&intervals| lost - missing_by(intervals) >= frames);
        let [Some(three), Some(six), Some(all)] = [3.0, 6.0, FEWEST_FRAMES_OF_OUTAGE].map(start_of_last) else {
            return false;
        };
        let expected = (2 * (three - six)).min(three - all);
        let missing: Vec<f64> = (0..=last).map(missing_by).collect();
        lost >= FEWEST_FRAMES_OF_OUTAGE && (last - three <= expected + 1 || bunches_go_on(&missing, lost))
    }

    /// Frames and bytes that were due before that many seconds. Each copy counts.
    fn sent_before(&self, seconds: f64) -> [f64; 2] {
        let frames: u64 = self.classes.iter().map(|class| class.frames).sum();
        let bytes: u64 = self.classes.iter().map(|class| class.bytes).sum();
        let burst = self.cadence.burst as f64;
        // The margin keeps a frame that is due on an interval's edge from falling on either side by rounding.
        let bursts = ((seconds - self.start.0.to_f64()) * self.cadence.pps / burst - 1e-6).ceil();
        let due = (bursts * burst).clamp(0.0, frames as f64) * self.to.copies().max(1) as f64;
        [due, due * bytes as f64 / frames.max(1) as f64]
    }

    /// How far a steady stream's running total may stray from a straight line, when it is read every `width` seconds.
    fn graininess(&self, width: f64) -> Total {
        // One frame is the rounding, and the rest allows for jitter.
        const STEPS: f64 = 1.5;
        const LARGE_FRAME: f64 = 1518.0;
        let burst = self.cadence.burst as f64;
        // Bursts that are several intervals apart are the traffic's own shape, and are drawn.
        let step = if burst / self.cadence.pps < 2.0 * width { burst } else { 1.0 };
        let frames = STEPS * step * self.to.copies().max(1) as f64;
        let [all_frames, all_bytes] = self.sent_before(f64::MAX);
        // In a mix of sizes the bytes stray by the largest frame, not by the mean.
        [frames, frames * LARGE_FRAME.max(all_bytes / all_frames.max(1.0))]
    }
}

/// Whether losses come in bunches that may not have ended, as when neighbouring routes are dead and each gets its turn.
///
/// `missing` has the frames that were overdue at the end of each interval. Say that it rises in intervals 30, 35, 40
/// and so on up to 95, of 100. The 5 quiet intervals at the end are then no sign that the losses have stopped.
fn bunches_go_on(missing: &[f64], lost: f64) -> bool {
    // Rounding moves the count by a frame or two.
    const BUNCH: f64 = 3.0;
    // A frame is lost only if it is missing from then on, which leaves out those that waited in a queue.
    let mut for_good = missing.to_vec();
    let mut least = lost - (BUNCH - 1.0);
    for frames in for_good.iter_mut().rev() {
        least = least.min(*frames);
        *frames = least;
    }
    let mut rises = Vec::new();
    let mut counted = 0.0;
    for (interval, &frames) in for_good.iter().enumerate() {
        if frames >= counted + BUNCH {
            rises.push(interval);
            counted = frames;
        }
    }
    let mut pauses: Vec<usize> = rises.windows(2).map(|pair| pair[1] - pair[0]).collect();
    pauses.sort_unstable();
    // The longest pause may lie between two separate outages, so the next one is taken as the usual pause.
    let ([.., usual, _], Some(last_rise)) = (&pauses[..], rises.last()) else { return false };
    *usual > 1 && missing.len() - last_rise <= 2 * usual + 1
}

impl TrialResults {
    /// Of one stream, or of all.
    pub(crate) fn rates(&self, traffic: Option<TrafficId>) -> Vec<Interval> {
        self.rates_of(|stream| traffic.is_none_or(|id| id == stream.traffic))
    }

    pub(crate) fn step_rates(&self, flow: TrafficId, number: usize) -> Vec<Interval> {
        self.rates_of(|stream| stream.traffic == flow && stream.step.as_ref().is_some_and(|step| step.number == number))
    }

    fn rates_of(&self, is_chosen: impl Fn(&StreamResults) -> bool) -> Vec<Interval> {
        let Some(first) = self.streams.first() else { return Vec::new() };
        let chosen: Vec<_> = self.streams.iter().filter(|stream| is_chosen(stream)).collect();
        let width = first.timeline.interval as f64 / 1e9;
        let count = self.streams.iter().map(|stream| stream.timeline.totals.len());
        let count = count.fold(first.timeline.most / 2, usize::max);
        let rates = |total_by: &dyn Fn(&StreamResults, usize) -> Total| {
            let mut rates = vec![Rate::default(); count];
            for stream in &chosen {
                let mut totals: Vec<Total> = (0..=count).map(|intervals| total_by(stream, intervals)).collect();
                straighten(&mut totals, stream.graininess(width));
                for (rate, pair) in rates.iter_mut().zip(totals.windows(2)) {
                    let [frames, bytes] = [0, 1].map(|part| pair[1][part] - pair[0][part]);
                    rate.pps += frames / width;
                    rate.bps += (frames * FRAME_OVERHEAD as f64 + bytes) * 8.0 / width;
                }
            }
            rates
        };
        let sent = rates(&|stream, intervals| stream.sent_before(intervals as f64 * width));
        let received = rates(&|stream, intervals| stream.timeline.received(intervals));
        let interval = |at: usize| Interval {
            start: at as f64 * width,
            end: (at + 1) as f64 * width,
            sent: sent[at],
            received: received[at],
        };
        (0..count).map(interval).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(arrivals: &[u64], streams: usize) -> Timeline {
        let mut timeline = Timeline::over(Nanos(1000), streams);
        for (before, &time) in (0..).zip(arrivals) {
            if timeline.has_moved_on(Nanos(time)) {
                timeline.advance(Nanos(time), (before, 0));
            }
        }
        timeline.finish((arrivals.len() as u64, 0));
        timeline
    }

    #[test]
    fn a_frame_counts_in_the_interval_of_its_arrival_and_a_gap_stays_empty() {
        let timeline = after(&[0, 9, 10, 45, 46], 1);
        assert_eq!([0, 1, 2, 3, 4, 5, 99].map(|at| timeline.received(at)[0]), [0., 2., 3., 3., 3., 5., 5.]);
    }

    #[test]
    fn neither_stragglers_nor_many_streams_take_more_memory() {
        assert_eq!(after(&[5, 1 << 50, 1 << 51], 1).totals, [(1, 0); 200]);
        assert_eq!(after(&[5, 1 << 50], 65_535).totals.len(), 8);
    }
}
