//! Values that depend on a frame's index.

use std::borrow::Cow;

use num_integer::Integer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::signature::TrialTag;

use super::Side;

/// The value of a field, or a frame's size in bytes, for each index. Addresses are their bits.
/// A value has up to 128 bits, so not every JSON reader keeps it exact.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Generator {
    Constant(u128),
    /// `start ± step * ((n / every) mod count)`
    Counter {
        start: u128,
        step: u128,
        count: u64,
        every: u64,
        down: bool,
    },
    Cycle {
        values: Vec<u128>,
        every: u64,
    },
    /// With no seed, one is derived from the stream's name and the field.
    Random {
        min: u128,
        max: u128,
        seed: Option<u64>,
    },
    Mix {
        values: Vec<u128>,
        weights: Vec<u64>,
    },
    /// `checksum = bad`.
    BadChecksum,
    /// `base | source & mask`: the MAC of a multicast group that varies.
    Masked {
        base: u128,
        mask: u128,
        source: Box<Generator>,
    },
    /// `start + step * n` modulo 2^32, whatever the order: a sequence number of one side of a flow.
    Sequence {
        start: u32,
        step: u32,
        side: Side,
    },
}

/// The finaliser of SplitMix64: a bijection in which every input bit moves every output bit.
#[inline]
pub fn scramble(mut value: u64) -> u64 {
    value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

impl Generator {
    /// The value, if it is the same in every frame.
    pub fn constant(&self) -> Option<u128> {
        self.bounds().filter(|(least, most)| least == most && *self != Self::BadChecksum).map(|(least, _)| least)
    }

    /// The least and the greatest value. `None` if a counter goes below 0 or beyond 128 bits, or there is no value.
    pub fn bounds(&self) -> Option<(u128, u128)> {
        match self {
            Self::Constant(value) => Some((*value, *value)),
            &Self::Counter { start, step, count, down, .. } => {
                let reach = step.checked_mul(count.checked_sub(1)?.into())?;
                Some(if down { (start.checked_sub(reach)?, start) } else { (start, start.checked_add(reach)?) })
            }
            Self::Cycle { values, .. } | Self::Mix { values, .. } => {
                Some((*values.iter().min()?, *values.iter().max()?))
            }
            Self::Random { min, max, .. } => (min <= max).then_some((*min, *max)),
            Self::BadChecksum => Some((0, 0xffff)),
            Self::Sequence { .. } => Some((0, u32::MAX.into())),
            Self::Masked { base, mask, source } => {
                source.bounds()?;
                Some((*base, base | mask))
            }
        }
    }

    /// After how many frames the values repeat, held at `u64::MAX`. `None` for `random`, which does not.
    pub fn period(&self) -> Option<u64> {
        match self {
            _ if self.constant().is_some() => Some(1),
            Self::Constant(_) | Self::BadChecksum => Some(1),
            Self::Counter { count, every, .. } => Some(count.saturating_mul(*every)),
            Self::Cycle { values, every } => Some((values.len() as u64).saturating_mul(*every)),
            Self::Mix { weights, .. } => Some(reduced(weights).fold(0, u64::saturating_add)),
            Self::Random { .. } | Self::Sequence { .. } => None,
            Self::Masked { source, .. } => source.period(),
        }
    }

    /// Each trial moves the sequence numbers far from the last one's. An export has tag 0, which moves nothing.
    pub fn in_trial(&self, tag: TrialTag) -> Cow<'_, Self> {
        if let Self::Masked { base, mask, source } = self
            && let Cow::Owned(moved) = source.in_trial(tag)
        {
            return Cow::Owned(Self::Masked { base: *base, mask: *mask, source: Box::new(moved) });
        }
        let &Self::Sequence { start, step, side } = self else { return Cow::Borrowed(self) };
        let spread: u32 = if side == Side::Client { 0x9e37_79b1 } else { 0x85eb_ca6b };
        Cow::Owned(Self::Sequence { start: start.wrapping_add(spread.wrapping_mul(tag.number().into())), step, side })
    }

    /// One round of a `mix`. The k-th of a value's w turns falls at (k + 1/2) / w of the round; ties go in list order.
    pub fn mix_round(values: &[u128], weights: &[u64]) -> Vec<u128> {
        let mut turns: Vec<(u64, u64, u128)> = (values.iter().zip(reduced(weights)))
            .flat_map(|(&value, weight)| (0..weight).map(move |turn| (2 * turn + 1, weight, value)))
            .collect();
        turns.sort_by(|a, b| (a.0 * b.1).cmp(&(b.0 * a.1)));
        turns.into_iter().map(|(.., value)| value).collect()
    }

    /// Gives an unseeded `random` the seed that `names` stand for.
    pub(crate) fn seed_from(&mut self, names: &[&str]) {
        if let Self::Random { seed: seed @ None, .. } = self {
            let bytes = names.iter().flat_map(|name| name.bytes().chain([0]));
            *seed = Some(bytes.fold(1, |seed, byte| scramble(seed ^ u64::from(byte))));
        }
    }
}

fn reduced(weights: &[u64]) -> impl Iterator<Item = u64> {
    let divisor = weights.iter().fold(0, |divisor: u64, weight| divisor.gcd(weight)).max(1);
    weights.iter().map(move |weight| weight / divisor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mix_holds_its_weights_and_spreads_them() {
        let round = Generator::mix_round(&[64, 594, 1518], &[14, 8, 2]);
        assert_eq!(round, [64, 594, 64, 64, 594, 64, 1518, 594, 64, 64, 594, 64]);
    }
}
