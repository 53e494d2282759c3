//! One stream as an OTG flow: which row of the metrics is its own, and what that row means.

use std::collections::HashMap;

use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::Exact;
use trafspec_targets::export::otg::{flow_name, port_name};
use trafspec_wire::{FCS_LEN, signature};

use super::counters::Row;
use crate::backends::remote::{Counters, Latency, PortCounters};

pub(super) struct Flow<'a> {
    trial: &'a Trial,
    stream: &'a Stream,
    name: String,
    to: PortId,
}

impl<'a> Flow<'a> {
    /// One for each of the trial's streams, in their order. Refuses those that the metrics cannot account for.
    pub fn all(trial: &'a Trial) -> Result<Vec<Self>, Vec<Problem>> {
        let mut flows = Vec::new();
        let mut problems = Vec::new();
        for (id, stream) in trial.numbered() {
            let refusal = |span, why: &str, help: &str| {
                Problem::error(format!("OTG cannot count `{}`: {why}", stream.name)).at(span, "here").help(help)
            };
            // Frames that the tester cannot mark would all look lost.
            let least = stream.packet.header_len() + signature::LEN + FCS_LEN;
            let has_room = !stream.has_no_payload() && stream.sizes.min() as usize >= least;
            match *stream.to.ports() {
                [to] if has_room => flows.push(Self { trial, stream, name: flow_name(id, stream), to }),
                [_] => problems.push(refusal(
                    stream.spans.name,
                    "its frames have no room for the tester's instrumentation",
                    "give it a signature, or each step of a flow a `size`",
                )),
                _ => problems.push(refusal(
                    stream.spans.to,
                    "a flow's counters vouch for only one receiving port",
                    "send it to one port, or use the `linux`, `xdp` or `dpdk` driver",
                )),
            }
        }
        if problems.is_empty() { Ok(flows) } else { Err(problems) }
    }

    /// Finds its counters among a poll's rows, which are by flow name.
    pub fn counters(&self, rows: &HashMap<&str, Vec<&Row>>) -> Result<Counters, Problem> {
        let port = port_name(self.trial.port(self.to));
        let named = rows.get(self.name.as_str()).into_iter().flatten();
        let (own, strays): (Vec<&Row>, Vec<&Row>) =
            named.partition(|row| row.port_rx.as_ref().is_none_or(|on| on.is_empty() || *on == port));
        let [row] = own[..] else {
            let message = format!("the OTG controller gave {} rows of metrics for `{}`", own.len(), self.stream.name);
            return Err(Problem::error(message).help("check that nobody else is using it"));
        };
        let mut arrivals = vec![self.arrivals(self.to, row)];
        // Few controllers look for a flow on other ports, but what one finds there spoils a search's trial.
        for stray in strays.into_iter().filter(|stray| stray.frames_rx > 0) {
            let on = self.trial.ports.iter().position(|port| stray.port_rx == Some(port_name(port))).map(PortId);
            if let Some(on) = on.filter(|on| arrivals.iter().all(|known| known.port != *on)) {
                arrivals.push(self.arrivals(on, stray));
            }
        }
        Ok(Counters { sent: row.frames_tx, arrivals })
    }

    fn arrivals(&self, port: PortId, row: &Row) -> PortCounters {
        PortCounters { port, frames: row.frames_rx, bytes: row.bytes_received(), latency: self.latency(row) }
    }

    /// The config asks for first bit out to first bit in, so the frame's time on the receiving link is added.
    fn latency(&self, row: &Row) -> Result<Latency, &'static str> {
        let size = self.stream.sizes.fixed().ok_or("OTG's latency cannot be converted for frames of several sizes")?;
        let measured = row.latency().ok_or("the controller gave no latency")?;
        let arriving_size = row.bytes_received().map_or(size.into(), |bytes| Exact::from(bytes) / row.frames_rx.into());
        let added = (self.trial.port(self.to).speed.wire_time(arriving_size).0 * 1_000_000_000.into()).to_f64();
        let [min, mean, max] = measured.map(|nanos| nanos + added);
        Ok(Latency { min, mean, max, added })
    }
}
