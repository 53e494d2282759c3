//! Recognises the steps of TCP flows that carry no payload, by their sequence numbers.
//!
//! The client's initial sequence number rises with each conversation, and the server's falls by as much:
//!
//! | Conversation | Client's SYN | Server's SYN+ACK | Client's ACK |
//! |---|---|---|---|
//! | 0 | seq 100 | seq 900, ack 101 | seq 101, ack 901 |
//! | 1 | seq 101 | seq 899, ack 102 | seq 102, ack 900 |
//! | `seq + ack` | | 1001 | 1002 |
//!
//! So the flags and `seq + ack` give the step, and `seq` then gives the conversation. A segment with the flag ACK,
//! seq 102 and ack 900 is the third step of conversation 1, whatever has become of its addresses.

use foldhash::{HashMap, HashMapExt};
use trafspec_ir::frames::SentFrame;
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_wire::signature::TrialTag;

use super::segment::EmptySegment;
use super::shifted::{Candidate, unshifted};
use super::tcp_step::TcpStep;
use crate::analyser::count::tracker::Tracker;
use crate::analyser::{Arrival, Identity, SendTime};
use crate::reflection::Conversations;

const TAGS: u64 = 1 << 10;

pub(crate) struct EmptyTcpMatcher<'a> {
    tag: TrialTag,
    /// There is an entry for each of the trial's streams, which is `None` unless the stream is such a step.
    steps: Vec<Option<Box<TcpStep<'a>>>>,
    /// Each group holds the steps of one flow whose frames are identical, as repeated ACKs are, in order of time.
    /// Most groups have one step.
    groups: Vec<Vec<StreamId>>,
    /// For each group, this says whether a frame arrived while two of its steps were on their way.
    was_ambiguous: Vec<bool>,
    /// This finds positions in `groups` by the flags and `seq + ack`.
    candidates: HashMap<(u8, u32), Vec<usize>>,
    /// This has the first step of each group, by its flags alone, for segments whose numbers have been shifted.
    by_flags: HashMap<u8, Vec<StreamId>>,
}

/// The frame of one group that an arrival would be.
#[derive(Clone, Copy)]
struct Match {
    group: usize,
    stream: StreamId,
    index: u64,
    is_awaited: bool,
    /// The next step of the group is awaited too.
    is_ambiguous: bool,
}

impl<'a> EmptyTcpMatcher<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let steps: Vec<_> = trial.streams.iter().map(|stream| TcpStep::new(stream).map(Box::new)).collect();
        let mut groups: Vec<Vec<StreamId>> = Vec::new();
        let mut group_numbers = HashMap::new();
        let mut by_flags: HashMap<u8, Vec<StreamId>> = HashMap::new();
        for (id, stream) in trial.numbered() {
            let Some(step) = &steps[id.index()] else { continue };
            let content = (stream.traffic, step.flags, step.stride, step.numbers(TrialTag::default()));
            let number = *group_numbers.entry(content).or_insert(groups.len());
            if number == groups.len() {
                groups.push(Vec::new());
                by_flags.entry(step.flags).or_default().push(id);
            }
            groups[number].push(id);
        }
        let mut matcher =
            Self { tag, steps, was_ambiguous: vec![false; groups.len()], groups, candidates: HashMap::new(), by_flags };
        matcher.retag(tag);
        matcher
    }

    fn step(&self, stream: StreamId) -> &TcpStep<'a> {
        self.steps[stream.index()].as_ref().expect("a group holds only empty TCP steps")
    }

    pub fn retag(&mut self, tag: TrialTag) {
        self.tag = tag;
        self.candidates.clear();
        for (number, group) in self.groups.iter().enumerate() {
            let step = self.step(group[0]);
            let key = (step.flags, step.numbers(tag).sum);
            self.candidates.entry(key).or_default().push(number);
        }
    }

    /// Returns the tag under which this frame would be one of the steps.
    pub fn tag_of(&self, frame: &[u8]) -> Option<TrialTag> {
        if self.groups.is_empty() {
            return None;
        }
        let segment = EmptySegment::of(frame)?;
        let mut steps = self.groups.iter().map(|group| self.step(group[0])).filter(|step| step.flags == segment.flags);
        steps.find_map(|step| (0..TAGS).map(TrialTag::new).find(|&tag| step.shows_tag(tag, &segment)))
    }

    /// Returns each group of several identical steps, and whether two of them were ever on their way together.
    pub fn identical_steps(&self) -> impl Iterator<Item = (&[StreamId], bool)> {
        let groups = self.groups.iter().map(Vec::as_slice).zip(self.was_ambiguous.iter().copied());
        groups.filter(|(steps, _)| steps.len() > 1)
    }

    /// Takes an entry of the send log.
    pub fn note_sent(&mut self, sent: SentFrame, tracker: &Tracker<'_>) {
        if let Some(step) = &mut self.steps[sent.stream.index()] {
            step.note_sent(sent, tracker);
        }
    }

    pub fn identify(
        &mut self,
        arrival: Arrival<'_>,
        trackers: &mut [Tracker<'_>],
        conversations: Option<&Conversations>,
    ) -> Option<(StreamId, Identity)> {
        if self.groups.is_empty() {
            return None;
        }
        let mut segment = EmptySegment::of(arrival.bytes)?;
        if let Some(conversations) = conversations
            && !(segment.acknowledges() && self.candidates.contains_key(&(segment.flags, segment.sum)))
        {
            let alike = self.by_flags.get(&segment.flags)?.iter();
            let candidate =
                |&stream: &StreamId| Candidate { stream, step: self.step(stream), tracker: &trackers[stream.index()] };
            segment = unshifted(segment, alike.map(candidate), conversations, self.tag).unwrap_or(segment);
        }
        let candidates = self.candidates.get(&(segment.flags, segment.sum))?;
        let mut best: Option<Match> = None;
        for &number in candidates {
            let is_only_step = candidates.len() == 1 && self.groups[number].len() == 1;
            let Some(found) = self.match_in(number, &segment, is_only_step, arrival, trackers) else { continue };
            let rank = |it: &Match| (it.is_awaited, trackers[it.stream.index()].expects(arrival.port));
            match &mut best {
                Some(best) if rank(best) >= rank(&found) => best.is_ambiguous |= found.is_awaited,
                _ => best = Some(found),
            }
        }
        let Match { group, stream, index, is_ambiguous, .. } = best?;
        trackers[stream.index()].ambiguous |= is_ambiguous;
        self.was_ambiguous[group] |= is_ambiguous;
        let left = SendTime::Logged(self.step(stream).send_time(index));
        let content = (group as u64) << 48 ^ index;
        Some((stream, Identity { index, left, end: segment.end, is_damaged: false, content }))
    }

    /// Takes an arrival for the first step of a group that has left and is still awaited, or else for a duplicate.
    fn match_in(
        &self,
        number: usize,
        segment: &EmptySegment,
        is_only_step: bool,
        arrival: Arrival<'_>,
        trackers: &[Tracker<'_>],
    ) -> Option<Match> {
        let group = &self.groups[number];
        let index = self.step(group[0]).conversation(self.tag, segment)?;
        let has_left = |stream: StreamId| {
            let step = self.step(stream);
            // Where nothing else is possible, clocks that disagree a little must not matter.
            is_only_step || index < step.logged() && step.send_time(index) <= arrival.time
        };
        // Steps are filled in order, so those that have been received come first.
        let received = group.partition_point(|stream| !trackers[stream.index()].awaits(index, arrival.port));
        match group.get(received) {
            Some(&stream) if has_left(stream) => {
                let is_ambiguous = group.get(received + 1).is_some_and(|&next| has_left(next));
                Some(Match { group: number, stream, index, is_awaited: true, is_ambiguous })
            }
            _ => {
                // A duplicate or a stray is most likely the last step that has left.
                let stream = group[group.partition_point(|&stream| has_left(stream)).saturating_sub(1)];
                Some(Match { group: number, stream, index, is_awaited: false, is_ambiguous: false })
            }
        }
    }
}
