//! The slots of one flow's conversations: 24 bytes each for IPv4, and 48 for IPv6.
//!
//! | Word | Holds |
//! |---|---|
//! | 0 | The [`State`], which the analyser and the senders both change |
//! | 1, 2 | How far the device has shifted the client's sequence numbers, and the server's |
//! | 3 | The ports, as they reached the server |
//! | 4 on | The addresses, as they reached the server |
//!
//! Only the analyser writes the words after the first, and it does so before the state says that they are there.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use trafspec_ir::frames::Endpoints;
use trafspec_ir::program::Side;

const SHIFTS: usize = 1;
const PORTS: usize = 3;
const ADDRESSES: usize = 4;

const STEPS: u32 = 0xffff;
const ABANDONED: u32 = 1 << 16;
const CLIENT_HAS_HEARD: u32 = 1 << 17;
const LAP_SHIFT: u32 = 20;
const LAPS: u32 = 1 << (32 - LAP_SHIFT);
/// Laps are counted modulo [`LAPS`]. A slot that is ahead by more than this is taken to be far behind.
const MOST_LAPS_AHEAD: u32 = 16;

/// How far a conversation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State(u32);

impl State {
    /// Returns whether this step, or a later one, has arrived.
    #[inline]
    pub fn has_reached(self, step: u16) -> bool {
        self.0 & STEPS > u32::from(step)
    }

    /// Returns whether any step of this side has arrived.
    #[inline]
    pub fn has_heard_from(self, side: Side) -> bool {
        if side == Side::Client { self.has_reached(0) } else { self.0 & CLIENT_HAS_HEARD != 0 }
    }

    /// Returns whether a step was withheld. All the answers after it are withheld too.
    #[inline]
    pub fn is_abandoned(self) -> bool {
        self.0 & ABANDONED != 0
    }

    #[inline]
    pub fn abandoned(self) -> Self {
        Self(self.0 | ABANDONED)
    }

    #[inline]
    pub fn after_arrival(self, step: u16, side: Side) -> Self {
        let heard = if side == Side::Server { CLIENT_HAS_HEARD } else { 0 };
        Self(self.0 & !STEPS | (self.0 & STEPS).max(u32::from(step) + 1) | heard)
    }
}

pub(crate) struct Ring {
    words: Box<[AtomicU32]>,
    pub slots: u64,
    words_in_slot: usize,
}

impl Ring {
    pub(super) fn new(slots: u64, is_ipv4: bool) -> Self {
        let words_in_slot = ADDRESSES + if is_ipv4 { 2 } else { 8 };
        let words = (0..slots as usize * words_in_slot).map(|_| AtomicU32::new(0)).collect();
        Self { words, slots, words_in_slot }
    }

    #[inline]
    pub fn slot(&self, conversation: u64) -> Slot<'_> {
        let position = (conversation % self.slots) as usize;
        let lap = (conversation / self.slots) as u32 % LAPS;
        Slot { words: &self.words[position * self.words_in_slot..][..self.words_in_slot], position, lap }
    }
}

/// The place of one conversation, which an earlier or a later one may hold at present.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    words: &'a [AtomicU32],
    pub position: usize,
    lap: u32,
}

impl Slot<'_> {
    /// Returns `None` if a later conversation has taken the slot.
    #[inline]
    pub fn state(&self) -> Option<State> {
        self.state_in(self.words[0].load(Acquire))
    }

    #[inline]
    fn state_in(&self, word: u32) -> Option<State> {
        match (word >> LAP_SHIFT).wrapping_sub(self.lap) % LAPS {
            0 => Some(State(word)),
            1..=MOST_LAPS_AHEAD => None,
            _ => Some(State(self.lap << LAP_SHIFT)),
        }
    }

    /// Changes the state, and returns true, unless another thread has changed it first.
    #[inline]
    pub fn try_change(&self, from: State, to: State) -> bool {
        let word = self.words[0].load(Acquire);
        self.state_in(word) == Some(from) && self.words[0].compare_exchange(word, to.0, AcqRel, Acquire).is_ok()
    }

    #[inline]
    pub fn shift(&self, side: Side) -> u32 {
        self.words[SHIFTS + usize::from(side == Side::Server)].load(Relaxed)
    }

    #[inline]
    pub fn set_shift(&self, side: Side, shift: u32) {
        self.words[SHIFTS + usize::from(side == Side::Server)].store(shift, Relaxed);
    }

    /// Returns the tuple with which the client's steps reach the server.
    #[inline]
    pub fn endpoints(&self) -> Endpoints {
        let ports = self.words[PORTS].load(Relaxed);
        let address =
            |words: &[AtomicU32]| words.iter().fold(0, |all, word| all << 32 | u128::from(word.load(Relaxed)));
        Endpoints { addresses: self.address_words().map(address), ports: [(ports >> 16) as u16, ports as u16] }
    }

    #[inline]
    pub fn set_endpoints(&self, Endpoints { addresses, ports }: Endpoints) {
        self.words[PORTS].store(u32::from(ports[0]) << 16 | u32::from(ports[1]), Relaxed);
        for (words, mut address) in self.address_words().into_iter().zip(addresses) {
            for word in words.iter().rev() {
                word.store(address as u32, Relaxed);
                address >>= 32;
            }
        }
    }

    #[inline]
    fn address_words(&self) -> [&[AtomicU32]; 2] {
        let words = &self.words[ADDRESSES..];
        words.split_at(words.len() / 2).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_passes_to_later_conversations_and_never_back() {
        let ring = Ring::new(4, true);
        for conversation in (1..40_000).step_by(4) {
            let slot = ring.slot(conversation);
            let fresh = slot.state().unwrap();
            assert!(!fresh.has_reached(0) && !fresh.is_abandoned());
            assert!(slot.try_change(fresh, fresh.after_arrival(2, Side::Client).abandoned()));
            assert!(!slot.try_change(fresh, fresh), "the state has changed");
            assert!(slot.state().is_some_and(|state| state.has_reached(2) && !state.has_reached(3)));
            assert!(conversation < 4 || ring.slot(conversation - 4).state().is_none());
        }
    }
}
