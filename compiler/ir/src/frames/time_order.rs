//! Sorts a batch of frames by their due times, at a cost for each frame that does not grow with the batch.
//!
//! The times are spread over a known span. So a counting sort on their leading bits leaves few out of order, and those
//! only among their neighbours.

use super::lane::DueFrame;
use crate::units::Picos;

/// A key holds a frame's time within the span, above its position in the batch. Equal times thus keep their order.
const POSITION_BITS: u32 = 14;
pub(super) const MOST_FRAMES: usize = 1 << POSITION_BITS;
pub(super) const LONGEST_SPAN: u64 = u64::MAX >> POSITION_BITS;
/// If the times bunch so that frames must move further than this on average, an ordinary sort takes over.
const MOVES_FOR_A_FRAME: usize = 4;

#[derive(Default)]
pub(super) struct TimeOrder {
    keys: Vec<u64>,
    sorted: Vec<u64>,
    /// Each is a little-endian count, so that four can be read as one word.
    buckets: Vec<[u8; 2]>,
}

impl TimeOrder {
    /// Gives the positions of the frames in order. All are due in the `span` picoseconds from `first` on.
    #[inline(always)]
    pub fn of(&mut self, frames: &[DueFrame], first: Picos, span: u64) -> impl Iterator<Item = usize> {
        // This gives two to four buckets for each frame.
        let shift = POSITION_BITS + (span / 2 / frames.len() as u64).max(1).ilog2();
        self.buckets.clear();
        self.buckets.resize(((span << POSITION_BITS >> shift) as usize + 1).next_multiple_of(4), [0; 2]);
        self.keys.resize(self.keys.len().max(frames.len()), 0);
        self.sorted.resize(self.keys.len(), 0);
        let keys = &mut self.keys[..frames.len()];
        let sorted = &mut self.sorted[..frames.len()];
        let buckets = &mut self.buckets[..];

        for (position, (key, frame)) in keys.iter_mut().zip(frames).enumerate() {
            *key = (Picos::from_fine(frame.due).0 - first.0) << POSITION_BITS | position as u64;
            count_one(&mut buckets[(*key >> shift) as usize]);
        }
        counts_to_starts(buckets);
        for &key in &*keys {
            sorted[count_one(&mut buckets[(key >> shift) as usize])] = key;
        }
        sort_neighbours(sorted);
        sorted.iter().map(|&key| key as usize % MOST_FRAMES)
    }
}

/// Adds one to a bucket, and returns what it held.
#[inline(always)]
fn count_one(bucket: &mut [u8; 2]) -> usize {
    let count = u16::from_le_bytes(*bucket);
    *bucket = (count + 1).to_le_bytes();
    count.into()
}

/// Replaces each count by the sum of those before it.
#[inline(always)]
fn counts_to_starts(buckets: &mut [[u8; 2]]) {
    // Multiplying four counts in one word by this gives their running sums.
    const IN_EACH: u64 = 0x0001_0001_0001_0001;
    let mut before = 0;
    for four in buckets.as_flattened_mut().as_chunks_mut().0 {
        let sums = u64::from_le_bytes(*four).wrapping_mul(IN_EACH);
        *four = (before + (sums << 16)).to_le_bytes();
        before += (sums >> 48) * IN_EACH;
    }
}

/// Finishes sorting keys that are nearly in order.
#[inline(always)]
fn sort_neighbours(keys: &mut [u64]) {
    let Some(&(mut greatest)) = keys.first() else { return };
    let mut moves_left = MOVES_FOR_A_FRAME * keys.len();
    let mut last_placed = 0;
    for at in 1..keys.len() {
        // Carrying the greatest key along mends a swapped pair, which is the common case, with no branch.
        let key = greatest.min(keys[at]);
        greatest = greatest.max(keys[at]);
        keys[at - 1] = key;
        if key >= last_placed {
            last_placed = key;
            continue;
        }
        let mut place = at - 1;
        while place > 0 && keys[place - 1] > key {
            keys.swap(place - 1, place);
            place -= 1;
        }
        if at - place > moves_left {
            keys[at] = greatest;
            return keys.sort_unstable();
        }
        moves_left -= at - place;
    }
    keys[keys.len() - 1] = greatest;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::scramble;

    #[test]
    fn it_agrees_with_a_stable_sort_however_the_times_bunch() {
        let mut order = TimeOrder::default();
        for seed in 0..300 {
            let span = (LONGEST_SPAN >> (seed % 51)).max(1);
            let bunch = (span >> (seed % 7 * 3)).max(1);
            let count = if seed == 0 { MOST_FRAMES as u64 } else { 1 + scramble(seed) % 700 };
            let frame = |n| DueFrame { due: Picos(7 + scramble(seed << 20 | n) % bunch).fine(), ..DueFrame::default() };
            let frames: Vec<DueFrame> = (0..count).map(frame).collect();
            let mut expected: Vec<usize> = (0..frames.len()).collect();
            expected.sort_by_key(|&position| frames[position].due);
            assert!(order.of(&frames, Picos(7), span).eq(expected), "{seed}");
        }
    }
}
