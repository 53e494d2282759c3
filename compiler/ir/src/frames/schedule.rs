//! The order and the times in which a port sends, planned a batch at a time.
//!
//! A batch is all the frames that are due in a span of time. Each stream lists its own, they are sorted, and each gets
//! its place on the link. While one stream has the link to itself, the batch is a [`Run`] instead.
//!
//! Times here are picoseconds with 64 bits after the point. Steps are rounded up, by less than a picosecond over the
//! longest trial, so a time that is a whole number of picoseconds comes out exactly.

use std::hint::select_unpredictable;

use trafspec_wire::FRAME_OVERHEAD;
use trafspec_wire::vectors::Vectors;

use super::lane::{DueFrame, Lane};
use super::run::Run;
use super::time_order::{LONGEST_SPAN, MOST_FRAMES, TimeOrder};
use crate::program::PortId;
use crate::replay::Share;
use crate::trial::{Fragmentation, StreamId, Trial};
use crate::units::{FinePicos as Fine, Picos};

/// A punctual sender plans about so many frames at once, which takes a microsecond or two.
const SMALL_BATCH: usize = 256;
/// A late one plans a few for each stream, since every batch looks at every stream.
const FRAMES_OF_A_LANE: usize = 4;
const LARGEST_BATCH: usize = MOST_FRAMES / 4;
/// No stream is planned further ahead than this, so a replay's frames are still in memory when they are written.
const MOST_OF_A_LANE: usize = 1024;
/// Fewer frames than this are quicker in a batch than as a run.
const SHORTEST_RUN: u64 = 32;

/// One frame's turn on the link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScheduledFrame {
    pub stream: StreamId,
    pub index: u64,
    /// With the FCS.
    pub size: u32,
    pub start: Picos,
}

/// A [`ScheduledFrame`], and in the same space its stream's position among those of the schedule.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    pub index: u64,
    pub start: Picos,
    pub size: u32,
    pub stream: StreamId,
    pub lane: u16,
}

impl Turn {
    #[inline(always)]
    pub fn frame(&self) -> ScheduledFrame {
        ScheduledFrame { stream: self.stream, index: self.index, size: self.size, start: self.start }
    }
}

/// Frames that were taken from a schedule together.
pub(super) enum Taken<'a> {
    Run(Run),
    Batch(&'a [Turn]),
}

/// Yields a port's frames in order of due time, ties in order of `send`, never before the link is free.
pub struct Schedule {
    lanes: Box<[Lane]>,
    /// When each lane's next frame is due. They lie together here, so that idle lanes are quickly passed over.
    dues: Box<[Picos]>,
    /// The earliest of `dues`.
    first_due: Picos,
    /// When the link has finished with all that is planned.
    link_free: Fine,
    byte_time: Fine,
    /// The mean picoseconds between the frames of the last batch, by which the next span is chosen.
    mean_gap: u64,
    /// One stream had all of the last batch, so a run is worth looking for.
    expects_run: bool,
    /// What is planned and not yet taken: the turns from `taken` to `planned`, and then the run.
    run: Run,
    turns: Box<[Turn]>,
    taken: usize,
    planned: usize,
    due_frames: Box<[DueFrame]>,
    time_order: TimeOrder,
    vectors: Vectors,
    /// This has an entry for each lane, unless no lane has `fragment`.
    fragmentations: Box<[Option<Box<Fragmentation>>]>,
}

impl Schedule {
    pub fn new(trial: &Trial, port: PortId) -> Self {
        Self::of_streams(
            trial,
            &Vec::from_iter(trial.streams_from(port).map(|(id, _)| id)),
            Share::ALL,
            Vectors::detect(),
        )
    }

    /// Of some streams of one port, in the order of `send`, and of one share of the shareable replays among them.
    pub(super) fn of_streams(trial: &Trial, streams: &[StreamId], share: Share, vectors: Vectors) -> Self {
        let lane = |(number, &id)| Lane::new(number as u16, id, trial.stream(id), share);
        let lanes: Box<[Lane]> = streams.iter().enumerate().map(lane).collect();
        let dues: Box<[Picos]> = lanes.iter().map(Lane::due).collect();
        let byte_time = streams.first().map_or(0, |&id| trial.port(trial.stream(id).from).speed.byte_time().fine());
        let frames = streams.iter().fold(0u64, |frames, &id| frames.saturating_add(trial.stream(id).count));
        let room = frames.min(2 * large_batch(lanes.len()) as u64) as usize;
        let fragmentations = || streams.iter().map(|&id| trial.stream(id).fragmentation.clone());
        let has_fragments = fragmentations().any(|fragmentation| fragmentation.is_some());
        Self {
            first_due: dues.iter().copied().min().unwrap_or(Picos::NEVER),
            lanes,
            dues,
            link_free: 0,
            byte_time,
            mean_gap: 1,
            expects_run: true,
            run: Run::default(),
            turns: vec![Turn::default(); room].into(),
            taken: 0,
            planned: 0,
            due_frames: vec![DueFrame::default(); room].into(),
            time_order: TimeOrder::default(),
            vectors,
            fragmentations: if has_fragments { fragmentations().collect() } else { Box::default() },
        }
    }

    /// When the next frame starts; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        match self.turns[self.taken..self.planned].first() {
            Some(turn) => turn.start,
            None if self.run.count > 0 => Picos::from_fine(self.run.start),
            None => self.first_due.max(Picos::from_fine(self.link_free)),
        }
    }

    /// How many frames of each lane have been taken.
    pub(super) fn taken(&self) -> Vec<(StreamId, u64)> {
        let mut taken: Vec<_> = self.lanes.iter().map(|lane| (lane.stream, lane.given())).collect();
        if self.run.count > 0 {
            taken[usize::from(self.run.lane)].1 -= self.run.count;
        }
        for turn in &self.turns[self.taken..self.planned] {
            taken[usize::from(turn.lane)].1 -= 1;
        }
        taken
    }

    /// Whether there are frames to come, and none of them is planned.
    #[inline]
    pub(super) fn needs_planning(&self) -> bool {
        self.run.count == 0 && self.taken == self.planned && self.first_due != Picos::NEVER
    }

    /// Takes up to `most` planned frames that start by `until`. There must be at least one.
    #[inline(always)]
    pub(super) fn take_due(&mut self, until: Picos, most: usize) -> Taken<'_> {
        if self.run.count > 0 {
            return Taken::Run(self.run.split_off(until, most as u64));
        }
        let planned = &self.turns[self.taken..self.planned];
        let mut turns = &planned[..most.min(planned.len())];
        if turns.last().is_some_and(|last| last.start > until) {
            turns = &turns[..turns.partition_point(|turn| turn.start <= until)];
        }
        self.taken += turns.len();
        Taken::Batch(turns)
    }

    /// The last so many turns that were taken.
    pub(super) fn last_turns(&self, count: usize) -> &[Turn] {
        &self.turns[self.taken - count..self.taken]
    }

    /// Plans the next batch, when it [needs planning](Self::needs_planning). It is larger if much is due by `now`.
    #[inline(never)]
    pub(super) fn plan(&mut self, now: Picos) {
        self.planned = 0;
        self.taken = 0;
        if !self.fragmentations.is_empty() {
            self.plan_with_fragments(now);
        } else if !(self.expects_run && self.plan_run()) {
            self.vectors.run(
                self,
                #[inline(always)]
                |schedule| schedule.plan_batch(now),
            );
        }
    }

    /// Plans a batch, and moves its frames back by the time that fragments add to those before them.
    #[cold]
    fn plan_with_fragments(&mut self, now: Picos) {
        let mut link_free = self.link_free;
        self.plan_batch(now);
        for turn in &mut self.turns[..self.planned] {
            let start = turn.start.fine().max(link_free);
            turn.start = Picos::from_fine(start);
            link_free = match &self.fragmentations[usize::from(turn.lane)] {
                Some(fragmentation) => start + self.byte_time * Fine::from(fragmentation.wire_bytes(turn.size)),
                None => start + wire_time(self.byte_time, turn.size),
            };
        }
        self.link_free = link_free;
    }

    #[inline(always)]
    fn plan_batch(&mut self, now: Picos) {
        let [short, long] =
            [SMALL_BATCH, large_batch(self.lanes.len())].map(|frames| self.mean_gap.saturating_mul(frames as u64));
        let mut span = now.0.saturating_sub(self.first_due.0).clamp(short, long).min(LONGEST_SPAN);
        let first = self.first_due;
        let listed = loop {
            match self.list_due(Picos(first.0.saturating_add(span))) {
                Ok(listed) => break listed,
                // Frames that are all due together are listed in their order, so the batch may end anywhere.
                Err(listed) if span == 1 => break listed,
                Err(listed) => span = self.take_back(listed),
            }
        };
        self.first_due = self.dues.iter().copied().min().unwrap_or(Picos::NEVER);
        self.mean_gap = ((self.first_due.0 - first.0) / listed as u64).max(1);

        let frames = &self.due_frames[..listed];
        self.expects_run = frames[0].lane == frames[listed - 1].lane;
        let mut link_free = self.link_free;
        let byte_time = self.byte_time;
        let turns = &mut self.turns[..listed];
        if self.expects_run {
            for (turn, frame) in turns.iter_mut().zip(frames) {
                *turn = place_on_link(frame, &mut link_free, byte_time);
            }
        } else {
            for (turn, position) in turns.iter_mut().zip(self.time_order.of(frames, first, span)) {
                *turn = place_on_link(&frames[position], &mut link_free, byte_time);
            }
        }
        self.planned = listed;
        self.link_free = link_free;
    }

    /// Lists the frames that are due before `horizon`, and returns how many they are. An error says that there are
    /// too many, and how many were listed.
    #[inline(always)]
    fn list_due(&mut self, horizon: Picos) -> Result<usize, usize> {
        let frames = &mut self.due_frames[..];
        let mut listed = 0;
        for (due, lane) in self.dues.iter_mut().zip(&mut self.lanes) {
            if *due >= horizon {
                continue;
            }
            let end = frames.len().min(listed + MOST_OF_A_LANE);
            listed += lane.list_due(horizon, &mut frames[listed..end]);
            *due = lane.due();
            if *due < horizon {
                return Err(listed);
            }
        }
        Ok(listed)
    }

    /// Gives the listed frames back to their lanes, and returns a span in which far fewer are due.
    #[cold]
    fn take_back(&mut self, listed: usize) -> u64 {
        let frames = &mut self.due_frames[..listed];
        for of_lane in frames.chunk_by(|frame, next| frame.lane == next.lane) {
            let number = usize::from(of_lane[0].lane);
            self.lanes[number].take_back(&of_lane[0], of_lane.len() as u64);
            self.dues[number] = self.lanes[number].due();
        }
        let (_, early, _) = frames.select_nth_unstable_by_key(listed / 8, |frame| frame.due);
        (Picos::from_fine(early.due).0 - self.first_due.0).max(1)
    }

    /// Plans a run if the stream that is due first has enough frames before any other stream's. Returns whether it has.
    fn plan_run(&mut self) -> bool {
        let Some(number) = self.dues.iter().position(|&due| due == self.first_due) else { return false };
        let [before, after] = [&self.dues[..number], &self.dues[number + 1..]]
            .map(|dues| dues.iter().copied().min().unwrap_or(Picos::NEVER));
        let lane = &mut self.lanes[number];
        // It wins a tie with the lanes after it.
        let count = lane.run_before(before.min(Picos(after.0.saturating_add(1))));
        if count < SHORTEST_RUN.max(self.dues.len() as u64 / 8) {
            return false;
        }
        self.run = Run {
            lane: number as u16,
            stream: lane.stream,
            first: lane.next,
            count,
            size: lane.size,
            due: lane.due,
            spacing: lane.spacing,
            start: lane.due.max(self.link_free),
            wire_time: wire_time(self.byte_time, lane.size),
        };
        self.link_free = self.run.fine_start(count - 1) + self.run.wire_time;
        lane.skip_run(count);
        self.dues[number] = lane.due();
        self.first_due = lane.due().min(before).min(after);
        true
    }

    /// Plans some turns, which [`Self::next`] gives out one by one.
    #[inline(never)]
    fn plan_turns(&mut self) {
        if self.needs_planning() {
            self.plan(Picos::NEVER);
        }
        if self.run.count > 0 {
            let run = self.run.split_off(Picos::NEVER, self.turns.len().min(SMALL_BATCH) as u64);
            let turn =
                |ScheduledFrame { stream, index, size, start }| Turn { index, start, size, stream, lane: run.lane };
            for (place, frame) in self.turns.iter_mut().zip(run.frames()) {
                *place = turn(frame);
            }
            self.planned = run.count as usize;
            self.taken = 0;
        }
    }
}

/// How many frames a late sender plans at once.
fn large_batch(lanes: usize) -> usize {
    (FRAMES_OF_A_LANE * lanes).clamp(2 * SMALL_BATCH, LARGEST_BATCH)
}

#[inline(always)]
fn place_on_link(frame: &DueFrame, link_free: &mut Fine, byte_time: Fine) -> Turn {
    let &DueFrame { due, index, size, stream, lane } = frame;
    let start = select_unpredictable(due < *link_free, *link_free, due);
    *link_free = start + wire_time(byte_time, size);
    Turn { index, start: Picos::from_fine(start), size, stream, lane }
}

#[inline]
fn wire_time(byte_time: Fine, size: u32) -> Fine {
    byte_time * Fine::from(size + FRAME_OVERHEAD as u32)
}

impl Iterator for Schedule {
    type Item = ScheduledFrame;

    #[inline]
    fn next(&mut self) -> Option<ScheduledFrame> {
        if self.taken == self.planned {
            self.plan_turns();
        }
        let turn = self.turns[..self.planned].get(self.taken)?;
        self.taken += 1;
        Some(turn.frame())
    }
}
