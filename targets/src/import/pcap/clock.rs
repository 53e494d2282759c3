//! A capture's timestamps as times that a trial can hold.

use trafspec_wire::capture::Timestamp;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// A stream's last slot may double its span, and a trial lasts 30 days at most.
const LONGEST: i128 = 7 * DAY;
/// Stands in for a gap that is unknown or unusable.
const STAND_IN: i128 = SECOND / 1000;

#[derive(Default)]
pub(super) struct Clock {
    /// The timestamp that stands for time 0.
    origin: Option<i128>,
    latest: Option<i128>,
    /// Whether any time needs nanoseconds.
    fine: bool,
    pub missing: u64,
    pub jumps: u64,
}

impl Clock {
    /// Nanoseconds from the first frame. They may go back a little, as they do between interfaces.
    pub fn time(&mut self, stamp: Option<Timestamp>) -> f64 {
        let next = self.latest.map_or(0, |latest| (latest + STAND_IN).min(LONGEST));
        let time = match stamp {
            None => {
                self.missing += 1;
                next
            }
            Some(Timestamp(stamp)) => {
                let (time, latest) = (stamp - *self.origin.get_or_insert(stamp - next), self.latest.unwrap_or(0));
                let usable = (latest - SECOND..=LONGEST.min(latest + DAY)).contains(&time);
                if !usable {
                    (self.origin, self.jumps) = (Some(stamp - next), self.jumps + 1);
                }
                if usable { time.max(0) } else { next }
            }
        };
        self.fine |= time % 1000 != 0;
        self.latest = self.latest.max(Some(time));
        time as f64
    }

    pub fn tick(&self) -> f64 {
        if self.fine { 1.0 } else { 1000.0 }
    }
}
