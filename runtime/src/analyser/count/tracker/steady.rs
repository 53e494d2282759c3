//! Counts a run of frames that are intact and in order, as most are, without deciding anything for each.
//!
//! The results are those of [`Tracker::count`], which takes any frame that ends the run. For example, frame 7 is next
//! and a burst holds frames 7, 8, 9, 11 and 12. One run counts 7 to 9, `count` takes 11, and a new run counts 12.

use trafspec_ir::trial::StreamId;
use trafspec_wire::signature::{Signature, TrialTag};
use trafspec_wire::size_on_link;

use super::Tracker;
use super::wrapping::TIME_WRAP;
use crate::analyser::Arrival;
use crate::analyser::count::parts::{LONGEST_RUN, Received};

/// Latencies and silences below this leave no doubt about how often the signature's time has wrapped.
const BRIEF: u64 = TIME_WRAP / 8;

impl Tracker<'_> {
    /// Counts the first of `count` arrivals on one port, for as long as each is this stream's next and is intact.
    /// Returns how many it counted, or `None` if the first needs [`Tracker::count`].
    #[inline(always)]
    pub fn count_steady<'f>(
        &mut self,
        trial: TrialTag,
        stream: StreamId,
        count: usize,
        arrival: impl Fn(usize) -> Arrival<'f>,
    ) -> Option<usize> {
        let Arrival { port, bytes: first_bytes, .. } = arrival(0);
        let number = self.paths[..self.destinations].iter().position(|path| path.port == port)?;
        let window_number = self.window_number(number);
        let window = &mut self.windows[window_number];
        let path = &mut self.paths[number];
        let first = path.next_expected;

        // A run has one class, continues the window, and leaves out the two frames whose latency is kept apart.
        let [tally] = &mut path.tallies[..] else { return None };
        let last_latency = path.last_latency?;
        let avoids_tagged =
            self.stream.tagged.is_none_or(|tagged| first > tagged + 1 || first + (count as u64) < tagged);
        let needs_each_frame = !self.stream.signed || self.is_reflected;
        if needs_each_frame || first != window.next() || last_latency >= BRIEF || !avoids_tagged {
            return None;
        }
        // A run also stays within one interval of the timeline.
        let longest_wait = self.timeline.closes_at().0.saturating_sub(path.last_arrival).min(BRIEF);
        let is_intact = self.inspector.quick_check()?;

        // The latency of the frame before the run comes first, because the first jitter needs it.
        let mut latencies = [last_latency; LONGEST_RUN + 1];
        let mut taken = 0;
        let most = (count.min(LONGEST_RUN) as u64).min(self.stream.count - first) as usize;
        while taken < most {
            let Arrival { bytes, time, .. } = arrival(taken);
            let index = first + taken as u64;
            let Some(departure) = Signature::departure_if(bytes, trial, stream.0, index as u32) else { break };
            let latency = time.0.wrapping_sub(departure) % TIME_WRAP;
            if latency >= BRIEF || time.0.wrapping_sub(path.last_arrival) >= longest_wait || !is_intact(bytes, index) {
                break;
            }
            taken += 1;
            latencies[taken] = latency;
        }
        if taken == 0 {
            return None;
        }

        path.last_arrival = arrival(taken - 1).time.0;
        path.next_expected = first + taken as u64;
        path.last_latency = Some(latencies[taken]);
        window.admit_next(taken as u64);
        if let Some(missing) = &mut self.missing {
            for index in first..path.next_expected {
                missing.arrived(index);
            }
        }
        // The quick check passes only frames of one length.
        tally.bytes += (taken * size_on_link(first_bytes.len())) as u64;
        tally.latency.record_all(latencies[1..=taken].iter().copied());
        tally.jitter.record_all(latencies[..=taken].windows(2).map(|pair| pair[0].abs_diff(pair[1])));
        if let Some(parts) = &mut self.parts {
            let run = Received {
                first,
                latencies: &latencies[1..=taken],
                destination: number,
                copy: window_number,
                size: size_on_link(first_bytes.len()) as u64,
                class: None,
                are_altered: false,
            };
            parts.receive(&run, arrival);
        }
        Some(taken)
    }
}
