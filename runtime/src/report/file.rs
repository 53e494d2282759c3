//! The results file as a whole: writing it, and reading only one that can be trusted.

use std::io;

use ring::digest::Digest;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use trafspec_ir::source::Problem;

use super::head::Head;
use super::stored::{StoredCheck, StoredTest, quantity};
use super::{FORMAT, Report, checksum};
use crate::judge::Verdict;

/// One test as it stands in the file. The file is written after each test, so this is worked out only once.
pub(super) struct TestJson {
    text: String,
    digest: Digest,
}

/// Gives a test as it is stored, and as a reader of that text will find it.
pub(super) fn store(test: &Json) -> serde_json::Result<(StoredTest, TestJson)> {
    // A line break within a string is escaped, so these are all between values.
    let text = format!("{test:#}").replace('\n', "\n    ");
    // A number may be read back with another last bit, and the checksum must be the reader's.
    let read_back: Json = serde_json::from_str(&text)?;
    Ok((StoredTest::read(&read_back)?, TestJson { text, digest: checksum::digest(&read_back) }))
}

impl Report {
    pub fn write_json(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut head = json!({ "format": FORMAT, "verdict": self.verdict() });
        if let (Some(keys), Json::Object(others)) = (head.as_object_mut(), serde_json::to_value(&self.head)?) {
            keys.extend(others);
        }
        let tests = self.json.as_ref().ok_or_else(|| io::Error::other("these results were not kept as JSON"))?;
        let digest = checksum::digest(&head);
        head["checksum"] = checksum::in_hex([&digest].into_iter().chain(tests.iter().map(|it| &it.digest))).into();
        let head = format!("{head:#}");
        write!(out, "{},\n  \"tests\": [", head.strip_suffix("\n}").unwrap_or(&head))?;
        for (at, test) in tests.iter().enumerate() {
            write!(out, "{}\n    {}", if at == 0 { "" } else { "," }, test.text)?;
        }
        writeln!(out, "\n  ]\n}}")
    }

    /// Reads what `run`, `verify` or an IxExplorer script wrote.
    pub fn from_json(text: &str) -> Result<Self, Problem> {
        let mut head: Json = serde_json::from_str(text).map_err(not_results)?;
        let Some(keys) = head.as_object_mut().filter(|keys| keys.contains_key("verdict")) else {
            return Err(not_results("it has no verdict"));
        };
        let format = keys.get("format").and_then(Json::as_u64).ok_or_else(|| not_results("it has no format"))?;
        if format != u64::from(FORMAT) {
            let message = format!("results of format {format} are not known to this trafspec");
            return Err(Problem::error(message).help("use a newer trafspec"));
        }
        let Some(Json::Array(tests)) = keys.remove("tests") else { return Err(not_results("it has no tests")) };
        let stored_checksum = keys.remove("checksum");
        // The release that added the checksum also added these keys.
        let needs_checksum = keys.contains_key("started") || tests.iter().any(|test| test.get("took").is_some());
        let has_checksum = stored_checksum.is_some() || needs_checksum;
        if has_checksum {
            let digests: Vec<Digest> = [&head].into_iter().chain(&tests).map(checksum::digest).collect();
            if stored_checksum != Some(checksum::in_hex(&digests).into()) {
                return Err(edited("its content does not match its checksum"));
            }
        }

        let mut report = Self::with_head(Head::deserialize(&head).map_err(not_results)?);
        for test in &tests {
            let (stored, json) = store(test).map_err(not_results)?;
            if !has_checksum {
                check_verdict(&stored)?;
            }
            report.push(stored, Some(json));
        }
        if head["verdict"] != json!(report.verdict()) {
            return Err(edited("its verdict is not that of its tests"));
        }
        Ok(report)
    }
}

/// Results without a checksum can still show an edit, by a verdict that is better than what stands behind it.
fn check_verdict(test: &StoredTest) -> Result<(), Problem> {
    let has_fault = !test.reasons.is_empty()
        || test.trials.iter().any(|trial| !trial.tester.faults.is_empty())
        || test.measures.values().any(|measure| measure.invalid.is_some());
    let of_the_run = if has_fault { Verdict::Invalid } else { Verdict::Measured };
    let least = test.checks.iter().map(|check| check.verdict).fold(of_the_run, Verdict::max);
    let has_no_evidence = test.verdict == Verdict::Pass && test.checks.is_empty();
    if test.verdict < least || has_no_evidence {
        return Err(edited(&format!("the verdict of test `{}` is not that of its criteria", test.name)));
    }
    match test.checks.iter().find(|check| check.verdict <= Verdict::Pass && plainly_missed(check)) {
        Some(check) => Err(edited(&format!("`{}` is marked as passed, and misses its bound", check.source))),
        None => Ok(()),
    }
}

/// The stored bound is rounded, so a value within 1% of it shows nothing.
fn plainly_missed(check: &StoredCheck) -> bool {
    // Only a criterion that did not pass is given a reason.
    if check.reason.is_some() {
        return true;
    }
    let Some((operator, limit)) = check.limit() else { return false };
    let Some(observed) = check.observed.as_f64().and_then(|number| quantity(number, limit.unit)) else { return false };
    // The comparison that is stored for one of these need not be the one that made the criterion pass.
    if check.source.split(|letter: char| !letter.is_alphanumeric()).any(|word| ["or", "not", "if"].contains(&word)) {
        return false;
    }
    let (excess, margin) = (observed.value - limit.value, limit.value.abs() / 100.into());
    match operator {
        "<" | "<=" => excess > margin,
        ">" | ">=" => -excess > margin,
        "==" => excess.abs() > margin,
        _ => false,
    }
}

fn not_results(cause: impl std::fmt::Display) -> Problem {
    Problem::error(format!("it is not a whole file of results: {cause}"))
        .help("give a file that `run --json`, `verify --json` or an IxExplorer script wrote")
}

fn edited(sign: &str) -> Problem {
    Problem::error(format!("it was changed after it was written: {sign}"))
        .help("use the file as the run wrote it; `report --about` adds to the heading of a report")
}
