//! The flags that choose tests by name and by tag.

use std::collections::{BTreeSet, HashSet};

use trafspec_compiler::Diagnostic;
use trafspec_ir::program::Test;
use trafspec_ir::source::Problem;
use trafspec_names::suggest;
use wildmatch::WildMatch;

use crate::failure::{Failure, Result};
use crate::terminal;

#[derive(clap::Args)]
pub struct Choice {
    /// Take only this test or family of tests, where `*` stands for any text; may be repeated
    #[arg(long = "test", value_name = "NAME")]
    tests: Vec<String>,
    /// Take only the tests with this tag; may be repeated, for those with any of the tags
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Leave out the tests with this tag; may be repeated
    #[arg(long = "skip-tag", value_name = "TAG")]
    skipped_tags: Vec<String>,
}

impl Choice {
    /// Refuses a name or a tag that none of these tests has, and a choice that leaves none of them.
    pub fn check(&self, tests: &[&Test]) -> Result<()> {
        if let Some(unknown) = self.tests.iter().find(|name| !tests.iter().any(|test| is_called(test, name))) {
            let members = tests.iter().map(|test| test.name.as_str());
            let mut known: Vec<&str> = tests.iter().map(|test| test.family.as_str()).chain(members).collect();
            let mut seen = HashSet::new();
            known.retain(|name| seen.insert(*name));
            return Err(Failure::new(format!("there is no test `{unknown}`"), suggest(unknown, &known, "tests")));
        }
        let tags: BTreeSet<&str> = tests.iter().flat_map(|test| &test.tags).map(String::as_str).collect();
        let known = Vec::from_iter(tags.iter().copied());
        if let Some(unknown) = self.tags.iter().find(|tag| !tags.contains(tag.as_str())) {
            return Err(Failure::new(format!("no test has the tag `{unknown}`"), suggest(unknown, &known, "tags")));
        }
        // One command line may serve many products, and not each of them has a test to skip.
        for unknown in self.skipped_tags.iter().filter(|tag| !tags.contains(tag.as_str())) {
            let problem = Problem::warning(format!("no test has the tag `{unknown}`, so it skips nothing"));
            terminal::diagnose(&Diagnostic::from_problems(&[], &[problem.help(suggest(unknown, &known, "tags"))]));
        }
        if !tests.is_empty() && !tests.iter().any(|test| self.takes(test)) {
            return Err(Failure::new(
                "these flags leave no test",
                "a test must fit one `--test` and one `--tag`, and no `--skip-tag`; `run --list` shows the tags",
            ));
        }
        Ok(())
    }

    pub fn takes(&self, test: &Test) -> bool {
        let has = |tag: &String| test.tags.contains(tag);
        let is_named = self.tests.is_empty() || self.tests.iter().any(|name| is_called(test, name));
        let is_tagged = self.tags.is_empty() || self.tags.iter().any(has);
        is_named && is_tagged && !self.skipped_tags.iter().any(has)
    }
}

/// Spaces do not count, so `p[1,2]` names `p[1, 2]`.
fn is_called(test: &Test, name: &str) -> bool {
    let without_spaces = |text: &str| text.split_whitespace().collect::<String>();
    let pattern = WildMatch::new(&without_spaces(name));
    pattern.matches(&test.slug) || pattern.matches(&test.family) || pattern.matches(&without_spaces(&test.name))
}
