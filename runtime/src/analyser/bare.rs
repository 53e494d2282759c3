//! Recognises the steps of TCP flows that carry no payload, by their sequence numbers.

use std::collections::{HashMap, VecDeque};

use trafspec_ir::{Departed, Generator, Nanos, Shuffle, Stream, StreamId, Trial, Values};
use trafspec_wire::signature::TrialTag;
use trafspec_wire::{Protocol, dissect, tcp_flags};

use super::Arrival;
use super::tracker::{Identity, Left, Tracker};

/// Departures kept for each step, if its frames do not arrive.
const REMEMBERED: usize = 1 << 20;

pub(super) struct BareSteps<'a> {
    /// By flags and `seq + ack`, which is the same all through a step; 0 for a step with no `ack`.
    candidates: HashMap<(u8, u32), Vec<StreamId>>,
    /// By stream.
    steps: Vec<Option<Box<Step<'a>>>>,
}

struct Step<'a> {
    stream: &'a Stream,
    /// The sequence number of conversation 0, and the step from each to the next.
    first: u32,
    stride: i32,
    ports: [Values; 2],
    shuffle: Option<Shuffle>,
    /// When each conversation from `oldest` on left.
    departures: VecDeque<Nanos>,
    oldest: u64,
}

impl<'a> Step<'a> {
    fn new(stream: &'a Stream, tag: TrialTag) -> Option<(Self, (u8, u32))> {
        let flags = stream.step.as_ref().filter(|step| step.bare)?.flags;
        let number = |name| match *stream.packet.layers.last()?.get(name)?.in_trial(tag) {
            Generator::Sequence { start, step, .. } => Some((start, step as i32)),
            _ => None,
        };
        let ((first, stride), tuple) = (number("seq")?, stream.tuple()?);
        let ports = [tuple.fields[2], tuple.fields[3]].map(Values::new);
        let shuffle = stream.shuffle.map(Shuffle::new);
        let step = Self { stream, first, stride, ports, shuffle, departures: VecDeque::new(), oldest: 0 };
        Some((step, (flags, number("ack").map_or(0, |(ack, _)| ack.wrapping_add(first)))))
    }

    /// The latest conversation sent so far that has this sequence number.
    fn conversation(&self, seq: u32) -> Option<u64> {
        let distance = if self.stride < 0 { self.first.wrapping_sub(seq) } else { seq.wrapping_sub(self.first) };
        let stride = self.stride.unsigned_abs();
        let low = u64::from(distance.is_multiple_of(stride).then_some(distance / stride)?);
        let (latest, wrap) =
            ((self.oldest + self.departures.len() as u64).checked_sub(1)?, (1 << 32) / u64::from(stride));
        Some(low + latest.checked_sub(low)? / wrap * wrap)
    }

    /// A SYN has only one number to be known by, so one of its ports must agree too.
    fn has_a_port(&self, index: u64, ports: [u16; 2]) -> bool {
        let shuffled = self.shuffle.map_or(index, |shuffle| shuffle.at(index));
        self.ports.iter().zip(ports).any(|(values, port)| values.at(index, shuffled) == port.into())
    }

    fn departure(&self, index: u64) -> Nanos {
        let logged = index.checked_sub(self.oldest).and_then(|at| self.departures.get(at as usize));
        logged.copied().unwrap_or_else(|| self.stream.due(index).nanos())
    }
}

impl<'a> BareSteps<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let mut candidates: HashMap<_, Vec<_>> = HashMap::new();
        let steps = trial.numbered().map(|(id, stream)| {
            let (step, key) = Step::new(stream, tag)?;
            candidates.entry(key).or_default().push(id);
            Some(Box::new(step))
        });
        Self { steps: steps.collect(), candidates }
    }

    /// Returns false if the frame is no such step.
    pub fn departed(&mut self, departed: Departed) -> bool {
        let Some(step) = &mut self.steps[departed.stream.index()] else { return false };
        if departed.index != step.oldest + step.departures.len() as u64 {
            // The log overflowed while nothing arrived.
            step.departures.clear();
            step.oldest = departed.index;
        }
        step.departures.push_back(departed.at);
        if step.departures.len() > REMEMBERED {
            step.departures.pop_front();
            step.oldest += 1;
        }
        true
    }

    pub fn identify(&mut self, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) -> Option<(StreamId, Identity)> {
        if self.candidates.is_empty() {
            return None;
        }
        let (tcp, end) = empty_segment(arrival.bytes)?;
        let word = |at: usize| u32::from_be_bytes([tcp[at], tcp[at + 1], tcp[at + 2], tcp[at + 3]]);
        let (seq, flags, ports) = (word(4), tcp[13], [(word(0) >> 16) as u16, word(0) as u16]);
        let acknowledges = flags & tcp_flags::ACK != 0;
        let candidates = self.candidates.get(&(flags, if acknowledges { seq.wrapping_add(word(8)) } else { 0 }))?;
        let matches = candidates.iter().filter_map(|&id| {
            let step = self.steps[id.index()].as_ref()?;
            let index = step.conversation(seq).filter(|&index| acknowledges || step.has_a_port(index, ports))?;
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
            step.oldest += u64::from(step.departures.pop_front().is_some());
        }
        Some((id, Identity { index, left: Left::Logged(left), end, is_damaged: false }))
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
