//! What every report says of a search.

use super::stored::{StoredRound, StoredSearch};
use super::{count, why};
use crate::judge::Verdict;

impl StoredSearch {
    /// What it found, in words.
    pub fn finding(&self) -> String {
        let found = self.value_text.as_deref().unwrap_or_default();
        let values = count(self.values);
        match self.end.as_str() {
            "found" => format!("{found}, the last of its {values} values to pass"),
            "all_passed" => format!("{found}, the end of its list, so the device may take more"),
            "none_passed" => format!("none of its {values} values passed"),
            _ => "no result".to_owned(),
        }
    }

    /// What the tester saw in the easiest round that failed.
    pub fn why_lines(&self) -> Vec<String> {
        // Bisection tries each value below those that have failed.
        let Some(round) = self.rounds.iter().rfind(|round| round.verdict == Verdict::Fail) else { return Vec::new() };
        why::shown_of_test(&round.test).iter().map(|line| format!("at {}, {line}", round.value_text)).collect()
    }
}

impl StoredRound {
    /// Its verdict, with the first criterion that failed or the reason why it is invalid.
    pub fn outcome(&self) -> String {
        if let Some(reason) = &self.reason {
            return format!("invalid: {reason}");
        }
        let Some(check) = self.test.checks.iter().find(|check| check.verdict == Verdict::Fail) else {
            return "passed".to_owned();
        };
        match check.reason.clone().or_else(|| check.comparison()) {
            Some(detail) => format!("failed {} ({detail})", check.title()),
            None => format!("failed {}", check.title()),
        }
    }
}
