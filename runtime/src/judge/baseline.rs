//! `baseline(result)`: what an earlier run found, and what this run keeps for a later one.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use trafspec_ir::program::{Metric, ResultRef};
use trafspec_ir::source::Span;
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::estimate::{Estimate, Limits};
use super::observations::Observation;
use super::{TestOutcome, Verdict, objection};
use crate::results::ENDLESS;

const NO_BASELINE: &str = "there is no baseline; keep this run's results with `--json FILE`, and give them to a later \
                           run with `--baseline FILE`";

/// What a run found of one result, with how far that can be trusted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BaselineResult {
    /// If this is `None`, `doubt` says why.
    pub value: Option<Quantity>,
    /// The least and the most that the true value can be, if it is not known exactly.
    pub limits: Option<[Exact; 2]>,
    /// Whether those come from a search in which the device kept up with a full port.
    pub is_line_rate: bool,
    /// Why the device may have been better than this. It would then be too easy a mark, so nothing can pass against it.
    pub doubt: Option<String>,
}

/// What the earlier run found of each result that one test's criteria ask of it.
#[derive(Default)]
pub struct Baseline(HashMap<(usize, Span, String), Vec<(ResultRef, BaselineResult)>>);

impl BaselineResult {
    pub fn unusable(why: impl Into<String>) -> Self {
        Self { doubt: Some(why.into()), ..Self::default() }
    }

    /// Keeps what this run observed of a result.
    pub(super) fn of(result: &ResultRef, observation: &Observation, outcome: &TestOutcome) -> Self {
        if let Some(fault) = objection(&[result], outcome, Verdict::Pass) {
            return Self::unusable(fault);
        }
        let estimate = match observation {
            Observation::Known(estimate) => estimate,
            Observation::NothingArrived(why) | Observation::Unmeasured(why) => return Self::unusable(why),
        };
        let is_zero = estimate.measured.value.is_zero();
        // Any device does as well as one that delivered nothing.
        if estimate.is_empty_baseline || (estimate.is_of_no_arrivals && !is_zero) {
            return Self::unusable("nothing arrived");
        }
        if result.metric == Metric::LongestOutage && estimate.most().value >= ENDLESS[0] {
            return Self::unusable("the outage never ended");
        }
        let has_lost = outcome.trial(result.step).is_none_or(|trial| trial.results.has_losses());
        let is_open_to_doubt = may_be_worsened(result.metric, is_zero, has_lost);
        Self {
            value: Some(estimate.measured),
            limits: estimate.limits.as_ref().map(|limits| [limits.least.value, limits.most.value]),
            is_line_rate: estimate.limits.as_ref().is_some_and(|limits| limits.is_line_rate),
            doubt: objection(&[result], outcome, Verdict::Fail).filter(|_| is_open_to_doubt),
        }
    }
}

/// Whether a doubt about the tester could have made this result look worse. Where nothing was lost, only a time can.
pub(crate) fn may_be_worsened(metric: Metric, is_zero: bool, has_lost: bool) -> bool {
    !is_zero && (has_lost || metric.unit() == Unit::Time)
}

impl Baseline {
    pub fn insert(&mut self, result: &ResultRef, found: BaselineResult) {
        self.0.entry((result.step, result.span, result.text.clone())).or_default().push((result.clone(), found));
    }

    fn get(&self, result: &ResultRef) -> Option<&BaselineResult> {
        let alike = self.0.get(&(result.step, result.span, result.text.clone()))?;
        alike.iter().find(|(known, _)| known == result).map(|(_, found)| found)
    }

    /// `now` is what this run observed of the same result.
    pub(super) fn observe(&self, result: &ResultRef, now: &Observation) -> Observation {
        let Some(found) = self.get(result) else { return Observation::Unmeasured(NO_BASELINE.to_owned()) };
        let Some(mut value) = found.value else {
            return Observation::Unmeasured(found.doubt.clone().unwrap_or_else(|| "it has no value".to_owned()));
        };
        if let Observation::Known(now) = now {
            if now.measured.unit != value.unit {
                return Observation::Unmeasured("it has another unit in the baseline".to_owned());
            }
            // A figure that was stored as a decimal is rounded, and an unchanged device must still equal it.
            if (now.measured.value - value.value).abs() <= value.value.abs() / 1_000_000_000_000_000u64.into() {
                value = now.measured;
            }
        }
        let mut estimate = Estimate::exact(value);
        if let Some([least, most]) = found.limits {
            let [least, most] = [least, most].map(|limit| Quantity::new(limit, value.unit));
            let why = format!("that run found it only inexactly, as {value}; its report says why");
            estimate.limits = Some(Limits { least, most, why, is_line_rate: found.is_line_rate });
        }
        Observation::Known(Box::new(estimate))
    }

    /// Why a criterion on these results cannot pass, if one of them is of a baseline that is in doubt.
    pub(super) fn doubt_of_pass(&self, results: &[&ResultRef]) -> Option<String> {
        results.iter().filter(|result| result.baseline).find_map(|result| {
            let doubt = self.get(result).filter(|found| found.value.is_some())?.doubt.as_ref()?;
            Some(format!("`{}` may be too easy a mark, since in that run {doubt}", result.text))
        })
    }
}
