//! The order and the times in which a port sends.
//!
//! Times here are picoseconds with 64 bits after the point. Steps are rounded up, by less than a picosecond over the
//! longest trial, so a time that is a whole number of picoseconds comes out exactly.

use std::hint::select_unpredictable;

use trafspec_wire::FRAME_OVERHEAD;

use super::tournament::Tournament;
use crate::program::PortId;
use crate::replay::Timing;
use crate::trial::{Sizes, Stream, StreamId, Trial};
use crate::units::FinePicos as Fine;
use crate::units::Picos;

const FINISHED: Fine = Fine::MAX;

/// Calls a method whose constant parameter is the depth of the tournament.
macro_rules! by_depth {
    ($this:ident.$method:ident $arguments:tt) => {
        by_depth!($this.$method $arguments, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($this:ident.$method:ident $arguments:tt, $($depth:literal)*) => {
        match $this.order.depth() {
            $($depth => $this.$method::<$depth> $arguments,)*
            _ => $this.$method::<16> $arguments,
        }
    };
}

/// One frame's turn on the link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScheduledFrame {
    pub stream: StreamId,
    pub index: u64,
    /// With the FCS.
    pub size: u32,
    pub start: Picos,
}

/// A frame, and its stream's position among those of the schedule.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    pub frame: ScheduledFrame,
    pub lane: u32,
}

/// Successive frames of one stream and one size.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The stream's position among those of its schedule.
    pub lane: usize,
    pub stream: StreamId,
    pub first: u64,
    pub count: u64,
    pub size: u32,
    due: Fine,
    /// From one frame's due time to the next; 0 within a burst.
    spacing: Fine,
    start: Fine,
    wire_time: Fine,
}

impl Run {
    #[inline]
    fn fine_start(&self, offset: u64) -> Fine {
        (self.due + self.spacing * Fine::from(offset)).max(self.start + self.wire_time * Fine::from(offset))
    }

    /// Each as [`Self::departure`] gives it, by additions alone.
    #[inline(always)]
    pub fn departures(self) -> impl Iterator<Item = ScheduledFrame> {
        let (mut due, mut free) = (self.due, self.start);
        (self.first..self.first + self.count).map(move |index| {
            let start = Picos::from_fine(due).max(Picos::from_fine(free));
            (due, free) = (due + self.spacing, free + self.wire_time);
            ScheduledFrame { stream: self.stream, index, size: self.size, start }
        })
    }

    #[inline]
    pub fn departure(&self, offset: u64) -> ScheduledFrame {
        let start = Picos::from_fine(self.fine_start(offset));
        ScheduledFrame { stream: self.stream, index: self.first + offset, size: self.size, start }
    }
}

/// A stream's next frame. It fills one cache line, which is all that an evenly spaced stream touches.
#[repr(align(64))]
struct Lane {
    due: Fine,
    spacing: Fine,
    next: u64,
    count: u64,
    uneven: Option<Box<Uneven>>,
    size: u32,
    stream: StreamId,
}

/// For a stream with bursts, several sizes or a capture's timing.
struct Uneven {
    /// Where the next frame's slot starts. Within a burst, the frame is due sooner.
    slot: Fine,
    per_frame: Fine,
    per_byte: Fine,
    burst: u64,
    left_in_burst: u64,
    sizes: Sizes,
    timing: Option<Timing>,
}

impl Lane {
    fn new(id: StreamId, stream: &Stream) -> Self {
        let ((per_frame, per_byte), start) = (stream.pace.slot(), stream.start.fine());
        let (per_frame, per_byte, size) = (per_frame.fine(), per_byte.fine(), stream.sizes.at(0));
        let timing = stream.replay.as_ref().map(|playback| playback.timing(stream.start));
        let due = timing.as_ref().map_or(start, |timing| timing.due(0).unwrap_or(FINISHED));
        let (burst, sizes) = (stream.burst, stream.sizes.clone());
        let uneven = (burst > 1 || sizes.fixed().is_none())
            .then(|| Box::new(Uneven { slot: start, per_frame, per_byte, burst, left_in_burst: burst, sizes, timing }));
        let spacing = if uneven.is_some() { 0 } else { per_frame + per_byte * Fine::from(size) };
        Self { due, spacing, next: 0, count: stream.count, uneven, size, stream: id }
    }

    #[inline]
    fn due(&self) -> Picos {
        Picos::from_fine(self.due)
    }

    fn longest_run(&self) -> u64 {
        let uneven = self.uneven.as_ref().map(|it| if it.sizes.fixed().is_some() { it.left_in_burst } else { 1 });
        uneven.unwrap_or(u64::MAX).min(self.count - self.next)
    }

    #[inline(always)]
    fn advance(&mut self, frames: u64) {
        self.next += frames;
        match &mut self.uneven {
            _ if self.next == self.count => self.due = FINISHED,
            None => self.due += self.spacing * Fine::from(frames),
            Some(uneven) => (self.due, self.size) = uneven.advance(frames, self.next, self.due, self.size),
        }
    }
}

impl Uneven {
    /// After so many frames of this due time and size, gives those of frame `next`.
    #[inline(never)]
    fn advance(&mut self, frames: u64, next: u64, mut due: Fine, size: u32) -> (Fine, u32) {
        if let Some(timing) = &self.timing {
            return (timing.due(next).unwrap_or(FINISHED), self.sizes.at(next));
        }
        self.slot += (self.per_frame + self.per_byte * Fine::from(size)) * Fine::from(frames);
        self.left_in_burst -= frames;
        if self.left_in_burst == 0 {
            (due, self.left_in_burst) = (self.slot, self.burst);
        }
        (due, self.sizes.at(next))
    }
}

/// Yields a port's frames in order of due time, ties in order of `send`, never before the link is free.
pub struct Schedule {
    lanes: Box<[Lane]>,
    order: Tournament,
    /// The lane that is due first.
    first: usize,
    link_free: Fine,
    byte_time: Fine,
}

impl Schedule {
    pub fn new(trial: &Trial, port: PortId) -> Self {
        Self::of_streams(trial, &Vec::from_iter(trial.streams_from(port).map(|(id, _)| id)))
    }

    /// Of some streams of one port, in the order of `send`.
    pub(super) fn of_streams(trial: &Trial, streams: &[StreamId]) -> Self {
        let lanes: Box<[Lane]> = streams.iter().map(|&id| Lane::new(id, trial.stream(id))).collect();
        let order = Tournament::new(lanes.iter().map(Lane::due));
        let byte_time = streams.first().map_or(0, |&id| trial.port(trial.stream(id).from).speed.byte_time().fine());
        Self { lanes, first: order.winner(), order, link_free: 0, byte_time }
    }

    #[inline]
    fn fine_start(&self) -> Fine {
        self.lanes.get(self.first).map_or(FINISHED, |lane| lane.due.max(self.link_free))
    }

    /// When the next frame starts; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        Picos::from_fine(self.fine_start())
    }

    /// How many frames of each lane have been taken.
    pub(super) fn taken(&self) -> impl Iterator<Item = (StreamId, u64)> {
        self.lanes.iter().map(|lane| (lane.stream, lane.next))
    }

    /// Fills `turns` with the next frames that start by `until`, and returns how many there were.
    #[inline]
    pub(super) fn take_turns(&mut self, until: Picos, turns: &mut [Turn]) -> usize {
        by_depth!(self.take_turns_at(until, turns))
    }

    #[inline(never)]
    fn take_turns_at<const DEPTH: usize>(&mut self, until: Picos, turns: &mut [Turn]) -> usize {
        let (lanes, mut first, mut link_free, mut taken) = (&mut self.lanes[..], self.first, self.link_free, 0);
        while let (Some(turn), Some(lane)) = (turns.get_mut(taken), lanes.get_mut(first)) {
            let fine_start = select_unpredictable(lane.due < link_free, link_free, lane.due);
            let start = Picos::from_fine(fine_start);
            if start > until {
                break;
            }
            let frame = ScheduledFrame { stream: lane.stream, index: lane.next, size: lane.size, start };
            link_free = fine_start + wire_time(self.byte_time, frame.size);
            lane.advance(1);
            let (number, due) = (first, lane.due());
            first = self.order.rematch::<DEPTH, _>(number, due, || lanes.iter().map(Lane::due));
            *turn = Turn { frame, lane: number as u32 };
            taken += 1;
        }
        (self.first, self.link_free) = (first, link_free);
        taken
    }

    fn rematch<const DEPTH: usize>(&mut self) -> usize {
        self.order.rematch::<DEPTH, _>(self.first, self.lanes[self.first].due(), || self.lanes.iter().map(Lane::due))
    }

    /// The next frame, and with it those of its stream that follow it by `until`, up to `most` in all.
    pub(super) fn take_run(&mut self, until: Picos, most: u64) -> Run {
        let lane = &self.lanes[self.first];
        let mut run = Run {
            lane: self.first,
            stream: lane.stream,
            first: lane.next,
            count: most.min(lane.longest_run()),
            size: lane.size,
            due: lane.due,
            spacing: lane.spacing,
            start: self.fine_start(),
            wire_time: wire_time(self.byte_time, lane.size),
        };
        let rival = self.order.rival(run.lane);
        let in_run = |offset: u64| {
            let due = Picos::from_fine(run.due + run.spacing * Fine::from(offset));
            Picos::from_fine(run.fine_start(offset)) <= until && self.order.key(run.lane, due) < rival
        };
        if !in_run(run.count - 1) {
            run.count = (1..run.count).find(|&offset| !in_run(offset)).unwrap_or(run.count);
        }
        self.lanes[run.lane].advance(run.count);
        self.first = by_depth!(self.rematch());
        self.link_free = run.fine_start(run.count - 1) + run.wire_time;
        run
    }
}

#[inline]
fn wire_time(byte_time: Fine, size: u32) -> Fine {
    byte_time * Fine::from(size + FRAME_OVERHEAD as u32)
}

impl Iterator for Schedule {
    type Item = ScheduledFrame;

    #[inline]
    fn next(&mut self) -> Option<ScheduledFrame> {
        let mut turn = [Turn::default()];
        (self.take_turns(Picos::LAST, &mut turn) == 1).then_some(turn[0].frame)
    }
}
