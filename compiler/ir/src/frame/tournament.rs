//! Which of many lanes is due first; of those due together, the lowest.

use crate::Picos;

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
        let mut new = Self { tree: vec![Key::MAX; 2 * leaves].into(), base: Picos(0), lane_bits: leaves.ilog2() };
        new.rebase(due);
        new
    }

    #[inline]
    fn furthest(&self) -> u64 {
        u64::MAX >> self.lane_bits
    }

    #[inline]
    pub fn key(&self, lane: usize, due: Picos) -> Key {
        (due.0 - self.base.0).min(self.furthest()) << self.lane_bits | lane as Key
    }

    /// The lane that is due first, unless [`Self::needs_rebase`].
    #[inline]
    pub fn winner(&self) -> usize {
        self.tree[1] as usize & (self.tree.len() / 2 - 1)
    }

    /// Keys reach at least 281s beyond the base, so this is rare.
    #[inline]
    pub fn needs_rebase(&self) -> bool {
        self.tree[1] >> self.lane_bits == self.furthest()
    }

    #[cold]
    pub fn rebase(&mut self, due: impl Iterator<Item = Picos> + Clone) {
        self.base = due.clone().min().unwrap_or_default();
        due.enumerate().for_each(|(lane, due)| self.enter(lane, due));
    }

    #[inline]
    pub fn enter(&mut self, lane: usize, due: Picos) {
        let mut key = self.key(lane, due);
        // Seen in pairs, the tree needs one bounds check for each level.
        let (pairs, _) = self.tree.as_chunks_mut::<2>();
        let mut node = pairs.len() + lane;
        while node > 1 {
            let pair = &mut pairs[node / 2];
            pair[node % 2] = key;
            key = key.min(pair[!node % 2]);
            node /= 2;
        }
        pairs[0][1] = key;
    }

    /// The least key among the other lanes.
    pub fn rival(&self, lane: usize) -> Key {
        let path = std::iter::successors(Some(self.tree.len() / 2 + lane), |node| Some(node / 2));
        let least = path.take_while(|&node| node > 1).map(|node| self.tree[node ^ 1]).min();
        // Keys that are too far ahead say nothing of their order.
        least.unwrap_or(Key::MAX).min(self.furthest() << self.lane_bits)
    }
}
