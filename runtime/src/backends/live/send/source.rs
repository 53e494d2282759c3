//! Where one queue's frames come from.

use std::sync::Arc;

use trafspec_ir::frames::{Burst, Decision, Filled, Offered, ReflectingSender, Sender};
use trafspec_ir::units::{Nanos, Picos};

use super::overdue::Overdue;
use crate::reflection::Conversations;

#[expect(clippy::large_enum_variant, reason = "the usual sender lies in its pacer, with no pointer to follow")]
pub(crate) enum Source {
    Planned(Sender),
    Reflecting(Box<Reflecting>),
}

/// The source of a queue that has steps of a flow with `reply = reflect`.
pub(crate) struct Reflecting {
    sender: ReflectingSender,
    conversations: Arc<Conversations>,
    overdue: Overdue,
    /// A step that is planned before this no longer waits for its request.
    overdue_before: Picos,
}

impl Source {
    pub fn reflecting(sender: ReflectingSender, conversations: Arc<Conversations>, overdue: Overdue) -> Self {
        Self::Reflecting(Box::new(Reflecting { sender, conversations, overdue, overdue_before: Picos(0) }))
    }

    /// Takes the time, and the planned start of the queue's first frame that has not left.
    #[inline]
    pub fn note_progress(&mut self, now: Picos, unsent: Picos) {
        if let Self::Reflecting(source) = self {
            source.overdue_before = source.overdue.before(now, unsent);
        }
    }

    #[inline]
    pub fn next_start(&self) -> Picos {
        match self {
            Self::Planned(sender) => sender.next_start(),
            Self::Reflecting(source) => source.sender.next_start(),
        }
    }

    #[inline]
    pub fn plan_ahead(&mut self, now: Picos) -> bool {
        match self {
            Self::Planned(sender) => sender.plan_ahead(now),
            Self::Reflecting(source) => source.sender.plan_ahead(),
        }
    }

    #[inline]
    pub fn fill(&mut self, now: Nanos, until: Picos, most: usize, burst: &mut impl Burst) -> Filled {
        match self {
            Self::Planned(sender) => sender.fill(until, most, burst),
            Self::Reflecting(source) => source.fill(now, until, most, burst),
        }
    }

    pub fn restamp<'a>(&self, first: usize, frames: impl Iterator<Item = &'a mut [u8]>, departure: Nanos) {
        match self {
            Self::Planned(sender) => sender.restamp(first, frames, departure),
            Self::Reflecting(source) => source.sender.restamp(first, frames, departure),
        }
    }

    pub fn give_up(&mut self, taken: usize) {
        match self {
            Self::Planned(sender) => sender.give_up(taken),
            Self::Reflecting(source) => source.sender.give_up(taken),
        }
    }

    pub fn offered(&self) -> std::vec::IntoIter<Offered> {
        match self {
            Self::Planned(sender) => Vec::from_iter(sender.offered()).into_iter(),
            Self::Reflecting(source) => Vec::from_iter(source.sender.offered()).into_iter(),
        }
    }
}

impl Reflecting {
    #[inline(never)]
    fn fill(&mut self, now: Nanos, until: Picos, most: usize, burst: &mut impl Burst) -> Filled {
        let mut waits = false;
        let filled = self.sender.fill(now, until, most, burst, |frame| {
            let decision = self.conversations.decide(frame, frame.start < self.overdue_before);
            waits = matches!(decision, Decision::Wait);
            decision
        });
        // The receiver that this waits for may need this very CPU.
        if waits && filled.frames == 0 {
            std::thread::yield_now();
        }
        filled
    }
}
