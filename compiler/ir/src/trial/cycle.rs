//! How many frames a stream takes to send everything that it can send.

use num_integer::Integer;

use super::Stream;
use crate::program::Generator;

impl Stream {
    /// After how many frames its fields and sizes repeat together, held at `u64::MAX`. `None` if one is `random`.
    ///
    /// A flow's sequence numbers do not count, since no device chooses by them.
    pub(super) fn cycle(&self) -> Option<u64> {
        if self.replay.is_some() {
            return Some(self.sizes.round());
        }
        let mut cycle = 1u64;
        for generator in self.packet.generators().chain([self.sizes.generator()]) {
            if !matches!(generator, Generator::Sequence { .. }) {
                let period = generator.period()?;
                cycle = (cycle / cycle.gcd(&period)).saturating_mul(period);
            }
        }
        Some(cycle)
    }
}
