//! Decides when a reflected step's request is overdue, so that the tester's own delays withhold nothing.
//!
//! A request is overdue once it has been gone for most of the time that the plan allows it, and every frame that arrived
//! until then, and until the answer was due, has been analysed. A tester that is on time knows this within one poll of
//! the answer's planned start. One that is late waits, and still catches up, because it allows less than the whole time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use trafspec_ir::units::{Nanos, Picos};

/// The alignment keeps each thread's time on its own cache line.
#[derive(Default)]
#[repr(align(128))]
struct SharedTime(AtomicU64);

/// How far the threads of a trial have come.
pub(crate) struct ThreadProgress {
    /// This is the shortest time between a step and its answer, in picoseconds.
    turn: u64,
    /// For each queue that reflects, this is the planned start of its first frame that has not left.
    unsent: Vec<SharedTime>,
    /// Each receiver has passed on every frame that arrived before its time. The first analyses them all, and its time
    /// holds for all.
    received: Vec<SharedTime>,
}

impl ThreadProgress {
    pub fn new(turn: Nanos, queues: usize, receivers: usize) -> Arc<Self> {
        let [unsent, received] = [queues, receivers].map(|count| (0..count).map(|_| SharedTime::default()).collect());
        Arc::new(Self { turn: turn.picos().0, unsent, received })
    }

    /// Returns when a receiver must poll again, for the answers to be on time.
    pub fn next_poll(&self, now: Nanos) -> Picos {
        Picos(now.picos().0.saturating_add(self.turn / 4))
    }

    /// Returns the time that a receiver may claim if it now takes its mail and empties its rings.
    #[inline]
    pub fn claimable(&self, receiver: usize, now: Nanos) -> Picos {
        let others = if receiver == 0 { &self.received[1..] } else { &[] };
        others.iter().map(|time| Picos(time.0.load(Acquire))).fold(now.picos(), Picos::min)
    }

    #[inline]
    pub fn set_received(&self, receiver: usize, time: Picos) {
        self.received[receiver].0.store(time.0, Release);
    }
}

/// One queue's view of which requests are overdue.
pub(crate) struct Overdue {
    progress: Arc<ThreadProgress>,
    queue: usize,
    /// At the first time of each pair, every frame that was planned before the second had left.
    departures: VecDeque<(Picos, Picos)>,
    /// Every frame that was planned before this has had its time to arrive.
    expired: Picos,
}

impl Overdue {
    pub fn new(progress: Arc<ThreadProgress>, queue: usize) -> Self {
        Self { progress, queue, departures: VecDeque::new(), expired: Picos(0) }
    }

    /// Returns the planned start before which answers no longer wait for their requests.
    /// `own_unsent` is the planned start of this queue's first frame that has not left.
    #[inline]
    pub fn before(&mut self, now: Picos, own_unsent: Picos) -> Picos {
        let ThreadProgress { turn, unsent, received } = &*self.progress;
        unsent[self.queue].0.store(own_unsent.0, Release);
        if self.departures.back().is_none_or(|&(last, _)| now.0.saturating_sub(last.0) > turn / 16) {
            let first_unsent = unsent.iter().map(|time| Picos(time.0.load(Acquire))).fold(own_unsent, Picos::min);
            if first_unsent > self.departures.back().map_or(self.expired, |&(_, earlier)| earlier) {
                self.departures.push_back((now, first_unsent));
            }
        }
        let received = received[0].0.load(Acquire);
        while let Some(&(time, first_unsent)) = self.departures.front()
            && time.0.saturating_add(turn / 8 * 5) <= received
        {
            self.expired = first_unsent;
            self.departures.pop_front();
        }
        // The last eighth allows for a request that is planned after it is due, because it waits for its link.
        Picos(self.expired.0.saturating_add(turn - turn / 8).min(received))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: u64 = 1_000_000;

    #[test]
    fn a_request_is_not_overdue_while_the_sender_or_a_receiver_is_held_up() {
        let progress = ThreadProgress::new(Nanos(800_000), 1, 2);
        let mut overdue = Overdue::new(progress.clone(), 0);
        let receive =
            |receiver, us: u64| progress.set_received(receiver, progress.claimable(receiver, Nanos(us * 1000)));
        // The request is planned at 0 and leaves at 5000us. Its answer is planned at 800us.
        let answer = Picos(800 * US);
        let mut is_overdue = |us: u64, unsent| answer < overdue.before(Picos(us * US), unsent);
        receive(1, 4900);
        receive(0, 4900);
        assert!(!is_overdue(4900, Picos(0)));
        assert!(!is_overdue(5000, answer));
        receive(1, 5400);
        receive(0, 9000);
        assert!(!is_overdue(9000, answer), "the second receiver may hold the request");
        receive(1, 9000);
        receive(0, 9000);
        assert!(is_overdue(9000, answer));
    }
}
