//! How heavily streams load a link over time.

use super::Stream;
use crate::units::{BitRate, Exact, Time};

/// The first moment at which a sum over running streams is highest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peak {
    pub value: Exact,
    pub at: Time,
}

impl Peak {
    /// The peak of a sum of values, each of which holds from a start until just before an end.
    pub fn of(spans: impl IntoIterator<Item = (Time, Time, Exact)>) -> Self {
        // Unrelated fractions would outgrow any integer. Rounding each down keeps a link at exactly 100% legal.
        let grain = Exact::whole(1_000_000_000_000);
        let mut changes: Vec<(Time, Exact)> = Vec::new();
        for (start, end, value) in spans.into_iter().filter(|(start, end, _)| start < end) {
            let grains = (value * grain).floor();
            changes.extend([(start, grains), (end, -grains)]);
        }
        changes.sort_unstable();
        let (mut level, mut peak) = (Exact::ZERO, Self::default());
        for (at, change) in changes {
            level += change;
            if level > peak.value {
                peak = Self { value: level, at };
            }
        }
        Self { value: peak.value / grain, ..peak }
    }

    /// The peak of the layer-1 bit rate of these streams.
    pub fn load<'a>(streams: impl IntoIterator<Item = &'a Stream>) -> Self {
        Self::of(streams.into_iter().map(|stream| (stream.start, stream.end(), stream.bit_rate().0)))
    }

    pub fn bit_rate(self) -> BitRate {
        BitRate(self.value)
    }
}
