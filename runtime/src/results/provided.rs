//! What a back end observes, and so which results it can give.

use trafspec_ir::program::{Metric, Need};

/// The needs that are met, with a reason for some of those that are not.
///
/// A need that nobody has listed is not met. So a result with a new need is "not measured" on every back end until
/// that back end lists it, and never reads as 0.
#[derive(Clone, Debug, Default)]
pub struct Provided {
    /// One bit for each [`Need`] that is not met.
    lacking: u64,
    reasons: Vec<(Need, &'static str)>,
}

fn bit(need: Need) -> u64 {
    1 << need as u32
}

impl Provided {
    /// Provides these and nothing else.
    pub fn only(needs: &[Need]) -> Self {
        let met = needs.iter().fold(0, |bits, &need| bits | bit(need));
        Self { lacking: !met, reasons: Vec::new() }
    }

    /// What is known of a trial whose frames all go through the analyser.
    pub fn by_analyser() -> Self {
        Self::only(&[
            Need::Sent,
            Need::Duration,
            Need::Arrivals,
            Need::Counts,
            Need::Sizes,
            Need::Identity,
            Need::Order,
            Need::Strays,
            Need::Content,
            Need::Headers,
            Need::Fragments,
            Need::Timestamps,
            Need::SharedClock,
            Need::FrameTimes,
            Need::Conversations,
            Need::Replies,
            Need::Parts,
            Need::LinkHeaders,
        ])
    }

    /// Takes a need away, and says why. A result that lacks several needs gets the reason that was given first.
    #[must_use]
    pub fn without(mut self, need: Need, why: &'static str) -> Self {
        self.remove(need, why);
        self
    }

    pub(crate) fn remove(&mut self, need: Need, why: &'static str) {
        self.lacking |= bit(need);
        if self.reasons.iter().all(|&(known, _)| known != need) {
            self.reasons.push((need, why));
        }
    }

    /// Keeps only what `other` provides too.
    pub(crate) fn intersect(&mut self, other: &Self) {
        self.lacking |= other.lacking;
        for &(need, why) in &other.reasons {
            self.remove(need, why);
        }
    }

    /// Why this result cannot be measured, or `None` if it can.
    pub fn why_unmeasured(&self, metric: Metric) -> Option<String> {
        self.why_lacking(metric.needs())
    }

    /// Why one of these needs is not met, or `None` if all are.
    pub fn why_lacking(&self, needs: &[Need]) -> Option<String> {
        let lacking = needs.iter().find(|&&need| self.lacking & bit(need) != 0)?;
        match self.reasons.iter().find(|(need, _)| needs.contains(need)) {
            Some(&(_, why)) => Some(why.to_owned()),
            None => Some(format!("this back end does not see {}", lacking.describe())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_back_end_that_lists_nothing_measures_nothing() {
        for &(name, metric) in Metric::ALL {
            assert!(Provided::only(&[]).why_unmeasured(metric).is_some(), "{name}");
        }
    }

    #[test]
    fn a_result_is_measured_only_if_all_its_needs_are_met() {
        let counters = Provided::only(&[Need::Sent, Need::Arrivals, Need::Counts]).without(Need::Order, "no order");
        assert_eq!(counters.why_unmeasured(Metric::Loss), None);
        assert_eq!(counters.why_unmeasured(Metric::Reordered).unwrap(), "no order");
        let unexplained = counters.why_unmeasured(Metric::Duplicates).unwrap();
        assert_eq!(unexplained, "this back end does not see which frame each arrival is");
    }
}
