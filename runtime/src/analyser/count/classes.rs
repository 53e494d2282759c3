//! Divides a stream's frames into classes, by the outer DSCP with which each was sent.

use trafspec_ir::trial::{Dscps, Stream};

pub(super) struct Classes {
    /// These are the stream's DSCPs in rising order. A frame with no IP header has `None`.
    pub all: Vec<Option<u8>>,
    dscps: Dscps,
}

/// What was sent of one class.
#[derive(Clone, Copy, Default)]
pub(super) struct ClassTotal {
    pub frames: u64,
    pub bytes: u64,
}

impl Classes {
    pub fn new(stream: &Stream) -> Self {
        Self { all: stream.classes(), dscps: Dscps::new(stream) }
    }

    /// Returns the class of the frame with this index, as a position in `all`.
    #[inline]
    pub fn of(&self, index: u64) -> usize {
        if self.all.len() == 1 { 0 } else { self.all.binary_search(&self.dscps.at(index)).unwrap_or(0) }
    }

    /// Returns the totals of each class among the stream's first `frames` frames, or `None` if that would mean
    /// visiting more than `most_visits` frames.
    ///
    /// For example, two DSCPs and twelve sizes repeat together every twelve frames. The totals of a billion frames are
    /// 83,333,333 times those of the first twelve, and those of the first four once more.
    pub fn totals(&self, stream: &Stream, frames: u64, most_visits: u64) -> Option<Vec<ClassTotal>> {
        if self.all.len() == 1 {
            return Some(vec![ClassTotal { frames, bytes: stream.sizes.total(frames) }]);
        }
        let period = period(stream).unwrap_or(u64::MAX).min(frames.max(1));
        if period > most_visits {
            return None;
        }
        let rounds = frames / period;
        let rest = frames % period;
        let mut totals = vec![ClassTotal::default(); self.all.len()];
        for index in 0..period {
            let times = rounds + u64::from(index < rest);
            let total = &mut totals[self.of(index)];
            total.frames += times;
            total.bytes += times * u64::from(stream.sizes.at(index));
        }
        Some(totals)
    }
}

/// Returns a number of frames after which the stream's DSCPs and sizes both repeat, if one is known.
fn period(stream: &Stream) -> Option<u64> {
    if stream.replay.is_some() || stream.shuffle.is_some() {
        return None;
    }
    stream.dscp()?.period()?.checked_mul(stream.sizes.generator().period()?)
}
