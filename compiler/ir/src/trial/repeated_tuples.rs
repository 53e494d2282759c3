//! Counts the conversations that begin on a tuple that is still open, and so are not new connections.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Stream, Trial, Tuple};
use crate::program::Generator;
use crate::units::Time;
use crate::values::Values;

/// Conversations are compared in groups of about this many, which keeps the memory under 400MB.
const MOST_AT_ONCE: u64 = 1 << 24;

/// Among more flows than this, it is quicker to compare their conversations than to compare every pair of flows.
const MOST_FLOWS_PAIRED: usize = 2_000;

impl Trial {
    /// The first step of each flow, which has one frame for each conversation.
    pub fn first_steps(&self) -> impl Iterator<Item = &Stream> {
        self.streams.iter().filter(|stream| stream.step.as_ref().is_some_and(|step| step.number == 0))
    }
}

/// One conversation. The order of the fields sorts those of one tuple together, by time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Opening {
    /// A hash of the tuple.
    tuple: u64,
    /// In nanoseconds on the trial's clock.
    start: u64,
    flow: usize,
}

impl Stream {
    /// For each flow, how many of its conversations begin while an earlier one, of any of these flows, has its tuple.
    ///
    /// A flow is given as its first step, and the time for which a conversation keeps its tuple, or `None` for ever.
    /// If conversations begin 1s apart on the ports 7, 8, 7, 9, 9, 7 and each lasts 2.5s, the third and the fifth are
    /// repeats. The sixth is not, because port 7 was last taken 3s before it.
    pub fn repeated_tuples(flows: &[(&Self, Option<Time>)]) -> Vec<u64> {
        let suspects = suspects(flows);
        let conversations: u64 = suspects.iter().map(|&flow| flows[flow].0.count).sum();
        let groups = conversations.div_ceil(MOST_AT_ONCE);
        let lifetimes: Vec<u64> = flows.iter().map(|(_, time)| time.map_or(u64::MAX, |time| time.nanos().0)).collect();
        let mut repeats = vec![0; flows.len()];
        for group in 0..groups {
            let mut openings = Vec::new();
            for &flow in &suspects {
                openings.extend(openings_of(flows[flow].0, flow).filter(|opening| opening.tuple % groups == group));
            }
            openings.sort_unstable();
            for pair in openings.windows(2) {
                let earlier = &pair[0];
                let later = &pair[1];
                if earlier.tuple == later.tuple && later.start - earlier.start < lifetimes[earlier.flow] {
                    repeats[later.flow] += 1;
                }
            }
        }
        repeats
    }
}

/// The flows whose conversations must be looked at one by one. Most flows count through ranges of their own, and so
/// cannot repeat a tuple.
fn suspects(flows: &[(&Stream, Option<Time>)]) -> Vec<usize> {
    let tuples: Vec<Option<Tuple<'_>>> = flows.iter().map(|(stream, _)| stream.tuple()).collect();
    let ranges: Vec<_> = tuples.iter().map(|tuple| Some(tuple.as_ref()?.fields.map(Generator::bounds))).collect();
    let may_meet = |one: usize, other: usize| {
        let (Some(first), Some(second)) = (&ranges[one], &ranges[other]) else { return false };
        first.iter().zip(second).all(|fields| match fields {
            (Some((least, most)), Some((other_least, other_most))) => least <= other_most && other_least <= most,
            _ => true,
        })
    };
    let is_suspect = |&flow: &usize| {
        let Some(tuple) = &tuples[flow] else { return false };
        let (stream, lifetime) = flows[flow];
        flows.len() > MOST_FLOWS_PAIRED
            || may_repeat_itself(stream, tuple, lifetime)
            || (0..flows.len()).any(|other| other != flow && may_meet(flow, other))
    };
    (0..flows.len()).filter(is_suspect).collect()
}

fn may_repeat_itself(stream: &Stream, tuple: &Tuple<'_>, lifetime: Option<Time>) -> bool {
    let only_counts = |field: &&Generator| matches!(field, Generator::Counter { .. }) || field.constant().is_some();
    let distinct = tuple.distinct();
    let open_at_once = lifetime.map_or(u64::MAX, |time| (stream.frame_rate().0 * time.0).ceil().floor_u64());
    !tuple.fields.iter().all(only_counts)
        || stream.shuffle.is_some_and(|round| round > distinct)
        || open_at_once.saturating_add(stream.burst - 1).min(stream.count) > distinct
}

fn openings_of(stream: &Stream, flow: usize) -> impl Iterator<Item = Opening> {
    let tuple = stream.tuple();
    let protocols = tuple.as_ref().map(|tuple| (tuple.ip, tuple.transport));
    let fields: Vec<Values> = tuple.iter().flat_map(|tuple| tuple.fields).map(Values::new).collect();
    let shuffle = stream.shuffled_order();
    let first_start = stream.start.nanos().0;
    let nanos_apart = 1e9 / stream.frame_rate().0.to_f64();
    (0..stream.count).map(move |index| {
        let shuffled = shuffle.at(index);
        let mut hasher = DefaultHasher::new();
        protocols.hash(&mut hasher);
        for field in &fields {
            field.at(index, shuffled).hash(&mut hasher);
        }
        let first_of_burst = index - index % stream.burst;
        let start = first_start + (first_of_burst as f64 * nanos_apart).round() as u64;
        Opening { tuple: hasher.finish(), start, flow }
    })
}
