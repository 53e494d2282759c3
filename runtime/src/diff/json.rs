//! A diff as JSON. Nothing is shortened or summed up here.

use serde_json::{Value as Json, json};

use super::Diff;
use crate::report::FORMAT;

impl Diff {
    pub fn to_json(&self) -> Json {
        let text_or_null = |text: &str| if text.is_empty() { Json::Null } else { json!(text) };
        let changes = self.changes.iter().map(|(change, tests)| {
            let tests = tests.iter().map(|&number| &self.changed_tests[number]);
            json!({
                "kind": change.kind.keyword(),
                "name": text_or_null(&change.name),
                "field": text_or_null(&change.field),
                "old": change.old,
                "new": change.new,
                "tests": tests.map(|test| json!({ "spec": test.spec, "name": test.name })).collect::<Json>(),
            })
        });
        json!({
            "format": FORMAT,
            "same": self.is_same(),
            "tests": self.tests,
            "changed_tests": self.changed_tests.len(),
            "changes": changes.collect::<Json>(),
        })
    }
}
