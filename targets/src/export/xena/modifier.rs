//! Fields that vary, as modifiers of 16 and 32 bits.

use serde_json::{Value as Json, json};
use trafspec_ir::program::Generator;
use trafspec_wire::bits;

use super::MOST;
use crate::export::tester::{Blueprint, Findings, Variation};

/// One edition of the manual allows no greater step.
const SURE_STEP: u128 = 15;

struct Counter {
    min: u128,
    max: u128,
    step: u128,
    every: u64,
    down: bool,
}

/// A stream's modifiers of 16 bits, and those of 32.
pub(super) fn of(blueprint: &Blueprint<'_>, findings: &mut Findings) -> (Vec<Json>, Vec<Json>) {
    let (mut short, mut long) = (Vec::new(), Vec::new());
    for variation in blueprint.variations.iter().filter(|_| blueprint.stream.count > 1) {
        if blueprint.is_shuffled(variation) {
            findings.differ(blueprint.stream.spans.name, "cannot shuffle", "the order is sequential");
        }
        match counter(variation, findings).and_then(|counter| place(variation, &counter, findings)) {
            Some((2, modifier)) => short.push(modifier),
            Some((_, modifier)) => long.push(modifier),
            None => {}
        }
    }
    (short, long)
}

fn counter(variation: &Variation<'_>, findings: &mut Findings) -> Option<Counter> {
    let (min, max) = variation.generator.bounds()?;
    let evenly_spaced = |values: &[u128]| {
        let stride = |pair: &[u128]| (pair[0].abs_diff(pair[1]), pair[1] < pair[0]);
        let first = stride(values.get(..2)?);
        values.windows(2).all(|pair| stride(pair) == first).then_some(first)
    };
    let found = match variation.generator {
        Generator::Counter { step, every, down, .. } => Some(((step, down), every)),
        Generator::Cycle { ref values, every } => evenly_spaced(values).zip(Some(every)),
        Generator::Mix { ref values, ref weights } => {
            evenly_spaced(&Generator::mix_round(values, weights)).zip(Some(1))
        }
        Generator::Random { .. } => {
            // Its own random values would leave the range, and differ between the steps of a flow.
            findings.differ(variation.span, "cannot repeat our random values", "the field counts through their range");
            Some(((1, false), 1))
        }
        _ => None,
    };
    if found.is_none() {
        findings.refuse(variation.span, "has no lists of values, only counters", "declare a stream for each value");
    }
    found.map(|((step, down), every)| Counter { min, max, step, every, down })
}

/// The modifier, and how many bytes it spans.
fn place(variation: &Variation<'_>, counter: &Counter, findings: &mut Findings) -> Option<(usize, Json)> {
    let changing = variation.changing();
    // Whole bytes that the step leaves alone need no modifier.
    let still = counter.step.trailing_zeros() / 8 * 8;
    let end = changing.end - still as usize;
    let (end_byte, width) = (end.div_ceil(8), (end - changing.start) as u32);
    let bytes = if end_byte - changing.start / 8 <= 2 { 2 } else { 4 };
    let position = end_byte.saturating_sub(bytes).max(bytes / 4);
    let low = |value: u128| value >> still & bits::max_value(width);
    let (min, step, max) = (low(counter.min), counter.step >> still, low(counter.max));
    if position * 8 > changing.start || max > MOST.into() {
        findings.refuse(variation.span, "counts in at most 31 bits of a field", "narrow the range");
        return None;
    }
    if counter.every > if bytes == 2 { MOST } else { 1 } {
        findings.refuse(
            variation.span,
            format!("repeats a value only in a counter within two bytes, and at most {MOST} times"),
            "keep the range within two bytes, or put `every` on another field",
        );
        return None;
    }
    let shift = (position + bytes) * 8 - end;
    if shift > 0 {
        findings.assume(variation.span, "a modifier's value is shifted to the lowest bit of its mask");
    }
    if step > SURE_STEP {
        findings.assume(variation.span, format!("a modifier may step by more than {SURE_STEP}"));
    }
    let modifier = json!({
        "position": position,
        "mask": format!("0x{:08X}", bits::max_value(width) << shift << (32 - 8 * bytes)),
        "action": if counter.down { "DEC" } else { "INC" },
        "repetition": counter.every,
        "min": min as u64, "step": step as u64, "max": max as u64,
    });
    Some((bytes, modifier))
}
