//! Latency in a counted trial, from TRex's latency streams.
//!
//! A latency stream is much slower to send than a plain one, so only the streams whose latency a test reads become one.
//! Of TRex's figures we use only the histogram: its mean is smoothed, and its maximum leaves out the first ten frames.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value as Json;
use trafspec_ir::program::{Metric, Need, Procedure, Program, Statistic, Subject, TrafficId};
use trafspec_ir::source::Span;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{Exact, Nanos};
use trafspec_targets::export::tester::{Findings, Tester};
use trafspec_targets::export::trex::{Marking, TrexStream};
use trafspec_wire::FCS_LEN;

use super::abilities::Abilities;
use crate::results::{Histogram, Margin};

const MOST_STREAMS: usize = 128;
/// TRex's manual gives this limit for all latency streams together.
const MOST_FRAMES_A_SECOND: f64 = 5e6;
const STAMP_LEN: usize = 16;
const LEAST_VARYING_SIZE: u32 = 80;
const ROUNDED: &str = "TRex gives a counted trial's latency to only one significant digit";

/// The traffic whose latency is read, by the place of the `send` or `measure` that sends it. `None` stands for all.
pub(super) struct LatencyReaders(HashSet<(Span, Option<TrafficId>)>);

impl LatencyReaders {
    pub fn new(program: &Program) -> Self {
        let mut read = HashSet::new();
        program.visit_tests_and_rounds(|test| {
            for (_, measure) in test.measures() {
                if matches!(measure.procedure, Procedure::Latency { .. }) {
                    read.extend(measure.traffic.iter().map(|&id| (measure.span, Some(id))));
                }
            }
            let results = test.criteria().flat_map(|criterion| criterion.condition.results());
            for result in results.filter(|result| result.metric.needs().contains(&Need::SharedClock)) {
                let traffic: Vec<Option<TrafficId>> = match &result.subject {
                    Subject::Traffic(ids) => ids.iter().copied().map(Some).collect(),
                    Subject::Step(flow, _) => vec![Some(*flow)],
                    _ => vec![None],
                };
                let trials = test.trials().filter(|(step, _)| *step == result.step);
                let measures = test.measures().filter(|(step, _)| *step == result.step);
                let sends = trials.flat_map(|(_, trial)| &trial.sends).map(|send| send.span);
                for span in sends.chain(measures.map(|(_, measure)| measure.span)) {
                    read.extend(traffic.iter().map(|&id| (span, id)));
                }
            }
        });
        Self(read)
    }

    fn reads(&self, stream: &Stream) -> bool {
        [None, Some(stream.traffic)].iter().any(|&traffic| self.0.contains(&(stream.spans.send, traffic)))
    }

    /// The latency streams of a trial, by their index in it, or the reason why it can have none.
    pub fn streams(&self, trial: &Trial, abilities: &Abilities) -> Result<BTreeMap<usize, TrexStream>, &'static str> {
        let read: Vec<(usize, &Stream)> = trial.streams.iter().enumerate().filter(|(_, it)| self.reads(it)).collect();
        let rate: f64 = read.iter().map(|(_, stream)| stream.frame_rate().0.to_f64()).sum();
        if read.is_empty() {
            return Err("in a counted trial, TRex times only the streams whose latency a criterion reads");
        }
        if !abilities.has_one_server() || !abilities.has_latency {
            return Err("in a counted trial, TRex measures latency only if all ports are on one server that has it");
        }
        if read.len() > MOST_STREAMS || rate > MOST_FRAMES_A_SECOND {
            return Err("TRex times at most 128 streams and 5Mpps; read the latency of a slow stream beside the load");
        }
        let mut streams = BTreeMap::new();
        for (at, stream) in read {
            let has_room = stream.sizes.min() as usize >= stream.packet.header_len() + STAMP_LEN + FCS_LEN;
            let is_too_small = stream.sizes.fixed().is_none() && stream.sizes.min() < LEAST_VARYING_SIZE;
            if stream.has_no_payload() || !has_room || is_too_small {
                return Err("TRex needs 16 bytes of payload to time a frame, and 80B in all if the sizes vary");
            }
            if stream.to.ports().len() != 1 {
                return Err("in a counted trial, TRex times only a stream that goes to one port");
            }
            let mut findings = Findings::new(Tester::Trex, false);
            let compiled = TrexStream::new(stream, trial.port(stream.from), Marking::Latency, &mut findings);
            if findings.problems().iter().any(|it| it.is_error()) || compiled.requests().len() > 1 {
                return Err("TRex times only exact streams of whole bursts, with at most one UDP or TCP checksum");
            }
            streams.insert(at, compiled);
        }
        Ok(streams)
    }
}

/// One stream's latency, with each frame at the end of its bucket, and with each at the start.
pub(super) struct LatencyBounds {
    pub upper: Histogram,
    lower: Histogram,
}

impl LatencyBounds {
    /// The keys of TRex's histogram are the starts of its buckets in microseconds: 0, 10, 20 … 90, 100, 200 and so on.
    pub fn read(histogram: &Json) -> Self {
        let mut bounds = Self { upper: Histogram::default(), lower: Histogram::default() };
        for (start, frames) in histogram.as_object().into_iter().flatten() {
            let (Ok(start), Some(frames)) = (start.parse::<u32>(), frames.as_u64()) else { continue };
            let width = 10u64.pow(start.checked_ilog10().unwrap_or(0).max(1));
            bounds.lower.record_many(Nanos(1000 * u64::from(start)), frames);
            bounds.upper.record_many(Nanos(1000 * (u64::from(start) + width)), frames);
        }
        bounds
    }

    fn uncertainty(&self, statistic: Statistic) -> Exact {
        match (self.upper.statistic(statistic), self.lower.statistic(statistic)) {
            // A percentile of either is itself rounded up, by at most 0.1%.
            (Some(upper), Some(lower)) => upper.0 - lower.0 * Exact::ratio(999, 1000),
            _ => Exact::ZERO,
        }
    }

    /// How far below what is reported each statistic may truly be, for any of these streams or all of them together.
    pub fn margins(all: &[Self]) -> Vec<Margin> {
        macro_rules! margin {
            ($statistic:expr) => {
                Margin {
                    metrics: |metric| metric == Metric::Latency($statistic),
                    port: None,
                    below: all.iter().map(|bounds| bounds.uncertainty($statistic)).max().unwrap_or(Exact::ZERO),
                    above: Exact::ZERO,
                    why: ROUNDED.to_owned(),
                }
            };
        }
        vec![
            margin!(Statistic::Min),
            margin!(Statistic::Mean),
            margin!(Statistic::Max),
            margin!(Statistic::PerMille(500)),
            margin!(Statistic::PerMille(900)),
            margin!(Statistic::PerMille(990)),
            margin!(Statistic::PerMille(999)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_frame_counts_at_the_end_of_its_bucket() {
        let bounds = LatencyBounds::read(&json!({ "0": 1, "20": 2, "300": 1 }));
        let nanos = |histogram: &Histogram, statistic| histogram.statistic(statistic).unwrap().nanos().0;
        let statistics = [Statistic::Min, Statistic::Mean, Statistic::Max];
        assert_eq!(statistics.map(|it| nanos(&bounds.upper, it)), [10_000, 117_500, 400_000]);
        assert_eq!(statistics.map(|it| nanos(&bounds.lower, it)), [0, 85_000, 300_000]);
    }
}
