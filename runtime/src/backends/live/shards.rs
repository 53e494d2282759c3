//! Analysis on several threads. Each stream has one owner, which is handed those of its frames that others receive.
//!
//! So every frame of a stream meets the same window and the same histograms, on whichever queue it arrived.

use std::sync::Arc;

use trafspec_ir::frames::{Offered, SendLog};
use trafspec_ir::program::Need;
use trafspec_ir::trial::Trial;
use trafspec_wire::signature::TrialTag;

use super::mailbox::{Inbox, Outbox, mailbox};
use crate::analyser::{Analyser, Arrival, TapInbox};
use crate::evidence::Recorder;
use crate::reflection::Conversations;
use crate::results::{TesterReport, TrialResults};

const SPREAD: &str = "the stream arrived on several receive queues, between which order cannot be seen; \
                      set `queues = 1` for the port that receives it, or for `xdp` run `ethtool -L NAME combined 1`";

/// One thread's part in the analysis of a trial.
#[repr(align(128))]
pub struct Shard<'a> {
    counters: ShardCounters<'a>,
    number: usize,
    /// The number of the shard that counts each stream. It is empty if the first shard counts every frame.
    owners: Vec<usize>,
    /// There is one outbox to each shard, and one inbox from each.
    outboxes: Vec<Outbox>,
    inboxes: Vec<Inbox>,
}

/// The part of a shard that counts frames.
struct ShardCounters<'a> {
    analyser: Analyser<'a>,
    recorder: Option<Recorder>,
    /// By stream and port: the queue that it first arrived on.
    queues: Vec<Option<u16>>,
    /// By stream: whether it arrived on several queues of one port.
    is_spread: Vec<bool>,
}

impl ShardCounters<'_> {
    #[inline(never)]
    fn count(&mut self, queue: u16, arrival: Arrival<'_>) {
        let before = self.analyser.recognised;
        match &mut self.recorder {
            None => _ = self.analyser.frame(arrival),
            Some(recorder) => recorder.frame_of_queue(&mut self.analyser, queue, arrival),
        }
        // A frame whose signature is damaged has no place in the order.
        if let (stream, Some(_)) = self.analyser.last
            && self.analyser.recognised > before
        {
            let first = &mut self.queues[stream.index() * self.analyser.trial.ports.len() + arrival.port.0];
            if *first.get_or_insert(queue) != queue {
                self.is_spread[stream.index()] |= self.analyser.trackers[stream.index()].expects(arrival.port);
            }
        }
    }
}

impl<'a> Shard<'a> {
    /// Makes `size` shards, which is at least one. `owners` gives the shard that counts each stream.
    /// It is ignored unless every stream is signed, and none is reassembled.
    pub fn for_threads(trial: &'a Trial, tag: TrialTag, size: usize, owners: &[usize]) -> Vec<Self> {
        // A frame without a signature can be told only by the analyser that has followed its stream.
        // Nor do most fragments say whose they are, so one analyser must reassemble them all.
        let is_shared = size > 1 && trial.streams.iter().all(|stream| stream.signed && !stream.reassemble);
        // One analyser also writes all the state of reflected conversations.
        let is_shared = is_shared && trial.reflected_flows().next().is_none();
        let shard = |number| Self {
            counters: ShardCounters {
                analyser: Analyser::new(trial, tag),
                recorder: None,
                queues: vec![None; trial.streams.len() * trial.ports.len()],
                is_spread: vec![false; trial.streams.len()],
            },
            number,
            owners: if is_shared { owners.to_vec() } else { Vec::new() },
            outboxes: Vec::new(),
            inboxes: Vec::new(),
        };
        let mut shards: Vec<Self> = (0..size).map(shard).collect();
        shards.iter_mut().for_each(|shard| shard.counters.analyser.hold_steps_to_macs());
        for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
            let (outbox, inbox) = mailbox();
            shards[from].outboxes.push(outbox);
            shards[to].inboxes.push(inbox);
        }
        shards
    }

    /// Has the first shard count and record every frame, so that the capture has one order and one limit.
    pub(crate) fn record(shards: &mut [Self], recorder: Recorder) {
        shards.iter_mut().for_each(|shard| shard.owners.clear());
        shards[0].counters.recorder = Some(recorder);
    }

    /// Returns the state that the senders must ask, if a flow of the trial reflects.
    pub(crate) fn reflect(shards: &mut [Self]) -> Option<Arc<Conversations>> {
        shards[0].counters.analyser.reflect()
    }

    /// Hands frames to their owners, and returns whether none is left here. Never waits.
    pub(crate) fn hand_over_all(&mut self) -> bool {
        self.outboxes.iter_mut().all(|outbox| outbox.post() && outbox.is_empty())
    }

    pub(crate) fn pass_foreign_frames_to(shards: &mut [Self], inbox: &Arc<TapInbox>) {
        shards.iter_mut().for_each(|shard| shard.counters.analyser.pass_foreign_frames_to(inbox.clone()));
    }

    /// Returns the log that must be given to each of the trial's senders.
    pub fn send_log(shards: &[Self]) -> SendLog {
        shards[0].counters.analyser.send_log()
    }

    /// The analyser itself, for frames from ports with one queue, if this shard works alone and records nothing.
    #[inline]
    pub(crate) fn alone(&mut self) -> Option<&mut Analyser<'a>> {
        (self.outboxes.len() == 1 && self.counters.recorder.is_none()).then_some(&mut self.counters.analyser)
    }

    pub(crate) fn recognised(&self) -> u64 {
        self.counters.analyser.recognised()
    }

    /// Counts a frame that arrived on this queue of its port, or keeps a copy for its owner.
    #[inline]
    pub fn frame(&mut self, queue: u16, arrival: Arrival<'_>) {
        let owner = match self.owners.is_empty() {
            true => 0,
            false => self.counters.analyser.identify(arrival).map_or(self.number, |(id, _)| self.owners[id.index()]),
        };
        if owner == self.number {
            self.counters.count(queue, arrival)
        } else {
            self.counters.analyser.note_handed_over(arrival);
            self.outboxes[owner].push(queue, arrival)
        }
    }

    /// Hands frames to their owners, and counts those handed here. Never waits.
    /// Returns false while an owner is so far behind that no more frames should be received.
    #[inline]
    pub fn exchange(&mut self) -> bool {
        let mut has_room = true;
        self.outboxes.iter_mut().for_each(|outbox| has_room &= outbox.post());
        self.inboxes.iter_mut().for_each(|inbox| inbox.read(|queue, arrival| self.counters.count(queue, arrival)));
        has_room
    }

    /// Counts the frames that are still on their way to their owners.
    fn deliver(shards: &mut [Self]) {
        // One round empties the mailboxes, the next posts what waited for that, and the last reads it.
        for _ in 0..3 {
            shards.iter_mut().for_each(|shard| _ = shard.exchange());
        }
    }

    /// Ends the recording, once every frame has been received.
    pub(crate) fn take_recorder(shards: &mut [Self]) -> Option<Recorder> {
        Self::deliver(shards);
        shards[0].counters.recorder.take()
    }

    /// As [`Analyser::finish`], for all the shards together.
    pub fn finish(
        mut shards: Vec<Self>,
        offered: impl IntoIterator<Item = Offered>,
        tester: TesterReport,
    ) -> TrialResults {
        Self::deliver(&mut shards);
        let ShardCounters { mut analyser, mut is_spread, .. } = shards.remove(0).counters;
        for Self { mut counters, number, owners, .. } in shards {
            analyser.foreign += counters.analyser.foreign;
            analyser.add_heard_by(&counters.analyser);
            analyser.take_uncertainties_of(&mut counters.analyser);
            for (stream, &owner) in owners.iter().enumerate() {
                let (kept, other) = (&mut analyser.trackers[stream], &mut counters.analyser.trackers[stream]);
                if owner == number {
                    std::mem::swap(kept, other);
                }
                kept.add_damaged(other);
                is_spread[stream] |= counters.is_spread[stream];
            }
        }
        let mut results = analyser.finish(offered, tester);
        for (stream, _) in results.streams.iter_mut().zip(is_spread).filter(|&(_, is_spread)| is_spread) {
            stream.mark_unmeasured(Need::Order, SPREAD);
        }
        results
    }
}
