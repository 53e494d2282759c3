//! The order and the times in which a port sends.
//!
//! Times here are picoseconds with 64 bits after the point. Steps are rounded up, by less than a picosecond over the
//! longest trial, so a time that is a whole number of picoseconds comes out exactly.

use trafspec_wire::FRAME_OVERHEAD;

use crate::replay::Timing;
use crate::{FinePicos as Fine, Picos, PortId, Sizes, Stream, StreamId, Trial};

/// One frame's turn on the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    pub stream: StreamId,
    pub index: u64,
    /// With the FCS.
    pub size: u32,
    pub start: Picos,
}

/// Successive frames of one stream and one size.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The stream's position among those of its port.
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

    #[inline]
    pub fn departure(&self, offset: u64) -> Departure {
        let start = Picos::from_fine(self.fine_start(offset));
        Departure { stream: self.stream, index: self.first + offset, size: self.size, start }
    }
}

struct Lane {
    stream: StreamId,
    next: u64,
    count: u64,
    /// Where the next frame's slot starts, and when the frame is due. They differ only within a burst.
    slot: Fine,
    due: Fine,
    per_frame: Fine,
    per_byte: Fine,
    burst: u64,
    left_in_burst: u64,
    sizes: Sizes,
    /// A replay's due times, in place of the slots.
    timing: Option<Box<Timing>>,
}

impl Lane {
    fn new(id: StreamId, stream: &Stream) -> Self {
        let (per_frame, per_byte) = stream.pace.slot();
        let timing = stream.replay.as_ref().map(|reel| Box::new(reel.timing(stream.start)));
        Self {
            stream: id,
            next: 0,
            count: stream.count,
            slot: stream.start.fine(),
            due: timing.as_ref().map_or(stream.start.fine(), |timing| timing.due(0).unwrap_or(FINISHED)),
            per_frame: per_frame.fine(),
            per_byte: per_byte.fine(),
            burst: stream.burst,
            left_in_burst: stream.burst,
            sizes: stream.sizes.clone(),
            timing,
        }
    }

    #[inline]
    fn key(&self, number: usize) -> Key {
        if self.next == self.count || self.due == FINISHED { FINISHED } else { key(self.due, number) }
    }
}

/// Due time, then lane: the order of sending as one number.
type Key = u128;
const FINISHED: Key = Key::MAX;

#[inline]
fn key(due: Fine, lane: usize) -> Key {
    due >> 64 << 64 | lane as Key
}

/// Yields a port's frames in order of due time, ties in order of `send`, never before the link is free.
pub struct Schedule {
    lanes: Vec<Lane>,
    /// A tournament: the leaves are the lanes' keys, and each node holds the lesser of its two children.
    tree: Vec<Key>,
    link_free: Fine,
    byte_time: Fine,
    last_lane: usize,
}

impl Schedule {
    pub fn new(trial: &Trial, port: PortId) -> Self {
        let lanes: Vec<Lane> = trial.streams_from(port).map(|(id, stream)| Lane::new(id, stream)).collect();
        let tree = vec![FINISHED; 2 * lanes.len().next_power_of_two()];
        let byte_time = trial.port(port).speed.byte_time().fine();
        let mut schedule = Self { lanes, tree, link_free: 0, byte_time, last_lane: 0 };
        for lane in 0..schedule.lanes.len() {
            schedule.enter(lane, schedule.lanes[lane].key(lane));
        }
        schedule
    }

    /// When the next frame starts; [`Picos::NEVER`] after the last.
    #[inline]
    pub fn next_start(&self) -> Picos {
        Picos::from_fine(self.tree[1].max(self.link_free))
    }

    /// When the gap after the last frame taken ends.
    #[inline]
    pub fn link_free(&self) -> Picos {
        Picos::from_fine(self.link_free)
    }

    #[inline]
    fn enter(&mut self, lane: usize, mut key: Key) {
        let mut node = self.tree.len() / 2 + lane;
        while node > 1 {
            self.tree[node] = key;
            key = key.min(self.tree[node ^ 1]);
            node /= 2;
        }
        self.tree[1] = key;
    }

    /// The least key among the other lanes.
    fn rival(&self, lane: usize) -> Key {
        let path = std::iter::successors(Some(self.tree.len() / 2 + lane), |node| Some(node / 2));
        path.take_while(|&node| node > 1).map(|node| self.tree[node ^ 1]).min().unwrap_or(FINISHED)
    }

    /// Takes the next frame, and with it up to `most` of the same stream that start no later than `until`.
    #[inline(always)]
    pub(super) fn take_run(&mut self, until: Picos, most: u64) -> Option<Run> {
        if self.tree[1] == FINISHED || self.next_start() > until {
            return None;
        }
        let number = self.tree[1] as usize;
        let lane = &self.lanes[number];
        let size = lane.sizes.at(lane.next);
        let slot = lane.per_frame + lane.per_byte * Fine::from(size);
        let mut run = Run {
            lane: number,
            stream: lane.stream,
            first: lane.next,
            count: 1,
            size,
            due: lane.due,
            spacing: if lane.burst == 1 { slot } else { 0 },
            start: lane.due.max(self.link_free),
            wire_time: self.byte_time * Fine::from(size + FRAME_OVERHEAD as u32),
        };
        // Looking for a run costs a walk up the tree, so wait until a stream has had two turns in a row.
        if most > 1 && number == self.last_lane && lane.sizes.fixed().is_some() {
            let most = most.min(lane.count - lane.next).min(if lane.burst == 1 { most } else { lane.left_in_burst });
            run.count = self.run_length(&run, until, most);
            self.link_free = run.fine_start(run.count - 1) + run.wire_time;
        } else {
            self.link_free = run.start + run.wire_time;
        }
        self.last_lane = number;

        let lane = &mut self.lanes[number];
        lane.next += run.count;
        lane.slot += slot * Fine::from(run.count);
        lane.left_in_burst = lane.left_in_burst.saturating_sub(run.count);
        if lane.left_in_burst == 0 {
            (lane.due, lane.left_in_burst) = (lane.slot, lane.burst);
        }
        if let Some(timing) = lane.timing.as_ref().filter(|_| lane.next < lane.count) {
            lane.due = timing.due(lane.next).unwrap_or(FINISHED);
        }
        let next = lane.key(number);
        self.enter(number, next);
        Some(run)
    }

    fn run_length(&self, run: &Run, until: Picos, most: u64) -> u64 {
        let rival = self.rival(run.lane);
        let in_run = |offset: u64| {
            Picos::from_fine(run.fine_start(offset)) <= until
                && key(run.due + run.spacing * Fine::from(offset), run.lane) < rival
        };
        if in_run(most - 1) { most } else { (1..most).find(|&offset| !in_run(offset)).unwrap_or(most) }
    }
}

impl Iterator for Schedule {
    type Item = Departure;

    #[inline]
    fn next(&mut self) -> Option<Departure> {
        self.take_run(Picos::NEVER, 1).map(|run| run.departure(0))
    }
}
