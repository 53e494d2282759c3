//! Analysis on several threads. Each stream has one owner, which is handed those of its frames that others receive.
//!
//! So every frame of a stream meets the same window and the same histograms, on whichever queue it arrived.

use trafspec_ir::frames::{DepartureLog, Offered};
use trafspec_ir::program::Metric;
use trafspec_ir::trial::Trial;
use trafspec_wire::signature::TrialTag;

use super::mailbox::{Inbox, Outbox, mailbox};
use crate::analyser::{Analyser, Arrival};
use crate::evidence::Recorder;
use crate::results::{TesterReport, TrialResults};

const SPREAD: &str = "the stream arrived on several receive queues, between which order cannot be seen; \
                      set `queues = 1` for the port that receives it";

/// One thread's part in the analysis of a trial.
#[repr(align(128))]
pub struct Analyst<'a> {
    desk: Desk<'a>,
    number: usize,
    /// By stream. Empty if the first analyst counts every frame.
    owners: Vec<usize>,
    /// By analyst.
    outboxes: Vec<Outbox>,
    inboxes: Vec<Inbox>,
}

/// Where frames are counted.
struct Desk<'a> {
    analyser: Analyser<'a>,
    recorder: Option<Recorder>,
    /// By stream and port: the queue that it first arrived on.
    queues: Vec<Option<u16>>,
    /// By stream.
    is_spread: Vec<bool>,
}

impl Desk<'_> {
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

impl<'a> Analyst<'a> {
    /// `size` analysts, at least one. `owners` gives each stream's, and is heeded if every stream is signed.
    pub fn team(trial: &'a Trial, tag: TrialTag, size: usize, owners: &[usize]) -> Vec<Self> {
        // A frame without a signature can be told only by the analyser that has followed its stream.
        let is_shared = size > 1 && trial.streams.iter().all(|stream| stream.signed);
        let analyst = |number| Self {
            desk: Desk {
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
        let mut team: Vec<Self> = (0..size).map(analyst).collect();
        for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
            let (outbox, inbox) = mailbox();
            team[from].outboxes.push(outbox);
            team[to].inboxes.push(inbox);
        }
        team
    }

    /// Has the first analyst count and record every frame, so that the capture has one order and one limit.
    pub(crate) fn record(team: &mut [Self], recorder: Recorder) {
        team.iter_mut().for_each(|analyst| analyst.owners.clear());
        team[0].desk.recorder = Some(recorder);
    }

    /// To be given to each of the trial's senders.
    pub fn departure_log(team: &[Self]) -> DepartureLog {
        team[0].desk.analyser.departure_log()
    }

    /// The analyser itself, for frames from ports with one queue, if this analyst works alone and records nothing.
    #[inline]
    pub(crate) fn alone(&mut self) -> Option<&mut Analyser<'a>> {
        (self.outboxes.len() == 1 && self.desk.recorder.is_none()).then_some(&mut self.desk.analyser)
    }

    pub(crate) fn recognised(&self) -> u64 {
        self.desk.analyser.recognised()
    }

    /// Counts a frame that arrived on this queue of its port, or keeps a copy for its owner.
    #[inline]
    pub fn frame(&mut self, queue: u16, arrival: Arrival<'_>) {
        let owner = match self.owners.is_empty() {
            true => 0,
            false => self.desk.analyser.identify(arrival).map_or(self.number, |(id, _)| self.owners[id.index()]),
        };
        if owner == self.number { self.desk.count(queue, arrival) } else { self.outboxes[owner].push(queue, arrival) }
    }

    /// Hands frames to their owners, and counts those handed here. Never waits.
    /// Returns false while an owner is so far behind that no more frames should be received.
    #[inline]
    pub fn exchange(&mut self) -> bool {
        let mut has_room = true;
        self.outboxes.iter_mut().for_each(|outbox| has_room &= outbox.post());
        self.inboxes.iter_mut().for_each(|inbox| inbox.read(|queue, arrival| self.desk.count(queue, arrival)));
        has_room
    }

    /// Counts the frames that are still on their way to their owners.
    fn deliver(team: &mut [Self]) {
        // One round empties the mailboxes, the next posts what waited for that, and the last reads it.
        for _ in 0..3 {
            team.iter_mut().for_each(|analyst| _ = analyst.exchange());
        }
    }

    /// Ends the recording, once every frame has been received.
    pub(crate) fn take_recorder(team: &mut [Self]) -> Option<Recorder> {
        Self::deliver(team);
        team[0].desk.recorder.take()
    }

    /// As [`Analyser::finish`], for the whole team.
    pub fn finish(
        mut team: Vec<Self>,
        offered: impl IntoIterator<Item = Offered>,
        tester: TesterReport,
    ) -> TrialResults {
        Self::deliver(&mut team);
        let Desk { mut analyser, mut is_spread, .. } = team.remove(0).desk;
        for Self { mut desk, number, owners, .. } in team {
            analyser.foreign += desk.analyser.foreign;
            for (stream, &owner) in owners.iter().enumerate() {
                let (kept, other) = (&mut analyser.trackers[stream], &mut desk.analyser.trackers[stream]);
                if owner == number {
                    std::mem::swap(kept, other);
                }
                kept.add_damaged(other);
                is_spread[stream] |= desk.is_spread[stream];
            }
        }
        let mut results = analyser.finish(offered, tester);
        let of_order = Metric::ALL.iter().filter(|(_, metric)| matches!(metric, Metric::Reordered | Metric::Jitter(_)));
        for (stream, _) in results.streams.iter_mut().zip(is_spread).filter(|&(_, is_spread)| is_spread) {
            stream.unmeasured.extend(of_order.clone().map(|&(_, metric)| (metric, SPREAD)));
        }
        results
    }
}
