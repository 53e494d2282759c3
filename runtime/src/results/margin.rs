//! Results that are known only to lie within limits.

use trafspec_ir::program::{Metric, PortId, ResultRef};
use trafspec_ir::units::{Exact, Quantity};

use super::stalls::STALLED;
use super::summary::port_asked_about;
use super::uncertain::Spread;
use super::{Summary, TrialResults};

/// How far the truth may be from what was measured. A criterion that this could overturn is invalid.
#[derive(Clone, Debug)]
pub(crate) struct Margin {
    pub metrics: fn(Metric) -> bool,
    /// If it is about one port, results of other ports are exact.
    pub port: Option<PortId>,
    pub below: Exact,
    pub above: Exact,
    pub why: String,
}

impl Margin {
    /// So many frames may have gone uncounted at a port.
    pub fn more(metrics: fn(Metric) -> bool, port: PortId, frames: u64, why: String) -> Self {
        Self { metrics, port: Some(port), below: Exact::ZERO, above: frames.into(), why }
    }

    /// Whether frames may have arrived unseen, on `port` if there is one.
    pub fn hides_strays(&self, port: Option<PortId>) -> bool {
        let is_there = self.port.zip(port).is_none_or(|(one, other)| one == other);
        is_there && (self.metrics)(Metric::Misdirected) && self.above.is_positive()
    }

    /// So many frames that were not recognised, on any port, may have gone astray.
    pub fn more_misdirected(frames: u64, why: &str) -> Self {
        Self { port: None, ..Self::more(|metric| metric == Metric::Misdirected, PortId(0), frames, why.to_owned()) }
    }
}

impl TrialResults {
    /// Those of the back end, and those of the links that were down.
    pub(crate) fn all_margins(&self) -> impl Iterator<Item = &Margin> {
        self.margins.iter().chain(&self.events.margins)
    }

    /// The least and the most that a result may be, and why it is not exact. It was read from `summary`.
    pub(crate) fn limits(
        &self,
        result: &ResultRef,
        measured: Quantity,
        summary: &Summary,
    ) -> Option<([Quantity; 2], &str)> {
        if let Some(least) = self.least_without_stalls(result, measured, summary) {
            return Some(([least, measured], STALLED));
        }
        let port = port_asked_about(&result.subject, result.at);
        let margins = self.all_margins().filter(|margin| {
            (margin.metrics)(result.metric) && margin.port.zip(port).is_none_or(|(one, other)| one == other)
        });
        let mut spreads = self.spreads(result, measured.value);
        spreads.extend(margins.map(|margin| Spread { below: margin.below, above: margin.above, why: &margin.why }));
        let why = spreads.first()?.why;
        let below: Exact = spreads.iter().map(|spread| spread.below).sum();
        let above: Exact = spreads.iter().map(|spread| spread.above).sum();
        let limits = [(measured.value - below).max(Exact::ZERO), measured.value + above];
        Some((limits.map(|value| Quantity { value, ..measured }), why))
    }
}
