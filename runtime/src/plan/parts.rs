//! The parts that `.each` and `track` make of a trial's streams, and how closely each can time an outage.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value as Json, json};
use trafspec_ir::parts::{Partition, SentFields};
use trafspec_ir::program::FieldRef;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;

use crate::report::{count, json_number};

/// A plan visits at most this many frames of a trial to count its parts.
const MOST_VISITS: u64 = 1 << 21;

pub(super) struct PartsPlan {
    stream: String,
    fields: Vec<String>,
    parts: u64,
    /// This is the longest time between two frames of one part. It is `None` if the frames are too many to visit, and
    /// `parts` is then only a bound.
    longest_interval: Option<Time>,
}

impl PartsPlan {
    /// Returns one for each stream and set of fields. Of several selections with the same fields, the first stands for all.
    pub fn of(trial: &Trial) -> Vec<Self> {
        let mut plans = Vec::new();
        let most_visits = MOST_VISITS / trial.streams.iter().filter(|it| !it.parts.is_empty()).count().max(1) as u64;
        for stream in &trial.streams {
            let mut sent_fields = SentFields::new(stream);
            let mut shown = Vec::new();
            for request in &stream.parts {
                let fields = &request.selectors.each;
                if fields.is_empty() || shown.contains(&fields) {
                    continue;
                }
                shown.push(fields);
                let Some(partition) = Partition::new(&mut sent_fields, &request.selectors) else { continue };
                let mut plan = Self {
                    stream: stream.name.clone(),
                    fields: fields.iter().map(FieldRef::to_string).collect(),
                    parts: partition.parts() as u64,
                    longest_interval: None,
                };
                if let Some(totals) = partition.totals(stream, stream.count, most_visits) {
                    plan.parts = totals.iter().filter(|part| part.frames > 0).count() as u64;
                    plan.longest_interval = totals.iter().map(|part| part.longest_interval).max().map(|it| it.time());
                }
                plans.push(plan);
            }
        }
        plans
    }

    pub fn to_json(&self) -> Json {
        json!({
            "stream": self.stream,
            "fields": self.fields,
            "parts": self.parts,
            "longest_interval": self.longest_interval.map(json_number),
        })
    }
}

impl Display for PartsPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "    parts of {} by {}: ", self.stream, self.fields.join(", "))?;
        let parts = count(self.parts);
        match self.longest_interval {
            None => writeln!(out, "at most {parts}"),
            Some(interval) if interval == Time::ZERO => writeln!(out, "{parts}, each sent only once"),
            Some(interval) => writeln!(out, "{parts}, each with its frames at most {interval} apart"),
        }
    }
}
