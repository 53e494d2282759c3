//! Keeps the two sides of a conversation in turn when the sender is late.
//!
//! If each port caught up by itself, a reply could leave before its request, and a firewall would rightly drop it.

use std::collections::VecDeque;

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
}

impl ReplyOrder {
    /// `None` if no frame of the trial answers one from another port.
    pub fn of(trial: &Trial) -> Option<Self> {
        let gaps = trial.streams.windows(2).filter_map(|pair| {
            if pair[0].replay.is_some() && pair[0].traffic == pair[1].traffic {
                return Some(REPLAY_GAP);
            }
            let follows = pair[0].step.as_ref()?.number + 1 == pair[1].step.as_ref()?.number;
            (follows && pair[0].from != pair[1].from)
                .then(|| pair[1].due(0).picos().0.saturating_sub(pair[0].due(0).picos().0))
        });
        Some(Self { gap: gaps.filter(|&gap| gap > 0).min()?, cleared: Picos(0), clearing: VecDeque::new() })
    }

    /// The latest planned start that may leave now. `unsent` is the earliest, over all ports, that has not left.
    #[inline]
    pub fn horizon(&mut self, now: Picos, unsent: Picos) -> Picos {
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
        let mut order = ReplyOrder { gap: 120, cleared: Picos(0), clearing: VecDeque::new() };
        // A frame is planned every 10, and nothing runs from 1000 to 2000.
        let mut left: Vec<u64> = Vec::new();
        for now in (0..1000).chain(2000..4000) {
            let horizon = order.horizon(Picos(now), Picos(left.len() as u64 * 10));
            left.resize(left.len().max(horizon.0.min(now) as usize / 10 + 1), now);
        }
        assert!(left.windows(8).all(|frames| frames[7] - frames[0] >= 30));
        assert!((0..100).chain(310..400).all(|frame| left[frame] == frame as u64 * 10));
    }
}
