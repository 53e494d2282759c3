//! How many frames a stream takes to send everything that it can send.

use num_integer::Integer;

use super::Stream;
use crate::program::Generator;

impl Stream {
    /// After how many frames its fields and sizes repeat together, held at `u64::MAX`. `None` if one is `random`.
    ///
    /// A flow's sequence numbers do not count, since no device chooses by them.
    pub(super) fn cycle(&self) -> Option<u64> {
        match &self.replay {
            Some(playback) => Some(common_period(playback.generators())?.saturating_mul(self.sizes.round())),
            None => common_period(self.packet.generators().chain([self.sizes.generator()])),
        }
    }
}

fn common_period<'a>(generators: impl Iterator<Item = &'a Generator>) -> Option<u64> {
    let mut common = 1u64;
    for generator in generators {
        if !matches!(generator, Generator::Sequence { .. }) {
            let period = generator.period()?;
            common = (common / common.gcd(&period)).saturating_mul(period);
        }
    }
    Some(common)
}
