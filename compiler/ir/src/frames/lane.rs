//! One stream's place in a schedule: which of its frames is next, and when that is due.

use std::ops::ControlFlow;

use crate::replay::{Share, Timing};
use crate::trial::{Sizes, Stream, StreamId};
use crate::units::{FinePicos as Fine, Picos, Time};

const FINISHED: Fine = Fine::MAX;

/// A frame that is due, and has no place on the link yet.
#[derive(Clone, Copy, Default)]
pub(super) struct DueFrame {
    pub due: Fine,
    pub index: u64,
    /// With the FCS.
    pub size: u32,
    pub stream: StreamId,
    /// The stream's position among those of the schedule.
    pub lane: u16,
}

/// It fills one cache line, which is all that an evenly spaced stream touches.
#[repr(align(64))]
pub(super) struct Lane {
    /// When the next frame is due.
    pub due: Fine,
    /// The time from one frame to the next, or 0 if the stream is uneven.
    pub spacing: Fine,
    pub next: u64,
    count: u64,
    uneven: Option<Box<Uneven>>,
    /// The size of the next frame.
    pub size: u32,
    pub stream: StreamId,
    number: u16,
}

enum Uneven {
    /// The stream has bursts or several sizes.
    Slots(Slots),
    /// `skipped` counts the frames before the next one that belong to another queue's share.
    Replay { timing: Timing, skipped: u64 },
}

struct Slots {
    start: Fine,
    per_frame: Fine,
    per_byte: Fine,
    burst: u64,
    /// A frame's slot within its burst, as a time for the frame and a time for each byte. Zeros mean back to back.
    within_burst: [Fine; 2],
    sizes: Sizes,
    /// Where the next frame's slot starts. Within a burst, the frame is due sooner.
    slot: Fine,
    left_in_burst: u64,
}

impl Slots {
    fn start_of(&self, index: u64) -> Fine {
        self.start + self.per_frame * Fine::from(index) + self.per_byte * Fine::from(self.sizes.total(index))
    }

    fn due(&self, index: u64) -> Fine {
        let first = index - index % self.burst;
        let [per_frame, per_byte] = self.within_burst;
        let bytes = self.sizes.total(index) - self.sizes.total(first);
        self.start_of(first) + per_frame * Fine::from(index - first) + per_byte * Fine::from(bytes)
    }

    #[inline]
    fn is_back_to_back(&self) -> bool {
        self.within_burst == [0; 2]
    }
}

impl Lane {
    pub fn new(number: u16, id: StreamId, stream: &Stream, share: Share) -> Self {
        let (per_frame, per_byte) = stream.pace.slot();
        let per_frame = per_frame.fine();
        let per_byte = per_byte.fine();
        let start = stream.start.fine();
        let size = stream.sizes.at(0);
        let mut lane =
            Self { due: start, spacing: 0, next: 0, count: stream.count, uneven: None, size, stream: id, number };
        if let Some(playback) = &stream.replay {
            let share = if stream.is_shareable_replay() { share } else { Share::ALL };
            lane.uneven = Some(Box::new(Uneven::Replay { timing: playback.timing(stream.start, share), skipped: 0 }));
            // With nothing due, this only finds the first frame of its share.
            lane.list_due(Picos(0), &mut []);
        } else if stream.burst > 1 || stream.sizes.fixed().is_none() {
            let burst = stream.burst;
            let sizes = stream.sizes.clone();
            let within_burst = stream.burst_pace.map_or([0; 2], |pace| <[_; 2]>::from(pace.slot()).map(Time::fine));
            let slots =
                Slots { start, per_frame, per_byte, burst, within_burst, sizes, slot: start, left_in_burst: burst };
            lane.uneven = Some(Box::new(Uneven::Slots(slots)));
        } else {
            lane.spacing = per_frame + per_byte * Fine::from(size);
        }
        lane
    }

    /// When the next frame is due; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn due(&self) -> Picos {
        Picos::from_fine(self.due)
    }

    /// How many frames it has given out.
    pub fn given(&self) -> u64 {
        match self.uneven.as_deref() {
            Some(Uneven::Replay { skipped, .. }) => self.next - skipped,
            _ => self.next,
        }
    }

    /// How many of the next frames have one size, follow each other by `spacing`, and are due before `horizon`.
    /// The next frame must be.
    pub fn run_before(&self, horizon: Picos) -> u64 {
        let alike = match self.uneven.as_deref() {
            None if self.spacing > 0 => {
                (horizon.fine() - self.due).div_ceil(self.spacing).try_into().unwrap_or(u64::MAX)
            }
            Some(Uneven::Slots(slots)) if slots.sizes.fixed().is_some() && slots.is_back_to_back() => {
                slots.left_in_burst
            }
            _ => 1,
        };
        alike.min(self.count - self.next)
    }

    /// Passes over a run, of no more frames than [`Self::run_before`] gave.
    pub fn skip_run(&mut self, frames: u64) {
        self.next += frames;
        self.due += self.spacing * Fine::from(frames);
        self.find_slot();
        if self.next == self.count {
            self.due = FINISHED;
        }
    }

    /// Takes back the last `frames` that it listed, of which this is the first.
    pub fn take_back(&mut self, first: &DueFrame, frames: u64) {
        if let Some(Uneven::Replay { skipped, .. }) = self.uneven.as_deref_mut() {
            *skipped -= self.next - first.index - frames;
        }
        self.next = first.index;
        self.due = first.due;
        self.size = first.size;
        self.find_slot();
    }

    /// Brings the slots up to date after `next` has jumped.
    fn find_slot(&mut self) {
        if let Some(Uneven::Slots(slots)) = self.uneven.as_deref_mut() {
            let within_burst = self.next % slots.burst;
            slots.slot = slots.start_of(self.next);
            slots.left_in_burst = slots.burst - within_burst;
            self.due = slots.due(self.next);
        }
    }

    /// Gives out the frames that are due before `horizon`, as many as `out` holds, and returns how many it gave.
    #[inline(always)]
    pub fn list_due(&mut self, horizon: Picos, out: &mut [DueFrame]) -> usize {
        if self.uneven.is_some() {
            return self.list_uneven(horizon, out);
        }
        let mut frame = self.next_frame();
        let mut listed = 0;
        let most = (self.count - self.next).min(out.len() as u64) as usize;
        for place in &mut out[..most] {
            *place = frame;
            listed += 1;
            frame.index += 1;
            frame.due += self.spacing;
            if Picos::from_fine(frame.due) >= horizon {
                break;
            }
        }
        self.next = frame.index;
        self.due = if frame.index == self.count { FINISHED } else { frame.due };
        listed
    }

    #[inline(always)]
    fn next_frame(&self) -> DueFrame {
        DueFrame { due: self.due, index: self.next, size: self.size, stream: self.stream, lane: self.number }
    }

    #[inline(never)]
    fn list_uneven(&mut self, horizon: Picos, out: &mut [DueFrame]) -> usize {
        let mut frame = self.next_frame();
        let mut listed = 0;
        match self.uneven.as_deref_mut() {
            None => {}
            Some(Uneven::Slots(slots)) => {
                while listed < out.len() && frame.index < self.count && Picos::from_fine(frame.due) < horizon {
                    out[listed] = frame;
                    listed += 1;
                    slots.slot += slots.per_frame + slots.per_byte * Fine::from(frame.size);
                    slots.left_in_burst -= 1;
                    if slots.left_in_burst == 0 {
                        frame.due = slots.slot;
                        slots.left_in_burst = slots.burst;
                    } else if !slots.is_back_to_back() {
                        let [per_frame, per_byte] = slots.within_burst;
                        frame.due += per_frame + per_byte * Fine::from(frame.size);
                    }
                    frame.index += 1;
                    frame.size = slots.sizes.at(frame.index);
                }
                if frame.index == self.count {
                    frame.due = FINISHED;
                }
            }
            Some(Uneven::Replay { timing, skipped }) => {
                let unlisted = timing.walk(self.next..self.count, |index, due, size| {
                    let found = DueFrame { due, index, size, ..frame };
                    match out.get_mut(listed) {
                        Some(place) if Picos::from_fine(due) < horizon => *place = found,
                        _ => return ControlFlow::Break(found),
                    }
                    listed += 1;
                    ControlFlow::Continue(())
                });
                frame = unlisted.unwrap_or(DueFrame { due: FINISHED, index: self.count, ..frame });
                *skipped += frame.index - self.next - listed as u64;
            }
        }
        self.next = frame.index;
        self.due = frame.due;
        self.size = frame.size;
        listed
    }
}
