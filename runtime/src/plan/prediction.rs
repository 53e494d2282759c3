//! What the `dut` is expected to do with a trial, as text and as JSON.

use std::fmt::{self, Display, Formatter};

use serde_json::{Map, Value as Json, json};
use trafspec_ir::predict::{Forecast, LatencyBound, LatencyBounds, QueueForecast};
use trafspec_ir::program::{Dut, Program};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Quantity, Unit};

use super::columns::Columns;
use super::text::FIGURE_WIDTH;
use crate::report::json_number;

pub(super) struct Prediction {
    device: Option<String>,
    /// Each with the names of its port and its queue.
    queues: Vec<(String, String, QueueForecast)>,
    /// By stream: the bound with the name of its port, or why there is none.
    bounds: Vec<(String, Bound)>,
}

type Bound = Result<(String, LatencyBound), String>;

impl Prediction {
    pub fn new(program: &Program, dut: &Dut, trial: &Trial) -> Self {
        let name = |port| trial.port(port).name.clone();
        // A `dut` forwards frames, so it says nothing of the load that a host's answers make.
        let has_host = trial.streams.iter().any(|stream| stream.answer.is_some());
        let queues = if has_host { Vec::new() } else { Forecast::new(dut, trial).queues }.into_iter();
        let bounds = LatencyBounds::new(dut, trial);
        let delivered: Vec<_> = trial.numbered().filter(|(_, stream)| stream.to.copies() > 0).collect();
        // A flow has the bound of its slowest step.
        let bounds = delivered.chunk_by(|a, b| a.1.traffic == b.1.traffic).filter_map(|steps| {
            let each = steps.iter().map(|&(id, _)| bounds.of_stream(id));
            let worst = each.max_by_key(|bound| (bound.is_err(), bound.ok().map(LatencyBound::total)))?;
            let bound = worst.map(|bound| (name(bound.port), bound.clone())).map_err(str::to_owned);
            Some((program.traffic(steps[0].1.traffic).name.clone(), bound))
        });
        Self {
            device: dut.name.clone(),
            queues: queues.map(|queue| (name(queue.port), dut.queues[queue.queue].name(), queue)).collect(),
            bounds: bounds.collect(),
        }
    }

    pub fn to_json(&self) -> Json {
        let queues = self.queues.iter().map(|(port, name, queue)| {
            json!({
                "port": port,
                "queue": name,
                "offered_bps": json_number(queue.offered),
                "bps": json_number(queue.delivered),
                "share": json_number(Quantity::new(queue.share, Unit::Ratio)),
                "loss": json_number(Quantity::new(queue.loss, Unit::Ratio)),
            })
        });
        let bounds = self.bounds.iter().map(|(stream, bound)| {
            let keys = match bound {
                Ok((port, bound)) => {
                    let terms: Map<_, _> = bound.terms.iter().map(|t| (t.name.into(), json_number(t.time))).collect();
                    json!({ "total": json_number(bound.total()), "port": port, "terms": terms, "reason": null })
                }
                Err(why) => json!({ "total": null, "port": null, "terms": null, "reason": why }),
            };
            (stream.clone(), keys)
        });
        json!({ "dut": self.device, "queues": queues.collect::<Json>(), "worst_latency": bounds.collect::<Map<_, _>>() })
    }
}

impl Display for Prediction {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.queues.is_empty() {
            return Ok(());
        }
        match &self.device {
            Some(name) => writeln!(out, "    predicted for dut {name}:")?,
            None => writeln!(out, "    predicted for the default switch:")?,
        }
        let table = Columns { indent: 6, columns: [("offered", 15), ("delivered", 14), ("share", 10), ("loss", 10)] };
        table.headings(out)?;
        for (port, name, queue) in &self.queues {
            let [share, loss] = [queue.share, queue.loss].map(|ratio| Quantity::new(ratio, Unit::Ratio).to_string());
            let [offered, delivered] = [queue.offered, queue.delivered].map(|rate| rate.to_string());
            table.row(out, format!("port {port} queue {name}"), [offered, delivered, share, loss])?;
        }
        let same = |a: &Bound, b: &Bound| matches!((a, b), (Ok((_, a)), Ok((_, b))) if a.terms == b.terms);
        for alike in self.bounds.chunk_by(|a, b| same(&a.1, &b.1)) {
            for (stream, bound) in alike {
                match bound {
                    Ok((_, bound)) => writeln!(out, "      worst_latency({stream}) = {}", Micros(bound.total()))?,
                    Err(why) => writeln!(out, "      worst_latency({stream}) has no bound: {why}")?,
                }
            }
            let terms = alike[0].1.iter().flat_map(|(_, bound)| &bound.terms);
            for term in terms.filter(|term| term.time.0.is_positive()) {
                writeln!(out, "        {:>FIGURE_WIDTH$}  {}", Micros(term.time).to_string(), term.meaning)?;
            }
        }
        Ok(())
    }
}

/// One unit for all terms, so that a reader can add them up.
struct Micros(trafspec_ir::units::Time);

impl Display for Micros {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{:.3}us", self.0.0.to_f64() * 1e6)
    }
}
