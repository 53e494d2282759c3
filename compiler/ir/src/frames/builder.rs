//! Writes frame n of a stream. A builder has no state, so any frame can be built at any time, on any thread.

use std::array;
use std::sync::Arc;

use trafspec_wire::signature::{self, Stamp, TrialTag};
use trafspec_wire::{FCS_LEN, bits, checksum};

use super::recipe::{FIRST_PATCH, FRAME_LEN, Length, MODULUS, PAYLOAD_SUM, Patch, Recipe, finish};
use super::stride::{self, Stride};
use super::template::{SLACK, Template, put};
use super::trailers::TrailerWriter;
use super::{PayloadSource, ScheduledFrame};
use crate::replay::Playback;
use crate::trial::{Sizes, Stream, StreamId};
use crate::values::{Shuffle, Wheel};

/// Checksums are summed side by side in groups of this many, which is all that most stacks have.
const LANES: usize = 4;
type Lanes = [u32; LANES];
/// A counter that turns round more often than this is quicker in columns than in a stride.
const SHORTEST_STRETCH: u64 = 24;

pub struct FrameBuilder {
    /// The headers, and the payload too if it never changes.
    pub(super) template: Template,
    counters: Box<[Counter]>,
    others: Box<[Other]>,
    /// The first group of checksums.
    sums: Group,
    shuffle: Shuffle,
    sizes: Sizes,
    /// Present unless the template holds the payload.
    tail: Option<Box<Tail>>,
    /// Further groups, each with its weight for each counter and other field.
    more_sums: Box<[(Group, Vec<Lanes>)]>,
    /// For a replay, whose template gives only MACs.
    playback: Option<Arc<Playback>>,
    /// For a packet that has a trailer or a CRC.
    trailers: Option<Box<TrailerWriter>>,
}

/// A field that lies within four bytes, the first of which it shares with no other varying field.
#[derive(Clone, Copy)]
struct Window {
    at: u16,
    shift: u32,
    mask: u32,
    /// The template's bits in those bytes.
    around: u32,
}

impl Window {
    #[inline]
    fn word(&self, value: u32) -> u32 {
        self.around | value << self.shift
    }
}

struct Counter {
    window: Window,
    start: u32,
    step: u32,
    /// `None` for a sequence number, which follows the frame's own index.
    wheel: Option<Wheel>,
    weights: Lanes,
}

impl Counter {
    #[inline]
    fn value(&self, position: u64) -> u32 {
        self.start.wrapping_add(self.step.wrapping_mul(position as u32))
    }

    #[inline]
    fn at(&self, index: u64, shuffled: u64) -> u32 {
        self.value(self.wheel.as_ref().map_or(index, |wheel| wheel.position(shuffled)))
    }

    /// Its value at `index` and at the next, and for how many indices it goes on so.
    #[inline(always)]
    fn stretch(&self, index: u64) -> (u32, u32, u64) {
        let (position, moves, holds_for) = self.wheel.as_ref().map_or_else(
            || {
                let (value, step) = (self.value(index), self.step as i32);
                let room = if step < 0 { value } else { !value };
                (index, true, u64::from(room / step.unsigned_abs().max(1)) + 1)
            },
            |wheel| wheel.stretch(index),
        );
        (self.value(position), self.value(position + u64::from(moves && holds_for > 1)), holds_for)
    }
}

/// Any other varying field. These are written after the counters, and leave their neighbours as they find them.
struct Other {
    patch: Patch,
    window: Option<Window>,
    weights: Lanes,
}

impl Other {
    #[inline]
    fn value(&self, index: u64, shuffled: u64) -> u128 {
        self.patch.values.at(index, shuffled) & bits::max_value(self.patch.width)
    }
}

#[derive(Clone, Copy, Default)]
struct Group {
    count: usize,
    at: [u16; LANES],
    never_zero: [bool; LANES],
    constant: [u64; LANES],
    by_len: Lanes,
    by_payload: Lanes,
}

impl Group {
    #[inline]
    fn store(&self, totals: &[u64; LANES], out: &mut [u8]) {
        for (lane, &total) in totals.iter().enumerate().take(self.count) {
            put(out, self.at[lane], finish(total, self.never_zero[lane]));
        }
    }
}

struct Tail {
    start: usize,
    payload: PayloadSource,
    lengths: Vec<Length>,
}

#[inline]
fn accumulate(totals: &mut [u64; LANES], weights: &Lanes, value: u32) {
    for (total, &weight) in totals.iter_mut().zip(weights) {
        *total += u64::from(weight) * u64::from(value);
    }
}

/// A number with the same remainder modulo 65535.
#[inline]
fn congruent(value: u128) -> u32 {
    u32::from(checksum::fold(value as u64)) + u32::from(checksum::fold((value >> 64) as u64))
}

impl FrameBuilder {
    /// For an export, or the simulator.
    pub fn new(id: StreamId, stream: &Stream) -> Self {
        Self::in_trial(id, stream, TrialTag::default())
    }

    pub fn in_trial(id: StreamId, stream: &Stream, tag: TrialTag) -> Self {
        let payload = PayloadSource::new(stream);
        let Recipe { head: mut template, patches, lengths, checksums } = Recipe::new(stream, &payload, tag);
        let head_len = template.len();
        let trailers = TrailerWriter::new(&stream.packet, &template).map(Box::new);
        let tail = match stream.sizes.fixed().filter(|_| payload.is_constant()) {
            Some(size) => {
                template.extend(payload.bytes(0, size as usize - FCS_LEN - head_len));
                None
            }
            None => Some(Box::new(Tail { start: head_len, payload, lengths })),
        };
        Template::pad(&mut template);

        let weights = |group: usize, variable: usize| -> Lanes {
            array::from_fn(|lane| checksums.get(group * LANES + lane).map_or(0, |sum| sum.form.weight(variable) as u32))
        };
        let (mut counters, mut others, mut variables) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
        let mut taken_until = 0;
        for (variable, patch) in (FIRST_PATCH..).zip(patches) {
            let (at, end) = (patch.offset / 8, patch.offset + patch.width as usize);
            let window = (end <= (at + 4) * 8).then(|| Window {
                at: at as u16,
                shift: ((at + 4) * 8 - end) as u32,
                mask: bits::max_value(patch.width) as u32,
                around: bits::read(&template, at * 8, 32) as u32,
            });
            let weights = weights(0, variable);
            if let (Some(window), Some((start, step, wheel))) = (window, patch.values.as_counter())
                && at >= taken_until
            {
                taken_until = end.div_ceil(8);
                counters.push(Counter { window, start: start & window.mask, step, wheel, weights });
                variables[0].push(variable);
            } else {
                others.push(Other { patch, window, weights });
                variables[1].push(variable);
            }
        }
        let mut groups = checksums.chunks(LANES).enumerate().map(|(number, sums)| {
            let mut group = Group { count: sums.len(), ..Group::default() };
            for (lane, sum) in sums.iter().enumerate() {
                (group.at[lane], group.never_zero[lane], group.constant[lane]) =
                    (sum.at as u16, sum.never_zero, sum.form.constant);
            }
            (group.by_len, group.by_payload) = (weights(number, FRAME_LEN), weights(number, PAYLOAD_SUM));
            (group, variables.iter().flatten().map(|&variable| weights(number, variable)).collect())
        });
        Self {
            template: Template::new(&template, id, stream.writes_signature()),
            counters: counters.into(),
            others: others.into(),
            sums: groups.next().map(|(group, _)| group).unwrap_or_default(),
            shuffle: stream.shuffled_order(),
            sizes: stream.sizes.clone(),
            tail,
            more_sums: groups.collect(),
            playback: stream.replay.clone(),
            trailers,
        }
    }

    /// The bytes of frame `index`, without the FCS.
    #[inline]
    pub fn len(&self, index: u64) -> usize {
        self.playback.as_ref().map_or_else(|| self.sizes.at(index) as usize - FCS_LEN, |playback| playback.len(index))
    }

    /// The same, for a frame whose size is at hand. A replayed frame may be shorter than its size, until the link pads it.
    #[inline]
    pub fn len_of(&self, frame: ScheduledFrame) -> usize {
        self.playback.as_ref().map_or(frame.size as usize - FCS_LEN, |playback| playback.len(frame.index))
    }

    /// Frame `index` in a buffer of its own, for code that is not in a hurry.
    pub fn frame(&self, index: u64, stamp: Stamp) -> Vec<u8> {
        let len = self.len(index);
        let mut frame = vec![0; len + SLACK];
        self.write(index, len, stamp, &mut frame);
        frame.truncate(len);
        frame
    }

    /// Writes frame `index`, whose length is `len`. `out` must be at least `len + SLACK` long.
    #[inline]
    pub fn write(&self, index: u64, len: usize, stamp: Stamp, out: &mut [u8]) {
        if let Some(playback) = &self.playback {
            return playback.write(index, &self.template.head.bytes, out);
        }
        match &self.trailers {
            None => self.write_linear(index, len, stamp, out),
            Some(trailers) => self.write_with_trailers(trailers, index, len, stamp, out),
        }
    }

    #[inline(never)]
    fn write_with_trailers(&self, trailers: &TrailerWriter, index: u64, len: usize, stamp: Stamp, out: &mut [u8]) {
        self.write_linear(index, trailers.packet_end(len), stamp, out);
        trailers.finish(&self.template.head, index, stamp, &mut out[..len]);
    }

    /// Whether each frame must be written by [`Self::write`], since it has a trailer or a CRC.
    pub(super) fn has_trailers(&self) -> bool {
        self.trailers.is_some()
    }

    /// Signs a frame that it has written with another time.
    pub(super) fn restamp(&self, index: u64, stamp: Stamp, frame: &mut [u8]) {
        match &self.trailers {
            None => self.template.head.sign(index, stamp, frame),
            Some(trailers) => trailers.finish(&self.template.head, index, stamp, frame),
        }
    }

    #[inline(always)]
    fn write_linear(&self, index: u64, len: usize, stamp: Stamp, out: &mut [u8]) {
        let shuffled = self.shuffle.at(index);
        self.template.copy_to(&self.template.head, out);
        let mut totals = self.sums.constant;
        for counter in &self.counters {
            let value = counter.at(index, shuffled);
            put(out, counter.window.at, counter.window.word(value).to_be_bytes());
            accumulate(&mut totals, &counter.weights, value);
        }
        for other in &self.others {
            let value = other.value(index, shuffled);
            match (other.window, out[other.patch.offset / 8..].first_chunk_mut::<4>()) {
                (Some(window), Some(word)) => {
                    *word = (u32::from_be_bytes(*word) | (value as u32) << window.shift).to_be_bytes();
                }
                _ => bits::write(out, other.patch.offset, other.patch.width, value),
            }
            accumulate(&mut totals, &other.weights, congruent(value));
        }
        let mut payload_sum = 0;
        if let Some(tail) = &self.tail {
            let payload_len = self.copy_payload(index, len, out);
            for length in &tail.lengths {
                out[length.at..][..2].copy_from_slice(&((len - length.excludes) as u16).to_be_bytes());
            }
            payload_sum = tail.payload.sum(index, payload_len);
            accumulate(&mut totals, &self.sums.by_len, len as u32);
            accumulate(&mut totals, &self.sums.by_payload, payload_sum);
        }
        self.sums.store(&totals, out);
        if !self.more_sums.is_empty() {
            self.write_more_sums(index, shuffled, len, payload_sum, out);
        }
        self.template.head.sign(index, stamp, &mut out[..len]);
    }

    /// Writes the payload, unless the template holds it, and returns how many bytes that took.
    #[inline(always)]
    pub(super) fn copy_payload(&self, index: u64, len: usize, out: &mut [u8]) -> usize {
        let Some(tail) = &self.tail else { return 0 };
        let payload_len = len - tail.start - if self.template.head.is_signed { signature::LEN } else { 0 };
        out[tail.start..][..payload_len].copy_from_slice(tail.payload.bytes(index, payload_len));
        payload_len
    }

    #[cold]
    fn write_more_sums(&self, index: u64, shuffled: u64, len: usize, payload_sum: u32, out: &mut [u8]) {
        for (group, weights) in &self.more_sums {
            let mut totals = group.constant;
            let counters = self.counters.iter().map(|counter| counter.at(index, shuffled));
            let others = self.others.iter().map(|other| congruent(other.value(index, shuffled)));
            counters.chain(others).zip(weights).for_each(|(value, weights)| accumulate(&mut totals, weights, value));
            accumulate(&mut totals, &group.by_len, len as u32);
            accumulate(&mut totals, &group.by_payload, payload_sum);
            group.store(&totals, out);
        }
    }

    /// Whether a [`Stride`] can write the stream, and would seldom have to be worked out again.
    pub(super) fn has_stride(&self) -> bool {
        let is_plain = self.others.is_empty() && self.tail.is_none() && self.shuffle.is_sequential();
        let fits = self.counters.len() <= stride::WIDTH && self.sums.count <= stride::WIDTH;
        let mut offsets = self.counters.iter().map(|counter| counter.window.at).chain(self.sums.at);
        let is_steady = |counter: &Counter| counter.wheel.is_none_or(|wheel| wheel.stretch(0).2 >= SHORTEST_STRETCH);
        // A spare checksum rewrites the first two bytes, so they must not vary.
        let is_clear_of_spares = self.counters.iter().all(|counter| counter.window.at >= 2);
        is_plain
            && fits
            && offsets.all(|at| at <= u8::MAX.into())
            && self.counters.iter().all(is_steady)
            && is_clear_of_spares
    }

    /// For the frames from `index` on, of a stream that [`Self::has_stride`].
    #[cold]
    #[inline(never)]
    pub(super) fn stride(&self, index: u64) -> Stride {
        let [a, b, c, d, ..] = self.template.head.bytes;
        let mut stride = Stride {
            words: [u32::from_be_bytes([a, b, c, d]); stride::WIDTH],
            sums: [u16::from_be_bytes([a, b]).max(1).into(); stride::WIDTH],
            excess: [u8::from([a, b] == [0, 0]); stride::WIDTH],
            ..Stride::default()
        };
        let mut totals = self.sums.constant;
        let mut steps = [0; LANES];
        let mut frames = stride::LONGEST;
        // Spare words come first, so that a counter in the first bytes overwrites them.
        for (word, counter) in (stride::WIDTH - self.counters.len()..).zip(&self.counters) {
            let (value, next, holds_for) = counter.stretch(index);
            stride.words[word] = counter.window.word(value);
            stride.word_steps[word] = next.wrapping_sub(value) << counter.window.shift;
            stride.words_at[word] = counter.window.at as u8;
            accumulate(&mut totals, &counter.weights, value);
            let step = (i64::from(next) - i64::from(value)).rem_euclid(MODULUS as i64);
            accumulate(&mut steps, &counter.weights, step as u32);
            frames = frames.min(holds_for);
        }
        for sum in 0..self.sums.count.min(stride::WIDTH) {
            // A checksum is minus the sum of what it covers.
            stride.excess[sum] = u8::from(!self.sums.never_zero[sum]);
            stride.sums[sum] = u32::from(!checksum::fold(totals[sum])) + u32::from(stride.excess[sum]) + MODULUS as u32;
            stride.sum_steps[sum] = !checksum::fold(steps[sum]);
            stride.sums_at[sum] = self.sums.at[sum] as u8;
        }
        Stride { left: frames as u16, ..stride }
    }
}
