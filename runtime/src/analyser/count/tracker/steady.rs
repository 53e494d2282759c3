//! Counts a run of frames that are intact and in order, as most are, without deciding anything for each.
//!
//! The results are those of [`Tracker::count`], which takes any frame that ends the run.

use trafspec_ir::trial::StreamId;
use trafspec_wire::signature::{Signature, TrialTag};
use trafspec_wire::size_on_link;

use super::{TIME_WRAP, Tracker};
use crate::analyser::Arrival;

const LONGEST_RUN: usize = 64;
/// Latencies and silences below this leave no doubt about which turn of the signature's clock a frame left in.
const BRIEF: u64 = TIME_WRAP / 8;

impl Tracker<'_> {
    /// Counts the first of `count` arrivals on one port, for as long as they are this stream's next. Returns how many.
    #[inline]
    pub fn count_steady<'f>(
        &mut self,
        (trial, stream): (TrialTag, StreamId),
        count: usize,
        arrival: impl Fn(usize) -> Arrival<'f>,
    ) -> Option<usize> {
        let Arrival { port, bytes, .. } = arrival(0);
        let number = self.paths[..self.destinations].iter().position(|path| path.port == port)?;
        let (path, window) = (&mut self.paths[number], number.min(self.windows.len() - 1));
        let (first, window) = (path.next_expected, &mut self.windows[window]);
        let is_past_tagged =
            self.stream.tagged.is_none_or(|tagged| first > tagged + 1 || first + (count as u64) < tagged);
        let last_latency = path.last_latency.filter(|&last| last < BRIEF && is_past_tagged)?;
        let ([tally], true) = (&mut path.tallies[..], self.stream.signed && first == window.next()) else {
            return None;
        };
        let span = self.timeline.closes_at().0.saturating_sub(path.last_arrival).min(BRIEF);
        let is_intact = self.inspector.confirmer()?;

        let (mut latencies, mut taken) = ([last_latency; LONGEST_RUN + 1], 0);
        let most = (count.min(LONGEST_RUN) as u64).min(self.stream.count - first) as usize;
        while taken < most {
            let (Arrival { bytes, time, .. }, index) = (arrival(taken), first + taken as u64);
            let is_next =
                |found: &Signature| (found.trial, found.stream, found.index) == (trial, stream.0, index as u32);
            let Some(signature) = Signature::at_end(bytes).filter(is_next) else { break };
            let latency = time.0.wrapping_sub(signature.departure) % TIME_WRAP;
            if latency >= BRIEF || time.0.wrapping_sub(path.last_arrival) >= span || !is_intact(bytes, index) {
                break;
            }
            taken += 1;
            latencies[taken] = latency;
        }
        path.last_arrival = arrival(taken.checked_sub(1)?).time.0;
        (path.next_expected, path.last_latency) = (first + taken as u64, Some(latencies[taken]));
        window.admit_next(taken as u64);
        if let Some(missing) = &mut self.missing {
            (first..path.next_expected).for_each(|index| missing.arrived(index));
        }
        tally.bytes += (taken * size_on_link(bytes.len())) as u64;
        tally.latency.record_all(latencies[1..=taken].iter().copied());
        tally.jitter.record_all(latencies[..=taken].windows(2).map(|pair| pair[0].abs_diff(pair[1])));
        Some(taken)
    }
}
