//! The recent frames of one unsigned stream, and which of several identical ones an arrival is.

use std::collections::VecDeque;

use trafspec_ir::units::Nanos;

use super::fingerprint::Fingerprint;
use crate::analyser::Arrival;
use crate::analyser::count::tracker::Tracker;

/// This stands for the time of a frame that has not been sent.
pub(super) const NEVER: Nanos = Nanos(u64::MAX);
/// So many identical frames are looked at, which bounds the work for each duplicate. Any loss may be of an older one.
const TWINS_SEARCHED: usize = 16;
/// A frame is right behind another if it follows within this fraction of the time between two identical frames.
const RIGHT_BEHIND: u64 = 256;

/// A frame that was sent. Each pair has one entry for each key of the fingerprint.
pub(super) struct Sent {
    pub index: u64,
    pub at: Nanos,
    pub fingerprint: Fingerprint,
    /// This is the index of the last identical frame before it, or its own index if there is none.
    pub previous_identical: [u64; 2],
    /// This is when the next identical frame left, or [`NEVER`].
    pub next_identical_at: [Nanos; 2],
}

/// The frames are in order of index. There are gaps only where the send log overflowed.
#[derive(Default)]
pub(super) struct SentFrames {
    pub frames: VecDeque<Sent>,
    /// This is the index of the frame that arrived last, and when it did.
    pub last_arrival: Option<(u64, Nanos)>,
}

impl SentFrames {
    fn position(&self, index: u64) -> Option<usize> {
        let without_gaps = index.checked_sub(self.frames.front()?.index)? as usize;
        match self.frames.get(without_gaps) {
            Some(sent) if sent.index == index => Some(without_gaps),
            _ => self.frames.binary_search_by_key(&index, |sent| sent.index).ok(),
        }
    }

    pub fn get(&self, index: u64) -> Option<&Sent> {
        self.position(index).map(|position| &self.frames[position])
    }

    pub fn get_mut(&mut self, index: u64) -> Option<&mut Sent> {
        self.position(index).map(|position| &mut self.frames[position])
    }

    fn previous_identical(&self, sent: &Sent, kind: usize) -> Option<&Sent> {
        let index = sent.previous_identical[kind];
        if index == sent.index { None } else { self.get(index) }
    }

    /// Returns whether what seems a second arrival of `sent` may be an identical frame that left before it.
    pub fn may_be_earlier_twin(&self, sent: &Sent, kind: usize, arrival: Arrival<'_>, tracker: &Tracker<'_>) -> bool {
        let Some(previous) = self.previous_identical(sent, kind) else { return false };
        // A copy comes right behind its original, where a late frame would come only by a rare chance.
        if let Some((index, time)) = self.last_arrival
            && index == sent.index
            && arrival.time.0.abs_diff(time.0) <= sent.at.0.abs_diff(previous.at.0) / RIGHT_BEHIND
        {
            return false;
        }
        let mut earlier = std::iter::successors(Some(previous), |sent| self.previous_identical(sent, kind));
        if earlier.by_ref().take(TWINS_SEARCHED).any(|twin| tracker.awaits(twin.index, arrival.port)) {
            return true;
        }
        earlier.next().is_some() && tracker.has_skipped_frames()
    }

    /// Chooses which frame an arrival is, among frame `latest` and the identical frames before it.
    ///
    /// For example, a replay of ten frames loops, so frames 3, 13 and 23 are identical. They left at 3ms, 13ms and
    /// 23ms, and the last latency was 5us. One of them arrives:
    ///
    /// | When | Next in turn | It is taken for | Because |
    /// |---|---|---|---|
    /// | 13.005ms | 13 | 13 | It is next in turn, and has left |
    /// | 23.005ms | 10 | 13 | After a loss, the first that is still to come keeps the count exact, and no latency too low |
    /// | 13.006ms | 14 | 13, again | Frame 23 has not left, and 13 gives the latency that is most like the last |
    pub fn choose(&self, latest: u64, kind: usize, arrival: Arrival<'_>, tracker: &Tracker<'_>) -> Option<&Sent> {
        let latest = self.get(latest)?;
        let (next, last_latency) = tracker.progress(arrival.port);
        if let Some(in_turn) = self.get(next)
            && in_turn.fingerprint.keys[kind] == latest.fingerprint.keys[kind]
            && in_turn.at <= arrival.time
        {
            return Some(in_turn);
        }

        // The search starts from the newest that had left, and goes back for as long as that improves the choice.
        let mut chosen = latest;
        while chosen.at > arrival.time {
            match self.previous_identical(chosen, kind) {
                Some(previous) => chosen = previous,
                None => return Some(latest),
            }
        }
        // A lower rank is a better fit: the latency decides, and then whether the frame is still awaited.
        let rank = |sent: &Sent| {
            let latency_error = last_latency.map(|last| arrival.time.0.abs_diff(sent.at.0 + last));
            (latency_error, !tracker.awaits(sent.index, arrival.port))
        };
        while let Some(previous) = self.previous_identical(chosen, kind) {
            let is_still_to_come = previous.index >= next && tracker.expects(arrival.port);
            if !is_still_to_come && rank(previous) >= rank(chosen) {
                break;
            }
            chosen = previous;
        }
        Some(chosen)
    }
}
