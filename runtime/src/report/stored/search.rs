//! A stored search.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use trafspec_ir::units::Quantity;

use super::{StoredTest, quantity_as_worded};
use crate::judge::Verdict;

#[derive(Deserialize)]
pub(in crate::report) struct StoredSearch {
    /// Its place among the test's statements.
    pub order: usize,
    /// The length of its list.
    pub values: u64,
    /// `found`, `all_passed`, `none_passed` or `invalid`.
    pub end: String,
    /// In base units.
    pub value: Option<f64>,
    pub value_text: Option<String>,
    pub rounds: Vec<StoredRound>,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredRound {
    pub value: Option<f64>,
    pub value_text: String,
    pub verdict: Verdict,
    /// Why it is invalid.
    pub reason: Option<String>,
    #[serde(deserialize_with = "read_test")]
    pub test: StoredTest,
}

impl StoredSearch {
    /// The last value that passed, if that is a number.
    pub fn found(&self) -> Option<Quantity> {
        quantity_as_worded(self.value?, self.value_text.as_ref()?)
    }
}

fn read_test<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StoredTest, D::Error> {
    StoredTest::read(&Json::deserialize(deserializer)?).map_err(D::Error::custom)
}
