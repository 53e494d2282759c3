//! Everything that can be wrong with a program whose names and units are right.
//!
//! An IR file may have been edited, so nothing that later code relies on is taken on trust.

mod answer;
mod connections;
mod criteria;
mod denied;
mod events;
mod listen;
mod measure;
mod mlrsearch;
mod replay;
mod search;
mod selectors;
mod send_rate;
mod unsatisfiable;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use self::criteria::Sent;
use crate::program::{Dut, Port, Program, Step, Test, TrafficId, TrialSpec};
use crate::source::Problem;
use crate::trial::Trial;
use crate::units::{Quantity, Time};
use crate::validate::{check_traffic, damaged, dut};
use crate::{limits, parts};

/// A trial as it is written, with the model that it is checked against.
#[derive(Clone, Copy)]
struct Written<'a> {
    spec: &'a TrialSpec,
    dut: &'a Dut,
}

impl Written<'_> {
    fn is_same_traffic(self, other: Self) -> bool {
        let sends_the_same = self.spec.sends == other.spec.sends && self.spec.rates == other.spec.rates;
        sends_the_same && self.spec.settle == other.spec.settle && self.dut == other.dut
    }
}

/// The trial that was lowered last. The tests of a family often send the same, and then share it.
type LastTrial<'a> = Option<(Written<'a>, Option<Rc<Sent>>)>;

impl Program {
    /// A program with no errors here can be instantiated, built and judged without a panic.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems: Vec<Problem> = self.ports.iter().filter_map(check_port).collect();
        problems.extend(self.check_size());
        // Results go by the test's name, so those of one would replace the other's.
        let mut names = HashSet::new();
        if self.tests.iter().any(|test| !names.insert(&test.name)) {
            problems.push(crate::validate::damaged("two tests have the same name"));
        }
        problems.extend(self.listens.iter().filter_map(|declared| listen::check_listen(self, declared)));
        if problems.is_empty() {
            for traffic in &self.traffic {
                problems.extend(check_traffic(traffic, &self.ports).err().into_iter().flatten());
                problems.extend(crate::validate::replay::warnings(traffic));
                problems.extend(denied::check(traffic, &self.ports));
            }
            let ports = self.ports[..].into();
            let mut last_trial = None;
            for test in &self.tests {
                self.check_steps(test, None, &ports, &mut last_trial, &mut problems);
            }
        }
        // The members of a family share their spans, and one report of a mistake is enough.
        let mut seen = HashSet::new();
        problems.retain(|problem| {
            let kind: Vec<_> =
                problem.message.split(' ').filter(|word| word.chars().all(char::is_alphabetic)).collect();
            seen.insert((problem.labels.first().map(|(span, _)| *span), kind.concat()))
        });
        problems
    }

    /// Refuses a program that would take too long to check, before any of it is lowered.
    fn check_size(&self) -> Option<Problem> {
        let streams_of = |id: &TrafficId| {
            let flow = self.traffic.get(id.0).and_then(|traffic| traffic.flow.as_ref());
            flow.map_or(1, |flow| flow.steps.len())
        };
        let mut streams = 0;
        let mut last_trial: Option<Written<'_>> = None;
        for test in &self.tests {
            for (_, spec) in test.trials() {
                let written = Written { spec, dut: &test.dut };
                if !last_trial.is_some_and(|last| last.is_same_traffic(written)) {
                    streams += spec.sends.iter().map(|send| streams_of(&send.traffic)).sum::<usize>();
                }
                last_trial = Some(written);
            }
            for (_, measure) in test.measures() {
                streams += measure.traffic.iter().chain(&measure.background).map(streams_of).sum::<usize>();
            }
            for (_, search) in test.searches() {
                streams += search::traffic_sent(search).map(streams_of).sum::<usize>();
            }
            if streams > limits::STREAMS_IN_ALL {
                let limit = Quantity::number(limits::STREAMS_IN_ALL);
                let message = format!("the tests send more than {limit} streams in all, counting each step of a flow");
                let problem = Problem::error(message).at(test.span, "the limit is passed here");
                return Some(problem.help("use shorter flows or fewer tests, or split the spec into several"));
            }
        }
        None
    }

    /// The trial, if it can be sent. Its problems are reported only the first time that it is met.
    fn lower_trial<'a>(
        &self,
        written: Written<'a>,
        ports: &Arc<[Port]>,
        last_trial: &mut LastTrial<'a>,
        problems: &mut Vec<Problem>,
    ) -> Option<Rc<Sent>> {
        if let Some((last, sent)) = last_trial
            && last.is_same_traffic(written)
        {
            return sent.clone();
        }
        let sent = match Trial::planned_sharing(self, ports, written.spec) {
            // The warnings below follow from the rates.
            Ok(trial) if written.spec.has_measured_rate() => Some(Rc::new(Sent::at_unknown_rate(trial))),
            Ok(trial) => {
                problems.extend(connections::check(self, written.dut, &trial));
                problems.extend(answer::repeated_requests(&trial));
                problems.extend(replay::short_replays(self, written.spec, &trial));
                Some(Rc::new(Sent::new(trial)))
            }
            Err(found) => {
                problems.extend(found);
                None
            }
        };
        *last_trial = Some((written, sent.clone()));
        sent
    }

    /// Checks a test, or a round of a search. `above_search` then has an entry for each step above the search.
    fn check_steps<'a>(
        &self,
        test: &'a Test,
        above_search: Option<&[Option<Rc<Sent>>]>,
        ports: &Arc<[Port]>,
        last_trial: &mut LastTrial<'a>,
        problems: &mut Vec<Problem>,
    ) {
        let faults = dut::check(&test.dut);
        if !faults.is_empty() {
            return problems.extend(faults);
        }
        problems.extend(events::check_links(self, &test.steps[above_search.map_or(0, <[_]>::len)..]));
        // A lowered trial is large, so it is kept only until the last criterion that reads it.
        let mut last_reader = HashMap::new();
        for (index, step) in test.steps.iter().enumerate() {
            last_reader.extend(step.results(index).into_iter().map(|result| (result.step, index)));
        }
        let mut results_of_parts = parts::results_of_parts(test);
        let is_round = above_search.is_some();
        let mut trials = above_search.unwrap_or_default().to_vec();
        for (index, step) in test.steps.iter().enumerate().skip(trials.len()) {
            let mut trial = None;
            match step {
                Step::Trial(spec) if spec.sends.iter().any(|send| send.traffic.0 >= self.traffic.len()) => {
                    problems.push(damaged("a trial sends traffic that does not exist"));
                }
                Step::Trial(spec) if spec.sends.is_empty() => problems.push(
                    Problem::error("this trial sends nothing").at(spec.span, "here").help("add `send NAME for 1s`"),
                ),
                Step::Trial(spec) => {
                    problems.extend(listen::check_queries(self, spec));
                    problems.extend(send_rate::check(self, test, index, spec));
                    trial = self.lower_trial(Written { spec, dut: &test.dut }, ports, last_trial, problems);
                    problems.extend(trial.iter().flat_map(|sent| events::check_link_times(spec, &sent.trial)));
                    if let Some(sent) = &trial {
                        problems.extend(events::check_action_times(spec, &sent.trial));
                        problems.extend(check_counts_are_sent(self, &sent.trial));
                        problems.extend(listen::check_own_frames(self, spec, &sent.trial));
                        let results = results_of_parts.remove(&index).unwrap_or_default();
                        problems.extend(parts::requests(self, &sent.trial, &results).err());
                    }
                }
                Step::Measure(measure) => {
                    problems.extend(measure::check(self, ports, test, trials.len(), measure));
                    problems.extend(connections::check_measure(self, &test.dut, measure));
                }
                Step::Search(search) => problems.extend(search::check(self, ports, test, search, &trials)),
                Step::Wait(time) if time.0.is_negative() || *time > limits::TRIAL_TIME => {
                    problems
                        .push(Problem::error("a `wait` must be between 0s and 30 days").at(test.span, "in this test"));
                }
                Step::Do(_) | Step::Wait(_) => {}
                Step::Expect(criterion) => {
                    problems.extend(criteria::check(self, test, criterion, &trials));
                    problems.extend(selectors::check_pairing(&criterion.condition));
                    // The hard end of a search's list is meant to be beyond the device.
                    if !is_round {
                        problems.extend(unsatisfiable::check(&test.dut, &criterion.condition, &trials));
                    }
                    for result in criterion.condition.results() {
                        if last_reader[&result.step] == index
                            && let Some(read) = trials.get_mut(result.step)
                        {
                            *read = None;
                        }
                    }
                }
            }
            if let Step::Trial(spec) = step {
                problems.extend(check_timing(spec));
            }
            trials.push(if last_reader.contains_key(&index) { trial } else { None });
        }
    }
}

fn check_timing(trial: &TrialSpec) -> impl Iterator<Item = Problem> {
    let actions = trial.actions.iter().filter_map(|timed| Some((timed.every?, timed.action.span)));
    let periods = trial.watches.iter().map(|watch| (watch.every, watch.span)).chain(actions);
    periods
        .filter(|(every, _)| *every < Time::millis(1))
        .map(|(_, span)| Problem::error("`every` must be at least 1ms").at(span, "too often"))
}

/// A test of a table or a buffer would pass on a number that was never sent.
fn check_counts_are_sent(program: &Program, trial: &Trial) -> Option<Problem> {
    for first in trial.by_send().map(|streams| &streams[0]).filter(|first| first.replay.is_none()) {
        let traffic = program.traffic(first.traffic);
        if let Some(count) = traffic.count.filter(|count| first.count < count.value) {
            let [sent, asked] = [first.count, count.value].map(Quantity::number);
            let problem = Problem::warning(format!("this sends only {sent} of the {asked} of `{}`", traffic.name));
            let problem = problem.at(first.spans.send, "its `for` ends first").at(count.span, "this is never reached");
            return Some(problem.help("leave one of them out"));
        }
    }
    None
}

fn check_port(port: &Port) -> Option<Problem> {
    (!(limits::LEAST_SPEED..=limits::SPEED).contains(&port.speed)).then(|| {
        Problem::error(format!("port `{}` cannot run at {}", port.name, port.speed))
            .at(port.span, "this port")
            .help(format!("a speed is between {} and the limit of {}", limits::LEAST_SPEED, limits::SPEED))
    })
}
