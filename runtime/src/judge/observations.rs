//! Reads the results that criteria name, each with how far it can be trusted.

use std::collections::HashMap;

use trafspec_ir::program::{Figure, Metric, Port, PortId, Program, ResultRef, Selectors, Subject, Test};
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::estimate::{Estimate, Limits, Strays, in_order};
use super::events::{observe_action, observe_link};
use super::listens::observe_listen;
use super::margins::{
    allow_for_altered_copies, allow_for_copied_fragments, allow_for_fragmented_copies, allow_for_frames_of_others,
    allow_for_queued_frames, allow_for_stall, allow_for_timing, why_window_was_missed,
};
use super::part_observations::{UNHEARD, UNPLACED, allow_for_part};
use super::predictions::{Predictions, WORST_LATENCY};
use super::search::observe_search;
use super::{Baseline, TestOutcome};
use crate::procedures::{MeasureOutcome, UNBOUNDED, Untested};
use crate::results::{MissingEvidence, Reading, Summary, TrialResults, port_asked_about};

const NOTHING_ARRIVED: &str = "nothing arrived of a stream or step that it covers";

/// What is known of one result. The reasons in it do not name the result, since criteria may spell it differently.
pub(super) enum Observation {
    Known(Box<Estimate>),
    /// The device left the result without a value, so a criterion that needs it fails. Holds the reason.
    NothingArrived(String),
    /// The test does not show the result, so a criterion that needs it is invalid. Holds the reason.
    Unmeasured(String),
}

impl Observation {
    fn of(reading: Reading) -> Self {
        match reading {
            Reading::Value(value) => Self::Known(Box::new(Estimate::exact(value))),
            Reading::NothingArrived => Self::NothingArrived(NOTHING_ARRIVED.to_owned()),
            Reading::Unmeasured(why) => Self::Unmeasured(why),
        }
    }

    pub fn reading(&self) -> Reading {
        match self {
            Self::Known(estimate) => Reading::of_criterion(estimate.measured),
            Self::NothingArrived(_) => Reading::NothingArrived,
            Self::Unmeasured(why) => Reading::Unmeasured(why.clone()),
        }
    }
}

/// The parts of a [`ResultRef`] that say which result it is.
#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    step: usize,
    load: Option<Exact>,
    subject: &'a Subject,
    at: Option<PortId>,
    selectors: &'a Selectors,
    metric: Metric,
    baseline: bool,
}

impl<'a> Key<'a> {
    fn of(result: &'a ResultRef) -> Self {
        Self {
            step: result.step,
            load: result.load,
            subject: &result.subject,
            at: result.at,
            selectors: &result.selectors,
            metric: result.metric,
            baseline: result.baseline,
        }
    }
}

/// Each result is worked out once, because thousands of criteria may each read the sum over thousands of streams.
pub(super) struct Observations<'a> {
    program: &'a Program,
    predictions: Predictions,
    pub baseline: &'a Baseline,
    known: HashMap<Key<'a>, Observation>,
}

impl<'a> Observations<'a> {
    pub fn new(program: &'a Program, test: &Test, ports: &[Port], baseline: &'a Baseline) -> Self {
        Self { program, predictions: Predictions::new(program, test, ports), baseline, known: HashMap::new() }
    }

    pub fn read(&mut self, result: &'a ResultRef, outcome: &TestOutcome) {
        if !self.known.contains_key(&Key::of(result)) {
            let mut observation = self.observe_in_this_run(result, outcome);
            if result.baseline {
                observation = self.baseline.observe(result, &observation);
            }
            self.known.insert(Key::of(result), observation);
        }
    }

    /// The result must have been read.
    pub fn get(&self, result: &'a ResultRef) -> &Observation {
        &self.known[&Key::of(result)]
    }

    pub fn observe_in_this_run(&self, result: &ResultRef, outcome: &TestOutcome) -> Observation {
        if result.metric == WORST_LATENCY {
            return Observation::of(self.predictions.worst_latency(result));
        }
        if let Some(search) = outcome.search(result.step) {
            return observe_search(search);
        }
        if let Some(measure) = outcome.measure(result.step) {
            return self.observe_measure(result, measure);
        }
        if let Some(unsent) = outcome.unsent.iter().find(|unsent| unsent.step == result.step) {
            return Observation::Unmeasured(unsent.why.clone());
        }
        match (outcome.trial(result.step), &result.subject) {
            (None, _) => Observation::Unmeasured("the step that gives it was not run".to_owned()),
            (Some(trial), Subject::Probe(name)) => observe_probe(name, result.metric, &trial.results),
            (Some(trial), Subject::Listen(_)) => observe_listen(result, &trial.results),
            (Some(trial), Subject::Action(name)) => observe_action(name, result.metric, &trial.results.events),
            (Some(trial), Subject::Link(port)) => observe_link(*port, result.metric, &trial.results.events),
            (Some(trial), _) if result.is_of_part() => self.observe_selection(result, &trial.results),
            (Some(trial), _) => {
                self.observe_traffic(result, &trial.results, &trial.results.summary(&result.subject, result.at))
            }
        }
    }

    /// A result with `.each` has no one value. All that is kept of it is whether anything arrived of any of its parts.
    fn observe_selection(&self, result: &ResultRef, results: &TrialResults) -> Observation {
        let parts = results.parts(&result.subject, &result.selectors_with_class(), &[]);
        if let Some(why) = parts.unmeasured {
            return Observation::Unmeasured(why);
        }
        let port = port_asked_about(&result.subject, result.at);
        if result.selectors.each.is_empty() {
            return self.observe_part(result, results, parts.summary(&parts.counts(&[]), port).as_ref());
        }
        let mut estimate = Estimate::exact(Quantity::new(0, result.metric.unit()));
        estimate.is_of_no_arrivals = !parts.has_arrivals(port);
        estimate.is_empty_baseline =
            estimate.is_of_no_arrivals && result.metric.counts_arrivals() && parts.is_due(port);
        Observation::Known(Box::new(estimate))
    }

    /// `summary` is `None` if no stream has such a part.
    pub fn observe_part(&self, result: &ResultRef, results: &TrialResults, summary: Option<&Summary>) -> Observation {
        let Some(summary) = summary else {
            return Observation::Unmeasured("no frame of this part was sent".to_owned());
        };
        match summary.why_lacking(&result.needs()) {
            Some(why) => Observation::Unmeasured(why),
            None => self.observe_traffic(result, results, summary),
        }
    }

    fn observe_measure(&self, result: &ResultRef, measure: &MeasureOutcome) -> Observation {
        let row = match measure.row(result.load, &result.subject) {
            Ok(row) => row,
            Err(why) => return Observation::Unmeasured(why),
        };
        // A filter that fails open under load would otherwise only have its figure lowered.
        if let Some(load) = measure.leaked_at {
            let load = Quantity::new(load, Unit::Ratio);
            return Observation::NothingArrived(format!(
                "`background` with `to = none` got through at a load of {load}"
            ));
        }
        match &row.untested {
            Some(Untested::NoThroughput) => {
                let why = "the search that `at` names found no rate that passed, so nothing was sent";
                return Observation::NothingArrived(why.to_owned());
            }
            Some(Untested::NothingPassed) => {
                let why = "no trial of the search passed: even the smallest delivered nothing, or was not clean";
                return Observation::NothingArrived(why.to_owned());
            }
            Some(Untested::LostAtAnyRate) => {
                let why = "the device loses or harms the frames of some routes, flows, classes or sizes at any rate";
                return Observation::NothingArrived(why.to_owned());
            }
            Some(Untested::NeverArrived(id)) => {
                let name = &self.program.traffic(*id).name;
                return Observation::NothingArrived(format!(
                    "nothing arrived of `{name}` in any trial, or no whole conversation"
                ));
            }
            Some(Untested::TooSlow(id)) => {
                return Observation::Unmeasured(format!(
                    "at this rate `{}` sends not one frame in a trial; raise `duration` or its share of the traffic, \
                     or ask only about the others",
                    self.program.traffic(*id).name
                ));
            }
            None => {}
        }
        // The rates of `latency` and `frame_loss` are those that were offered, which a dead device is offered too.
        let has_no_arrivals = |summary: &Summary| {
            !summary.expects_nothing() && summary.get(Metric::Received).value().is_some_and(|it| it.value.is_zero())
        };
        if measure.procedure.is_offered_rate(result.metric) && row.summary.as_ref().is_some_and(has_no_arrivals) {
            return Observation::of(Reading::NothingArrived);
        }
        let mut observation = match &row.summary {
            Some(summary) => self.with_evidence(row.get(result.metric), result, summary),
            None => Observation::of(row.get(result.metric)),
        };
        if matches!(observation, Observation::Known(_)) && row.incomplete.contains(&result.metric) {
            let why = "a tagged frame was lost, and the mean of the others says nothing of it";
            return Observation::NothingArrived(why.to_owned());
        }
        if let Observation::Known(estimate) = &mut observation
            && let Some(bound) = row.bound(result.metric)
        {
            let least = estimate.measured;
            let most = Quantity { value: least.value + bound.above, ..least };
            estimate.limits = Some(Limits { least, most, why: bound.why.clone(), is_line_rate: bound.is_line_rate });
        }
        if let Observation::Known(estimate) = &mut observation {
            let measured = estimate.measured;
            if let Some((_, why)) = row.in_doubt.iter().find(|(metric, _)| *metric == result.metric) {
                estimate.widen(measured.value, UNBOUNDED, why);
            }
            if let Some(summary) = &row.summary {
                estimate.possible_strays = possible_strays_of(result, measured, summary, row.possible_strays);
                allow_for_stall(estimate, result.metric, row.max_lateness);
                allow_for_queued_frames(estimate, result.metric, row.settle, summary);
                if result.metric == Metric::Altered {
                    allow_for_altered_copies(estimate, summary, row.altered_copies);
                }
                if result.metric == Metric::Duplicates {
                    allow_for_copied_fragments(estimate, summary);
                }
            }
            for imprecision in row.imprecise.iter().filter(|imprecision| imprecision.metric == result.metric) {
                if (imprecision.below + imprecision.above).is_positive() {
                    estimate.widen(
                        measured.value - imprecision.below,
                        measured.value + imprecision.above,
                        imprecision.why,
                    );
                }
            }
            if let Some(loss) = row.heavy_loss {
                let why = "a stream lost more than `loss` at this rate, though all of them together did not; lower \
                           `loss`, or measure each with `class_throughput`";
                estimate.widen(measured.value * (Exact::ONE - loss), measured.value, why);
            }
            if row.ended_unclean {
                let why = "the search ended at a trial that was not clean, so the device may forward more; see that \
                           trial in the report's log";
                estimate.widen(measured.value, UNBOUNDED, why);
            }
        }
        observation
    }

    fn observe_traffic(&self, result: &ResultRef, results: &TrialResults, summary: &Summary) -> Observation {
        let mut observation = self.with_evidence(summary.get(result.metric), result, summary);
        let Observation::Known(estimate) = &mut observation else { return observation };
        let measured = estimate.measured;
        if let Some(why) = why_window_was_missed(result, results.tester.max_lateness) {
            return Observation::Unmeasured(why);
        }
        allow_for_stall(estimate, result.metric, results.tester.max_lateness);
        allow_for_timing(estimate, result, results, summary);
        allow_for_queued_frames(estimate, result.metric, results.settle, summary);
        if result.metric == Metric::Altered {
            allow_for_altered_copies(estimate, summary, results.altered_copies(&result.subject));
        }
        if result.metric == Metric::Duplicates {
            allow_for_copied_fragments(estimate, summary);
        }
        if result.metric == Metric::Fragmented {
            allow_for_fragmented_copies(estimate, summary);
            allow_for_frames_of_others(estimate, summary, results.strays_of_others(result));
        }

        let mut possible_strays = results.possible_strays(&result.subject, result.at);
        let unplaced: u64 = summary.part().map_or(0, |part| part.unplaced.iter().sum());
        if unplaced > 0 {
            possible_strays.get_or_insert((0, UNPLACED)).0 += unplaced;
        }
        if let Some((frames, why)) = results.strays_of_unknown_step(result) {
            possible_strays.get_or_insert((0, why)).0 += frames;
        }
        if let Some((frames, why)) = results.unseen_strays_of(summary) {
            possible_strays.get_or_insert((0, why)).0 += frames;
        }
        let mut with_unseen = possible_strays;
        if summary.unheard() > 0 {
            with_unseen.get_or_insert((0, UNHEARD)).0 += summary.unheard();
        }
        if let Some((frames, why)) = results.strays_of_dead_senders(result) {
            with_unseen.get_or_insert((0, why)).0 += frames;
        }
        if let Some((frames, why)) = results.withheld_in_doubt(&result.subject) {
            with_unseen.get_or_insert((0, why)).0 += frames;
        }
        // A link that is down is an outage in its own right, whatever the device would have forwarded.
        let in_doubt = if is_outage(result.metric) { possible_strays } else { with_unseen };
        estimate.possible_strays = possible_strays_of(result, measured, summary, in_doubt);
        if let Some(([least, most], why)) = results.limits(result, measured, summary) {
            estimate.widen(least.value, most.value, why);
        }
        allow_for_part(estimate, result, results, summary, possible_strays);
        // Strays that may be another stream's can keep a criterion from passing, but cannot fail it.
        if let Some((frames, why)) = results.strays_of_others(result)
            && let Some(strays) = estimate.strays.take()
        {
            let surely_own = summary.with_fewer_strays(frames);
            if surely_own.strays() > 0 {
                estimate.strays = strays_of(result, measured, &surely_own);
            }
            estimate.possible_strays.get_or_insert(Strays { why: why.to_owned(), ..strays });
        }
        if result.metric == Metric::Cps && summary.repeated_tuples_per_second().is_positive() {
            let least = (measured.value - summary.repeated_tuples_per_second()).max(Exact::ZERO);
            let why = "some conversations had a tuple that was still open, so they were not new connections; give \
                       each its own tuple with `inc`";
            estimate.widen(least, measured.value, why);
        }
        // Frames with `to = none` are never lost, so `lost == 0` would hide a leak of them.
        if result.metric == Metric::Lost
            && summary.expects_nothing()
            && let Some(why) = possible_strays.map(|(_, why)| why).or(results.events.blind_spot.as_deref())
        {
            estimate.widen(measured.value, UNBOUNDED, why);
        }
        // Where nothing is due, whatever arrives is a stray. So the count of arrivals is no surer than that of strays.
        if result.metric.counts_arrivals() && summary.expects_nothing() {
            let misdirected = ResultRef { metric: Metric::Misdirected, ..result.clone() };
            match summary.get(Metric::Misdirected) {
                Reading::Unmeasured(why) => estimate.widen(measured.value, UNBOUNDED, &why),
                reading => {
                    if let Some(count) = reading.value()
                        && let Some(([least, most], why)) = results.limits(&misdirected, count, summary)
                    {
                        // If all the strays may be another stream's, then they decide nothing.
                        if least.value.is_zero() {
                            estimate.strays = None;
                        }
                        estimate.widen(measured.value, summary.with_extra_frames(result.metric, most.value), why);
                    }
                }
            }
        }
        observation
    }

    /// Holds a reading to the frames behind it. A count of 0 reordered frames means nothing if no frame arrived.
    fn with_evidence(&self, reading: Reading, result: &ResultRef, summary: &Summary) -> Observation {
        let metric = result.metric;
        match (summary.missing_evidence(metric), reading) {
            (Some(MissingEvidence::NotTested(why)), _) => Observation::Unmeasured(why.to_owned()),
            (_, Reading::Unmeasured(why)) => Observation::Unmeasured(why),
            (Some(MissingEvidence::NothingArrived(traffic)), _) => {
                let which = traffic.map(|id| format!(" (`{}`)", self.program.traffic(id).name)).unwrap_or_default();
                Observation::NothingArrived(format!("{NOTHING_ARRIVED}{which}"))
            }
            (None, Reading::NothingArrived) => Observation::of(Reading::NothingArrived),
            (None, Reading::Value(measured)) => {
                let mut estimate = Estimate::exact(measured);
                if metric == Metric::Outage && summary.ends_in_outage() {
                    let why = "frames had not begun to arrive again when the trial ended, so the outage may be longer; \
                               send for longer";
                    estimate.widen(measured.value, UNBOUNDED, why);
                }
                if metric == Metric::Outage && summary.pauses_in_outage().0.is_positive() {
                    let why = "steps were lost on both sides of a pause in the flow, which the outage may have \
                               spanned; begin conversations for at least as long as the pause, or send a stream too";
                    estimate.widen(measured.value, measured.value + summary.pauses_in_outage().0, why);
                }
                estimate.strays = strays_of(result, measured, summary);
                if counts_deliveries(metric) {
                    let delivered = if counts_conversations(metric) { metric } else { Metric::Received };
                    let received = summary.get(delivered).value();
                    estimate.is_of_no_arrivals = received.is_some_and(|frames| frames.value.is_zero());
                    let is_loss = matches!(metric, Metric::Lost | Metric::Loss);
                    estimate.is_empty_baseline = estimate.is_of_no_arrivals && !is_loss && !summary.expects_nothing();
                }
                Observation::Known(Box::new(estimate))
            }
        }
    }
}

fn is_outage(metric: Metric) -> bool {
    matches!(metric, Metric::Outage | Metric::LongestOutage)
}

pub(super) fn counts_conversations(metric: Metric) -> bool {
    matches!(metric, Metric::Completed | Metric::Cps | Metric::Transactions | Metric::Tps)
}

/// Whether a result says how much of the traffic the device delivered, or how much it did not.
pub(super) fn counts_deliveries(metric: Metric) -> bool {
    metric.counts_arrivals() || matches!(metric, Metric::Lost | Metric::Loss) || counts_conversations(metric)
}

/// What a result would be if the frames that arrived and were not received counted too.
fn strays_of(result: &ResultRef, measured: Quantity, summary: &Summary) -> Option<Strays> {
    let why = summary.why_strays_matter()?;
    let is_loss = matches!(result.metric, Metric::Lost | Metric::Loss) || is_outage(result.metric);
    let values = if is_loss {
        summary.loss_factors()?.map(|factor| measured.value * factor)
    } else if result.metric.counts_arrivals() {
        [summary.with_extra_frames(result.metric, summary.strays().into()), Exact::ZERO]
    } else if counts_conversations(result.metric) {
        [summary.with_strays_as_steps(result.metric)?, Exact::ZERO]
    } else {
        return None;
    };
    let [if_counted, if_nothing_arrived] = values.map(|value| Quantity { value, ..measured });
    let counts_everything = matches!(result.subject, Subject::Port(_) | Subject::All);
    Some(Strays {
        if_counted,
        if_nothing_arrived,
        range: in_order(measured, if_counted),
        forbids_extras: result.metric.counts_arrivals() && (counts_everything || summary.expects_nothing()),
        is_loss,
        why,
    })
}

/// The same, if the frames in doubt were strays as well. `in_doubt` has their number, and what to do about them.
fn possible_strays_of(
    result: &ResultRef,
    measured: Quantity,
    summary: &Summary,
    in_doubt: Option<(u64, &str)>,
) -> Option<Strays> {
    let (frames, why) = in_doubt?;
    let strays = strays_of(result, measured, &summary.with_more_strays(frames))?;
    Some(Strays { why: why.to_owned(), ..strays })
}

fn observe_probe(name: &str, metric: Metric, results: &TrialResults) -> Observation {
    let samples = results.probes.iter().find(|probe| probe.name == name);
    match samples.and_then(|samples| Some((samples, samples.figure(metric)?))) {
        Some((samples, value)) => {
            let mut estimate = Estimate::exact(value);
            match (metric, results.why_unwatched(samples)) {
                (Metric::Figure(Figure::Max), Some(why)) => estimate.widen(value.value, UNBOUNDED, &why),
                (Metric::Figure(Figure::Min), Some(why)) => estimate.widen(-UNBOUNDED, value.value, &why),
                _ => {}
            }
            Observation::Known(Box::new(estimate))
        }
        None => Observation::Unmeasured(format!(
            "the probe was not read; run on a lab that has ports, and a command for `{name}` under [probes]"
        )),
    }
}
