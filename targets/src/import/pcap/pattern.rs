//! The generator behind a field's values. No list here is empty.

use std::cmp::Reverse;

use num_integer::Integer;
use trafspec_ir::limits;
use trafspec_ir::program::Generator;
use trafspec_wire::FieldKind;

use crate::import::spec_text::imix;

const LONGEST_CYCLE: usize = 64;
/// So few values are listed even if they never repeat.
pub(super) const FEW: usize = 4;
const MOST_MIXED: usize = 8;

/// A generator that gives just these values.
pub(super) fn exact(values: &[u128]) -> Option<Generator> {
    let Some(first_change) = values.iter().position(|&value| value != values[0]) else {
        return Some(Generator::Constant(values[0]));
    };
    let changes = (first_change..values.len()).filter(|&at| values[at] != values[at - 1]);
    let every = changes.fold(first_change, |every, at| if every == 1 { 1 } else { every.gcd(&at) });
    let held: Vec<u128> = values.iter().copied().step_by(every).collect();
    counter(&held, every as u64).or_else(|| {
        let period = period(&held);
        let repeats = held.len() >= 2 * period || held.len() >= period + 16;
        let round = &held[..period];
        let listed = (repeats && period <= LONGEST_CYCLE || values.len() <= FEW)
            .then(|| Generator::Cycle { values: round.to_vec(), every: every as u64 });
        (repeats && every == 1).then(|| mix(round)).flatten().or(listed)
    })
}

fn counter(values: &[u128], every: u64) -> Option<Generator> {
    let (start, second) = (values[0], values[1]);
    let (step, down) = (start.abs_diff(second), second < start);
    let moves = |pair: &&[u128]| pair[0].abs_diff(pair[1]) == step && (pair[1] < pair[0]) == down;
    let count = 1 + values.windows(2).take_while(moves).count();
    let repeats = values[count..] == values[..values.len() - count];
    (step > 0 && repeats).then_some(Generator::Counter { start, step, count: count as u64, every, down })
}

/// The least shift that leaves the values as they are, by the prefix function.
fn period(values: &[u128]) -> usize {
    let mut borders = vec![0; values.len()];
    for at in 1..values.len() {
        let mut border = borders[at - 1];
        while border > 0 && values[at] != values[border] {
            border = borders[border - 1];
        }
        borders[at] = border + usize::from(values[at] == values[border]);
    }
    values.len() - borders[values.len() - 1]
}

fn mix(round: &[u128]) -> Option<Generator> {
    let mut pairs = tally(round);
    if pairs.len() == round.len() || pairs.len() > LONGEST_CYCLE || round.len() > limits::MEMBERS {
        return None;
    }
    // The order of the list settles ties, so the likely ones are tried.
    let first_turn = |&(value, _): &(u128, u64)| round.iter().position(|&it| it == value);
    (0..4).find_map(|order| {
        match order {
            0 => {}
            1 => pairs.reverse(),
            2 => pairs.sort_by_key(first_turn),
            _ => pairs.sort_by_key(|pair| (pair.1, first_turn(pair))),
        }
        let (values, weights): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        (Generator::mix_round(&values, &weights) == round).then_some(Generator::Mix { values, weights })
    })
}

/// Each value and how often it occurs, from the least value up.
pub(super) fn tally(values: &[u128]) -> Vec<(u128, u64)> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64)).collect()
}

/// Something like these values, and what it keeps of them. `kind` is `None` for sizes.
pub(super) fn similar(values: &[u128], kind: Option<FieldKind>) -> (Generator, &'static str) {
    let mut pairs = tally(values);
    let (min, max) = (pairs[0].0, pairs[pairs.len() - 1].0);
    if pairs.len() <= MOST_MIXED {
        return (weighted(pairs), "mixed in about their proportions");
    }
    let step = pairs.windows(2).fold(0, |step: u128, pair| step.gcd(&(pair[1].0 - pair[0].0)));
    let steps = |down: bool| {
        values.windows(2).filter(move |pair| pair[0].abs_diff(pair[1]) == step && (pair[1] < pair[0]) == down).count()
    };
    let dense = (max - min) / step < 2 * pairs.len() as u128;
    if dense && (steps(false).max(steps(true)) > values.len() / 2 || step > 1 || period(values) <= values.len() / 2) {
        let (down, count) = (steps(true) > values.len() / 2, ((max - min) / step) as u64 + 1);
        let start = if down { max } else { min };
        return (Generator::Counter { start, step, count, every: 1, down }, "counted through their range");
    }
    let random = (Generator::Random { min, max, seed: None }, "drawn at random from their range");
    let mean = |values: &[u128]| values.iter().sum::<u128>() / values.len() as u128;
    match kind {
        None if mean(values).abs_diff((min + max) / 2) * 20 <= max - min => random,
        None => {
            let mut sorted = values.to_vec();
            sorted.sort_unstable();
            let shares = sorted.chunks(sorted.len().div_ceil(MOST_MIXED));
            let means: Vec<u128> = shares.flat_map(|share| std::iter::repeat_n(mean(share), share.len())).collect();
            (weighted(tally(&means)), "mixed to about their mean")
        }
        Some(FieldKind::Number) => random,
        Some(FieldKind::Ipv4 | FieldKind::Ipv6) if pairs.len() > LONGEST_CYCLE => random,
        // The first byte of a MAC says whether it is a group's.
        Some(FieldKind::Mac) if pairs.len() > LONGEST_CYCLE && min >> 40 == max >> 40 => random,
        Some(_) => {
            pairs.sort_by_key(|&(_, count)| Reverse(count));
            pairs.truncate(MOST_MIXED);
            (weighted(pairs), "the commonest values are mixed")
        }
    }
}

fn weighted(pairs: Vec<(u128, u64)>) -> Generator {
    let total: u64 = pairs.iter().map(|&(_, count)| count).sum();
    let (values, counts): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    if let Generator::Mix { values: sizes, weights } = imix()
        && sizes == values
        && counts.iter().zip(weights).all(|(count, weight)| (count * 12).abs_diff(weight * total) * 8 < total)
    {
        return imix();
    }
    let scaled = |count: u64| if total <= 100 { count } else { ((count * 100 + total / 2) / total).max(1) };
    let divisor = counts.iter().fold(0, |divisor: u64, &count| divisor.gcd(&scaled(count)));
    Generator::Mix { values, weights: counts.into_iter().map(|count| scaled(count) / divisor).collect() }
}
