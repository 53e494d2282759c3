//! Turns a capture's timestamps into the gaps between the frames of its replay.
//!
//! Timestamps do not always rise. A host with several receive queues writes a few frames out of turn, and a clock may be
//! set in mid-capture. Neither may become a burst, because a device would be blamed for dropping it. In milliseconds:
//!
//! | Cause | Timestamps | Replayed at |
//! |---|---|---|
//! | Two frames were written out of turn | 0, 20, 10, 30 | 0, 20, 20, 30 |
//! | The clock was set back | 500, 510, 20, 30, 40 | 0, 10, 20, 30, 40 |

use trafspec_wire::capture::Timestamp;

use super::cursor::Anomalies;

const SECOND: i128 = 1_000_000_000;
/// A longer jump is a clock that was set, or the seam between merged files. It is replayed as a second.
const LONGEST_GAP: i128 = 24 * 3600 * SECOND;

/// All times are in nanoseconds.
#[derive(Default)]
pub(super) struct Clock {
    /// The timestamp of the frame before.
    previous: Option<i128>,
    /// The greatest timestamp so far.
    latest: i128,
    /// The gap that was given to the frame before.
    last_gap: i128,
    /// The last time that passed between two frames while the clock ran forward.
    usual_gap: Option<i128>,
}

impl Clock {
    /// Returns how many nanoseconds after the frame before it a frame with this timestamp is sent.
    pub fn gap_before(&mut self, Timestamp(time): Timestamp, anomalies: &mut Anomalies) -> u64 {
        let Some(previous) = self.previous.replace(time) else {
            self.latest = time;
            return 0;
        };
        let step = time.saturating_sub(previous);
        let gap = if step.saturating_abs() > LONGEST_GAP {
            anomalies.jumps += 1;
            self.latest = time;
            SECOND
        } else if step < 0 {
            anomalies.steps_back += 1;
            self.gap_for_step_back(-step)
        } else {
            self.gap_for_step_forward(previous, time)
        };
        self.latest = self.latest.max(time);
        self.last_gap = gap;
        gap as u64
    }

    fn gap_for_step_back(&self, distance: i128) -> i128 {
        let swapped_with_neighbour = distance < self.last_gap && distance < SECOND && self.usual_gap.is_some();
        if swapped_with_neighbour {
            return 0;
        }
        // The true gap is not known, so the frames keep the spacing that they had.
        distance.min(self.usual_gap.unwrap_or(SECOND)).min(SECOND)
    }

    fn gap_for_step_forward(&mut self, previous: i128, time: i128) -> i128 {
        let mut gap = time - previous;
        let catches_up = previous < self.latest && time >= self.latest;
        if catches_up {
            // The time up to `latest` has been replayed once already. But a clock that was set back also passes `latest`
            // one day, and its frames must not close up then.
            gap = (time - self.latest).max(gap.min(self.last_gap));
        }
        if gap > 0 {
            self.usual_gap = Some(gap);
        }
        gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i128 = 3_600_000;

    fn replayed_at(milliseconds: &[i128]) -> Vec<u64> {
        let mut clock = Clock::default();
        let mut now = 0;
        let times = milliseconds.iter().map(|time| {
            now += clock.gap_before(Timestamp(time * 1_000_000), &mut Anomalies::default());
            now / 1_000_000
        });
        times.collect()
    }

    #[test]
    fn frames_that_were_written_out_of_turn_take_no_extra_time() {
        assert_eq!(replayed_at(&[0, 20, 10, 30]), [0, 20, 20, 30]);
    }

    #[test]
    fn a_clock_that_is_set_back_keeps_the_spacing() {
        assert_eq!(replayed_at(&[HOUR, HOUR + 10, 20, 30, 40]), [0, 10, 20, 30, 40]);
        assert_eq!(replayed_at(&[100, 110, 85, 95, 105, 115, 125]), [0, 10, 20, 30, 40, 50, 60]);
        assert_eq!(replayed_at(&[HOUR, 0, 10, 20]), [0, 1000, 1010, 1020]);
    }

    #[test]
    fn frames_after_one_wild_timestamp_keep_their_spacing() {
        assert_eq!(replayed_at(&[0, 10, 5000, 30, 40, 50]), [0, 10, 5000, 6000, 6010, 6020]);
        assert_eq!(replayed_at(&[0, 10, 30 * HOUR, 30, 40]), [0, 10, 1010, 2010, 2020]);
    }

    #[test]
    fn a_file_in_reverse_order_is_no_burst() {
        assert_eq!(replayed_at(&[30, 20, 10, 0]), [0, 10, 20, 30]);
    }
}
