//! The `why` lines of trials and measures, as each report lists them.

use super::count;
use super::stored::{StoredMeasure, StoredSearch, StoredTest, StoredWhy};
use crate::judge::Verdict;

/// Reports for people list so many lines of a trial. JSON has them all.
const LINES_SHOWN: usize = 24;

pub(super) fn shown(lines: &[StoredWhy]) -> Vec<String> {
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
pub(super) fn shown_of_measure(test: &StoredTest, measure: &StoredMeasure) -> Vec<String> {
    let has_no_pass = measure.log.iter().all(|trial| trial.end != "passed");
    let was_unclean = measure.log.iter().any(|trial| trial.end == "lossy" && trial.reason.is_some());
    if has_no_pass || was_unclean || test.verdict > Verdict::Pass { shown(&measure.why) } else { Vec::new() }
}

/// Likewise, the failed rounds of a search need explaining only if its test did not pass.
pub(super) fn shown_of_search(test: &StoredTest, search: &StoredSearch) -> Vec<String> {
    if test.verdict > Verdict::Pass { search.why_lines() } else { Vec::new() }
}

/// The lines of all a test's steps, for a report that gives them beside its verdict.
pub(super) fn shown_of_test(test: &StoredTest) -> Vec<String> {
    let mut lines = Vec::new();
    for trial in &test.trials {
        lines.extend(shown(&trial.why).into_iter().map(|line| trial.prefix() + &line));
    }
    for measure in test.measures.values() {
        lines.extend(shown_of_measure(test, measure).iter().map(|line| format!("measure {}: {line}", measure.name)));
    }
    for (name, search) in test.searches.iter() {
        lines.extend(shown_of_search(test, search).iter().map(|line| format!("search {name}: {line}")));
    }
    lines.truncate(LINES_SHOWN + 1);
    lines
}
