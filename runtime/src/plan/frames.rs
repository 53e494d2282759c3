//! The first frames of each stream, for `--frames`.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use serde_json::{Map, Value as Json, json};
use trafspec_ir::frames::{DecodedFrame, DecodedHeader};
use trafspec_ir::program::TrafficId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::{FieldKind, bits};

use crate::report::{count, json_number};

/// In one plan. They are all held in memory, and more are better read from an export.
const MOST_FRAMES: u64 = 100_000;

/// Decodes the same number of frames of every stream, within the limit for a plan.
pub(super) struct Decoder {
    each: u64,
    decoded: u64,
}

/// Of one stream or replay, or of every step of a flow. Empty if none were asked for.
#[derive(Default)]
pub(super) struct Frames(Vec<Frame>);

struct Frame {
    port: String,
    /// Its place in the conversation from 1, and its label.
    step: Option<(usize, String)>,
    /// A procedure chooses its rates as it runs, so its frames have no due time yet.
    is_timed: bool,
    decoded: DecodedFrame,
}

impl Decoder {
    pub fn new(each: u64) -> Self {
        Self { each, decoded: 0 }
    }

    pub fn is_wanted(&self) -> bool {
        self.each > 0
    }

    /// The frames of each of the trial's streams, in their order.
    pub fn of_trial(&mut self, trial: &Trial) -> Result<Vec<Frames>, Vec<Problem>> {
        self.decode(trial, true)
    }

    pub fn of_procedure(&mut self, trial: &Trial) -> Result<HashMap<TrafficId, Frames>, Vec<Problem>> {
        let mut by_traffic: HashMap<TrafficId, Frames> = HashMap::new();
        for (stream, frames) in trial.streams.iter().zip(self.decode(trial, false)?) {
            by_traffic.entry(stream.traffic).or_default().0.extend(frames.0);
        }
        Ok(by_traffic)
    }

    fn decode(&mut self, trial: &Trial, is_timed: bool) -> Result<Vec<Frames>, Vec<Problem>> {
        let taken = |stream: &Stream| stream.count.min(self.each);
        self.decoded += trial.streams.iter().map(taken).sum::<u64>();
        if self.decoded > MOST_FRAMES {
            let message = format!("`--frames {}` would decode over {} frames in all", self.each, count(MOST_FRAMES));
            return Err(vec![Problem::error(message).help("ask for fewer, choose a `--test`, or `export` a pcap")]);
        }
        let of_stream = |(id, stream): (_, &Stream)| {
            if !self.is_wanted() {
                return Frames::default();
            }
            let frames = trial.decoded_frames(id).take(taken(stream) as usize).map(|decoded| Frame {
                port: trial.port(stream.from).name.clone(),
                step: stream.step.as_ref().map(|step| (step.number + 1, step.label.clone())),
                is_timed,
                decoded,
            });
            Frames(frames.collect())
        };
        let frames = trial.numbered().map(of_stream).collect();
        trial.replay_failure().map_or(Ok(frames), |cause| Err(vec![Problem::error(cause)]))
    }
}

impl FromIterator<Frames> for Frames {
    fn from_iter<I: IntoIterator<Item = Frames>>(steps: I) -> Self {
        Self(steps.into_iter().flat_map(|step| step.0).collect())
    }
}

impl Frames {
    pub fn add_to(&self, keys: &mut Json) {
        if !self.0.is_empty() {
            keys["first_frames"] = self.0.iter().map(Frame::to_json).collect();
        }
    }

    /// Each frame is headed by the traffic's name, so that a hunk of a diff says whose it is.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Display {
        fmt::from_fn(move |out| self.0.iter().try_for_each(|frame| frame.write(name, out)))
    }
}

impl Frame {
    fn write(&self, name: &str, out: &mut Formatter<'_>) -> fmt::Result {
        let step = self.step.as_ref().map(|(number, label)| format!(" step {number} ({label})")).unwrap_or_default();
        let due = if self.is_timed { format!(", due at {}", self.decoded.due_text()) } else { String::new() };
        writeln!(out, "      {name}{step} frame {}: {}B{due}", self.decoded.index, self.decoded.size)?;
        self.decoded.lines().try_for_each(|line| writeln!(out, "        {line}"))
    }

    fn to_json(&self) -> Json {
        let frame = &self.decoded;
        json!({
            "index": frame.index,
            "step": self.step.as_ref().map(|(number, label)| json!({ "number": number, "label": label })),
            "from": self.port,
            "due": self.is_timed.then(|| json_number(frame.due)),
            "size": frame.size,
            "headers": frame.headers.iter().map(header).collect::<Json>(),
            "payload": { "length": frame.payload_len, "start": bits::hex(&frame.payload_start) },
            "signed": frame.signed,
        })
    }
}

fn header(header: &DecodedHeader) -> Json {
    match header {
        DecodedHeader::Raw(bytes) => json!({ "name": "raw", "fields": { "hex": bits::hex(bytes) } }),
        DecodedHeader::Fields { name, fields, options } => {
            let fields = fields.iter().map(|(name, kind, value)| {
                // Most readers of JSON would round a number past 2^53.
                let is_text = matches!(kind, FieldKind::Mac | FieldKind::Ipv4 | FieldKind::Ipv6) || value >> 53 > 0;
                (name.clone(), if is_text { json!(kind.show(*value)) } else { json!(*value as u64) })
            });
            let options = options.iter().map(|list| ("options".to_owned(), json!(list)));
            json!({ "name": name, "fields": fields.chain(options).collect::<Map<_, _>>() })
        }
    }
}
