//! The field engine's program: variables, and the instructions that write them into a frame.

use std::ops::Range;

use trafspec_ir::program::Generator;
use trafspec_ir::source::Span;
use trafspec_ir::trial::Stream;
use trafspec_wire::{FCS_LEN, bits};

use crate::export::tester::{Blueprint, Findings, Variation};

/// The most values in a list, so that one instruction stays below 64KiB.
pub(super) const LIST: u64 = 16_000;
/// Bytes for all of a stream's variables.
const STORAGE: usize = 64;
/// Instructions reach this many bytes into a frame.
const REACH: usize = 512;

/// What a variable of at most 32 bits runs through.
enum Series {
    Counter { start: u128, step: u128, count: u64, down: bool },
    List(Vec<u128>),
    Random { min: u128, max: u128 },
}

/// Instructions are Python calls that hold only numbers and names of our own.
#[derive(Default)]
pub(super) struct Engine {
    instructions: Vec<String>,
    variables: usize,
    storage: usize,
    reach: usize,
    draws: bool,
}

impl Series {
    /// `None` if a counter's range does not fit in `size` bytes.
    fn arguments(&self, size: usize) -> Option<String> {
        Some(match *self {
            Self::Counter { start, step, count, down } => {
                // A variable wraps modulo its range, so the range must be a whole number of steps.
                let reach = step * u128::from(count) - 1;
                let (op, min, max) =
                    if down { ("dec", start.checked_sub(reach)?, start) } else { ("inc", start, start + reach) };
                (max <= bits::max_value(8 * size as u32)).then_some(())?;
                format!("op=\"{op}\", init_value={start}, min_value={min}, max_value={max}, step={step}")
            }
            Self::List(ref values) => format!("op=\"inc\", value_list={values:?}"),
            Self::Random { min, max } => format!("op=\"random\", min_value={min}, max_value={max}"),
        })
    }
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
    let part = |end: usize| (end > place.start).then(|| (end.div_ceil(8) * 8).saturating_sub(32).max(place.start)..end);
    std::iter::successors(part(place.end), |last| part(last.start)).collect()
}

impl Engine {
    pub fn push(&mut self, reach: usize, instruction: String) {
        self.reach = self.reach.max(reach);
        self.instructions.push(instruction);
    }

    fn declare(&mut self, name: &str, size: usize, arguments: &str) {
        self.storage += size;
        self.push(0, format!("STLVmFlowVar(name=\"{name}\", size={size}, {arguments}, split_to_cores=False)"));
    }

    /// A variable that moves on after `every` frames: when a counter of its own wraps.
    fn variable(&mut self, series: &Series, size: usize, every: u64) -> Option<String> {
        let (arguments, name) = (series.arguments(size)?, format!("v{}", self.variables));
        self.variables += 1;
        self.draws |= matches!(series, Series::Random { .. });
        if every > 1 {
            let divider = format!("op=\"inc\", min_value=0, max_value={}, next_var=\"{name}\"", every - 1);
            self.declare(&format!("{name}_every"), if every > u32::MAX.into() { 8 } else { 4 }, &divider);
        }
        self.declare(&name, size, &arguments);
        Some(name)
    }

    fn write(&mut self, place: &Range<usize>, series: &Series, every: u64) -> Option<()> {
        let name = self.variable(series, variable_size(place), every)?;
        let end = place.end.div_ceil(8);
        if fills_variable(place) {
            self.push(end, format!("STLVmWrFlowVar(fv_name=\"{name}\", pkt_offset={})", place.start / 8));
            return Some(());
        }
        let cast = (end - place.start / 8).next_power_of_two();
        let at = end.saturating_sub(cast);
        let shift = (at + cast) * 8 - place.end;
        let mask = bits::max_value(place.len() as u32) << shift;
        let how = format!("pkt_offset={at}, pkt_cast_size={cast}, mask={mask:#x}, shift={shift}");
        self.push(end, format!("STLVmWrMaskFlowVar(fv_name=\"{name}\", {how})"));
        Some(())
    }

    /// Writes the low bits of these values in turn.
    pub fn list(&mut self, place: Range<usize>, values: &[u128], every: u64) {
        for part in parts(place.clone()) {
            let cut = |value: &u128| value >> (place.end - part.end) & bits::max_value(part.len() as u32);
            self.write(&part, &Series::List(values.iter().map(cut).collect()), every);
        }
    }

    pub fn vary(&mut self, blueprint: &Blueprint<'_>, variation: &Variation<'_>, findings: &mut Findings) {
        let changing = variation.changing();
        // Whole variables are cheaper to write than masked ones, and read better.
        let whole =
            [8, 16, 32].into_iter().rfind(|&width| changing.len() <= width && width <= variation.width as usize);
        let place = whole
            .filter(|_| changing.end.is_multiple_of(8))
            .map_or(changing, |width| variation.changing().end - width..variation.changing().end);
        if !blueprint.is_shuffled(variation) && self.in_order(&place, &variation.generator).is_some() {
            return;
        }
        if let Some(values) = blueprint.listed(variation, LIST) {
            return self.list(place, &values, 1);
        }
        let Generator::Random { min, max, .. } = variation.generator else {
            let limit = format!("can neither count through these values nor list more than {LIST} of them");
            return findings.refuse(variation.span, limit, "use fewer values, or a step of 1");
        };
        let limit = format!("lists at most {LIST} random values");
        // The steps of a flow must agree on their values.
        if blueprint.stream.step.is_none() && parts(place.clone()).len() == 1 {
            findings.differ(variation.span, limit, "it draws its own from the same range");
            let low = bits::max_value(place.len() as u32);
            self.write(&place, &Series::Random { min: min & low, max: max & low }, 1);
        } else {
            findings.differ(variation.span, limit, "those repeat");
            let shorter = Stream { count: LIST, ..blueprint.stream.clone() };
            self.list(place, &Blueprint::new(&shorter).listed(variation, LIST).unwrap_or_default(), 1);
        }
    }

    /// Writes a generator without drawing its frames' values one by one, if that can be done.
    fn in_order(&mut self, place: &Range<usize>, generator: &Generator) -> Option<()> {
        match *generator {
            Generator::Counter { start, step, count, every, down } => {
                // Without the low bits that a step leaves alone, a prefix can count and the range has more room.
                let counted = [0, step.trailing_zeros()].into_iter().find_map(|still| {
                    let place = place.start..place.end - still as usize;
                    let start = start >> still & bits::max_value(place.len() as u32);
                    (parts(place.clone()).len() == 1).then_some(())?;
                    self.write(&place, &Series::Counter { start, step: step >> still, count, down }, every)
                });
                let value = |n: u64| if down { start - step * u128::from(n) } else { start + step * u128::from(n) };
                counted.or_else(|| {
                    (count <= LIST).then(|| self.list(place.clone(), &(0..count).map(value).collect::<Vec<_>>(), every))
                })
            }
            Generator::Cycle { ref values, every } if values.len() as u64 <= LIST => {
                self.list(place.clone(), values, every);
                Some(())
            }
            _ => None,
        }
    }

    /// Trims each frame to its size, and mends the lengths that the spec does not set.
    pub fn resize(&mut self, stream: &Stream, findings: &mut Findings) {
        if stream.sizes.fixed().is_some() {
            return;
        }
        let length = |size: u32| u128::from(size) - FCS_LEN as u128;
        let (round, every) = match *stream.sizes.generator() {
            Generator::Counter { count, every, .. } => (count, every),
            Generator::Cycle { ref values, every } => (values.len() as u64, every),
            ref other => (other.period().unwrap_or(u64::MAX), 1),
        };
        let used = round.min(stream.count.div_ceil(every));
        if used > LIST {
            findings.differ(stream.spans.size, format!("lists at most {LIST} sizes"), "those repeat");
        }
        let lengths = (0..used.min(LIST)).map(|turn| length(stream.sizes.at(turn * every))).collect();
        let Some(name) = self.variable(&Series::List(lengths), 2, every) else { return };
        self.push(0, format!("STLVmTrimPktSize(fv_name=\"{name}\")"));
        for (start, layer) in stream.packet.placed().filter(|(_, layer)| layer.get("length").is_none()) {
            let excluded = layer.protocol().and_then(|protocol| protocol.length_excludes());
            if let Some((excluded, place)) = excluded.zip(layer.header.place("length")) {
                let (at, less) = (place.within(start) / 8, start + excluded);
                self.push(at + 2, format!("STLVmWrFlowVar(fv_name=\"{name}\", pkt_offset={at}, add_val=-{less})"));
            }
        }
    }

    pub fn finish(self, span: Span, findings: &mut Findings) -> Vec<String> {
        // The seed of random variables is stored with them.
        let storage = self.storage + if self.draws { 4 } else { 0 };
        if storage > STORAGE {
            let limit = format!("has {STORAGE} bytes for a stream's variables, and this needs {storage}");
            findings.refuse(span, limit, "vary fewer fields");
        }
        if self.reach > REACH {
            findings.refuse(span, format!("changes only a frame's first {REACH} bytes"), "shorten the headers");
        }
        self.instructions
    }
}
