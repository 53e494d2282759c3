//! One stream as an OTG flow: what its counters say of the tester, and of the device.

use std::collections::HashMap;

use serde_json::Value as Json;
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Generator, Need, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{Exact, Nanos, Quantity, Time};
use trafspec_targets::export::otg::{flow_name, port_name};
use trafspec_wire::{FCS_LEN, signature};

use super::counters::Row;
use crate::results::{Cadence, ClassResults, Histogram, Remark, StreamResults, Tally, TesterReport, Timeline};

pub(super) struct Flow<'a> {
    trial: &'a Trial,
    stream: &'a Stream,
    name: String,
    to: PortId,
    /// Its latency starts at the first bit out, and not at the last.
    cut_through: bool,
    pub latest: Row,
    read_at: Nanos,
    timeline: Timeline,
    /// The longest after its planned end that it was seen to be sending.
    overrun: Time,
    mistimed: Option<Remark>,
}

/// Bounds on the trial's clock for when the counters were read, since the start and the poll both take time.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub earliest: Time,
    pub latest: Time,
}

impl<'a> Flow<'a> {
    /// Refuses the streams that the metrics of `config` cannot account for.
    pub fn all(trial: &'a Trial, config: &Json) -> Result<Vec<Self>, Vec<Problem>> {
        let configured = config["flows"].as_array().into_iter().flatten();
        let metrics: HashMap<_, _> =
            configured.filter_map(|flow| Some((flow["name"].as_str()?, &flow["metrics"]))).collect();
        let (mut flows, mut problems) = (Vec::new(), Vec::new());
        let timeline = Timeline::new(trial);
        for (id, stream) in trial.numbered() {
            let name = flow_name(id, stream);
            let refusal = |span, why: &str, help: &str| {
                Problem::error(format!("OTG cannot count `{}`: {why}", stream.name)).at(span, "here").help(help)
            };
            // Frames that the tester cannot mark would all look lost.
            let least = stream.packet.header_len() + signature::LEN + FCS_LEN;
            let has_room = !stream.is_empty_tcp() && stream.sizes.min() as usize >= least;
            let counted = metrics.get(name.as_str()).filter(|metrics| has_room && metrics["enable"] == true);
            match (stream.to.ports(), counted) {
                (&[to], Some(metrics)) => flows.push(Self {
                    trial,
                    stream,
                    name,
                    to,
                    cut_through: metrics["latency"]["mode"] == "cut_through",
                    latest: Row::default(),
                    read_at: Nanos(0),
                    timeline: timeline.clone(),
                    overrun: Time::ZERO,
                    mistimed: None,
                }),
                ([_], None) => problems.push(refusal(
                    stream.spans.name,
                    "its frames have no room for the tester's instrumentation",
                    "give it a signature, or each step of a flow a `size`",
                )),
                _ => problems.push(refusal(
                    stream.spans.to,
                    "a flow's counters vouch for only one receiving port",
                    "send it to one port, or use the `linux` or `dpdk` driver",
                )),
            }
        }
        if problems.is_empty() { Ok(flows) } else { Err(problems) }
    }

    /// When it must have sent every frame.
    pub fn deadline(&self, tolerance: Tolerance) -> Time {
        self.stream.end() + self.stream.window * tolerance.rate + tolerance.lateness
    }

    pub fn has_sent_all(&self) -> bool {
        self.latest.frames_tx >= self.stream.count
    }

    fn received(&self) -> (u64, u64) {
        let Row { frames_rx, .. } = self.latest;
        (frames_rx, self.latest.bytes_received().unwrap_or_else(|| self.stream.sizes.total(frames_rx)))
    }

    /// Takes in a poll's rows, which are by flow name.
    pub fn read(&mut self, rows: &HashMap<&str, Vec<&Row>>, at: Moment, tolerance: Tolerance) -> Result<(), Problem> {
        let (stream, port) = (self.stream, port_name(self.trial.port(self.to)));
        let named = rows.get(self.name.as_str()).into_iter().flatten();
        let own: Vec<_> =
            named.filter(|row| row.port_rx.as_ref().is_none_or(|on| on.is_empty() || *on == port)).collect();
        let [&row] = own[..] else {
            let message = format!("the OTG controller gave {} rows of metrics for `{}`", own.len(), stream.name);
            return Err(Problem::error(message).help("check that nobody else is using it"));
        };
        let before = (self.read_at, self.received());
        (self.latest, self.read_at) = (row.clone(), at.earliest.nanos());
        self.timeline.interpolate(before, (self.read_at, self.received()));

        if !self.has_sent_all() && row.is_sending() {
            self.overrun = self.overrun.max(at.earliest - stream.end());
        }
        let soonest = stream.due(stream.count - 1) - stream.window * tolerance.rate - tolerance.lateness;
        let mistimed = if self.has_sent_all() && at.latest < soonest {
            Remark::FinishedEarly { stream: stream.name.clone(), at: at.earliest, planned: stream.end() }
        } else if !self.has_sent_all() && at.earliest >= self.deadline(tolerance) {
            Remark::NotFinished { stream: stream.name.clone(), at: at.earliest, planned: stream.end() }
        } else {
            return Ok(());
        };
        self.mistimed.get_or_insert(mistimed);
        Ok(())
    }

    /// From the tester's mode, which ends at the first bit in, to first bit out to last bit in.
    fn latency(&self) -> Result<Histogram, &'static str> {
        let size = self.stream.sizes.fixed().ok_or("OTG's latency cannot be converted for frames of several sizes")?;
        let measured = self.latest.latency().ok_or("the controller gave no latency")?;
        let (frames, bytes) = self.received();
        let mut links = self.trial.port(self.to).speed.wire_time(Exact::from(bytes) / frames.max(1).into());
        if !self.cut_through {
            links = links + self.trial.port(self.stream.from).speed.wire_time(size);
        }
        let [least, mean, most] = measured.map(|nanos| nanos + links.0.to_f64() * 1e9);
        if least < 0.0 {
            return Err("a frame arrived before it left, so the tester's clocks do not agree");
        }
        Ok(Histogram::of_totals(frames, Nanos(least.round() as u64), mean, Nanos(most.round() as u64)))
    }

    pub fn finish(mut self, tester: &mut TesterReport) -> StreamResults {
        let (stream, sent, (received, bytes)) = (self.stream, self.latest.frames_tx, self.received());
        let (name, [frames, planned, arrived]) = (&stream.name, [sent, stream.count, received].map(Quantity::number));
        if sent != stream.count {
            tester.add(Remark::StreamMiscounted { sent: frames, planned, stream: name.clone() });
        }
        if received > sent {
            tester.add(Remark::MoreArrivedThanSent { arrived, sent: frames, stream: name.clone() });
        }
        tester.remarks.extend(self.mistimed.take());
        tester.max_lateness = tester.max_lateness.max(self.overrun.nanos());

        let mut unmeasured = Vec::new();
        let mut mark_unmeasured = |need, why| {
            if received > 0 {
                unmeasured.push((need, why));
            }
        };
        if self.latest.bytes_received().is_none() {
            mark_unmeasured(Need::Sizes, "the controller did not count the bytes that arrived");
        }
        let latency = self.latency().unwrap_or_else(|why| {
            mark_unmeasured(Need::SharedClock, why);
            Histogram::of_totals(received, Nanos(0), 0.0, Nanos(0))
        });
        self.timeline.finish((received, bytes));
        let dscps = stream.dscp().and_then(Generator::bounds).map(|(least, most)| least as u8..=most as u8);
        StreamResults {
            traffic: stream.traffic,
            to: stream.to.clone(),
            start: stream.start,
            window: if sent == stream.count { stream.window } else { stream.slots(sent) },
            classes: vec![ClassResults {
                dscp: dscps.as_ref().map(|dscps| *dscps.start()),
                frames: sent,
                bytes: stream.sizes.total(sent),
                arrivals: vec![(self.to, Tally { bytes, latency, ..Tally::default() })],
            }],
            pooled_classes: dscps.filter(|dscps| dscps.len() > 1),
            unmeasured,
            checks_arrival: false,
            signed: true,
            beyond_window: 0,
            ambiguous: false,
            tagged: [None; 2],
            cadence: Cadence { pps: stream.frame_rate().0.to_f64(), burst: stream.burst },
            timeline: self.timeline,
            step: stream.step.clone(),
            completed: None,
            transactions: None,
        }
    }
}
