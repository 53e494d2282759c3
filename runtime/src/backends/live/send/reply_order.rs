//! Keeps the two sides of a conversation in turn when the sender is late.
//!
//! If each port caught up by itself, a reply could leave before its request, and a firewall would rightly drop it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use trafspec_ir::trial::Trial;
use trafspec_ir::units::Picos;

/// The sides of a split replay may answer each other at once, so they are kept strictly in order.
const REPLAY_GAP: u64 = 1;

/// Lets a frame leave only once every frame planned half a `gap` before it, on any port, has been gone for a quarter.
/// The other half allows for a request that is planned after it is due, because it waits for its link.
/// A punctual sender never waits for this, and a late one catches up at about twice the planned pace.
pub(crate) struct ReplyOrder {
    /// The shortest delay between a step and its answer.
    gap: u64,
    /// Every frame planned before this has been gone for long enough.
    cleared: Picos,
    /// The next values of `cleared`, each after the time from which it holds.
    clearing: VecDeque<(Picos, Picos)>,
    /// One flow may rely on another that a different thread sends, so all wait for the one that is furthest behind.
    senders: Arc<[Unsent]>,
    own_number: usize,
}

/// The planned start of a sender's first frame that has not left. The alignment keeps each on its own cache line.
#[repr(align(128))]
struct Unsent(AtomicU64);

impl ReplyOrder {
    /// Gives one for each sender that is `in_turn`, unless no frame of the trial answers one from another port.
    pub fn for_senders(trial: &Trial, in_turn: &[bool]) -> Vec<Option<Self>> {
        Self::with_gap(Self::shortest_gap(trial), in_turn)
    }

    fn with_gap(gap: Option<u64>, in_turn: &[bool]) -> Vec<Option<Self>> {
        let unsent = |&is_in_turn: &bool| Unsent(AtomicU64::new(if is_in_turn { 0 } else { Picos::NEVER.0 }));
        let senders: Arc<[Unsent]> = in_turn.iter().map(unsent).collect();
        let order = |(own_number, &is_in_turn): (usize, &bool)| {
            let gap = gap.filter(|_| is_in_turn)?;
            Some(Self { gap, cleared: Picos(0), clearing: VecDeque::new(), senders: senders.clone(), own_number })
        };
        in_turn.iter().enumerate().map(order).collect()
    }

    fn shortest_gap(trial: &Trial) -> Option<u64> {
        let gaps = trial.streams.windows(2).filter_map(|pair| {
            let follows = pair[0].step.as_ref()?.number + 1 == pair[1].step.as_ref()?.number;
            (follows && pair[0].from != pair[1].from)
                .then(|| pair[1].due(0).picos().0.saturating_sub(pair[0].due(0).picos().0))
        });
        gaps.chain(trial.has_split_replay().then_some(REPLAY_GAP)).filter(|&gap| gap > 0).min()
    }

    /// The latest planned start that may leave now. `own_unsent` is the earliest that this sender has not sent.
    #[inline]
    pub fn horizon(&mut self, now: Picos, own_unsent: Picos) -> Picos {
        self.senders[self.own_number].0.store(own_unsent.0, Release);
        let unsent = self.senders.iter().map(|sender| Picos(sender.0.load(Acquire))).fold(own_unsent, Picos::min);
        if unsent > self.clearing.back().map_or(self.cleared, |&(_, cleared)| cleared) {
            self.clearing.push_back((Picos(now.0.saturating_add(self.gap / 4)), unsent));
        }
        while let Some(&(from, cleared)) = self.clearing.front()
            && from <= now
        {
            self.cleared = cleared;
            self.clearing.pop_front();
        }
        Picos(self.cleared.0.saturating_add(self.gap / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_made_up_without_closing_the_gaps() {
        let mut order = ReplyOrder::with_gap(Some(120), &[true, false]).remove(0).unwrap();
        // A frame is planned every 10, and nothing runs from 1000 to 2000.
        let mut left: Vec<u64> = Vec::new();
        for now in (0..1000).chain(2000..4000) {
            let horizon = order.horizon(Picos(now), Picos(left.len() as u64 * 10));
            left.resize(left.len().max(horizon.0.min(now) as usize / 10 + 1), now);
        }
        assert!(left.windows(8).all(|frames| frames[7] - frames[0] >= 30));
        assert!((0..100).chain(310..400).all(|frame| left[frame] == frame as u64 * 10));
    }

    #[test]
    fn a_sender_waits_for_another_that_is_held_up() {
        let mut orders: Vec<_> = ReplyOrder::with_gap(Some(120), &[true, true]).into_iter().flatten().collect();
        orders[1].horizon(Picos(1000), Picos(1000));
        orders[0].horizon(Picos(1000), Picos(1500));
        assert_eq!(orders[0].horizon(Picos(5000), Picos(1500)), Picos(1060));
        orders[1].horizon(Picos(5000), Picos::NEVER);
        orders[0].horizon(Picos(5000), Picos(1500));
        assert_eq!(orders[0].horizon(Picos(5030), Picos(1500)), Picos(1560));
    }
}
