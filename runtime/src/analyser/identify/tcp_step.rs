//! One step of a TCP flow that carries no payload: its sequence numbers, and when each of its frames left.

use std::collections::VecDeque;

use trafspec_ir::frames::SentFrame;
use trafspec_ir::program::Generator;
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Nanos;
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::signature::TrialTag;

use super::segment::{ECN_FLAGS, EmptySegment};
use crate::analyser::count::tracker::Tracker;

/// This many send times are kept for a step whose frames do not arrive.
const REMEMBERED: usize = 1 << 20;
/// This many are kept even after their frames have arrived, for any copies that follow.
const KEPT_FOR_COPIES: usize = 64;
/// A SYN whose two ports are right shows a trial's tag only if it is among the first so many conversations. Further on,
/// the sequence numbers of different tags overlap.
const SYNS_THAT_SHOW_THE_TAG: u64 = 1 << 16;
/// A SYN of which only one port is right must be among the first so many.
const TRANSLATED_SYNS_THAT_SHOW_THE_TAG: u64 = 1 << 8;

/// The numbers by which a step is known in one trial.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Numbers {
    /// This is the sequence number of conversation 0.
    pub first_seq: u32,
    /// This is `seq + ack`, which is the same in every conversation. It is 0 if the step acknowledges nothing.
    pub sum: u32,
}

pub(super) struct TcpStep<'a> {
    pub stream: &'a Stream,
    pub flags: u8,
    /// Each conversation's sequence number is this much above the last one's. It is negative for the server.
    pub stride: i32,
    /// These are the numbers under tag 0.
    untagged: Numbers,
    /// Each tag adds this much to the numbers of the tag before.
    per_tag: Numbers,
    ports: [Values; 2],
    shuffle: Shuffle,
    /// These are the send times of the conversations from `oldest` on.
    send_times: VecDeque<Nanos>,
    oldest: u64,
}

/// Returns the start and the stride of a step's `seq` or `ack` under a tag.
fn sequence(stream: &Stream, field: &str, tag: u64) -> Option<(u32, i32)> {
    let generator = stream.packet.layers.last()?.get(field)?;
    match *generator.in_trial(TrialTag::new(tag)) {
        Generator::Sequence { start, step, .. } => Some((start, step as i32)),
        _ => None,
    }
}

fn numbers(stream: &Stream, tag: u64) -> Option<Numbers> {
    let (first_seq, _) = sequence(stream, "seq", tag)?;
    let sum = sequence(stream, "ack", tag).map_or(0, |(first_ack, _)| first_ack.wrapping_add(first_seq));
    Some(Numbers { first_seq, sum })
}

impl<'a> TcpStep<'a> {
    /// Returns `None` for any other kind of stream.
    pub fn new(stream: &'a Stream) -> Option<Self> {
        let flags = stream.step.as_ref().filter(|step| step.empty_tcp)?.flags & !ECN_FLAGS;
        let (_, stride) = sequence(stream, "seq", 0)?;
        let untagged = numbers(stream, 0)?;
        let tagged = numbers(stream, 1)?;
        let per_tag = Numbers {
            first_seq: tagged.first_seq.wrapping_sub(untagged.first_seq),
            sum: tagged.sum.wrapping_sub(untagged.sum),
        };
        let [_, _, source_port, destination_port] = stream.tuple()?.fields;
        Some(Self {
            stream,
            flags,
            stride,
            untagged,
            per_tag,
            ports: [Values::new(source_port), Values::new(destination_port)],
            shuffle: stream.shuffled_order(),
            send_times: VecDeque::new(),
            oldest: 0,
        })
    }

    pub fn numbers(&self, tag: TrialTag) -> Numbers {
        let tag = u32::from(tag.number());
        Numbers {
            first_seq: self.untagged.first_seq.wrapping_add(self.per_tag.first_seq.wrapping_mul(tag)),
            sum: self.untagged.sum.wrapping_add(self.per_tag.sum.wrapping_mul(tag)),
        }
    }

    /// Returns the first conversation that has the sequence number `seq`, if conversation 0 has `first_seq`.
    fn first_conversation(&self, first_seq: u32, seq: u32) -> Option<u64> {
        let distance = if self.stride < 0 { first_seq.wrapping_sub(seq) } else { seq.wrapping_sub(first_seq) };
        let stride = self.stride.unsigned_abs();
        distance.is_multiple_of(stride).then_some((distance / stride).into())
    }

    /// Returns the latest conversation sent so far to which this segment can belong.
    pub fn conversation(&self, tag: TrialTag, segment: &EmptySegment) -> Option<u64> {
        let first = self.first_conversation(self.numbers(tag).first_seq, segment.seq)?;
        let latest_sent = self.logged().checked_sub(1)?;
        // Sequence numbers come round again after this many conversations.
        let period = (1 << 32) / u64::from(self.stride.unsigned_abs());
        let index = first + latest_sent.checked_sub(first)? / period * period;
        // A SYN has only one number to be known by, so one of its ports must be right too.
        (segment.acknowledges() || segment.is_marked || self.right_ports(index, segment) > 0).then_some(index)
    }

    /// Returns whether the segment shows that the trial has this tag.
    pub fn shows_tag(&self, tag: TrialTag, segment: &EmptySegment) -> bool {
        let numbers = self.numbers(tag);
        if numbers.sum != segment.sum {
            return false;
        }
        let Some(index) = self.first_conversation(numbers.first_seq, segment.seq) else { return false };
        if index >= self.stream.count {
            return false;
        }
        if segment.acknowledges() {
            return true;
        }
        match self.right_ports(index, segment) {
            2 => index < SYNS_THAT_SHOW_THE_TAG,
            1 => index < TRANSLATED_SYNS_THAT_SHOW_THE_TAG,
            _ => false,
        }
    }

    /// Returns how many of the segment's two ports are those of this conversation.
    pub fn right_ports(&self, index: u64, segment: &EmptySegment) -> usize {
        let shuffled = self.shuffle.at(index);
        let pairs = self.ports.iter().zip(segment.ports);
        pairs.filter(|&(sent, arrived)| sent.at(index, shuffled) == arrived.into()).count()
    }

    /// Returns how many conversations the send log has shown this step of.
    pub fn logged(&self) -> u64 {
        self.oldest + self.send_times.len() as u64
    }

    /// Returns when a conversation's frame left or, if that has been forgotten, when it was due to.
    pub fn send_time(&self, index: u64) -> Nanos {
        let logged = index.checked_sub(self.oldest).and_then(|at| self.send_times.get(at as usize));
        logged.copied().unwrap_or_else(|| self.stream.due(index).nanos())
    }

    /// Takes an entry of the send log, and forgets the oldest frames if they have arrived.
    pub fn note_sent(&mut self, sent: SentFrame, tracker: &Tracker<'_>) {
        if sent.index != self.logged() {
            // The log overflowed while nothing arrived.
            self.send_times.clear();
            self.oldest = sent.index;
        }
        self.send_times.push_back(sent.at);
        while self.send_times.len() > REMEMBERED
            || (self.send_times.len() > KEPT_FOR_COPIES && !tracker.awaits_anywhere(self.oldest))
        {
            self.send_times.pop_front();
            self.oldest += 1;
        }
    }
}
