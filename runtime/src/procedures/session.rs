//! The trials of one procedure: their phases (RFC 2544 section 23), their retries and their log.

use trafspec_ir::program::{Figure, Measure, Metric, Preparation, Program, Subject, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Trial};
use trafspec_ir::units::{Exact, Time};

use super::{LoggedTrial, MeasureOutcome, Row, TrialEnd};
use crate::backend::{Backend, Control, run_trial};
use crate::results::{Reading, Remark, TrialResults};

/// A trial that is invalid this many times over is beyond the tester.
const ATTEMPTS: u32 = 4;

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
    Valid { passed: bool, results: Box<TrialResults> },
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
        Self { program, test, traffic, measure, outcome, label, backend, control, expected, done: 0 }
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

    /// Runs a trial, and again while it is invalid.
    pub fn run_trial(&mut self, trial: &Trial, request: TrialRequest<'_>) -> Result<Answer, Stop> {
        let mut why = String::new();
        for _ in 0..ATTEMPTS {
            self.control.observer.procedure_progress(&self.label, self.done, self.expected.max(self.done + 1));
            let results = self.attempt(trial)?;
            let summary = results.summary(&self.subject(request.member), None);
            let count = |metric| summary.get(metric).value().map_or(0, |count| count.value.floor_u64());
            let (sent, lost) = match self.measure.procedure.is_of_flows() {
                true => (count(Metric::Started), count(Metric::Started).saturating_sub(count(Metric::Completed))),
                false => (count(Metric::Sent), count(Metric::Lost)),
            };
            let passed = Exact::from(lost) <= request.allowed_loss * sent.into();
            let tester = &results.tester;
            let uncounted = if let Reading::Unmeasured(why) = summary.get(Metric::Lost) { Some(why) } else { None };
            let invalid = (tester.faults().chain(tester.doubts().filter(|_| !passed)).next().map(Remark::to_string))
                .or(uncounted)
                .or_else(|| (request.flaw)(trial, &results).filter(|_| passed));
            let judged = if passed { TrialEnd::Passed } else { TrialEnd::Lossy };
            self.outcome.log.push(LoggedTrial {
                traffic: request.member.map(|at| self.measure.traffic[at]),
                load: self.traffic.load(request.rates),
                pps: request.member.map_or_else(|| request.rates.iter().copied().sum(), |at| request.rates[at]),
                sent,
                lost,
                max_lateness: tester.max_lateness,
                end: invalid.clone().map_or(judged, TrialEnd::Invalid),
            });
            if self.control.stopped() {
                return Err(Stop::Invalid("interrupted".to_owned()));
            }
            tester.notes().for_each(|note| self.note(note.to_string()));
            match invalid {
                Some(reason) => why = reason,
                None => {
                    self.done += 1;
                    return Ok(Answer::Valid { passed, results: Box::new(results) });
                }
            }
        }
        Ok(Answer::BeyondTester(why))
    }

    /// For a trial that the procedure cannot do without.
    pub fn run_required(&mut self, trial: &Trial, request: TrialRequest<'_>) -> Result<(bool, TrialResults), Stop> {
        match self.run_trial(trial, request)? {
            Answer::Valid { passed, results } => {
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
                Preparation::Do(action) => self.control.perform(action).map_err(|problem| vec![problem])?,
                Preparation::Send(id) => {
                    let sent = run_trial(&self.label, &self.traffic.preparation(*id)?, self.backend, self.control)?;
                    for fault in sent.tester.faults() {
                        unprepared.push(Remark::FaultInBefore { fault: Box::new(fault.clone()) });
                    }
                }
            }
        }
        let mut results = run_trial(&self.label, trial, self.backend, self.control)?;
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
        let bits =
            |rates: &[Exact]| self.traffic.members.iter().zip(rates).map(|(m, &rate)| m.bits_per_frame * rate).sum();
        let total: Exact = bits(rates);
        let row = |traffic, rates: &[Exact]| {
            let mut row = Row::new(traffic);
            row.set(Figure::Pps, rates.iter().copied().sum());
            row.set(Figure::Bps, bits(rates));
            row.set(Figure::Load, self.traffic.load(rates));
            row.set(Figure::Share, bits(rates) / total);
            row
        };
        let members = self.traffic.members.iter().enumerate().map(|(at, member)| {
            let alone: Vec<Exact> = std::iter::repeat_n(Exact::ZERO, at).chain([rates[at]]).collect();
            row(Some(member.id), &alone)
        });
        std::iter::once(row(None, rates)).chain(members).collect()
    }

    /// Adds a trial's counts to such rows.
    pub fn summarise(&self, rows: &mut [Row], results: &TrialResults) {
        for (at, row) in rows.iter_mut().enumerate() {
            row.summary.get_or_insert_default().add_after(&results.summary(&self.subject(at.checked_sub(1)), None));
        }
    }
}
