//! The loops of a trial: those that send and those that receive, on a thread each or a pair on each thread.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use trafspec_ir::program::PortId;
use trafspec_ir::units::{Nanos, Picos};

use super::clock::Clock;
use super::drivers::device::{BURST, Transmit};
use super::gateways::Readdressing;
use super::port_queues::{DRAIN_POLLS, RxPath, TxPath};
use super::send::overdue::ThreadProgress;
use super::send::pacer::Pacer;
use super::send::reply_order::ReplyOrder;
use super::shards::Shard;
use crate::results::Stalls;

/// A sleep overruns by about this much, so the last of a wait is spun.
const SPIN: Nanos = Nanos(120_000);
/// Bounds the wait for an answer to ARP, and for the stop flag to be seen.
const LONGEST_SLEEP: Nanos = Nanos(500_000);
/// How often a sender looks for answers to neighbours.
const ANSWER_EVERY: Nanos = Nanos(50_000);
/// Bursts taken from a busy queue in one turn. A thread that also sends must be able to receive faster than it sends.
const POLLS_IN_A_TURN: usize = 4;

/// Frames so far, written by one thread. The alignment keeps writers off each other's cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Meter(AtomicU64);

/// What the workers and their supervisor share.
pub(super) struct Shared {
    pub clock: OnceLock<Clock>,
    /// Ends the trial early.
    pub abort: AtomicBool,
    settle: Nanos,
    /// When receiving may end; never, until sending has.
    settled: AtomicU64,
    unfinished_senders: AtomicUsize,
    /// By sender, and by receiver.
    sent: Vec<Meter>,
    received: Vec<Meter>,
}

impl Shared {
    pub fn new(settle: Nanos, senders: usize, receivers: usize) -> Self {
        let (clock, abort) = Default::default();
        let [sent, received] = [senders, receivers].map(|count| (0..count).map(|_| Meter::default()).collect());
        Self { clock, abort, settle, settled: u64::MAX.into(), unfinished_senders: senders.into(), sent, received }
    }

    pub fn sent_and_received(&self) -> [u64; 2] {
        [&self.sent, &self.received].map(|meters| meters.iter().map(|meter| meter.0.load(Relaxed)).sum())
    }
}

fn sleep_until(next: Picos, now: Nanos) {
    let wait = next.nanos().0.saturating_sub(now.0 + SPIN.0).min(LONGEST_SLEEP.0);
    if wait > 0 {
        thread::sleep(Duration::from_nanos(wait));
    }
}

#[repr(align(128))]
pub(super) struct Sending<'a> {
    number: usize,
    /// A queue that sends no stream has no pacer.
    pub queues: Vec<(&'a mut TxPath, Option<Pacer>)>,
    reply_order: Option<ReplyOrder>,
    answer_at: Nanos,
    has_finished: bool,
    pub failure: Option<(PortId, io::Error)>,
}

impl Sending<'_> {
    pub fn new(number: usize, reply_order: Option<ReplyOrder>) -> Self {
        Self { number, queues: Vec::new(), reply_order, answer_at: Nanos(0), has_finished: false, failure: None }
    }

    /// Gives every queue a turn. Returns the last clock reading, and when there is more to do.
    #[inline]
    fn turn(&mut self, clock: &Clock, shared: &Shared) -> (Nanos, Picos) {
        let (mut now, mut fresh, mut next) = (clock.now(), true, Picos::NEVER);
        let horizon = self.reply_order.as_mut().map_or(Picos::NEVER, |reply_order| {
            let unsent = self.queues.iter().flat_map(|(_, pacer)| pacer).map(Pacer::unsent).min();
            reply_order.horizon(now.picos(), unsent.unwrap_or(Picos::NEVER))
        });
        for (tx_path, pacer) in &mut self.queues {
            let Some(pacer) = pacer else { continue };
            if !fresh {
                now = clock.now();
            }
            let before = pacer.frames;
            let mut readdressing;
            let transmit: &mut dyn Transmit = match &tx_path.gateway_macs {
                None => &mut *tx_path.transmit,
                Some(macs) => {
                    readdressing = Readdressing { macs, transmit: &mut *tx_path.transmit };
                    &mut readdressing
                }
            };
            match pacer.step(now, horizon, transmit) {
                Ok(due) => next = next.min(due),
                Err(error) => {
                    self.failure.get_or_insert((tx_path.port, error));
                    shared.abort.store(true, Relaxed);
                }
            }
            fresh = pacer.frames == before;
            if !fresh {
                let sent = &shared.sent[self.number].0;
                sent.store(sent.load(Relaxed) + pacer.frames - before, Relaxed);
            }
        }
        if next == Picos::NEVER && !self.has_finished {
            self.has_finished = true;
            if shared.unfinished_senders.fetch_sub(1, Relaxed) == 1 {
                shared.settled.store(clock.now().0 + shared.settle.0, Relaxed);
            }
        }
        if now >= self.answer_at && self.answer(now) {
            next = next.min(now.picos());
        }
        (now, next)
    }

    /// Sends at most one answer on each port. Returns whether any was sent.
    #[inline(never)]
    fn answer(&mut self, now: Nanos) -> bool {
        let (mut answered, mut blocked) = (false, false);
        for (tx_path, pacer) in &mut self.queues {
            match pacer.as_ref().is_some_and(Pacer::is_blocked) {
                true => blocked = true,
                false => answered |= tx_path.answer(),
            }
        }
        if !answered && !blocked {
            self.answer_at = Nanos(now.0 + ANSWER_EVERY.0);
        }
        answered
    }

    /// Sends, and goes on answering neighbours while the trial settles.
    pub fn run(&mut self, clock: &Clock, shared: &Shared) {
        while !shared.abort.load(Relaxed) {
            let (now, next) = self.turn(clock, shared);
            if now.0 >= shared.settled.load(Relaxed) {
                break;
            }
            sleep_until(next, now);
        }
    }
}

pub(super) struct Receiving<'a, 'trial> {
    number: usize,
    pub rx_paths: Vec<&'a mut RxPath>,
    pub shard: Shard<'trial>,
    /// Whether every port has the kernel's timestamps.
    may_sleep: bool,
    last_poll: Nanos,
    /// An arrival without a timestamp may have been timed this much too late.
    pub longest_gap: Nanos,
    /// The arrivals that waited in a ring while this thread was held up.
    pub stalls: Stalls,
    /// The stall whose arrivals have not all been taken from the rings yet.
    recovering_from: Option<Nanos>,
    frames_of_last_turn: u64,
    /// The last turn stopped before some queue was empty.
    left_frames: bool,
    /// In a trial that reflects, the senders must know how far the receivers have come.
    pub progress: Option<Arc<ThreadProgress>>,
}

impl<'trial> Receiving<'_, 'trial> {
    pub fn new(number: usize, may_sleep: bool, shard: Shard<'trial>) -> Self {
        Self {
            number,
            rx_paths: Vec::new(),
            shard,
            may_sleep,
            last_poll: Nanos(0),
            longest_gap: Nanos(0),
            stalls: Stalls::default(),
            recovering_from: None,
            frames_of_last_turn: 0,
            left_frames: false,
            progress: None,
        }
    }

    /// Polls every queue, and returns whether all were empty.
    #[inline]
    fn turn(&mut self, now: Nanos, clock: &Clock) -> bool {
        let gap = Nanos(now.0.saturating_sub(self.last_poll.0));
        let mut polled = 0;
        self.left_frames = false;
        for rx_path in &mut self.rx_paths {
            self.longest_gap = self.longest_gap.max(gap);
            for poll in 1..=POLLS_IN_A_TURN {
                let (queue, is_only_queue) = (rx_path.queue, rx_path.is_only_queue);
                let (frames, arrival) = rx_path.poll(clock);
                match self.shard.alone().filter(|_| is_only_queue) {
                    Some(analyser) => analyser.frames(frames, arrival),
                    None => (0..frames).for_each(|at| self.shard.frame(queue, arrival(at))),
                }
                polled += frames as u64;
                // Some drivers never return more than half a burst.
                if frames < BURST / 2 {
                    break;
                }
                self.left_frames |= poll == POLLS_IN_A_TURN;
            }
        }
        if gap > Stalls::SHORTEST || self.recovering_from.is_some() {
            self.count_stall(gap, polled);
        }
        self.last_poll = now;
        self.frames_of_last_turn = polled;
        polled == 0
    }

    #[cold]
    fn count_stall(&mut self, gap: Nanos, polled: u64) {
        // The stall may have come before the last turn read the clock for its frames.
        if gap > Stalls::SHORTEST {
            self.stalls.add(gap, self.frames_of_last_turn);
        }
        let length = self.recovering_from.map_or(gap, |earlier| earlier.max(gap));
        self.stalls.add(length, polled);
        self.recovering_from = if polled > 0 { Some(length) } else { None };
    }

    /// Receives until the trial has settled. With `sending`, does that too.
    pub fn run(&mut self, clock: &Clock, shared: &Shared, mut sending: Option<&mut Sending<'_>>) {
        let (is_alone, received) = (shared.received.len() == 1, &shared.received[self.number].0);
        while !shared.abort.load(Relaxed) {
            let (now, mut next) = match &mut sending {
                Some(sending) => sending.turn(clock, shared),
                None => (clock.now(), Picos::NEVER),
            };
            if now.0 >= shared.settled.load(Relaxed) {
                break;
            }
            let claimable = self.progress.as_ref().map(|progress| progress.claimable(self.number, now));
            // While another receiver is far behind, frames stay in the rings, whose overflow is counted.
            if is_alone || self.shard.exchange() {
                let is_idle = self.turn(now, clock);
                if let (Some(progress), Some(time)) = (&self.progress, claimable) {
                    if !self.left_frames && self.shard.hand_over_all() {
                        progress.set_received(self.number, time);
                    }
                    next = next.min(progress.next_poll(now));
                }
                if is_idle && self.may_sleep {
                    sleep_until(next, now);
                }
            }
            received.store(self.shard.recognised(), Relaxed);
        }
        // Frames that came in time may still lie in a ring, if this thread was held up.
        for _ in 0..DRAIN_POLLS / POLLS_IN_A_TURN {
            if self.turn(clock.now(), clock) {
                break;
            }
        }
    }
}
