//! A compiled spec: what `compile` writes, and what every other command reads.

mod answer;
mod criterion;
mod dut;
mod ending;
mod flow;
mod format;
mod generator;
mod header;
mod link;
mod listen;
mod measure;
mod metric;
mod mlrsearch;
mod need;
mod operator;
mod pace;
mod packet;
mod pattern;
mod port;
mod replay;
mod search;
mod segments;
mod selectors;
mod send_rate;
mod switching;
mod test;
mod traffic;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};

pub use answer::RequestHeaders;
pub use criterion::{Criterion, Expr, ResultRef, Subject};
pub use dut::{ConnectionTable, Dut, ErroredFrames, Meter, Queue, Translation};
pub use ending::{Ending, Trailer};
pub use flow::{Flow, FlowStep, Side};
pub use generator::{Generator, scramble};
pub use header::{Computed, CustomField, CustomHeader, FieldType, Header, Place};
pub use link::{AllowedDown, LinkPlan, PlannedLinkChange};
pub use listen::{Listen, ListenId, ListenQuery};
pub use measure::{Measure, Preparation, Procedure};
pub use metric::{Direction, Figure, Metric, Statistic};
pub use mlrsearch::SearchGoals;
pub use need::Need;
pub use operator::{Operator, Value};
pub use pace::Pace;
pub use packet::{Expected, Field, FieldValue, Layer, LayoutArguments, Packet};
pub use pattern::{FieldPattern, FieldRef, HeaderPattern, Pattern};
pub use port::{Gateway, Port, PortId, Prefix};
pub use replay::{Cut, KeptBits, Replay, Split};
pub use search::{Round, Search};
pub use selectors::Selectors;
pub use send_rate::SendRate;
pub use switching::{MacTable, Snooping, Switching};
pub use test::{Action, Send, Step, Test, TimedAction, TrialSpec, Watch};
pub use traffic::{Destination, Order, Payload, RateSpec, Traffic, TrafficId};

use crate::source::{Problem, Source};

/// What `trafspec compile` writes. Later releases may add keys. `trafspec check` finds what a schema cannot, such as an
/// index out of range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = format!("trafspec IR, formats 1 to {}", Program::FORMAT))]
pub struct Program {
    /// The oldest version of this format that can hold the program.
    #[schemars(range(min = 1, max = Program::FORMAT))]
    pub format: u32,
    /// The spec itself, then its imports.
    pub sources: Vec<Source>,
    pub params: Vec<Param>,
    pub ports: Vec<Port>,
    /// Everything that can be sent, declared at the top level or inside a test. Tests may reuse a name.
    pub traffic: Vec<Traffic>,
    /// Every `listen`, declared at the top level or inside a test.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listens: Vec<Listen>,
    pub tests: Vec<Test>,
}

/// A `param` and the value that it had, for reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Param {
    pub name: String,
    pub value: String,
}

impl Program {
    /// The JSON Schema of an IR file. The doc comments of the stored types are its descriptions.
    pub fn schema() -> serde_json::Value {
        // The schema is of what is written, in which an unset value is a `null` and not a missing key.
        SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<Self>().to_value()
    }

    /// Reads an IR file. Check [`Program::problems`] before using the result.
    pub fn from_json(text: &str) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let unreadable = |error: serde_json::Error| {
            Problem::error(format!("not a trafspec IR file: {error}")).help("write it again with `trafspec compile`")
        };
        match serde_json::from_str::<Versioned>(text).map_err(unreadable)?.format {
            1..=Self::FORMAT => serde_json::from_str(text).map_err(unreadable),
            format => Err(Problem::error(format!("IR format {format} is not one that this trafspec knows"))
                .help("use a newer trafspec, or compile the spec again")),
        }
    }

    /// The capture that each replay reads.
    pub fn captures_mut(&mut self) -> impl Iterator<Item = &mut std::path::PathBuf> {
        self.traffic.iter_mut().filter_map(|traffic| Some(&mut traffic.replay.as_mut()?.file.value))
    }

    /// Panics on an id from another program.
    pub fn traffic(&self, id: TrafficId) -> &Traffic {
        &self.traffic[id.0]
    }
}
