//! The version of the IR that a program needs.

use trafspec_wire::Protocol;

use super::{Layer, Metric, Procedure, Program, RateSpec, Test, Traffic};

impl Program {
    /// The newest format that this release reads.
    pub const FORMAT: u32 = 2;

    /// The oldest format that can hold this program, which is the one that it is written in.
    ///
    /// An earlier release ignores keys that it does not know, so it would misread a program that relies on one. It
    /// refuses a newer format, and still reads every program that uses nothing new.
    pub fn least_format(&self) -> u32 {
        if self.needs_format_2() { 2 } else { 1 }
    }

    fn needs_format_2(&self) -> bool {
        !self.listens.is_empty()
            || self.tests.iter().any(Test::uses_links_or_event_times)
            || self.traffic.iter().any(|traffic| traffic.answer.is_some())
            || self.tests.iter().any(|test| !test.tags.is_empty())
            || self.tests.iter().any(|test| test.searches().next().is_some())
            || self.tests.iter().any(|test| !test.dut.switching.is_default())
            || self.translates_or_reflects()
            || self.asks_for_parts()
            || self.tests.iter().any(|test| test.baseline_results().next().is_some())
            || self.uses_fragments()
            || self.traffic.iter().flat_map(|traffic| &traffic.replay).any(super::Replay::needs_format_2)
            || self.uses_errored_frames_or_burst_timing()
            || self.traffic.iter().any(uses_newer_headers)
            || self.tests.iter().flat_map(Test::measures).any(|(_, it)| matches!(it.procedure, Procedure::MlrSearch(_)))
            || self.tests.iter().flat_map(|test| &test.dut.queues).any(|queue| queue.meter.is_some())
            || self.tests.iter().flat_map(Test::trials).any(|(_, trial)| !trial.rates.is_empty())
    }

    fn translates_or_reflects(&self) -> bool {
        self.traffic.iter().flat_map(|traffic| &traffic.flow).any(|flow| flow.reflect)
            || self.tests.iter().any(|test| test.dut.translation.is_some())
    }

    fn asks_for_parts(&self) -> bool {
        let criteria = self.tests.iter().flat_map(|test| test.criteria());
        let mut results = criteria.flat_map(|criterion| criterion.condition.results());
        results.any(|result| result.is_of_part()) || self.traffic.iter().any(|traffic| traffic.track.is_some())
    }

    fn uses_errored_frames_or_burst_timing(&self) -> bool {
        let is_new = |traffic: &Traffic| {
            let has_gap = matches!(traffic.rate.value, RateSpec::BurstGap(_));
            traffic.bad_fcs || traffic.runt || traffic.burst_rate.is_some() || has_gap
        };
        self.traffic.iter().any(is_new) || self.tests.iter().any(|test| !test.dut.errored_frames.is_default())
    }

    fn uses_fragments(&self) -> bool {
        let asks_for_fragmented = |test: &Test| {
            let mut results = test.criteria().flat_map(|criterion| criterion.condition.results());
            results.any(|result| result.metric == Metric::Fragmented)
        };
        self.traffic.iter().any(|traffic| traffic.reassemble || traffic.fragment.is_some())
            || self.tests.iter().any(asks_for_fragmented)
    }
}

fn uses_newer_headers(traffic: &Traffic) -> bool {
    let flow = traffic.flow.as_ref();
    let sent = [Some(&traffic.packet), flow.and_then(|flow| flow.reply.as_ref())];
    let expected = [traffic.arrives.as_ref(), flow.and_then(|flow| flow.reply_arrives.as_ref())];
    let mut rewrites = traffic.replay.iter().flat_map(|it| it.rewrite.iter().chain(it.reply_rewrite.iter().flatten()));
    sent.into_iter().flatten().any(|packet| packet.value.layers.iter().any(is_newer_header))
        || expected.into_iter().flatten().any(|packet| packet.value.layers.iter().any(is_newer_header))
        || rewrites.any(is_newer_header)
        || flow.is_some_and(|flow| flow.steps.iter().any(|step| step.options.is_some()))
}

/// Whether format 1 lacks this header, or one of its arguments.
fn is_newer_header<V>(layer: &Layer<V>) -> bool {
    /// The first so many of [`Protocol::ALL`] are those of format 1.
    const OLDER_HEADERS: usize = 16;

    let Some(protocol) = layer.protocol() else {
        return layer.header.length_field().is_some() || layer.header.checksum_name().is_some();
    };
    let mut newer_fields = protocol.optional_fields().iter().filter(|field| field.name != "key");
    !Protocol::ALL[..OLDER_HEADERS].contains(&protocol)
        || !layer.layout.is_empty()
        || newer_fields.any(|field| layer.get(field.name).is_some())
}
