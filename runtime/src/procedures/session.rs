//! The trials of one procedure: their phases (RFC 2544 section 23), their retries and their log.

use std::collections::HashSet;

use trafspec_ir::program::{
    Figure, Measure, Metric, Preparation, Procedure, Program, ResultRef, Subject, Test, TrafficId,
};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Trial};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};

use super::{LoggedTrial, MeasureOutcome, Row, TrialEnd, Untested};
use crate::backend::{Backend, Control, run_trial};
use crate::results::{Reading, Remark, Summary, Tally, TrialResults};
use crate::why::{self, Effort};

/// A trial that is invalid this many times over is beyond the tester.
pub(crate) const ATTEMPTS: u32 = 4;

/// The counts of frames that arrived and are not received.
const STRAYS: [Metric; 3] = [Metric::Misdirected, Metric::Corrupted, Metric::Duplicates];

const UNCLEAN_TRIALS: &str = "a trial in which frames are misdirected, duplicated, corrupted or altered does not pass; \
                              if a switch floods until it has learned its addresses, send learning frames in `before`";

const UNSEEN_LEAK: &str = "a leak of the `background` with `to = none` would not be seen";

pub(super) enum Stop {
    /// The procedure has no result, but the test can go on.
    Invalid(String),
    Broken(Vec<Problem>),
}

impl From<Vec<Problem>> for Stop {
    fn from(problems: Vec<Problem>) -> Self {
        Self::Broken(problems)
    }
}

/// What a trial is to show.
#[derive(Clone, Copy)]
pub(super) struct TrialRequest<'a> {
    pub rates: &'a [Exact],
    /// The member whose loss counts; otherwise the loss of all.
    pub member: Option<usize>,
    pub allowed_loss: Exact,
    /// A further demand on the tester: why a trial did not meet it.
    pub flaw: fn(&Trial, &TrialResults) -> Option<String>,
}

impl<'a> TrialRequest<'a> {
    pub fn lossless(rates: &'a [Exact]) -> Self {
        Self { rates, member: None, allowed_loss: Exact::ZERO, flaw: |_, _| None }
    }
}

pub(super) enum Answer {
    Valid {
        /// The trial was clean, and its loss was allowed.
        passed: bool,
        /// The trial was not clean, or nothing arrived in it.
        failed_outright: bool,
        is_unclean: bool,
        /// How many more frames, or conversations, were lost than were allowed to be.
        excess_loss: Exact,
        results: Box<TrialResults>,
        /// The loss of each attempt before it that lost too much, and was run again since the tester may be the cause.
        doubtful_losses: Vec<Exact>,
    },
    BeyondTester(String),
}

pub(super) struct JudgedTrial {
    pub end: TrialEnd,
    /// These two count conversations, if the procedure is of flows.
    pub sent: u64,
    pub lost: u64,
    excess_loss: Exact,
    received: u64,
}

pub(super) struct Session<'a, 'c> {
    pub program: &'a Program,
    pub traffic: &'a MeasureTraffic<'a>,
    pub measure: &'a Measure,
    pub outcome: &'a mut MeasureOutcome,
    test: &'a Test,
    label: String,
    backend: &'a mut dyn Backend,
    control: &'a mut Control<'c>,
    expected: u32,
    done: u32,
    members: HashSet<TrafficId>,
    /// The traffic of which a frame has been received in any trial, or for flows, a conversation completed.
    delivered: HashSet<TrafficId>,
    /// The members that lost more than their part of the allowed loss in the last trial that passed, and their loss.
    pub heavy_losses: Vec<(usize, Exact)>,
    /// The load of the trial that the outcome's `why` lines are about.
    explained_load: Option<Exact>,
}

impl<'a, 'c> Session<'a, 'c> {
    pub fn new(
        program: &'a Program,
        test: &'a Test,
        traffic: &'a MeasureTraffic<'a>,
        measure: &'a Measure,
        backend: &'a mut dyn Backend,
        control: &'a mut Control<'c>,
        outcome: &'a mut MeasureOutcome,
    ) -> Self {
        let expected = super::most_trials(traffic, measure, backend.simulated());
        let label = format!("{}.{}", test.name, measure.name);
        let members = measure.traffic.iter().copied().collect();
        Self {
            program,
            test,
            traffic,
            measure,
            outcome,
            label,
            backend,
            control,
            expected,
            done: 0,
            members,
            delivered: HashSet::new(),
            heavy_losses: Vec::new(),
            explained_load: None,
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.backend.simulated()
    }

    /// The simulator gives the same result every time, so it is asked once.
    pub fn repeats(&self, trials: u32) -> u32 {
        if self.backend.simulated() { 1 } else { trials }
    }

    pub fn why_unmeasured(&self, trial: &Trial, figure: Figure) -> Option<String> {
        self.backend.provides(trial).why_unmeasured(Metric::Figure(figure))
    }

    pub fn aging(&self) -> Option<Time> {
        self.test.dut.connections?.aging
    }

    pub fn subject(&self, member: Option<usize>) -> Subject {
        Subject::Traffic(member.map_or_else(|| self.measure.traffic.clone(), |at| vec![self.measure.traffic[at]]))
    }

    /// The steps of this measure that the test's criteria name, such as 0.6 for `f[60%].loss`.
    pub fn named_loads(&self) -> Vec<Exact> {
        self.test.named_loads(self.outcome.step)
    }

    /// Whether the loss of this traffic counts in a trial for one member, or with `None` for all of them.
    pub fn is_judged(&self, traffic: TrafficId, member: Option<usize>) -> bool {
        match member {
            Some(member) => self.measure.traffic[member] == traffic,
            None => self.members.contains(&traffic),
        }
    }

    /// Runs a trial, and again while it is invalid.
    pub fn run_trial(&mut self, trial: &Trial, request: TrialRequest<'_>) -> Result<Answer, Stop> {
        if self.denied_in_search().is_some()
            && let Some(why) = self.backend.provides(trial).why_unmeasured(Metric::Misdirected)
        {
            return Err(Stop::Invalid(format!("{UNSEEN_LEAK}: {why}")));
        }
        let mut why_invalid = String::new();
        let mut doubtful_losses = Vec::new();
        for _ in 0..ATTEMPTS {
            self.control.observer.procedure_progress(&self.label, self.done, self.expected.max(self.done + 1));
            let mut results = self.attempt(trial)?;
            let JudgedTrial { end, sent, lost, excess_loss, received } = self.judge(trial, &results, request);
            self.outcome.log.push(LoggedTrial {
                traffic: request.member.map(|member| self.measure.traffic[member]),
                load: self.traffic.load(request.rates),
                pps: request.member.map_or_else(|| request.rates.iter().copied().sum(), |member| request.rates[member]),
                sent,
                lost,
                max_lateness: results.tester.max_lateness,
                end: end.clone(),
            });
            if self.control.stopped() {
                return Err(Stop::Invalid("interrupted".to_owned()));
            }
            for note in results.tester.notes() {
                self.note(note.to_string());
            }
            // A tester that falls short cannot cause a leak, unless it did so while it prepared the device.
            let was_prepared = !results.tester.faults().any(|fault| matches!(fault, Remark::FaultInBefore { .. }));
            if was_prepared && self.denied_in_search().is_some_and(|denied| self.has_surely_leaked(&results, denied)) {
                self.outcome.leaked_at.get_or_insert(self.traffic.load(request.rates));
            }
            if let TrialEnd::Invalid(why) = end {
                if excess_loss.is_positive() && !results.tester.has_faults() {
                    doubtful_losses.push(Exact::from(lost) / sent.max(1).into());
                }
                why_invalid = why;
                continue;
            }

            self.done += 1;
            self.note_deliveries(&results);
            if end != TrialEnd::Passed {
                self.explain(trial, &mut results, self.traffic.load(request.rates));
            }
            if end == TrialEnd::Passed && request.member.is_none() && lost > 0 {
                self.heavy_losses = self.losses_beyond(request.allowed_loss, &results);
            } else if end == TrialEnd::Passed {
                self.heavy_losses.clear();
            }
            let is_unclean = matches!(end, TrialEnd::Unclean(_));
            if is_unclean {
                self.note(UNCLEAN_TRIALS.to_owned());
            }
            return Ok(Answer::Valid {
                passed: end == TrialEnd::Passed,
                failed_outright: is_unclean || received == 0,
                is_unclean,
                excess_loss,
                results: Box::new(results),
                doubtful_losses,
            });
        }
        Ok(Answer::BeyondTester(why_invalid))
    }

    /// How a trial that has been run meets a request.
    pub fn judge(&self, trial: &Trial, results: &TrialResults, request: TrialRequest<'_>) -> JudgedTrial {
        let summary = results.summary(&self.subject(request.member), None);
        let (sent, lost) = self.sent_and_lost(&summary);
        let excess_loss = Exact::from(lost) - request.allowed_loss * sent.into();
        let mut end = match uncleanness(results) {
            Some(what) => TrialEnd::Unclean(what),
            None if excess_loss.is_positive() && results.has_only_few_unmarked() => TrialEnd::Lossy,
            None if excess_loss.is_positive() => match results.possible_strays(&self.subject(request.member), None) {
                // What seems lost may have got through in disguise, so the trial shows no limit of the device.
                Some((frames, _)) if Exact::from(frames) >= excess_loss && !results.tester.has_doubts() => {
                    TrialEnd::Unclean(format!("{} in doubt", Quantity::number(frames)))
                }
                _ => TrialEnd::Lossy,
            },
            None => TrialEnd::Passed,
        };
        if let Some(why) = self.invalidity(trial, results, &summary, request, &end) {
            end = TrialEnd::Invalid(why);
        }
        JudgedTrial { end, sent, lost, excess_loss, received: count(&summary, Metric::Received) }
    }

    /// The background with `to = none`, if this is a search. It takes a trial for clean if it counts no leak of that.
    fn denied_in_search(&self) -> Option<Subject> {
        // These two report the counts themselves, so only criteria on `misdirected` depend on them.
        if matches!(self.measure.procedure, Procedure::Latency { .. } | Procedure::FrameLoss { .. }) {
            return None;
        }
        let is_denied = |id: &TrafficId| self.program.traffic(*id).to.value.ports().is_empty();
        let denied: Vec<TrafficId> = self.measure.background.iter().copied().filter(is_denied).collect();
        if denied.is_empty() { None } else { Some(Subject::Traffic(denied)) }
    }

    /// Damaged frames that were counted for denied traffic may be another stream's.
    fn has_surely_leaked(&self, results: &TrialResults, denied: Subject) -> bool {
        let summary = results.summary(&denied, None);
        let measured = Quantity::number(count(&summary, Metric::Misdirected));
        let limits = results.limits(&self.result(denied, Metric::Misdirected), measured, &summary);
        limits.map_or(measured, |([least, _], _)| least).value.is_positive()
    }

    fn result(&self, subject: Subject, metric: Metric) -> ResultRef {
        ResultRef {
            baseline: false,
            step: self.outcome.step,
            load: None,
            subject,
            at: None,
            selectors: Default::default(),
            metric,
            text: String::new(),
            span: self.test.span,
        }
    }

    /// Keeps the lines of the lightest trial that failed, in which the least harm is due to congestion.
    fn explain(&mut self, trial: &Trial, results: &mut TrialResults, load: Exact) {
        if self.explained_load.is_some_and(|lightest| lightest < load) {
            return;
        }
        self.explained_load = Some(load);
        self.outcome.why = why::explain(self.program, trial, results, Effort::Brief);
        for line in &mut self.outcome.why {
            line.text = format!("at a load of {}, {}", Quantity::new(load, Unit::Ratio), line.text);
        }
    }

    fn note_deliveries(&mut self, results: &TrialResults) {
        for stream in &results.streams {
            let is_delivered = if self.measure.procedure.is_of_flows() {
                stream.completed.is_some_and(|completed| completed > 0)
            } else {
                stream.total(Tally::received) > 0
            };
            if is_delivered {
                self.delivered.insert(stream.traffic);
            }
        }
    }

    /// The members that lost more than is allowed, each with its loss.
    pub fn losses_beyond(&self, allowed_loss: Exact, results: &TrialResults) -> Vec<(usize, Exact)> {
        let mut losses = Vec::new();
        for member in 0..self.measure.traffic.len() {
            let (sent, lost) = self.sent_and_lost(&results.summary(&self.subject(Some(member)), None));
            let loss = Exact::from(lost) / sent.max(1).into();
            if loss > allowed_loss {
                losses.push((member, loss));
            }
        }
        losses
    }

    /// For flows these are the conversations that were begun, and those that were not completed.
    fn sent_and_lost(&self, summary: &Summary) -> (u64, u64) {
        if self.measure.procedure.is_of_flows() {
            let started = count(summary, Metric::Started);
            return (started, started.saturating_sub(count(summary, Metric::Completed)));
        }
        (count(summary, Metric::Sent), count(summary, Metric::Lost))
    }

    /// Why nothing can be concluded from a trial that ended so.
    fn invalidity(
        &self,
        trial: &Trial,
        results: &TrialResults,
        summary: &Summary,
        request: TrialRequest<'_>,
        end: &TrialEnd,
    ) -> Option<String> {
        if let Some(fault) = results.tester.faults().next() {
            return Some(fault.to_string());
        }
        // A tester that is late, or drops frames, can cause a loss. It cannot cause a pass or an unclean trial.
        if *end == TrialEnd::Lossy
            && let Some(doubt) = results.tester.doubts().next()
        {
            return Some(doubt.to_string());
        }
        let counted = if self.measure.procedure.is_of_flows() { Metric::Completed } else { Metric::Lost };
        if let Reading::Unmeasured(why) = summary.get(counted) {
            return Some(why);
        }
        // These two report the loss and the delay of any trial, which stretched bursts would have lowered.
        let keeps_figures = matches!(self.measure.procedure, Procedure::Latency { .. } | Procedure::FrameLoss { .. });
        if *end != TrialEnd::Passed {
            return results.tester.eased_load().filter(|_| keeps_figures);
        }
        if let Some(denied) = self.denied_in_search()
            && let Reading::Unmeasured(why) = results.summary(&denied, None).get(Metric::Misdirected)
        {
            return Some(format!("{UNSEEN_LEAK}: {why}"));
        }
        if let Some(why) = results.tester.eased_load() {
            return Some(why);
        }
        self.doubt_of_pass(results, summary, request).or_else(|| (request.flaw)(trial, results))
    }

    /// Why a trial that passed would not have, if the frames in doubt were what they may be.
    fn doubt_of_pass(&self, results: &TrialResults, summary: &Summary, request: TrialRequest<'_>) -> Option<String> {
        // A tester that counts a device's spanning tree among the unknown frames could otherwise pass no trial.
        let watched = if results.has_only_few_unmarked() { self.denied_in_search() } else { Some(Subject::All) };
        if let Some(subject) = watched
            && let Some((_, why)) = STRAYS.into_iter().find_map(|it| self.worse_by(results, subject.clone(), it))
        {
            return Some(why);
        }
        let counted = if self.measure.procedure.is_of_flows() { Metric::Completed } else { Metric::Lost };
        let (more_lost, why) = self.worse_by(results, self.subject(request.member), counted)?;
        let (sent, lost) = self.sent_and_lost(summary);
        (Exact::from(lost) + more_lost > request.allowed_loss * sent.into()).then_some(why)
    }

    /// How much worse a result may be because of frames in doubt, and why. `None` means that it is no worse.
    fn worse_by(&self, results: &TrialResults, subject: Subject, metric: Metric) -> Option<(Exact, String)> {
        if results.uncertain.is_empty() {
            return None;
        }
        // Frames in doubt are the very reason why `corrupted` may be unmeasured, so they must still be weighed.
        let summary = results.summary(&subject, None);
        let measured = Quantity::new(count_exactly(&summary, metric), metric.unit());
        let ([least, most], why) = results.limits(&self.result(subject, metric), measured, &summary)?;
        let amount =
            if metric == Metric::Completed { measured.value - least.value } else { most.value - measured.value };
        amount.is_positive().then(|| (amount, why.to_owned()))
    }

    /// For a trial that the procedure cannot do without.
    pub fn run_required(&mut self, trial: &Trial, request: TrialRequest<'_>) -> Result<(bool, TrialResults), Stop> {
        match self.run_trial(trial, request)? {
            Answer::Valid { passed, results, .. } => {
                self.outcome.doubts.extend(results.tester.doubts().map(Remark::to_string));
                Ok((passed, *results))
            }
            Answer::BeyondTester(why) => Err(Stop::Invalid(format!("{ATTEMPTS} trials in a row were invalid: {why}"))),
        }
    }

    fn attempt(&mut self, trial: &Trial) -> Result<TrialResults, Stop> {
        let needs_empty_table = self.measure.procedure.is_of_flows();
        if needs_empty_table && self.backend.simulated() {
            self.backend.begin_test(self.test);
        } else if !self.outcome.log.is_empty() {
            let aging = self.aging().filter(|_| needs_empty_table && !self.measure.has_action_before());
            self.backend.wait(self.measure.rest().max(aging.unwrap_or_default()), self.control);
        }
        let mut unprepared = Vec::new();
        for before in &self.measure.before {
            match before {
                Preparation::Do(action) => {
                    self.control.perform(action, self.backend).map_err(|problem| vec![problem])?
                }
                Preparation::Send(id) => {
                    let sent = run_trial(&self.label, &self.traffic.preparation(*id)?, self.backend, self.control)?;
                    for fault in sent.tester.faults() {
                        unprepared.push(Remark::FaultInBefore { fault: Box::new(fault.clone()) });
                    }
                }
            }
        }
        let mut results = run_trial(&self.label, trial, self.backend, self.control)?;
        results.allow_for_untested_denials(self.program, trial);
        results.tester.remarks.extend(unprepared);
        Ok(results)
    }

    pub fn note(&mut self, note: String) {
        if !self.outcome.notes.contains(&note) {
            self.outcome.notes.push(note);
        }
    }

    /// A row for the whole and one for each member, with what these rates come to.
    pub fn rate_rows(&self, rates: &[Exact]) -> Vec<Row> {
        let members = &self.traffic.members;
        let total_bits: Exact = members.iter().zip(rates).map(|(member, &rate)| member.bits_per_frame * rate).sum();
        let row = |traffic, pps, bits: Exact, load| {
            let mut row = Row::new(traffic);
            row.set(Figure::Pps, pps);
            row.set(Figure::Bps, bits);
            row.set(Figure::Load, load);
            if total_bits.is_zero() {
                row.figures.push((Metric::Figure(Figure::Share), Reading::NothingArrived));
            } else {
                row.set(Figure::Share, bits / total_bits);
            }
            row
        };
        let mut rows = vec![row(None, rates.iter().copied().sum(), total_bits, self.traffic.load(rates))];
        for (index, (member, &rate)) in members.iter().zip(rates).enumerate() {
            rows.push(row(Some(member.id), rate, member.bits_per_frame * rate, self.traffic.load_of(index, rate)));
        }
        rows
    }

    /// Adds a trial's counts to such rows.
    ///
    /// The whole also takes in the background's misdirected, corrupted, duplicate and altered frames, because a device
    /// that leaks denied frames under load must not pass `misdirected == 0`.
    pub fn summarise(&self, rows: &mut [Row], results: &TrialResults) {
        for (at, row) in rows.iter_mut().enumerate() {
            let subject = self.subject(at.checked_sub(1));
            let mut summary = results.summary(&subject, None);
            if at == 0 && !self.measure.background.is_empty() {
                let background = results.summary(&Subject::Traffic(self.measure.background.clone()), None);
                summary.add_harm_to(&background);
                if let Reading::Unmeasured(why) = background.get(Metric::Misdirected) {
                    row.in_doubt.push((Metric::Misdirected, why));
                }
            }
            row.summary.get_or_insert_default().add_after(&summary);
            row.add_possible_strays(results.possible_strays(&subject, None));
            row.add_possible_strays(results.unseen_strays_of(&summary));
            row.altered_copies += results.altered_copies(if at == 0 { &Subject::All } else { &subject });
            row.settle = results.settle;
            row.max_lateness = row.max_lateness.max(results.tester.max_lateness);
            row.allow_for_rounded_latency(results);
            for metric in STRAYS.into_iter().chain([Metric::Lost, Metric::Loss]) {
                let covered = if at == 0 && STRAYS.contains(&metric) { Subject::All } else { subject.clone() };
                if let Some((_, why)) = self.worse_by(results, covered, metric) {
                    row.in_doubt.push((metric, why));
                }
            }
        }
    }

    /// Marks the rows of trials at these rates that are about frames that were never sent. Those are the rows of the
    /// members that are too slow to send one, and the row of the whole, which includes them.
    pub fn mark_untested(&self, rows: &mut [Row], rates: &[Exact]) {
        for (member, &rate) in rates.iter().enumerate() {
            if !self.traffic.sends_a_frame(member, rate) {
                let too_slow = Untested::TooSlow(self.measure.traffic[member]);
                rows[member + 1].untested = Some(if rate.is_zero() { Untested::NoThroughput } else { too_slow });
                rows[0].untested.get_or_insert(too_slow);
            }
        }
        if rates.iter().all(|rate| rate.is_zero()) {
            rows[0].untested = Some(Untested::NoThroughput);
        }
    }

    /// The same for the rates that a search found, where a member may also have been sent and never delivered.
    ///
    /// The whole keeps its figure if faster trials showed that the device delivers the members that were left out. If
    /// none did, the search may have passed only by leaving them out.
    pub fn mark_untested_in_search(&self, rows: &mut [Row], rates: &[Exact]) {
        for &(member, loss) in &self.heavy_losses {
            rows[member + 1].heavy_loss = Some(loss.min(Exact::ONE));
        }
        for (member, &rate) in rates.iter().enumerate() {
            if rate.is_zero() {
                continue;
            }
            let id = self.measure.traffic[member];
            let was_delivered = self.delivered.contains(&id);
            if !self.traffic.sends_a_frame(member, rate) {
                rows[member + 1].untested = Some(Untested::TooSlow(id));
                if !was_delivered {
                    rows[0].untested.get_or_insert(Untested::TooSlow(id));
                }
            } else if !was_delivered {
                // All of a small member can be lost within the loss that the search allows.
                rows[member + 1].untested = Some(Untested::NeverArrived(id));
                rows[0].untested = Some(Untested::NeverArrived(id));
            }
        }
    }
}

/// A count that is not measured is taken as 0.
fn count(summary: &Summary, metric: Metric) -> u64 {
    count_exactly(summary, metric).floor_u64()
}

fn count_exactly(summary: &Summary, metric: Metric) -> Exact {
    summary.get(metric).value().map_or(Exact::ZERO, |count| count.value)
}

/// The frames that arrived and should not have, or not as they did, in words. `None` means that the trial is clean.
///
/// Every stream of the trial counts, so a firewall that lets denied `background` through under load does not pass.
fn uncleanness(results: &TrialResults) -> Option<String> {
    let summary = results.summary(&Subject::All, None);
    let mut kinds = Vec::from_iter(summary.describe_strays());
    // The result for all is not measured as soon as that of one stream is not.
    let altered: u64 = results.streams.iter().map(|stream| stream.total(|tally| tally.altered)).sum();
    if altered > 0 {
        kinds.push(format!("{} altered", Quantity::number(altered)));
    }
    if kinds.is_empty() { None } else { Some(kinds.join(", ")) }
}
