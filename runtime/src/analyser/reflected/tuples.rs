//! Finds the conversation that reached the server with a given tuple.
//!
//! The tuples themselves are in the conversations' slots. This table holds only the slots' numbers, with linear
//! probing, and so takes under six bytes for each.

use trafspec_ir::frames::Endpoints;
use trafspec_ir::program::scramble;

use crate::reflection::Ring;

const EMPTY: u32 = 0;

pub(super) struct TupleIndex {
    /// Each entry is the number of a slot, counted from 1 through all the rings.
    entries: Vec<u32>,
    /// These are the number of each ring's first slot, and the ring's scope.
    rings: Vec<(u32, u64)>,
}

/// A slot, by its flow and its position in that flow's ring.
pub(super) type Holder = (usize, usize);

impl TupleIndex {
    /// `scopes` has a number for each ring. Equal tuples are the same only within one scope.
    pub fn new(rings: &[Ring], scopes: impl Iterator<Item = u64>) -> Self {
        let mut numbered = Vec::new();
        let mut next = 1;
        for (ring, scope) in rings.iter().zip(scopes) {
            numbered.push((next, scope));
            next += ring.slots as u32;
        }
        Self { entries: vec![EMPTY; next as usize * 7 / 5 + 1], rings: numbered }
    }

    #[inline]
    fn holder(&self, entry: u32) -> Holder {
        let flow = self.rings.partition_point(|&(first, _)| first <= entry) - 1;
        (flow, (entry - self.rings[flow].0) as usize)
    }

    #[inline]
    fn key(&self, rings: &[Ring], (flow, position): Holder) -> (u64, Endpoints) {
        (self.rings[flow].1, rings[flow].slot(position as u64).endpoints())
    }

    /// Returns where the search for a key begins.
    #[inline]
    fn home(&self, (scope, Endpoints { addresses, ports }): (u64, Endpoints)) -> usize {
        let [source, destination] = addresses.map(|address| address as u64 ^ ((address >> 64) as u64).rotate_left(17));
        let rest = scope << 32 | u64::from(ports[0]) << 16 | u64::from(ports[1]);
        let hash = scramble(scramble(source ^ destination.rotate_left(32)) ^ rest);
        ((u128::from(hash) * self.entries.len() as u128) >> 64) as usize
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.entries.len() { 0 } else { at + 1 }
    }

    /// Enters a slot under the tuple that it holds. If another slot has that tuple and `keeps_it`, nothing changes, and
    /// this returns false.
    #[inline]
    pub fn claim(&mut self, rings: &[Ring], holder: Holder, keeps_it: impl FnOnce(Holder) -> bool) -> bool {
        let key = self.key(rings, holder);
        let mut at = self.home(key);
        while self.entries[at] != EMPTY && self.key(rings, self.holder(self.entries[at])) != key {
            at = self.after(at);
        }
        if self.entries[at] != EMPTY && keeps_it(self.holder(self.entries[at])) {
            return false;
        }
        self.entries[at] = self.rings[holder.0].0 + holder.1 as u32;
        true
    }

    /// Takes a slot out, if it is in. This must be done before its tuple changes.
    #[inline]
    pub fn release(&mut self, rings: &[Ring], holder: Holder) {
        let entry = self.rings[holder.0].0 + holder.1 as u32;
        let mut gap = self.home(self.key(rings, holder));
        while self.entries[gap] != entry {
            if self.entries[gap] == EMPTY {
                return;
            }
            gap = self.after(gap);
        }
        // A later entry moves back into the gap if its search would otherwise stop there.
        let len = self.entries.len();
        let mut at = self.after(gap);
        while self.entries[at] != EMPTY {
            let home = self.home(self.key(rings, self.holder(self.entries[at])));
            if (at + len - home) % len >= (at + len - gap) % len {
                self.entries[gap] = self.entries[at];
                gap = at;
            }
            at = self.after(at);
        }
        self.entries[gap] = EMPTY;
    }
}
