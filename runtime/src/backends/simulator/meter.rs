//! The two-rate, three-colour meter of RFC 4115.

use trafspec_ir::program::Meter;
use trafspec_ir::units::{BitRate, FinePicos};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Colour {
    Green,
    Yellow,
    Red,
}

/// A token bucket, kept as the time at which it will be full again.
struct Bucket {
    byte_time: FinePicos,
    /// How long it takes to fill from empty.
    depth: FinePicos,
    full_at: FinePicos,
}

impl Bucket {
    /// Returns `None` for a rate of 0, which lets nothing through.
    fn new(rate: BitRate, size: u64) -> Option<Self> {
        let byte_time = rate.0.is_positive().then(|| rate.byte_time().fine())?;
        Some(Self { byte_time, depth: byte_time * FinePicos::from(size), full_at: 0 })
    }

    /// Takes the tokens for a frame, if it holds so many.
    fn pays(&mut self, size: u32, now: FinePicos) -> bool {
        let full_at = self.full_at.max(now).saturating_add(self.byte_time * FinePicos::from(size));
        let has_tokens = full_at - now <= self.depth;
        if has_tokens {
            self.full_at = full_at;
        }
        has_tokens
    }
}

pub(super) struct TwoRateMeter {
    committed: Option<Bucket>,
    excess: Option<Bucket>,
}

impl TwoRateMeter {
    pub fn new(meter: Meter) -> Self {
        Self { committed: Bucket::new(meter.cir, meter.cbs), excess: Bucket::new(meter.eir, meter.ebs) }
    }

    pub fn colour(&mut self, size: u32, now: FinePicos) -> Colour {
        let pays = |bucket: &mut Option<Bucket>| bucket.as_mut().is_some_and(|bucket| bucket.pays(size, now));
        if pays(&mut self.committed) {
            Colour::Green
        } else if pays(&mut self.excess) {
            Colour::Yellow
        } else {
            Colour::Red
        }
    }

    /// Makes `now` the new zero of time.
    pub fn restart_clock(&mut self, now: FinePicos) {
        for bucket in self.committed.iter_mut().chain(&mut self.excess) {
            bucket.full_at = bucket.full_at.saturating_sub(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use trafspec_ir::units::Time;

    use super::Colour::{Green, Red, Yellow};
    use super::*;

    #[test]
    fn each_bucket_pays_for_whole_frames_and_fills_at_its_own_rate() {
        let bytes_a_second = |bytes: u64| BitRate((8 * bytes).into());
        let mut meter =
            TwoRateMeter::new(Meter { cir: bytes_a_second(1000), cbs: 2000, eir: bytes_a_second(2000), ebs: 3000 });
        assert_eq!([0; 6].map(|now| meter.colour(1000, now)), [Green, Green, Yellow, Yellow, Yellow, Red]);
        let later = Time::millis(1001).fine();
        assert_eq!([later; 4].map(|now| meter.colour(1000, now)), [Green, Yellow, Yellow, Red]);
    }
}
