//! Refuses criteria that would hold only because nothing was there to measure.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::unsatisfiable::Best;
use crate::predict::LatencyBounds;
use crate::program::{
    Criterion, Destination, Dut, Figure, Metric, PortId, Program, ResultRef, Selectors, Step, Subject, Test, TrafficId,
};
use crate::source::{Problem, Span};
use crate::trial::{Stream, Trial};
use crate::validate::damaged;

/// Which result of a trial a criterion reads.
pub(super) type ResultKey = (Subject, Option<PortId>, Selectors, Metric);

pub(super) fn key_of(result: &ResultRef) -> ResultKey {
    (result.subject.clone(), result.at, result.selectors.clone(), result.metric)
}

/// A trial, indexed by traffic.
///
/// It remembers what was found out about each result, because thousands of criteria may read one that covers thousands
/// of streams.
pub(super) struct Sent {
    pub trial: Trial,
    /// Whether a rate of the trial only stands in for one that a measure will give.
    pub has_unknown_rate: bool,
    bounds: OnceCell<LatencyBounds>,
    by_traffic: HashMap<TrafficId, Vec<usize>>,
    /// The results that were checked. One that has a problem holds the place where that was last reported.
    checked: RefCell<HashMap<ResultKey, Option<Span>>>,
    /// The best value that any device could give for a result, where that is known.
    pub best: RefCell<HashMap<ResultKey, Option<Best>>>,
}

impl Sent {
    pub(super) fn new(trial: Trial) -> Self {
        let mut by_traffic: HashMap<_, Vec<_>> = HashMap::new();
        trial
            .streams
            .iter()
            .enumerate()
            .for_each(|(at, stream)| by_traffic.entry(stream.traffic).or_default().push(at));
        Self {
            trial,
            has_unknown_rate: false,
            by_traffic,
            bounds: OnceCell::new(),
            checked: RefCell::default(),
            best: RefCell::default(),
        }
    }

    pub(super) fn at_unknown_rate(trial: Trial) -> Self {
        Self { has_unknown_rate: true, ..Self::new(trial) }
    }

    /// Runs a check of a result, unless it is known to find nothing that has not been reported.
    fn check_once(&self, result: &ResultRef, check: impl FnOnce() -> Option<Problem>) -> Option<Problem> {
        let key = key_of(result);
        if let Some(reported_at) = self.checked.borrow().get(&key)
            && reported_at.is_none_or(|span| span == result.span)
        {
            return None;
        }
        let problem = check();
        self.checked.borrow_mut().insert(key, problem.is_some().then_some(result.span));
        problem
    }

    fn unbounded(&self, dut: &Dut, result: &ResultRef) -> Option<Problem> {
        if self.has_unknown_rate {
            let problem = Problem::error(format!("`{}` cannot be predicted", result.text));
            let problem = problem.at(result.span, "the rate of this trial is known only while the test runs");
            return Some(problem.help("compare its latency with a time"));
        }
        let why = self.bounds.get_or_init(|| LatencyBounds::new(dut, &self.trial)).worst(&result.subject).err()?;
        let help = "lower the load above it, give those queues a `limit`, or compare its latency with a time";
        let problem = Problem::error(format!("`{}` has no bound", result.text)).at(result.span, why);
        let delivered = self.streams(&result.subject).iter().any(|stream| stream.to.copies() > 0);
        Some(problem.help(if delivered { help } else { "ask about a stream that this trial sends to a port" }))
    }

    pub(super) fn streams(&self, subject: &Subject) -> Vec<&Stream> {
        let all = self.trial.streams.iter();
        match subject {
            Subject::Traffic(ids) => {
                let sent = ids.iter().filter_map(|id| self.by_traffic.get(id)).flatten();
                sent.map(|&at| &self.trial.streams[at]).collect()
            }
            Subject::Step(flow, number) => {
                let is_it = |stream: &&Stream| stream.step.as_ref().is_some_and(|step| step.number == *number);
                self.streams(&Subject::Traffic(vec![*flow])).into_iter().filter(is_it).collect()
            }
            Subject::Class(code) => all.filter(|s| s.classes().contains(&Some(*code))).collect(),
            Subject::Port(_) | Subject::All | Subject::Probe(_) => all.collect(),
            Subject::Action(_) | Subject::Link(_) | Subject::Listen(_) => Vec::new(),
        }
    }
}

/// `trials` has an entry for each earlier step; one that failed its own checks is `None`.
pub(super) fn check(
    program: &Program,
    test: &Test,
    criterion: &Criterion,
    trials: &[Option<Rc<Sent>>],
) -> Vec<Problem> {
    let check_result = |result: &ResultRef| {
        if result.baseline && !result.selectors.each.is_empty() {
            return Some(damaged("a baseline is asked for the parts of an `.each`"));
        }
        let port = if let Subject::Port(port) = result.subject { Some(port) } else { None };
        let exists =
            port.iter().chain(&result.at).all(|port| port.0 < program.ports.len()) && result.step < trials.len();
        match (test.steps.get(result.step).filter(|_| exists), &result.subject) {
            (Some(Step::Search(search)), _) => super::search::check_result(search, result),
            (Some(Step::Trial(trial)), &Subject::Listen(id)) => super::listen::check_result(program, id, trial, result),
            (Some(Step::Measure(_)), Subject::Listen(_)) => Some(
                Problem::error(format!("`{}` cannot be measured", result.text))
                    .at(result.span, "a measure does not listen")
                    .help("send the traffic in a trial, and ask there"),
            ),
            (Some(Step::Measure(_)), _) | (_, Subject::Probe(_) | Subject::Action(_) | Subject::Link(_))
                if result.is_of_part() =>
            {
                Some(damaged("a result that is not of a trial's traffic has selectors"))
            }
            (Some(Step::Measure(measure)), _) => super::measure::check_result(program, measure, result),
            (Some(Step::Trial(trial)), Subject::Action(_) | Subject::Link(_)) => {
                super::events::check_result(program, trial, result)
            }
            (Some(Step::Trial(trial)), Subject::Probe(probe)) => {
                let unwatched = trial.watches.iter().all(|watch| watch.probe != *probe);
                unwatched.then(|| {
                    Problem::error(format!("`{}` cannot be measured", result.text))
                        .at(result.span, "this trial does not watch it")
                        .help(format!("add `watch {probe} every 1s` to the trial"))
                })
            }
            (Some(Step::Trial(_)), _) if result.metric == Metric::Figure(Figure::WorstLatency) => {
                let sent = trials[result.step].as_ref()?;
                sent.check_once(result, || sent.unbounded(&test.dut, result))
            }
            (Some(Step::Trial(_)), _) => {
                let sent = trials[result.step].as_ref()?;
                sent.check_once(result, || emptiness(program, result, port.or(result.at), sent))
            }
            _ => Some(damaged("a criterion reads a port or a trial that does not exist")),
        }
    };
    let results = criterion.condition.results();
    results.iter().copied().filter_map(check_result).chain(reads_only_offered_rates(test, &results)).collect()
}

/// The same names give the device's own rate after `throughput`, so they are easily taken for that.
fn reads_only_offered_rates(test: &Test, results: &[&ResultRef]) -> Option<Problem> {
    let is_offered = |result: &&ResultRef| match test.steps.get(result.step) {
        Some(Step::Measure(measure)) => measure.procedure.is_offered_rate(result.metric),
        _ => false,
    };
    let first = results.first().filter(|_| results.iter().all(is_offered))?;
    let problem = Problem::warning(format!("`{}` is the rate that was offered", first.text));
    Some(
        problem
            .at(first.span, "this does not depend on what arrives")
            .help("for the device's, write `rx.pps` or `rx.bps`"),
    )
}

fn emptiness(program: &Program, result: &ResultRef, port: Option<PortId>, sent: &Sent) -> Option<Problem> {
    let refuse = |why: &str, help: &str| {
        Some(Problem::error(format!("`{}` cannot be measured", result.text)).at(result.span, why).help(help))
    };
    let mut streams = sent.streams(&result.subject);
    if streams.is_empty() {
        return match result.subject {
            Subject::Class(_) => refuse("no stream of this trial has this DSCP", "set `dscp` in the outer IP header"),
            _ => refuse("this trial does not send it", "add it to a `send`"),
        };
    }
    // Counting what arrives where nothing should is a fair question; its loss or latency is not.
    let counts_strays = matches!(result.metric, Metric::Misdirected | Metric::Received);
    if let Some(port) = port {
        let name = &program.ports[port.0].name;
        streams.retain(|stream| stream.to.ports().contains(&port));
        if streams.is_empty() && !counts_strays {
            let help = "results belong to the receiving port; stray frames are counted as `misdirected`";
            return refuse(&format!("none of these frames is sent to `{name}`"), help);
        }
        let needs_sent = matches!(
            result.metric,
            Metric::Sent | Metric::Lost | Metric::Loss | Metric::Outage | Metric::LongestOutage
        );
        if let Some(shared) = streams.iter().find(|stream| needs_sent && matches!(stream.to, Destination::Any(_))) {
            let why = format!("the device chooses which frames of `{}` go to `{name}`", shared.name);
            return refuse(&why, "ask for the whole stream's loss, or for `received` at this port");
        }
    }
    if result.is_of_part()
        && let Some(problem) = super::selectors::check_result(result, &streams)
    {
        return Some(problem);
    }
    match result.metric {
        metric
            if metric.is_of_flows()
                && (port.is_some() || !matches!(result.subject, Subject::Traffic(_) | Subject::All)) =>
        {
            refuse("a conversation has no one port, class or step", "ask it of a flow, a family of them, or `all`")
        }
        metric if metric.is_of_flows() && streams.iter().all(|stream| stream.step.is_none()) => {
            refuse("only flows have conversations", "for a stream, ask for `received` or `rx.pps`")
        }
        Metric::Altered if streams.iter().all(|stream| stream.arrives.is_none()) => {
            refuse("there is no `arrives` to compare with", "say in `arrives` which headers the device must deliver")
        }
        Metric::Loss
        | Metric::Outage
        | Metric::LongestOutage
        | Metric::FirstArrival
        | Metric::LastArrival
        | Metric::Ports
        | Metric::Distinct
        | Metric::Duplicates
        | Metric::Reordered
        | Metric::Corrupted
        | Metric::Fragmented
        | Metric::Latency(_)
        | Metric::Jitter(_)
            if port.is_none() && streams.iter().all(|stream| stream.to == Destination::None) =>
        {
            let warning = Problem::warning(format!("`{}` says nothing about the device", result.text));
            let warning =
                warning.at(result.span, "frames with `to = none` are not meant to arrive, so this will be invalid");
            Some(warning.help("to check that the device drops them, write `misdirected == 0`"))
        }
        _ => unsent_member(program, result, sent),
    }
}

/// A result of a family or list covers only the members that the trial sends, which a reader would not expect.
fn unsent_member(program: &Program, result: &ResultRef, sent: &Sent) -> Option<Problem> {
    let Subject::Traffic(ids) = &result.subject else { return None };
    let unsent = ids.iter().find(|id| !sent.by_traffic.contains_key(id))?;
    let name = &program.traffic.get(unsent.0)?.name;
    let warning = Problem::warning(format!("`{}` says nothing about `{name}`", result.text));
    Some(warning.at(result.span, "this trial does not send it").help("send it too, or name only what is sent"))
}
