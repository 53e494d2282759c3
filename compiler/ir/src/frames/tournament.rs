//! Which of many lanes is due first; of those due together, the lowest.

use std::hint::select_unpredictable;

use crate::units::Picos;

/// A time after `base`, above a lane's number. Times too far ahead all have the highest.
type Key = u64;

pub(super) struct Tournament {
    /// The leaves are the lanes' keys, and each node holds the lesser of its two children.
    tree: Box<[Key]>,
    base: Picos,
    lane_bits: u32,
}

impl Tournament {
    pub fn new(due: impl ExactSizeIterator<Item = Picos> + Clone) -> Self {
        let leaves = due.len().next_power_of_two();
        let (tree, lane_bits) = (vec![Key::MAX; 2 * leaves].into(), leaves.ilog2());
        let mut new = Self { tree, base: Picos(0), lane_bits };
        new.rebase(due);
        new
    }

    #[inline]
    pub fn key(&self, lane: usize, due: Picos) -> Key {
        self.key_at(self.lane_bits, lane, due)
    }

    #[inline(always)]
    fn key_at(&self, lane_bits: u32, lane: usize, due: Picos) -> Key {
        (due.0 - self.base.0).min(u64::MAX >> lane_bits) << lane_bits | lane as Key
    }

    /// The lane that is due first.
    pub fn winner(&self) -> usize {
        self.tree[1] as usize & (self.tree.len() / 2 - 1)
    }

    pub fn depth(&self) -> usize {
        self.lane_bits as usize
    }

    /// Gives a lane its next due time, and returns the winner. `all` gives every lane's time.
    ///
    /// With `DEPTH` known, the climb is unrolled and needs no bounds checks.
    #[inline(always)]
    pub fn rematch<const DEPTH: usize, I>(&mut self, lane: usize, due: Picos, all: impl Fn() -> I) -> usize
    where
        I: Iterator<Item = Picos> + Clone,
    {
        let (key, lanes) = (self.key_at(DEPTH as u32, lane, due), (1 << DEPTH) - 1);
        let least = climb::<DEPTH>(&mut self.tree, lane, key);
        // Keys reach at least 281s beyond the base, so this is rare.
        if least >= !lanes {
            self.rebase(all());
            return self.winner();
        }
        (least & lanes) as usize
    }

    #[cold]
    #[inline(never)]
    fn rebase(&mut self, due: impl Iterator<Item = Picos> + Clone) {
        let leaves = self.tree.len() / 2;
        self.base = due.clone().min().unwrap_or_default();
        due.enumerate().for_each(|(lane, due)| self.tree[leaves + lane] = self.key(lane, due));
        (1..leaves).rev().for_each(|node| self.tree[node] = self.tree[2 * node].min(self.tree[2 * node + 1]));
    }

    /// The least key among the other lanes.
    pub fn rival(&self, lane: usize) -> Key {
        let path = std::iter::successors(Some(self.tree.len() / 2 + lane), |node| Some(node / 2));
        let least = path.take_while(|&node| node > 1).map(|node| self.tree[node ^ 1]).min();
        // Keys that are too far ahead say nothing of their order.
        least.unwrap_or(Key::MAX).min(Key::MAX << self.lane_bits)
    }
}

#[inline(always)]
fn lesser(a: Key, b: Key) -> Key {
    select_unpredictable(a < b, a, b)
}

/// The rivals are all read first, so that nothing waits for the new key until the end. That is three times as quick.
#[inline(always)]
fn climb<const DEPTH: usize>(tree: &mut [Key], lane: usize, key: Key) -> Key {
    let (tree, leaf) = (&mut tree[..2 << DEPTH], 1 << DEPTH | lane & ((1 << DEPTH) - 1));
    let (mut rivals, mut least) = ([Key::MAX; DEPTH], Key::MAX);
    for (level, rival) in rivals.iter_mut().enumerate() {
        least = lesser(least, tree[leaf >> level ^ 1]);
        *rival = least;
    }
    tree[leaf] = key;
    for (level, rival) in rivals.into_iter().enumerate() {
        tree[leaf >> (level + 1)] = lesser(key, rival);
    }
    lesser(key, least)
}
