//! The trials of one procedure: their phases (RFC 2544 section 23), their retries and their log.

mod judge;
mod rows;

use std::collections::HashSet;

use trafspec_ir::program::{Figure, Measure, Metric, Preparation, Program, Subject, Test, TrafficId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Trial};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};

use self::judge::{JudgedTrial, UNSEEN_LEAK};
use super::{LoggedTrial, MeasureOutcome, TrialEnd};
use crate::backend::{Backend, Control, run_trial};
use crate::results::{Remark, Tally, TrialResults};
use crate::why::{self, Effort};

/// A trial that is invalid this many times over is beyond the tester.
pub(crate) const ATTEMPTS: u32 = 4;

const UNCLEAN_TRIALS: &str = "a trial in which frames are misdirected, duplicated, corrupted or altered does not pass; \
                              if a switch floods until it has learned its addresses, send learning frames in `before`";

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
}
