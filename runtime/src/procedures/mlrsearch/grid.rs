//! The loads that a search may try.

use trafspec_ir::units::Exact;

/// Loads are rounded to this many bits, so that rates made from them stay small fractions.
const SIGNIFICANT_BITS: i32 = 30;

/// Neighbours lie this much closer than the width, so that rounding cannot take them further apart than it.
const MARGIN: f64 = 0.9999;

/// Loads at equal ratios, numbered from 1 for the lowest up to `top` for the most that can be offered.
///
/// Any two neighbours are within the width, and all goals use the same loads, so that each gains from the others' trials.
#[derive(Clone, Copy, Debug)]
pub struct LoadGrid {
    /// The logarithm of the ratio between neighbours.
    spacing: f64,
    pub top: usize,
}

impl LoadGrid {
    /// `least` is a share of the most, and above 0.
    pub fn new(width: Exact, least: Exact) -> Self {
        let spacing = -(1.0 - width.to_f64() * MARGIN).ln();
        Self { spacing, top: 1 + (-least.to_f64().ln() / spacing) as usize }
    }

    /// A load as a share of the most. Number 0 stands for no load.
    pub fn share(&self, number: usize) -> Exact {
        if number == 0 {
            return Exact::ZERO;
        }
        let share = (-self.spacing * (self.top - number) as f64).exp();
        let bits = SIGNIFICANT_BITS - share.log2().floor() as i32;
        Exact::ratio((share * 2f64.powi(bits)).round() as i128, 1 << bits)
    }

    /// The number of the highest load that is not above this share, or 0.
    pub(super) fn at_or_below(&self, share: Exact) -> usize {
        let below_top = (-share.to_f64().ln() / self.spacing).ceil();
        self.top.saturating_sub(below_top as usize)
    }
}
