//! The sender of a queue that has a stream with `fragment`.
//!
//! It builds each frame whole, and then writes its fragments one by one, back to back. All carry the time at which the
//! first left, since a signature may be split between two of them.

use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::vectors::Vectors;
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, MAX_FRAME};

use super::send_log::BurstLog;
use super::{Burst, Filled, FrameBuilder, Offered, SLACK, Schedule, ScheduledFrame, SendLog};
use crate::replay::Share;
use crate::trial::{Fragmentation, StreamId, Trial};
use crate::units::{FinePicos as Fine, Nanos, Picos};
use crate::values::Values;

struct Lane {
    builder: FrameBuilder,
    /// This is set if the stream has `fragment`, with the identification of each packet.
    fragmentation: Option<(Fragmentation, Values)>,
    offered: Offered,
}

/// A frame of the last burst.
#[derive(Clone, Copy)]
struct Written {
    lane: usize,
    index: u64,
    is_whole: bool,
    /// The packet counts as sent once this frame has left.
    is_last: bool,
}

pub(super) struct FragmentingSender {
    schedule: Schedule,
    lanes: Vec<Lane>,
    /// This gives the position in `lanes` by a stream's number.
    lane_numbers: Vec<u16>,
    tag: TrialTag,
    byte_time: Fine,
    log: Option<BurstLog>,
    /// This is the whole frame that is next, or that is partly sent.
    next: Option<ScheduledFrame>,
    fragments_sent: u32,
    /// This is the time that those fragments take on the link.
    time_taken: Fine,
    /// These are the bytes of `next`, once its first fragment has been written.
    whole: Vec<u8>,
    written: Vec<Written>,
}

impl FragmentingSender {
    /// The arguments are those of [`Sender::of_streams`](super::Sender::of_streams).
    pub fn new(trial: &Trial, streams: &[StreamId], share: Share, tag: TrialTag, log: Option<SendLog>) -> Self {
        let mut lanes = Vec::new();
        let mut lane_numbers = vec![0; trial.streams.len()];
        for (number, &id) in (0..=u16::MAX).zip(streams) {
            let stream = trial.stream(id);
            lane_numbers[id.index()] = number;
            lanes.push(Lane {
                builder: FrameBuilder::in_trial(id, stream, tag),
                fragmentation: stream
                    .fragmentation
                    .as_deref()
                    .map(|it| (it.clone(), Values::new(&it.ids().in_trial(tag)))),
                offered: Offered { stream: id, frames: 0, lateness: Nanos(0) },
            });
        }
        let mut schedule = Schedule::of_streams(trial, streams, share, Vectors::detect());
        Self {
            next: schedule.next(),
            schedule,
            lanes,
            lane_numbers,
            tag,
            byte_time: trial.port(trial.stream(streams[0]).from).speed.byte_time().fine(),
            log: log.and_then(|log| BurstLog::new(log, trial, streams)),
            fragments_sent: 0,
            time_taken: 0,
            whole: vec![0; MAX_FRAME + SLACK],
            written: Vec::new(),
        }
    }

    pub fn next_start(&self) -> Picos {
        self.next.map_or(Picos::NEVER, |frame| Picos::from_fine(frame.start.fine() + self.time_taken))
    }

    #[inline(never)]
    pub fn fill(&mut self, until: Picos, most: usize, burst: &mut impl Burst) -> Filled {
        self.written.clear();
        let mut wire_bytes = 0;
        while let Some(frame) = self.next
            && self.next_start() <= until
            && self.written.len() < most
        {
            wire_bytes += u64::from(self.write_next(frame, burst));
        }
        if let Some(log) = &mut self.log {
            log.finish_burst();
        }
        Filled { frames: self.written.len(), wire_bytes }
    }

    /// Writes `frame`, or its next fragment, and returns the bytes which that takes on the link.
    fn write_next(&mut self, frame: ScheduledFrame, burst: &mut impl Burst) -> u32 {
        let start = self.next_start();
        let now = burst.departure_time(start);
        let stamp = Stamp::new(self.tag, now.0);
        let number = self.lane_numbers[frame.stream.index()];
        let lane = &mut self.lanes[usize::from(number)];
        let len = lane.builder.len_of(frame);
        let mut size = frame.size;
        let mut count = 1;
        match &lane.fragmentation {
            Some((fragmentation, ids)) if fragmentation.count(frame.size) > 1 => {
                if self.fragments_sent == 0 {
                    lane.builder.write(frame.index, len, stamp, &mut self.whole);
                }
                count = fragmentation.count(frame.size);
                size = fragmentation.size(frame.size, self.fragments_sent);
                let out = burst.push(ScheduledFrame { size, start, ..frame }, size as usize - FCS_LEN);
                let id = ids.at(frame.index, frame.index) as u32;
                fragmentation.fragmenter.write(
                    &self.whole[..fragmentation.packet_end(frame.size)],
                    self.fragments_sent as usize,
                    id,
                    out,
                );
            }
            _ => lane.builder.write(frame.index, len, stamp, burst.push(frame, len)),
        }
        let wire_bytes = size + FRAME_OVERHEAD as u32;
        self.fragments_sent += 1;
        self.time_taken += self.byte_time * Fine::from(wire_bytes);
        let is_last = self.fragments_sent == count;
        self.written.push(Written { lane: number.into(), index: frame.index, is_whole: count == 1, is_last });
        if is_last {
            lane.offered.frames += 1;
            lane.offered.lateness = Nanos(now.0.saturating_sub(start.nanos().0));
            if let Some(log) = &mut self.log {
                log.note(number, frame.index, now);
            }
            self.next = self.schedule.next();
            self.fragments_sent = 0;
            self.time_taken = 0;
        }
        wire_bytes
    }

    pub fn restamp<'a>(&self, first: usize, frames: impl Iterator<Item = &'a mut [u8]>, departure: Nanos) {
        let stamp = Stamp::new(self.tag, departure.0);
        for (written, frame) in self.written[first..].iter().zip(frames).filter(|(written, _)| written.is_whole) {
            self.lanes[written.lane].builder.restamp(written.index, stamp, frame);
        }
    }

    pub fn give_up(&mut self, taken: usize) {
        for written in self.written.iter().skip(taken).filter(|written| written.is_last) {
            self.lanes[written.lane].offered.frames -= 1;
        }
    }

    pub fn offered(&self) -> impl Iterator<Item = Offered> {
        self.lanes.iter().map(|lane| lane.offered)
    }
}
