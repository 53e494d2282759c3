//! Everything that can be wrong with a program whose names and units are right.
//!
//! An IR file may have been edited, so nothing that later code relies on is taken on trust.

mod connections;
mod criteria;
mod measure;
mod replay;
mod unsatisfiable;

use std::collections::HashSet;
use std::sync::Arc;

use crate::limits;
use crate::program::{Port, Program, Step, Test, TrialSpec};
use crate::source::Problem;
use crate::trial::Trial;
use crate::units::Time;
use crate::validate::{check_traffic, damaged, dut};

impl Program {
    /// A program with no errors here can be instantiated, built and judged without a panic.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems: Vec<Problem> = self.ports.iter().filter_map(check_port).collect();
        if problems.is_empty() {
            for traffic in &self.traffic {
                problems.extend(check_traffic(traffic, &self.ports).err().into_iter().flatten());
                problems.extend(crate::validate::replay::warnings(traffic));
            }
            let ports = self.ports[..].into();
            self.tests.iter().for_each(|test| self.check_test(test, &ports, &mut problems));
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

    fn check_test(&self, test: &Test, ports: &Arc<[Port]>, problems: &mut Vec<Problem>) {
        let faults = dut::check(&test.dut);
        if !faults.is_empty() {
            return problems.extend(faults);
        }
        let mut trials = Vec::new();
        for step in &test.steps {
            let mut trial = None;
            match step {
                Step::Trial(spec) if spec.sends.iter().any(|send| send.traffic.0 >= self.traffic.len()) => {
                    problems.push(damaged("a trial sends traffic that does not exist"));
                }
                Step::Trial(spec) if spec.sends.is_empty() => problems.push(
                    Problem::error("this trial sends nothing").at(spec.span, "here").help("add `send NAME for 1s`"),
                ),
                Step::Trial(spec) => match Trial::sharing(self, ports, spec) {
                    Ok(built) => {
                        problems.extend(connections::check(self, &test.dut, &built));
                        problems.extend(replay::short_replays(self, spec, &built));
                        trial = Some(criteria::Sent::new(built));
                    }
                    Err(found) => problems.extend(found),
                },
                Step::Measure(measure) => {
                    problems.extend(measure::check(self, ports, test, trials.len(), measure));
                    problems.extend(connections::check_measure(self, &test.dut, measure));
                }
                Step::Wait(time) if time.0.is_negative() || *time > limits::TRIAL_TIME => {
                    problems
                        .push(Problem::error("a `wait` must be between 0s and 30 days").at(test.span, "in this test"));
                }
                Step::Do(_) | Step::Wait(_) => {}
                Step::Expect(criterion) => {
                    problems.extend(criteria::check(self, test, criterion, &trials));
                    problems.extend(unsatisfiable::check(&test.dut, &criterion.condition, &trials));
                }
            }
            if let Step::Trial(spec) = step {
                problems.extend(check_timing(spec));
            }
            trials.push(trial);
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

fn check_port(port: &Port) -> Option<Problem> {
    (!(limits::LEAST_SPEED..=limits::SPEED).contains(&port.speed)).then(|| {
        Problem::error(format!("port `{}` cannot run at {}", port.name, port.speed))
            .at(port.span, "this port")
            .help(format!("a speed is between {} and the limit of {}", limits::LEAST_SPEED, limits::SPEED))
    })
}
