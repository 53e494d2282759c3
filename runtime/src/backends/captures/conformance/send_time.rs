//! Compares the send times in a stream's signatures with the plan.
//!
//! An export signs each frame with its planned start, and a run with the time at which it really left. Either way, a
//! capture of another rate gives itself away: frame 1,000 at 1kpps is signed 1s, and at 2kpps it is planned for 0.5s.
//!
//! A frame's due time is quick to compute, but its planned start is later if it has to wait for other frames on its
//! link. So the pass keeps the frames that are furthest behind their due times, and only their starts are looked up.

use std::collections::BTreeMap;

use trafspec_ir::frames::Schedule;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::{Stream, StreamId, Trial};

/// A frame is always sampled if it was signed this many nanoseconds after the last sample, so that no stall is missed.
const LONGEST_UNSAMPLED: u64 = 1_000_000;
/// Times that are rounded to nanoseconds in two ways may differ by this much.
const ROUNDING: i64 = 2;
/// To find planned starts, a port's plan is walked for at most this many frames, and this many more for each arrival.
const LONGEST_WALK: u64 = 1 << 22;
const WALK_FOR_AN_ARRIVAL: u64 = 16;

#[derive(Clone, Copy)]
struct Sample {
    index: u64,
    sent_at: u64,
    /// The send time less the due time.
    behind_due: i64,
}

/// The samples that matter of one stream.
#[derive(Clone, Copy)]
struct Samples {
    most_ahead: Sample,
    most_behind: Sample,
    /// The one with the highest index.
    last: Sample,
}

#[derive(Default)]
pub(in crate::backends::captures) struct SignedTimes {
    samples: Option<Samples>,
}

/// How many nanoseconds after their planned starts a stream's frames were signed.
#[derive(Clone, Copy)]
pub(in crate::backends::captures) struct Lateness {
    /// This is negative if a frame was signed before it was due, and otherwise 0.
    pub least: i64,
    pub most: i64,
    pub of_last_frame: i64,
    /// This is false if the plan was too long to walk, so that time spent waiting for the link counts as lateness.
    pub is_exact: bool,
}

impl SignedTimes {
    #[inline]
    pub(super) fn has_moved_on(&self, sent_at: u64) -> bool {
        self.samples.is_some_and(|samples| sent_at >= samples.last.sent_at + LONGEST_UNSAMPLED)
    }

    #[inline(never)]
    pub(super) fn add(&mut self, stream: &Stream, index: u64, sent_at: u64) {
        let behind_due = sent_at as i64 - stream.due(index).nanos().0 as i64;
        let sample = Sample { index, sent_at, behind_due };
        let samples = self.samples.get_or_insert(Samples { most_ahead: sample, most_behind: sample, last: sample });
        if behind_due < samples.most_ahead.behind_due {
            samples.most_ahead = sample;
        }
        if behind_due > samples.most_behind.behind_due {
            samples.most_behind = sample;
        }
        if index > samples.last.index {
            samples.last = sample;
        }
    }
}

/// For each stream, its lateness if any of its signatures was sampled. `arrivals` is the number of frames that arrived.
pub(in crate::backends::captures) fn lateness_of_streams(
    trial: &Trial,
    streams: &[&SignedTimes],
    arrivals: u64,
) -> Vec<Option<Lateness>> {
    let mut wanted: BTreeMap<PortId, Starts> = BTreeMap::new();
    for ((id, stream), times) in trial.numbered().zip(streams) {
        for sample in times.samples.iter().flat_map(|samples| [samples.most_behind, samples.last]) {
            if sample.behind_due > ROUNDING {
                wanted.entry(stream.from).or_default().insert((id, sample.index), None);
            }
        }
    }
    let longest_walk = LONGEST_WALK.saturating_add(arrivals.saturating_mul(WALK_FOR_AN_ARRIVAL));
    let mut starts = Starts::new();
    for (port, mut of_port) in wanted {
        find_starts(trial, port, &mut of_port, longest_walk);
        starts.append(&mut of_port);
    }

    let of_stream = |id: StreamId, samples: Samples| {
        let start = |sample: Sample| starts.get(&(id, sample.index)).copied();
        let behind_start = |sample: Sample| match start(sample) {
            Some(Some(start)) => without_rounding(sample.sent_at as i64 - start as i64),
            _ => without_rounding(sample.behind_due),
        };
        let most_behind = behind_start(samples.most_behind);
        let last = behind_start(samples.last);
        Lateness {
            least: without_rounding(samples.most_ahead.behind_due).min(0),
            most: most_behind.max(last),
            of_last_frame: last,
            is_exact: start(samples.most_behind) != Some(None) && start(samples.last) != Some(None),
        }
    };
    trial.numbered().zip(streams).map(|((id, _), times)| Some(of_stream(id, times.samples?))).collect()
}

/// The planned start of each frame that is asked about, once it has been found.
type Starts = BTreeMap<(StreamId, u64), Option<u64>>;

fn find_starts(trial: &Trial, port: PortId, starts: &mut Starts, longest_walk: u64) {
    // For each stream, the lowest index that is still wanted. This spares most frames a search of the map.
    let next_wanted = |starts: &Starts, id: StreamId, from: u64| {
        starts.range((id, from)..=(id, u64::MAX)).next().map(|(&(_, index), _)| index)
    };
    let mut next: Vec<Option<u64>> = trial.numbered().map(|(id, _)| next_wanted(starts, id, 0)).collect();
    let mut missing = starts.len();
    for frame in Schedule::new(trial, port).take(longest_walk as usize) {
        if next[frame.stream.index()] != Some(frame.index) {
            continue;
        }
        starts.insert((frame.stream, frame.index), Some(frame.start.nanos().0));
        next[frame.stream.index()] = next_wanted(starts, frame.stream, frame.index + 1);
        missing -= 1;
        if missing == 0 {
            return;
        }
    }
}

fn without_rounding(nanos: i64) -> i64 {
    if nanos.abs() <= ROUNDING { 0 } else { nanos }
}
