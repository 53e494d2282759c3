//! Tells the receiver when frames without a signature left.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::trial::{StreamId, Trial};
use crate::units::Nanos;

/// So many frames wait for a receiver that hears nothing. Beyond this the oldest go.
const CAPACITY: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SentFrame {
    pub stream: StreamId,
    pub index: u64,
    pub at: Nanos,
}

/// Successive frames of one stream that left together.
#[derive(Clone, Copy, Debug)]
struct SentRun {
    stream: StreamId,
    first: u64,
    count: u64,
    at: Nanos,
}

/// Shared by a trial's senders and its analyser. A frame is logged before it is sent.
#[derive(Clone, Debug, Default)]
pub struct SendLog(Arc<Mutex<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    runs: VecDeque<SentRun>,
    frames: u64,
}

impl SendLog {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, frames: impl IntoIterator<Item = SentFrame>) {
        let run = |SentFrame { stream, index, at }| SentRun { stream, first: index, count: 1, at };
        self.record_runs(frames.into_iter().map(run));
    }

    fn record_runs(&self, runs: impl Iterator<Item = SentRun>) {
        let entries = &mut *self.entries();
        for run in runs {
            entries.frames += run.count;
            entries.runs.push_back(run);
        }
        while entries.frames > CAPACITY
            && let Some(oldest) = entries.runs.front_mut()
        {
            let excess = oldest.count.min(entries.frames - CAPACITY);
            entries.frames -= excess;
            oldest.first += excess;
            oldest.count -= excess;
            if oldest.count == 0 {
                entries.runs.pop_front();
            }
        }
    }

    /// Moves every waiting frame to the end of `into`.
    pub fn take(&self, into: &mut VecDeque<SentFrame>) {
        let mut entries = self.entries();
        entries.frames = 0;
        for SentRun { stream, first, count, at } in entries.runs.drain(..) {
            into.extend((first..first + count).map(|index| SentFrame { stream, index, at }));
        }
    }
}

/// Gathers a burst's unsigned frames as runs, so that the log's lock is taken once and held briefly.
///
/// A run reaches back to the last frame that was logged. So where queues share a replay, each also logs the frames that
/// it passed over, and the analyser hears of every frame in order, whichever queue is ahead.
pub(super) struct BurstLog {
    log: SendLog,
    runs: Vec<SentRun>,
    lanes: Box<[Progress]>,
    /// The numbers of the lanes whose streams are unsigned.
    unsigned: Box<[u16]>,
}

struct Progress {
    stream: StreamId,
    is_unsigned: bool,
    /// These are the indices after its last frame that was sent, and after the last that was logged.
    sent_until: u64,
    logged_until: u64,
}

impl Progress {
    fn take_run(&mut self, at: Nanos) -> Option<SentRun> {
        let first = std::mem::replace(&mut self.logged_until, self.sent_until);
        let count = self.sent_until - first;
        (self.is_unsigned && count > 0).then_some(SentRun { stream: self.stream, first, count, at })
    }
}

impl BurstLog {
    /// Returns `None` if all these streams are signed.
    pub fn new(log: SendLog, trial: &Trial, streams: &[StreamId]) -> Option<Self> {
        let progress =
            |&stream| Progress { stream, is_unsigned: !trial.stream(stream).signed, sent_until: 0, logged_until: 0 };
        let lanes: Box<[Progress]> = streams.iter().map(progress).collect();
        let unsigned: Box<[u16]> =
            (0..=u16::MAX).zip(&lanes).filter(|(_, lane)| lane.is_unsigned).map(|(number, _)| number).collect();
        (!unsigned.is_empty()).then_some(Self { log, runs: Vec::new(), lanes, unsigned })
    }

    #[inline]
    pub fn wants(&self, lane: u16) -> bool {
        self.lanes[usize::from(lane)].is_unsigned
    }

    #[inline]
    pub fn note(&mut self, lane: u16, index: u64, at: Nanos) {
        let progress = &mut self.lanes[usize::from(lane)];
        progress.sent_until = index + 1;
        match (progress.take_run(at), self.runs.last_mut()) {
            (Some(run), Some(last)) if last.stream == run.stream && last.at == at => last.count += run.count,
            (run, _) => self.runs.extend(run),
        }
    }

    /// Notes the lane and the index of each of several frames that left at one time.
    #[inline]
    pub fn note_together(
        &mut self,
        mut frames: impl ExactSizeIterator<Item = (u16, u64)> + DoubleEndedIterator,
        at: Nanos,
    ) {
        if self.lanes.len() == 1 {
            return frames.next_back().into_iter().for_each(|(lane, index)| self.note(lane, index, at));
        }
        if frames.len() < self.unsigned.len() {
            return frames.for_each(|(lane, index)| self.note(lane, index, at));
        }
        for (lane, index) in frames {
            self.lanes[usize::from(lane)].sent_until = index + 1;
        }
        self.runs.extend(self.unsigned.iter().filter_map(|&lane| self.lanes[usize::from(lane)].take_run(at)));
    }

    #[inline]
    pub fn finish_burst(&mut self) {
        if !self.runs.is_empty() {
            self.log.record_runs(self.runs.drain(..));
        }
    }
}
