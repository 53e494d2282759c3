//! Recognises the steps of TCP flows that carry no payload, by their sequence numbers.

use std::collections::{HashMap, VecDeque};

use trafspec_ir::frames::SentFrame;
use trafspec_ir::program::Generator;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::signature::TrialTag;
use trafspec_wire::{Protocol, dissect, tcp_flags};

use crate::analyser::Arrival;
use crate::analyser::count::tracker::{Identity, SendTime, Tracker};

/// Departures kept for each step, if its frames do not arrive.
const REMEMBERED: usize = 1 << 20;

const TAGS: u64 = 1 << 10;
/// A SYN shows a trial's tag only if it is among the first so many, when both its ports agree and when one does.
/// Further on, the sequence numbers of different tags overlap.
const TELLING_SYNS: [u64; 2] = [1 << 16, 1 << 8];

pub(crate) struct EmptyTcpMatcher<'a> {
    /// By flags and `seq + ack`, which is the same all through a step; 0 for a step with no `ack`.
    candidates: HashMap<(u8, u32), Vec<StreamId>>,
    /// By stream.
    steps: Vec<Option<Box<EmptyStep<'a>>>>,
}

struct EmptyStep<'a> {
    stream: &'a Stream,
    /// The sequence number of conversation 0, and the step from each to the next.
    first: u32,
    stride: i32,
    flags: u8,
    /// `first` and `seq + ack` under tag 0, and what each tag adds to them.
    untagged: [u32; 2],
    per_tag: [u32; 2],
    ports: [Values; 2],
    shuffle: Shuffle,
    /// When each conversation from `oldest` on left.
    send_times: VecDeque<Nanos>,
    oldest: u64,
}

impl<'a> EmptyStep<'a> {
    fn new(stream: &'a Stream) -> Option<Self> {
        let flags = stream.step.as_ref().filter(|step| step.empty_tcp)?.flags;
        let number = |name, tag| match *stream.packet.layers.last()?.get(name)?.in_trial(TrialTag::new(tag)) {
            Generator::Sequence { start, step, .. } => Some((start, step as i32)),
            _ => None,
        };
        let numbers = |tag| {
            let (first, _) = number("seq", tag)?;
            Some([first, number("ack", tag).map_or(0, |(ack, _)| ack.wrapping_add(first))])
        };
        let ((first, stride), tuple) = (number("seq", 0)?, stream.tuple()?);
        let (untagged, tagged) = (numbers(0)?, numbers(1)?);
        let per_tag = [0, 1].map(|at| tagged[at].wrapping_sub(untagged[at]));
        let ports = [tuple.fields[2], tuple.fields[3]].map(Values::new);
        let (shuffle, send_times) = (stream.shuffled_order(), VecDeque::new());
        Some(Self { stream, first, stride, flags, untagged, per_tag, ports, shuffle, send_times, oldest: 0 })
    }

    /// `first` and `seq + ack` in a trial.
    fn numbers(&self, tag: TrialTag) -> [u32; 2] {
        [0, 1].map(|at| self.untagged[at].wrapping_add(self.per_tag[at].wrapping_mul(tag.number().into())))
    }

    /// The first conversation that has this sequence number, if conversation 0 has `first`.
    fn earliest(&self, first: u32, seq: u32) -> Option<u64> {
        let distance = if self.stride < 0 { first.wrapping_sub(seq) } else { seq.wrapping_sub(first) };
        let stride = self.stride.unsigned_abs();
        distance.is_multiple_of(stride).then_some((distance / stride).into())
    }

    fn is_under(&self, tag: TrialTag, segment: &Segment) -> bool {
        let [first, sum] = self.numbers(tag);
        let index = (sum == segment.sum).then(|| self.earliest(first, segment.seq)).flatten();
        index.filter(|&index| index < self.stream.count).is_some_and(|index| {
            segment.acknowledges()
                || TELLING_SYNS.get(2 - self.ports_alike(index, segment.ports)).is_some_and(|&most| index < most)
        })
    }

    /// The latest conversation sent so far that has this sequence number.
    fn conversation(&self, seq: u32) -> Option<u64> {
        let (low, latest) =
            (self.earliest(self.first, seq)?, (self.oldest + self.send_times.len() as u64).checked_sub(1)?);
        let wrap = (1 << 32) / u64::from(self.stride.unsigned_abs());
        Some(low + latest.checked_sub(low)? / wrap * wrap)
    }

    /// A SYN has only one number to be known by, so one of its ports must agree too.
    fn ports_alike(&self, index: u64, ports: [u16; 2]) -> usize {
        let shuffled = self.shuffle.at(index);
        self.ports.iter().zip(ports).filter(|&(values, port)| values.at(index, shuffled) == port.into()).count()
    }

    fn departure(&self, index: u64) -> Nanos {
        let logged = index.checked_sub(self.oldest).and_then(|at| self.send_times.get(at as usize));
        logged.copied().unwrap_or_else(|| self.stream.due(index).nanos())
    }
}

impl<'a> EmptyTcpMatcher<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let steps = trial.streams.iter().map(|stream| EmptyStep::new(stream).map(Box::new));
        let mut empty_tcp = Self { steps: steps.collect(), candidates: HashMap::new() };
        empty_tcp.retag(tag);
        empty_tcp
    }

    pub fn retag(&mut self, tag: TrialTag) {
        self.candidates.clear();
        for (id, step) in (0..=u16::MAX).zip(&mut self.steps).filter_map(|(id, step)| Some((id, step.as_mut()?))) {
            let [first, sum] = step.numbers(tag);
            step.first = first;
            self.candidates.entry((step.flags, sum)).or_default().push(StreamId(id));
        }
    }

    /// The tag under which this frame would be one of the steps.
    pub fn tag_of(&self, frame: &[u8]) -> Option<TrialTag> {
        let segment = Segment::of(frame).filter(|_| !self.candidates.is_empty())?;
        let mut steps = self.steps.iter().flatten().filter(|step| step.flags == segment.flags);
        steps.find_map(|step| (0..TAGS).map(TrialTag::new).find(|&tag| step.is_under(tag, &segment)))
    }

    /// Returns false if the frame is no such step.
    pub fn sent_frame(&mut self, sent_frame: SentFrame) -> bool {
        let Some(step) = &mut self.steps[sent_frame.stream.index()] else { return false };
        if sent_frame.index != step.oldest + step.send_times.len() as u64 {
            // The log overflowed while nothing arrived.
            step.send_times.clear();
            step.oldest = sent_frame.index;
        }
        step.send_times.push_back(sent_frame.at);
        if step.send_times.len() > REMEMBERED {
            step.send_times.pop_front();
            step.oldest += 1;
        }
        true
    }

    pub fn identify(&mut self, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) -> Option<(StreamId, Identity)> {
        if self.candidates.is_empty() {
            return None;
        }
        let segment @ Segment { seq, flags, sum, ports, end } = Segment::of(arrival.bytes)?;
        let (candidates, acknowledges) = (self.candidates.get(&(flags, sum))?, segment.acknowledges());
        let matches = candidates.iter().filter_map(|&id| {
            let step = self.steps[id.index()].as_ref()?;
            let index = step.conversation(seq).filter(|&index| acknowledges || step.ports_alike(index, ports) > 0)?;
            Some((id, index, step.departure(index)))
        });
        // Repeated acknowledgements are alike; an arrival is taken for the first that is still awaited.
        let awaited = |&(id, index, left): &(StreamId, u64, Nanos)| {
            (candidates.len() == 1 || left <= arrival.time) && trackers[id.index()].awaits(index, arrival.port)
        };
        let mut open = matches.clone().filter(awaited);
        let (found, ambiguous) = (open.next(), open.next().is_some());
        let (id, index, left) =
            found.or_else(|| matches.min_by_key(|&(id, ..)| !trackers[id.index()].expects(arrival.port)))?;
        trackers[id.index()].ambiguous |= ambiguous;
        if let Some(step) = self.steps[id.index()].as_mut().filter(|step| step.oldest == index) {
            step.oldest += u64::from(step.send_times.pop_front().is_some());
        }
        Some((id, Identity { index, left: SendTime::Logged(left), end, is_damaged: false }))
    }
}

/// A TCP segment with no payload.
#[derive(Clone, Copy)]
struct Segment {
    seq: u32,
    flags: u8,
    /// `seq + ack`; 0 with no `ack`.
    sum: u32,
    ports: [u16; 2],
    end: usize,
}

impl Segment {
    fn of(frame: &[u8]) -> Option<Self> {
        let (tcp, end) = empty_segment(frame)?;
        let word = |at: usize| u32::from_be_bytes([tcp[at], tcp[at + 1], tcp[at + 2], tcp[at + 3]]);
        let segment =
            Self { seq: word(4), flags: tcp[13], sum: 0, ports: [(word(0) >> 16) as u16, word(0) as u16], end };
        Some(Self { sum: if segment.acknowledges() { word(4).wrapping_add(word(8)) } else { 0 }, ..segment })
    }

    fn acknowledges(&self) -> bool {
        self.flags & tcp_flags::ACK != 0
    }
}

/// The innermost TCP header if nothing follows it in its IP packet, and where it ends.
fn empty_segment(frame: &[u8]) -> Option<(&[u8], usize)> {
    let (mut ip_end, mut last) = (None, None);
    for found in dissect::headers(frame) {
        ip_end = if found.protocol.is_ip() { found.declared_end } else { ip_end };
        last = Some(found);
    }
    let end = ip_end.filter(|&end| end <= frame.len())?;
    match last? {
        tcp if tcp.protocol == Protocol::Tcp => (tcp.end() == end).then(|| (&frame[tcp.start..end], end)),
        // Behind a header that is not known, it can only be the last twenty bytes.
        other => end.checked_sub(20).filter(|&start| start > other.end()).map(|start| (&frame[start..end], end)),
    }
}
