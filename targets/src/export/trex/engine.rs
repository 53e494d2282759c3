//! The field engine's program: variables, and the instructions that write them into a frame.

use std::ops::Range;

use trafspec_ir::program::Generator;
use trafspec_ir::source::Span;
use trafspec_ir::trial::Stream;
use trafspec_wire::{FCS_LEN, bits};

use super::instruction::{Instruction, Series};
use crate::export::tester::{Blueprint, Findings, Variation};

/// The most values in a list. The server takes 65,535, but a profile with such lists is slow to load.
pub(super) const LONGEST_LIST: u64 = 16_000;
/// Bytes for all of a stream's variables.
const STORAGE: usize = 64;
/// Instructions reach this many bytes into a frame.
const REACH: usize = 512;
/// TRex takes a 15-bit draw modulo the range. Up to this many values, none is more than 4% likelier than another.
const WIDEST_RANDOM_RANGE: u128 = 1024;

pub(super) struct Engine {
    pub instructions: Vec<Instruction>,
    /// Less than [`LONGEST_LIST`] if the stream's lists together would not fit in a request.
    pub longest_list: u64,
    variables: usize,
    storage: usize,
    reach: usize,
    draws: bool,
}

/// The bytes of the variable that holds these bits: unless they fill one, it is written through a mask.
fn variable_size(place: &Range<usize>) -> usize {
    if fills_variable(place) { place.len() / 8 } else { 4 }
}

fn fills_variable(place: &Range<usize>) -> bool {
    place.end.is_multiple_of(8) && matches!(place.len(), 8 | 16 | 32)
}

/// Cuts bits into parts that each lie within four bytes.
fn parts(place: Range<usize>) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut end = place.end;
    while end > place.start {
        let start = (end.div_ceil(8) * 8).saturating_sub(32).max(place.start);
        parts.push(start..end);
        end = start;
    }
    parts
}

/// The bits to write for a field. Whole variables are cheaper than masked ones and read better, so the bits that change
/// are widened to one if the field has room.
fn written_bits(variation: &Variation<'_>) -> Range<usize> {
    let changing = variation.changing();
    let fits = |width: &usize| changing.len() <= *width && *width <= variation.width as usize;
    match [32, 16, 8].into_iter().find(fits) {
        Some(width) if changing.end.is_multiple_of(8) => changing.end - width..changing.end,
        _ => changing,
    }
}

/// `None` if the range does not fit in `size` bytes.
fn counter(start: u128, step: u128, count: u64, down: bool, size: usize) -> Option<Series> {
    // A variable wraps modulo its range, so the range must be a whole number of steps.
    let reach = step * u128::from(count) - 1;
    let min = if down { start.checked_sub(reach)? } else { start };
    let max = min + reach;
    if max > bits::max_value(8 * size as u32) {
        return None;
    }
    Some(Series::Counter { min: min as u64, max: max as u64, step: step as u64, down })
}

impl Engine {
    pub fn new(longest_list: u64) -> Self {
        Self { instructions: Vec::new(), longest_list, variables: 0, storage: 0, reach: 0, draws: false }
    }

    /// Adds an instruction that touches the frame's first `reach` bytes.
    pub fn push(&mut self, reach: usize, instruction: Instruction) {
        self.reach = self.reach.max(reach);
        self.instructions.push(instruction);
    }

    /// Keeps room for instructions that are added later.
    pub fn reserve(&mut self, storage: usize, reach: usize) {
        self.storage += storage;
        self.reach = self.reach.max(reach);
    }

    /// Declares a variable that moves on after `every` frames, which is when a counter of its own wraps.
    fn variable(&mut self, series: Series, size: usize, every: u64) -> String {
        let name = format!("v{}", self.variables);
        self.variables += 1;
        self.draws |= matches!(series, Series::Random { .. });
        if every > 1 {
            let size = if every > u32::MAX.into() { 8 } else { 4 };
            let series = Series::Counter { min: 0, max: every - 1, step: 1, down: false };
            self.storage += size;
            self.push(
                0,
                Instruction::Variable { name: format!("{name}_every"), size, series, next: Some(name.clone()) },
            );
        }
        self.storage += size;
        self.push(0, Instruction::Variable { name: name.clone(), size, series, next: None });
        name
    }

    /// Writes to bits that lie within four bytes, and leaves the other bits of those bytes as they are.
    fn write(&mut self, place: &Range<usize>, series: Series, every: u64) {
        let name = self.variable(series, variable_size(place), every);
        let end = place.end.div_ceil(8);
        if fills_variable(place) {
            return self.push(end, Instruction::Write { name, offset: place.start / 8, add: 0 });
        }
        let size = (end - place.start / 8).next_power_of_two();
        let offset = end.saturating_sub(size);
        let shift = (offset + size) * 8 - place.end;
        let mask = (bits::max_value(place.len() as u32) << shift) as u32;
        self.push(end, Instruction::WriteMasked { name, offset, size, mask, shift });
    }

    /// Writes the low bits of these values in turn.
    pub fn list(&mut self, place: Range<usize>, values: &[u128], every: u64) {
        for part in parts(place.clone()) {
            let cut = |value: &u128| (value >> (place.end - part.end) & bits::max_value(part.len() as u32)) as u64;
            self.write(&part, Series::List(values.iter().map(cut).collect()), every);
        }
    }

    pub fn vary(&mut self, blueprint: &Blueprint<'_>, variation: &Variation<'_>, findings: &mut Findings) {
        let place = written_bits(variation);
        let most = self.longest_list;
        if !blueprint.is_shuffled(variation) && self.write_in_order(&place, &variation.generator) {
            return;
        }
        if let Some(values) = blueprint.listed(variation, most) {
            return self.list(place, &values, 1);
        }
        let Generator::Random { min, max, .. } = variation.generator else {
            let limit = format!("can neither count through these values nor list more than {most} of them");
            return findings.refuse(variation.span, limit, "use fewer values, or a step of 1");
        };
        let limit = format!("lists at most {most} random values");
        // The steps of a flow must agree on their values, so TRex may not draw them.
        let is_flow = blueprint.stream.step.is_some();
        if max - min < WIDEST_RANDOM_RANGE && !is_flow && parts(place.clone()).len() == 1 {
            findings.differ(variation.span, limit, "it draws its own from the same range");
            let low = bits::max_value(place.len() as u32);
            self.write(&place, Series::Random { min: (min & low) as u64, max: (max & low) as u64 }, 1);
        } else {
            findings.differ(variation.span, limit, "those repeat");
            let shorter = Stream { count: most, ..blueprint.stream.clone() };
            self.list(place, &Blueprint::new(&shorter).listed(variation, most).unwrap_or_default(), 1);
        }
    }

    /// Writes a generator without drawing its frames' values one by one. Returns false if that cannot be done.
    fn write_in_order(&mut self, place: &Range<usize>, generator: &Generator) -> bool {
        match *generator {
            Generator::Counter { start, step, count, every, down } => {
                // Without the low bits that a step leaves alone, a prefix can count and the range has more room.
                for still in [0, step.trailing_zeros()] {
                    let place = place.start..place.end - still as usize;
                    if parts(place.clone()).len() != 1 {
                        continue;
                    }
                    let start = start >> still & bits::max_value(place.len() as u32);
                    if let Some(series) = counter(start, step >> still, count, down, variable_size(&place)) {
                        self.write(&place, series, every);
                        return true;
                    }
                }
                if count > self.longest_list {
                    return false;
                }
                let value = |n: u64| if down { start - step * u128::from(n) } else { start + step * u128::from(n) };
                self.list(place.clone(), &(0..count).map(value).collect::<Vec<_>>(), every);
                true
            }
            Generator::Cycle { ref values, every } if values.len() as u64 <= self.longest_list => {
                self.list(place.clone(), values, every);
                true
            }
            _ => false,
        }
    }

    /// Trims each frame to its size, and mends the lengths that the spec does not set.
    pub fn resize(&mut self, stream: &Stream, findings: &mut Findings) {
        if stream.sizes.fixed().is_some() {
            return;
        }
        let (round, every) = match *stream.sizes.generator() {
            Generator::Counter { count, every, .. } => (count, every),
            Generator::Cycle { ref values, every } => (values.len() as u64, every),
            ref other => (other.period().unwrap_or(u64::MAX), 1),
        };
        let used = round.min(stream.count.div_ceil(every));
        if used > self.longest_list {
            findings.differ(stream.spans.size, format!("lists at most {} sizes", self.longest_list), "those repeat");
        }
        let length = |turn: u64| u64::from(stream.sizes.at(turn * every)) - FCS_LEN as u64;
        let lengths = (0..used.min(self.longest_list)).map(length).collect();
        let name = self.variable(Series::List(lengths), 2, every);
        self.push(0, Instruction::Trim { name: name.clone() });
        for (start, layer) in stream.packet.placed().filter(|(_, layer)| layer.get("length").is_none()) {
            let excluded = layer.protocol().and_then(|protocol| protocol.length_excludes());
            if let Some((excluded, place)) = excluded.zip(layer.place("length")) {
                let offset = place.within(start) / 8;
                let add = -((start + excluded) as i64);
                self.push(offset + 2, Instruction::Write { name: name.clone(), offset, add });
            }
        }
    }

    pub fn request_bytes(&self) -> usize {
        self.instructions.iter().map(Instruction::request_bytes).sum()
    }

    pub fn check_limits(&self, span: Span, findings: &mut Findings) {
        // The seed of random variables is stored with them.
        let storage = self.storage + if self.draws { 4 } else { 0 };
        if storage > STORAGE {
            let limit = format!("has {STORAGE} bytes for a stream's variables, and this needs {storage}");
            findings.refuse(span, limit, "vary fewer fields");
        }
        if self.reach > REACH {
            findings.refuse(span, format!("changes only a frame's first {REACH} bytes"), "shorten the headers");
        }
    }
}
