//! The `why` lines of trials and measures, as each report lists them.

use serde_json::{Value as Json, json};

use super::{Report, count, trial_prefix};
use crate::judge::{TestOutcome, Verdict};
use crate::procedures::{MeasureOutcome, TrialEnd};
use crate::results::Why;

/// Reports for people list so many lines of a trial. JSON has them all.
const LINES_SHOWN: usize = 24;

pub(super) fn shown(lines: &[Why]) -> Vec<String> {
    let mut shown: Vec<String> = lines.iter().take(LINES_SHOWN).map(|line| line.text.clone()).collect();
    if lines.len() > LINES_SHOWN {
        shown.push(format!(
            "{} more lines are not listed; `--json` has them all",
            count((lines.len() - LINES_SHOWN) as u64)
        ));
    }
    shown
}

/// A search makes even a sound device lose frames, so its lines are shown only if something is amiss.
pub(super) fn shown_of_measure(test: &TestOutcome, measure: &MeasureOutcome) -> Vec<String> {
    let has_no_pass = measure.log.iter().all(|trial| trial.end != TrialEnd::Passed);
    let was_unclean = measure.log.iter().any(|trial| matches!(trial.end, TrialEnd::Unclean(_)));
    if has_no_pass || was_unclean || test.verdict() > Verdict::Pass { shown(&measure.why) } else { Vec::new() }
}

/// The lines of all a test's steps, for a report that gives them beside its verdict.
pub(super) fn shown_of_test(test: &TestOutcome) -> Vec<String> {
    let mut lines = Vec::new();
    for trial in &test.trials {
        lines.extend(shown(&trial.results.why).into_iter().map(|line| trial_prefix(trial) + &line));
    }
    for measure in &test.measures {
        lines.extend(shown_of_measure(test, measure).iter().map(|line| format!("measure {}: {line}", measure.name)));
    }
    lines.truncate(LINES_SHOWN + 1);
    lines
}

impl Report<'_> {
    pub(super) fn why_json(&self, lines: &[Why]) -> Json {
        let line = |line: &Why| {
            let traffic = line.traffic.map(|id| &self.program.traffic(id).name);
            json!({ "code": line.code.name(), "traffic": traffic, "text": line.text })
        };
        lines.iter().map(line).collect()
    }
}
