//! Plans and results, for people and for programs.

mod plan;
mod table;

pub use plan::Plan;
use serde_json::{Map, Value as Json};
pub use table::Table;
use trafspec_ir::{Param, Quantity};

/// Of the JSON that plans and results are written as.
const FORMAT: u32 = 1;

/// In base units, and as an integer where it is one.
fn json_number(quantity: impl Into<Quantity>) -> Json {
    let value = quantity.into().in_base_units();
    value.to_whole::<i64>().map_or_else(|| value.to_f64().into(), Json::from)
}

fn json_params(params: &[Param]) -> Map<String, Json> {
    params.iter().map(|param| (param.name.clone(), param.value.clone().into())).collect()
}

/// With its thousands set apart.
fn count(number: u64) -> String {
    Quantity::number(number).to_string()
}

/// A criterion on one line, told apart from the others of its `for`.
fn title(criterion: &trafspec_ir::Criterion) -> String {
    let source = criterion.source.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    match &criterion.binding {
        Some(binding) => format!("{source} (for {binding})"),
        None => source,
    }
}
