//! Successive frames of one stream and one size, which need no sorting and no record for each frame.

use super::ScheduledFrame;
use crate::trial::StreamId;
use crate::units::{FinePicos as Fine, Picos};

#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    /// The stream's position among those of its schedule.
    pub lane: u16,
    pub stream: StreamId,
    pub first: u64,
    pub count: u64,
    pub size: u32,
    /// When the first frame is due.
    pub due: Fine,
    /// From one frame's due time to the next; 0 within a burst.
    pub spacing: Fine,
    /// When the first frame starts.
    pub start: Fine,
    pub wire_time: Fine,
}

impl Run {
    #[inline]
    pub fn fine_start(&self, offset: u64) -> Fine {
        (self.due + self.spacing * Fine::from(offset)).max(self.start + self.wire_time * Fine::from(offset))
    }

    #[inline]
    pub fn start_of(&self, offset: u64) -> Picos {
        Picos::from_fine(self.fine_start(offset))
    }

    /// Gives each frame with the time of [`Self::start_of`], by additions alone.
    #[inline(always)]
    pub fn frames(self) -> impl Iterator<Item = ScheduledFrame> {
        let mut due = self.due;
        let mut free = self.start;
        (self.first..self.first + self.count).map(move |index| {
            let start = Picos::from_fine(due).max(Picos::from_fine(free));
            due += self.spacing;
            free += self.wire_time;
            ScheduledFrame { stream: self.stream, index, size: self.size, start }
        })
    }

    /// Takes off the first frames, up to `most`, that start by `until`. The very first must.
    #[inline]
    pub fn split_off(&mut self, until: Picos, most: u64) -> Self {
        let mut count = most.min(self.count);
        if self.start_of(count - 1) > until {
            count = (1..count).find(|&offset| self.start_of(offset) > until).unwrap_or(count);
        }
        let taken = Self { count, ..*self };
        self.start = self.fine_start(count);
        self.due += self.spacing * Fine::from(count);
        self.first += count;
        self.count -= count;
        taken
    }
}
