//! Notices when a second copy of a frame may have been taken for an identical frame that was lost.
//!
//! The counts cannot show this, but the times can. For example, identical frames leave every 1000us and take 5us. The
//! device loses frame 1 and repeats frame 3:
//!
//! | Arrives at | Really is | Taken for | Seems to take | Sign |
//! |---|---|---|---|---|
//! | 5us | 0 | 0 | 5us | |
//! | 2005us | 2 | 1 | 1005us | The latency rises by exactly one gap, and stays there |
//! | 3005us | 3 | 2 | 1005us | |
//! | 3006us | 3 | 3 | 6us | It comes right behind an identical frame that came at a steady pace |
//!
//! A queue that stalls and drains also delivers frames right behind each other. But a stall lasts any time, and seldom
//! a whole number of gaps. So the signs count only if they make up most of what disturbed the stream.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamId, Trial};

/// A change of latency is small, and two arrivals are close, within this fraction of the gap between the departures.
const SMALL: u64 = 8;
/// A change of latency is a whole number of gaps if it is within this fraction of a gap of one.
const EXACT: u64 = 32;

/// When a frame left and when it arrived, in nanoseconds. The two may be on different clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub left: i64,
    pub arrived: i64,
}

impl Timing {
    fn latency(self) -> i64 {
        self.arrived.saturating_sub(self.left)
    }
}

/// The last unsigned frame that a port received.
#[derive(Clone, Copy)]
struct Last {
    content: u64,
    timing: Timing,
    /// This is the latency of the frame before it or, in a bunch, of the frame before the bunch.
    usual_latency: Option<i64>,
    /// It came right behind an identical frame.
    is_bunched: bool,
    /// Its latency was this many whole gaps above that of the frame before.
    gaps_skipped: u64,
}

/// What has disturbed one stream.
#[derive(Clone, Copy, Default)]
struct Signs {
    /// These frames came right behind an identical one, at a time that fits a copy.
    copies: u64,
    /// This many frames seem to be missing from a pace that went on steadily.
    skipped: u64,
    /// These bunches of frames came at times that only a queue explains.
    stalls: u64,
}

pub(crate) struct CopyDetector {
    by_port: Vec<Option<Last>>,
    /// Another stream's frame may come between a frame and its copy, so each stream's last frame is kept too.
    last_of_stream: Vec<Option<(PortId, Last)>>,
    by_stream: Vec<Signs>,
}

impl CopyDetector {
    pub fn new(trial: &Trial) -> Self {
        Self {
            by_port: vec![None; trial.ports.len()],
            last_of_stream: vec![None; trial.streams.len()],
            by_stream: vec![Signs::default(); trial.streams.len()],
        }
    }

    /// Takes an unsigned frame that is about to be counted as received. Identical frames have the same `content`.
    #[inline]
    pub fn note(&mut self, stream: StreamId, port: PortId, content: u64, timing: Timing) {
        let mut previous = self.by_port[port.0];
        if previous.is_some_and(|previous| previous.content != content)
            && let Some((its_port, own)) = self.last_of_stream[stream.index()]
            && its_port == port
            && own.content == content
        {
            previous = Some(own);
        }
        let usual_latency = previous.map(|previous| previous.timing.latency());
        let mut this = Last { content, timing, usual_latency, is_bunched: false, gaps_skipped: 0 };
        if let Some(previous) = previous
            && previous.content == content
            && timing.left > previous.timing.left
        {
            self.by_stream[stream.index()].compare(previous, &mut this);
        }
        self.by_port[port.0] = Some(this);
        self.last_of_stream[stream.index()] = Some((port, this));
    }

    /// Returns how many of a stream's received frames may be copies, given its counts.
    pub fn possible_copies(&self, stream: StreamId, lost: u64, duplicates: u64) -> u64 {
        let signs = self.by_stream[stream.index()];
        let suspicious = signs.copies.max(signs.skipped.saturating_sub(lost));
        // A device that is known to repeat or lose frames gets no benefit of the doubt.
        if duplicates > 0 || lost > 0 {
            suspicious + signs.stalls
        } else if suspicious > signs.stalls {
            suspicious
        } else {
            0
        }
    }
}

impl Signs {
    /// Compares two identical frames that arrived one after the other.
    fn compare(&mut self, previous: Last, this: &mut Last) {
        let gap = this.timing.left.abs_diff(previous.timing.left);
        let rise = this.timing.latency().saturating_sub(previous.timing.latency());
        if this.timing.arrived.abs_diff(previous.timing.arrived) <= gap / SMALL {
            this.is_bunched = true;
            this.usual_latency = previous.usual_latency;
            if fits_a_copy(previous, this.timing, gap) {
                self.copies += 1;
            } else if !previous.is_bunched {
                self.stalls += 1;
            }
        } else if rise.unsigned_abs() <= gap / SMALL {
            self.skipped += previous.gaps_skipped;
        } else if rise > 0 {
            let gaps = (rise.unsigned_abs() + gap / 2) / gap;
            if rise.unsigned_abs().abs_diff(gaps * gap) <= gap / EXACT {
                this.gaps_skipped = previous.gaps_skipped + gaps;
            }
        }
    }
}

/// Returns whether a frame that came right behind `previous` is well explained as a copy of it.
fn fits_a_copy(previous: Last, this: Timing, gap: u64) -> bool {
    // This is the latency that `previous` had if it was really this frame, and the one before it was lost.
    let latency_after_loss = previous.timing.arrived.saturating_sub(this.left);
    let Some(usual) = previous.usual_latency else { return latency_after_loss >= 0 || this.latency() < 0 };
    // If the previous frame came on time, then this one came a whole gap early.
    let is_early = !previous.is_bunched && previous.timing.latency().abs_diff(usual) <= gap / SMALL;
    // A sender that stalls sends two frames together too, but then the first arrives before the second has left.
    let is_possible = latency_after_loss >= 0 || usual < 0;
    let follows_loss = previous.gaps_skipped > 0 || latency_after_loss.abs_diff(usual) <= gap / EXACT;
    is_early || (is_possible && follows_loss)
}
