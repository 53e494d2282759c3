//! Flow and port metrics, as a controller writes them.
//!
//! They are read straight into these types, so that an answer full of other things takes no memory.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use trafspec_ir::limits;

/// The two counts of frames are required: a missing one must not be taken for 0.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Row {
    pub name: String,
    pub port_rx: Option<String>,
    #[serde(deserialize_with = "frames")]
    pub frames_tx: u64,
    #[serde(deserialize_with = "frames")]
    pub frames_rx: u64,
    #[serde(default, deserialize_with = "bytes")]
    bytes_rx: u64,
    latency: Option<Latencies>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct PortRow {
    pub name: String,
    link: Option<String>,
    #[serde(default, deserialize_with = "some_frames")]
    pub frames_tx: Option<u64>,
    #[serde(deserialize_with = "frames")]
    pub frames_rx: u64,
}

impl PortRow {
    pub fn is_down(&self) -> bool {
        self.link.as_deref() == Some("down")
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Latencies {
    minimum_ns: Option<Number>,
    average_ns: Option<Number>,
    maximum_ns: Option<Number>,
}

/// Protobuf's JSON writes 64-bit integers, and such values as NaN, as text.
#[derive(Clone, Copy, Debug)]
enum Number {
    Whole(u64),
    Other(f64),
}

impl Number {
    fn to_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Other(other) => other,
        }
    }
}

struct NumberVisitor;

impl de::Visitor<'_> for NumberVisitor {
    type Value = Number;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a number")
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Number, E> {
        Ok(Number::Whole(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Number, E> {
        Ok(Number::Other(value as f64))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Number, E> {
        Ok(Number::Other(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        let number = text.parse().map(Number::Whole).or_else(|_| text.parse().map(Number::Other));
        number.map_err(|_| E::invalid_value(de::Unexpected::Other("other text"), &self))
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(NumberVisitor)
    }
}

fn frames<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    match Number::deserialize(from)? {
        Number::Whole(count) if count <= limits::FRAMES => Ok(count),
        other => Err(de::Error::custom(format!("{} is not a count of frames", other.to_f64()))),
    }
}

fn some_frames<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    frames(from).map(Some)
}

fn bytes<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    match Option::<Number>::deserialize(from)? {
        None => Ok(0),
        Some(Number::Whole(count)) => Ok(count),
        Some(Number::Other(other)) => Err(de::Error::custom(format!("{other} is not a count of bytes"))),
    }
}

impl Row {
    /// `None` if the tester does not count them, which some say with a 0.
    pub fn bytes_received(&self) -> Option<u64> {
        (self.bytes_rx > 0).then_some(self.bytes_rx)
    }

    /// The least, mean and greatest in nanoseconds, in the tester's own mode. All zeros is no measurement.
    pub fn latency(&self) -> Option<[f64; 3]> {
        let latency = self.latency?;
        let all = [latency.minimum_ns?, latency.average_ns?, latency.maximum_ns?].map(Number::to_f64);
        (self.frames_rx > 0 && all != [0.0; 3]).then_some(all)
    }
}
