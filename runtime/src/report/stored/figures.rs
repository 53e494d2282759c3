//! The results of one subject, such as a stream, by their metrics.

use serde::Deserialize;
use serde_json::{Map, Value as Json};
use trafspec_ir::program::Metric;
use trafspec_ir::units::{Exact, Quantity, Unit};

/// Only the results that have a value.
#[derive(Default, Deserialize)]
#[serde(from = "Map<String, Json>")]
pub(in crate::report) struct Figures(Vec<(Metric, f64)>);

/// Reads a number that is stored in base units. `None` if no result could be so large or so small.
pub(in crate::report) fn quantity(number: f64, unit: Unit) -> Option<Quantity> {
    let value = Exact::from_decimal(&number.to_string())?;
    let base_units_in_one = Quantity::new(Exact::ONE, unit).in_base_units();
    Some(Quantity::new(value / base_units_in_one, unit))
}

/// The same, in the unit of the words that were stored beside it.
pub(in crate::report) fn quantity_as_worded(number: f64, words: &str) -> Option<Quantity> {
    let first = words.split(' ').next()?.trim_start_matches('-').replace(',', "");
    quantity(number, first.parse::<Quantity>().map_or(Unit::Number, |worded| worded.unit))
}

impl Figures {
    pub fn read(object: &Map<String, Json>) -> Self {
        let mut figures = Vec::new();
        let mut add = |name: &str, value: &Json| {
            figures.extend(value.as_f64().and_then(|number| Some((Metric::from_name(name)?, number))));
        };
        for (key, value) in object {
            match value {
                Json::Object(details) => details.iter().for_each(|(detail, it)| add(&format!("{key}.{detail}"), it)),
                _ => add(key, value),
            }
        }
        Self(figures)
    }

    /// In base units.
    pub fn number(&self, metric: Metric) -> Option<f64> {
        self.0.iter().find(|(known, _)| *known == metric).map(|&(_, number)| number)
    }

    pub fn get(&self, metric: Metric) -> Option<Quantity> {
        quantity(self.number(metric)?, metric.unit())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Metric, Quantity)> {
        self.0.iter().filter_map(|&(metric, number)| Some((metric, quantity(number, metric.unit())?)))
    }

    /// Whether it has this result, and that is not 0.
    pub fn has_some(&self, metric: Metric) -> bool {
        self.number(metric).is_some_and(|number| number != 0.0)
    }
}

impl From<Map<String, Json>> for Figures {
    fn from(object: Map<String, Json>) -> Self {
        Self::read(&object)
    }
}
