//! OTG's field patterns as generators, and generators as text.

use trafspec_ir::limits;
use trafspec_ir::program::Generator;
use trafspec_wire::{FieldKind, bits};

use super::Notes;
use super::node::{Node, Read};
use crate::common::otg_model::{Member, Unset};

pub(super) const MOST_VALUES: u64 = limits::MEMBERS as u64;

/// The longest list that a field gets in place of something that the config says in a few words.
/// Every value of a byte fits, and so do as many lines of addresses.
pub(super) fn most_spelt_out(width: u32) -> usize {
    if width <= 16 { 256 } else { 64 }
}

/// `None` if the field is left to the tester. `frames` is the flow's count, if it has one.
pub(super) fn read(
    node: &Node,
    member: &Member,
    address: Option<FieldKind>,
    frames: Option<u64>,
    notes: &mut Notes,
) -> Read<Option<Generator>> {
    let default = if let Unset::Value(value) = member.unset { Some(value) } else { None };
    let (most, start) = (bits::max_value(member.width), default.unwrap_or(0));
    let value = |node: &Node, default| node.bits(address, member.width, default);
    let (choice, chosen) = node.chosen("auto")?;
    Ok(Some(match choice {
        "auto" => return Ok(default.map(Generator::Constant)),
        "generated" if !chosen.is_set() || chosen.text()? == "good" => return Ok(None),
        "generated" if member.unset == Unset::Checksum && chosen.text()? == "bad" => Generator::BadChecksum,
        "value" | "custom" => Generator::Constant(value(&chosen, start)?),
        "values" => {
            let values = chosen.items()?.iter().map(|item| value(item, start)).collect::<Read<Vec<_>>>()?;
            if !(1..=limits::MEMBERS).contains(&values.len()) {
                return Err(chosen.wrong("a list of 1 to 65,536 values"));
            }
            shortest(values)
        }
        "increment" | "decrement" => {
            let (start, step) = (value(&chosen.get("start")?, start)?, value(&chosen.get("step")?, 1)?);
            let count = chosen.get("count")?.whole(1, 1)?;
            let counter = WrappingCounter { start, step, count, down: choice == "decrement", width: member.width };
            counter.exactly(frames).unwrap_or_else(|| {
                notes.add(node, "wraps around the field's range, which a counter here cannot; it takes the same steps within the range");
                counter.within_range()
            })
        }
        "random" => {
            let (min, max) = (value(&chosen.get("min")?, 0)?, value(&chosen.get("max")?, most)?);
            if min > max {
                return Err(chosen.get("min")?.wrong("at most `max`"));
            }
            notes.add(node, "draws other values here, and they do not repeat after `count`");
            Generator::Random { min, max, seed: None }
        }
        _ => return Err(node.wrong("a pattern, such as `value`, `values` or `increment`")),
    }))
}

/// An OTG counter, which goes on from 0 when it has passed the field's greatest value.
struct WrappingCounter {
    start: u128,
    step: u128,
    count: u64,
    down: bool,
    width: u32,
}

impl WrappingCounter {
    fn plain(&self, start: u128, count: u64) -> Generator {
        Generator::Counter { start, step: self.step, count, every: 1, down: self.down }
    }

    /// The same values in a few words, if there is a way.
    fn exactly(&self, frames: Option<u64>) -> Option<Generator> {
        let most = bits::max_value(self.width);
        let room = if self.down { self.start } else { most - self.start };
        let fits = |count: u64| room.checked_div(self.step).is_none_or(|steps| u128::from(count - 1) <= steps);
        if fits(self.count) {
            return Some(self.plain(self.start, self.count));
        }
        // The values come round by themselves after this many steps, which may be long before `count`.
        let round = 1_u64.checked_shl(self.width - self.step.trailing_zeros()).unwrap_or(u64::MAX);
        let mut needed = frames.map_or(self.count, |frames| frames.min(self.count));
        if self.count.is_multiple_of(round) || frames.is_some_and(|frames| frames <= self.count) {
            needed = needed.min(round);
        }
        if fits(needed) {
            return Some(self.plain(self.start, needed));
        }
        if needed > MOST_VALUES {
            return None;
        }
        let step = if self.down { self.step.wrapping_neg() } else { self.step };
        let values = (0..needed).map(|turn| self.start.wrapping_add(step.wrapping_mul(turn.into())) & most);
        Some(shortest(values.collect())).filter(|generator| listed(generator) <= most_spelt_out(self.width))
    }

    /// As many of its steps as the field has room for, from the nearest start that leaves that room.
    fn within_range(&self) -> Generator {
        let most = bits::max_value(self.width);
        let steps = u128::from(self.count - 1).min(most / self.step);
        let reach = steps * self.step;
        let start = if self.down { self.start.max(reach) } else { self.start.min(most - reach) };
        self.plain(start, steps as u64 + 1)
    }
}

/// How many values a spec lists for this generator.
pub(super) fn listed(generator: &Generator) -> usize {
    if let Generator::Cycle { values, .. } = generator { values.len() } else { 1 }
}

/// The first round of a list that repeats itself a whole number of times.
fn one_round(mut values: Vec<u128>) -> Vec<u128> {
    let length = values.len();
    let repeats_after = |&round: &usize| length.is_multiple_of(round) && values[round..] == values[..length - round];
    let round = (1..length).find(repeats_after).unwrap_or(length);
    values.truncate(round);
    values
}

/// Finds the counters and the repeats in a list that is not empty.
pub(super) fn shortest(values: Vec<u128>) -> Generator {
    let values = one_round(values);
    let run = values.iter().take_while(|&&value| value == values[0]).count();
    let held = values.len().is_multiple_of(run) && values.chunks(run).all(|run| run.iter().all(|&it| it == run[0]));
    let every = if held { run } else { 1 };
    let values: Vec<u128> = values.into_iter().step_by(every).collect();
    let [start, second, ..] = values[..] else { return Generator::Constant(values[0]) };
    let (step, down, every) = (start.abs_diff(second), second < start, every as u64);
    if values.windows(2).all(|pair| pair[0].abs_diff(pair[1]) == step && (pair[1] < pair[0]) == down) {
        return Generator::Counter { start, step, count: values.len() as u64, every, down };
    }
    Generator::Cycle { values, every }
}

/// After how many frames all of these repeat, or the flow ends. `None` if that is more than a list can hold.
pub(super) fn common_period<'a>(generators: impl Iterator<Item = &'a Generator>, frames: Option<u64>) -> Option<u64> {
    let periods: Vec<u64> = generators.map(|generator| generator.period().unwrap_or(u64::MAX)).collect();
    (1..=MOST_VALUES).find(|&length| Some(length) == frames || periods.iter().all(|&it| length.is_multiple_of(it)))
}
