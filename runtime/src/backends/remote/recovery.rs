//! Whether the polls show that a stream's losses were over before it ended.
//!
//! A poll gives the frames that are missing so far, which are either lost or on their way. If 50 are lost in the end,
//! and a poll shortly before the end finds 53 missing, where 3 are usually on their way, then none was lost after it.

use trafspec_ir::trial::Stream;

use super::pace::LONGEST_PAUSE;
use crate::results::FEWEST_FRAMES_OF_OUTAGE;

pub(super) struct Recovery<'a> {
    stream: &'a Stream,
    /// The fewest frames that were missing at a poll, between the first arrival and the last departure. It is negative
    /// if the tester reads its arrivals later than its departures.
    fewest_missing: f64,
    /// The frames that were missing at the last two polls before the stream's last stretch.
    missing_before_end: [f64; 2],
    last_missing: f64,
    /// The most by which the missing frames fell from one poll to the next, near the end. Losses never fall, so this
    /// shows how much the counts swing.
    swing: f64,
}

impl<'a> Recovery<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        Self {
            stream,
            fewest_missing: f64::INFINITY,
            missing_before_end: [f64::NEG_INFINITY; 2],
            last_missing: f64::NEG_INFINITY,
            swing: 0.0,
        }
    }

    /// The number of frames at the stream's end that must be seen to arrive. Losses that come in bunches would not
    /// show in fewer.
    fn last_stretch(&self) -> f64 {
        let between_polls = self.stream.frame_rate().0.to_f64() * LONGEST_PAUSE;
        between_polls.min(self.stream.count as f64 / 4.0).max(FEWEST_FRAMES_OF_OUTAGE)
    }

    fn missing(&self, sent: u64, received: u64) -> f64 {
        sent as f64 * self.stream.to.copies() as f64 - received as f64
    }

    pub fn observe(&mut self, sent: u64, received: u64) {
        if received == 0 || sent >= self.stream.count {
            return;
        }
        let missing = self.missing(sent, received);
        self.fewest_missing = self.fewest_missing.min(missing);
        let left = (self.stream.count - sent) as f64;
        if left < 2.0 * self.last_stretch() {
            self.swing = self.swing.max(self.last_missing - missing);
        }
        self.last_missing = missing;
        if left >= self.last_stretch() {
            self.missing_before_end = [self.missing_before_end[1], missing];
        }
    }

    pub fn has_seen_arrivals(&self) -> bool {
        self.fewest_missing.is_finite()
    }

    /// How many frames may have been lost in the last stretch, given the final counts.
    ///
    /// A device that loses the first 30 frames gives the same counts at every poll as one that holds 30 frames and
    /// loses the last 30. Only `longest_latency`, which is in seconds, tells the two apart.
    pub fn losses_at_end(&self, sent: u64, received: u64, longest_latency: Option<f64>) -> f64 {
        let lost = self.missing(sent, received).max(0.0);
        let due_per_second = self.stream.frame_rate().0.to_f64() * self.stream.to.copies() as f64;
        let on_their_way = self.fewest_missing.min(longest_latency.map_or(f64::INFINITY, |it| it * due_per_second));
        // A tester reads its two counts at slightly different times, so one poll alone could mislead.
        let [one, other] = self.missing_before_end;
        // A few polls seldom show the whole of a swing, so twice as much is allowed for.
        let lost_earlier = (one.max(other) - on_their_way - 2.0 * self.swing).clamp(0.0, lost);
        lost - lost_earlier
    }
}

#[cfg(test)]
mod tests {
    use super::super::pace::tests::trial;
    use super::*;

    /// Of 3,000 frames at 1,000pps, through a device that loses some and holds `held` at a time.
    fn losses_at_end(is_lost: fn(u64) -> bool, held: u64, longest_latency: Option<f64>) -> f64 {
        let trial = trial("rate = 1000pps", "for 3s");
        let mut recovery = Recovery::new(&trial.streams[0]);
        let received = |passed: u64| (0..passed).filter(|&index| !is_lost(index)).count() as u64;
        for sent in (1..2800).step_by(200).chain([2800, 2900, 2950, 2975, 2990, 3000]) {
            recovery.observe(sent, received(sent.saturating_sub(held)));
        }
        recovery.losses_at_end(3000, received(3000), longest_latency)
    }

    #[test]
    fn losses_at_the_end_are_found_however_many_frames_are_on_their_way() {
        for held in [0, 3, 50] {
            assert_eq!(losses_at_end(|index| index >= 2970, held, None), 30.0);
            assert_eq!(losses_at_end(|index| index >= 2970 || (900..990).contains(&index), held, None), 30.0);
            assert_eq!(losses_at_end(|index| (900..990).contains(&index), held, None), 0.0);
            assert!(losses_at_end(|index| index > 1000 && index % 100 < 10, held, None) >= 20.0);
        }
    }

    #[test]
    fn counts_that_are_read_unevenly_hide_no_losses() {
        let trial = trial("rate = 1000pps", "for 3s");
        let mut recovery = Recovery::new(&trial.streams[0]);
        // One frame in ten is lost to the end, and every other poll reads arrivals that are 30ms old.
        let polls = (200..2800).step_by(200).chain([2800, 2900, 2950, 2975, 2990]);
        for (sent, behind) in polls.zip([0, 30].into_iter().cycle()) {
            recovery.observe(sent, (sent - behind) - (sent - behind).saturating_sub(1000) / 10);
        }
        assert!(recovery.losses_at_end(3000, 2800, None) >= 20.0);
    }

    #[test]
    fn only_the_latency_shows_that_losses_were_at_the_start() {
        assert_eq!(losses_at_end(|index| index < 30, 0, None), 30.0);
        assert_eq!(losses_at_end(|index| index < 30, 1, Some(0.001)), 0.0);
        assert_eq!(losses_at_end(|index| index >= 2970, 30, Some(0.03)), 30.0);
    }
}
