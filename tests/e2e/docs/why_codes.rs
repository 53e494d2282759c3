//! The codes of `why` lines are documented, and do not change.

use std::{env, fs};

use trafspec_runtime::results::WhyCode;

use crate::support::manual::assert_table;
use crate::support::{Scratch, project};

#[test]
fn the_table_of_why_codes_is_that_of_the_code() {
    let row = |code: &WhyCode| {
        let [meaning, advice] = code.meaning_and_advice();
        [format!("`{}`", code.name()), meaning.to_owned(), advice.to_owned()]
    };
    assert_table("docs/why.md", ["Code", "The tester saw", "Check"], WhyCode::ALL.iter().map(row));
}

#[test]
fn frozen_why_codes_keep_their_spelling() {
    let mut codes: Vec<&str> = WhyCode::ALL.iter().map(|code| code.name()).collect();
    codes.sort_unstable();
    let file = project("tests/formats/why-codes.txt");
    let frozen = fs::read_to_string(&file).unwrap();
    for code in frozen.lines() {
        assert!(codes.contains(&code), "`{code}` is gone, but users' scripts may read it");
    }
    // The list may only grow, which the loop above has checked.
    let all = codes.join("\n") + "\n";
    if all != frozen {
        let advice = "TRAFSPEC_UPDATE_DOCS=1 tests/run --test e2e why_codes";
        assert!(env::var_os("TRAFSPEC_UPDATE_DOCS").is_some(), "there are new codes; `{advice}` freezes them");
        fs::write(file, all).unwrap();
    }
}

#[test]
fn the_page_shows_what_its_spec_prints() {
    let page = project("docs/why.md");
    let scratch = Scratch::with_spec(&super::blocks(&page, "traf")[0]);
    scratch.trafspec("run spec.traf").exits(1).prints(&super::blocks(&page, "text")[0]);
}
