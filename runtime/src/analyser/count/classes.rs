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

    /// Returns the totals of each class among the stream's first `frames` frames.
    pub fn totals(&self, stream: &Stream, frames: u64) -> Vec<ClassTotal> {
        if self.all.len() == 1 {
            return vec![ClassTotal { frames, bytes: stream.sizes.total(frames) }];
        }
        let mut totals = vec![ClassTotal::default(); self.all.len()];
        for index in 0..frames {
            let total = &mut totals[self.of(index)];
            total.frames += 1;
            total.bytes += u64::from(stream.sizes.at(index));
        }
        totals
    }
}
