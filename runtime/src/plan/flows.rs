//! What a plan adds for flows: each side's traffic, and the connections that are open.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value as Json, json};
use trafspec_ir::predict::Connections;
use trafspec_ir::program::{Dut, Side};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};

use super::Rates;
use crate::report::{count, json_number};

/// How many moments the text shows. The JSON has the whole curve.
const MOMENTS: u64 = 8;

pub(super) struct FlowPlan {
    pub conversations: u64,
    pub rate: Quantity,
    pub steps: usize,
    /// With `reply = reflect`, the tester keeps state for so many conversations at once.
    pub remembered: Option<u64>,
    /// From a conversation's first step to its last.
    pub length: Time,
    /// The client's and the server's, each with its bits at layer 1.
    pub sides: [(&'static str, Rates, Quantity); 2],
}

impl FlowPlan {
    /// `None` for a plain stream.
    pub fn new(trial: &Trial, steps: &[Stream]) -> Option<Self> {
        let (first, last) = (steps.first().filter(|first| first.step.is_some())?, steps.last()?);
        let sides = [("client", Side::Client), ("server", Side::Server)].map(|(name, side)| {
            let own = steps.iter().filter(|stream| stream.step.as_ref().is_some_and(|step| step.side == side));
            let own: Vec<_> = own.map(|stream| (stream, Exact::ONE)).collect();
            let bytes = own.iter().map(|(stream, _)| {
                Exact::from(stream.sizes.total(stream.count))
                    + Exact::from(stream.count) * trafspec_wire::FRAME_OVERHEAD.into()
            });
            let speed = trial.port(own.first().map_or(first.from, |(stream, _)| stream.from)).speed;
            (name, Rates::peak(&own, speed), Quantity::number(bytes.sum::<Exact>() * 8.into()))
        });
        Some(Self {
            conversations: first.count,
            rate: Quantity::new(first.frame_rate().0, Unit::ConnectionRate),
            steps: steps.len(),
            remembered: first.is_reflected().then(|| Stream::remembered_conversations(steps)),
            length: last.start - first.start,
            sides,
        })
    }
}

pub(super) struct ConnectionsPlan {
    open: Vec<(Time, u64)>,
    /// Evenly spaced, up to when the trial has settled.
    moments: Vec<(Time, u64)>,
    peak: (Time, u64),
    rate: Quantity,
    operations: Quantity,
    size: Option<u64>,
    full_at: Option<Time>,
    /// Of an empty table at `rate`, if no entry ended.
    fill_time: Option<Time>,
}

impl ConnectionsPlan {
    /// `None` if there is neither a flow nor a table.
    pub fn new(dut: &Dut, trial: &Trial) -> Option<Self> {
        if dut.connections.is_none() && trial.streams.iter().all(|stream| stream.step.is_none()) {
            return None;
        }
        let connections = Connections::new(dut, trial);
        let (size, rate) = (dut.connections.and_then(|table| table.size), connections.opening_rate());
        let moments = (1..=MOMENTS).map(|n| (trial.end() + trial.settle) * (Exact::from(n) / MOMENTS.into()));
        Some(Self {
            moments: moments.map(|at| (at, connections.open_at(at))).collect(),
            peak: connections.peak(),
            rate: Quantity::new(rate, Unit::ConnectionRate),
            operations: Quantity::number(connections.flow_operations().round()),
            size,
            full_at: size.and_then(|size| connections.reaches(size)),
            fill_time: size.filter(|_| rate.is_positive()).map(|size| Time(Exact::from(size) / rate)),
            open: connections.open,
        })
    }

    pub fn to_json(&self) -> Json {
        json!({
            "open": self.open.iter().map(|&(at, open)| json!([json_number(at), open])).collect::<Json>(),
            "peak": self.peak.1,
            "peak_at": json_number(self.peak.0),
            "last": self.moments.last().map(|&(_, open)| open),
            "cps": json_number(self.rate),
            "flow_operations": json_number(self.operations),
            "table_size": self.size,
            "full_at": self.full_at.map(json_number),
            "fill_time": self.fill_time.map(json_number),
        })
    }
}

impl Display for ConnectionsPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "    connections: at most {} open, first at {}", count(self.peak.1), self.peak.0)?;
        if self.rate.value.is_positive() {
            writeln!(out, "      up to {}, and {} flow operations a second", self.rate, self.operations)?;
        }
        if let Some(size) = self.size {
            let full = self.full_at.map_or("is never full".to_owned(), |at| format!("is full at {at}"));
            let fill = self.fill_time.map(|time| format!("; that rate would fill it in {time}")).unwrap_or_default();
            writeln!(out, "      the table of {} {full}{fill}", count(size))?;
        }
        let width = super::text::FIGURE_WIDTH;
        self.moments.iter().try_for_each(|(at, open)| writeln!(out, "      {:>width$} open at {at}", count(*open)))
    }
}
