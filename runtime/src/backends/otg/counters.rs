//! Flow metrics, as a controller writes them.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;
use trafspec_ir::limits;

/// Beyond any real latency, and small enough to add up.
const LONGEST_LATENCY_NANOS: f64 = 1e15;
const LONGEST_FRAME: u64 = 1 << 15;

/// The two counts of frames are required: a missing one must not be taken for 0.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Row {
    pub name: String,
    pub port_rx: Option<String>,
    transmit: Option<String>,
    #[serde(deserialize_with = "frames")]
    pub frames_tx: u64,
    #[serde(deserialize_with = "frames")]
    pub frames_rx: u64,
    #[serde(default)]
    bytes_rx: Json,
    #[serde(default)]
    latency: Json,
}

/// 64-bit numbers come as numbers or as text.
fn whole(value: &Json) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn frames<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let value = Json::deserialize(from)?;
    let count = whole(&value).filter(|&count| count <= limits::FRAMES);
    count.ok_or_else(|| de::Error::custom(format!("{value} is not a count of frames")))
}

impl Row {
    pub fn is_sending(&self) -> bool {
        self.transmit.as_deref() == Some("started")
    }

    /// `None` if the tester does not count them, which some say with a 0.
    pub fn bytes_received(&self) -> Option<u64> {
        whole(&self.bytes_rx).filter(|bytes| (self.frames_rx..=self.frames_rx * LONGEST_FRAME).contains(bytes))
    }

    /// The least, mean and greatest in nanoseconds, in the tester's own mode. All zeros is no measurement.
    pub fn latency(&self) -> Option<[f64; 3]> {
        let [least, mean, most] = ["minimum_ns", "average_ns", "maximum_ns"].map(|key| self.latency[key].as_f64());
        let all = [least?, mean?, most?];
        (all.is_sorted() && all != [0.0; 3] && all.iter().all(|time| time.abs() < LONGEST_LATENCY_NANOS)).then_some(all)
    }
}
