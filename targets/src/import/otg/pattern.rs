//! OTG's field patterns as generators, and generators as text.

use trafspec_ir::limits;
use trafspec_ir::program::Generator;
use trafspec_wire::{FieldKind, bits};

use super::Notes;
use super::node::{Node, Read};
use crate::common::otg_model::{Member, Unset};

pub(super) const MOST_VALUES: u64 = limits::MEMBERS as u64;

/// `None` if the field is left to the tester.
pub(super) fn read(
    node: &Node,
    member: &Member,
    address: Option<FieldKind>,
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
            let (count, down) = (chosen.get("count")?.whole(1, 1)?, choice == "decrement");
            let fitting = (if down { start } else { most - start }).checked_div(step).unwrap_or(u128::MAX);
            if u128::from(count - 1) <= fitting {
                Generator::Counter { start, step, count, every: 1, down }
            } else if count <= MOST_VALUES {
                let step = if down { step.wrapping_neg() } else { step };
                shortest((0..count).map(|n| start.wrapping_add(step.wrapping_mul(n.into())) & most).collect())
            } else {
                notes.add(node, "runs past the field's range; here it starts again at that point");
                Generator::Counter { start, step, count: fitting as u64 + 1, every: 1, down }
            }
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

/// Finds the counters and the repeats in a list that is not empty.
pub(super) fn shortest(values: Vec<u128>) -> Generator {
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
