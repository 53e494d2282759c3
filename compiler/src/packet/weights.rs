//! The weights of a `mix`, which are published as counts, as percentages and as fractions.

use trafspec_ir::limits;
use trafspec_ir::units::{Exact, Quantity, Unit};

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error, warning};
use crate::value::Given;

/// How far a share may move when its exact round would be too long: a thousandth of a percentage point.
const ROUNDING: f64 = 1e-5;
/// What floating point may add to a share that is exact.
const NOISE: f64 = 1e-13;

impl Compiler<'_> {
    /// How many frames of each value one round has.
    pub(super) fn mix_weights(&mut self, list: &Given) -> Outcome<Vec<u64>> {
        let items: Vec<Given> = list.items()?.iter().map(|item| list.with(item)).collect();
        if items.iter().all(|item| item.integer().is_ok()) {
            return items.iter().map(|item| item.whole("a weight", 0, u32::MAX.into())).collect();
        }
        let weights: Vec<Quantity> = items.iter().map(weight).collect::<Outcome<_>>()?;
        let is_used = |unit| weights.iter().any(|weight| weight.unit == unit && !weight.value.is_zero());
        if is_used(Unit::Ratio) && is_used(Unit::Number) {
            return error(list.span, "some of these weights are percentages and some are plain numbers")
                .help("write them all with `%`, or all without")
                .fail();
        }
        let total: f64 = weights.iter().map(|weight| weight.value.to_f64()).sum();
        if total == 0.0 {
            return Ok(vec![0; weights.len()]);
        }
        // Published percentages are rounded, so they often miss 100% by a little.
        if is_used(Unit::Ratio) && (total - 1.0).abs() > 0.011 {
            let problem = warning(list.span, format!("these weights add up to {:.1}%, not 100%", total * 100.0));
            self.report.add(problem.help("they are taken as proportions; check that none is missing or mistyped"));
        }
        let shares: Vec<f64> = weights.iter().map(|weight| weight.value.to_f64() / total).collect();
        for tolerance in [NOISE, ROUNDING] {
            if let Some(counts) = self.shortest_round(&shares, tolerance, list)? {
                return Ok(counts);
            }
        }
        error(list.span, "no round of up to 65,536 frames has these proportions")
            .help("round the weights, and leave out any below 0.002%")
            .fail()
    }

    /// The counts of the shortest round in which each value has its share.
    ///
    /// 58.5%, 33% and 8.5% first fit a round of 200 frames, as 117, 66 and 17. The exact round of 58.333%, 33.333% and
    /// 8.333% is too long, and within `ROUNDING` they fit one of 12 frames, as 7, 4 and 1.
    fn shortest_round(&mut self, shares: &[f64], tolerance: f64, list: &Given) -> Outcome<Option<Vec<u64>>> {
        let mut counts = Vec::new();
        for frames in 1..=limits::MEMBERS as u64 {
            counts.clear();
            counts.extend(shares.iter().map_while(|&share| count_in_round(share, frames, tolerance)));
            // Trying a count is far cheaper than a step of evaluation, so it is paid for in bulk.
            self.charge(counts.len() / 16 + usize::from(frames % 64 == 0), list.span)?;
            if counts.len() == shares.len() && counts.iter().sum::<u64>() == frames {
                return Ok(Some(counts));
            }
        }
        Ok(None)
    }
}

/// The frames that have this share of a round, if a whole number does. A share above 0 never gets none.
fn count_in_round(share: f64, frames: u64, tolerance: f64) -> Option<u64> {
    let count = (share * frames as f64).round();
    let is_near = (count / frames as f64 - share).abs() <= tolerance;
    let is_lost = count == 0.0 && share > 0.0;
    (is_near && !is_lost).then_some(count as u64)
}

fn weight(given: &Given) -> Outcome<Quantity> {
    let Some(weight) = given.value.quantity().filter(|weight| weight.unit.is_scalar()) else {
        return given.mismatch("a weight, such as `7` or `58.5%`").fail();
    };
    if weight.value < Exact::ZERO {
        return error(given.span, format!("a weight must be at least 0, but this is {weight}")).fail();
    }
    Ok(weight)
}
