//! The timing that `burst_rate` and `burst_gap` give a stream.

use super::Stream;
use crate::program::{Pace, Port, RateSpec, Traffic};
use crate::source::Problem;
use crate::units::{BitRate, Exact, FrameRate, Time};

impl Stream {
    /// The time from the start of a frame of the mean size to that of the next frame of its burst.
    pub fn spacing_within_bursts(&self, speed: BitRate) -> Time {
        let pace = self.burst_pace.unwrap_or(Pace::Bits(speed));
        Time(Exact::ONE / pace.frame_rate(self.mean_size()).0)
    }

    /// The share of a port of this speed that a burst takes while it lasts.
    pub fn load_within_bursts(&self, speed: BitRate) -> Exact {
        speed.wire_time(self.mean_size()).0 / self.spacing_within_bursts(speed).0
    }

    /// How long the link is idle after the last frame of a burst of `frames`, all of one size.
    pub fn idle_between_bursts(&self, frames: u64, speed: BitRate) -> Time {
        let busy = self.spacing_within_bursts(speed) * (frames - 1).into() + speed.wire_time(self.mean_size());
        self.slots(frames) - busy
    }

    /// The pace of the frames within a burst.
    fn pace_within(&self, burst_rate: Option<RateSpec>, port: &Port) -> Pace {
        let pace = match burst_rate {
            Some(RateSpec::Load(load)) => Pace::Bits(port.speed * load),
            Some(RateSpec::Bits(rate)) => Pace::Bits(rate),
            Some(RateSpec::L2Bits(rate)) => Pace::L2Bits(rate),
            Some(RateSpec::Frames(rate)) => Pace::Frames(rate),
            _ => Pace::Bits(port.speed),
        };
        self.allow_for_fragments(pace, burst_rate)
    }

    /// The mean pace of bursts that are `gap` apart. Each frame's slot has an equal share of the gap.
    fn pace_with_gap(&self, within: Pace, gap: Time) -> Pace {
        let (per_frame, per_byte) = within.slot();
        let pace = Pace::Slots { per_frame: per_frame + Time(gap.0 / self.burst.into()), per_byte };
        // Testers take a frame rate, so that is used wherever it gives the same slots.
        if self.sizes.fixed().is_some() || per_byte == Time::ZERO {
            return Pace::Frames(pace.frame_rate(self.sizes.min().into()));
        }
        pace
    }

    /// Applies its `burst_gap`, and its `burst_rate`, which must lie between its mean rate and its port's speed.
    pub(super) fn time_bursts(&mut self, traffic: &Traffic, port: &Port) -> Result<(), Problem> {
        let within = self.pace_within(traffic.burst_rate.map(|rate| rate.value), port);
        if let RateSpec::BurstGap(gap) = traffic.rate.value {
            self.pace = self.pace_with_gap(within, gap);
        }
        let Some(written) = traffic.burst_rate else { return Ok(()) };
        let mut is_line_rate = true;
        // Slots grow in line with sizes, so what holds for the extremes holds for all.
        for size in [self.sizes.min(), self.sizes.max()] {
            let rate_of = |pace: Pace| -> FrameRate { pace.frame_rate(Exact::from(size)) };
            let line_rate = rate_of(self.pace_within(None, port));
            if rate_of(within) > line_rate {
                return Err(Problem::error(format!(
                    "the `burst_rate` of `{}` is more than its port can send",
                    self.name
                ))
                .at(written.span, format!("{} at {size}B", rate_of(within)))
                .help(format!("port `{}` sends at most {line_rate} of that size; lower it", port.name)));
            }
            if rate_of(within) < rate_of(self.pace) {
                return Err(Problem::error(format!("the bursts of `{}` would overlap", self.name))
                    .at(written.span, format!("{} within a burst, at {size}B", rate_of(within)))
                    .at(traffic.rate.span, format!("{} on average", rate_of(self.pace)))
                    .help(
                        "raise `burst_rate`, or lower `rate`; a search goes up to the port's speed, so it takes none",
                    ));
            }
            is_line_rate &= rate_of(within) == line_rate;
        }
        if self.burst > 1 && !is_line_rate {
            self.burst_pace = Some(within);
        }
        Ok(())
    }
}
