//! How many frames of a running trial have not come back, from its running totals.

use trafspec_ir::trial::Trial;
use trafspec_runtime::backend::Progress;

/// The frames sent in this many seconds may simply be on their way.
const IN_FLIGHT: f64 = 0.002;

#[derive(Default)]
pub struct MissingFrames {
    streams: Vec<PlannedStream>,
    /// How far the estimate of the frames that should arrive can be off.
    error: f64,
    previous: Progress,
    previously_missing: f64,
}

struct PlannedStream {
    /// In seconds on the trial's clock.
    start: f64,
    window: f64,
    frames: f64,
    /// How many times each frame should arrive.
    copies: f64,
}

impl MissingFrames {
    pub fn new(trial: &Trial) -> Self {
        let mut missing = Self::default();
        let is_mixed = trial.streams.windows(2).any(|pair| pair[0].to.copies() != pair[1].to.copies());
        for stream in &trial.streams {
            let copies = stream.to.copies() as f64;
            missing.streams.push(PlannedStream {
                start: stream.start.0.to_f64(),
                window: stream.window.0.to_f64(),
                frames: stream.count as f64,
                copies,
            });
            // The totals do not say whose frames were sent, so that is taken from the plan.
            if is_mixed {
                missing.error += stream.burst as f64 * copies.max(1.0);
            }
        }
        missing
    }

    /// Takes the next reading, which must be later than the last. Returns `None` while nothing is surely missing.
    pub fn update(&mut self, now: &Progress) -> Option<u64> {
        let copies = self.mean_copies(now.elapsed.as_secs_f64());
        let missing = now.sent as f64 * copies - now.received as f64;
        let interval = now.elapsed.saturating_sub(self.previous.elapsed).as_secs_f64();
        let rate = now.sent.saturating_sub(self.previous.sent) as f64 * copies / interval;
        let margin = (rate * IN_FLIGHT).ceil() + self.error;
        // One reading may have caught the receiver in a stall.
        let is_lasting = missing.min(self.previously_missing) > margin;
        self.previous = *now;
        self.previously_missing = missing;
        is_lasting.then(|| missing.round() as u64)
    }

    /// Of the frames that the plan has sent by this time.
    fn mean_copies(&self, seconds: f64) -> f64 {
        let mut sent = 0.0;
        let mut due = 0.0;
        for stream in self.streams.iter().filter(|stream| seconds > stream.start) {
            let frames = stream.frames * ((seconds - stream.start) / stream.window).min(1.0);
            sent += frames;
            due += frames * stream.copies;
        }
        if sent > 0.0 { due / sent } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Streams of 1,000 frames a second with these numbers of copies are read once a second.
    fn shown(copies: &[f64], received: [u64; 4]) -> [Option<u64>; 4] {
        let stream = |&copies| PlannedStream { start: 0.0, window: 10.0, frames: 10_000.0, copies };
        let mut missing = MissingFrames { streams: copies.iter().map(stream).collect(), ..MissingFrames::default() };
        [1, 2, 3, 4].map(|second| {
            let sent = 1000 * second * copies.len() as u64;
            missing.update(&Progress {
                elapsed: Duration::from_secs(second),
                sent,
                received: received[second as usize - 1],
            })
        })
    }

    #[test]
    fn loss_shows_and_frames_that_are_late_or_not_due_do_not() {
        assert_eq!(shown(&[1.0], [999, 1900, 2850, 3850]), [None, None, Some(150), Some(150)]);
        assert_eq!(shown(&[1.0], [999, 1900, 2999, 3999]), [None; 4]);
        assert_eq!(shown(&[1.0, 0.0], [1000, 2000, 3000, 4000]), [None; 4]);
        assert_eq!(shown(&[2.0], [1000, 2000, 3000, 4000]), [None, Some(2000), Some(3000), Some(4000)]);
    }
}
