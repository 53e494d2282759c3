//! Generators: values that depend on a frame's index.

use trafspec_ir::program::Generator;

use super::scalar_bits;
use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error};
use crate::value::{Element, Given, Value, sequence};

pub(crate) const GENERATORS: Builtins = &[
    ("inc", |_, a| counter(a, false)),
    ("dec", |_, a| counter(a, true)),
    ("cycle", cycle),
    ("random", |_, a| random(a)),
    ("mix", mix),
];

/// The bits of a value that must be of one kind with those before it.
fn alike(element: &mut Element, given: &Given) -> Outcome<u128> {
    let (next, bits) = scalar_bits(given)?;
    *element = element.unify(next).ok_or_else(|| given.mismatch(element.describe()))?;
    Ok(bits)
}

fn every(given: Option<Given>) -> Outcome<u64> {
    given.map_or(Ok(1), |every| every.whole("`every`", 1, u64::MAX))
}

fn counter(arguments: &Arguments, down: bool) -> Outcome<Value> {
    let ([start, count], [step, repeats]) = arguments.take(["start", "count"], ["step", "every"])?;
    let (mut element, start) = scalar_bits(&start)?;
    let step = match step {
        None => 1,
        Some(step) => match step.value.quantity() {
            Some(number) if number.value.is_negative() => {
                return error(step.span, "a step cannot be negative")
                    .help("`inc` counts up and `dec` counts down")
                    .fail();
            }
            Some(number) if number.unit.is_scalar() => scalar_bits(&step)?.1,
            _ => alike(&mut element, &step)?,
        },
    };
    let generator =
        Generator::Counter { start, step, count: count.whole("`count`", 1, u64::MAX)?, every: every(repeats)?, down };
    Ok(sequence(if down { "dec" } else { "inc" }, element, generator))
}

fn values(compiler: &mut Compiler, list: &Given) -> Outcome<(Element, Vec<u128>)> {
    let items = list.items()?;
    compiler.charge(list.value.weight(), list.span)?;
    let first = items.first().ok_or_else(|| error(list.span, "a generator needs at least one value"))?;
    let (mut element, _) = scalar_bits(&list.with(first))?;
    let values = items.iter().map(|item| alike(&mut element, &list.with(item))).collect::<Outcome<_>>()?;
    Ok((element, values))
}

fn cycle(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    if let Some(first) = arguments.list.first().filter(|first| first.name.is_none()) {
        first.given.items()?;
    }
    let ([list], [repeats]) = arguments.take(["list"], ["every"])?;
    let (element, values) = values(compiler, &list)?;
    Ok(sequence("cycle", element, Generator::Cycle { values, every: every(repeats)? }))
}

fn random(arguments: &Arguments) -> Outcome<Value> {
    let ([least, most], [seed]) = arguments.take(["min", "max"], ["seed"])?;
    let (mut element, min) = scalar_bits(&least)?;
    let max = alike(&mut element, &most)?;
    if min > max {
        return error(
            arguments.span,
            format!("the least value, {}, is above the greatest, {}", least.value, most.value),
        )
        .help("write `random(min, max)`")
        .fail();
    }
    let seed = seed.map(|seed| seed.whole("a seed", 0, u64::MAX)).transpose()?;
    Ok(sequence("random", element, Generator::Random { min, max, seed }))
}

fn mix(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let [list, shares] = arguments.exactly(["values", "weights"])?;
    let (element, values) = values(compiler, &list)?;
    if shares.items()?.len() != values.len() {
        let message = format!("there are {} values but {} weights", values.len(), shares.items()?.len());
        return error(shares.span, message).help("give each value one weight").fail();
    }
    let weights = compiler.mix_weights(&shares)?;
    // A weight of 0 lets a param switch a value off.
    let (values, weights): (Vec<_>, Vec<_>) = values.into_iter().zip(weights).filter(|(_, weight)| *weight > 0).unzip();
    if values.is_empty() {
        return error(shares.span, "at least one weight must be above 0").fail();
    }
    Ok(sequence("mix", element, Generator::Mix { values, weights }))
}
