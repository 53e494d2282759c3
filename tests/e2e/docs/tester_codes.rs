//! The codes of the tester's faults, doubts and notes are documented, and do not change.

use std::collections::BTreeMap;
use std::{env, fs};

use trafspec_runtime::results::{Remark, RemarkKind};

use crate::support::manual::assert_table;
use crate::support::project;

/// The first variant that has each code.
fn kinds_by_code() -> BTreeMap<&'static str, RemarkKind> {
    let mut kinds = BTreeMap::new();
    for &kind in Remark::KINDS {
        let first = kinds.entry(kind.code).or_insert(kind);
        assert_eq!(first.severity, kind.severity, "`{}` has two severities", kind.code);
    }
    kinds
}

#[test]
fn the_table_of_tester_codes_is_that_of_the_code() {
    let row = |kind: RemarkKind| [format!("`{}`", kind.code), kind.severity.name().into(), kind.meaning.trim().into()];
    assert_table("docs/tester-faults.md", ["Code", "Kind", "Meaning"], kinds_by_code().into_values().map(row));
}

#[test]
fn frozen_tester_codes_keep_their_spelling_and_severity() {
    let kinds = kinds_by_code();
    let file = project("tests/formats/tester-codes.txt");
    let frozen = fs::read_to_string(&file).unwrap();
    for line in frozen.lines() {
        let (code, severity) = line.split_once(' ').unwrap();
        let kind = kinds.get(code).unwrap_or_else(|| panic!("`{code}` is gone, but users' scripts may read it"));
        assert_eq!(kind.severity.name(), severity, "{code}");
    }
    // The list may only grow, which the loop above has checked.
    let all: String = kinds.values().map(|kind| format!("{} {}\n", kind.code, kind.severity.name())).collect();
    if all != frozen {
        let advice = "TRAFSPEC_UPDATE_DOCS=1 tests/run --test e2e tester_codes";
        assert!(env::var_os("TRAFSPEC_UPDATE_DOCS").is_some(), "there are new codes; `{advice}` freezes them");
        fs::write(file, all).unwrap();
    }
}
