//! The loops of a trial: one that sends and one that receives, on a thread each or together on one.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use trafspec_ir::{Nanos, Picos, PortId};

use super::clock::Clock;
use super::pacer::Pacer;
use super::station::{DRAIN_POLLS, Inlet, Outlet};
use super::turns::Turns;
use crate::Analyser;
use crate::evidence::Recorder;

/// A sleep overruns by about this much, so the last of a wait is spun.
const SPIN: Nanos = Nanos(120_000);
/// Bounds the wait for an answer to ARP, and for the stop flag to be seen.
const LONGEST_SLEEP: Nanos = Nanos(500_000);

/// Frames so far, written by one thread. The alignment keeps writers off each other's cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Meter(pub AtomicU64);

/// What the workers and their supervisor share.
pub(super) struct Shared {
    pub clock: OnceLock<Clock>,
    /// Ends the trial early.
    pub abort: AtomicBool,
    settle: Nanos,
    /// When receiving may end; never, until sending has.
    settled: AtomicU64,
    pub sent: Meter,
    pub received: Meter,
}

impl Shared {
    pub fn new(settle: Nanos) -> Self {
        let (clock, abort, sent, received) = Default::default();
        Self { clock, abort, settle, settled: AtomicU64::new(u64::MAX), sent, received }
    }
}

fn sleep_until(next: Picos, now: Nanos) {
    let wait = next.nanos().0.saturating_sub(now.0 + SPIN.0).min(LONGEST_SLEEP.0);
    if wait > 0 {
        thread::sleep(Duration::from_nanos(wait));
    }
}

pub(super) struct Sending<'a> {
    pub outlets: &'a mut [Outlet],
    /// By port; `None` for one that sends nothing.
    pub pacers: Vec<Option<Pacer>>,
    pub turns: Option<Turns>,
    pub failure: Option<(PortId, io::Error)>,
}

impl Sending<'_> {
    /// Gives every port a turn. Returns the last clock reading, and when there is more to do.
    #[inline]
    fn turn(&mut self, clock: &Clock, shared: &Shared) -> (Nanos, Picos) {
        let (mut now, mut fresh, mut next) = (clock.now(), true, Picos::NEVER);
        let horizon = self.turns.as_mut().map_or(Picos::NEVER, |turns| {
            let unsent = self.pacers.iter().flatten().map(Pacer::unsent).min();
            turns.horizon(now.picos(), unsent.unwrap_or(Picos::NEVER))
        });
        for (port, (outlet, pacer)) in self.outlets.iter_mut().zip(&mut self.pacers).enumerate() {
            if let Some(pacer) = pacer {
                if !fresh {
                    now = clock.now();
                }
                let before = pacer.frames;
                match pacer.step(now, horizon, &mut *outlet.transmit) {
                    Ok(due) => next = next.min(due),
                    Err(error) => {
                        self.failure.get_or_insert((PortId(port), error));
                        shared.abort.store(true, Relaxed);
                    }
                }
                fresh = pacer.frames == before;
                if !fresh {
                    shared.sent.0.store(shared.sent.0.load(Relaxed) + pacer.frames - before, Relaxed);
                }
            }
            if !pacer.as_ref().is_some_and(Pacer::is_blocked) && outlet.answer() {
                (fresh, next) = (false, next.min(now.picos()));
            }
        }
        if next == Picos::NEVER && shared.settled.load(Relaxed) == u64::MAX {
            shared.settled.store(now.0 + shared.settle.0, Relaxed);
        }
        (now, next)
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

pub(super) struct Receiving<'a> {
    inlets: &'a mut [Inlet],
    pub analyser: Analyser<'a>,
    pub recorder: Option<Recorder>,
    /// Whether every port has the kernel's timestamps.
    may_sleep: bool,
    last_poll: Nanos,
    /// An arrival without a timestamp may have been timed this much too late.
    pub longest_gap: Nanos,
}

impl<'a> Receiving<'a> {
    pub fn new(inlets: &'a mut [Inlet], may_sleep: bool, analyser: Analyser<'a>, recorder: Option<Recorder>) -> Self {
        Self { inlets, analyser, recorder, may_sleep, last_poll: Nanos(0), longest_gap: Nanos(0) }
    }

    /// Polls every port once, and returns whether all were empty.
    #[inline]
    fn turn(&mut self, now: Nanos, clock: &Clock, shared: &Shared) -> bool {
        self.longest_gap = self.longest_gap.max(Nanos(now.0.saturating_sub(self.last_poll.0)));
        self.last_poll = now;
        let mut empty = true;
        for (port, inlet) in self.inlets.iter_mut().enumerate() {
            let frames = match &mut self.recorder {
                None => inlet.poll(PortId(port), clock, |arrival| _ = self.analyser.frame(arrival)),
                Some(recorder) => {
                    inlet.poll(PortId(port), clock, |arrival| recorder.frame(&mut self.analyser, arrival))
                }
            };
            empty &= frames == 0;
        }
        if !empty {
            shared.received.0.store(self.analyser.recognised(), Relaxed);
        }
        empty
    }

    /// Receives until the trial has settled. With `sending`, does that too.
    pub fn run(&mut self, clock: &Clock, shared: &Shared, mut sending: Option<&mut Sending<'_>>) {
        while !shared.abort.load(Relaxed) {
            let (now, next) = match &mut sending {
                Some(sending) => sending.turn(clock, shared),
                None => (clock.now(), Picos::NEVER),
            };
            if now.0 >= shared.settled.load(Relaxed) {
                break;
            }
            if self.turn(now, clock, shared) && self.may_sleep {
                sleep_until(next, now);
            }
        }
        // Frames that came in time may still lie in a ring, if this thread was held up.
        for _ in 0..DRAIN_POLLS {
            if self.turn(clock.now(), clock, shared) {
                break;
            }
        }
    }
}
